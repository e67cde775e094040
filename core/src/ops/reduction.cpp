// Reductions, running ones, and sorting. No product's gradient divides, so zeros are ordinary.
#include <algorithm>

#include "ops/family.hpp"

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

Term running(const Term& x, int64_t reduction, int64_t axis, bool exclusive, bool reverse) {
  return x.expansion().add(SW_OP_CUMULATIVE, {x},
                           {{"reduction", reduction},
                            {"axis", axis},
                            {"exclusive", int64_t{exclusive}},
                            {"reverse", int64_t{reverse}},
                            {"result_type", int64_t{x.dtype()}}});
}

// Element i is x[i + distance], or x[i - distance] in reverse; past the end it is 0.
Term ahead(const Term& x, int64_t axis, int64_t distance, bool reverse) {
  const Ints none(x.rank(), 0);
  Ints gap = none;
  gap[axis] = distance;
  Expansion& e = x.expansion();
  const Term kept = slice(x, axis, reverse ? 0 : distance, x.shape()[axis] - distance);
  return e.add(SW_OP_PAD, {kept, e.literal({x.dtype(), {}}, {0})},
               {{"low", reverse ? gap : none}, {"high", reverse ? none : gap}, {"interior", none}});
}

// Adds each g to the element of its own line that `indices` names, in zeros of that shape.
Term put_along(const Ints& shape, int64_t axis, const Term& indices, const Term& g) {
  const auto swapped = [&](const Term& x) { return swap_axes(x, axis, -1); };
  Expansion& e = g.expansion();
  const Term zeros = swapped(e.filled({g.dtype(), shape}, 0));
  return swapped(e.add(SW_OP_SCATTER, {zeros, swapped(indices), swapped(g)},
                       {{"axis", g.rank() - 1},
                        {"batch_dims", g.rank() - 1},
                        {"reduction", SW_REDUCE_SUM},
                        {"out_of_range", SW_INDEX_DROP}}));
}

// Along each axis in turn, the product of the elements before and of those after.
Term product_of_others(const Term& x, const Ints& axes) {
  Term others = x.filled(1);
  Term rest = x;
  for (const int64_t axis : axes) {
    const Term along = running(rest, SW_REDUCE_PRODUCT, axis, true, false) *
                       running(rest, SW_REDUCE_PRODUCT, axis, true, true);
    others = others * broadcast(along, x.shape());
    Ints kept = rest.shape();
    kept[axis] = 1;
    rest = reshape(reduce(rest, SW_REDUCE_PRODUCT, {axis}), kept);
  }
  return others;
}

void reduce_gradient(Backward& b) {
  const Term x = b.operand(0);
  const Ints& axes = b.ints("axes");
  const auto wide = [&](const Term& y) { return unreduce(y, axes, x.shape()); };
  if (b.integer("reduction") == SW_REDUCE_SUM) return b.give(0, wide(b.seed()));
  const Term g = b.seed().widened();
  if (b.integer("reduction") == SW_REDUCE_PRODUCT) {
    return b.give(0, wide(g) * product_of_others(x.widened(), axes));
  }
  const Term wins = attains(x, wide(b.result()));
  b.give(0, only_where(wins, wide(g / reduce(cast(wins, g.dtype()), SW_REDUCE_SUM, axes))));
}

// dx[i] is the product before i, times s[i] = g[i] + x[i + 1] s[i + 1]. Each round doubles the
// reach of that recurrence.
Term running_product_gradient(const Term& x, Term sums, int64_t axis, bool reverse) {
  Term factors = ahead(x, axis, 1, reverse);
  for (int64_t reach = 1; reach < x.shape()[axis]; reach *= 2) {
    sums = sums + factors * ahead(sums, axis, reach, reverse);
    factors = factors * ahead(factors, axis, reach, reverse);
  }
  // After a zero, the later factors may overflow although no result does.
  const Term before = running(x, SW_REDUCE_PRODUCT, axis, true, reverse);
  const Term is_not_finite = compare(sums * 0.0, SW_COMPARE_NE, 0);
  return before *
         except_where(apply(SW_OP_AND, is_not_finite, compare(before, SW_COMPARE_EQ, 0)), sums);
}

// Of equal elements, the latest gets the gradient.
Term running_extreme_gradient(const Term& x, const Term& g, int64_t reduction, int64_t axis,
                              bool reverse) {
  const Term leads = attains(x, running(x, reduction, axis, false, reverse));
  const Term places = x.expansion().iota(x.shape(), axis);
  const Term first = places.filled(reverse ? static_cast<double>(x.shape()[axis]) : 0);
  const Term leaders = running(select(leads, places, first),
                               reverse ? SW_REDUCE_MIN : SW_REDUCE_MAX, axis, false, reverse);
  return put_along(x.shape(), axis, leaders, g);
}

void cumulative_gradient(Backward& b) {
  const Term x = b.operand(0);
  const int64_t axis = b.integer("axis");
  const int64_t reduction = b.integer("reduction");
  const bool exclusive = b.integer("exclusive") != 0;
  const bool reverse = b.integer("reverse") != 0;
  if (x.type().count() == 0) return;
  Term g = b.seed().widened();
  if (reduction == SW_REDUCE_SUM)
    return b.give(0, running(g, reduction, axis, exclusive, !reverse));
  // An exclusive result is the inclusive one, a place later.
  if (exclusive) g = ahead(g, axis, 1, reverse);
  b.give(0, reduction == SW_REDUCE_PRODUCT
                ? running_product_gradient(x.widened(), g, axis, reverse)
                : running_extreme_gradient(x, g, reduction, axis, reverse));
}

void sort_gradient(Backward& b) {
  b.give(0, put_along(b.operand(0).shape(), b.integer("axis"), b.result(1), b.seed()));
}

// A maximum of maxima would share its gradient among ties in another way, and 16-bit partial sums
// would round: so only wider sums and means are made of partial ones.
AxisFlow flow_through_reduction(const AxisQuery& q, const Ints& axes, sw_axis_flow kind) {
  if (std::ranges::count(axes, q.axis) == 0) {
    return q.first_to(q.axis - (std::ranges::lower_bound(axes, q.axis) - axes.begin()));
  }
  return only_if(kind != SW_AXIS_MIXED && element_size(q.node.results[0]->dtype) >= 4,
                 {{q.axis}, {SW_NO_AXIS}, kind});
}

AxisFlow reduce_axes(const AxisQuery& q) {
  const bool adds = q.integer("reduction") == SW_REDUCE_SUM;
  return flow_through_reduction(q, q.ints("axes"), adds ? SW_AXIS_SUMMED : SW_AXIS_MIXED);
}

AxisFlow mean_axes(const AxisQuery& q) {
  return flow_through_reduction(q, q.ints("axes"), SW_AXIS_AVERAGED);
}

AxisFlow arg_reduce_axes(const AxisQuery& q) {
  return flow_through_reduction(q, {q.integer("axis")}, SW_AXIS_MIXED);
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
  const Accuracy as_reduced{
      .level = SW_ACCURACY_SUM, .any_zero_sign = true, .only_picks = reduction_picks};
  return {
      {.id = {SW_OP_REDUCE, "reduce", Since{1}},
       .signature = unary(),
       .meaning = "Combines the elements along some axes. A NaN gives NaN, and integers wrap. No "
                  "elements give the identity: 0, 1, or -inf or +inf (the integer type's limit). "
                  "A float sum is bounded as if it had at most 4096 + log2(count) terms, so a "
                  "long one must be blocked. bool has max (any) and min (all).",
       .dtypes = ordered,
       .attributes = {reduction, axes, result_type(ordered)},
       .accuracy = as_reduced,
       .check = check_reduce,
       .kind = primitive,
       .gradient = reduce_gradient,
       .axes = reduce_axes},
      {.id = {SW_OP_ARG_REDUCE, "arg_reduce", Since{1}},
       .signature = {"(x) -> i64", 1},
       .meaning = "The index of the extreme element along an axis, which the result lacks. The "
                  "first NaN wins, whatever `tie` says. The two zeros tie. An empty axis is a "
                  "shape error.",
       .dtypes = numbers(),
       .attributes = {choice_attribute("reduction", "Which extreme.", {max, min}), axis_attribute(),
                      choice_attribute("tie", "Which of equal elements.",
                                       {{"first", SW_TIE_FIRST}, {"last", SW_TIE_LAST}})},
       .accuracy = exact,
       .check = check_arg_reduce,
       .kind = primitive,
       .gradient = no_gradient,
       .axes = arg_reduce_axes},
      {.id = {SW_OP_CUMULATIVE, "cumulative", Since{1}},
       .signature = unary(),
       .meaning = "Each element is `reduce` of the elements up to it, bounded by their count.",
       .dtypes = numbers(),
       .attributes = {reduction, axis_attribute(),
                      flag_attribute("exclusive", "Leave out the element itself."),
                      flag_attribute("reverse", "Start from the end."), result_type(numbers())},
       .accuracy = as_reduced,
       .check = check_cumulative,
       .kind = primitive,
       .gradient = cumulative_gradient,
       .axes = all_but_own_axis},
      {.id = {SW_OP_SORT, "sort", Since{1}},
       .signature = {"(x) -> (values, indices: i64)", 1},
       .meaning = "A stable sort, in either direction. NaN is the largest value. All NaNs are "
                  "equal, and so are the two zeros.",
       .dtypes = numbers(),
       .attributes = {axis_attribute(), flag_attribute("descending", "The largest comes first.")},
       .accuracy = exact,
       .check = check_sort,
       .kind = primitive,
       .gradient = sort_gradient,
       .axes = all_but_own_axis},
      {.id = {SW_OP_MEAN, "mean", Since{1}},
       .signature = unary(),
       .meaning = "The sum of `reduce`, divided by the count. No elements give NaN.",
       .dtypes = floats(),
       .attributes = {axes, result_type(floats())},
       .accuracy = any_sum_order,
       .check = check_mean,
       .kind = composite(expand_mean),
       .gradient = decomposition_gradient,
       .axes = mean_axes},
      {.id = {SW_OP_TOP_K, "top_k", Since{1}},
       .signature = {"(x) -> (values, indices: i64)", 1},
       .meaning = "The first k elements of `sort`, so the lower index wins a tie.",
       .dtypes = numbers(),
       .attributes = {axis_attribute(), int_attribute("k", "From 0 to the size of the axis."),
                      flag_attribute("largest", "Sort in descending order.")},
       .accuracy = exact,
       .check = check_top_k,
       .kind = composite(expand_top_k),
       .gradient = sort_gradient,
       .axes = all_but_own_axis},
  };
}

}  // namespace samewise::core
