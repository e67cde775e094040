// Seeded random graphs, in which each op meets the layouts that views and other ops leave.
#include <numeric>
#include <random>

#include "harness.hpp"

namespace samewise::testing {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(int seed) : random_(seed) {
    x_ = trial.input({between(1, 3), between(1, 20), between(1, 9), between(1, 9)});
    for (int i = 0; i < 6; ++i) {
      earlier_.push_back(x_);
      x_ = between(0, 1) == 0 ? moved() : bounded(computed());
      if (between(0, 7) == 0) trial.output(x_);
    }
    trial.output(x_);
  }

  Trial trial;

 private:
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  Ints pair_between(int64_t least, int64_t most) {
    return {between(least, most), between(least, most)};
  }
  // Keeps the numbers small and whole, and so each sum exact.
  static Value bounded(const Value& x) { return clip(x, -40.0, 40.0); }

  Value operand(const Shape& shape) {
    for (const Value& value : earlier_) {
      if (value.shape() == shape && between(0, 1) == 0) return value;
    }
    return between(0, 1) == 0 ? trial.input(shape) : trial.constant(shape);
  }

  Value moved() {
    Shape shape = x_.shape();
    const int64_t axis = between(0, 3);
    const int64_t size = shape[axis];
    Ints axes = {0, 1, 2, 3};
    std::swap(axes[axis], axes[between(0, 3)]);
    switch (between(0, 7)) {
      case 0: return transpose(x_, axes);
      case 1: std::swap(shape[axis], shape[between(0, 3)]); return reshape(x_, shape);
      case 2: return slice(x_, axis, size - 1, (size + 1) / 2, -between(1, 2));
      case 3: return broadcast(slice(x_, axis, between(0, size - 1), 1), shape);
      case 4: return concat({x_, operand(shape)}, axis);
      case 5: return pad(x_, {0, 0, between(0, 2), 0}, {0, between(0, 1), 0, between(0, 2)}, 5);
      case 6: return gather(x_, trial.input(whole_numbers({5}, 1, SW_I32)), axis);
      default:
        shape[axis] = 5;
        return scatter(x_, trial.input(whole_numbers({5}, 2, SW_I64)), operand(shape), axis);
    }
  }

  Value computed() {
    Shape shape = x_.shape();
    const int64_t axis = between(0, 3);
    switch (between(0, 7)) {
      case 0: shape[axis] = 1; return x_ * operand(shape) - operand(x_.shape());
      case 1: return sum(x_, axis == 3 ? Ints{0, 2} : Ints{axis, 3}, true);
      case 2:
        return max_pool(x_, {2, 2},
                        {.layout = axis < 2 ? "NCHW" : "NHWC", .pad_high = pair_between(1, 2)});
      case 3: {
        const Value y = matmul(x_, operand({shape[0], axis == 0 ? 1 : shape[1], shape[3], 7}));
        return y + operand(y.shape());
      }
      case 4: return apply(SW_OP_SORT, {x_}, {{"axis", axis}, {"descending", true}});
      default: return convolved();
    }
  }

  Value convolved() {
    const Shape shape = x_.shape();
    const int64_t groups = between(0, 2) == 0 ? shape[1] : std::gcd(shape[1], between(1, 4));
    const Ints taps = pair_between(1, 3);
    ConvOptions options{.strides = pair_between(1, 3),
                        .dilations = pair_between(1, 2),
                        .pad_low = pair_between(0, 2),
                        .pad_high = pair_between(0, 2),
                        .groups = groups,
                        .flip = between(0, 1) == 0};
    for (int i = 0; i < 2; ++i) {
      const int64_t span = (taps[i] - 1) * options.dilations[i] + 1;
      options.pad_low[i] = std::max(options.pad_low[i], span - shape[2 + i]);
    }
    const int64_t filters = groups * between(1, groups > 4 ? 2 : 9);
    const Value w = operand({filters, shape[1] / groups, taps[0], taps[1]});
    const Value y = conv(x_, w, options);
    Attributes attributes = attributes_of(*y.graph().nodes().back());
    attributes.emplace_back("kernel_size", taps);
    switch (between(0, 3)) {
      case 0: return conv_transpose(bounded(y), w, {shape[2], shape[3]}, options);
      case 1: return apply(SW_OP_CONV_WEIGHT_GRAD, {x_, bounded(y)}, attributes);
      default: return y * operand({filters, 1, 1}) + operand({filters, 1, 1}) + operand(y.shape());
    }
  }

  std::mt19937 random_;
  Value x_;
  Values earlier_;
};

}  // namespace

TEST_CASE("random graphs of views, copies and sums give the reference's values") {
  for (int seed = 0; seed < 300; ++seed) {
    const Trial t = RandomGraph(seed).trial;
    const Numbers actual = t.run(t.compile());
    CAPTURE(seed, notes().steps, notes().implementations);
    CHECK(same(actual, t.expected()));
  }
}

TEST_CASE("an input may have other strides at each run") {
  Trial t;
  const Tensor storage = whole_numbers({64, 64});
  t.output(relu(t.input({20, 30})));
  const Executable executable = t.compile();
  for (const Ints& strides : {Ints{30, 1}, Ints{1, 20}, Ints{-64, 2}, Ints{0, -1}}) {
    t.inputs[0] = Tensor::wrap(SW_F32, {20, 30}, strides, &storage.elements<float>()[2048]);
    CHECK(t.run(executable) == t.expected());
  }
}

TEST_CASE("sixteen axes that cannot be merged are all walked") {
  Trial t;
  Ints reversed(16);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Value x = t.input(Shape(16, 2));
  t.check(sum(transpose(x, reversed) - x, {0, 5, 15}));
}

}  // namespace samewise::testing
