// Rivals of gradients. Core writes a kink as a comparison and a select, so it takes a backend that
// recognises the pattern, and calls a library, to get one wrong.
#include "conformance/causes/registry.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance::rivals {
namespace {

const Node* comparison_at(View v, Ref ref, int64_t comparison) {
  const Node* node = v.producer(ref, SW_OP_COMPARE);
  return node != nullptr && node->integer("comparison") == comparison ? node : nullptr;
}

// A comparison's result with another relation, and perhaps another left side.
Tensor recompared(View v, const Node& test, int64_t comparison, Ref left) {
  return v.run(test.with({"comparison", comparison}),
               {v.value_of(left), v.value_of(test.inputs[1])});
}

Prediction relu_passing_at_zero(View v) {
  const Node* test = comparison_at(v, v.node.inputs[0], SW_COMPARE_LE);
  const Node* relu = test != nullptr ? v.producer(test->inputs[0], SW_OP_RELU) : nullptr;
  if (relu == nullptr) return {};
  return v.with_operand(0, recompared(v, *test, SW_COMPARE_LT, relu->inputs[0]));
}

// select(x > 0, dy, select(x < 0, -dy, 0)).
Prediction abs_sloping_at_zero(View v, bool rises) {
  const Node* above = comparison_at(v, v.node.inputs[0], SW_COMPARE_GT);
  const Node* rest = v.producer(v.node.inputs[2], SW_OP_SELECT);
  if (above == nullptr || rest == nullptr ||
      comparison_at(v, rest->inputs[0], SW_COMPARE_LT) == nullptr) {
    return {};
  }
  return rises ? v.with_operand(0, recompared(v, *above, SW_COMPARE_GE, above->inputs[0]))
               : v.with_operand(2, v.value_of(rest->inputs[1]));
}

Prediction clip_stopping_at_bounds(View v) {
  const Node* both = v.producer(v.node.inputs[0], SW_OP_AND);
  if (both == nullptr) return {};
  const Node* low = comparison_at(v, both->inputs[0], SW_COMPARE_GE);
  const Node* high = comparison_at(v, both->inputs[1], SW_COMPARE_LE);
  if (low == nullptr || high == nullptr) return {};
  return v.with_operand(0, v.run(*both, {recompared(v, *low, SW_COMPARE_GT, low->inputs[0]),
                                         recompared(v, *high, SW_COMPARE_LT, high->inputs[0])}));
}

// select(a == b, dy * 0.5, dy) of maximum and minimum; or dy over the count of ties of a reduce.
Prediction ties_not_split(View v) {
  const Node* second = v.producer(v.node.inputs[1]);
  if (second == nullptr) return {};
  if (v.node.op == SW_OP_SELECT) {
    const bool halves = comparison_at(v, v.node.inputs[0], SW_COMPARE_EQ) != nullptr &&
                        second->op == SW_OP_MUL && second->inputs[0] == v.node.inputs[2];
    return halves ? Prediction({*v.operands[2]}) : Prediction{};
  }
  const Node* ones = second->op == SW_OP_REDUCE ? v.producer(second->inputs[0]) : nullptr;
  const Node* wins =
      ones != nullptr && ones->op == SW_OP_CAST ? v.producer(ones->inputs[0]) : nullptr;
  return wins != nullptr && wins->op == SW_OP_OR ? Prediction({*v.operands[0]}) : Prediction{};
}

// The indices in x of the taps of a window of max_pool_grad.
Ints taps_of_window(View v, int64_t window) {
  const std::string& layout = v.node.text("layout");
  const Shape shape = v.shape(0);
  const Ints strides = dense_strides(shape);
  const Ints place = coordinates(v.shape(1), window);
  const size_t sample = layout.find('N');
  const size_t channel = layout.find('C');
  Ints taps = {place[sample] * strides[sample] + place[channel] * strides[channel]};
  for (size_t i = 0; i + 2 < layout.size(); ++i) {
    const size_t axis = spatial_axis(layout, i);
    const int64_t start = place[axis] * v.node.ints("strides")[i] - v.node.ints("pad_low")[i];
    Ints longer;
    for (const int64_t tap : taps) {
      for (int64_t k = 0; k < v.node.ints("window")[i]; ++k) {
        const int64_t at = start + k * v.node.ints("dilations")[i];
        if (at >= 0 && at < shape[axis]) longer.push_back(tap + at * strides[axis]);
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

enum class Routing { last, every, overwriting };

Prediction pool_gradient(View v, Routing routing) {
  const Numbers x = v.x(0);
  const Numbers dy = v.x(1);
  Numbers dx(x.size());
  Numbers magnitude(x.size());
  const auto below = [&](int64_t a, int64_t b) {
    return x[a] < x[b] || (std::isnan(x[b]) && !std::isnan(x[a]));
  };
  for (int64_t window = 0; window < std::ssize(dy); ++window) {
    Ints taps = taps_of_window(v, window);
    if (taps.empty()) continue;
    const int64_t first = std::ranges::max(taps, below);
    std::erase_if(taps, [&](int64_t tap) { return below(tap, first); });
    if (routing != Routing::every) taps = {routing == Routing::last ? taps.back() : first};
    for (const int64_t tap : taps) {
      dx[tap] = (routing == Routing::overwriting ? 0 : dx[tap]) + dy[window];
      if (std::isfinite(dy[window])) magnitude[tap] += std::abs(dy[window]);
    }
  }
  const Format accumulator = Format::of_sum(v.dtype());
  const double terms = v.truth[0].terms + 4;
  const auto radius = [&](double size) {
    return terms * (size * accumulator.roundoff() + accumulator.tiny());
  };
  return Judge::Results{around(v.dtype(), v.shape(0), dx, mapped(magnitude, radius))};
}

Prediction statistics_held_constant(View v) {
  const NormGroups groups(v.node, v.shape(0));
  const Numbers scale = v.x(1);
  const Numbers variance = v.x(3);
  Numbers dx = v.x(4);
  for (size_t i = 0; i < dx.size(); ++i) {
    const int64_t c = groups.parameter[i];
    dx[i] *= scale[c] / std::sqrt(variance[c] + v.node.real("epsilon"));
  }
  return v.giving(dx);
}

}  // namespace

// A pattern's rivals have the rank `certain`: a rival of one of its nodes would fit too, and say
// less.
void add_gradients(Registry& r) {
  const Ops select = {SW_OP_SELECT};
  const Ops unpool = {SW_OP_MAX_POOL_GRAD};

  r.cause("relu-gradient-at-zero", "passes relu's gradient at 0, where it must be 0")
      .rival(select, relu_passing_at_zero, certain);
  r.cause("abs-gradient-at-zero", "gives abs a slope at 0, where it must be 0")
      .rival(select, curried(abs_sloping_at_zero, true), certain)
      .rival(select, curried(abs_sloping_at_zero, false), certain);
  r.cause("clip-gradient-at-bounds", "stops clip's gradient at the bounds, where it must pass")
      .rival(select, clip_stopping_at_bounds, certain);
  r.cause("tie-gradient-not-split",
          "gives each of the tied elements the whole gradient instead of a share")
      .rival({SW_OP_SELECT, SW_OP_DIV}, ties_not_split, certain);
  r.cause("last-maximum-fed", "feeds the last maximum of a window instead of the first")
      .rival(unpool, curried(pool_gradient, Routing::last));
  r.cause("every-maximum-fed", "feeds every maximum of a window instead of the first")
      .rival(unpool, curried(pool_gradient, Routing::every));
  r.cause("window-gradients-overwritten",
          "keeps only the last gradient where windows overlap, instead of their sum")
      .rival(unpool, curried(pool_gradient, Routing::overwriting));
  r.cause("statistics-held-constant",
          "takes the batch's mean and variance for constants in batch norm's gradient")
      .rival({SW_OP_BATCH_NORM_GRAD}, statistics_held_constant);
}

}  // namespace samewise::conformance::rivals
