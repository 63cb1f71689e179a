#include "tar_index.h"

#include <c10/util/hash.h>
#include <trainer/detail/folders.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "../../common/fingerprint.h"
#include "../archive.h"

namespace data {

namespace {

/// WebDataset's own metadata, and what a Mac adds to a tar file.
bool is_no_sample(std::string_view name) {
  const std::string_view top = name.substr(0, name.find('/'));
  const std::string_view last = name.substr(name.rfind('/') + 1);
  return (top.starts_with("__") && top.ends_with("__")) || top == "__MACOSX" ||
         last.starts_with('.') || last.find('.') == std::string_view::npos ||
         trainer::detail::is_litter(last);
}

std::vector<TarSample> scan(const fs::path& file) {
  constexpr int64_t kBlock = 512;
  constexpr int64_t kMaxLabelBytes = 32;
  const InputFile input(file);
  if (!input.text(257, 5).starts_with("ustar")) {
    if (const std::string type = common::real_type_of(file); !type.empty()) {
      refuse("it is not a plain tar file", type);
    }
  }
  std::vector<TarSample> samples;
  int64_t end = 0;
  for (Archive tar(file, archive_read_support_format_tar); tar.next();) {
    const std::string name = tar.name();
    if (tar.is_sparse() || tar.size() > input.size() - tar.offset()) {
      refuse("its member ", in_quotes(name),
             tar.is_sparse() ? " is sparse; pack it without --sparse" : " is truncated");
    }
    end = tar.offset() + tar.size();
    if (is_no_sample(name)) {
      continue;
    }
    const std::size_t dot = name.find('.', name.rfind('/') + 1);
    Member member{.extension = name.substr(dot + 1), .offset = tar.offset(), .size = tar.size()};
    std::ranges::transform(member.extension, member.extension.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    if (is_label(member.extension) && member.size <= kMaxLabelBytes) {
      member.content.resize(static_cast<std::size_t>(member.size));
      tar.read(member.content.data());
    }
    if (samples.empty() || samples.back().key != name.substr(0, dot)) {
      samples.push_back({.key = name.substr(0, dot)});
    } else if (std::ranges::count(samples.back().members, member.extension, &Member::extension) >
               0) {
      refuse("it has ", in_quotes(name), " twice");
    }
    samples.back().members.push_back(std::move(member));
  }
  // libarchive takes a file that was cut between two members for a whole one.
  if (input.size() - end < kBlock ||
      input.text(input.size() - kBlock, kBlock).find_first_not_of('\0') != std::string::npos) {
    refuse("it is truncated: it lacks the zeros that end a tar file");
  }
  return samples;
}

std::string checksum_of(std::string_view bytes) { return common::Fingerprint().add(bytes).text(); }

/// Nothing if the file is absent or damaged.
std::optional<std::vector<TarSample>> read_index(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string checksum;
  std::ostringstream rest;
  if (!std::getline(stream, checksum) || !(rest << stream.rdbuf()) ||
      checksum != checksum_of(rest.view())) {
    return std::nullopt;
  }
  std::vector<TarSample> samples;
  for (const auto& row : nlohmann::json::from_msgpack(rest.view())) {
    if (row.is_string()) {
      samples.push_back({.key = row});
    } else {
      samples.back().members.push_back(
          {.extension = row[0], .offset = row[1], .size = row[2], .content = row[3]});
    }
  }
  return samples;
}

/// A cache that cannot be written costs only time.
void write_index(const fs::path& file, const std::vector<TarSample>& samples) {
  auto rows = nlohmann::json::array();
  for (const TarSample& sample : samples) {
    rows.push_back(sample.key);
    for (const Member& member : sample.members) {
      rows.push_back({member.extension, member.offset, member.size, member.content});
    }
  }
  std::string bytes;
  nlohmann::json::to_msgpack(rows, bytes);
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  // Two runs may be making it at once, and neither must see half a file.
  const fs::path draft = c10::str(file.string(), ".", std::random_device()(), ".part");
  if (std::ofstream(draft, std::ios::binary) << checksum_of(bytes) << '\n' << bytes << std::flush) {
    fs::rename(draft, file, ignored);
  }
  fs::remove(draft, ignored);
}

}  // namespace

bool is_label(std::string_view extension) {
  constexpr std::array kLabels = {"cls", "cls2", "index", "inx", "id"};
  return std::ranges::count(kLabels, extension.substr(extension.rfind('.') + 1)) > 0;
}

std::vector<TarSample> index_shard(const fs::path& file, const fs::path& cache) {
  if (cache.empty()) {
    return scan(file);
  }
  const InputFile input(file);
  const fs::path index =
      cache /
      c10::sha1(c10::str("format 1\n", fs::canonical(file), input.size(), " ",
                         fs::last_write_time(file).time_since_epoch().count(), input.text(0, 4096)))
          .str();
  if (auto known = read_index(index)) {
    return std::move(*known);
  }
  std::vector<TarSample> samples = scan(file);
  write_index(index, samples);
  return samples;
}

}  // namespace data
