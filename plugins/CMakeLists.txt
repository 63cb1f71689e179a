add_subdirectory(runtime)

# The last folder on the plugin search path is <the binary's folder>/../lib/trainer/plugins.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/trainer/plugins")

foreach(plugin data pytorch speech std text track vision)
  add_subdirectory(${plugin})
  add_dependencies(product ${plugin}_plugin)
  set_property(TARGET ${plugin}_plugin APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../..")
  install(TARGETS ${plugin}_plugin DESTINATION lib/trainer/plugins)
endforeach()
