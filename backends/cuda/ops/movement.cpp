// Ops that make, move or reorder elements.
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

Indexing indexing_of(const Node& node) {
  const Ints x = shape_of(node.input(0));
  const Ints indices = shape_of(node.input(1));
  const int64_t axis = node.integer("axis");
  const int64_t batch_dims = node.integer("batch_dims");
  return {.before = product_of(x, batch_dims, axis),
          .length = x[axis],
          .inner = lines_of(x, axis).inner,
          .count = product_of(indices, batch_dims, std::ssize(indices)),
          .type = node.input(0).dtype,
          .index_type = node.input(1).dtype};
}

struct Sorted {
  View values;
  View indices;
};

Sorted merge_sort(Builder& b, const View& dense, const Lines& lines, bool descending) {
  Sorted runs{dense, {}};
  int64_t run = 1;
  do {
    Sorted merged{b.allocate(dense.dtype, dense.shape), b.allocate(SW_I64, dense.shape)};
    b.launch(MergeArguments{{}, lines, run, dense.dtype, descending}, dense.count(),
             {runs.values, runs.indices, merged.values, merged.indices});
    runs = merged;
    run *= 2;
  } while (run < lines.length);
  return runs;
}

// The copy is dropped if nothing reads x afterwards, so the node's other operands come before it.
View copy_to_update(Builder& b, const Node& node) {
  View y = b.allocate(node.output().dtype, shape_of(node.output()));
  b.write(b[node.input(0)], y);
  return y;
}

// A reshape that the strides do not allow.
class Copy final : public Deferred {
 public:
  Copy(const View& original, const Ints& shape) : original_(original), shape_(shape) {}
  View compute(Builder& b) override { return b.reshaped(original_, shape_); }
  std::optional<View> original() const override { return original_; }

 private:
  View original_;
  Ints shape_;
};

void lower_reshape(Builder& b, Term& x, const sw_value& y) {
  const Ints shape = shape_of(y);
  const bool is_deferred = x.deferred && !x.view && x.readers == 1;
  if (const auto result = is_deferred ? x.deferred->reshaped(shape) : nullptr)
    return b.define(y, result);
  const View view = b.view(x);
  if (const std::optional<View> result = view.reshaped(shape)) return b.define(y, *result);
  b.define(y, std::make_shared<Copy>(view, shape));
}

}  // namespace

void lower_iota(Builder& b, const Node& node) {
  Term& index = b.add({.instr = {.op = SW_OP_IOTA, .type = SW_I64},
                       .shape = shape_of(node.output()),
                       .axis = node.integer("axis")});
  b.define(node.output(), b.cast(index, node.output().dtype));
}

void lower_view(Builder& b, const Node& node) {
  Term& x = b[node.input(0)];
  const sw_value& y = node.output();
  if (x.is_literal()) return b.define(y, b.literal(y.dtype, shape_of(y), x.instr.bits));
  if (node.op() == SW_OP_RESHAPE) return lower_reshape(b, x, y);
  b.define(y, sdk::viewed(node, b.view(x)).value());
}

void lower_concat(Builder& b, const Node& node) {
  const int64_t axis = node.integer("axis");
  const View y = b.allocate(node.output().dtype, shape_of(node.output()));
  int64_t start = 0;
  for (const sw_value* part : node.inputs()) {
    b.write(b[*part], y.narrowed(axis, start, part->shape[axis]));
    start += part->shape[axis];
  }
  b.define(node.output(), y);
}

void lower_pad(Builder& b, const Node& node) {
  const View y = b.allocate(node.output().dtype, shape_of(node.output()));
  b.write(b.load(b.view(b[node.input(1)]).broadcast(y.shape)), y);
  Term& x = b[node.input(0)];
  Ints steps = node.ints("interior");
  for (size_t axis = 0; axis < steps.size(); ++axis) steps[axis] += x.shape[axis] > 1 ? 1 : 0;
  b.write(x, y.sliced(node.ints("low"), x.shape, steps));
  b.define(node.output(), y);
}

void lower_update_slice(Builder& b, const Node& node) {
  const View update = b.view(b[node.input(1)]);
  const View starts = b.dense(b[node.input(2)]);
  const View y = copy_to_update(b, node);
  UpdateSliceArguments task{.update = walk_of(update), .places = {y.rank()}, .type = y.dtype};
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    task.places.sizes[axis] = update.shape[axis];
    task.places.strides[axis] = y.strides[axis];
    task.last_starts[axis] = y.shape[axis] - update.shape[axis];
  }
  b.launch(task, update.count(), {update, starts, y});
  b.define(node.output(), y);
}

void lower_gather(Builder& b, const Node& node) {
  const View y = b.allocate(node.output().dtype, shape_of(node.output()));
  static_assert(std::has_unique_object_representations_v<GatherArguments>);
  GatherArguments task{{}, indexing_of(node), node.integer("out_of_range")};
  // Whole rows move as the widest elements that they can be cut into.
  const int64_t packed = 8 / sdk::element_size(y.dtype);
  const bool packs = task.indexing.inner % packed == 0;
  if (packs) {
    task.indexing.inner /= packed;
    task.indexing.type = SW_U64;
  }
  b.launch(task, packs ? y.count() / packed : y.count(),
           {b.dense(b[node.input(0)]), b.dense(b[node.input(1)]), y});
  b.define(node.output(), b.unless_repeated(y));
}

void lower_scatter(Builder& b, const Node& node) {
  const Indexing sizes = indexing_of(node);
  Term* indices = &b[node.input(1)];
  if (node.integer("out_of_range") == SW_INDEX_CLAMP) {
    const int64_t highest = sizes.index_type == SW_I32 ? INT32_MAX : INT64_MAX;
    const auto bound = [&](int64_t x) { return &b.literal(sizes.index_type, indices->shape, x); };
    indices = &b.apply(SW_OP_MAXIMUM, {indices, bound(0)});
    indices = &b.apply(SW_OP_MINIMUM, {indices, bound(std::min(sizes.length - 1, highest))});
  }
  const int64_t batch = product_of(indices->shape, 0, node.integer("batch_dims"));
  Sorted sorted{b.prepared(*indices, row_major(std::ssize(indices->shape))), {}};
  if (sizes.count > 1) sorted = merge_sort(b, sorted.values, {batch, sizes.count, 1}, false);
  const View updates = b.dense(b[node.input(2)]);
  const View y = copy_to_update(b, node);
  b.launch(ScatterArguments{{}, sizes, static_cast<int32_t>(node.integer("reduction"))},
           updates.count(), {sorted.values, sorted.indices, updates, y});
  b.define(node.output(), y);
}

void lower_sort(Builder& b, const Node& node) {
  const View x = b.dense(b[node.input(0)]);
  const Sorted sorted =
      merge_sort(b, x, lines_of(x.shape, node.integer("axis")), node.flag("descending"));
  b.define(node.output(0), sorted.values);
  b.define(node.output(1), sorted.indices);
}

void lower_random_bits(Builder& b, const Node& node) {
  const View y = b.allocate(SW_U32, shape_of(node.output()));
  const int64_t offset = node.integer("offset");
  b.launch(RandomArguments{{}, offset, y.count()}, (offset % 4 + y.count() + 3) / 4,
           {b.dense(b[node.input(0)]), b.dense(b[node.input(1)]), y});
  b.define(node.output(), y);
}

}  // namespace samewise::cuda
