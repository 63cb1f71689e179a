set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/probe")
trainer_add_plugin(probe
  probe/callbacks.cpp probe/datasets.cpp probe/flaws.cpp probe/habits.cpp probe/models.cpp probe/oddities.cpp
  probe/plugin.cpp probe/replay.cpp probe/samples.cpp probe/training.cpp probe/untraceable.cpp)
compile_in_batches(probe_plugin 12)

# What --new-plugin writes, built here with the shared precompiled header.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/template")
foreach(kind model loss dataset trainer optimizer scheduler metric callback sampler transform)
  trainer_add_plugin(template_${kind} "${PROJECT_SOURCE_DIR}/sdk/template/kinds/${kind}.cpp")
  add_dependencies(probe_plugin template_${kind}_plugin)
endforeach()

# A test builds the library's examples from an install. These targets give the linter their flags.
foreach(example surrogate cart_pole)
  add_library(example_${example} OBJECT EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/sdk/examples/${example}.cpp")
  target_link_libraries(example_${example} PRIVATE Trainer::session)
  target_precompile_headers(example_${example} REUSE_FROM trainer_sdk)
endforeach()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/teams")
function(add_team name module version number)
  trainer_add_plugin(${name} team.cpp)
  target_compile_definitions(${name}_plugin PRIVATE
    TEAM_MODULE="${module}" TEAM_VERSION="${version}" TEAM_NUMBER=${number} ${ARGN})
  add_dependencies(probe_plugin ${name}_plugin)
endfunction()

add_team(red red 1.2.0 1)
add_team(red_2 red 2.0.0 3)
add_team(blue blue 0.3.0 2 TEAM_HAS_HELPER)
foreach(library helper deep)
  add_library(${library} SHARED helper.cpp)
  target_include_directories(${library} PRIVATE "${PROJECT_SOURCE_DIR}/sdk/include")
endforeach()
target_compile_definitions(deep PRIVATE HELPER_IS_DEEP)
target_link_libraries(helper PRIVATE deep)
target_link_libraries(blue_plugin PRIVATE helper)
# Like a library from elsewhere, it does not say where its own dependency is.
set_target_properties(helper PROPERTIES SKIP_BUILD_RPATH ON LINK_OPTIONS LINKER:--disable-new-dtags)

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
add_odd_library(bad_version [[ODD_FACTS="version=latest"]])
add_odd_library(bad_module [[ODD_FACTS="modules=odd,even"]])
add_odd_library(core_section ODD_SECTION)
add_odd_library(exports ODD_EXPORTS)
add_odd_library(replaced ODD_REPLACED)
add_odd_library(two_modules ODD_TWO_MODULES [[ODD_FACTS="modules=odd even\nversion=2.0"]])
