#include <algorithm>

#include "ops/expansion.hpp"
#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

Ints reduced_shape(const Call& call) {
  Ints shape = call.operands[0].shape;
  const Ints& axes = call.ints("axes");
  if (std::ranges::adjacent_find(axes, std::greater_equal{}) != axes.end() ||
      (!axes.empty() && (axes.front() < 0 || axes.back() >= std::ssize(shape)))) {
    invalid("\"axes\" is ", list_text(axes), ", but must rise strictly, from 0 to below rank ",
            shape.size());
  }
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return shape;
}

sw_dtype reduced_dtype(const Call& call) {
  const int64_t reduction = call.integer("reduction");
  if (reduction == SW_REDUCE_SUM || reduction == SW_REDUCE_PRODUCT) {
    call.need_dtype(0, "x, for a sum or a product,", numbers());
    return call.sum_type();
  }
  if (call.dtype("result_type") != call.operands[0].dtype) {
    invalid("\"result_type\" must be the type of x for max and min");
  }
  return call.operands[0].dtype;
}

Types check_reduce(const Call& call) { return {{reduced_dtype(call), reduced_shape(call)}}; }
Types check_mean(const Call& call) { return {{call.sum_type(), reduced_shape(call)}}; }

Types check_arg_reduce(const Call& call) {
  Ints shape = call.operands[0].shape;
  const int64_t axis = call.axis();
  if (shape[axis] == 0) invalid("axis ", axis, " is empty, so it has no extreme element");
  shape.erase(shape.begin() + axis);
  return {{SW_I64, shape}};
}

Types check_cumulative(const Call& call) {
  call.axis();
  return {{reduced_dtype(call), call.operands[0].shape}};
}

Types check_sort(const Call& call) {
  call.axis();
  return {call.operands[0], {SW_I64, call.operands[0].shape}};
}

Types check_top_k(const Call& call) {
  Type values = call.operands[0];
  const int64_t axis = call.axis();
  const int64_t k = call.at_least("k", 0);
  if (k > values.shape[axis]) {
    invalid("\"k\" is ", k, ", but axis ", axis, " has size ", values.shape[axis]);
  }
  values.shape[axis] = k;
  return {values, {SW_I64, values.shape}};
}

Terms expand_mean(Expansion& e) {
  const Term x = e.operand(0).widened();
  const Term sum = reduce(x, SW_REDUCE_SUM, e.ints("axes"));
  return {cast(sum / count_along(x.shape(), e.ints("axes")), e.dtype("result_type"))};
}

Terms expand_top_k(Expansion& e) {
  const int64_t axis = e.integer("axis");
  Terms sorted = e.add_node(SW_OP_SORT, {e.operand(0)},
                            {{"axis", axis}, {"descending", e.integer("largest")}});
  for (Term& result : sorted) result = slice(result, axis, 0, e.integer("k"));
  return sorted;
}

}  // namespace

OpDefs reduction_ops() {
  const Choice max{"max", SW_REDUCE_MAX};
  const Choice min{"min", SW_REDUCE_MIN};
  const AttributeDef reduction =
      choice_attribute("reduction", "How elements are combined.",
                       {{"sum", SW_REDUCE_SUM}, {"product", SW_REDUCE_PRODUCT}, max, min});
  const AttributeDef axes =
      ints_attribute("axes", "The axes to reduce, in rising order. The result lacks them.");
  const auto result_type = [](const Dtypes& dtypes) {
    return type_attribute("result_type",
                          "The type of x; or f32, for a sum or product of a 16-bit float.", dtypes);
  };
  const Dtypes ordered = Dtypes{SW_BOOL} + numbers();
  return {
      {.op = SW_OP_REDUCE,
       .name = "reduce",
       .signature = "(x) -> y",
       .meaning = "Combines the elements along some axes. A NaN gives NaN, and integers wrap. No "
                  "elements give the identity: 0, 1, or -inf or +inf (the integer type's limit). "
                  "A float sum is bounded as if it had at most 4096 + log2(count) terms, so a "
                  "long one must be blocked. bool has max (any) and min (all).",
       .operands = {1},
       .dtypes = ordered,
       .attributes = {reduction, axes, result_type(ordered)},
       .traits = SW_TRAIT_ANY_ZERO_SIGN,
       .accuracy = SW_ACCURACY_SUM,
       .check = check_reduce},
      {.op = SW_OP_ARG_REDUCE,
       .name = "arg_reduce",
       .signature = "(x) -> i64",
       .meaning = "The index of the extreme element along an axis, which the result lacks. The "
                  "first NaN wins, whatever `tie` says. The two zeros tie. An empty axis is a "
                  "shape error.",
       .operands = {1},
       .dtypes = numbers(),
       .attributes = {choice_attribute("reduction", "Which extreme.", {max, min}), axis_attribute(),
                      choice_attribute("tie", "Which of equal elements.",
                                       {{"first", SW_TIE_FIRST}, {"last", SW_TIE_LAST}})},
       .check = check_arg_reduce},
      {.op = SW_OP_CUMULATIVE,
       .name = "cumulative",
       .signature = "(x) -> y",
       .meaning = "Each element is `reduce` of the elements up to it, bounded by their count.",
       .operands = {1},
       .dtypes = numbers(),
       .attributes = {reduction, axis_attribute(),
                      flag_attribute("exclusive", "Leave out the element itself."),
                      flag_attribute("reverse", "Start from the end."), result_type(numbers())},
       .traits = SW_TRAIT_ANY_ZERO_SIGN,
       .accuracy = SW_ACCURACY_SUM,
       .check = check_cumulative},
      {.op = SW_OP_SORT,
       .name = "sort",
       .signature = "(x) -> (values, indices: i64)",
       .meaning = "A stable sort, in either direction. NaN is the largest value. All NaNs are "
                  "equal, and so are the two zeros.",
       .operands = {1},
       .dtypes = numbers(),
       .attributes = {axis_attribute(), flag_attribute("descending", "The largest comes first.")},
       .check = check_sort},
      {.op = SW_OP_MEAN,
       .name = "mean",
       .signature = "(x) -> y",
       .meaning = "The sum of `reduce`, divided by the count. No elements give NaN.",
       .operands = {1},
       .dtypes = floats(),
       .attributes = {axes, result_type(floats())},
       .accuracy = SW_ACCURACY_SUM,
       .check = check_mean,
       .decompose = expand_mean},
      {.op = SW_OP_TOP_K,
       .name = "top_k",
       .signature = "(x) -> (values, indices: i64)",
       .meaning = "The first k elements of `sort`, so the lower index wins a tie.",
       .operands = {1},
       .dtypes = numbers(),
       .attributes = {axis_attribute(), int_attribute("k", "From 0 to the size of the axis."),
                      flag_attribute("largest", "Sort in descending order.")},
       .check = check_top_k,
       .decompose = expand_top_k},
  };
}

}  // namespace samewise::core
