# Finds LibTorch, as the target LibTorch::LibTorch, and sets LibTorch_PREFIX and LibTorch_VERSION.
#
# LibTorch's own CMake package stops without nvcc whenever LibTorch has CUDA, although nothing here
# compiles a kernel. A plugin that does can still call find_package(Torch) too.

# The suffix serves the path that Python gives as torch.utils.cmake_prefix_path.
find_path(LibTorch_PREFIX lib/libtorch_cpu.so HINTS ${LibTorch_ROOT} ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH
  PATHS ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES ../..)
if(LibTorch_PREFIX)
  # conda's Python package has no headers, and only links to the libraries.
  if(NOT EXISTS "${LibTorch_PREFIX}/include/torch")
    file(REAL_PATH "${LibTorch_PREFIX}/lib/libtorch_cpu.so" LibTorch_LIBRARY)
    get_filename_component(LibTorch_PREFIX "${LibTorch_LIBRARY}/../.." ABSOLUTE)
  endif()
  file(STRINGS "${LibTorch_PREFIX}/share/cmake/Torch/TorchConfigVersion.cmake" LibTorch_VERSION
    REGEX "set\\(PACKAGE_VERSION \"" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9.]+" LibTorch_VERSION "${LibTorch_VERSION}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch REQUIRED_VARS LibTorch_PREFIX VERSION_VAR LibTorch_VERSION
  REASON_FAILURE_MESSAGE "add the folder that has lib/libtorch_cpu.so to CMAKE_PREFIX_PATH")

if(LibTorch_FOUND AND NOT TARGET LibTorch::LibTorch)
  add_library(LibTorch::LibTorch INTERFACE IMPORTED)
  target_include_directories(LibTorch::LibTorch INTERFACE
    "${LibTorch_PREFIX}/include" "${LibTorch_PREFIX}/include/torch/csrc/api/include")
  target_compile_definitions(LibTorch::LibTorch INTERFACE USE_C10D_GLOO USE_DISTRIBUTED)
  # No symbol of libtorch.so is used, but loading it is what brings in the CUDA kernels.
  # The C++ runtime comes first, because PyPI's libtorch.so exports copies of some of its functions,
  # and that of std::filesystem::remove_all crashes.
  target_link_libraries(LibTorch::LibTorch INTERFACE
    "-Wl,--push-state,--no-as-needed,-lstdc++" "${LibTorch_PREFIX}/lib/libtorch.so" "-Wl,--pop-state"
    "${LibTorch_PREFIX}/lib/libtorch_cpu.so" "${LibTorch_PREFIX}/lib/libc10.so")

  # at::parallel_for is compiled into its caller, and without OpenMP runs on one thread. It must use
  # LibTorch's own runtime, and Clang's code runs only on LLVM's.
  set(LibTorch_OPENMP "")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(LibTorch_OPENMP -fopenmp)
    if(EXISTS "${LibTorch_PREFIX}/lib/libgomp.so.1")
      set(LibTorch_OPENMP "${LibTorch_PREFIX}/lib/libgomp.so.1")
    endif()
  elseif(EXISTS "${LibTorch_PREFIX}/lib/libomp.so")
    set(LibTorch_OPENMP "${LibTorch_PREFIX}/lib/libomp.so")
  endif()
  if(LibTorch_OPENMP)
    target_compile_options(LibTorch::LibTorch INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fopenmp>)
    target_link_libraries(LibTorch::LibTorch INTERFACE "${LibTorch_OPENMP}")
  endif()
endif()
