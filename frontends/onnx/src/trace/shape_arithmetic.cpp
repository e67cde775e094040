#include "trace/shape_arithmetic.hpp"

namespace samewise::onnx {
namespace {

using Folded = std::optional<Literal>;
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

// As Python's all[from:to].
Literal sliced(sw_dtype dtype, const Ints& all, int64_t from, int64_t to) {
  const int64_t size = std::ssize(all);
  const auto at = [&](int64_t index) {
    return all.begin() + std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  return list_of(dtype, {at(from), std::max(at(from), at(to))});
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

Folded fold_shape(NodeReader& node, Literals x) {
  const Shape& sizes = x[0]->shape;
  return sliced(SW_I64, sizes, node.integer("start", 0), node.integer("end", std::ssize(sizes)));
}

Folded fold_size(NodeReader&, Literals x) {
  return Literal{SW_I64, {}, {element_count(x[0]->shape)}};
}

Folded fold_constant(NodeReader& node, Literals) {
  if (node.node().attributes.size() != 1) return {};
  if (node.has("value_int")) return Literal{SW_I64, {}, {node.integer("value_int")}};
  return node.has("value_ints") ? Folded(list_of(SW_I64, node.ints("value_ints"))) : Folded();
}

Folded fold_gather(NodeReader& node, Literals x) {
  if (x[0]->shape.size() != 1 || !is_index(*x[1]) || node.integer("axis") != 0) return {};
  Literal result{x[0]->dtype, x[1]->shape, x[1]->numbers};
  const int64_t size = x[0]->shape[0];
  for (int64_t& index : result.numbers) {
    if (index < -size || index >= size) return {};
    index = x[0]->numbers[index < 0 ? index + size : index];
  }
  return result;
}

Folded fold_unsqueeze(NodeReader& node, Literals x) {
  const Number axis = only_entry(node, "axes", given(x, 1));
  const int64_t rank = std::ssize(x[0]->shape) + 1;
  if (!axis || *axis < -rank || *axis >= rank || rank > SW_MAX_RANK) return {};
  Literal result = *x[0];
  result.shape.insert(result.shape.begin() + (*axis < 0 ? *axis + rank : *axis), 1);
  return result;
}

Folded fold_squeeze(NodeReader& node, Literals x) {
  const bool has_axes = given(x, 1) != nullptr || node.has("axes");
  if (x[0]->shape != Shape{1} || (has_axes && only_entry(node, "axes", given(x, 1)) != 0)) {
    return {};
  }
  return Literal{x[0]->dtype, {}, x[0]->numbers};
}

Folded fold_reshape(NodeReader&, Literals x) {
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

Folded fold_concat(NodeReader& node, Literals x) {
  if (node.integer("axis") != 0 && node.integer("axis") != -1) return {};
  Ints numbers;
  for (const Literal* part : x) {
    if (part == nullptr || part->shape.size() != 1 || part->dtype != x[0]->dtype) return {};
    numbers.insert(numbers.end(), part->numbers.begin(), part->numbers.end());
  }
  return list_of(x[0]->dtype, std::move(numbers));
}

Folded fold_slice(NodeReader& node, Literals x) {
  const Number from = only_entry(node, "starts", given(x, 1));
  const Number to = only_entry(node, "ends", given(x, 2));
  const bool has_axes = given(x, 3) != nullptr || node.has("axes");
  if (x[0]->shape.size() != 1 || !from || !to ||
      (has_axes && only_entry(node, "axes", given(x, 3)) != 0) ||
      (given(x, 4) != nullptr && only_entry(node, "steps", x[4]) != 1)) {
    return {};
  }
  return sliced(x[0]->dtype, x[0]->numbers, *from, *to);
}

Folded converted(Literal x, sw_dtype to) {
  if (!Literal::can_hold(to, x.shape)) return {};
  x.dtype = to;
  for (int64_t& number : x.numbers) {
    if (to == SW_BOOL) number = number != 0 ? 1 : 0;
    if (!is_within(number, to)) return {};
  }
  return x;
}

Folded fold_cast(NodeReader& node, Literals x) {
  return converted(*x[0], dtype_of_element_type(node.integer("to")));
}

Folded fold_cast_like(NodeReader&, Literals x) { return converted(*x[0], x[1]->dtype); }

Folded fold_constant_of_shape(NodeReader& node, Literals x) {
  const Number count = is_list(*x[0]) ? small_count(x[0]->numbers) : Number();
  if (!count || !node.has("value")) return {};
  const auto* weight = std::get_if<Weight>(&node.attribute("value"));
  const auto value = weight != nullptr ? OnnxValue::of(*weight).literal : nullptr;
  if (!value || value->numbers.size() != 1) return {};
  return Literal{value->dtype, x[0]->numbers, Ints(*count, value->numbers[0])};
}

Folded fold_range(NodeReader&, Literals x) {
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
Folded fold_elementwise(Literals x, sw_dtype dtype, const Compute& compute) {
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

Folded binary(Literals x, bool takes_bools, bool gives_bool, Number (*compute)(int64_t, int64_t)) {
  if (x.size() != 2 || x[0] == nullptr || x[1] == nullptr || x[0]->dtype != x[1]->dtype ||
      (x[0]->dtype == SW_BOOL) != takes_bools) {
    return {};
  }
  return fold_elementwise<2>(x, gives_bool ? sw_dtype{SW_BOOL} : x[0]->dtype, compute);
}

template <Number (*Compute)(int64_t, int64_t)>
Folded fold_arithmetic(NodeReader&, Literals x) {
  return binary(x, false, false, Compute);
}

template <class Test, bool TakesBools = false>
Folded fold_test(NodeReader&, Literals x) {
  return binary(x, TakesBools, true, [](int64_t a, int64_t b) { return Number(Test()(a, b)); });
}

Folded fold_neg(NodeReader&, Literals x) {
  if (!is_index(*x[0])) return {};
  return fold_elementwise<1>(x, x[0]->dtype, [](int64_t a) { return difference_of(0, a); });
}

Folded fold_abs(NodeReader&, Literals x) {
  if (!is_index(*x[0])) return {};
  return fold_elementwise<1>(x, x[0]->dtype,
                             [](int64_t a) { return a < 0 ? difference_of(0, a) : Number(a); });
}

Folded fold_not(NodeReader&, Literals x) {
  if (is_index(*x[0])) return {};
  return fold_elementwise<1>(x, SW_BOOL, [](int64_t a) { return Number(1 - a); });
}

Folded fold_where(NodeReader&, Literals x) {
  if (is_index(*x[0]) || x[1]->dtype != x[2]->dtype) return {};
  return fold_elementwise<3>(
      x, x[1]->dtype, [](int64_t test, int64_t a, int64_t b) { return Number(test != 0 ? a : b); });
}

}  // namespace

ShapeOp find_shape_op(const Node& node) {
  static const std::map<std::string_view, ShapeOp> table = {
      {"Shape", fold_shape},
      {"Size", fold_size},
      {"Constant", fold_constant},
      {"ConstantOfShape", fold_constant_of_shape},
      {"Range", fold_range},
      {"Gather", fold_gather},
      {"Unsqueeze", fold_unsqueeze},
      {"Squeeze", fold_squeeze},
      {"Reshape", fold_reshape},
      {"Concat", fold_concat},
      {"Slice", fold_slice},
      {"Cast", fold_cast},
      {"CastLike", fold_cast_like},
      {"Add", fold_arithmetic<sum_of>},
      {"Sub", fold_arithmetic<difference_of>},
      {"Mul", fold_arithmetic<product_of>},
      {"Div", fold_arithmetic<quotient_of>},
      {"Mod", fold_arithmetic<remainder_of>},
      {"Min", fold_arithmetic<lesser_of>},
      {"Max", fold_arithmetic<greater_of>},
      {"Neg", fold_neg},
      {"Abs", fold_abs},
      {"Equal", fold_test<std::equal_to<>>},
      {"Less", fold_test<std::less<>>},
      {"LessOrEqual", fold_test<std::less_equal<>>},
      {"Greater", fold_test<std::greater<>>},
      {"GreaterOrEqual", fold_test<std::greater_equal<>>},
      {"And", fold_test<std::logical_and<>, true>},
      {"Or", fold_test<std::logical_or<>, true>},
      {"Not", fold_not},
      {"Where", fold_where},
  };
  const auto found = table.find(node.op_type);
  return node.domain.empty() && found != table.end() ? found->second : nullptr;
}

}  // namespace samewise::onnx
