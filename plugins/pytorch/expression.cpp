#include "expression.h"

#include <array>
#include <charconv>

namespace pytorch {

class Expression::Parser {
 public:
  struct NotUnderstood : std::exception {};

  explicit Parser(std::string_view text) : rest_(text) {}

  std::vector<Term> parse() {
    binary(0);
    require(rest_.empty());
    return terms_;
  }

 private:
  struct Operator {
    std::string_view sign;
    std::string_view name;
    int precedence;
  };
  static constexpr int kComparison = 3;
  static constexpr int kPower = 6;
  // NOLINTBEGIN(modernize-use-designated-initializers): a table
  /// A sign comes before those that it starts with.
  static constexpr std::array<Operator, 15> kOperators = {{{"or ", "or_", 1},
                                                           {"and ", "and_", 2},
                                                           {"==", "eq", kComparison},
                                                           {"!=", "ne", kComparison},
                                                           {"<=", "le", kComparison},
                                                           {">=", "ge", kComparison},
                                                           {"<", "lt", kComparison},
                                                           {">", "gt", kComparison},
                                                           {"+", "add", 4},
                                                           {"-", "sub", 4},
                                                           {"**", "pow", kPower},
                                                           {"*", "mul", 5},
                                                           {"//", "floordiv", 5},
                                                           {"/", "truediv", 5},
                                                           {"%", "mod", 5}}};
  // NOLINTEND(modernize-use-designated-initializers)

  static void require(bool condition) {
    if (!condition) {
      throw NotUnderstood();
    }
  }

  bool peek(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    const bool found = peek(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  /// The text before `end`, which is passed over too.
  std::string take_until(char end) {
    const std::size_t length = rest_.find(end);
    require(length != std::string_view::npos);
    std::string text(rest_.substr(0, length));
    rest_.remove_prefix(length + 1);
    return text;
  }

  void apply(std::string_view name) { terms_.push_back({.function = find_arithmetic(name)}); }

  void binary(int lowest) {
    operand();
    for (bool has_compared = false;;) {
      const auto* next = std::ranges::find_if(
          kOperators, [&](const Operator& candidate) { return peek(candidate.sign); });
      if (next == kOperators.end() || next->precedence < lowest) {
        return;
      }
      // a < b < c is not (a < b) < c.
      require(next->precedence != kComparison || !std::exchange(has_compared, true));
      take(next->sign);
      binary(next->precedence + (next->precedence == kPower ? 0 : 1));
      apply(next->name);
    }
  }

  void operand() {
    if (take("(")) {
      binary(0);
      require(take(")"));
    } else if (take("-")) {
      binary(kPower);
      apply("neg");
    } else if (take("not ")) {
      binary(kComparison);
      apply("not");
    } else if (take("Symbol('")) {
      terms_.push_back({.variable = take_until('\'')});
      take_until(')');
    } else if (take("L")) {
      size_of_input();
    } else if (!rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9') {
      number();
    } else {
      call();
    }
  }

  /// L['pair'][0].size()[1] is "pair_0.1", since torch.export calls that input pair_0.
  void size_of_input() {
    std::string name;
    while (take("[")) {
      std::string key = take_until(']');
      std::erase(key, '\'');
      name += (name.empty() ? "" : "_") + key;
    }
    require(take(".size()["));
    terms_.push_back({.variable = name + "." + take_until(']')});
  }

  void number() {
    int64_t whole = 0;
    double real = 0;
    const char* const first = std::to_address(rest_.begin());
    const char* const end = std::to_address(rest_.end());
    const auto as_whole = std::from_chars(first, end, whole);
    const auto as_real = std::from_chars(first, end, real);
    require(as_whole.ec == std::errc() && as_real.ec == std::errc());
    terms_.push_back({.number = as_whole.ptr == as_real.ptr ? c10::IValue(whole) : real});
    rest_ = {as_real.ptr, end};
  }

  void call() {
    static_cast<void>(take("math.") || take("torch.sym_") || take("torch._sym_"));
    std::string name = take_until('(');
    std::ranges::transform(name, name.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    const Arithmetic* function = find_arithmetic(name == "integer" ? "pos" : name);
    require(function != nullptr && function->arity <= 2);
    binary(0);
    if (function->arity == 1) {
      terms_.push_back({.function = function});
    }
    // max(a, b, c) is max(max(a, b), c).
    while (function->arity == 2 && take(",")) {
      binary(0);
      terms_.push_back({.function = function});
    }
    require(take(")"));
  }

  std::string_view rest_;
  std::vector<Term> terms_;
};

std::optional<Expression> Expression::parse(std::string_view text) {
  constexpr std::size_t kMaxLength = 4096;
  if (text.size() > kMaxLength) {
    return std::nullopt;
  }
  try {
    Expression expression;
    expression.terms_ = Parser(text).parse();
    return expression;
  } catch (const Parser::NotUnderstood&) {
    return std::nullopt;
  }
}

std::vector<std::string> Expression::variables() const {
  std::vector<std::string> names;
  for (const Term& term : terms_) {
    if (!term.variable.empty()) {
      names.push_back(term.variable);
    }
  }
  return names;
}

c10::IValue Expression::evaluate(const std::function<int64_t(const std::string&)>& value_of) const {
  std::vector<c10::IValue> stack;
  for (const Term& term : terms_) {
    if (term.function == nullptr) {
      stack.push_back(term.variable.empty() ? term.number : value_of(term.variable));
      continue;
    }
    const c10::IValue result = term.function->apply(std::span(stack).last(term.function->arity));
    stack.resize(stack.size() - term.function->arity);
    stack.push_back(result);
  }
  return stack.back();
}

}  // namespace pytorch
