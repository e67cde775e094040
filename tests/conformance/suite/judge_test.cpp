#include "conformance/judge/judge.hpp"

#include <catch2/catch_test_macros.hpp>

#include "conformance/cases/data.hpp"

namespace samewise::conformance {
namespace {

using Fault = Judgement::Fault;
constexpr double u32 = 0x1p-24;

Tensor vector_of(const Numbers& x, sw_dtype dtype = SW_F32) {
  return tensor_of(dtype, {std::ssize(x)}, x);
}

Judgement judged(const Case& c, const Numbers& y, sw_allow allow = 0) {
  const Expectation expectation = Judge(Context(), allow).expect(c);
  const Tensor& like = expectation.outputs[0].value;
  return compare(expectation, {tensor_of(like.dtype(), like.shape(), y)});
}

bool accepts(const Case& c, const Numbers& y, sw_allow allow = 0) {
  return judged(c, y, allow).passed();
}

Case unary(sw_op op, double x, sw_dtype dtype = SW_F32, const Attributes& attributes = {}) {
  return Case::of({op, {}, attributes}, {vector_of({x}, dtype)});
}

Case sum_of(const Numbers& x, sw_dtype dtype = SW_F32) {
  return Case::of(
      {SW_OP_REDUCE, {}, {{"reduction", SW_REDUCE_SUM}, {"axes", Ints{0}}, {"result_type", dtype}}},
      {vector_of(x, dtype)});
}

Case dot(const Numbers& a, const Numbers& b, sw_dtype dtype = SW_F32) {
  return Case::of(
      {SW_OP_MATMUL, {}, {{"result_type", dtype}}},
      {tensor_of(dtype, {1, std::ssize(a)}, a), tensor_of(dtype, {std::ssize(b), 1}, b)});
}

Case layer_norm_of(const Numbers& x) {
  return Case::of({SW_OP_LAYER_NORM, {}, {{"axis", 0}, {"epsilon", 1e-5}}},
                  {vector_of(x), vector_of(Numbers(x.size(), 1)), vector_of(Numbers(x.size(), 0))});
}

}  // namespace

TEST_CASE("formats round as the encoder does") {
  Random random(0, "formats");
  for (const sw_dtype dtype : {SW_F16, SW_BF16, SW_F32, SW_F8E5M2}) {
    const Format f = Format::of(dtype);
    for (int i = 0; i < 2000; ++i) {
      const double base =
          random.sign() * std::exp2(random.uniform(f.min_exponent - 30, 3 - f.min_exponent));
      const double x = i % 2 == 0 ? base : f.down(base) + f.spacing(base) / 2;
      REQUIRE(f.nearest(x) == Tensor::from_doubles(dtype, {}, {x}).to_doubles()[0]);
      REQUIRE((f.down(x) <= x && x <= f.up(x)));
    }
  }
}

TEST_CASE("an exact op has to give the reference's bits") {
  CHECK(judged(unary(SW_OP_SQRT, 4), {2}).verdict == Verdict::exact);
  CHECK_FALSE(accepts(unary(SW_OP_SQRT, 4), {2 + 4 * u32}));
  CHECK(accepts(unary(SW_OP_SQRT, -1), {-not_a_number}));
  CHECK_FALSE(accepts(unary(SW_OP_NEG, 0), {0.0}));
  CHECK(accepts(unary(SW_OP_RELU, -1), {-0.0}));
  CHECK_FALSE(accepts(unary(SW_OP_ABS, 0x1p-140), {0}));
}

TEST_CASE("outputs of the wrong shape, type or number are drift") {
  const Expectation expectation = Judge(Context()).expect(unary(SW_OP_ABS, 1));
  for (const Tensors& outputs : {Tensors{}, {vector_of({1, 1})}, {vector_of({1}, SW_F64)}}) {
    CHECK(compare(expectation, outputs).fault == Fault::form);
  }
}

TEST_CASE("a function may be 4 ULP off, or 1 in a 16-bit type") {
  for (const sw_dtype dtype : {SW_F32, SW_F64, SW_F16, SW_BF16}) {
    const double step = Format::of(dtype).spacing(9);
    const double allowed = is_half(dtype) ? 1 : 4;
    const Case nine = Case::of({SW_OP_POW, {}}, {vector_of({3}, dtype), vector_of({2}, dtype)});
    for (const double sign : {1, -1}) {
      CHECK(judged(nine, {9 + sign * allowed * step}).verdict == Verdict::within_bound);
      CHECK(judged(nine, {9 + sign * (allowed + 1) * step}).verdict == Verdict::drift);
    }
  }
}

TEST_CASE("a function is exact at infinities and NaN, and has floors where it says so") {
  CHECK(accepts(unary(SW_OP_TANH, infinity), {1}));
  CHECK_FALSE(accepts(unary(SW_OP_TANH, infinity), {1 - u32}));
  CHECK_FALSE(accepts(unary(SW_OP_ERF, not_a_number), {1}));
  CHECK_FALSE(accepts(unary(SW_OP_SILU, -infinity), {0.0}));
  CHECK(accepts(unary(SW_OP_EXP, -90), {0}));
  CHECK_FALSE(accepts(unary(SW_OP_EXP, -87), {0}));
  const Case tail = unary(SW_OP_GELU, -8, SW_F32, {{"form", SW_GELU_ERF}});
  CHECK(accepts(tail, {-31 * u32}));
  CHECK_FALSE(accepts(tail, {-33 * u32}));
}

TEST_CASE("infinity counts as the value after the largest finite one") {
  const double top = highest(SW_F32);
  const auto itself = [](double x) {
    return Case::of({SW_OP_POW, {}}, {vector_of({x}), vector_of({1})});
  };
  CHECK(accepts(itself(top - 3 * 0x1p104), {infinity}));
  CHECK_FALSE(accepts(itself(top - 4 * 0x1p104), {infinity}));
  CHECK_FALSE(accepts(unary(SW_OP_EXP, 100), {top}));
}

TEST_CASE("a sum's bound is the count of its terms times their magnitudes") {
  const double x = 1 + 2 * u32;
  const double bound = (2 + 4) * u32 * 2 * x;
  CHECK(accepts(sum_of({x, -x}), {0.99 * bound}));
  CHECK_FALSE(accepts(sum_of({x, -x}), {1.01 * bound}));
  CHECK_FALSE(accepts(sum_of({1, not_a_number}), {1}));
  CHECK(accepts(sum_of({3e38, 3e38, -3e38}), {infinity}));
  CHECK_FALSE(accepts(sum_of({1e38, 1e38, -1e38}), {infinity}));
}

TEST_CASE("a long reduction is bounded as if it were blocked, and a contraction is not") {
  Numbers terms(1 << 16, 1 + 2 * u32);
  const double total = 65536 * terms[0];
  CHECK(accepts(sum_of(terms), {total * (1 + 4100 * u32)}));
  CHECK_FALSE(accepts(sum_of(terms), {total * (1 + 4130 * u32)}));
  CHECK(accepts(dot(terms, Numbers(terms.size(), 1)), {total * (1 + 65000 * u32)}));
}

TEST_CASE("sums that no order can round have to be exact") {
  CHECK_FALSE(accepts(sum_of(Numbers(4000, 100)), {400000.03125}));
  CHECK(accepts(dot({256, 256}, {256, -255}, SW_F16), {256}));
  CHECK_FALSE(accepts(dot({256, 256}, {256, -255}, SW_F16), {infinity}));
}

TEST_CASE("zeros do not widen the bound of a sparse product") {
  Numbers one_hot(4096);
  one_hot[7] = 1 + 2 * u32;
  CHECK_FALSE(accepts(dot(one_hot, Numbers(4096, 1 + 2 * u32)), {1 + 16 * u32}));
}

TEST_CASE("subnormal operands of a sum may count as zero, unless they are f16") {
  CHECK(accepts(dot({0x1p-130}, {0x1p100}), {0}));
  CHECK_FALSE(accepts(dot({0x1p-20}, {1024}, SW_F16), {0}));
}

TEST_CASE("each looser mode has its own bound") {
  const Case product = dot({2049}, {1});
  CHECK_FALSE(accepts(product, {2048}));
  CHECK(accepts(product, {2048}, SW_ALLOW_TF32));
  CHECK_FALSE(accepts(product, {2040}, SW_ALLOW_TF32));
  CHECK(accepts(product, {2040}, SW_ALLOW_BF16));
  CHECK_FALSE(accepts(product, {2000}, SW_ALLOW_BF16));
  CHECK_FALSE(accepts(product, {2048}, SW_ALLOW_TRANSFORMS | SW_ALLOW_NONDETERMINISTIC));
}

TEST_CASE("a block of activations may lose half a step of 8 bits, but only where that is allowed") {
  // Only the second term of each of two blocks has a weight. The blocks' steps are 1 and 1 / 127.
  const auto product = [](int64_t activations) {
    return Case::of(
        {SW_OP_PACKED_MATMUL, {}, {{"bits", 8}, {"activations", activations}}},
        {tensor_of(SW_F32, {1, 4}, {127, 2.5, 1, 0}), tensor_of(SW_U8, {1, 2, 2}, {0, 1, 0, 1}),
         tensor_of(SW_F32, {1, 2}, {1, 1}), tensor_of(SW_U8, {1, 2}, {0, 0})});
  };
  CHECK(accepts(product(SW_ACTIVATIONS_AS_GIVEN), {2.5}));
  CHECK_FALSE(accepts(product(SW_ACTIVATIONS_AS_GIVEN), {2.5001}));
  CHECK(accepts(product(SW_ACTIVATIONS_AS_GIVEN), {2}, SW_ALLOW_INT8));
  CHECK(accepts(product(SW_ACTIVATIONS_INT8), {3}));
  CHECK_FALSE(accepts(product(SW_ACTIVATIONS_INT8), {3.03}));
}

TEST_CASE("errors that are each in bounds may still be too large, or lean, on random data") {
  constexpr int64_t rows = 400;
  constexpr int64_t terms = 1024;
  Random random(0, "typical");
  const Tensor x = uniformly(1, 2)(SW_F32, {rows, terms}, 0, random);
  Case c = Case::of(sum_of({}).nodes[0].with({"axes", Ints{1}}), {x});
  c.has_random_data = true;
  const Numbers truth = Judge(Context()).expect(c).outputs[0].truth;
  const auto off_by = [&](double lean, double scatter) {
    return mapped(truth,
                  [&](double y) { return y * (1 + (lean + scatter * random.sign()) * u32); });
  };
  CHECK(judged(c, off_by(0, 20)).fault == Fault::none);
  CHECK(judged(c, off_by(0, 32)).fault == Fault::typical_error);
  CHECK(judged(c, off_by(-22, 0)).fault == Fault::bias);
  c.has_random_data = false;
  CHECK(accepts(c, off_by(-22, 32)));
}

TEST_CASE("a product of 16-bit floats may lean toward zero, as far as truncation explains") {
  constexpr int64_t terms = 1024;
  Random random(0, "truncation");
  const auto fault_of = [&](sw_dtype dtype, double lean) {
    Case c = Case::of({SW_OP_MATMUL, {}, {{"result_type", SW_F32}}},
                      {uniformly(1, 2)(dtype, {20, terms}, 0, random),
                       uniformly(1, 2)(dtype, {terms, 20}, 1, random)});
    c.has_random_data = true;
    const Numbers truth = Judge(Context()).expect(c).outputs[0].truth;
    return judged(c, mapped(truth, [&](double y) { return y * (1 + lean * terms * u32); })).fault;
  };
  CHECK(fault_of(SW_F16, -0.3) == Fault::none);
  CHECK(fault_of(SW_F16, -0.4) == Fault::typical_error);
  CHECK(fault_of(SW_F16, 0.05) == Fault::typical_error);
  CHECK(fault_of(SW_F32, -0.05) == Fault::typical_error);
}

TEST_CASE("norms admit two passes but not one") {
  CHECK(accepts(layer_norm_of({4096, 4097}), {-1.001, 1.001}));
  CHECK_FALSE(accepts(layer_norm_of({4096, 4097}), {-1.02, 1.02}));
  const double z = 1 / std::sqrt(1 + 1e-5);
  CHECK(accepts(layer_norm_of({-1, 1}), {-z, z + 16 * u32}));
  CHECK_FALSE(accepts(layer_norm_of({-1, 1}), {-z, z + 40 * u32}));
}

TEST_CASE("softmax is bounded relative to each result") {
  const Case c = Case::of({SW_OP_SOFTMAX, {}, {{"axis", 0}}}, {vector_of({0, -20})});
  const double small = std::exp(-20);
  CHECK(accepts(c, {1, small * (1 + 95 * u32)}));
  CHECK_FALSE(accepts(c, {1, small * (1 + 110 * u32)}));
}

TEST_CASE("what one node is allowed carries through to the next") {
  Case c = unary(SW_OP_EXP, 0);
  c.outputs = {c.add(SW_OP_SUB, {c.outputs[0], c.input(vector_of({1}))})};
  CHECK(accepts(c, {8 * u32}));
  CHECK_FALSE(accepts(c, {12 * u32}));
  c.outputs = {c.add(SW_OP_SIGN, c.outputs)};
  CHECK((accepts(c, {-1}) && accepts(c, {0}) && accepts(c, {1})));

  Case far = unary(SW_OP_EXP, 1);
  far.outputs = {far.add(SW_OP_ROUND, far.outputs, {{"rounding", SW_ROUND_FLOOR}})};
  CHECK((accepts(far, {2}) && !accepts(far, {3})));
}

TEST_CASE("exact nodes may not be contracted, but a sum may absorb a bias") {
  Case c = Case::of({SW_OP_MUL, {}}, {vector_of({4097}), vector_of({4097})});
  c.outputs = {c.add(SW_OP_SUB, {c.outputs[0], c.input(vector_of({16785408}))})};
  CHECK((accepts(c, {0}) && !accepts(c, {1})));

  Case fused = dot({2048, 1}, {1, 1}, SW_F16);
  fused.outputs = {
      fused.add(SW_OP_SUB, {fused.outputs[0], fused.input(tensor_of(SW_F16, {1, 1}, {2048}))})};
  CHECK((accepts(fused, {0}) && accepts(fused, {1}) && !accepts(fused, {5})));
}

TEST_CASE("a sum that absorbs a scale may overflow where its scaled terms do") {
  const auto scaled = [](double factor) {
    Case c = dot({1e20, -1e20}, {1, 1});
    c.outputs = {c.add(SW_OP_MUL, {c.outputs[0], c.input(tensor_of(SW_F32, {1, 1}, {factor}))})};
    return c;
  };
  CHECK(accepts(scaled(1e20), {not_a_number}));
  CHECK_FALSE(accepts(scaled(1e17), {not_a_number}));
}

TEST_CASE("a zero of either sign stays so, and a NaN that must pass is still asked for") {
  Case c = unary(SW_OP_RELU, -1);
  c.outputs = {
      c.add(SW_OP_DIV, {c.input(vector_of({1})), c.outputs[0]}, {{"division", SW_DIVISION_TRUE}})};
  CHECK((accepts(c, {infinity}) && accepts(c, {-infinity})));

  Case fused = dot({not_a_number, 0.3}, {1, 0.7});
  fused.outputs = {fused.add(SW_OP_RELU, fused.outputs)};
  CHECK((accepts(fused, {not_a_number}) && !accepts(fused, {0})));
}

TEST_CASE("the screen of a sweep agrees with the bands") {
  const Judge judge{Context()};
  for (const double x : {0.0, 1.0, -87.5, -100.0, 88.72283, infinity, -infinity}) {
    const Case c = unary(SW_OP_EXP, x);
    for (int64_t steps = -7; steps <= 7; ++steps) {
      const Tensor y = tensor_of_words(SW_F32, {1}, {words_of(judge.compute(c)[0])[0] + steps});
      CAPTURE(x, steps);
      CHECK(screen(judge, c, {y}).has_value() == compare(judge.expect(c), {y}).passed());
    }
  }
}

}  // namespace samewise::conformance
