#include "conformance/diff/distance.hpp"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "conformance/diff/masks.hpp"
#include "conformance/judge/numbers.hpp"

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

bool argmax_changes(const Numbers& expected, const Numbers& actual, int64_t row) {
  for (int64_t start = 0; row > 1 && start < std::ssize(expected); start += row) {
    const auto top = [&](const Numbers& all) {
      return std::max_element(all.begin() + start, all.begin() + start + row) - all.begin();
    };
    if (expected[top(actual)] < expected[top(expected)]) return true;
  }
  return false;
}

std::string form_text(const Tensor& tensor) {
  return dtype_name(tensor.dtype()) + " " + shape_text(tensor.shape());
}

Distance distance_at(size_t output, const Tensor& expected, const Tensor& actual) {
  if (!have_same_type_and_shape(expected, actual)) {
    return {infinity, output, true, 0, form_text(actual) + ", not " + form_text(expected)};
  }
  Distance distance{.output = output};
  if (have_the_same_bits({expected}, {actual})) return distance;
  const Numbers e = numbers_of(expected);
  const Numbers a = numbers_of(actual);
  distance.relative = relative_distance(e, a);
  if (is_float(expected.dtype())) {
    distance.changes_answer =
        std::isinf(distance.relative) ||
        (expected.rank() > 0 && argmax_changes(e, a, expected.shape().back()));
    return distance;
  }
  // Two 64-bit integers can differ where their doubles do not.
  const Ints own = words_of(expected);
  const Ints other = words_of(actual);
  for (size_t i = 0; i < own.size(); ++i) distance.changed_integers += own[i] != other[i] ? 1 : 0;
  distance.changes_answer = true;
  distance.relative = std::max(distance.relative, 0x1p-64);
  return distance;
}

template <class Test>
bool any_float(const Tensors& tensors, const Test& test) {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) {
    if (!is_float(tensor.dtype())) return false;
    const Tensor plain = tensor.plain();
    return plain.dtype() == SW_F32 ? std::ranges::any_of(plain.elements<const float>(), test)
                                   : std::ranges::any_of(numbers_of(plain), test);
  });
}

template <class Key>
Distance worst_by(const Tensors& expected, const Tensors& actual, const Key& key) {
  if (expected.size() != actual.size()) {
    return {infinity, 0, true, 0,
            fmt::format("one of {} outputs, not of {}", actual.size(), expected.size())};
  }
  Distance worst;
  for (size_t k = 0; k < expected.size(); ++k) {
    Distance distance = distance_at(k, expected[k], actual[k]);
    if (!distance.misshapen.empty()) return distance;
    if (key(distance) > key(worst)) worst = std::move(distance);
  }
  return worst;
}

}  // namespace

Distance Distance::between(const Tensors& expected, const Tensors& actual) {
  return worst_by(expected, actual,
                  [](const Distance& d) { return std::pair(d.changes_answer, d.relative); });
}

Distance Distance::largest(const Tensors& expected, const Tensors& actual) {
  return worst_by(expected, actual, [](const Distance& d) { return d.relative; });
}

double size_below_masks(const Numbers& numbers, double wide_gap) {
  std::array<double, std::numeric_limits<double>::max_exponent> largest_by_exponent{};
  for (const double x : numbers) {
    if (x == 0 || !std::isfinite(x)) continue;
    const double size = std::max(std::abs(x), 1.0);
    double& largest = largest_by_exponent[std::ilogb(size)];
    largest = std::max(largest, size);
  }
  double below = 0;
  for (const double largest : largest_by_exponent) {
    if (below > 0 && largest > wide_gap * below) return below;
    below = std::max(below, largest);
  }
  return infinity;
}

double unmasked_distance(const Tensors& expected, const Tensors& actual) {
  return output_distance(expected, actual).relative;
}

static bool may_round_activations(const sw_node& node, sw_allow allow) {
  return node.op == SW_OP_PACKED_MATMUL &&
         ((allow & SW_ALLOW_INT8) != 0 ||
          sw_node_attribute(&node, "activations")->int_value == SW_ACTIVATIONS_INT8);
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
    if (may_round_activations(*node, allow)) tolerance = std::max(tolerance, 0x1p-4);
    if ((allow & SW_ALLOW_BF16) != 0) tolerance = std::max(tolerance, 0x1p-4);
  }
  for (size_t k = 0; k < expected.size(); ++k) {
    const double limit = is_float(expected[k].dtype()) ? tolerance : 0;
    if (unmasked_distance({expected[k]}, {actual[k]}) > limit) return true;
  }
  return false;
}

bool have_the_same_bits(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return have_same_type_and_shape(x, y) &&
           (x.count() == 0 || std::memcmp(x.plain().data(), y.plain().data(), x.bytes()) == 0);
  });
}

bool is_all_finite(const Tensors& tensors) {
  return !any_float(tensors, [](auto x) { return !std::isfinite(x); });
}

bool holds_a_nan(const Tensors& tensors) {
  return any_float(tensors, [](auto x) { return std::isnan(x); });
}

bool holds_an_infinity(const Tensors& tensors) {
  return any_float(tensors, [](auto x) { return std::isinf(x); });
}

}  // namespace samewise::conformance
