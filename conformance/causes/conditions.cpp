#include "conformance/causes/conditions.hpp"

#include "conformance/causes/edits.hpp"
#include "conformance/causes/onnx_edits.hpp"
#include "conformance/causes/onnx_program.hpp"

namespace samewise::conformance {
namespace {

using Marks = std::vector<uint8_t>;

// Whether the test holds at every wrong element, though not at all elements.
template <class Test>
bool only_wrong_where(const Marks& wrong, Test test) {
  bool some_fail_it = false;
  for (size_t i = 0; i < wrong.size(); ++i) {
    if (wrong[i] != 0 && !test(i)) return false;
    some_fail_it = some_fail_it || !test(i);
  }
  return some_fail_it;
}

Marks inverted(Marks marks) {
  for (uint8_t& mark : marks) mark ^= 1U;
  return marks;
}

std::optional<Region> region_of(const Node& node, const Shape& shape, const Marks& wrong) {
  if (std::ranges::count(wrong, 1) < 3) return std::nullopt;
  const char* name = node.has("layout") ? "layout" : "data_layout";
  if (node.has("strides") && node.text(name).size() == shape.size()) {
    const std::string& layout = node.text(name);
    const auto is_at_border = [&](size_t i) {
      const Ints place = coordinates(shape, static_cast<int64_t>(i));
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const bool is_spatial = layout[axis] != 'N' && layout[axis] != 'C';
        if (is_spatial && (place[axis] == 0 || place[axis] == shape[axis] - 1)) return true;
      }
      return false;
    };
    if (only_wrong_where(wrong, is_at_border)) return Region{Region::border};
  }
  const auto first = std::ranges::find(wrong, 1) - wrong.begin();
  if (first >= 8 && std::ranges::count(wrong, 1) * 2 > std::ssize(wrong) - first) {
    return Region{Region::onward, first};
  }
  const bool is_partial = std::ranges::count(wrong, 0) != 0;
  return is_partial ? region_between(shape, wrong, inverted(wrong)) : std::nullopt;
}

void describe_inputs(sw_dtype dtype, const Numbers& x, const Marks& wrong, ErrorPattern& pattern) {
  if (std::ranges::count(wrong, 1) < 6) return;
  double least = infinity;
  double most = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    if (wrong[i] == 0) continue;
    least = std::fmin(least, std::abs(x[i]));
    most = std::fmax(most, std::abs(x[i]));
  }
  const auto holds_for_many = [&](auto test) {
    return static_cast<double>(std::ranges::count_if(x, test)) / static_cast<double>(x.size()) >
           0.4;
  };
  if (only_wrong_where(wrong, [&](size_t i) { return x[i] < 0; })) {
    pattern.inputs = ErrorPattern::negative;
  } else if (only_wrong_where(wrong, [&](size_t i) { return x[i] > 0; })) {
    pattern.inputs = ErrorPattern::positive;
  } else if (holds_for_many([&](double a) { return std::abs(a) < least; })) {
    pattern.inputs = ErrorPattern::at_least;
    pattern.input_limit = number_text(dtype, least);
  } else if (holds_for_many([&](double a) { return std::abs(a) > most; })) {
    pattern.inputs = ErrorPattern::at_most;
    pattern.input_limit = number_text(dtype, most);
  }
}

Numbers truth_of(const Expected& e) { return e.is_exact() ? numbers_of(e.value) : e.truth; }

// The first operand of an elementwise case. Empty for any other.
Numbers elementwise_input(const Case& c, const Tensor& actual) {
  const bool maps = is_one_elementwise_node(c) && !c.sources.empty() &&
                    c.sources[0].tensor.shape() == actual.shape();
  return maps ? numbers_of(c.sources[0].tensor) : Numbers{};
}

void describe_values(const Expected& e, const Numbers& y, const Marks& wrong,
                     ErrorPattern& pattern) {
  if (std::ranges::count(wrong, 1) <= 2) return;
  const Numbers truth = truth_of(e);
  const auto first = static_cast<size_t>(std::ranges::find(wrong, 1) - wrong.begin());
  const double ratio = y[first] / truth[first];
  bool is_constant = true;
  bool is_scaled = std::abs(ratio - 1) > 0.01;
  for (size_t i = 0; i < y.size(); ++i) {
    if (wrong[i] == 0) continue;
    is_constant = is_constant && (y[i] == y[first] || (std::isnan(y[i]) && std::isnan(y[first])));
    is_scaled = is_scaled && std::abs(y[i] / truth[i] / ratio - 1) < 0.002;
  }
  if (is_constant) pattern.constant = number_text(e.value.dtype(), y[first]);
  if (is_scaled && !is_constant) pattern.ratio = ratio;
}

// Whether the case is large, and its halves pass. Some cases stay large only as they cannot be cut.
bool needs_its_size(const Judge& judge, Subject& subject, const Case& c) {
  const auto longest = [](const Case& of) {
    int64_t most = 0;
    for (const Source& source : of.sources) {
      for (const int64_t size : source.tensor.shape()) most = std::max(most, size);
    }
    return most;
  };
  const bool is_large = size_of(c) > 250;
  if (!is_large && longest(c) < 32) return false;
  int successes = 0;
  int failures = 0;
  const auto note = [&](const Case& part) {
    const bool is_half =
        size_of(part) * 4 <= size_of(c) * 3 && (is_large || longest(part) < longest(c));
    if (!is_half || successes + failures >= 6) return false;
    const std::optional<Evidence> trial = run_trial(judge, subject, part);
    if (trial) ++(trial->judgement().passed() ? successes : failures);
    return false;
  };
  shrunk(judge, c, note, 60);
  return successes >= 3 && failures == 0;
}

// Fills a long vector with the one element that is wrong, and sees at which places it still is.
std::optional<Region> failing_lanes(const Judge& judge, Subject& subject, const Case& smallest) {
  constexpr int64_t length = 255;
  const std::optional<Evidence> evidence = run_trial(judge, subject, smallest);
  if (!evidence || evidence->judgement().fault != Judgement::Fault::bound) return {};
  const std::optional<Case> c = as_vector(smallest, Ints(length, evidence->judgement().index));
  const std::optional<Evidence> trial = run_trial(judge, subject, c);
  if (!trial || trial->judgement().wrong == 0 || trial->judgement().wrong == length) return {};
  return region_between({length}, trial->wrong(), inverted(trial->wrong()));
}

}  // namespace

void describe_errors(const Evidence& evidence, Cause& cause) {
  const Judgement& judgement = evidence.judgement();
  if (judgement.fault != Judgement::Fault::bound) {
    cause.message = judgement.detail;
    return;
  }
  const Case& c = evidence.test_case();
  const Expected& e = evidence.expectation().outputs[judgement.output];
  const Tensor& actual = evidence.outputs()[judgement.output];
  const Marks wrong = outside(e, actual);
  const Numbers x = elementwise_input(c, actual);
  ErrorPattern& pattern = cause.pattern.emplace(ErrorPattern{judgement.wrong, judgement.count});
  if (!c.nodes.empty()) pattern.region = region_of(c.nodes.back(), actual.shape(), wrong);
  if (!x.empty()) describe_inputs(c.sources[0].tensor.dtype(), x, wrong, pattern);
  describe_values(e, numbers_of(actual), wrong, pattern);
}

WorstError worst_error(const Evidence& evidence) {
  if (evidence.judgement().fault != Judgement::Fault::bound) return {};
  const Expected& e = evidence.expectation().outputs[evidence.judgement().output];
  const Tensor& actual = evidence.outputs()[evidence.judgement().output];
  if (!is_float(actual.dtype())) return {infinity};
  const Marks wrong = outside(e, actual);
  const Numbers x = elementwise_input(evidence.test_case(), actual);
  const Numbers y = numbers_of(actual);
  const Numbers truth = truth_of(e);
  WorstError worst;
  for (size_t i = 0; i < y.size(); ++i) {
    if (wrong[i] == 0) continue;
    const double ulps = std::abs(y[i] - truth[i]) / Format::of(actual.dtype()).spacing(truth[i]);
    if (!std::isfinite(ulps)) return {infinity};
    if (ulps > worst.ulps) worst = {ulps, x.empty() ? std::nullopt : std::optional(x[i])};
  }
  return worst;
}

Conditions conditions_of(const Judge& judge, Subject& subject, const Case& original,
                         const Case& smallest) {
  Conditions conditions;
  if (has_model(smallest)) {
    const onnx::Names ops = onnx_ops_of(smallest);
    if (ops.size() > 1) conditions.fused_ops = ops;
    // Most fusions need constants, so of several nodes that would say little.
    conditions.constant_operand =
        ops.size() == 1 && passes(judge, subject, with_weights_as_inputs(smallest));
    return conditions;
  }
  if (subject.info().is_runner && computing_nodes(smallest) > 1) {
    if (onnx::Names ops = onnx_ops_of(smallest); ops.size() > 1) conditions.fused_ops = ops;
  } else if (computing_nodes(smallest) > 1) {
    for (const Node& node : smallest.nodes) {
      if (node.op == SW_OP_BROADCAST) continue;
      conditions.fused_ops.push_back(has_model(original) ? onnx_name(node.op) : op_name(node.op));
    }
  } else if (smallest.nodes.size() > 1 &&
             passes(judge, subject, without_broadcasts(judge, original))) {
    // The original is tried, since in the shrunk case any operand may be as small as a scalar.
    conditions.scalar_operand =
        std::ranges::any_of(smallest.sources, [](const Source& s) { return s.tensor.rank() == 0; });
    conditions.broadcast_operand = !conditions.scalar_operand;
  }
  conditions.constant_operand = passes(judge, subject, without_constants(smallest));
  conditions.lanes = failing_lanes(judge, subject, smallest);
  if (!conditions.lanes && computing_nodes(smallest) == 1 &&
      needs_its_size(judge, subject, smallest)) {
    conditions.least_shape = smallest.sources[0].tensor.shape();
  }
  return conditions;
}

std::vector<ErrorSample> error_samples(const Judge& judge, Subject& subject, const Case& c) {
  if (c.nodes.size() != 1 || c.nodes[0].inputs.size() != 1 ||
      c.nodes[0].info().accuracy != SW_ACCURACY_ULP) {
    return {};
  }
  const Tensor own = c.sources[c.nodes[0].inputs[0].index].tensor;
  const Format format = Format::of(own.dtype());
  Numbers x = numbers_of(own);
  x.resize(std::min<size_t>(x.size(), 32));
  for (int i = -256; i < 256; ++i) x.push_back((i + 0.37) / 32);
  for (int i = -160; i < 96; ++i) x.insert(x.end(), {std::exp2(i / 8.0), -std::exp2(i / 8.0)});
  x = mapped(x, [&](double a) { return format.nearest(a); });
  std::erase_if(x, [](double a) { return !std::isfinite(a); });
  std::ranges::sort(x);

  const Case sweep = Case::of(c.nodes[0], {tensor_of(own.dtype(), {std::ssize(x)}, x)});
  const Outcome outcome = subject.run(sweep);
  if (!outcome.ran()) return {};
  const Expectation expectation = judge.expect(sweep);
  if (compare(expectation, outcome.outputs).fault == Judgement::Fault::form) return {};
  const Expected& e = expectation.outputs[0];
  const Numbers y = numbers_of(outcome.outputs[0]);
  const std::vector<uint8_t> wrong = outside(e, outcome.outputs[0]);
  std::vector<ErrorSample> samples;
  for (size_t i = 0; i < x.size(); ++i) {
    const bool is_finite = std::isfinite(y[i]) && std::abs(e.truth[i]) <= format.max;
    if (!is_finite && wrong[i] == 0) continue;
    const double ulp = format.spacing(e.truth[i]);
    const double bound = std::min(e.high[i] - e.truth[i], e.truth[i] - e.low[i]) / ulp;
    samples.push_back(
        {x[i], is_finite ? (y[i] - e.truth[i]) / ulp : infinity, std::isfinite(bound) ? bound : 0});
  }
  return samples;
}

}  // namespace samewise::conformance
