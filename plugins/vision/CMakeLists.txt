find_path(TURBOJPEG_INCLUDE_DIR turbojpeg.h REQUIRED)
find_library(TURBOJPEG_LIBRARY turbojpeg REQUIRED)

trainer_add_plugin(vision
  cifar.cpp cnn.cpp dcgan.cpp exif.cpp gan_trainer.cpp idx_dataset.cpp idx_file.cpp image_file.cpp
  image_folder.cpp image_grid.cpp mlp.cpp plugin.cpp resnet.cpp sample_predictions.cpp transform.cpp
  pose/drawn_hands.cpp pose/hourglass.cpp pose/joints.cpp pose/keypoints.cpp pose/warp.cpp)
target_include_directories(vision_plugin SYSTEM PRIVATE "${TURBOJPEG_INCLUDE_DIR}")
target_link_libraries(vision_plugin PRIVATE
  nlohmann_json::nlohmann_json PNG::PNG "${TURBOJPEG_LIBRARY}" ZLIB::ZLIB)
compile_in_batches(vision_plugin 20)
