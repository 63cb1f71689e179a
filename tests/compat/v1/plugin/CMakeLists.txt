cmake_minimum_required(VERSION 3.25)
project(frozen CXX)
find_package(Trainer 1.0 REQUIRED)

trainer_add_plugin(frozen data.cpp model.cpp training.cpp)
target_link_libraries(frozen_plugin PRIVATE Trainer::sdk)

enable_testing()
add_test(NAME check COMMAND Trainer::trainer --check-plugin $<TARGET_FILE:frozen_plugin>)
