#include "conformance/causes/nearby/observation.hpp"

#include "conformance/causes/nearby/arrange.hpp"

namespace samewise::conformance::nearby {
namespace {

// A band that is wider says too little to tell programs apart.
constexpr double widest_slack = 0.03;

// The upper quartile of the magnitudes that are neither zero nor infinite.
double typical_size(const Numbers& numbers) {
  Numbers sizes;
  for (const double x : numbers) {
    if (std::isfinite(x) && x != 0) sizes.push_back(std::abs(x));
  }
  if (sizes.empty()) return 0;
  const auto quartile = sizes.begin() + (std::ssize(sizes) - 1) * 3 / 4;
  std::ranges::nth_element(sizes, quartile);
  return *quartile;
}

bool is_uniform(const Numbers& numbers) {
  return std::ranges::all_of(numbers, [&](double x) {
    return x == numbers[0] || (std::isnan(x) && std::isnan(numbers[0]));
  });
}

Tensor flat_corner_of(const Tensor& tensor, const Shape& shape) {
  return with_shape(corner_of(with_shape(tensor, {tensor.count()}), {element_count(shape)}), shape);
}

}  // namespace

Slack slack_of(const Expectation& expectation) {
  Slack slack;
  for (const Expected& e : expectation.outputs) {
    Numbers& own = slack.emplace_back(e.low.size());
    const double typical = typical_size(e.truth);
    for (size_t i = 0; i < own.size(); ++i) {
      const double width = (e.high[i] - e.low[i]) / (std::abs(e.truth[i]) + typical);
      const bool means_nothing =
          std::isinf(e.low[i]) && e.low[i] < e.high[i] && std::isinf(e.high[i]);
      own[i] = means_nothing ? 1 : width > 0 ? std::min(width, widest_slack) : 0;
    }
  }
  return slack;
}

double Observation::Output::error(double a, double b) const {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  if (!is_float || !std::isfinite(a) || !std::isfinite(b)) return 1;
  return std::min(1.0, std::abs(a - b) / (std::max(std::abs(a), std::abs(b)) + typical));
}

Observation::Observation(Program program, Tensors outputs, const Slack& slack)
    : program_(std::move(program)), outputs_(std::move(outputs)) {
  const onnx::Definition& definition = program_.definition();
  for (const onnx::Port& port : definition.outputs) truth_.push_back(program_.value(port.name));
  if (truth_.size() != outputs_.size()) does_not_apply();
  for (size_t k = 0; k < outputs_.size(); ++k) {
    const bool is_alike = have_same_type_and_shape(truth_[k], outputs_[k]);
    has_true_shapes_ = has_true_shapes_ && is_alike;
    Output& y = numbers_.emplace_back(
        Output{numbers_of(outputs_[k]), is_alike ? numbers_of(truth_[k]) : Numbers()});
    y.slack = k < slack.size() && slack[k].size() == y.actual.size() && is_alike
                  ? slack[k]
                  : Numbers(y.actual.size());
    y.typical = typical_size(y.actual);
    y.is_float = is_float(outputs_[k].dtype());
  }
  double roundoff = Format::of(SW_F32).roundoff();
  for (const onnx::Node& node : definition.nodes) {
    quantises_ =
        quantises_ || node.op_type.starts_with('Q') || node.op_type.starts_with("DynamicQ");
    for (const std::string& name : node.outputs) {
      const Tensor result = program_.value(name);
      if (result && is_half(result.dtype()))
        roundoff = std::max(roundoff, Format::of(result.dtype()).roundoff());
    }
  }
  const bool is_narrow = roundoff > Format::of(SW_F32).roundoff();
  noise_ = (is_narrow ? 2 : 8) * roundoff;
  tolerance_ = is_narrow ? 8 * roundoff : 3e-5;
}

bool Observation::is_comparable(const Tensors& predicted) const {
  return std::ranges::equal(predicted, outputs_, have_same_type_and_shape);
}

std::vector<Tensors> Observation::predict(const Edit& edit, bool keeps_shape) const {
  const std::vector<Shape> wanted = list_of(outputs_, &Tensor::shape);
  return if_valid([&]() -> std::vector<Tensors> {
    Program edited = program_;
    edit.apply(edited);
    const std::optional<Tensors> results = edited.run(
        [&](const std::vector<Shape>& shapes) { return keeps_shape || shapes == wanted; });
    if (!results) return {};
    if (list_of(*results, &Tensor::shape) == wanted) return {*results};
    std::vector<Tensors> ways(2);
    for (size_t k = 0; k < wanted.size(); ++k) {
      const Tensor& y = results->at(k);
      // Zeros at the end have too many other causes.
      if (y.count() < element_count(wanted[k]) && edit.simplicity > Simplicity::ignored) return {};
      ways[0].push_back(flat_corner_of(y, wanted[k]));
      ways[1].push_back(y.rank() == std::ssize(wanted[k]) ? corner_of(y, wanted[k]) : ways[0][k]);
    }
    return ways;
  });
}

Places Observation::places_of(const Tensors& predicted) const {
  Places places;
  for (size_t k = 0; k < outputs_.size(); ++k) {
    const Output& y = numbers_[k];
    const Numbers guess = numbers_of(predicted[k]);
    std::vector<Follows>& marks = places.emplace_back(guess.size(), Follows::either);
    for (size_t i = 0; i < guess.size(); ++i) {
      if (y.slack[i] >= 1 || y.error(guess[i], y.truth[i]) <= 4 * tolerance_) continue;
      marks[i] = y.error(y.actual[i], guess[i]) < y.error(y.actual[i], y.truth[i]) ? Follows::edit
                                                                                   : Follows::truth;
    }
  }
  return places;
}

Match Observation::match(const Tensors& predicted, const Places* places) const {
  if (!is_comparable(predicted)) return {};
  Match match{true};
  int64_t explained = 0;
  for (size_t k = 0; k < outputs_.size(); ++k) {
    const Output& y = numbers_[k];
    Numbers guess = numbers_of(predicted[k]);
    if (places != nullptr && (*places)[k].size() != y.truth.size()) return {};
    // Of an empty output, only the shape can speak.
    if (guess.empty() && !have_same_type_and_shape(truth_[k], outputs_[k])) {
      match.gap += 1;
      match.support += 4;
    }
    for (size_t i = 0; i < guess.size(); ++i) {
      if (y.slack[i] >= 1) continue;
      const double gap = y.truth.empty() ? 1 : y.error(y.actual[i], y.truth[i]);
      const Follows mark = places != nullptr && !y.truth.empty() ? (*places)[k][i] : Follows::edit;
      if (mark == Follows::truth || (mark == Follows::either && gap <= tolerance_))
        guess[i] = y.truth[i];
      const double residual = y.error(y.actual[i], guess[i]);
      const double departure = y.truth.empty() ? 1 : y.error(guess[i], y.truth[i]);
      if (std::max(gap, departure) <= noise_) continue;
      const double allowed = tolerance_ + y.slack[i];
      match.misses += residual > allowed ? 1 : 0;
      match.unexplained += residual > allowed && gap > allowed ? 1 : 0;
      match.residual += residual;
      match.gap += gap;
      match.departure += departure > 8 * noise_ ? departure : 0;
      if (gap <= noise_ || 8 * residual > gap) continue;
      ++explained;
      match.support += y.is_float ? 4 : 1;
    }
  }
  match.is_exact =
      match.residual <= 1.5 * Format::of(SW_F32).roundoff() * static_cast<double>(explained);
  match.forgiven = quantises_ ? explained / 24 : 0;
  return match;
}

Match Observation::match(const Edit& edit, bool keeps_shape) const {
  Match best;
  for (const Tensors& predicted : predict(edit, keeps_shape)) {
    const Match found = match(predicted, edit.places.get());
    if (!best.is_comparable || found.residual < best.residual) best = found;
  }
  return best;
}

Numbers Observation::errors(const Tensors& predicted) const {
  Numbers errors;
  for (size_t k = 0; k < outputs_.size() && is_comparable(predicted); ++k) {
    const Output& y = numbers_[k];
    const Numbers guess = numbers_of(predicted[k]);
    for (size_t i = 0; i < guess.size(); ++i) {
      const double error = (guess[i] - y.actual[i]) / (std::abs(y.actual[i]) + y.typical);
      errors.push_back(std::isfinite(error) && y.slack[i] < 1 ? error : 0);
    }
  }
  return errors;
}

std::vector<uint8_t> Observation::wrong_in(size_t output) const {
  const Output& y = numbers_[output];
  std::vector<uint8_t> wrong(y.truth.size());
  for (size_t i = 0; i < wrong.size(); ++i)
    wrong[i] = y.error(y.actual[i], y.truth[i]) > tolerance_ + y.slack[i] ? 1 : 0;
  return wrong;
}

bool Observation::is_constant() const {
  bool has_lost_some = false;
  for (size_t k = 0; k < numbers_.size(); ++k) {
    const Output& y = numbers_[k];
    if (y.actual.size() == 1 || !is_uniform(y.actual)) {
      if (!std::ranges::equal(y.actual, y.truth,
                              [&](double a, double b) { return y.error(a, b) <= tolerance_; }))
        return false;
    } else if (!is_uniform(numbers_of(truth_[k]))) {
      has_lost_some = true;
    }
  }
  return has_lost_some;
}

bool Observation::is_reordered() const {
  return std::ranges::all_of(numbers_, [&](const Output& y) {
    const auto sorted = [](Numbers numbers) {
      std::erase_if(numbers, is_nan);
      std::ranges::sort(numbers);
      return numbers;
    };
    return y.is_float &&
           std::ranges::equal(sorted(y.actual), sorted(y.truth),
                              [&](double a, double b) { return y.error(a, b) <= tolerance_; });
  });
}

}  // namespace samewise::conformance::nearby
