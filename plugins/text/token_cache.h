#pragma once

#include <trainer/context.h>

#include "tokenizer.h"

namespace text {

/// The file in `folder` that holds the tokens of these texts, made now if it is not there. Its name
/// depends on the tokenizer, and on each text's path, size and time.
fs::path cached_tokens(const std::vector<fs::path>& texts, const Tokenizer& tokenizer,
                       const fs::path& folder, const trainer::Context& context);

}  // namespace text
