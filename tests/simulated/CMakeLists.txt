# The parts of the cuda plugin that need no CUDA.
set(cuda "${PROJECT_SOURCE_DIR}/plugins/runtime/cuda")
add_library(cuda_without_cuda OBJECT
  "${cuda}/nvrtc.cpp" "${cuda}/operator_trace.cpp" "${cuda}/rnn.cpp" "${cuda}/step_graph.cpp")

add_library(simulated_device MODULE graph.cpp memory.cpp operators.cpp plugin.cpp runtime.cpp stand_ins.cpp)
target_link_libraries(simulated_device PRIVATE cuda_without_cuda)
set_target_properties(simulated_device PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

foreach(target cuda_without_cuda simulated_device)
  use_host_headers(${target} torch)
  compile_in_batches(${target} 8)
endforeach()
