# The first release's plugin, on that release's headers: what a library built back then would be.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/compat/v1")
trainer_add_plugin(frozen v1/plugin/data.cpp v1/plugin/model.cpp v1/plugin/training.cpp)
compile_in_batches(frozen_plugin 8)
target_include_directories(frozen_plugin BEFORE PRIVATE v1/include)
# A later compiler's new warnings could not be mended there.
target_compile_options(frozen_plugin PRIVATE -Wno-error)
add_dependencies(probe_plugin frozen_plugin)
