// Ops that move elements, and scatter, which may combine them.
#include "gradients/rule.hpp"

namespace samewise::core {
namespace {

void reshape_rule(Backward& b) { b.give(0, reshape(b.seed(), b.operand(0).shape())); }

void transpose_rule(Backward& b) {
  const Ints& permutation = b.ints("permutation");
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  b.give(0, transpose(b.seed(), inverse));
}

void broadcast_rule(Backward& b) {
  const Ints& from = b.operand(0).shape();
  const Ints& to = b.ints("shape");
  const int64_t added = std::ssize(to) - std::ssize(from);
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] != (axis < added ? 1 : from[axis - added])) axes.push_back(axis);
  }
  const Term g = b.seed();
  b.give(0, reshape(axes.empty() ? g : reduce(g.widened(), SW_REDUCE_SUM, axes), from));
}

void slice_rule(Backward& b) {
  Term g = b.seed();
  if (g.type().count() == 0) return;
  const Ints& shape = b.operand(0).shape();
  Ints low = b.ints("starts");
  Ints high(shape.size());
  Ints interior(shape.size());
  for (int64_t axis = 0; axis < g.rank(); ++axis) {
    const int64_t size = g.shape()[axis];
    const int64_t step = size > 1 ? b.ints("steps")[axis] : 1;
    if (step < 0) {
      g = slice(g, axis, size - 1, size, -1);
      low[axis] += (size - 1) * step;
    }
    interior[axis] = std::abs(step) - 1;
    high[axis] = shape[axis] - low[axis] - (size - 1) * std::abs(step) - 1;
  }
  if (g.shape() == shape) return b.give(0, g);
  b.give(0, b.add(SW_OP_PAD, {g, b.literal({g.dtype(), {}}, {0})},
                  {{"low", low}, {"high", high}, {"interior", interior}}));
}

void update_slice_rule(Backward& b) {
  const Term update = b.operand(1);
  const Term starts = b.operand(2);
  Term g = b.seed();
  if (b.wants(0)) b.give(0, b.add(SW_OP_UPDATE_SLICE, {g, update.filled(0), starts}));
  if (!b.wants(1)) return;
  for (int64_t axis = 0; axis < g.rank(); ++axis) {
    const Ints size = {update.shape()[axis]};
    const auto room = static_cast<double>(g.shape()[axis] - size[0]);
    if (room == 0) continue;
    const Term asked = slice(starts, 0, axis, 1);
    const Term start = b.add(SW_OP_CLIP, {asked, asked.filled(0), asked.filled(room)});
    g = gather(g, axis, broadcast(start, size) + b.iota(size, 0));
  }
  b.give(1, g);
}

void concat_rule(Backward& b) {
  const int64_t axis = b.integer("axis");
  int64_t start = 0;
  for (size_t i = 0; i < b.operand_count(); ++i) {
    const int64_t size = b.operand(i).shape()[axis];
    if (b.wants(i)) b.give(i, slice(b.seed(), axis, start, size));
    start += size;
  }
}

void pad_rule(Backward& b) {
  const Ints& shape = b.operand(0).shape();
  if (b.wants(0)) {
    Ints steps(shape.size());
    for (size_t i = 0; i < shape.size(); ++i)
      steps[i] = shape[i] > 1 ? b.ints("interior")[i] + 1 : 1;
    b.give(0, b.add(SW_OP_SLICE, {b.seed()},
                    {{"starts", b.ints("low")}, {"sizes", shape}, {"steps", steps}}));
  }
  if (b.wants(1)) {
    const Term is_padding =
        b.add(SW_OP_PAD, {b.filled({SW_BOOL, shape}, 0), b.literal({SW_BOOL, {}}, {1})}, b.list);
    const Term g = only_where(is_padding, b.seed().widened());
    b.give(1, reduce(g, SW_REDUCE_SUM, axes_from(0, g.rank())));
  }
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

void gather_rule(Backward& b) {
  b.give(0, Indexer(b).write(b.operand(0).filled(0), SW_REDUCE_SUM, b.seed()));
}

// Of the updates to one element, only the last has any effect.
void replacing_scatter_rule(Backward& b, const Indexer& at) {
  const Term updates = b.operand(2);
  if (b.wants(0)) b.give(0, at.write(b.seed(), SW_REDUCE_REPLACE, updates.filled(0)));
  if (!b.wants(2)) return;
  const Term numbers = reshape(b.iota({updates.type().count()}, 0), updates.shape());
  const Term last =
      at.write(b.filled({SW_I64, b.operand(0).shape()}, 0), SW_REDUCE_REPLACE, numbers);
  b.give(2, only_where(compare(at.read(last), SW_COMPARE_EQ, numbers), at.read(b.seed())));
}

void picking_scatter_rule(Backward& b, const Indexer& at) {
  const Term g = b.seed().widened();
  const Term x_wins = attains(b.operand(0), b.result());
  const Term update_wins = attains(b.operand(2), at.read(b.result()));
  const Term share =
      g / at.write(cast(x_wins, g.dtype()), SW_REDUCE_SUM, cast(update_wins, g.dtype()));
  if (b.wants(0)) b.give(0, only_where(x_wins, share));
  if (b.wants(2)) b.give(2, only_where(update_wins, at.read(share)));
}

// Each factor gets the product of the others. Zeros are counted apart, so none is divided by.
void multiplying_scatter_rule(Backward& b, const Indexer& at) {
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

void scatter_rule(Backward& b) {
  const Indexer at(b);
  switch (b.integer("reduction")) {
    case SW_REDUCE_REPLACE: return replacing_scatter_rule(b, at);
    case SW_REDUCE_PRODUCT: return multiplying_scatter_rule(b, at);
    case SW_REDUCE_SUM:
      b.give(0, b.seed());
      if (b.wants(2)) b.give(2, at.read(b.seed()));
      return;
    default: return picking_scatter_rule(b, at);
  }
}

}  // namespace

Rules movement_rules() {
  return {{SW_OP_RESHAPE, reshape_rule},
          {SW_OP_TRANSPOSE, transpose_rule},
          {SW_OP_BROADCAST, broadcast_rule},
          {SW_OP_SLICE, slice_rule},
          {SW_OP_UPDATE_SLICE, update_slice_rule},
          {SW_OP_CONCAT, concat_rule},
          {SW_OP_PAD, pad_rule},
          {SW_OP_GATHER, gather_rule},
          {SW_OP_SCATTER, scatter_rule}};
}

}  // namespace samewise::core
