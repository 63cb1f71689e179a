#pragma once

#include <trainer/context.h>

#include "records.h"

namespace text {

/// The file in `folder` that holds the tokens of these texts, made now if it is not there. Its name
/// depends on the tokenizer, and on each text's path, size and time.
fs::path cached_tokens(const std::vector<fs::path>& texts, const Tokenizer& tokenizer,
                       const fs::path& folder, const trainer::Context& context);

/// Likewise for JSONL files. It holds int32: the Example::tokens of all records, then the length
/// and the Example::Kind of each, and last their number.
fs::path cached_examples(const std::vector<fs::path>& files, const RecordKeys& keys,
                         const Tokenizer& tokenizer, const fs::path& folder,
                         const trainer::Context& context);

}  // namespace text
