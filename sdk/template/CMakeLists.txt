cmake_minimum_required(VERSION 3.25)
project(my_module CXX)
find_package(Trainer 1.0 REQUIRED)

trainer_add_plugin(my_module @KIND@.cpp)
# target_link_libraries(my_module_plugin PRIVATE a_library_of_your_own)

enable_testing()
add_test(NAME check COMMAND Trainer::trainer --check-plugin $<TARGET_FILE:my_module_plugin>
  -C "${PROJECT_SOURCE_DIR}/train.toml")
