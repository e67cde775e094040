// The ops whose results have shapes that depend on data. They run on the host, between graphs.
#include <bit>
#include <cmath>
#include <cstring>

#include "trace/interpreter.hpp"

namespace samewise::onnx {
namespace {

// A plain tensor as [outer, size, inner] around one axis. With no axis, it is flattened.
struct AroundAxis {
  Tensor x;
  Shape shape;
  int64_t axis = 0;

  AroundAxis(Tensor tensor, OpContext& op) : x(std::move(tensor)), shape{x.count()} {
    if (!op.has("axis")) return;
    shape = x.shape();
    axis = resolve_axis(op.integer("axis"), x.rank());
  }

  int64_t outer() const { return x.count() > 0 ? extent(shape, 0, axis) : 0; }
  int64_t size() const { return shape[axis]; }
  int64_t inner() const { return extent(shape, axis + 1, std::ssize(shape)); }

  Tensor taken(const Ints& indices) const {
    Shape kept = shape;
    kept[axis] = std::ssize(indices);
    Tensor result = Tensor::empty(x.dtype(), kept);
    const int64_t bytes = inner() * element_size(x.dtype());
    char* to = static_cast<char*>(result.data());
    for (int64_t block = 0, blocks = outer(); block < blocks; ++block) {
      const char* from = static_cast<const char*>(x.data()) + block * size() * bytes;
      for (const int64_t index : indices) {
        std::memcpy(to, from + index * bytes, bytes);
        to += bytes;
      }
    }
    return result;
  }
};

// Without a branch, which would be mispredicted. `mask` has the bits that a zero lacks.
template <class Word>
Ints places_of_bits(const Tensor& x, Word mask) {
  const std::span words(static_cast<const Word*>(x.data()), x.count());
  Ints places(std::ranges::count_if(words, [=](Word word) { return (word & mask) != 0; }));
  for (size_t i = 0, found = 0; found < places.size(); ++i) {
    places[found] = static_cast<int64_t>(i);
    found += (words[i] & mask) != 0 ? 1 : 0;
  }
  return places;
}

Ints places_of_nonzero(const Tensor& x) {
  const int sign_bits = is_float(x.dtype()) ? 1 : 0;
  switch (element_size(x.dtype())) {
    case 1: return places_of_bits<uint8_t>(x, UINT8_MAX >> sign_bits);
    case 2: return places_of_bits<uint16_t>(x, UINT16_MAX >> sign_bits);
    case 4: return places_of_bits<uint32_t>(x, UINT32_MAX >> sign_bits);
    default: return places_of_bits<uint64_t>(x, UINT64_MAX >> sign_bits);
  }
}

OnnxValues non_zero(Interpreter& interpreter, OpContext& op) {
  const Tensor x = interpreter.elements_of(op[0]);
  const Shape shape = x.shape();
  Ints places = places_of_nonzero(x);
  const Tensor result = Tensor::empty(SW_I64, {x.rank(), std::ssize(places)});
  auto* coordinate = static_cast<int64_t*>(result.data());
  for (int64_t axis = 0; axis < x.rank() && !places.empty(); ++axis) {
    const int64_t stride = extent(shape, axis + 1, x.rank());
    // Neighbours mostly share an index, which spares the division.
    int64_t index = 0;
    for (int64_t& place : places) {
      const int64_t rest = place - index * stride;
      if (stride == 1 || rest < 0 || rest >= stride) index = stride == 1 ? place : place / stride;
      place -= index * stride;
      *coordinate++ = index;
    }
  }
  return {interpreter.adopt(result)};
}

OnnxValues compress(Interpreter& interpreter, OpContext& op) {
  const AroundAxis x(interpreter.elements_of(op[0]), op);
  const Tensor condition = interpreter.elements_of(op[1]);
  if (condition.dtype() != SW_BOOL || condition.rank() != 1) {
    invalid("the condition must be a vector of bool, but is {} {}", dtype_name(condition.dtype()),
            list_text(condition.shape()));
  }
  const Ints places = places_of_nonzero(condition);
  if (!places.empty() && places.back() >= x.size()) {
    invalid("the condition is true at {}, but the axis has size {}", places.back(), x.size());
  }
  return {interpreter.adopt(x.taken(places))};
}

// Integers in the order of the elements. Both zeros are equal, and so are all NaNs, which are last.
Ints order_keys(const Tensor& x) {
  if (x.dtype() == SW_I64) return x.to_vector<int64_t>();
  Ints keys;
  if (x.dtype() == SW_U64) {
    for (const uint64_t n : x.elements<const uint64_t>()) keys.push_back(INT64_MIN ^ n);
    return keys;
  }
  for (const double number : x.to_doubles()) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(number));
    keys.push_back(std::isnan(number) ? INT64_MAX : number < 0 ? -magnitude : magnitude);
  }
  return keys;
}

OnnxValues unique(Interpreter& interpreter, OpContext& op) {
  const AroundAxis x(interpreter.elements_of(op[0]), op);
  const Ints keys = order_keys(x.x);
  const int64_t outer = x.outer();
  const int64_t inner = x.inner();
  const auto precedes = [&](int64_t a, int64_t b) {
    for (int64_t block = 0; block < outer; ++block) {
      const int64_t* row = keys.data() + block * x.size() * inner;
      const auto [left, right] =
          std::mismatch(row + a * inner, row + (a + 1) * inner, row + b * inner);
      if (left != row + (a + 1) * inner) return *left < *right;
    }
    return false;
  };
  Ints order = axis_range(0, x.size());
  std::ranges::stable_sort(order, precedes);
  Ints firsts;
  Ints first_of(order.size());
  for (const int64_t index : order) {
    if (firsts.empty() || precedes(firsts.back(), index)) firsts.push_back(index);
    first_of[index] = firsts.back();
  }
  if (!op.flag("sorted")) std::ranges::sort(firsts);
  Ints rank_of(order.size());
  for (int64_t rank = 0; rank < std::ssize(firsts); ++rank) rank_of[firsts[rank]] = rank;
  Ints inverse;
  Ints counts(firsts.size(), 0);
  for (const int64_t first : first_of) ++counts[inverse.emplace_back(rank_of[first])];
  OnnxValues results = {interpreter.adopt(x.taken(firsts))};
  for (const Ints* list : {&firsts, &inverse, &counts}) {
    results.push_back(interpreter.adopt(vector_of(*list)));
  }
  return results;
}

// In f32, so that an overlap at the threshold is decided as other runtimes do.
struct Box {
  std::array<float, 2> low{};
  std::array<float, 2> high{};
  float area = 1;

  Box(const float* numbers, bool is_centred) {
    for (size_t i = 0; i < 2; ++i) {
      const float a = numbers[i];
      const float b = numbers[i + 2];
      low[i] = is_centred ? a - b / 2 : std::min(a, b);
      high[i] = is_centred ? a + b / 2 : std::max(a, b);
      area *= high[i] - low[i];
    }
  }

  float overlap(const Box& other) const {
    float shared = 1;
    for (size_t i = 0; i < 2; ++i) {
      shared *= std::max(std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]), 0.0F);
    }
    return shared > 0 ? shared / (area + other.area - shared) : 0;
  }
};

struct Suppression {
  int64_t most = 0;
  float overlap = 0;
  std::optional<float> score = {};

  // The best first, and the earlier of two that are equal. A score that is NaN is never chosen.
  Ints survivors(const std::vector<Box>& boxes, const float* scores) const {
    Ints order;
    for (int64_t i = 0; i < std::ssize(boxes); ++i) {
      if (score ? scores[i] > *score : !std::isnan(scores[i])) order.push_back(i);
    }
    // A heap, since the search mostly ends long before the last box.
    const auto is_worse = [&](int64_t a, int64_t b) {
      return scores[a] != scores[b] ? scores[a] < scores[b] : a > b;
    };
    std::ranges::make_heap(order, is_worse);
    Ints kept;
    for (; !order.empty() && std::ssize(kept) < most; order.pop_back()) {
      std::ranges::pop_heap(order, is_worse);
      const Box& next = boxes[order.back()];
      const auto covers = [&](int64_t k) { return boxes[k].overlap(next) > overlap; };
      if (std::ranges::none_of(kept, covers)) kept.push_back(order.back());
    }
    return kept;
  }
};

Suppression suppression_of(Interpreter& interpreter, OpContext& op) {
  const auto threshold = [&](size_t operand) {
    const Tensor given = interpreter.elements_of(op[operand]);
    if (given.count() != 1) invalid("operand {} must hold one number", operand);
    return given.elements<const float>()[0];
  };
  Suppression rule;
  if (op.has(2)) rule.most = interpreter.integer_of(op[2], "max_output_boxes_per_class");
  if (op.has(3)) rule.overlap = threshold(3);
  if (op.has(4)) rule.score = threshold(4);
  if (!(rule.overlap >= 0 && rule.overlap <= 1)) {
    invalid("iou_threshold is {}, which is not between 0 and 1", rule.overlap);
  }
  return rule;
}

OnnxValues non_max_suppression(Interpreter& interpreter, OpContext& op) {
  const Tensor boxes = interpreter.elements_of(op[0]);
  const Tensor scores = interpreter.elements_of(op[1]);
  const Shape shape = scores.shape();
  if (shape.size() != 3 || boxes.shape() != Shape{shape[0], shape[2], 4}) {
    invalid(
        "the boxes must be [batch, count, 4] and the scores [batch, classes, count], but are "
        "{} and {}",
        list_text(boxes.shape()), list_text(shape));
  }
  const Suppression rule = suppression_of(interpreter, op);
  const bool is_centred = op.flag("center_point_box");
  const float* corners = boxes.elements<const float>().data();
  const float* row = scores.elements<const float>().data();
  Ints selected;
  for (int64_t batch = 0; batch < shape[0] && scores.count() > 0; ++batch) {
    std::vector<Box> list;
    for (int64_t i = 0; i < shape[2]; ++i, corners += 4) list.emplace_back(corners, is_centred);
    for (int64_t label = 0; label < shape[1]; ++label, row += shape[2]) {
      for (const int64_t box : rule.survivors(list, row)) {
        selected.insert(selected.end(), {batch, label, box});
      }
    }
  }
  return {interpreter.adopt(Tensor::of({std::ssize(selected) / 3, 3}, selected))};
}

}  // namespace

std::vector<InterpretedOp> data_dependent_ops() {
  constexpr auto data_dependent = InterpretedOp::Kind::data_dependent;
  return {
      {"NonZero", non_zero, data_dependent},
      {"Compress", compress, data_dependent},
      {"Unique", unique, data_dependent},
      {"NonMaxSuppression", non_max_suppression, data_dependent},
  };
}

}  // namespace samewise::onnx
