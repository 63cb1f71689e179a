#include <trainer/batch.h>

#include <algorithm>
#include <stdexcept>

namespace trainer {
namespace {

template <class Entries>
auto find_entry(Entries& entries, std::string_view name) {
  return std::ranges::find_if(entries, [&](const auto& entry) { return entry.first == name; });
}

template <class Entries>
const auto& get_entry(const Entries& entries, std::string_view name, const char* what) {
  const auto found = find_entry(entries, name);
  if (found != entries.end()) {
    return found->second;
  }
  std::string names;
  for (const auto& entry : entries) {
    names += (names.empty() ? "\"" : ", \"") + entry.first + "\"";
  }
  throw std::out_of_range(c10::str("no ", what, " is named \"", name,
                                   "\"; there is: ", names.empty() ? "none" : names));
}

template <class Entries, class T>
void set_entry(Entries& entries, std::string_view name, T value) {
  const auto found = find_entry(entries, name);
  if (found == entries.end()) {
    entries.emplace_back(name, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

}  // namespace

at::Tensor Batch::operator[](std::string_view name) const {
  return get_entry(tensors_, name, "tensor");
}

bool Batch::contains(std::string_view name) const {
  return find_entry(tensors_, name) != tensors_.end();
}

void Batch::set(std::string_view name, at::Tensor tensor) {
  set_entry(tensors_, name, std::move(tensor));
}

const std::vector<std::string>& Batch::text(std::string_view name) const {
  return get_entry(texts_, name, "text");
}

bool Batch::contains_text(std::string_view name) const {
  return find_entry(texts_, name) != texts_.end();
}

void Batch::set_text(std::string_view name, std::vector<std::string> values) {
  set_entry(texts_, name, std::move(values));
}

// The mark is all that the spare room holds.
void Batch::mark_skipped() { spare_ = std::make_shared<const bool>(true); }
bool Batch::is_skipped() const { return spare_ != nullptr; }

}  // namespace trainer
