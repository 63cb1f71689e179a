# What the core, the runtime plugins and the program are all compiled with.
add_library(trainer_host INTERFACE)
target_include_directories(trainer_host INTERFACE "${PROJECT_SOURCE_DIR}")
target_link_libraries(trainer_host INTERFACE trainer_sdk fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# A wheel's include folder has a fmt of its own, which must not hide the one that is linked.
get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/first")
file(CREATE_LINK "${fmt_headers}/fmt" "${CMAKE_CURRENT_BINARY_DIR}/first/fmt" SYMBOLIC)

# A precompiled header serves only code with the same flags, so all get those of the CPU kernels.
# GCC vectorises no loop with a comparison while that could trap.
target_compile_options(trainer_host INTERFACE -fopenmp-simd -fno-trapping-math)

set(empty_source "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
file(CONFIGURE OUTPUT "${empty_source}" CONTENT "")

function(link_host target kind)
  target_link_libraries(${target} PUBLIC trainer_host)
  target_include_directories(${target} SYSTEM BEFORE PUBLIC "${PROJECT_BINARY_DIR}/sdk/host/first")
  set_target_properties(${target} PROPERTIES DEFINE_SYMBOL "")
  if(kind STREQUAL "light")
    # This code reads configs and starts ranks, which does not repay the time to optimise it fully.
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# use_host_headers(TARGET light|torch) compiles TARGET with one of two precompiled headers. Code that
# needs no header of LibTorch's compiles and lints in a fraction of the time with the light one.
function(use_host_headers target kind)
  link_host(${target} ${kind})
  target_precompile_headers(${target} REUSE_FROM ${kind}_headers)
endfunction()

foreach(kind light torch)
  add_library(${kind}_headers OBJECT "${empty_source}")
  link_host(${kind}_headers ${kind})
  target_precompile_headers(${kind}_headers PRIVATE
    <chrono> <filesystem> <fstream> <functional> <ranges> <fmt/ranges.h> <nlohmann/json.hpp>)
endforeach()
# Not <torch/torch.h>: even precompiled, its layers' virtual functions cost each compile seconds.
target_precompile_headers(torch_headers PRIVATE
  <ATen/ATen.h> <torch/nn/module.h> <torch/csrc/distributed/c10d/ProcessGroup.hpp>)
