#include "token_cache.h"

#include <ATen/Parallel.h>
#include <c10/util/hash.h>
#include <unistd.h>

#include <deque>
#include <future>
#include <random>

#include "text_file.h"
#include "tokenizer/unicode.h"

namespace text {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{1} << 20U;

bool is_wide(const Tokenizer& tokenizer) { return tokenizer.size() > UINT16_MAX + 1; }

std::string cache_name(std::string facts, const std::vector<fs::path>& texts) {
  for (const fs::path& file : texts) {
    facts += c10::str("\n", fs::canonical(file), fs::file_size(file), " ",
                      fs::last_write_time(file).time_since_epoch().count());
  }
  return c10::sha1(facts).str();
}

/// Two runs may be making a cache at once, and neither must see half a file.
class Draft {
 public:
  Draft(fs::path cache, const trainer::Context& context)
      : cache_(std::move(cache)),
        draft_(c10::str(cache_.string(), ".", std::random_device()(), ".part")) {
    context.info("tokenising into " + cache_.string());
    fs::create_directories(cache_.parent_path());
    out_.reset(std::fopen(draft_.c_str(), "wbxe"));
    require(out_ != nullptr);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { ::unlink(draft_.c_str()); }

  template <class Token>
  void append(const std::vector<int>& tokens) {
    const std::vector<Token> narrow(tokens.begin(), tokens.end());
    require(narrow.empty() ||
            std::fwrite(narrow.data(), sizeof(Token), narrow.size(), out_.get()) == narrow.size());
  }

  void commit() {
    require(std::fflush(out_.get()) == 0 && ::fsync(::fileno(out_.get())) == 0);
    fs::rename(draft_, cache_);
  }

 private:
  void require(bool written) const {
    TORCH_CHECK(written, "cannot write ", draft_.string(), ": ", c10::utils::str_error(errno));
  }

  fs::path cache_;
  fs::path draft_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> out_{nullptr, std::fclose};
};

/// Runs jobs side by side, and hands over their results in order.
template <class Result>
class OrderedJobs {
 public:
  /// The other ranks are waiting, so their cores are free too.
  OrderedJobs(const trainer::Context& context, std::function<void(const Result&)> use)
      : threads_(std::min<std::size_t>(at::get_num_threads() * context.world_size(),
                                       std::thread::hardware_concurrency())),
        use_(std::move(use)) {}

  void add(std::function<Result()> job) {
    running_.push_back(std::async(std::launch::async, std::move(job)));
    wait(threads_);
  }

  void wait(std::size_t until_left = 0) {
    for (; running_.size() > until_left; running_.pop_front()) {
      use_(running_.front().get());
    }
  }

 private:
  std::size_t threads_;
  std::function<void(const Result&)> use_;
  std::deque<std::future<Result>> running_;
};

/// Hands over about a megabyte at a time, and whether it continues an earlier piece.
void read_in_pieces(const fs::path& file, const Tokenizer& tokenizer,
                    const std::function<void(std::string, bool)>& use) {
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  bool continues = false;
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
    // What was kept has had its search.
    const std::size_t searched = kept > kPieceBytes ? kept : 0;
    const std::size_t cut = stream.eof() ? text.size() - searched : reading(file, [&] {
      return tokenizer.find_cut(std::string_view(text).substr(searched));
    });
    if (cut > 0 || stream.eof()) {
      use(text.substr(0, searched + cut), std::exchange(continues, true));
      text.erase(0, searched + cut);
    }
  }
}

/// Counts what a tokenizer cannot represent in one file.
class Losses {
 public:
  explicit Losses(const Tokenizer& tokenizer)
      : tokenizer_(&tokenizer), dropped_before_(tokenizer.dropped()) {}

  void add(const std::vector<int>& tokens) {
    count_ += std::ssize(tokens);
    if (const auto token = tokenizer_->unknown()) {
      unknown_ += std::ranges::count(tokens, *token) + std::ranges::count(tokens, -1 - *token);
    }
  }

  void report(const fs::path& file, bool is_whole_utf8, const trainer::Context& context) const {
    if (!is_whole_utf8 || unknown_ > count_ / 100) {
      context.warn(c10::str(
          file.string(), ": ", unknown_, " of its ", count_, " tokens are the unknown one; ",
          is_whole_utf8
              ? "the tokenizer seems to be made for other text"
              : "it has bytes that are not UTF-8, which the tokenizer drops or replaces"));
    }
    if (tokenizer_->dropped() > dropped_before_) {
      context.warn(
          file.string() +
          ": the tokenizer has no token for some of its bytes, and leaves them out, as the "
          "tokenizers library does");
    }
  }

 private:
  const Tokenizer* tokenizer_;
  int64_t dropped_before_;
  int64_t count_ = 0;
  int64_t unknown_ = 0;
};

}  // namespace

fs::path cached_tokens(const std::vector<fs::path>& texts, const Tokenizer& tokenizer,
                       const fs::path& folder, const trainer::Context& context) {
  fs::path cache = folder / (cache_name("format 1\n" + tokenizer.identity(), texts) +
                             (is_wide(tokenizer) ? ".u32" : ".u16"));
  if (fs::exists(cache)) {
    return cache;
  }
  Draft draft(cache, context);
  const auto write = [&](const std::vector<int>& tokens) {
    is_wide(tokenizer) ? draft.append<uint32_t>(tokens) : draft.append<uint16_t>(tokens);
  };
  for (const fs::path& file : texts) {
    Losses losses(tokenizer);
    bool is_whole_utf8 = true;
    OrderedJobs<std::vector<int>> jobs(context, [&](const std::vector<int>& tokens) {
      write(tokens);
      losses.add(tokens);
    });
    write(tokenizer.start());
    read_in_pieces(file, tokenizer, [&](std::string piece, bool continues) {
      is_whole_utf8 = is_whole_utf8 && (!tokenizer.unknown() || is_utf8(piece));
      jobs.add([&, piece = std::move(piece), continues] {
        return reading(file, [&] { return tokenizer.encode(piece, continues); });
      });
    });
    jobs.wait();
    losses.report(file, is_whole_utf8, context);
    if (const auto end = tokenizer.end()) {
      write({*end});
    }
  }
  draft.commit();
  return cache;
}

fs::path cached_examples(const std::vector<fs::path>& files, const RecordKeys& keys,
                         const Tokenizer& tokenizer, const fs::path& folder,
                         const trainer::Context& context) {
  const ChatTemplate& chat = tokenizer.chat_template();
  std::string facts = "examples 1\n" + tokenizer.identity();
  for (const std::string& setting :
       {keys.text_field.value_or("\n"), keys.prompt_field.value_or("\n"),
        keys.completion_field.value_or("\n"), keys.messages_field.value_or("\n"), chat.start,
        chat.system, chat.user, chat.assistant, chat.default_system}) {
    facts += c10::str(" ", setting.size(), " ", setting);
  }
  fs::path cache = folder / (cache_name(facts, files) + ".examples");
  if (fs::exists(cache)) {
    return cache;
  }
  Draft draft(cache, context);
  std::vector<int> index;
  for (const fs::path& file : files) {
    Losses losses(tokenizer);
    OrderedJobs<std::vector<Example>> jobs(context, [&](const std::vector<Example>& examples) {
      for (const Example& example : examples) {
        draft.append<int32_t>(example.tokens);
        losses.add(example.tokens);
        index.insert(index.end(),
                     {static_cast<int>(example.tokens.size()), static_cast<int>(example.kind)});
      }
    });
    std::vector<JsonLine> lines;
    std::size_t bytes = 0;
    const auto start_job = [&] {
      bytes = 0;
      jobs.add([&, own = std::exchange(lines, {})] {
        std::vector<Example> examples;
        for (const JsonLine& line : own) {
          line.read(file, [&](const Json& record) {
            examples.push_back(example_of(record, keys, tokenizer));
          });
        }
        return examples;
      });
    };
    for_each_line(file, [&](JsonLine line) {
      bytes += lines.emplace_back(std::move(line)).text.size();
      if (bytes >= kPieceBytes) {
        start_job();
      }
    });
    start_job();
    jobs.wait();
    losses.report(file, /*is_whole_utf8=*/true, context);
  }
  index.push_back(static_cast<int>(index.size() / 2));
  draft.append<int32_t>(index);
  draft.commit();
  return cache;
}

}  // namespace text
