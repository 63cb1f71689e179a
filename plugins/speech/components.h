#pragma once

#include <trainer/plugin.h>

namespace speech {

void add_decode_audio(trainer::Registry& registry);
void add_fast_fullsubnet(trainer::Registry& registry);
void add_fullband(trainer::Registry& registry);
void add_fullsubnet(trainer::Registry& registry);
void add_mask_trainer(trainer::Registry& registry);
void add_mixtures(trainer::Registry& registry);
void add_pairs(trainer::Registry& registry);
void add_si_snr_loss(trainer::Registry& registry);

/// Registers a component under its own name, and under its path in FullSubNet's Python code.
template <class T, class Options>
void add_with_alias(trainer::Registry& registry, const std::string& name, const char* alias,
                    const char* summary) {
  registry.add<T, Options>(name, summary);
  registry.add<T, Options>(alias, "FullSubNet's name for speech." + name + ".");
}

}  // namespace speech
