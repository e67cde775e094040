// Reductions, running ones, and sorting. No product's gradient divides, so zeros are ordinary.
#include "gradients/rule.hpp"

namespace samewise::core {
namespace {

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
  Ints to_end = axes_from(0, g.rank());
  std::swap(to_end[axis], to_end.back());
  Expansion& e = g.expansion();
  const int64_t last = g.rank() - 1;
  const Term zeros = transpose(e.filled({g.dtype(), shape}, 0), to_end);
  const Term sums = e.add(SW_OP_SCATTER, {zeros, transpose(indices, to_end), transpose(g, to_end)},
                          {{"axis", last},
                           {"batch_dims", last},
                           {"reduction", SW_REDUCE_SUM},
                           {"out_of_range", SW_INDEX_DROP}});
  return transpose(sums, to_end);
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

void reduce_rule(Backward& b) {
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
  const Term is_wild = compare(sums * 0.0, SW_COMPARE_NE, 0);
  return before * except_where(apply(SW_OP_AND, is_wild, compare(before, SW_COMPARE_EQ, 0)), sums);
}

// Of equal elements the latest is fed.
Term running_extreme_gradient(const Term& x, const Term& g, int64_t reduction, int64_t axis,
                              bool reverse) {
  const Term leads = attains(x, running(x, reduction, axis, false, reverse));
  const Term places = x.expansion().iota(x.shape(), axis);
  const Term first = places.filled(reverse ? static_cast<double>(x.shape()[axis]) : 0);
  const Term leaders = running(select(leads, places, first),
                               reverse ? SW_REDUCE_MIN : SW_REDUCE_MAX, axis, false, reverse);
  return put_along(x.shape(), axis, leaders, g);
}

void cumulative_rule(Backward& b) {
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

void ordering_rule(Backward& b) {
  b.give(0, put_along(b.operand(0).shape(), b.integer("axis"), b.result(1), b.seed()));
}

}  // namespace

Rules reduction_rules() {
  return {{SW_OP_REDUCE, reduce_rule},
          {SW_OP_CUMULATIVE, cumulative_rule},
          {SW_OP_SORT, ordering_rule},
          {SW_OP_TOP_K, ordering_rule}};
}

}  // namespace samewise::core
