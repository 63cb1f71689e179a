#include "example_rows.h"

#include <torch/torch.h>

#include <numeric>

#include "../common/files.h"
#include "components.h"
#include "records.h"

namespace text {

ExampleRows::ExampleRows(const fs::path& cache, int64_t context, bool packs,
                         const trainer::Context& run)
    : stored_(at::from_file(cache.string(), /*shared=*/false,
                            static_cast<int64_t>(fs::file_size(cache) / sizeof(int)), at::kInt)),
      context_(context),
      packs_(packs) {
  Piece tokens(stored_.const_data_ptr<int>(), stored_.numel());
  const auto require = [&](bool is_whole) {
    TORCH_CHECK(is_whole, cache.string(), " is damaged; delete it");
  };
  require(!tokens.empty() &&
          2 * static_cast<std::size_t>(static_cast<uint32_t>(tokens.back())) < tokens.size());
  const auto count = static_cast<std::size_t>(tokens.back());
  const Piece index = tokens.last((2 * count) + 1);
  tokens = tokens.first(tokens.size() - index.size());

  const auto longest = static_cast<std::size_t>(context) + 1;
  const auto is_learnt = [](int token) { return token >= 0; };
  std::vector<Piece> pieces;
  int64_t cut = 0;
  int64_t dropped = 0;
  for (std::size_t number = 0; number < count; ++number) {
    require(static_cast<std::size_t>(index[2 * number]) <= tokens.size());
    Piece example = tokens.first(index[2 * number]);
    tokens = tokens.subspan(example.size());
    const auto kind = static_cast<Example::Kind>(index[(2 * number) + 1]);
    has_conversations_ = has_conversations_ || kind == Example::Kind::kConversation;
    for (; kind == Example::Kind::kDocument && example.size() > longest;
         example = example.subspan(longest - 1)) {
      pieces.push_back(example.first(longest));
    }
    // The rest of an answer would be learnt without its prompt.
    const Piece kept = example.first(std::min(example.size(), longest));
    const bool has_target = kept.size() > 1 && std::ranges::any_of(kept.subspan(1), is_learnt);
    if (has_target) {
      pieces.push_back(kept);
    }
    (has_target ? cut : dropped) += kept.size() < example.size() ? 1 : 0;
  }
  require(tokens.empty());
  if (cut + dropped > 0) {
    common::warn_once(
        run, c10::str(cut + dropped, " of ", count, " examples are longer than the context of ",
                      context, " tokens: ", cut, " lose their end, and ", dropped,
                      " are left out, since no answer starts in time\nraise args.context to keep "
                      "them whole"));
  }
  place(pieces);
}

/// Each piece goes into the fullest row that still has room for it.
void ExampleRows::place(const std::vector<Piece>& pieces) {
  std::multimap<int64_t, std::size_t> by_room;
  for (const Piece& piece : pieces) {
    const int64_t length = std::ssize(piece) - 1;
    int64_t room = context_;
    std::size_t row = rows_.size();
    if (const auto fullest = by_room.lower_bound(length); fullest != by_room.end()) {
      std::tie(room, row) = *fullest;
      by_room.erase(fullest);
    } else {
      rows_.emplace_back();
    }
    rows_[row].push_back(piece);
    if (packs_ && room > length) {
      by_room.emplace(room - length, row);
    }
  }
}

trainer::Batch ExampleRows::get(int64_t row) const {
  const at::Tensor all = torch::zeros({3, context_}, torch::kLong);
  auto* input = all.data_ptr<int64_t>();
  int64_t* target = input + context_;
  int64_t* positions = target + context_;
  std::fill_n(target, context_, kIgnored);
  for (const Piece& piece : rows_.at(row)) {
    for (std::size_t at = 0; at + 1 < piece.size(); ++at) {
      *input++ = piece[at] < 0 ? -1 - piece[at] : piece[at];
      *target++ = piece[at + 1] < 0 ? kIgnored : piece[at + 1];
      *positions++ = static_cast<int64_t>(at);
    }
  }
  // The padding is one more example.
  std::iota(positions, all.data_ptr<int64_t>() + all.numel(), 0);
  trainer::Batch sample{{"input", all[0]}, {"target", all[1]}};
  if (packs_) {
    sample.set("positions", all[2]);
  }
  return sample;
}

}  // namespace text
