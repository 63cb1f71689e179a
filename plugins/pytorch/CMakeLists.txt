trainer_add_plugin(pytorch
  arithmetic.cpp components.cpp exported.cpp expression.cpp fusion.cpp graph.cpp graph_reader.cpp
  imported.cpp passes.cpp program.cpp schema.cpp shapes.cpp torchscript.cpp)
target_link_libraries(pytorch_plugin PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
compile_in_batches(pytorch_plugin 6)
