# One expression in data.cpp draws twice from a generator, which GCC does in the other order than the
# Clang that made the expected results. For GCC, a copy has it as two statements.
set(plugin v1/plugin)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(plugin "${CMAKE_CURRENT_BINARY_DIR}/plugin")
  file(COPY v1/plugin/ DESTINATION "${plugin}" PATTERN data.cpp EXCLUDE)
  file(READ v1/plugin/data.cpp source)
  string(REPLACE "options_->noise[1]) +" "options_->noise[1]); input = input +" source "${source}")
  file(CONFIGURE OUTPUT "${plugin}/data.cpp" CONTENT "@source@" @ONLY)
endif()

# The first release's plugin, on that release's headers: what a library built back then would be.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/compat/v1")
trainer_add_plugin(frozen "${plugin}/data.cpp" "${plugin}/model.cpp" "${plugin}/training.cpp")
compile_in_batches(frozen_plugin 8)
target_include_directories(frozen_plugin BEFORE PRIVATE v1/include)
# A later compiler's new warnings could not be mended there.
target_compile_options(frozen_plugin PRIVATE -Wno-error)
add_dependencies(probe_plugin frozen_plugin)

# Likewise for a program on the library of release 1.1.0.
add_executable(frozen_program v1.1/program.cpp)
target_link_libraries(frozen_program PRIVATE Trainer::session)
target_include_directories(frozen_program BEFORE PRIVATE v1.1/include)
target_compile_options(frozen_program PRIVATE -O0 -Wno-error)
add_dependencies(probe_plugin frozen_program)
