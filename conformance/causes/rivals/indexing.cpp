// Rivals that take elements from the wrong places.
#include <numeric>

#include "conformance/causes/rivals/rival.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

int64_t axis_length(const Guess& g) { return g.shape()[g.node.integer("axis")]; }

Maybe on_indices(const Guess& g,
                 const std::function<int64_t(int64_t index, int64_t length)>& change) {
  const int64_t length = axis_length(g);
  if (length == 0) return {};
  Ints indices = words_of(g.value(1));
  for (int64_t& index : indices) index = change(index, length);
  return g.on(1, tensor_of_words(g.value(1).dtype(), g.shape(1), indices));
}

// Whatever the subject gives where the index is one that `test` picks.
Maybe at_indices(const Guess& g, const Tensor& given, bool (*test)(int64_t, int64_t)) {
  Ints marks = words_of(given);
  for (int64_t& index : marks) index = test(index, axis_length(g)) ? -1 : 0;
  const Tensor ones = tensor_of(SW_U8, g.shape(), Numbers(g.value(0).count(), 1));
  const Numbers found = numbers_of(g.judge.compute(g.node.with({"out_of_range", SW_INDEX_FILL}),
                                                   {ones, Tensor::of(given.shape(), marks)})[0]);
  return g.taking([&](size_t i, double) { return found[i] == 0; });
}

// In a model, a negative index counts from the end. It is made positive before the gather.
Maybe negative_index_kept(const Guess& g, int64_t scatter_mode) {
  const Node* select = g.maker(g.node.inputs[1]);
  if (select == nullptr || select->op != SW_OP_SELECT) return {};
  const Tensor given = g.value_of(select->inputs[2]);
  if (g.node.op == SW_OP_SCATTER)
    return g.as(g.node.with({"out_of_range", scatter_mode}), {g.value(0), given, g.value(2)});
  return at_indices(g, given, [](int64_t index, int64_t) { return index < 0; });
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

Maybe first_update_wins(const Guess& g) {
  if (!g.is("reduction", SW_REDUCE_REPLACE)) return {};
  const int64_t batch = g.node.integer("batch_dims");
  const int64_t count = g.value(1).rank() - batch;
  return g.as(g.node, {g.value(0), flipped(g.value(1), batch, count),
                       flipped(g.value(2), g.node.integer("axis"), count)});
}

// x[indices] += updates, as NumPy does it: each update is combined with the old element.
Maybe duplicates_overwrite(const Guess& g) {
  if (g.is("reduction", SW_REDUCE_REPLACE)) return {};
  const Node gather{SW_OP_GATHER,
                    {},
                    {{"axis", g.node.integer("axis")},
                     {"batch_dims", g.node.integer("batch_dims")},
                     {"out_of_range", SW_INDEX_CLAMP}}};
  const sw_op combine[] = {SW_OP_ADD, SW_OP_MUL, SW_OP_MAXIMUM, SW_OP_MINIMUM};
  const Tensor old = g.judge.compute(gather, {g.value(0), g.value(1)})[0];
  const Tensor updates = g.judge.compute({combine[g.node.integer("reduction") - SW_REDUCE_SUM], {}},
                                         {old, g.value(2)})[0];
  return g.as(g.node.with({"reduction", SW_REDUCE_REPLACE}), {g.value(0), g.value(1), updates});
}

// Whatever the subject gives in cells that several updates meet.
Maybe crowded_cells(const Guess& g) {
  const auto filled = [&](size_t k, double x) {
    return Tensor::of(g.shape(k), Numbers(g.value(k).count(), x));
  };
  const Numbers counts = numbers_of(g.judge.compute(g.node.with({"reduction", SW_REDUCE_SUM}),
                                                    {filled(0, 0), g.value(1), filled(2, 1)})[0]);
  return g.taking([&](size_t i, double) { return counts[i] > 1; });
}

Maybe along(const Guess& g, int64_t axis) {
  if (axis < 0) axis += g.value(0).rank();
  if (g.node.has("axes"))
    return g.node.ints("axes").size() == 1 ? g.with({"axes", Ints{axis}}) : Maybe{};
  return g.with({"axis", axis});
}

// Before ONNX's opset 13, softmax took this axis and all later ones together.
Maybe over_trailing_axes(const Guess& g) {
  const Rows rows(g.shape(), g.node.integer("axis"));
  if (rows.step <= 1) return {};
  const Shape flat = {rows.count / rows.step, rows.length * rows.step};
  Maybe results =
      g.as(g.node.with({"axis", 1}), {strided_copy(g.value(0), flat, dense_strides(flat), 0)});
  results->front().value =
      strided_copy(results->front().value, g.shape(), dense_strides(g.shape()), 0);
  return results;
}

// The reverse: such an old softmax, lowered to reshapes, taken along its one axis or the last.
Maybe not_flattened(const Guess& g, bool along_last) {
  const Node* softmax = g.maker(g.node.inputs[0]);
  if (softmax == nullptr || (softmax->op != SW_OP_SOFTMAX && softmax->op != SW_OP_LOG_SOFTMAX))
    return {};
  const Node* flatten = g.maker(softmax->inputs[0]);
  if (flatten == nullptr || flatten->op != SW_OP_RESHAPE) return {};
  const Tensor x = g.value_of(flatten->inputs[0]);
  int64_t axis = x.rank() - 1;
  while (!along_last && axis > 0 && dense_strides(x.shape())[axis - 1] < g.shape().back()) --axis;
  return g.as(softmax->with({"axis", axis}), {x});
}

Maybe indices_in(const Guess& g, sw_dtype narrow) {
  Judge::Results results = g.truth;
  const Shape shape = results.back().value.shape();
  results.back() = {
      Tensor::of(shape, words_of(tensor_of_words(narrow, shape, words_of(results.back().value))))};
  return results;
}

// ONNX's Pad modes are lowered to one gather for each axis, whose indices hold the run 0 to n - 1.
// `source` gives the index for a place relative to that run; one out of range reads a zero.
Maybe repadded(const Guess& g, int64_t (*source)(int64_t place, int64_t length)) {
  if (g.whole.id.find("/Pad-") == std::string::npos || g.actual.empty()) return {};
  std::vector<const Node*> chain = {&g.node};
  while (const Node* earlier = g.maker(chain.back()->inputs[0])) {
    if (earlier->op != SW_OP_GATHER) break;
    chain.push_back(earlier);
  }
  Tensor y = g.value_of(chain.back()->inputs[0]);
  for (const Node* gather : chain) {
    Ints indices = words_of(g.value_of(gather->inputs[1]));
    Ints run(y.shape()[gather->integer("axis")]);
    std::iota(run.begin(), run.end(), 0);
    const int64_t start = std::ranges::search(indices, run).begin() - indices.begin();
    for (int64_t i = 0; i < std::ssize(indices); ++i)
      indices[i] = source(i - start, std::ssize(run));
    y = g.judge.compute(gather->with({"out_of_range", SW_INDEX_FILL}),
                        {y, Tensor::of({std::ssize(indices)}, indices)})[0];
  }
  return g.giving(y);
}

Maybe inverse_permutation(const Guess& g) {
  const Ints& permutation = g.node.ints("permutation");
  Ints inverse(permutation.size());
  for (size_t i = 0; i < inverse.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  Maybe results = g.with({"permutation", inverse});
  if (!results || g.actual.empty() || g.actual[0].count() != g.value(0).count()) return results;
  const Shape shape = g.actual[0].shape();
  return g.giving(strided_copy(results->front().value, shape, dense_strides(shape), 0));
}

// A matrix whose memory is read in the other order.
Maybe matrix_transposed(const Guess& g, size_t operand) {
  const Shape shape = g.shape(operand);
  Ints steps = dense_strides(shape);
  steps.back() = shape.end()[-2];
  steps.end()[-2] = 1;
  return g.on(operand, strided_copy(g.value(operand), shape, steps, 0));
}

// An operand whose first `axes` axes never advance.
Maybe stuck(const Guess& g, size_t operand, int64_t axes) {
  if (operand >= g.operands.size() || axes <= 0 || g.value(operand).rank() < axes) return {};
  Ints steps = dense_strides(g.shape(operand));
  std::fill_n(steps.begin(), axes, 0);
  return g.on(operand, strided_copy(g.value(operand), g.shape(operand), steps, 0));
}

// A broadcast that repeats its operand's memory over and over, whatever its shape.
Maybe tiled(const Guess& g) {
  Ints indices(g.truth[0].value.count());
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i % g.value(0).count();
  return g.giving(picked(g.value(0), g.truth[0].value.shape(), indices));
}

Maybe reordered(const Guess& g) {
  if (g.actual.empty() || g.actual[0].count() != g.truth[0].value.count() || !g.truth[0].is_exact())
    return {};
  Ints got = words_of(g.actual[0]);
  Ints want = words_of(g.truth[0].value);
  std::ranges::sort(got);
  std::ranges::sort(want);
  // Few distinct values would fall into each other's places by chance.
  const bool is_telling = got == want && std::unique(want.begin(), want.end()) - want.begin() > 2;
  return is_telling ? g.taking([](size_t, double) { return true; }) : Maybe{};
}

}  // namespace

Rivals indexing_rivals() {
  const std::vector<sw_op> lookups = {SW_OP_GATHER, SW_OP_SCATTER};
  const std::vector<sw_op> scatter = {SW_OP_SCATTER};
  const std::vector<sw_op> picks = {SW_OP_ARG_REDUCE, SW_OP_SORT, SW_OP_TOP_K};
  const std::vector<sw_op> pad = {SW_OP_PAD};
  const std::vector<sw_op> axial = {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX, SW_OP_CUMULATIVE, SW_OP_SORT,
                                    SW_OP_TOP_K,   SW_OP_ARG_REDUCE,  SW_OP_REDUCE,     SW_OP_MEAN,
                                    SW_OP_GATHER,  SW_OP_CONCAT};
  using G = const Guess&;
  return {
      choice_rival("index-clamped", "clamps an index that is out of range", lookups, "out_of_range",
                   SW_INDEX_CLAMP),
      choice_rival("index-gives-zero", "gives zero for an index that is out of range",
                   {SW_OP_GATHER}, "out_of_range", SW_INDEX_FILL),
      choice_rival("index-dropped", "drops an update whose index is out of range", scatter,
                   "out_of_range", SW_INDEX_DROP),
      {"index-wraps", "wraps an index that is out of range, so a negative one counts from the end",
       lookups,
       [](G g) { return on_indices(g, [](int64_t i, int64_t n) { return i < 0 ? i + n : i; }); }},
      {"index-wraps", "", lookups,
       [](G g) { return on_indices(g, [](int64_t i, int64_t n) { return (i % n + n) % n; }); }},
      {"negative-index-mishandled", "does not count a negative index from the end", lookups,
       [](G g) { return negative_index_kept(g, SW_INDEX_CLAMP); }, Rival::certain},
      {"negative-index-mishandled", "", scatter,
       [](G g) { return negative_index_kept(g, SW_INDEX_DROP); }, Rival::certain},
      {"index-unchecked",
       "reads something else for an index that is negative or out of range",
       {SW_OP_GATHER},
       [](G g) {
         return at_indices(g, g.value(1), [](int64_t i, int64_t n) { return i < 0 || i >= n; });
       },
       Rival::general},
      {"first-duplicate-wins", "lets the first of duplicate indices win instead of the last",
       scatter, first_update_wins},
      {"duplicates-lost", "loses updates at duplicate indices, where one overwrites another",
       scatter, duplicates_overwrite},
      {"duplicates-lost", "", scatter, crowded_cells, Rival::vague},
      {"reduction-ignored", "replaces the element instead of combining the updates with it",
       scatter, [](G g) { return g.with({"reduction", SW_REDUCE_REPLACE}); }},
      {"wrong-axis", "", axial, [](G g) { return along(g, 0); }},
      {"wrong-axis", "", axial, [](G g) { return along(g, 1); }},
      {"wrong-axis", "", axial, [](G g) { return along(g, -1); }},
      {"wrong-axis", "", {SW_OP_SOFTMAX, SW_OP_LOG_SOFTMAX}, over_trailing_axes},
      {"wrong-axis", "", {SW_OP_RESHAPE}, [](G g) { return not_flattened(g, false); }},
      {"wrong-axis", "", {SW_OP_RESHAPE}, [](G g) { return not_flattened(g, true); }},
      {"index-narrowed", "keeps indices in a narrow integer, where they wrap", picks,
       [](G g) { return indices_in(g, SW_I16); }},
      {"index-narrowed", "", picks, [](G g) { return indices_in(g, SW_I8); }},
      {"index-narrowed", "", picks, [](G g) { return indices_in(g, SW_U8); }},
      {"pad-mode-differs",
       "pads in another mode, repeating the edge",
       {SW_OP_GATHER},
       [](G g) {
         return repadded(g, [](int64_t i, int64_t n) { return std::clamp<int64_t>(i, 0, n - 1); });
       },
       Rival::certain},
      {"pad-mode-differs",
       "pads in another mode, mirroring with the edge included",
       {SW_OP_GATHER},
       [](G g) {
         return repadded(g, [](int64_t i, int64_t n) {
           return i < 0 ? -1 - i : i < n ? i : 2 * n - 1 - i;
         });
       },
       Rival::certain},
      {"pad-mode-differs",
       "pads in another mode, with zeros",
       {SW_OP_GATHER},
       [](G g) { return repadded(g, [](int64_t i, int64_t) { return i; }); },
       Rival::certain},
      {"permutation-inverted",
       "applies the inverse of the permutation",
       {SW_OP_TRANSPOSE},
       inverse_permutation},
      {"padding-side-swapped", "", pad,
       [](G g) {
         return g.as(g.node.with({"low", g.node.ints("high")}).with({"high", g.node.ints("low")}));
       }},
      {"pad-value-ignored", "pads with zero instead of the given value", pad,
       [](G g) { return g.on(1, [](double) { return 0; }); }},
      {"slice-step-ignored",
       "ignores the slice's step",
       {SW_OP_SLICE},
       [](G g) {
         Ints steps = g.node.ints("steps");
         for (int64_t& step : steps) step = step < 0 ? -1 : 1;
         return g.with({"steps", steps});
       }},
      {"operands-swapped",
       "",
       {SW_OP_CONCAT},
       [](G g) {
         Tensors parts = g.values();
         std::ranges::reverse(parts);
         return g.as(g.node, parts);
       }},
      {"matrix-transposed",
       "reads a matrix as its transpose",
       {SW_OP_MATMUL},
       [](G g) { return matrix_transposed(g, 0); }},
      {"matrix-transposed", "", {SW_OP_MATMUL}, [](G g) { return matrix_transposed(g, 1); }},
      {"first-of-batch-reused",
       "uses the batch's first item for all of them",
       {SW_OP_MATMUL},
       [](G g) { return stuck(g, 1, g.value(1).rank() - 2); }},
      {"first-of-batch-reused",
       "",
       {SW_OP_MATMUL},
       [](G g) { return stuck(g, 0, g.value(0).rank() - 2); }},
      {"first-of-batch-reused",
       "",
       {SW_OP_CONV, SW_OP_MAX_POOL, SW_OP_AVG_POOL},
       [](G g) { return stuck(g, 0, 1); }},
      {"first-of-batch-reused",
       "",
       {SW_OP_MATMUL},
       [](G g) { return g.value(1).rank() > 3 ? stuck(g, 1, 1) : Maybe{}; }},
      {"first-of-batch-reused",
       "",
       {SW_OP_MATMUL},
       [](G g) { return g.value(0).rank() > 3 ? stuck(g, 0, 1) : Maybe{}; }},
      {"first-scale-reused",
       "uses the first channel's scale for all of them",
       {SW_OP_QUANTIZE, SW_OP_DEQUANTIZE},
       [](G g) { return stuck(g, 1, g.value(1).rank()); }},
      {"first-zero-point-reused",
       "uses the first row's, column's or channel's zero point for all of them",
       {SW_OP_MATMUL, SW_OP_CONV},
       [](G g) { return stuck(g, 3, 1); }},
      {"first-zero-point-reused",
       "",
       {SW_OP_MATMUL, SW_OP_QUANTIZE, SW_OP_DEQUANTIZE},
       [](G g) { return stuck(g, 2, g.value(2).rank()); }},
      {"broadcast-misaligned",
       "broadcasts along the wrong axis, by repeating the operand's memory",
       {SW_OP_BROADCAST},
       tiled},
      {"elements-reordered",
       "gives the right values in the wrong places",
       {},
       reordered,
       Rival::vague},
  };
}

}  // namespace samewise::conformance
