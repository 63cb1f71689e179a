# trainer_add_plugin(NAME SOURCE...) builds NAME.so, as the target NAME_plugin. The suffix lets a
# plugin have a name that CMake reserves, such as "test".
function(trainer_add_plugin name)
  set(target ${name}_plugin)
  set(exports "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE Trainer::sdk)
  # Exporting only the entry point keeps two plugins from sharing a class or a static by accident.
  # The older kind of search path also serves the dependencies of a library beside the plugin.
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}"
    LINKER:--no-undefined LINKER:--disable-new-dtags)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    PREFIX ""
    DEFINE_SYMBOL ""
    LINK_DEPENDS "${exports}"
    BUILD_RPATH "$ORIGIN"
    INSTALL_RPATH "$ORIGIN"
    CXX_SCAN_FOR_MODULES OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  # Reading LibTorch's headers is nearly all of a compile.
  get_target_property(sdk_is_imported Trainer::sdk IMPORTED)
  if(sdk_is_imported)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<torch/torch.h$<ANGLE-R>>")
  else()
    target_precompile_headers(${target} REUSE_FROM trainer_sdk)
  endif()
endfunction()
