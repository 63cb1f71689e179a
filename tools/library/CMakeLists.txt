add_library(trainer_session SHARED own_batch.cpp plan.cpp session.cpp surroundings.cpp)
add_library(Trainer::session ALIAS trainer_session)
use_host_headers(trainer_session torch)
# All but the SDK is linked in, and no business of the program that uses the library.
set_target_properties(trainer_session PROPERTIES
  INTERFACE_LINK_LIBRARIES trainer_sdk INTERFACE_INCLUDE_DIRECTORIES "" INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "")
target_link_libraries(trainer_session PRIVATE trainer_launch)
compile_in_batches(trainer_session 8)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/session.map")
set_target_properties(trainer_session PROPERTIES SOVERSION 1 LINK_DEPENDS "${exports}")
target_link_options(trainer_session PRIVATE "LINKER:--version-script=${exports}" LINKER:--no-undefined)
add_dependencies(product trainer_session)
