cmake_minimum_required(VERSION 3.25)
project(trainer_examples CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Trainer 1.0 REQUIRED)

foreach(example surrogate cart_pole)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE Trainer::session)
endforeach()
