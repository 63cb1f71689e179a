find_package(JPEG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
# These do not install a CMake package in every distribution.
find_path(LEPTONICA_INCLUDE_DIR leptonica/allheaders.h REQUIRED)
find_library(LEPTONICA_LIBRARY NAMES leptonica lept REQUIRED)
find_path(MATIO_INCLUDE_DIR matio.h REQUIRED)
find_library(MATIO_LIBRARY matio REQUIRED)
find_path(WEBP_INCLUDE_DIR webp/demux.h REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)

trainer_add_plugin(vision
  cifar.cpp class_folders.cpp cnn.cpp dcgan.cpp exif.cpp gan_trainer.cpp idx_dataset.cpp idx_file.cpp
  image_file.cpp image_folder.cpp image_grid.cpp image_transforms.cpp mlp.cpp plain_cnn.cpp plugin.cpp
  resnet.cpp sample_predictions.cpp segmentation.cpp segmenter.cpp transform.cpp unet.cpp
  decoders/bmp.cpp decoders/jpeg.cpp decoders/png.cpp decoders/tiff.cpp decoders/webp.cpp
  hands/cube_crop.cpp hands/demo_hands.cpp hands/hand_depth.cpp hands/hand_predictions.cpp
  hands/hand_scores.cpp hands/hand_sets.cpp hands/label_lines.cpp hands/trihorn.cpp
  pose/coco.cpp pose/drawn_hands.cpp pose/hourglass.cpp pose/joints.cpp pose/keypoints.cpp pose/warp.cpp)
target_include_directories(vision_plugin SYSTEM PRIVATE
  "${LEPTONICA_INCLUDE_DIR}" "${MATIO_INCLUDE_DIR}" "${WEBP_INCLUDE_DIR}")
target_link_libraries(vision_plugin PRIVATE
  Crc32c::crc32c JPEG::JPEG nlohmann_json::nlohmann_json PNG::PNG TIFF::TIFF ZLIB::ZLIB
  "${LEPTONICA_LIBRARY}" "${MATIO_LIBRARY}" "${WEBP_LIBRARY}" "${WEBP_DEMUX_LIBRARY}")
compile_in_batches(vision_plugin 24)
