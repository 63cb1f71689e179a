#include "plugins/runtime/torch_files/pickle.h"

#include <map>

#include "sdk/host/error.h"

namespace trainer::torch_files {
namespace {

using Is = PyObject::Is;

/// The binary opcodes of Python's pickletools.
enum class Op : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

class Machine {
 public:
  Machine(std::string_view& bytes, std::deque<PyObject>& objects)
      : bytes_(&bytes), objects_(&objects) {}

  const PyObject* run() {
    for (std::size_t count = 0; count < kMaxPickleOperations; ++count) {
      const auto op = static_cast<Op>(number<std::uint8_t>());
      if (op == Op::kStop) {
        return pop();
      }
      if (!push_constant(op) && !build(op) && !keep_books(op)) {
        host::fail("its pickle has the unknown opcode {:#04x}", static_cast<int>(op));
      }
    }
    host::fail("its pickle is past the limit of {} operations", kMaxPickleOperations);
  }

 private:
  bool push_constant(Op op) {
    switch (op) {
      case Op::kNone:
      case Op::kNewTrue:
      case Op::kNewFalse: return push({});
      case Op::kBinFloat: take(sizeof(double)); return push({});
      case Op::kBinInt1: return push_integer(number<std::uint8_t>());
      case Op::kBinInt2: return push_integer(number<std::uint16_t>());
      case Op::kBinInt: return push_integer(number<std::int32_t>());
      case Op::kLong1: return push_long(take(number<std::uint8_t>()));
      case Op::kLong4: return push_long(take(number<std::uint32_t>()));
      case Op::kShortBinBytes:
      case Op::kShortBinString:
      case Op::kShortBinUnicode: return push_text(number<std::uint8_t>());
      case Op::kBinBytes:
      case Op::kBinString:
      case Op::kBinUnicode: return push_text(number<std::uint32_t>());
      case Op::kBinBytes8:
      case Op::kBinUnicode8:
      case Op::kByteArray8: return push_text(number<std::uint64_t>());
      case Op::kEmptyTuple:
      case Op::kEmptyList:
      case Op::kEmptySet: return push_sequence({});
      case Op::kEmptyDict: return push({.is = Is::kDict});
      case Op::kGlobal: return push({.is = Is::kGlobal, .text = line(), .name = line()});
      default: return false;
    }
  }

  bool build(Op op) {
    switch (op) {
      case Op::kTuple1: return push_sequence(pop_many(1));
      case Op::kTuple2: return push_sequence(pop_many(2));
      case Op::kTuple3: return push_sequence(pop_many(3));
      case Op::kTuple:
      case Op::kFrozenSet: return push_sequence(pop_to_mark());
      case Op::kAppend: return extend(pop_many(1));
      case Op::kSetItem: return extend(pop_many(2));
      case Op::kAppends:
      case Op::kSetItems:
      case Op::kAddItems: return extend(pop_to_mark());
      case Op::kBinPersId: return push({.is = Is::kPersistent, .arguments = pop()});
      case Op::kStackGlobal: {
        const auto parts = pop_many(2);
        return push({.is = Is::kGlobal, .text = parts[0]->text, .name = parts[1]->text});
      }
      case Op::kReduce:
      case Op::kNewObj:
      case Op::kNewObjEx: {
        const auto parts = pop_many(op == Op::kNewObjEx ? 3 : 2);
        return push({.is = Is::kCall, .function = parts[0], .arguments = parts[1]});
      }
      default: return false;
    }
  }

  bool keep_books(Op op) {
    switch (op) {
      case Op::kProto: take(1); break;
      case Op::kFrame: take(sizeof(std::uint64_t)); break;
      case Op::kMark: marks_.push_back(stack_.size()); break;
      // An object's attributes never hold a state dict's tensors.
      case Op::kBuild:
      case Op::kPop: pop(); break;
      case Op::kPopMark: pop_to_mark(); break;
      case Op::kBinPut: remember(number<std::uint8_t>()); break;
      case Op::kLongBinPut: remember(number<std::uint32_t>()); break;
      case Op::kMemoize: remember(memo_.size()); break;
      case Op::kBinGet: recall(number<std::uint8_t>()); break;
      case Op::kLongBinGet: recall(number<std::uint32_t>()); break;
      default: return false;
    }
    return true;
  }

  std::string_view take(std::uint64_t size) {
    if (size > bytes_->size()) {
      host::fail("it is truncated");
    }
    const std::string_view taken = bytes_->substr(0, size);
    bytes_->remove_prefix(size);
    return taken;
  }

  template <class T>
  T number() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(bytes_->find('\n'));
    take(1);
    return text;
  }

  bool push(PyObject object) {
    stack_.push_back(&objects_->emplace_back(std::move(object)));
    return true;
  }
  bool push_integer(std::int64_t value) { return push({.is = Is::kInteger, .integer = value}); }
  bool push_text(std::uint64_t size) { return push({.is = Is::kText, .text = take(size)}); }
  bool push_sequence(std::vector<PyObject*> items) {
    return push({.is = Is::kSequence, .items = std::move(items)});
  }

  /// Little-endian two's complement, of any length.
  bool push_long(std::string_view digits) {
    if (digits.size() > sizeof(std::int64_t)) {
      return push({});
    }
    std::int64_t value = !digits.empty() && static_cast<signed char>(digits.back()) < 0 ? -1 : 0;
    digits.copy(reinterpret_cast<char*>(&value), digits.size());
    return push_integer(value);
  }

  std::vector<PyObject*> pop_many(std::size_t count) {
    if (count > stack_.size()) {
      host::fail("its pickle is malformed");
    }
    std::vector<PyObject*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  PyObject* pop() { return pop_many(1).front(); }
  PyObject* top() { return stack_.emplace_back(pop()); }

  std::vector<PyObject*> pop_to_mark() {
    if (marks_.empty()) {
      host::fail("its pickle is malformed");
    }
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop_many(stack_.size() - mark);
  }

  bool extend(const std::vector<PyObject*>& items) {
    std::vector<PyObject*>& target = top()->items;
    target.insert(target.end(), items.begin(), items.end());
    return true;
  }

  void remember(std::size_t key) { memo_[key] = top(); }

  void recall(std::size_t key) {
    if (!memo_.contains(key)) {
      host::fail("its pickle is malformed");
    }
    stack_.push_back(memo_.at(key));
  }

  std::string_view* bytes_;
  std::deque<PyObject>* objects_;
  std::vector<PyObject*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::size_t, PyObject*> memo_;
};

}  // namespace

Pickle::Pickle(std::string_view& bytes) : root_(Machine(bytes, objects_).run()) {}

}  // namespace trainer::torch_files
