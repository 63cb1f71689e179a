# The last folder on the plugin search path is <the binary's folder>/../lib/trainer/plugins.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/trainer/plugins")

add_subdirectory(speech)
add_subdirectory(std)
add_subdirectory(vision)
