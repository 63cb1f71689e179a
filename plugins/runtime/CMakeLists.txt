add_custom_target(runtime_plugins)
add_dependencies(product runtime_plugins)

# add_runtime_plugin(NAME FOLDER SOURCE...) builds lib/trainer/FOLDER/NAME.so from the sources in
# NAME/, as the target NAME_runtime. FOLDER is the kFolder of the interface that it implements.
function(add_runtime_plugin name folder)
  set(target ${name}_runtime)
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/runtime_plugin.map")
  list(TRANSFORM ARGN PREPEND ${name}/)
  add_library(${target} MODULE ${ARGN})
  use_host_headers(${target} torch)
  compile_in_batches(${target} 12)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" LINK_DEPENDS "${exports}"
    INSTALL_RPATH "$ORIGIN/../.." LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/trainer/${folder}")
  add_dependencies(runtime_plugins ${target})
  install(TARGETS ${target} DESTINATION lib/trainer/${folder})
endfunction()

add_runtime_plugin(cpu_kernels kernels adam.cpp allocator.cpp attention.cpp batch_norm.cpp batch_norm_pool.cpp
  channel_sums.cpp convolution.cpp cross_entropy.cpp fused.cpp gelu.cpp gemm.cpp lstm.cpp matrix.cpp max_pool.cpp norm.cpp
  onednn.cpp panels.cpp patches.cpp plugin.cpp product.cpp rms_norm.cpp rope.cpp swiglu.cpp tiles.cpp widening_product.cpp winograd.cpp)
# Only tools/bench uses this, for its "preloaded" PyTorch.
add_library(benchmark_preload MODULE cpu_kernels/benchmark_preload.cpp $<TARGET_OBJECTS:cpu_kernels_runtime>)
use_host_headers(benchmark_preload torch)
set_target_properties(benchmark_preload PROPERTIES PREFIX "")
# oneDNN is not linked but loaded by name, so CMake has to be told of its folders.
target_include_directories(cpu_kernels_runtime SYSTEM PRIVATE
  $<TARGET_PROPERTY:DNNL::dnnl,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(cpu_kernels_runtime PRIVATE
  TRAINER_ONEDNN_SONAME="$<TARGET_SONAME_FILE_NAME:DNNL::dnnl>")
foreach(target cpu_kernels_runtime benchmark_preload)
  target_link_libraries(${target} PRIVATE mimalloc ${CMAKE_DL_LIBS})
  foreach(property BUILD_RPATH INSTALL_RPATH)
    set_property(TARGET ${target} APPEND PROPERTY ${property} "$<TARGET_FILE_DIR:DNNL::dnnl>")
  endforeach()
endforeach()
# A square root that may set errno is not vectorised, and the precompiled header has other flags.
set_source_files_properties(cpu_kernels/adam.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno SKIP_PRECOMPILE_HEADERS ON)
if(NOT LibTorch_OPENMP)
  message(WARNING "This compiler cannot use LibTorch's threads, so the fast CPU kernels are off; build with GCC")
endif()

add_runtime_plugin(torch_files formats pickle.cpp plugin.cpp state_dicts.cpp torch_file.cpp)
target_link_libraries(torch_files_runtime PRIVATE ZLIB::ZLIB)

add_runtime_plugin(tensorboard sinks event_file.cpp media.cpp plugin.cpp)
target_link_libraries(tensorboard_runtime PRIVATE Crc32c::crc32c PNG::PNG)

add_runtime_plugin(fine_tuning training
  freeze.cpp frozen_statistics.cpp optimizer_shard.cpp plugin.cpp recompute.cpp recorder.cpp sync_batch_norm.cpp tape.cpp)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
add_runtime_plugin(hugging_face hubs cache.cpp client.cpp plugin.cpp)
target_link_libraries(hugging_face_runtime PRIVATE CURL::libcurl OpenSSL::Crypto)

add_runtime_plugin(shm backends backend.cpp shared_region.cpp)

# Not FindMPI: it would take a wrapper's flags, which are meant for another compiler.
find_path(MPI_INCLUDE_DIR mpi.h PATH_SUFFIXES openmpi mpi)
find_library(MPI_C_LIBRARY mpi)
if(MPI_INCLUDE_DIR AND MPI_C_LIBRARY)
  add_runtime_plugin(mpi backends backend.cpp)
  target_link_libraries(mpi_runtime PRIVATE "${MPI_C_LIBRARY}" ${CMAKE_DL_LIBS})
  target_include_directories(mpi_runtime SYSTEM PRIVATE "${MPI_INCLUDE_DIR}")
  target_compile_definitions(mpi_runtime PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()

if(EXISTS "${LibTorch_PREFIX}/lib/libtorch_cuda.so")
  # Python's packages have CUDA's headers in several folders beside torch.
  file(GLOB beside_torch "${LibTorch_PREFIX}/../nvidia/*/include")
  set(cuda_headers "")
  foreach(header cuda_runtime.h crt/host_defines.h nv/target cublas_v2.h cusolverDn.h cusparse.h nccl.h)
    string(MAKE_C_IDENTIFIER "FOLDER_OF_${header}" folder)
    find_path(${folder} ${header} NO_CMAKE_PATH HINTS ${beside_torch} ${CMAKE_PREFIX_PATH}
      PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include targets/x86_64-linux/include)
    list(APPEND cuda_headers "${${folder}}")
  endforeach()
  if(cuda_headers MATCHES "FOLDER_OF_([a-zA-Z0-9_]+)-NOTFOUND")
    message(WARNING "Without CUDA's header ${CMAKE_MATCH_1}, ranks on GPUs will have no NCCL and no CUDA graphs")
  else()
    add_runtime_plugin(cuda devices nvrtc.cpp operator_trace.cpp plugin.cpp rnn.cpp step_graph.cpp)
    add_runtime_plugin(nccl backends backend.cpp)
    target_compile_definitions(nccl_runtime PRIVATE USE_C10D_NCCL)
    foreach(target cuda_runtime nccl_runtime)
      # They call CUDA only through LibTorch, and so serve its builds for every version of CUDA.
      target_link_libraries(${target} PRIVATE
        "${LibTorch_PREFIX}/lib/libtorch_cuda.so" "${LibTorch_PREFIX}/lib/libc10_cuda.so" ${CMAKE_DL_LIBS})
      target_include_directories(${target} SYSTEM PRIVATE ${cuda_headers})
    endforeach()
  endif()
endif()
