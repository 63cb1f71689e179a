#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace trainer::torch_files {

constexpr std::size_t kMaxPickleOperations = 4'000'000;

/// A Python object as its pickle describes it. Nothing is imported or called: a call is only
/// recorded, with its function and arguments.
struct PyObject {
  enum class Is : std::uint8_t {
    kOther,
    kInteger,
    kText,
    kSequence,
    kDict,
    kGlobal,
    kCall,
    kPersistent
  };

  Is is = Is::kOther;
  std::int64_t integer = 0;
  /// A string's bytes, or a global's module. It points into the pickle.
  std::string_view text = {};
  /// A global's name.
  std::string_view name = {};
  /// The function of a call.
  PyObject* function = nullptr;
  /// The arguments of a call, or the id of a persistent object.
  PyObject* arguments = nullptr;
  /// A sequence's elements; or keys and values in turn, for a dict or a call that made one.
  /// Objects can be shared, and can contain themselves.
  std::vector<PyObject*> items = {};
};

/// One pickle, of protocol 2 to 5.
class Pickle {
 public:
  /// Consumes a pickle from the front of `bytes`, which must outlive this object. Throws an Error
  /// with the reason if it is malformed.
  explicit Pickle(std::string_view& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PyObject& root() const { return *root_; }
  const std::deque<PyObject>& objects() const { return objects_; }

 private:
  std::deque<PyObject> objects_;
  const PyObject* root_;
};

}  // namespace trainer::torch_files
