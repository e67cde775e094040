// Gathering and scattering at indices that are data.
#include "import/families.hpp"

namespace samewise::onnx {
namespace {

// A gather or scatter in core's form, which indexes one axis after some batch axes.
struct Indexing {
  Value x;
  Value indices;
  int64_t axis;

  Value gather() const { return gather_per_sample(x, indices, axis, axis); }

  Value scatter(const Value& updates, int64_t reduction) const {
    return apply(SW_OP_SCATTER, {x, indices, updates},
                 {{"axis", axis},
                  {"batch_dims", axis},
                  {"out_of_range", SW_INDEX_CLAMP},
                  {"reduction", reduction}});
  }

  Indexing on(const Value& other) const { return {other, indices, axis}; }

  // Each term is divided before the sum, which then cannot overflow. Integers round down.
  Value scatter_mean(const Value& updates) const {
    if (x.dtype() == SW_BOOL) invalid("there is no mean of bools");
    const sw_dtype wide = is_float(x.dtype()) ? SW_F64 : is_signed(x.dtype()) ? SW_I64 : SW_U64;
    const Value counts = on(full(x.graph(), wide, x.shape(), 1))
                             .scatter(full(x.graph(), wide, updates.shape(), 1), SW_REDUCE_SUM);
    const auto total = [&](sw_op op, int64_t division) {
      const auto term = [&](const Value& a, const Value& b) {
        return elementwise(op, {cast(a, wide), b}, {{"division", division}});
      };
      return on(term(x, counts)).scatter(term(updates, on(counts).gather()), SW_REDUCE_SUM);
    };
    if (wide == SW_F64) return cast(total(SW_OP_DIV, SW_DIVISION_TRUE), x.dtype());
    return cast(total(SW_OP_DIV, SW_DIVISION_FLOOR) + total(SW_OP_REM, SW_DIVISION_FLOOR) / counts,
                x.dtype());
  }

  Value scatter(Call& call, const Value& updates) const {
    constexpr int64_t mean = -1;
    const int64_t reduction = call.choice("reduction",
                                          {{"none", SW_REDUCE_REPLACE},
                                           {"add", SW_REDUCE_SUM},
                                           {"mul", SW_REDUCE_PRODUCT},
                                           {"max", SW_REDUCE_MAX},
                                           {"min", SW_REDUCE_MIN},
                                           {"mean", mean}},
                                          SW_REDUCE_REPLACE);
    return reduction == mean ? scatter_mean(updates) : scatter(updates, reduction);
  }
};

Values lower_gather(Call& call) {
  const Value x = call.operand(0);
  const int64_t axis = resolve_axis(call.integer("axis"), x.rank());
  return {gather(x, call.checked_indices(call.operand(1), x.shape()[axis]), axis)};
}

// With the indexed axis last, the others are batch axes. The indices may cover only their start.
Indexing by_elements(Call& call, int64_t axis) {
  Value x = call.operand(0);
  const Value indices = call.checked_indices(call.operand(1), x.shape()[axis]);
  if (indices.rank() != x.rank()) {
    invalid("the data has rank {}, but the indices have rank {}", x.rank(), indices.rank());
  }
  for (int64_t other = 0; other < x.rank(); ++other) {
    const int64_t covered = indices.shape()[other];
    if (other != axis && covered != x.shape()[other]) x = slice(x, other, 0, covered);
  }
  return {swapaxes(x, axis, -1), swapaxes(indices, axis, -1), x.rank() - 1};
}

Values lower_gather_elements(Call& call) {
  const int64_t axis = resolve_axis(call.integer("axis"), call.operand(0).rank());
  return {swapaxes(by_elements(call, axis).gather(), axis, -1)};
}

Values lower_scatter_elements(Call& call) {
  const Value x = call.operand(0);
  const int64_t axis = resolve_axis(call.integer("axis"), x.rank());
  const Value updates = call.operand(2);
  if (updates.shape() != call.operand(1).shape()) invalid("updates and indices differ in shape");
  const Indexing indexing = by_elements(call, axis);
  const Value covered = swapaxes(indexing.scatter(call, swapaxes(updates, axis, -1)), axis, -1);
  if (covered.shape() == x.shape()) return {covered};
  return {update_slice(x, covered, full(call.graph(), SW_I64, {x.rank()}, 0))};
}

// Merges the axes that each tuple of indices addresses, and the tuple into one index.
Indexing by_tuples(Call& call, int64_t batch) {
  const Value x = call.operand(0);
  const Value tuples = call.operand(1);
  require_rank(tuples, 1, "the tensor of indices");
  Shape places = tuples.shape();
  const int64_t length = places.back();
  places.pop_back();
  if (batch < 0 || batch >= tuples.rank() || length > x.rank() - batch) {
    invalid("indices of shape {} do not address data of shape {} after {} batch axes",
            list_text(tuples.shape()), list_text(x.shape()), batch);
  }
  if (length == 0) return {expand_dims(x, batch), full(call.graph(), SW_I64, places, 0), batch};
  Value merged;
  for (int64_t i = 0; i < length; ++i) {
    const int64_t size = x.shape()[batch + i];
    const Value column = reshape(length == 1 ? tuples : slice(tuples, -1, i, 1), places);
    const Value index = cast(call.checked_indices(column, size), SW_I64);
    merged = i == 0 ? index : merged * size + index;
  }
  Shape shape = x.shape();
  shape[batch] = extent(shape, batch, batch + length);
  shape.erase(shape.begin() + batch + 1, shape.begin() + batch + length);
  return {reshape(x, shape), merged, batch};
}

Values lower_scatter_nd(Call& call) {
  return {reshape(by_tuples(call, 0).scatter(call, call.operand(2)), call.operand(0).shape())};
}

}  // namespace

Lowerings indexing_lowerings() {
  return {
      {"Gather", lower_gather},
      {"GatherElements", lower_gather_elements},
      {"GatherND", [](Call& c) { return by_tuples(c, c.integer("batch_dims", 0)).gather(); }},
      {"Scatter", lower_scatter_elements},
      {"ScatterElements", lower_scatter_elements},
      {"ScatterND", lower_scatter_nd},
  };
}

}  // namespace samewise::onnx
