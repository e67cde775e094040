#include "conformance/cases/onnx/expression.hpp"

#include <charconv>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::onnx_text {
namespace {

// A variable that holds itself would never end.
constexpr int deepest_nesting = 16;
// It saturates to the top of each integer type.
constexpr double int_max = 0x1p63;

struct Number {
  double value;
  bool is_whole = true;  // As it is written, so 2.0 is not.
};

std::string expanded(const Variant& variant, std::string_view text, int depth);

class Evaluator {
 public:
  static Number evaluate(const Variant& variant, std::string_view text, int depth) {
    std::string expression = expanded(variant, text, depth);
    std::erase(expression, ' ');
    Evaluator evaluator(variant, expression, depth);
    const Number result = evaluator.sum();
    if (!evaluator.rest_.empty()) evaluator.fail();
    return result;
  }

 private:
  Evaluator(const Variant& variant, std::string_view text, int depth)
      : variant_(variant), whole_(text), rest_(text), depth_(depth) {}

  [[noreturn]] void fail() const { refuse("\"{}\" is no expression", whole_); }

  // The next character, if it is one of these; else 0.
  char take(std::string_view any) {
    if (rest_.empty() || any.find(rest_[0]) == std::string_view::npos) return 0;
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  Number sum() {
    Number a = product();
    while (const char sign = take("+-")) {
      const Number b = product();
      a = {sign == '+' ? a.value + b.value : a.value - b.value, a.is_whole && b.is_whole};
    }
    return a;
  }

  Number product() {
    Number a = factor();
    while (const char sign = take("*/%")) {
      const Number b = factor();
      a.is_whole = a.is_whole && b.is_whole;
      const double quotient = a.is_whole ? std::floor(a.value / b.value) : a.value / b.value;
      a.value = sign == '*'   ? a.value * b.value
                : sign == '/' ? quotient
                              : a.value - std::floor(quotient) * b.value;
    }
    return a;
  }

  Number factor() {
    if (take("-") != 0) {
      const Number a = factor();
      return {a.is_whole ? 0 - a.value : -a.value, a.is_whole};
    }
    if (take("(") != 0) {
      const Number a = sum();
      if (take(")") == 0) fail();
      return a;
    }
    if (rest_.empty()) fail();
    if (rest_[0] == '.' || (rest_[0] >= '0' && rest_[0] <= '9')) return literal();
    const std::string name(rest_.substr(0, name_length(rest_)));
    if (name.empty()) fail();
    rest_.remove_prefix(name.size());
    return named(name);
  }

  Number literal() {
    double value = 0;
    const auto [end, problem] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (problem != std::errc()) fail();
    const std::string_view digits(rest_.begin(), end);
    rest_.remove_prefix(digits.size());
    return {value, digits.find_first_of(".eE") == std::string_view::npos};
  }

  Number named(const std::string& name) const {
    if (const Option* variable = variant_.find(name)) {
      return evaluate(variant_, variable->text, depth_ + 1);
    }
    if (name == "nan" || name == "inf") return {name == "nan" ? not_a_number : infinity, false};
    if (name == "int_max" || name == "int_min") return {name == "int_max" ? int_max : -int_max};
    const int64_t type = onnx::element_type_in_text(name);
    if (type == 0) refuse("there is no variable \"{}\"", name);
    return {static_cast<double>(type)};
  }

  const Variant& variant_;
  std::string_view whole_;
  std::string_view rest_;
  int depth_;
};

// As ONNX's syntax reads it: a float has a point or an exponent.
std::string text_of(Number number) {
  if (number.value == int_max) return std::to_string(INT64_MAX);
  if (number.is_whole) return fmt::format("{:.0f}", number.value);
  const std::string text = fmt::format("{}", number.value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string expanded(const Variant& variant, std::string_view text, int depth) {
  if (depth > deepest_nesting) refuse("\"{}\" refers to itself", text);
  std::string result;
  for (size_t start = 0; (start = text.find('$')) != std::string_view::npos;) {
    result += text.substr(0, start);
    text.remove_prefix(start + 1);
    if (text.starts_with('{')) {
      const size_t end = text.find('}');
      if (end == std::string_view::npos) refuse("\"${}\" lacks its closing brace", text);
      result += text_of(Evaluator::evaluate(variant, text.substr(1, end - 1), depth + 1));
      text.remove_prefix(end + 1);
    } else {
      const std::string_view name = text.substr(0, name_length(text));
      result += expanded(variant, variant[name].text, depth + 1);
      text.remove_prefix(name.size());
    }
  }
  return result += text;
}

}  // namespace

std::string substituted(const Variant& variant, std::string_view text) {
  return expanded(variant, text, 0);
}

double value_of(const Variant& variant, std::string_view expression) {
  return Evaluator::evaluate(variant, expression, 0).value;
}

ElementType type_named(const Variant& variant, const std::string& name) {
  const auto number = static_cast<int64_t>(value_of(variant, name));
  if (const sw_dtype dtype = onnx::dtype_of_element_type(number)) {
    return {dtype_name(dtype), number, dtype};
  }
  for (const std::string packed : {"int4", "uint4", "int2", "uint2"}) {
    if (onnx::element_type_in_text(packed) != number) continue;
    return {packed, number, packed[0] == 'u' ? SW_U8 : SW_I8, packed.back() - '0'};
  }
  refuse("a case cannot have the type \"{}\"", name);
}

}  // namespace samewise::conformance::onnx_text
