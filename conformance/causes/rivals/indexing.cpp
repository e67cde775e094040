// Rivals that take elements from the wrong places.
#include <numeric>

#include "conformance/causes/onnx_program.hpp"
#include "conformance/causes/registry.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance::rivals {
namespace {

int64_t axis_length(View v) { return v.shape()[v.node.integer("axis")]; }

Prediction on_indices(View v, const std::function<int64_t(int64_t index, int64_t length)>& change) {
  const int64_t length = axis_length(v);
  if (length == 0) return {};
  return v.with_operand(1, mapped_words(v.value(1), [&](int64_t i) { return change(i, length); }));
}

// Whatever the subject gives where the index is one that `test` picks.
Prediction at_indices(View v, const Tensor& given, bool (*test)(int64_t, int64_t)) {
  Ints marks = words_of(given);
  for (int64_t& index : marks) index = test(index, axis_length(v)) ? -1 : 0;
  const Tensor ones = filled(SW_U8, v.shape(), 1);
  const Numbers found = numbers_of(v.run(v.node.with({"out_of_range", SW_INDEX_FILL}),
                                         {ones, Tensor::of(given.shape(), marks)}));
  return v.accepting([&](Wrong w) { return found[w.index] == 0; });
}

Prediction at_indices_out_of_range(View v) {
  return at_indices(v, v.value(1), [](int64_t i, int64_t n) { return i < 0 || i >= n; });
}

// In a model, a negative index counts from the end. It is made positive before the gather.
Prediction negative_index_kept(View v, int64_t scatter_mode) {
  const Node* select = v.producer(v.node.inputs[1], SW_OP_SELECT);
  if (select == nullptr) return {};
  const Tensor given = v.value_of(select->inputs[2]);
  if (v.node.op == SW_OP_SCATTER)
    return v.as(v.node.with({"out_of_range", scatter_mode}), {v.value(0), given, v.value(2)});
  return at_indices(v, given, [](int64_t index, int64_t) { return index < 0; });
}

Tensor flipped(const Tensor& tensor, size_t first, size_t count) {
  const Shape shape = tensor.shape();
  Ints steps = dense_strides(shape);
  int64_t origin = 0;
  for (size_t axis = first; axis < first + count; ++axis) {
    origin += steps[axis] * (shape[axis] - 1);
    steps[axis] = -steps[axis];
  }
  return strided_copy(tensor, shape, steps, origin);
}

Prediction first_update_wins(View v) {
  if (!v.is("reduction", SW_REDUCE_REPLACE)) return {};
  const int64_t batch = v.node.integer("batch_dims");
  const int64_t count = v.value(1).rank() - batch;
  return v.as(v.node, {v.value(0), flipped(v.value(1), batch, count),
                       flipped(v.value(2), v.node.integer("axis"), count)});
}

// x[indices] += updates, as NumPy does it: each update is combined with the old element.
Prediction duplicates_overwrite(View v) {
  if (v.is("reduction", SW_REDUCE_REPLACE)) return {};
  const Attributes lookup = {{"axis", v.node.integer("axis")},
                             {"batch_dims", v.node.integer("batch_dims")},
                             {"out_of_range", SW_INDEX_CLAMP}};
  const sw_op combine[] = {SW_OP_ADD, SW_OP_MUL, SW_OP_MAXIMUM, SW_OP_MINIMUM};
  const Tensor old = v.run({SW_OP_GATHER, {}, lookup}, {v.value(0), v.value(1)});
  const Tensor updates =
      v.run({combine[v.node.integer("reduction") - SW_REDUCE_SUM], {}}, {old, v.value(2)});
  return v.as(v.node.with({"reduction", SW_REDUCE_REPLACE}), {v.value(0), v.value(1), updates});
}

// Whatever the subject gives in cells that several updates meet.
Prediction at_duplicate_indices(View v) {
  const Tensors operands = {filled(SW_F64, v.shape(), 0), v.value(1),
                            filled(SW_F64, v.shape(2), 1)};
  const Numbers counts = numbers_of(v.run(v.node.with({"reduction", SW_REDUCE_SUM}), operands));
  return v.accepting([&](Wrong w) { return counts[w.index] > 1; });
}

Prediction along_axis(View v, int64_t axis) {
  if (axis < 0) axis += v.value(0).rank();
  if (v.node.has("axes"))
    return v.node.ints("axes").size() == 1 ? v.with({"axes", Ints{axis}}) : Prediction{};
  return v.with({"axis", axis});
}

// Before ONNX's opset 13, softmax took this axis and all later ones together.
Prediction over_trailing_axes(View v) {
  const Rows rows(v.shape(), v.node.integer("axis"));
  if (rows.step <= 1) return {};
  const Shape flat = {rows.count / rows.step, rows.length * rows.step};
  Prediction results = v.as(v.node.with({"axis", 1}), {reshaped(v.value(0), flat)});
  results->front().value = reshaped(results->front().value, v.shape());
  return results;
}

// The reverse: such an old softmax, lowered to reshapes, taken along its one axis or the last.
Prediction not_flattened(View v, bool along_last) {
  const Node* softmax = v.producer(v.node.inputs[0]);
  if (softmax == nullptr || (softmax->op != SW_OP_SOFTMAX && softmax->op != SW_OP_LOG_SOFTMAX))
    return {};
  const Node* flatten = v.producer(softmax->inputs[0], SW_OP_RESHAPE);
  if (flatten == nullptr) return {};
  const Tensor x = v.value_of(flatten->inputs[0]);
  int64_t axis = x.rank() - 1;
  while (!along_last && axis > 0 && dense_strides(x.shape())[axis - 1] < v.shape().back()) --axis;
  return v.as(softmax->with({"axis", axis}), {x});
}

Prediction indices_in(View v, sw_dtype narrow) {
  Judge::Results results = v.truth;
  const Shape shape = results.back().value.shape();
  results.back() = {
      Tensor::of(shape, words_of(tensor_of_words(narrow, shape, words_of(results.back().value))))};
  return results;
}

// ONNX's Pad modes are lowered to one gather for each axis, whose indices hold the run 0 to n - 1.
// `source` gives the index for a place relative to that run; one out of range reads a zero.
Prediction repadded(View v, int64_t (*source)(int64_t place, int64_t length)) {
  if (v.actual.empty() || v.graph.onnx_model.empty() || onnx_ops_of(v.graph) != onnx::Names{"Pad"})
    return {};
  std::vector<const Node*> chain = {&v.node};
  while (const Node* earlier = v.producer(chain.back()->inputs[0])) {
    if (earlier->op != SW_OP_GATHER) break;
    chain.push_back(earlier);
  }
  Tensor y = v.value_of(chain.back()->inputs[0]);
  for (const Node* gather : chain) {
    Ints indices = words_of(v.value_of(gather->inputs[1]));
    Ints run(y.shape()[gather->integer("axis")]);
    std::iota(run.begin(), run.end(), 0);
    const int64_t start = std::ranges::search(indices, run).begin() - indices.begin();
    for (int64_t i = 0; i < std::ssize(indices); ++i)
      indices[i] = source(i - start, std::ssize(run));
    y = v.run(gather->with({"out_of_range", SW_INDEX_FILL}),
              {y, Tensor::of({std::ssize(indices)}, indices)});
  }
  return v.giving(y);
}

int64_t edge_index(int64_t i, int64_t n) { return std::clamp<int64_t>(i, 0, n - 1); }
int64_t mirrored_index(int64_t i, int64_t n) { return i < 0 ? -1 - i : i < n ? i : 2 * n - 1 - i; }

Prediction inverse_permutation(View v) {
  const Ints& permutation = v.node.ints("permutation");
  Ints inverse(permutation.size());
  for (size_t i = 0; i < inverse.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  Prediction results = v.with({"permutation", inverse});
  if (!results || v.actual.empty() || v.actual[0].count() != v.value(0).count()) return results;
  return v.giving(reshaped(results->front().value, v.actual[0].shape()));
}

// A matrix whose memory is read in the other order.
Prediction matrix_transposed(View v, size_t operand) {
  const Shape shape = v.shape(operand);
  Ints steps = dense_strides(shape);
  steps.back() = shape.end()[-2];
  steps.end()[-2] = 1;
  return v.with_operand(operand, strided_copy(v.value(operand), shape, steps, 0));
}

// An operand whose first `axes` axes never advance.
Prediction first_item_reused(View v, size_t operand, int64_t axes) {
  if (operand >= v.operands.size() || axes <= 0 || v.value(operand).rank() < axes) return {};
  Ints steps = dense_strides(v.shape(operand));
  std::fill_n(steps.begin(), axes, 0);
  return v.with_operand(operand, strided_copy(v.value(operand), v.shape(operand), steps, 0));
}

// A broadcast that repeats its operand's memory over and over, whatever its shape.
Prediction tiled(View v) {
  Ints indices(v.truth[0].value.count());
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i % v.value(0).count();
  return v.giving(picked(v.value(0), v.truth[0].value.shape(), indices));
}

}  // namespace

void add_indexing(Registry& r) {
  const Ops gather = {SW_OP_GATHER};
  const Ops scatter = {SW_OP_SCATTER};
  const Ops lookups = {SW_OP_GATHER, SW_OP_SCATTER};
  const Ops matmul = {SW_OP_MATMUL};
  const Ops axial = {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX, SW_OP_CUMULATIVE, SW_OP_SORT,
                     SW_OP_TOP_K,   SW_OP_ARG_REDUCE,  SW_OP_REDUCE,     SW_OP_MEAN,
                     SW_OP_GATHER,  SW_OP_CONCAT};

  r.cause("index-clamped", "clamps an index that is out of range")
      .choice(lookups, "out_of_range", SW_INDEX_CLAMP);
  r.cause("index-gives-zero", "gives zero for an index that is out of range")
      .choice(gather, "out_of_range", SW_INDEX_FILL);
  r.cause("index-dropped", "drops an update whose index is out of range")
      .choice(scatter, "out_of_range", SW_INDEX_DROP);
  r.cause("index-wraps",
          "wraps an index that is out of range, so a negative one counts from the end")
      .rival(lookups, curried(on_indices, [](int64_t i, int64_t n) { return i < 0 ? i + n : i; }))
      .rival(lookups, curried(on_indices, [](int64_t i, int64_t n) { return (i % n + n) % n; }));
  r.cause("negative-index-mishandled", "does not count a negative index from the end")
      .rival(lookups, curried(negative_index_kept, SW_INDEX_CLAMP), certain)
      .rival(scatter, curried(negative_index_kept, SW_INDEX_DROP), certain);
  r.cause("index-unchecked", "reads something else for an index that is negative or out of range")
      .rival(gather, at_indices_out_of_range, general);
  r.cause("first-duplicate-wins", "lets the first of duplicate indices win instead of the last")
      .rival(scatter, first_update_wins);
  r.cause("duplicates-lost", "loses updates at duplicate indices, where one overwrites another")
      .rival(scatter, duplicates_overwrite)
      .rival(scatter, at_duplicate_indices, vague);
  r.cause("reduction-ignored", "replaces the element instead of combining the updates with it")
      .rival(scatter, setting({"reduction", SW_REDUCE_REPLACE}));
  r.cause("wrong-axis");
  for (const int64_t axis : {0, 1, -1}) r.rival(axial, curried(along_axis, axis));
  r.rival({SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX}, over_trailing_axes)
      .rival({SW_OP_RESHAPE}, curried(not_flattened, false))
      .rival({SW_OP_RESHAPE}, curried(not_flattened, true));
  r.cause("index-narrowed", "keeps indices in a narrow integer, where they wrap");
  for (const sw_dtype narrow : {SW_I16, SW_I8, SW_U8}) {
    r.rival({SW_OP_ARG_REDUCE, SW_OP_SORT, SW_OP_TOP_K}, curried(indices_in, narrow));
  }
  r.cause("pad-mode-differs/edge", "pads in another mode, repeating the edge")
      .rival(gather, curried(repadded, edge_index), certain);
  r.cause("pad-mode-differs/mirror", "pads in another mode, mirroring with the edge included")
      .rival(gather, curried(repadded, mirrored_index), certain);
  r.cause("pad-mode-differs/zeros", "pads in another mode, with zeros")
      .rival(gather, curried(repadded, [](int64_t i, int64_t) { return i; }), certain);
  r.cause("permutation-inverted", "applies the inverse of the permutation")
      .rival({SW_OP_TRANSPOSE}, inverse_permutation);
  r.cause("padding-side-swapped").rival({SW_OP_PAD}, [](View v) {
    return v.as(v.node.with({"low", v.node.ints("high")}).with({"high", v.node.ints("low")}));
  });
  r.cause("pad-value-ignored", "pads with zero instead of the given value")
      .rival({SW_OP_PAD}, filling(1, 0));
  r.cause("slice-step-ignored", "ignores the slice's step").rival({SW_OP_SLICE}, [](View v) {
    Ints steps = v.node.ints("steps");
    for (int64_t& step : steps) step = step < 0 ? -1 : 1;
    return v.with({"steps", steps});
  });
  r.cause("operands-swapped").rival({SW_OP_CONCAT}, [](View v) {
    const Tensors parts = v.values();
    return v.as(v.node, {parts.rbegin(), parts.rend()});
  });
  r.cause("matrix-transposed", "reads a matrix as its transpose")
      .rival(matmul, curried(matrix_transposed, 0))
      .rival(matmul, curried(matrix_transposed, 1));
  r.cause("first-of-batch-reused", "uses the batch's first item for all of them")
      .rival(matmul, [](View v) { return first_item_reused(v, 1, v.value(1).rank() - 2); })
      .rival(matmul, [](View v) { return first_item_reused(v, 0, v.value(0).rank() - 2); })
      .rival({SW_OP_CONV, SW_OP_MAX_POOL, SW_OP_AVG_POOL}, curried(first_item_reused, 0, 1))
      .rival(
          matmul,
          [](View v) { return v.value(1).rank() > 3 ? first_item_reused(v, 1, 1) : Prediction{}; })
      .rival(matmul, [](View v) {
        return v.value(0).rank() > 3 ? first_item_reused(v, 0, 1) : Prediction{};
      });
  r.cause("first-scale-reused", "uses the first channel's scale for all of them")
      .rival({SW_OP_QUANTIZE, SW_OP_DEQUANTIZE},
             [](View v) { return first_item_reused(v, 1, v.value(1).rank()); });
  r.cause("first-zero-point-reused",
          "uses the first row's, column's or channel's zero point for all of them")
      .rival({SW_OP_MATMUL, SW_OP_CONV}, curried(first_item_reused, 3, 1))
      .rival({SW_OP_MATMUL, SW_OP_QUANTIZE, SW_OP_DEQUANTIZE},
             [](View v) { return first_item_reused(v, 2, v.value(2).rank()); });
  r.cause("broadcast-misaligned",
          "broadcasts along the wrong axis, by repeating the operand's memory")
      .rival({SW_OP_BROADCAST}, tiled);
}

}  // namespace samewise::conformance::rivals
