cmake_minimum_required(VERSION 3.25)
project(Trainer VERSION 1.0.0 LANGUAGES C CXX)

option(TRAINER_BUILD_TESTS "Build the tests, which need GoogleTest and RapidCheck" ON)
option(TRAINER_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" ON)
set(TRAINER_SPDLOG_TARGET spdlog::spdlog CACHE STRING "spdlog as a library, or spdlog::spdlog_header_only")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
# A precompiled header serves only code with the same flags, so executables get -fPIC too.
add_compile_options(-fPIC -Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Wimplicit-fallthrough)
if(TRAINER_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
# A precompiled header that records the time of its build could never come from ccache.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/sdk/cmake")
find_package(LibTorch 2.10 REQUIRED)
find_package(Boost 1.88 CONFIG REQUIRED)
find_package(CLI11 2 CONFIG REQUIRED)
find_package(Crc32c CONFIG REQUIRED)
find_package(dnnl CONFIG REQUIRED)
find_package(fmt 9 CONFIG REQUIRED)
find_package(mimalloc CONFIG REQUIRED)
find_package(nlohmann_json 3.11 CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus 3.3 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# __FILE__ is in every TORCH_CHECK, and would put this machine's folders into the binaries.
foreach(folder "${PROJECT_SOURCE_DIR}" "${LibTorch_PREFIX}" ${CMAKE_PREFIX_PATH})
  add_compile_options("-fmacro-prefix-map=${folder}/=")
endforeach()

include(tools/lib/unity.cmake)

# All that a run needs, without the tests.
add_custom_target(product)

add_subdirectory(sdk)
add_subdirectory(sdk/host)
add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(tools/trainer)
add_subdirectory(tools/library)

include(tools/lib/install.cmake)

if(TRAINER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
