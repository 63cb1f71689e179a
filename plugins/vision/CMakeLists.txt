trainer_add_plugin(vision cnn.cpp idx_dataset.cpp idx_file.cpp mlp.cpp plugin.cpp)
target_link_libraries(vision_plugin PRIVATE ZLIB::ZLIB)
