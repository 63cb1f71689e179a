#pragma once

#include <trainer/plugin.h>

namespace vision {

void add_cifar(trainer::Registry& registry);
void add_cnn(trainer::Registry& registry);
void add_dcgan(trainer::Registry& registry);
void add_demo_hands(trainer::Registry& registry);
void add_drawn_hands(trainer::Registry& registry);
void add_gan_trainer(trainer::Registry& registry);
void add_hand_depth(trainer::Registry& registry);
void add_hand_predictions(trainer::Registry& registry);
void add_hand_scores(trainer::Registry& registry);
void add_hourglass(trainer::Registry& registry);
void add_idx_dataset(trainer::Registry& registry);
void add_image_folder(trainer::Registry& registry);
void add_image_transforms(trainer::Registry& registry);
void add_joints(trainer::Registry& registry);
void add_keypoints(trainer::Registry& registry);
void add_mlp(trainer::Registry& registry);
void add_plain_cnn(trainer::Registry& registry);
void add_resnet(trainer::Registry& registry);
void add_sample_predictions(trainer::Registry& registry);
void add_segmentation(trainer::Registry& registry);
void add_segmenter(trainer::Registry& registry);
void add_trihorn(trainer::Registry& registry);
void add_unet(trainer::Registry& registry);

}  // namespace vision
