// Gather and scatter.
#include <algorithm>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_gather(const Call& call) {
  const Type& x = call.operands[0];
  const Type& indices = call.operands[1];
  call.need_dtype(1, "indices", {SW_I32, SW_I64});
  const int64_t axis = call.axis();
  const int64_t batch = call.at_least("batch_dims", 0);
  if (batch > axis || batch > indices.rank() ||
      !std::equal(x.shape.begin(), x.shape.begin() + batch, indices.shape.begin())) {
    invalid("\"batch_dims\" is ", batch, ", so x and indices must share that many leading axes, ",
            "all before axis ", axis);
  }
  Ints shape(x.shape.begin(), x.shape.begin() + axis);
  shape.insert(shape.end(), indices.shape.begin() + batch, indices.shape.end());
  shape.insert(shape.end(), x.shape.begin() + axis + 1, x.shape.end());
  if (x.shape[axis] == 0 && call.integer("out_of_range") == SW_INDEX_CLAMP &&
      std::ranges::count(shape, 0) == 0) {
    invalid("axis ", axis, " is empty, so there is nothing to clamp an index to");
  }
  return {{x.dtype, shape}};
}

Types check_scatter(const Call& call) {
  call.need_type(2, "updates", check_gather(call)[0]);
  if (call.integer("reduction") != SW_REDUCE_REPLACE) {
    call.need_dtype(0, "x, when updates are combined,", numbers());
  }
  return {call.operands[0]};
}

AxisFlow gather_axes(const AxisQuery& q) {
  const int64_t batch_dims = q.integer("batch_dims");
  if (q.axis < batch_dims) return same_axis(q);
  if (q.operand == 1) return {{SW_NO_AXIS, q.axis}, {q.integer("axis") + q.axis - batch_dims}};
  return only_if(q.axis < q.integer("axis"), q.first_to(q.axis));
}

// The attributes of a gather or a scatter at the indices of a node that is either.
std::vector<Attribute> index_attributes(const Backward& b, int64_t unless_clamped) {
  const bool clamps = b.integer("out_of_range") == SW_INDEX_CLAMP;
  return {{"axis", b.integer("axis")},
          {"batch_dims", b.integer("batch_dims")},
          {"out_of_range", clamps ? int64_t{SW_INDEX_CLAMP} : unless_clamped}};
}

Term read_at(Backward& b, const Term& x) {
  return b.add(SW_OP_GATHER, {x, b.operand(1)}, index_attributes(b, SW_INDEX_FILL));
}

Term write_at(Backward& b, const Term& x, int64_t reduction, const Term& updates) {
  return b.add(
      SW_OP_SCATTER, {x, b.operand(1), updates},
      index_attributes(b, SW_INDEX_DROP) + std::vector<Attribute>{{"reduction", reduction}});
}

void gather_gradient(Backward& b) {
  b.give(0, write_at(b, b.operand(0).filled(0), SW_REDUCE_SUM, b.seed()));
}

// Of the updates to one element, only the last has any effect.
void replacing_scatter_gradient(Backward& b) {
  const Term updates = b.operand(2);
  if (b.wants(0)) b.give(0, write_at(b, b.seed(), SW_REDUCE_REPLACE, updates.filled(0)));
  if (!b.wants(2)) return;
  const Term numbers = reshape(b.iota({updates.type().count()}, 0), updates.shape());
  const Term last =
      write_at(b, b.filled({SW_I64, b.operand(0).shape()}, 0), SW_REDUCE_REPLACE, numbers);
  b.give(2, only_where(compare(read_at(b, last), SW_COMPARE_EQ, numbers), read_at(b, b.seed())));
}

void picking_scatter_gradient(Backward& b) {
  const Term g = b.seed().widened();
  const Term x_wins = attains(b.operand(0), b.result());
  const Term update_wins = attains(b.operand(2), read_at(b, b.result()));
  const Term share =
      g / write_at(b, cast(x_wins, g.dtype()), SW_REDUCE_SUM, cast(update_wins, g.dtype()));
  if (b.wants(0)) b.give(0, only_where(x_wins, share));
  if (b.wants(2)) b.give(2, only_where(update_wins, read_at(b, share)));
}

// Each factor gets the product of the others. Zeros are counted separately, to avoid dividing by
// them.
void multiplying_scatter_gradient(Backward& b) {
  struct Factors {
    Term nonzero;
    Term zero_count;
    Term zero;  // 0 in value. It carries the slope of a factor that is 0 into a second gradient.
  };
  const auto split = [](const Term& x) {
    const Term is_zero = compare(x, SW_COMPARE_EQ, 0);
    return Factors{select(is_zero, x.filled(1), x), cast(is_zero, x.dtype()),
                   only_where(is_zero, x)};
  };
  const auto others = [](const Factors& all, const Factors& own) {
    const Term rest = all.nonzero / own.nonzero;
    const Term zeros = all.zero_count - own.zero_count;
    return select(compare(zeros, SW_COMPARE_EQ, 0), rest,
                  only_where(compare(zeros, SW_COMPARE_EQ, 1), rest * (all.zero - own.zero)));
  };
  const Term g = b.seed().widened();
  const Factors x = split(b.operand(0).widened());
  const Factors updates = split(b.operand(2).widened());
  const Factors all{write_at(b, x.nonzero, SW_REDUCE_PRODUCT, updates.nonzero),
                    write_at(b, x.zero_count, SW_REDUCE_SUM, updates.zero_count),
                    write_at(b, x.zero, SW_REDUCE_SUM, updates.zero)};
  if (b.wants(0)) b.give(0, g * others(all, x));
  if (!b.wants(2)) return;
  const Factors met{read_at(b, all.nonzero), read_at(b, all.zero_count), read_at(b, all.zero)};
  const Term lands = read_at(b, b.filled({SW_BOOL, g.shape()}, 1));
  b.give(2, only_where(lands, read_at(b, g) * others(met, updates)));
}

void scatter_gradient(Backward& b) {
  switch (b.integer("reduction")) {
    case SW_REDUCE_REPLACE: return replacing_scatter_gradient(b);
    case SW_REDUCE_PRODUCT: return multiplying_scatter_gradient(b);
    case SW_REDUCE_SUM:
      b.give(0, b.seed());
      if (b.wants(2)) b.give(2, read_at(b, b.seed()));
      return;
    default: return picking_scatter_gradient(b);
  }
}

}  // namespace

OpDefs indexing_ops() {
  const AttributeDef batch_dims =
      int_attribute("batch_dims", "How many leading axes x and indices share; at most `axis`.");
  const Choice clamp{"clamp", SW_INDEX_CLAMP};
  return {
      {.id = {SW_OP_GATHER, "gather", Since{1}},
       .signature = {"(x, indices: i32 or i64) -> y", 2},
       .meaning = "y[b, p, i, s] = x[b, p, indices[b, i], s], where b is the batch axes, p the "
                  "other axes before `axis`, and s those after it. A negative index is out of "
                  "range.",
       .dtypes = every_dtype(),
       .attributes = {axis_attribute(), batch_dims,
                      choice_attribute("out_of_range", "Take the nearest element, or give zero.",
                                       {clamp, {"fill", SW_INDEX_FILL}})},
       .accuracy = exact,
       .check = check_gather,
       .kind = primitive,
       .gradient = gather_gradient,
       .axes = gather_axes,
       .cost = {.reads_only_its_result = true}},
      {.id = {SW_OP_SCATTER, "scatter", Since{1}},
       .signature = {"(x, indices: i32 or i64, updates) -> y", 3},
       .meaning = "x, with each update put where `gather` would have read it. With replace, the "
                  "last of equal indices wins, in row-major order. Otherwise the element of x "
                  "and its updates are combined as by `reduce`, and x holds numbers; a zero "
                  "that results may have either sign.",
       .dtypes = every_dtype(),
       .attributes = {axis_attribute(), batch_dims,
                      choice_attribute("reduction", "How updates meet the element of x.",
                                       {{"replace", SW_REDUCE_REPLACE},
                                        {"sum", SW_REDUCE_SUM},
                                        {"product", SW_REDUCE_PRODUCT},
                                        {"max", SW_REDUCE_MAX},
                                        {"min", SW_REDUCE_MIN}}),
                      choice_attribute("out_of_range", "Use the nearest index, or drop the update.",
                                       {clamp, {"drop", SW_INDEX_DROP}})},
       .accuracy = Accuracy{.level = SW_ACCURACY_SUM, .only_picks = reduction_picks},
       .check = check_scatter,
       .kind = primitive,
       .gradient = scatter_gradient,
       .axes = no_axis_passes},
  };
}

}  // namespace samewise::core
