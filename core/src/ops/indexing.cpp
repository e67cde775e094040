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

// Gather and scatter at the indices of a node that is either.
class Indexer {
 public:
  explicit Indexer(Backward& b) : b_(b), clamps_(b.integer("out_of_range") == SW_INDEX_CLAMP) {}

  Term read(const Term& x) const {
    return b_.add(SW_OP_GATHER, {x, b_.operand(1)}, attributes(SW_INDEX_FILL));
  }

  Term write(const Term& x, int64_t reduction, const Term& updates) const {
    std::vector<Attribute> list = attributes(SW_INDEX_DROP);
    list.push_back({"reduction", reduction});
    return b_.add(SW_OP_SCATTER, {x, b_.operand(1), updates}, std::move(list));
  }

 private:
  std::vector<Attribute> attributes(int64_t unless_clamped) const {
    return {{"axis", b_.integer("axis")},
            {"batch_dims", b_.integer("batch_dims")},
            {"out_of_range", clamps_ ? int64_t{SW_INDEX_CLAMP} : unless_clamped}};
  }

  Backward& b_;
  bool clamps_;
};

void gather_gradient(Backward& b) {
  b.give(0, Indexer(b).write(b.operand(0).filled(0), SW_REDUCE_SUM, b.seed()));
}

// Of the updates to one element, only the last has any effect.
void replacing_scatter_gradient(Backward& b, const Indexer& at) {
  const Term updates = b.operand(2);
  if (b.wants(0)) b.give(0, at.write(b.seed(), SW_REDUCE_REPLACE, updates.filled(0)));
  if (!b.wants(2)) return;
  const Term numbers = reshape(b.iota({updates.type().count()}, 0), updates.shape());
  const Term last =
      at.write(b.filled({SW_I64, b.operand(0).shape()}, 0), SW_REDUCE_REPLACE, numbers);
  b.give(2, only_where(compare(at.read(last), SW_COMPARE_EQ, numbers), at.read(b.seed())));
}

void picking_scatter_gradient(Backward& b, const Indexer& at) {
  const Term g = b.seed().widened();
  const Term x_wins = attains(b.operand(0), b.result());
  const Term update_wins = attains(b.operand(2), at.read(b.result()));
  const Term share =
      g / at.write(cast(x_wins, g.dtype()), SW_REDUCE_SUM, cast(update_wins, g.dtype()));
  if (b.wants(0)) b.give(0, only_where(x_wins, share));
  if (b.wants(2)) b.give(2, only_where(update_wins, at.read(share)));
}

// Each factor gets the product of the others. Zeros are counted apart, so none is divided by.
void multiplying_scatter_gradient(Backward& b, const Indexer& at) {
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
  const Factors all{at.write(x.nonzero, SW_REDUCE_PRODUCT, updates.nonzero),
                    at.write(x.zero_count, SW_REDUCE_SUM, updates.zero_count),
                    at.write(x.zero, SW_REDUCE_SUM, updates.zero)};
  if (b.wants(0)) b.give(0, g * others(all, x));
  if (!b.wants(2)) return;
  const Factors met{at.read(all.nonzero), at.read(all.zero_count), at.read(all.zero)};
  const Term lands = at.read(b.filled({SW_BOOL, g.shape()}, 1));
  b.give(2, only_where(lands, at.read(g) * others(met, updates)));
}

void scatter_gradient(Backward& b) {
  const Indexer at(b);
  switch (b.integer("reduction")) {
    case SW_REDUCE_REPLACE: return replacing_scatter_gradient(b, at);
    case SW_REDUCE_PRODUCT: return multiplying_scatter_gradient(b, at);
    case SW_REDUCE_SUM:
      b.give(0, b.seed());
      if (b.wants(2)) b.give(2, at.read(b.seed()));
      return;
    default: return picking_scatter_gradient(b, at);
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
