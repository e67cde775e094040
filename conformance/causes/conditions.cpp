#include "conformance/causes/conditions.hpp"

#include <fmt/ranges.h>

#include "conformance/causes/edits.hpp"
#include "conformance/causes/rival_search.hpp"

namespace samewise::conformance {
namespace {

using Marks = std::vector<uint8_t>;

template <class Test>
bool all_wrong(const Marks& wrong, Test test) {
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

std::string place_text(const Node& node, const Shape& shape, const Marks& wrong) {
  if (std::ranges::count(wrong, 1) < 3) return "";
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
    if (all_wrong(wrong, is_at_border)) return "only at the border";
  }
  const auto first = std::ranges::find(wrong, 1) - wrong.begin();
  if (first >= 8 && std::ranges::count(wrong, 1) * 2 > std::ssize(wrong) - first) {
    return fmt::format("only from element {} on", first);
  }
  const bool is_partial = std::ranges::count(wrong, 0) != 0;
  return is_partial ? region_text(shape, wrong, inverted(wrong)) : "";
}

std::string input_text(sw_dtype dtype, const Numbers& x, const Marks& wrong) {
  double least = infinity;
  double most = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    if (wrong[i] == 0) continue;
    least = std::fmin(least, std::abs(x[i]));
    most = std::fmax(most, std::abs(x[i]));
  }
  if (std::ranges::count(wrong, 1) < 6) return "";
  if (all_wrong(wrong, [&](size_t i) { return x[i] < 0; })) return "only for negative inputs";
  if (all_wrong(wrong, [&](size_t i) { return x[i] > 0; })) return "only for positive inputs";
  const auto share = [&](auto test) {
    return static_cast<double>(std::ranges::count_if(x, test)) / static_cast<double>(x.size());
  };
  if (share([&](double a) { return std::abs(a) < least; }) > 0.4)
    return "only for |x| of " + number_text(dtype, least) + " or more";
  if (share([&](double a) { return std::abs(a) > most; }) > 0.4)
    return "only for |x| up to " + number_text(dtype, most);
  return "";
}

Numbers truth_of(const Expected& e) { return e.is_exact() ? numbers_of(e.value) : e.truth; }

// The first operand of an elementwise case. Empty for any other.
Numbers mapped_input(const Case& c, const Tensor& actual) {
  const bool maps = is_one_elementwise_node(c) && !c.sources.empty() &&
                    c.sources[0].tensor.shape() == actual.shape();
  return maps ? numbers_of(c.sources[0].tensor) : Numbers{};
}

std::string error_text(const Expected& e, const Numbers& y, const Marks& wrong) {
  const Numbers truth = truth_of(e);
  const auto first = static_cast<size_t>(std::ranges::find(wrong, 1) - wrong.begin());
  const sw_dtype dtype = e.value.dtype();
  const double ratio = y[first] / truth[first];
  bool is_constant = true;
  bool is_scaled = std::abs(ratio - 1) > 0.01;
  for (size_t i = 0; i < y.size(); ++i) {
    if (wrong[i] == 0) continue;
    is_constant = is_constant && (y[i] == y[first] || (std::isnan(y[i]) && std::isnan(y[first])));
    is_scaled = is_scaled && std::abs(y[i] / truth[i] / ratio - 1) < 0.002;
  }
  const bool are_many = std::ranges::count(wrong, 1) > 2;
  if (is_constant && are_many) return "each of them is " + number_text(dtype, y[first]);
  if (is_scaled && are_many)
    return fmt::format("each of them is {:.4g} times the true value", ratio);
  return "";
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
std::string lanes_text(const Judge& judge, Subject& subject, const Evidence& evidence) {
  constexpr int64_t length = 255;
  if (evidence.judgement().fault != Judgement::Fault::bound) return "";
  const std::optional<Case> c =
      as_vector(evidence.test_case(), Ints(length, evidence.judgement().index));
  const std::optional<Evidence> trial = c ? run_trial(judge, subject, *c) : std::nullopt;
  if (!trial || trial->judgement().wrong == 0 || trial->judgement().wrong == length) return "";
  return region_text({length}, trial->wrong(), inverted(trial->wrong()));
}

}  // namespace

std::string pattern_text(const Evidence& evidence) {
  const Judgement& judgement = evidence.judgement();
  if (judgement.fault != Judgement::Fault::bound) return judgement.detail;
  const Case& c = evidence.test_case();
  const Expected& e = evidence.expectation().outputs[judgement.output];
  const Tensor& actual = evidence.outputs()[judgement.output];
  const Marks wrong = outside(e, actual);
  const Numbers x = mapped_input(c, actual);
  std::vector<std::string> parts = {
      fmt::format("{} of {} elements are out of bounds", judgement.wrong, judgement.count),
      c.nodes.empty() ? "" : place_text(c.nodes.back(), actual.shape(), wrong),
      x.empty() ? "" : input_text(c.sources[0].tensor.dtype(), x, wrong),
      error_text(e, numbers_of(actual), wrong)};
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string WorstError::text() const {
  if (ulps == 0 || std::isinf(ulps)) return "";
  return fmt::format(", worst {:.3g} ULP", ulps) +
         (input ? fmt::format(" near x = {:.4g}", *input) : "");
}

WorstError worst_error(const Evidence& evidence) {
  if (evidence.judgement().fault != Judgement::Fault::bound) return {};
  const Expected& e = evidence.expectation().outputs[evidence.judgement().output];
  const Tensor& actual = evidence.outputs()[evidence.judgement().output];
  if (!is_float(actual.dtype())) return {infinity};
  const Marks wrong = outside(e, actual);
  const Numbers x = mapped_input(evidence.test_case(), actual);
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

std::vector<std::string> conditions_of(const Judge& judge, Subject& subject, const Case& original,
                                       const Case& smallest) {
  std::vector<std::string> conditions;
  if (has_model(smallest)) return conditions;
  if (computing_nodes(smallest) > 1) {
    std::vector<std::string> ops;
    for (const Node& node : smallest.nodes) {
      if (node.op != SW_OP_BROADCAST) ops.push_back(op_name(node.op));
    }
    conditions.push_back(ops.size() > 4
                             ? "only when nodes are fused"
                             : fmt::format("only when {} are fused", fmt::join(ops, " + ")));
  } else if (smallest.nodes.size() > 1 &&
             passes(judge, subject, without_broadcasts(judge, original))) {
    // Once it is shrunk, any operand is as good as a scalar.
    const bool is_scalar =
        std::ranges::any_of(smallest.sources, [](const Source& s) { return s.tensor.rank() == 0; });
    conditions.emplace_back(is_scalar ? "only with a scalar operand"
                                      : "only with a broadcast operand");
  }
  if (passes(judge, subject, without_constants(smallest)))
    conditions.emplace_back("only with a constant operand");
  const std::optional<Evidence> evidence = run_trial(judge, subject, smallest);
  const std::string lanes = evidence ? lanes_text(judge, subject, *evidence) : "";
  if (!lanes.empty()) conditions.push_back(lanes);
  if (lanes.empty() && computing_nodes(smallest) == 1 && needs_its_size(judge, subject, smallest)) {
    conditions.push_back("only above a size, such as " +
                         shape_text(smallest.sources[0].tensor.shape()));
  }
  return conditions;
}

}  // namespace samewise::conformance
