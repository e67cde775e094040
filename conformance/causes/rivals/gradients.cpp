// Rivals of gradients. Core writes a kink as a comparison and a select, so it takes a backend that
// recognises the pattern, and calls a library, to get one wrong.
#include "conformance/causes/rivals/rival.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

const Node* comparison_at(const Guess& g, Ref ref, int64_t comparison) {
  const Node* node = g.maker(ref);
  const bool fits =
      node != nullptr && node->op == SW_OP_COMPARE && node->integer("comparison") == comparison;
  return fits ? node : nullptr;
}

// A comparison's result with another relation, and perhaps another left side.
Tensor recompared(const Guess& g, const Node& test, int64_t comparison, Ref left) {
  return g.judge.compute(test.with({"comparison", comparison}),
                         {g.value_of(left), g.value_of(test.inputs[1])})[0];
}

Maybe relu_passing_at_zero(const Guess& g) {
  const Node* test = comparison_at(g, g.node.inputs[0], SW_COMPARE_LE);
  const Node* relu = test != nullptr ? g.maker(test->inputs[0]) : nullptr;
  if (relu == nullptr || relu->op != SW_OP_RELU) return {};
  return g.on(0, recompared(g, *test, SW_COMPARE_LT, relu->inputs[0]));
}

// select(x > 0, dy, select(x < 0, -dy, 0)).
Maybe abs_sloping_at_zero(const Guess& g, bool rises) {
  const Node* above = comparison_at(g, g.node.inputs[0], SW_COMPARE_GT);
  const Node* rest = g.maker(g.node.inputs[2]);
  if (above == nullptr || rest == nullptr || rest->op != SW_OP_SELECT ||
      comparison_at(g, rest->inputs[0], SW_COMPARE_LT) == nullptr) {
    return {};
  }
  return rises ? g.on(0, recompared(g, *above, SW_COMPARE_GE, above->inputs[0]))
               : g.on(2, g.value_of(rest->inputs[1]));
}

Maybe clip_stopping_at_bounds(const Guess& g) {
  const Node* both = g.maker(g.node.inputs[0]);
  if (both == nullptr || both->op != SW_OP_AND) return {};
  const Node* low = comparison_at(g, both->inputs[0], SW_COMPARE_GE);
  const Node* high = comparison_at(g, both->inputs[1], SW_COMPARE_LE);
  if (low == nullptr || high == nullptr) return {};
  return g.on(0, g.judge.compute(*both, {recompared(g, *low, SW_COMPARE_GT, low->inputs[0]),
                                         recompared(g, *high, SW_COMPARE_LT, high->inputs[0])})[0]);
}

// select(a == b, dy * 0.5, dy) of maximum and minimum; or dy over the count of ties of a reduce.
Maybe ties_not_split(const Guess& g) {
  const Node* second = g.maker(g.node.inputs[1]);
  if (second == nullptr) return {};
  if (g.node.op == SW_OP_SELECT) {
    const bool halves = comparison_at(g, g.node.inputs[0], SW_COMPARE_EQ) != nullptr &&
                        second->op == SW_OP_MUL && second->inputs[0] == g.node.inputs[2];
    return halves ? Maybe({*g.operands[2]}) : Maybe{};
  }
  const Node* ones = second->op == SW_OP_REDUCE ? g.maker(second->inputs[0]) : nullptr;
  const Node* wins = ones != nullptr && ones->op == SW_OP_CAST ? g.maker(ones->inputs[0]) : nullptr;
  return wins != nullptr && wins->op == SW_OP_OR ? Maybe({*g.operands[0]}) : Maybe{};
}

// The indices in x of the taps of a window of max_pool_grad.
Ints taps_of_window(const Guess& g, int64_t window) {
  const std::string& layout = g.node.text("layout");
  const Shape shape = g.shape(0);
  const Ints strides = dense_strides(shape);
  const Ints place = coordinates(g.shape(1), window);
  const size_t sample = layout.find('N');
  const size_t channel = layout.find('C');
  Ints taps = {place[sample] * strides[sample] + place[channel] * strides[channel]};
  size_t i = 0;
  for (const char letter : {'D', 'H', 'W'}) {
    const size_t axis = layout.find(letter);
    if (axis == std::string::npos) continue;
    const int64_t start = place[axis] * g.node.ints("strides")[i] - g.node.ints("pad_low")[i];
    Ints longer;
    for (const int64_t tap : taps) {
      for (int64_t k = 0; k < g.node.ints("window")[i]; ++k) {
        const int64_t at = start + k * g.node.ints("dilations")[i];
        if (at >= 0 && at < shape[axis]) longer.push_back(tap + at * strides[axis]);
      }
    }
    taps = std::move(longer);
    ++i;
  }
  return taps;
}

enum class Feeding { last, every, overwriting };

Maybe fed(const Guess& g, Feeding feeding) {
  const Numbers x = g.x(0);
  const Numbers dy = g.x(1);
  Numbers dx(x.size());
  Numbers magnitude(x.size());
  const auto below = [&](int64_t a, int64_t b) {
    return x[a] < x[b] || (std::isnan(x[b]) && !std::isnan(x[a]));
  };
  for (int64_t window = 0; window < std::ssize(dy); ++window) {
    Ints taps = taps_of_window(g, window);
    if (taps.empty()) continue;
    const int64_t first = std::ranges::max(taps, below);
    std::erase_if(taps, [&](int64_t tap) { return below(tap, first); });
    if (feeding != Feeding::every) taps = {feeding == Feeding::last ? taps.back() : first};
    for (const int64_t tap : taps) {
      dx[tap] = (feeding == Feeding::overwriting ? 0 : dx[tap]) + dy[window];
      if (std::isfinite(dy[window])) magnitude[tap] += std::abs(dy[window]);
    }
  }
  const Format accumulator = Format::of_sum(g.dtype());
  const double terms = g.truth[0].terms + 4;
  const auto radius = [&](double size) {
    return terms * (size * accumulator.roundoff() + accumulator.tiny());
  };
  return Judge::Results{around(g.dtype(), g.shape(0), dx, mapped(magnitude, radius))};
}

Maybe statistics_held_constant(const Guess& g) {
  const NormGroups groups(g.node, g.shape(0));
  const Numbers scale = g.x(1);
  const Numbers variance = g.x(3);
  Numbers dx = g.x(4);
  for (size_t i = 0; i < dx.size(); ++i) {
    const int64_t c = groups.parameter[i];
    dx[i] *= scale[c] / std::sqrt(variance[c] + g.node.real("epsilon"));
  }
  return g.giving(dx);
}

}  // namespace

// Those of a pattern are certain: a rival of one of its nodes would fit too, and say less.
Rivals gradient_rivals() {
  const std::vector<sw_op> select = {SW_OP_SELECT};
  const std::vector<sw_op> unpool = {SW_OP_MAX_POOL_GRAD};
  using G = const Guess&;
  return {
      {"relu-gradient-at-zero", "passes relu's gradient at 0, where it must be 0", select,
       relu_passing_at_zero, Rival::certain},
      {"abs-gradient-at-zero", "gives abs a slope at 0, where it must be 0", select,
       [](G g) { return abs_sloping_at_zero(g, true); }, Rival::certain},
      {"abs-gradient-at-zero", "", select, [](G g) { return abs_sloping_at_zero(g, false); },
       Rival::certain},
      {"clip-gradient-at-bounds", "stops clip's gradient at the bounds, where it must pass", select,
       clip_stopping_at_bounds, Rival::certain},
      {"tie-gradient-not-split",
       "gives each of the tied elements the whole gradient instead of a share",
       {SW_OP_SELECT, SW_OP_DIV},
       ties_not_split,
       Rival::certain},
      {"last-maximum-fed", "feeds the last maximum of a window instead of the first", unpool,
       [](G g) { return fed(g, Feeding::last); }},
      {"every-maximum-fed", "feeds every maximum of a window instead of the first", unpool,
       [](G g) { return fed(g, Feeding::every); }},
      {"window-gradients-overwritten",
       "keeps only the last gradient where windows overlap, instead of their sum", unpool,
       [](G g) { return fed(g, Feeding::overwriting); }},
      {"statistics-held-constant",
       "takes the batch's mean and variance for constants in batch norm's gradient",
       {SW_OP_BATCH_NORM_GRAD},
       statistics_held_constant},
  };
}

}  // namespace samewise::conformance
