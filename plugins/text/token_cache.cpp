#include "token_cache.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <c10/util/hash.h>
#include <unistd.h>

#include <fstream>
#include <functional>
#include <random>

#include "text_file.h"

namespace text {
namespace {

bool is_wide(const Tokenizer& tokenizer) { return tokenizer.size() > UINT16_MAX + 1; }

std::string cache_name(const std::vector<fs::path>& texts, const Tokenizer& tokenizer) {
  std::string facts = "format 1\n" + tokenizer.identity();
  for (const fs::path& file : texts) {
    facts += c10::str("\n", fs::canonical(file), fs::file_size(file), " ",
                      fs::last_write_time(file).time_since_epoch().count());
  }
  return c10::sha1(facts).str() + (is_wide(tokenizer) ? ".u32" : ".u16");
}

/// Hands over about a megabyte at a time, ending after a line, or at least after a whole character.
void read_in_pieces(const fs::path& file, const std::function<void(std::string_view)>& use) {
  constexpr std::size_t kPieceBytes = std::size_t{1} << 20U;
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  for (bool first = true; !stream.eof(); first = false) {
    const std::size_t kept = text.size();
    text.resize(kept + kPieceBytes);
    stream.read(text.data() + kept, kPieceBytes);
    TORCH_CHECK(stream || stream.eof(), "cannot read ", file.string(), ": ",
                c10::utils::str_error(errno));
    text.resize(kept + static_cast<std::size_t>(stream.gcount()));
    if (first) {
      check_text(text, file);
    }
    std::size_t end = stream.eof() ? text.size() : text.rfind('\n') + 1;
    if (end == 0 && !stream.eof()) {
      end = whole_characters(text);
    }
    use(std::string_view(text).substr(0, end));
    text.erase(0, end);
  }
}

template <class Token>
bool append(std::FILE* out, const std::vector<int>& tokens) {
  const std::vector<Token> narrow(tokens.begin(), tokens.end());
  return std::fwrite(narrow.data(), sizeof(Token), narrow.size(), out) == narrow.size();
}

}  // namespace

fs::path cached_tokens(const std::vector<fs::path>& texts, const Tokenizer& tokenizer,
                       const fs::path& folder, const trainer::Context& context) {
  fs::path cache = folder / cache_name(texts, tokenizer);
  if (fs::exists(cache)) {
    return cache;
  }
  context.info("tokenising into " + cache.string());
  fs::create_directories(folder);
  // Two runs may be making it at once, and neither must see half a file.
  const fs::path draft = c10::str(cache.string(), ".", std::random_device()(), ".part");
  const auto discard = c10::make_scope_exit([&] { ::unlink(draft.c_str()); });
  const auto require = [&](bool written) {
    TORCH_CHECK(written, "cannot write ", draft.string(), ": ", c10::utils::str_error(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> out(std::fopen(draft.c_str(), "wbxe"),
                                                            std::fclose);
  require(out != nullptr);
  const auto write = [&](const std::vector<int>& tokens) {
    require(is_wide(tokenizer) ? append<uint32_t>(out.get(), tokens)
                               : append<uint16_t>(out.get(), tokens));
  };
  for (const fs::path& file : texts) {
    int64_t count = 0;
    int64_t unknown = 0;
    bool is_whole_utf8 = true;
    read_in_pieces(file, [&](std::string_view piece) {
      const std::vector<int> tokens = tokenizer.encode(piece);
      write(tokens);
      count += std::ssize(tokens);
      if (const auto token = tokenizer.unknown()) {
        unknown += std::ranges::count(tokens, *token);
        is_whole_utf8 = is_whole_utf8 && is_utf8(piece);
      }
    });
    if (!is_whole_utf8 || unknown > count / 100) {
      context.warn(
          c10::str(file.string(), ": ", unknown, " of its ", count, " tokens are the unknown one; ",
                   is_whole_utf8
                       ? "the tokenizer seems to be made for other text"
                       : "it has bytes that are not UTF-8, which the tokenizer drops or replaces"));
    }
    if (const auto end = tokenizer.end()) {
      write({*end});
    }
  }
  require(std::fflush(out.get()) == 0 && ::fsync(::fileno(out.get())) == 0);
  fs::rename(draft, cache);
  return cache;
}

}  // namespace text
