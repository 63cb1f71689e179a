#include "components.h"

TRAINER_PLUGIN(
    "speech fullsubnet.model fast_fullsubnet.model fullband_baseline.model "
    "dataset_train dataset_validation trainer",
    "1.1.0", registry) {
  speech::add_fullsubnet(registry);
  speech::add_fast_fullsubnet(registry);
  speech::add_fullband(registry);
  speech::add_si_snr_loss(registry);
  speech::add_mixtures(registry);
  speech::add_pairs(registry);
  speech::add_decode_audio(registry);
  speech::add_mask_trainer(registry);
}
