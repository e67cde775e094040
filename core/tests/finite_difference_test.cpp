// Every differentiable op, on the reference.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>
#include <samewise/cpp/executable.hpp>

#include "gradient_cases.hpp"

namespace samewise::testing {
namespace {

using Numbers = std::vector<double>;

// The numbers are at least (high - low) / (2 count) apart, so no step crosses a tie.
Tensor drawn(const Spread& spread, std::mt19937& random) {
  if (!spread.numbers.empty()) return Tensor::of(spread.shape, spread.numbers);
  Numbers numbers(element_count(spread.shape));
  const double gap = (spread.high - spread.low) / static_cast<double>(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double place = static_cast<double>(i) + 0.25 + static_cast<double>(random()) * 0x1p-33;
    numbers[i] = spread.low + gap * place;
    std::swap(numbers[i], numbers[random() % (i + 1)]);
  }
  return Tensor::of(spread.shape, numbers);
}

// A case as a graph. Its results are weighted, so that each element's gradient counts apart.
class Probe {
 public:
  Probe(const GradientCase& c, sw_dtype dtype, sw_dtype numbers_from) {
    for (const Spread& spread : c.inputs) {
      inputs_.push_back(graph_.input("", dtype, spread.shape));
      point_.push_back(converted(converted(drawn(spread, random_), numbers_from), dtype));
    }
    for (const Value& result : c.apply(inputs_)) {
      if (is_float(result.dtype())) results_.push_back(result);
    }
  }

  // From now on the results are the gradients of what they were.
  void differentiate() { results_ = grad(results_, weights(), inputs_); }

  std::vector<Numbers> results() const {
    for (const Value& result : results_) graph_.output("", result);
    std::vector<Numbers> all;
    for (const Tensor& result : compiled().run(Stream(1), point_))
      all.push_back(result.to_doubles());
    return all;
  }

  // The largest difference between the gradient and central differences, over 1 + its size.
  double distance_from_differences() {
    const Values seeds = weights();
    for (const Value& gradient : grad(results_, seeds, inputs_)) graph_.output("", gradient);
    Value total = full(graph_, SW_F64, {}, 0);
    for (size_t i = 0; i < seeds.size(); ++i) {
      // The first element of an exclusive running maximum is -inf.
      const Value term = select(abs(results_[i]) < INFINITY, results_[i] * seeds[i], 0);
      total = total + sum(term, all_axes(term));
    }
    graph_.output("", total);
    const Executable executable = compiled();
    const Stream stream(1);
    const auto value = [&] { return executable.run(stream, point_).back().to_doubles()[0]; };
    const Tensors gradients = executable.run(stream, point_);
    constexpr double step = 0x1p-18;
    double worst = 0;
    for (size_t k = 0; k < point_.size(); ++k) {
      const Numbers gradient = gradients[k].to_doubles();
      for (size_t i = 0; i < gradient.size(); ++i) {
        double& x = point_[k].elements<double>()[i];
        const double centre = std::exchange(x, x + step);
        const double above = value();
        x = centre - step;
        const double slope = (above - value()) / (2 * step);
        x = centre;
        const double distance = std::abs(gradient[i] - slope) / (1 + std::abs(slope));
        if (std::isnan(distance)) return distance;
        worst = std::max(worst, distance);
      }
    }
    return worst;
  }

 private:
  static Tensor converted(const Tensor& x, sw_dtype to) {
    return Tensor::from_doubles(to, x.shape(), x.to_doubles());
  }

  Executable compiled() const {
    static const Context context;
    return {context, graph_, {.devices = {context.open("reference")}}};
  }

  // Eighths, which every float type holds.
  Values weights() {
    Values all;
    for (const Value& result : results_) {
      Numbers numbers(element_count(result.shape()));
      for (double& number : numbers) number = (static_cast<double>(random_() % 16) - 7.5) / 4;
      all.push_back(graph_.constant(Tensor::from_doubles(result.dtype(), result.shape(), numbers)));
    }
    return all;
  }

  std::mt19937 random_{1};  // NOLINT(cert-msc51-cpp,cert-msc32-c): the test repeats.
  Graph graph_;
  Values inputs_;
  Values results_;
  Tensors point_;
};

}  // namespace

// Later ops need none: tests/robustness checks every op's gradient on the suite's cases.
TEST_CASE("exactly the differentiable ops of the first op set have a case") {
  const std::vector<GradientCase> cases = gradient_cases();
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    if (info->since > 1) continue;
    CAPTURE(info->name);
    CHECK((std::ranges::count(cases, info->op, &GradientCase::op) > 0) ==
          ((info->traits & SW_TRAIT_DIFFERENTIABLE) != 0));
  }
}

// With a step h, a central difference is off by about h^2 f''' / 6 + EPS |f| / h, or 1e-9 here.
TEST_CASE("first and second gradients agree with finite differences in f64") {
  int index = 0;
  for (const GradientCase& c : gradient_cases()) {
    for (const int order : {1, 2}) {
      CAPTURE(sw_op_by_id(c.op)->name, index, order);
      Probe probe(c, SW_F64, SW_F64);
      if (order == 2) probe.differentiate();
      CHECK(probe.distance_from_differences() < 1e-7);
    }
    ++index;
  }
}

TEST_CASE("gradients in narrower types are those of f64, to a few roundings of the largest") {
  for (const GradientCase& c : gradient_cases()) {
    for (const auto& [dtype, roundoff] :
         {std::pair<sw_dtype, double>{SW_F32, 0x1p-24}, {SW_F16, 0x1p-11}, {SW_BF16, 0x1p-8}}) {
      CAPTURE(sw_op_by_id(c.op)->name, dtype_name(dtype));
      Probe narrow(c, dtype, dtype);
      Probe wide(c, SW_F64, dtype);
      narrow.differentiate();
      wide.differentiate();
      const std::vector<Numbers> got = narrow.results();
      const std::vector<Numbers> want = wide.results();
      for (size_t k = 0; k < want.size(); ++k) {
        double largest = 1;
        for (const double x : want[k]) largest = std::max(largest, std::abs(x));
        CHECK(std::ranges::equal(got[k], want[k], [&](double a, double b) {
          return std::abs(a - b) <= 16 * roundoff * largest;
        }));
      }
    }
  }
}

}  // namespace samewise::testing
