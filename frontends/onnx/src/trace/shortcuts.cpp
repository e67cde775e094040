#include "trace/shortcuts.hpp"

namespace samewise::onnx {
namespace {

using Maybe = std::optional<Literal>;
using Number = std::optional<int64_t>;

const Literal* given(Literals operands, size_t index) {
  return index < operands.size() ? operands[index] : nullptr;
}

bool is_index(const Literal& x) { return x.dtype != SW_BOOL; }
bool is_list(const Literal& x) { return is_index(x) && x.shape.size() == 1; }

bool is_within(int64_t number, sw_dtype dtype) {
  return dtype == SW_I64 ||
         (dtype == SW_I32 ? number == static_cast<int32_t>(number) : number == 0 || number == 1);
}

Literal list_of(sw_dtype dtype, Ints numbers) {
  return {dtype, {std::ssize(numbers)}, std::move(numbers)};
}

// The one number of a list that is an attribute in older opsets.
Number only_entry(NodeReader& node, std::string_view name, const Literal* operand) {
  if (operand == nullptr && !node.has(name)) return {};
  if (operand != nullptr && !is_list(*operand)) return {};
  const Ints list = operand != nullptr ? operand->numbers : node.ints(name);
  return list.size() == 1 ? Number(list[0]) : Number();
}

// Nothing if a size is negative or the shape is too large for a literal.
Number small_count(const Ints& shape) {
  if (shape.size() > SW_MAX_RANK) return {};
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > Literal::most_elements) return {};
    count *= size;
    if (count > Literal::most_elements) return {};
  }
  return count;
}

Maybe shape_shortcut(NodeReader& node, Literals x) {
  if (node.has("end") || node.integer("start", 0) != 0) {
    const int64_t rank = std::ssize(x[0]->shape);
    const auto clamped = [&](int64_t at) {
      return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
    };
    const int64_t start = clamped(node.integer("start", 0));
    const int64_t end = std::max(start, clamped(node.integer("end", rank)));
    return list_of(SW_I64, {x[0]->shape.begin() + start, x[0]->shape.begin() + end});
  }
  return list_of(SW_I64, x[0]->shape);
}

Maybe size_shortcut(NodeReader&, Literals x) {
  return Literal{SW_I64, {}, {element_count(x[0]->shape)}};
}

Maybe constant_shortcut(NodeReader& node, Literals) {
  if (node.node().attributes.size() != 1) return {};
  if (node.has("value_int")) return Literal{SW_I64, {}, {node.integer("value_int")}};
  return node.has("value_ints") ? Maybe(list_of(SW_I64, node.ints("value_ints"))) : Maybe();
}

Maybe gather_shortcut(NodeReader& node, Literals x) {
  if (x[0]->shape.size() != 1 || !is_index(*x[1]) || node.integer("axis") != 0) return {};
  Literal result{x[0]->dtype, x[1]->shape, x[1]->numbers};
  const int64_t size = x[0]->shape[0];
  for (int64_t& index : result.numbers) {
    if (index < -size || index >= size) return {};
    index = x[0]->numbers[index < 0 ? index + size : index];
  }
  return result;
}

Maybe unsqueeze_shortcut(NodeReader& node, Literals x) {
  const Number axis = only_entry(node, "axes", given(x, 1));
  const int64_t rank = std::ssize(x[0]->shape) + 1;
  if (!axis || *axis < -rank || *axis >= rank || rank > SW_MAX_RANK) return {};
  Literal result = *x[0];
  result.shape.insert(result.shape.begin() + (*axis < 0 ? *axis + rank : *axis), 1);
  return result;
}

Maybe squeeze_shortcut(NodeReader& node, Literals x) {
  const bool has_axes = given(x, 1) != nullptr || node.has("axes");
  if (x[0]->shape != Shape{1} || (has_axes && only_entry(node, "axes", given(x, 1)) != 0)) {
    return {};
  }
  return Literal{x[0]->dtype, {}, x[0]->numbers};
}

Maybe reshape_shortcut(NodeReader&, Literals x) {
  if (!is_list(*x[1])) return {};
  Shape shape = x[1]->numbers;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  const int64_t count = std::ssize(x[0]->numbers);
  const int64_t rest = small_count(shape).value_or(0);
  if (rest == 0 || (open != shape.end() ? count % rest != 0 : count != rest)) return {};
  if (open != shape.end()) *open = count / rest;
  return Literal{x[0]->dtype, shape, x[0]->numbers};
}

Maybe concat_shortcut(NodeReader& node, Literals x) {
  if (node.integer("axis") != 0 && node.integer("axis") != -1) return {};
  Ints numbers;
  for (const Literal* part : x) {
    if (part == nullptr || part->shape.size() != 1 || part->dtype != x[0]->dtype) return {};
    numbers.insert(numbers.end(), part->numbers.begin(), part->numbers.end());
  }
  return list_of(x[0]->dtype, std::move(numbers));
}

Maybe slice_shortcut(NodeReader& node, Literals x) {
  const Number from = only_entry(node, "starts", given(x, 1));
  const Number to = only_entry(node, "ends", given(x, 2));
  const bool has_axes = given(x, 3) != nullptr || node.has("axes");
  if (x[0]->shape.size() != 1 || !from || !to ||
      (has_axes && only_entry(node, "axes", given(x, 3)) != 0) ||
      (given(x, 4) != nullptr && only_entry(node, "steps", x[4]) != 1)) {
    return {};
  }
  const Ints& all = x[0]->numbers;
  const auto position = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + std::ssize(all) : index, 0, std::ssize(all));
  };
  return list_of(x[0]->dtype, {all.begin() + position(*from),
                               all.begin() + std::max(position(*from), position(*to))});
}

Maybe converted(Literal x, sw_dtype to) {
  if (!Literal::can_hold(to, x.shape)) return {};
  x.dtype = to;
  for (int64_t& number : x.numbers) {
    if (to == SW_BOOL) number = number != 0 ? 1 : 0;
    if (!is_within(number, to)) return {};
  }
  return x;
}

Maybe cast_shortcut(NodeReader& node, Literals x) {
  return converted(*x[0], dtype_of_element_type(node.integer("to")));
}

Maybe cast_like_shortcut(NodeReader&, Literals x) { return converted(*x[0], x[1]->dtype); }

Maybe constant_of_shape_shortcut(NodeReader& node, Literals x) {
  const Number count = is_list(*x[0]) ? small_count(x[0]->numbers) : Number();
  if (!count || !node.has("value")) return {};
  const auto* weight = std::get_if<Weight>(&node.attribute("value"));
  const auto value = weight != nullptr ? Item::of(*weight).literal : nullptr;
  if (!value || value->numbers.size() != 1) return {};
  return Literal{value->dtype, x[0]->numbers, Ints(*count, value->numbers[0])};
}

Maybe range_shortcut(NodeReader&, Literals x) {
  for (const Literal* operand : x) {
    if (!operand->shape.empty() || !is_index(*operand) || operand->dtype != x[0]->dtype) return {};
  }
  int64_t count = 0;
  if (x[2]->numbers[0] != 1 || __builtin_sub_overflow(x[1]->numbers[0], x[0]->numbers[0], &count) ||
      count > Literal::most_elements) {
    return {};
  }
  Ints numbers(std::max<int64_t>(count, 0));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = x[0]->numbers[0] + static_cast<int>(i);
  return list_of(x[0]->dtype, std::move(numbers));
}

// Operands broadcast only from a single element. `compute` gets one number of each.
template <size_t Count, class Compute>
Maybe by_element(Literals x, sw_dtype dtype, const Compute& compute) {
  if (x.size() != Count || std::ranges::count(x, nullptr) > 0) return {};
  const Literal* widest = x[0];
  for (const Literal* operand : x) {
    if (widest->numbers.size() == 1 && operand->shape.size() >= widest->shape.size()) {
      widest = operand;
    }
  }
  for (const Literal* operand : x) {
    const bool spreads =
        operand->numbers.size() == 1 && operand->shape.size() <= widest->shape.size();
    if (!spreads && operand->shape != widest->shape) return {};
  }
  Literal result{dtype, widest->shape, widest->numbers};
  for (size_t i = 0; i < result.numbers.size(); ++i) {
    std::array<int64_t, Count> numbers{};
    for (size_t k = 0; k < Count; ++k) numbers[k] = x[k]->numbers[x[k]->numbers.size() > 1 ? i : 0];
    const Number number = std::apply(compute, numbers);
    if (!number || !is_within(*number, dtype)) return {};
    result.numbers[i] = *number;
  }
  return result;
}

Number sum_of(int64_t a, int64_t b) { return __builtin_add_overflow(a, b, &a) ? Number() : a; }
Number difference_of(int64_t a, int64_t b) {
  return __builtin_sub_overflow(a, b, &a) ? Number() : a;
}
Number product_of(int64_t a, int64_t b) { return __builtin_mul_overflow(a, b, &a) ? Number() : a; }
Number quotient_of(int64_t a, int64_t b) { return b > 0 ? Number(a / b) : Number(); }
Number remainder_of(int64_t a, int64_t b) { return a >= 0 && b > 0 ? Number(a % b) : Number(); }
Number lesser_of(int64_t a, int64_t b) { return std::min(a, b); }
Number greater_of(int64_t a, int64_t b) { return std::max(a, b); }

Maybe binary(Literals x, bool takes_bools, bool gives_bool, Number (*compute)(int64_t, int64_t)) {
  if (x.size() != 2 || x[0] == nullptr || x[1] == nullptr || x[0]->dtype != x[1]->dtype ||
      (x[0]->dtype == SW_BOOL) != takes_bools) {
    return {};
  }
  return by_element<2>(x, gives_bool ? sw_dtype{SW_BOOL} : x[0]->dtype, compute);
}

template <Number (*Compute)(int64_t, int64_t)>
Maybe arithmetic_shortcut(NodeReader&, Literals x) {
  return binary(x, false, false, Compute);
}

template <class Test, bool TakesBools = false>
Maybe test_shortcut(NodeReader&, Literals x) {
  return binary(x, TakesBools, true, [](int64_t a, int64_t b) { return Number(Test()(a, b)); });
}

Maybe neg_shortcut(NodeReader&, Literals x) {
  if (!is_index(*x[0])) return {};
  return by_element<1>(x, x[0]->dtype, [](int64_t a) { return difference_of(0, a); });
}

Maybe not_shortcut(NodeReader&, Literals x) {
  if (is_index(*x[0])) return {};
  return by_element<1>(x, SW_BOOL, [](int64_t a) { return Number(1 - a); });
}

Maybe where_shortcut(NodeReader&, Literals x) {
  if (is_index(*x[0]) || x[1]->dtype != x[2]->dtype) return {};
  return by_element<3>(
      x, x[1]->dtype, [](int64_t test, int64_t a, int64_t b) { return Number(test != 0 ? a : b); });
}

}  // namespace

Shortcut find_shortcut(const Node& node) {
  static const std::map<std::string_view, Shortcut> table = {
      {"Shape", shape_shortcut},
      {"Size", size_shortcut},
      {"Constant", constant_shortcut},
      {"ConstantOfShape", constant_of_shape_shortcut},
      {"Range", range_shortcut},
      {"Gather", gather_shortcut},
      {"Unsqueeze", unsqueeze_shortcut},
      {"Squeeze", squeeze_shortcut},
      {"Reshape", reshape_shortcut},
      {"Concat", concat_shortcut},
      {"Slice", slice_shortcut},
      {"Cast", cast_shortcut},
      {"CastLike", cast_like_shortcut},
      {"Add", arithmetic_shortcut<sum_of>},
      {"Sub", arithmetic_shortcut<difference_of>},
      {"Mul", arithmetic_shortcut<product_of>},
      {"Div", arithmetic_shortcut<quotient_of>},
      {"Mod", arithmetic_shortcut<remainder_of>},
      {"Min", arithmetic_shortcut<lesser_of>},
      {"Max", arithmetic_shortcut<greater_of>},
      {"Neg", neg_shortcut},
      {"Equal", test_shortcut<std::equal_to<>>},
      {"Less", test_shortcut<std::less<>>},
      {"LessOrEqual", test_shortcut<std::less_equal<>>},
      {"Greater", test_shortcut<std::greater<>>},
      {"GreaterOrEqual", test_shortcut<std::greater_equal<>>},
      {"And", test_shortcut<std::logical_and<>, true>},
      {"Or", test_shortcut<std::logical_or<>, true>},
      {"Not", not_shortcut},
      {"Where", where_shortcut},
  };
  const auto found = table.find(node.op_type);
  return node.domain.empty() && found != table.end() ? found->second : nullptr;
}

}  // namespace samewise::onnx
