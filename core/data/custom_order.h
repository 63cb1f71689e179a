#pragma once

#include <trainer/sampler.h>

#include "core/data/loader.h"

namespace trainer::core {

/// Has `sampler` choose the source's samples.
void use_sampler(DataSource& source, const Sampler& sampler, const Label& label);

/// Has the dataset shuffle itself, if it wants to and the source is shuffled.
void use_own_shuffle(DataSource& source);

}  // namespace trainer::core
