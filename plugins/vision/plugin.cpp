#include "components.h"

TRAINER_PLUGIN("vision", "1.1.0", registry) {
  vision::add_mlp(registry);
  vision::add_cnn(registry);
  vision::add_plain_cnn(registry);
  vision::add_resnet(registry);
  vision::add_dcgan(registry);
  vision::add_hourglass(registry);
  vision::add_trihorn(registry);
  vision::add_unet(registry);
  vision::add_idx_dataset(registry);
  vision::add_cifar(registry);
  vision::add_image_folder(registry);
  vision::add_segmentation(registry);
  vision::add_image_transforms(registry);
  vision::add_keypoints(registry);
  vision::add_drawn_hands(registry);
  vision::add_hand_depth(registry);
  vision::add_demo_hands(registry);
  vision::add_gan_trainer(registry);
  vision::add_segmenter(registry);
  vision::add_joints(registry);
  vision::add_hand_scores(registry);
  vision::add_hand_predictions(registry);
  vision::add_sample_predictions(registry);
}
