set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/probe")
trainer_add_plugin(probe
  probe/callbacks.cpp probe/datasets.cpp probe/models.cpp probe/plugin.cpp probe/training.cpp)

# Linked by hand, since trainer_add_plugin() would catch some of these mistakes.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/odd")
function(add_odd_library name)
  add_library(odd_${name} MODULE odd.cpp)
  target_link_libraries(odd_${name} PRIVATE Trainer::sdk)
  target_compile_definitions(odd_${name} PRIVATE ${ARGN})
  set_target_properties(odd_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
  add_dependencies(probe_plugin odd_${name})
endfunction()

add_odd_library(good)
add_odd_library(old_string_abi _GLIBCXX_USE_CXX11_ABI=0)
add_odd_library(other_libtorch [[ODD_FACTS="libtorch=1.13.1"]])
add_odd_library(other_sdk_abi [[ODD_FACTS="sdk_abi=99"]])
add_odd_library(newer_sdk_level [[ODD_FACTS="sdk_level=99"]])
add_odd_library(no_stamp ODD_NO_STAMP)
add_odd_library(crashes ODD_CRASHES)
add_odd_library(throws ODD_THROWS)
add_odd_library(undefined_symbol ODD_UNDEFINED)
