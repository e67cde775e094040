// Bounds of lstm and gru. The error of each step's sums, gates and products is carried into the
// next. A gate's two products and its biases may be summed in any order.
#include "conformance/judge/bounds.hpp"

namespace samewise::conformance {
namespace {

// A number that a subject computes lies within `radius` of `centre`.
struct Estimate {
  double centre = 0;
  double radius = 0;

  double size() const { return std::abs(centre) + radius; }
};
using Estimates = std::vector<Estimate>;

Estimate estimate_at(const Ball& ball, int64_t i) { return {ball.centre[i], ball.radius_at(i)}; }

// A sum, before its roundings are counted.
struct PartialSum {
  Estimate value;
  double magnitude = 0;
  double terms = 0;

  void add(const Estimate& a, const Estimate& b = {1}, double relative_error = 0) {
    const double size = a.size() * b.size();
    value.centre += a.centre * b.centre;
    value.radius += a.radius * b.size() + std::abs(a.centre) * b.radius + relative_error * size;
    magnitude += size;
    ++terms;
  }
};

struct RecurrenceBound {
  const JudgedNode& judged;
  bool is_lstm;
  std::vector<Ball> in = balls_of(judged);
  sw_dtype sum_type = judged.dtypes[0] == SW_F64 ? SW_F64 : SW_F32;
  Format format = Format::of(sum_type);
  double narrowing = narrowing_error(judged.judge.allow(), sum_type);
  size_t states = judged.shapes.size() - 1;
  int64_t width = judged.shapes[0][2];

  Judge::Results expect() const {
    std::vector<Numbers> truth = judged.in_f64(list_of(in, &Ball::centre));
    std::vector<Numbers> radii = truth;
    for (int64_t b = 0; b < judged.shapes[0][1]; ++b) follow_sequence(b, radii);
    // An infinite weight times a state near 0 may be NaN in one order of summation alone.
    const bool is_unbounded = std::ranges::any_of(in[states + 2].centre, is_infinite);
    Judge::Results results;
    for (size_t i = 0; i < truth.size(); ++i) {
      Expected result = around(judged.dtypes[0], judged.shapes[i], std::move(truth[i]), radii[i]);
      result.terms = 1;
      results.push_back(is_unbounded ? anything_like(result.value) : std::move(result));
    }
    return results;
  }

  void follow_sequence(int64_t b, std::vector<Numbers>& radii) const {
    const Shape shape = judged.value(0).shape();
    const auto row = [](const Ball& ball, int64_t index, int64_t length) {
      Estimates numbers;
      for (int64_t k = 0; k < length; ++k) numbers.push_back(estimate_at(ball, index * length + k));
      return numbers;
    };
    const auto note = [&](const Estimates& numbers, Numbers& all, int64_t index) {
      std::ranges::transform(numbers, all.begin() + index * width, &Estimate::radius);
    };
    std::vector<Estimates> state;
    for (size_t i = 1; i <= states; ++i) state.push_back(row(in[i], b, width));
    for (int64_t trip = 0; trip < shape[0]; ++trip) {
      const int64_t t = judged.node.integer("reverse") != 0 ? shape[0] - 1 - trip : trip;
      const Estimates x = row(in[0], t * shape[1] + b, shape[2]);
      is_lstm ? lstm_step(x, state[0], state[1]) : gru_step(x, state[0]);
      note(state[0], radii[0], t * shape[1] + b);
    }
    for (size_t i = 0; i < states; ++i) note(state[i], radii[i + 1], b);
  }

  // Adds a row of the weights in that operand, times the vector. Subnormals may count as zero.
  void add_product(PartialSum& sum, size_t operand, int64_t row, const Estimates& vector) const {
    const auto flushable = [&](Estimate x) {
      if (std::abs(x.centre) - x.radius < format.tiny())
        x.radius += std::min(x.size(), format.tiny());
      return x;
    };
    for (int64_t k = 0; k < std::ssize(vector); ++k) {
      sum.add(flushable(estimate_at(in[operand], row * std::ssize(vector) + k)),
              flushable(vector[k]), narrowing);
    }
  }

  Estimate with_roundings(const PartialSum& sum) const {
    if (!(sum.magnitude <= format.max)) return {sum.value.centre, infinity};
    const double roundings = (sum.terms + 4) * format.roundoff();
    return {sum.value.centre, sum.value.radius + roundings * (1 + roundings) * sum.magnitude +
                                  (sum.terms + 1) * format.tiny()};
  }

  Estimate product(const Estimate& a, const Estimate& b) const {
    PartialSum sum;
    sum.add(a, b, format.roundoff());
    return {sum.value.centre, sum.value.radius + format.tiny()};
  }

  // Both functions are steepest at 0.
  Estimate activation(sw_op op, const Estimate& x) const {
    const bool is_tanh = op == SW_OP_TANH;
    const double y = is_tanh ? std::tanh(x.centre) : 1 / (1 + std::exp(-x.centre));
    const double nearest = std::max(std::abs(x.centre) - x.radius, 0.0);
    const double root = is_tanh ? 1 / std::cosh(nearest) : 0.5 / std::cosh(nearest / 2);
    const Estimate moved{y, root * root * x.radius};
    if (!std::isfinite(moved.radius)) return {y, infinity};
    return {y, moved.radius + function_error(*sw_op_by_id(op), sum_type, x.size(), moved.size()) +
                   format.tiny()};
  }

  void lstm_step(const Estimates& x, Estimates& h, Estimates& c) const {
    const Estimates old = h;
    const auto gate = [&](int64_t index, int64_t k) {
      PartialSum sum;
      add_product(sum, 3, index * width + k, x);
      add_product(sum, 4, index * width + k, old);
      sum.add(estimate_at(in[5], index * width + k));
      return activation(index == 2 ? SW_OP_TANH : SW_OP_SIGMOID, with_roundings(sum));
    };
    for (int64_t k = 0; k < width; ++k) {
      PartialSum cell;
      cell.add(gate(1, k), c[k]);
      cell.add(gate(0, k), gate(2, k));
      c[k] = with_roundings(cell);
      h[k] = product(gate(3, k), activation(SW_OP_TANH, c[k]));
    }
  }

  void gru_step(const Estimates& x, Estimates& h) const {
    const Estimates old = h;
    const auto with_input = [&](PartialSum sum, int64_t row) {
      add_product(sum, 2, row, x);
      sum.add(estimate_at(in[4], row));
      return with_roundings(sum);
    };
    const auto own = [&](int64_t row, const Estimates& from) {
      PartialSum sum;
      add_product(sum, 3, row, from);
      sum.add(estimate_at(in[5], row));
      return sum;
    };
    const auto gate = [&](int64_t row) {
      return activation(SW_OP_SIGMOID, with_input(own(row, old), row));
    };
    Estimates reset;
    Estimates reset_h;
    for (int64_t k = 0; k < width; ++k)
      reset_h.push_back(product(reset.emplace_back(gate(k)), old[k]));
    const bool is_linear_first = judged.node.integer("linear_before_reset") != 0;
    for (int64_t k = 0; k < width; ++k) {
      const int64_t row = 2 * width + k;
      PartialSum recurrent_part = is_linear_first ? PartialSum() : own(row, reset_h);
      if (is_linear_first) recurrent_part.add(reset[k], with_roundings(own(row, old)));
      const Estimate n = activation(SW_OP_TANH, with_input(recurrent_part, row));
      const Estimate z = gate(width + k);
      // The roundings cover n + z (h - n) too.
      h[k] = {(1 - z.centre) * n.centre + z.centre * old[k].centre,
              (1 - z.centre) * n.radius + z.centre * old[k].radius +
                  z.radius * (std::abs(old[k].centre - n.centre) + n.radius + old[k].radius) +
                  4 * format.roundoff() * (n.size() + old[k].size()) + 2 * format.tiny()};
    }
  }
};

}  // namespace

Judge::Results lstm_bound(const JudgedNode& judged) {
  return RecurrenceBound{judged, true}.expect();
}
Judge::Results gru_bound(const JudgedNode& judged) {
  return RecurrenceBound{judged, false}.expect();
}

}  // namespace samewise::conformance
