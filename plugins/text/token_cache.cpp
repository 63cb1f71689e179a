#include "token_cache.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <c10/util/hash.h>
#include <unistd.h>

#include <fstream>
#include <functional>
#include <random>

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
      for (end = text.size() - 1;
           end > text.size() - 4 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U;) {
        --end;
      }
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
    read_in_pieces(file, [&](std::string_view piece) { write(tokenizer.encode(piece)); });
    if (const auto end = tokenizer.end()) {
      write({*end});
    }
  }
  require(std::fflush(out.get()) == 0 && ::fsync(::fileno(out.get())) == 0);
  fs::rename(draft, cache);
  return cache;
}

}  // namespace text
