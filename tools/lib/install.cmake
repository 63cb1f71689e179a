# An install finds all of its parts from the binary's own folder, so it can be moved. The build
# folder has the same layout, with links to the sources.

# oneDNN is not linked but loaded by name, so CMake would leave its folder out.
set(onednn_folder "$<TARGET_FILE_DIR:DNNL::dnnl>")
set_target_properties(trainer PROPERTIES
  BUILD_RPATH "${onednn_folder}" INSTALL_RPATH "$ORIGIN/../lib;${onednn_folder}")
set_target_properties(trainer_sdk PROPERTIES INSTALL_RPATH "$ORIGIN" EXPORT_NAME sdk)
install(TARGETS trainer trainer_sdk EXPORT TrainerTargets RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(DIRECTORY sdk/include/trainer DESTINATION include)

function(install_and_link source destination)
  cmake_path(GET destination PARENT_PATH folder)
  cmake_path(GET destination FILENAME name)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${source}" "${PROJECT_BINARY_DIR}/${destination}" SYMBOLIC)
  if(IS_DIRECTORY "${PROJECT_SOURCE_DIR}/${source}")
    install(DIRECTORY "${source}/" DESTINATION "${destination}" USE_SOURCE_PERMISSIONS)
  else()
    install(FILES "${source}" DESTINATION "${folder}" RENAME "${name}")
  endif()
endfunction()

install_and_link(configs share/trainer/configs)
install_and_link(sdk/template share/trainer/template)
install_and_link(sdk/build-plugin share/trainer/tools/build-plugin)
install_and_link(tools/completion.bash share/bash-completion/completions/trainer)
foreach(file get-data lib/common.sh slurm.sbatch)
  install_and_link(tools/${file} share/trainer/tools/${file})
endforeach()

set(package lib/cmake/Trainer)
foreach(file FindLibTorch.cmake TrainerAddPlugin.cmake plugin.map)
  install_and_link(sdk/cmake/${file} ${package}/${file})
endforeach()
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${package}/TrainerConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(sdk/cmake/TrainerConfig.cmake.in ${package}/TrainerConfig.cmake @ONLY)
configure_file(sdk/cmake/toolchain.txt.in ${package}/toolchain.txt @ONLY)
foreach(file TrainerConfig.cmake TrainerConfigVersion.cmake toolchain.txt)
  install(FILES "${PROJECT_BINARY_DIR}/${package}/${file}" DESTINATION ${package})
endforeach()
install(EXPORT TrainerTargets NAMESPACE Trainer:: DESTINATION ${package})
export(EXPORT TrainerTargets NAMESPACE Trainer:: FILE "${PROJECT_BINARY_DIR}/${package}/TrainerTargets.cmake")
