// Carries bands through the lowering of an ONNX model, and widens them where ONNX allows more.
#include "conformance/latitude/latitude.hpp"
#include "conformance/latitude/node_rules.hpp"
#include "conformance/latitude/random_draws.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

// Integer kernels requantise with a multiplier in fixed point, and round their bias to the unit of
// their sums. This share of a step covers both, and leaves 15 in 16 results exact.
constexpr double requantising_error = 1.0 / 32;
// Past this, a rival on one of our nodes says nothing of a runner's formula.
constexpr size_t most_followed_nodes = 64;

// Another formula cancels at other elements than ours, so its errors go with the largest result.
void allow_any_formula(const LoweredNode& own, Expected& e) {
  const double roundings = own.mixes && own.roundings >= 3 ? 64 : 8;
  double error = roundings * Format::of_sum(e.value.dtype()).roundoff();
  // Its steps may be of a 16-bit type too, but a sum in one is not accurate enough to be bounded.
  if (!own.sums) {
    error = std::max(error, std::min(own.roundings, 4) * Format::of(e.value.dtype()).roundoff());
  }
  // A function may work with values near 1.
  const double size = std::max(size_of_terms(e.truth), own.has_function ? 8 / roundings : 0);
  for (size_t i = 0; i < e.truth.size(); ++i) {
    widen_band(e, i, error * std::max(size, finite_size(e.truth[i])));
  }
}

// ONNX names no precision for what lies between two nodes, and optimisers reorder arithmetic. A
// result that needed no rounding stays exact, so that a tie is still a tie.
void allow_other_rounding(const Judge& judge, const Node& step, const Judge::Operands& operands,
                          Expected& e) {
  const sw_dtype dtype = e.value.dtype();
  e = banded(std::move(e));
  const Tensors wide = list_of(operands, [](const Expected* x) {
    return is_wide_float(x->value.dtype()) ? converted(x->value, SW_F64) : x->value;
  });
  const Numbers unrounded =
      numbers_of(dtype == SW_F64 ? converted(e.value, SW_F32) : judge.compute(step, wide)[0]);
  const double error = 2 * Format::of(dtype).roundoff();
  for (size_t i = 0; i < e.truth.size(); ++i) {
    if (unrounded[i] == e.truth[i] && !is_uncertain(e, i)) continue;
    widen_band(e, i, error * finite_size(e.truth[i]));
  }
}

bool holds_powers_of_two(const Tensor& tensor) {
  return std::ranges::all_of(numbers_of(tensor), [](double x) {
    int exponent = 0;
    return std::frexp(x, &exponent) == 0.5;
  });
}

// Whether it is one of ONNX's own ops, and no way to apply its scales can round.
bool scales_exactly(const LoweredNode& own, const Tensor& divisor) {
  for (size_t k = 1; k < own.node.inputs.size(); ++k) {
    const std::optional<Tensor> x = own.operand(k);
    if (x && is_wide_float(x->dtype()) && !holds_powers_of_two(*x)) return false;
  }
  return own.node.domain.empty() && holds_powers_of_two(divisor);
}

class RunnerBounds {
 public:
  RunnerBounds(const Judge& judge, const Case& c) : judge_(judge), model_(judge, c) {
    for (const auto& [name, own] : model_.nodes()) {
      roundings_ += own.roundings;
      has_own_algorithm_ |= rules_of(own.node).has_own_algorithm ||
                            (own.roundings > 1 && own.size > most_followed_nodes);
    }
  }

  Expectation expect() {
    const Case& c = model_.lowering();
    Expectation expectation{propagate(c, std::bind_front(&RunnerBounds::expect_step, this))};
    for (size_t k = 0; k < c.outputs.size(); ++k) {
      widen_result(model_.maker_of(c.outputs[k]), expectation.outputs[k]);
    }
    expectation.has_own_algorithm = has_own_algorithm_ || draws_;
    if (draws_) expectation.sample_test = distribution_test(judge_, c);
    return expectation;
  }

 private:
  static bool widens_results(const LoweredNode* own, sw_dtype dtype) {
    return own != nullptr && ((own->roundings > 1 && is_wide_float(dtype)) ||
                              rules_of(own->node).widen_result != nullptr);
  }

  static void widen_result(const LoweredNode* own, Expected& e) {
    if (!widens_results(own, e.value.dtype())) return;
    e = banded(std::move(e));
    if (own->roundings > 1 && is_wide_float(e.value.dtype())) allow_any_formula(*own, e);
    if (const auto widen = rules_of(own->node).widen_result) widen(*own, e);
  }

  // Notes whether the step's result comes from integers, and whether another node made floats of
  // those.
  void follow_integers(const Node& step, const LoweredNode* own, const Judge::Operands& operands) {
    const LoweredNode* from = nullptr;
    for (const Ref ref : step.inputs) {
      if (!ref.is_source() && dequantised_by_[ref.node] != nullptr)
        from = dequantised_by_[ref.node];
    }
    const bool converts = step.op == SW_OP_DEQUANTIZE ||
                          (step.op == SW_OP_CAST && is_integer(operands[0]->value.dtype()));
    dequantised_by_.push_back(from == nullptr && converts ? own : from);
  }

  // A quotient may be taken by the reciprocal, so near a tie either integer is right. After a
  // DequantizeLinear, the runtime may have made one integer kernel of all that lies between.
  void allow_near_ties(const LoweredNode& own, const Judge::Operands& operands, Expected& x) const {
    const LoweredNode* from = dequantised_by_.back();
    if ((from == nullptr || from == &own) && scales_exactly(own, operands[1]->value)) return;
    const bool requantises = from != nullptr && is_integer(operands[2]->value.dtype());
    const Numbers scales = numbers_of(operands[1]->value);
    const double error = 4 * Format::of_sum(x.value.dtype()).roundoff();
    for (size_t i = 0; i < scales.size(); ++i) {
      const double share = requantises ? requantising_error * finite_size(scales[i]) : 0;
      widen_band(x, i, share + error * finite_size(x.truth[i]));
    }
  }

  Judge::Results expect_step(const Node& step, Judge::Operands operands, bool is_last) {
    const LoweredNode* own = model_.maker_of({static_cast<int>(dequantised_by_.size()), 0});
    follow_integers(step, own, operands);
    const OpRecord& record = record_of(step.op);
    if (record.has(Property::random)) {
      draws_ = true;
      return any_draw(judge_, step, list_of(operands, &Expected::value));
    }
    // A node's own later steps read its results as they were.
    Judge::Results copies(operands.size());
    const auto editable = [&](size_t k) -> Expected& {
      if (operands[k] != &copies[k]) copies[k] = banded(*std::exchange(operands[k], &copies[k]));
      return copies[k];
    };
    for (size_t k = 0; k < operands.size(); ++k) {
      const LoweredNode* maker = model_.maker_of(step.inputs[k]);
      if (maker == own || !widens_results(maker, operands[k]->value.dtype())) continue;
      if (k > 0 && step.inputs[k] == step.inputs[0]) {
        operands[k] = operands[0];
      } else {
        widen_result(maker, editable(k));
      }
    }
    if (own == nullptr) return judge_.expect(step, operands, is_last);
    if (step.op == SW_OP_QUANTIZE) allow_near_ties(*own, operands, editable(0));
    const auto widen_factor = rules_of(own->node).widen_factor;
    if (step.is("activations", SW_ACTIVATIONS_INT8)) {
      has_own_algorithm_ = true;
    } else if ((step.op == SW_OP_MATMUL || step.op == SW_OP_PACKED_MATMUL) &&
               widen_factor != nullptr) {
      has_own_algorithm_ |= widen_factor(*own, editable(0));
    }
    Judge::Results results = judge_.expect(step, operands, is_last);
    const bool rounds = record.has(Property::rounds) || record.onnx.is_approximate;
    const bool is_alone = roundings_ == 1 && (step.info().traits & SW_TRAIT_COMPOSITE) == 0;
    if (rounds && own->roundings == 1 && !is_alone && is_wide_float(results[0].value.dtype())) {
      allow_other_rounding(judge_, step, operands, results[0]);
    }
    return results;
  }

  const Judge& judge_;
  LoweredModel model_;
  int roundings_ = 0;
  bool has_own_algorithm_ = false;
  bool draws_ = false;
  // For each step so far: the ONNX node that made floats of the integers that it comes from.
  std::vector<const LoweredNode*> dequantised_by_;
};

}  // namespace

double size_of_terms(const Numbers& results) {
  Numbers sizes = mapped(results, finite_size);
  if (sizes.empty()) return 0;
  const auto quartile = sizes.begin() + std::ssize(sizes) / 4;
  const double largest = std::ranges::max(sizes);
  std::ranges::nth_element(sizes, quartile);
  return std::min({largest, 1024 * std::max(*quartile, 1.0), size_below_masks(results, 32)});
}

Expectation runner_expectation(const Judge& judge, const Case& c) {
  if (c.onnx_model.empty()) return judge.expect(c);
  Expectation expectation = RunnerBounds(judge, c).expect();
  expectation.judges_typical_error = c.has_random_data;
  return expectation;
}

}  // namespace samewise::conformance
