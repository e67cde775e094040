#include "conformance/diff/distance.hpp"

#include "conformance/numbers.hpp"

namespace samewise::conformance {
namespace {

double relative_distance(const Numbers& expected, const Numbers& actual) {
  double scale = 0;
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double e = expected[i];
    const double a = actual[i];
    if (std::isfinite(e)) scale = std::max(scale, std::abs(e));
    if (e == a || (std::isnan(e) && std::isnan(a))) continue;
    largest = std::max(largest, std::isfinite(e) && std::isfinite(a) ? std::abs(e - a) : infinity);
  }
  return scale > 0 ? largest / scale : largest;
}

bool top_moves(const Numbers& expected, const Numbers& actual, int64_t row) {
  for (int64_t start = 0; row > 1 && start < std::ssize(expected); start += row) {
    const auto top = [&](const Numbers& all) {
      return std::max_element(all.begin() + start, all.begin() + start + row) - all.begin();
    };
    if (expected[top(actual)] < expected[top(expected)]) return true;
  }
  return false;
}

}  // namespace

Distance Distance::between(const Tensors& expected, const Tensors& actual) {
  Distance distance;
  for (size_t k = 0; k < std::max(expected.size(), actual.size()); ++k) {
    if (k >= std::min(expected.size(), actual.size()) || expected[k].dtype() != actual[k].dtype() ||
        expected[k].shape() != actual[k].shape()) {
      return {infinity, std::min(k, expected.size() - 1), true, true};
    }
    const Numbers e = numbers_of(expected[k]);
    const Numbers a = numbers_of(actual[k]);
    double relative = relative_distance(e, a);
    bool changes = std::isinf(relative);
    int64_t changed = 0;
    if (is_float(expected[k].dtype())) {
      changes = changes || (expected[k].rank() > 0 && top_moves(e, a, expected[k].shape().back()));
    } else {
      // Two 64-bit integers can differ where their doubles do not.
      const Ints own = words_of(expected[k]);
      const Ints other = words_of(actual[k]);
      for (size_t i = 0; i < own.size(); ++i) changed += own[i] != other[i] ? 1 : 0;
      changes = changed > 0;
      if (changes) relative = std::max(relative, 0x1p-64);
    }
    if (std::tie(changes, relative) > std::tie(distance.changes_answer, distance.relative)) {
      distance = {relative, k, changes, false, changed};
    }
  }
  return distance;
}

bool visibly_differs(const Graph& graph, sw_allow allow, const Tensors& expected,
                     const Tensors& actual) {
  if (expected.size() != actual.size()) return true;
  double tolerance = 0;
  for (const sw_node* node : graph.nodes()) {
    // The importer's scans are recurrent layers, whose first result is their state.
    if (node->op != SW_OP_SCAN && sw_node_accuracy(node) == SW_ACCURACY_EXACT) continue;
    if (node->op == SW_OP_SCAN && !is_float(node->outputs[0]->dtype)) continue;
    // A deep f32 network gathers some tens of roundoffs. A 16-bit one has fewer to spare.
    const sw_dtype dtype = node->outputs[0]->dtype;
    tolerance = std::max(tolerance, Format::of(dtype).roundoff() * (is_half(dtype) ? 16 : 1024));
    if ((allow & (SW_ALLOW_TF32 | SW_ALLOW_TRANSFORMS)) != 0)
      tolerance = std::max(tolerance, 0x1p-7);
    if ((allow & SW_ALLOW_BF16) != 0) tolerance = std::max(tolerance, 0x1p-4);
  }
  for (size_t k = 0; k < expected.size(); ++k) {
    const double limit = is_float(expected[k].dtype()) ? tolerance : 0;
    if (Distance::between({expected[k]}, {actual[k]}).relative > limit) return true;
  }
  return false;
}

bool is_all_finite(const Tensors& tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    return !is_float(tensor.dtype()) ||
           std::ranges::all_of(numbers_of(tensor), [](double x) { return std::isfinite(x); });
  });
}

}  // namespace samewise::conformance
