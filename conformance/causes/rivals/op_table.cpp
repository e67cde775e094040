// Rivals that follow from the op table alone: a misread attribute or operand of any op.
#include <fmt/format.h>

#include <deque>

#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {
namespace {

// The registry is built once, and points to these for as long as the process lives.
RivalOptions saying(std::string words, const char* asked = nullptr) {
  static std::deque<std::string> texts;
  return {.rank = Rank::derived,
          .asked = asked,
          .argument = texts.emplace_back(std::move(words)).c_str()};
}

// From a signature such as "(x: [T, B], scale, bias?) -> y". A list of any length has no names.
std::vector<std::string> operand_names(std::string_view signature) {
  std::vector<std::string> names;
  if (signature.substr(0, signature.find("->")).find("...)") != signature.npos) return names;
  int depth = 0;
  bool has_type = false;
  for (size_t at = 0; signature[at] != ')' || depth > 1; ++at) {
    const char letter = signature[at];
    depth += letter == '[' || letter == '(' ? 1 : letter == ']' ? -1 : 0;
    has_type = has_type || letter == ':';
    if (depth != 1 || (letter != '(' && letter != ',')) continue;
    const size_t start = signature.find_first_not_of(' ', at + 1);
    const size_t end = signature.find_first_of(":,?) ", start);
    const std::string_view name = signature.substr(start, end - start);
    // A list of types, such as "i8, u8 or i16", has commas too.
    const bool is_type = has_type && sw_dtype_by_name(std::string(name).c_str()) != 0;
    if (!name.empty() && !is_type) names.emplace_back(name);
  }
  return names;
}

Prediction with_list(View v, const char* name, const std::function<void(Ints&)>& change) {
  if (!v.node.has(name)) return {};
  Ints list = v.node.ints(name);
  change(list);
  return v.with({name, list});
}

// The value that gives the subject's worst element, by the secant method, with the fewest digits
// that give all others too.
Prediction with_fitted(View v, const char* name) {
  if (!v.gave(v.truth[0].value.shape()) || v.actual[0].dtype() != v.result_dtype()) return {};
  const std::vector<uint8_t> wrong = outside(v.truth[0], v.actual[0]);
  // One free number must be held to many elements.
  if (std::ranges::count(wrong, 1) < 8) return {};
  const Numbers y = numbers_of(v.actual[0]);
  const Numbers truth = v.true_numbers();
  Numbers errors(y.size());
  for (size_t i = 0; i < y.size(); ++i)
    errors[i] = std::isfinite(y[i] - truth[i]) ? std::abs(y[i] - truth[i]) : 0;
  const auto worst = std::ranges::max_element(errors) - errors.begin();
  const auto miss = [&](double value) {
    return numbers_of(v.run(v.node.with({name, value}), v.values()))[worst] - y[worst];
  };
  double before = v.node.real(name);
  double missed_before = truth[worst] - y[worst];
  double value = before == 0 ? 0.01 : 2 * before;
  for (int step = 0; step < 16; ++step) {
    const double missed = miss(value);
    const double next = value - missed * (value - before) / (missed - missed_before);
    if (!std::isfinite(next) || next == value) break;
    before = value;
    missed_before = missed;
    // An epsilon or a rate has to stay positive.
    value = next <= 0 && v.node.op != SW_OP_LEAKY_RELU ? value / 4 : next;
  }
  for (const int digits : {1, 2, 4, 7}) {
    Prediction results = v.with({name, std::stod(fmt::format("{:.{}g}", value, digits))});
    if (results && std::ranges::count(outside(results->front(), v.actual[0]), 1) == 0)
      return results;
  }
  return {};
}

void add_attribute_rivals(Registry& r, const Ops& op, const sw_attribute_info& attribute) {
  const char* name = attribute.name;
  const auto taking = [&](std::string_view how, const char* asked = nullptr) {
    return saying(fmt::format("`{}` {}", name, how), asked);
  };
  const std::span choices(attribute.choices, attribute.choice_count);
  // Another type is no misreading that a plugin could hide: core gives it the result's memory.
  if (!choices.empty() && sw_dtype_by_name(choices[0]->name) != 0) return;
  for (const sw_choice* choice : choices)
    r.rival(op, setting({name, choice->value}), taking(fmt::format("as {}", choice->name), name));
  if (attribute.kind == SW_ATTRIBUTE_INT && choices.empty()) {
    for (const int64_t value : {0, 1})
      r.rival(op, setting({name, value}), taking(fmt::format("as {}", value)));
    for (const int64_t step : {-1, 1}) {
      const auto stepped = [=](View v) { return v.with({name, v.node.integer(name) + step}); };
      r.rival(op, stepped, taking(step < 0 ? "as one less" : "as one more"));
    }
  } else if (attribute.kind == SW_ATTRIBUTE_FLOAT) {
    for (const double value : {0.0, 1.0})
      r.rival(op, setting({name, value}), taking(fmt::format("as {}", value)));
    r.rival(op, curried(with_fitted, name), taking("as another number"));
  } else if (attribute.kind == SW_ATTRIBUTE_INTS) {
    for (const int64_t value : {0, 1}) {
      const auto fill = [value](Ints& list) { std::ranges::fill(list, value); };
      r.rival(op, curried(with_list, name, fill), taking(fmt::format("as all {}", value)));
    }
    const auto reverse = [](Ints& list) { std::ranges::reverse(list); };
    const auto repeat = [](Ints& list) { list.assign(list.size(), list.empty() ? 0 : +list[0]); };
    r.rival(op, curried(with_list, name, reverse), taking("in reverse order"))
        .rival(op, curried(with_list, name, repeat), taking("as its first entry throughout"));
  }
}

Prediction exchanged(View v, size_t first, size_t second) {
  Tensors tensors = v.values();
  if (second >= tensors.size() || tensors[first].dtype() != tensors[second].dtype()) return {};
  std::swap(tensors[first], tensors[second]);
  return v.as(v.node, tensors);
}

Prediction with_inverse(View v, size_t operand, bool divides) {
  if (operand >= v.operands.size()) return {};
  const sw_dtype dtype = v.value(operand).dtype();
  if (divides && !is_float(dtype)) return {};
  if (dtype == SW_BOOL) return v.with_operand(operand, [](double x) { return 1 - x; });
  return v.with_operand(operand, [divides](double x) { return divides ? 1 / x : -x; });
}

// The first operand is the data, and a change to it is one to the result.
void add_operand_rivals(Registry& r, const sw_op_info& info) {
  const Ops op = {info.op};
  const std::vector<std::string> names = operand_names(info.signature);
  for (size_t k = 1; k < names.size() && names.size() > 2; ++k) {
    const std::string name = "`" + names[k] + "`";
    r.cause("operand-ignored/table")
        .rival(op, filling(k, 0), saying(name + ", as if it were all 0"))
        .rival(op, filling(k, 1), saying(name + ", as if it were all 1"));
    r.cause("operand-inverted/table")
        .rival(op, curried(with_inverse, k, false), saying("the negation of " + name))
        .rival(op, curried(with_inverse, k, true), saying("the reciprocal of " + name));
  }
  for (size_t second = 1; second < names.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      r.cause("operands-swapped/table")
          .rival(op, curried(exchanged, first, second),
                 saying(fmt::format("`{}` and `{}`", names[first], names[second])));
    }
  }
}

}  // namespace

void add_op_table(Registry& r) {
  r.cause("attribute-misread/table", "takes {}");
  r.cause("operand-ignored/table", "ignores {}");
  r.cause("operand-inverted/table", "uses {}");
  r.cause("operands-swapped/table", "takes {} in each other's place");
  for (uint64_t index = 0; const sw_op_info* info = sw_op_at(index); ++index) {
    if ((info->traits & SW_TRAIT_CONTROL) != 0) continue;
    for (const sw_attribute_info* attribute : std::span(info->attributes, info->attribute_count))
      add_attribute_rivals(r.cause("attribute-misread/table"), {info->op}, *attribute);
    add_operand_rivals(r, *info);
  }
}

}  // namespace samewise::conformance::rivals
