#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <samewise/nn.hpp>

namespace nn_test {

using namespace samewise;
using Catch::Matchers::ContainsSubstring;
using Doubles = std::vector<double>;

inline Tensor f64(const Shape& shape, const Doubles& numbers) {
  return Tensor::from_doubles(SW_F64, shape, numbers);
}

inline Tensor noise(const Shape& shape, uint64_t seed = 1, sw_dtype dtype = SW_F64) {
  return nn::detail::initial_tensor(nn::init::uniform(-1, 1), dtype, shape, seed << 32U);
}

// The largest difference. It is NaN if any element is.
inline double gap(const Tensor& a, const Doubles& expected) {
  const Doubles found = a.to_doubles();
  REQUIRE(found.size() == expected.size());
  double largest = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const double difference = std::abs(found[i] - expected[i]);
    if (difference > largest || std::isnan(difference)) largest = difference;
  }
  return largest;
}

inline double gap(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  return gap(a, b.to_doubles());
}

inline Value total(const Value& x) { return sum(x, all_axes(x)); }

struct OnReference {
  Context context;
  nn::Options options{.devices = {context.open("reference")}};
  nn::Weights weights;

  Tensors predict(const nn::Model& model, const Tensors& inputs) const {
    return nn::Predictor(context, weights, model, options)(inputs);
  }
};

}  // namespace nn_test
