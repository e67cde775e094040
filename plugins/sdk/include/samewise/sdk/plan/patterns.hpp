// Attention and norms that a model has as separate nodes. Only f32 is matched: a 16-bit node rounds
// its result, which a fused kernel would not. Of a match, only the last result is read elsewhere.
#pragma once

#include <cfloat>
#include <cmath>
#include <samewise/sdk/plan/match.hpp>

namespace samewise::sdk {

// softmax(masks((q * query_factor) (k * key_factor) * scale)) v
struct UnfusedAttention {
  static constexpr int max_masks = 3;

  // An f32 operand is added to the scores. Where a bool one is `hides_if`, a score is `filler`.
  struct Mask {
    const sw_value* operand = nullptr;
    bool hides_if = false;
    float filler = 0;
  };

  // [..., L, D], [..., D, S] and [..., S, E], none of them empty.
  const sw_value *q = nullptr, *k = nullptr, *v = nullptr;
  float query_factor = 1, key_factor = 1, scale = 1;
  std::vector<Mask> masks = {};  // In the order in which they apply.
  bool zeroes_nan = false;       // Weights that are NaN become zeros.
  Indices members = {};

  // What to reshape q, k or a mask to, for it to have the leading axes of v.
  Ints batched_shape(const sw_value& operand) const {
    return joined(shape(*v).first(v->rank - 2), shape(operand).last(2));
  }
};

// c / sqrt(mean(c^2) + epsilon) * scale + bias, where c is x or x - mean(x).
struct UnfusedNorm {
  const sw_value* x = nullptr;
  float epsilon = 0;  // From FLT_MIN to 1.
  Ints axes = {};     // Of the means.
  bool is_centred = false;
  // None, the scale, or the scale and the bias: constants of x's shape that vary only along `axes`.
  std::vector<const sw_value*> parameters = {};
  Indices members = {};
};

// Each take_ function adds what it finds to the match, and gives the value that was found inside.
namespace detail {

// The x of x * a constant, if nothing else reads the product.
inline const sw_value* take_factor(Match& match, const sw_value& value, float& factor) {
  Match longer = match;
  const std::optional<Node> product = longer.take_producer(value, SW_OP_MUL);
  if (!product || !longer.is_closed()) return &value;
  for (const size_t which : {1, 0}) {
    if (const std::optional<float> scalar = match.scalar(product->input(which))) {
      factor = *scalar;
      match = std::move(longer);
      return &product->input(1 - which);
    }
  }
  return &value;
}

inline bool match_query_key(Match& match, const sw_value& value, UnfusedAttention& found) {
  const sw_value* sums = &value;
  if (const std::optional<Node> quotient = match.take_producer(value, SW_OP_DIV)) {
    found.scale = 1 / match.scalar(quotient->input(1)).value_or(NAN);
    if (!std::isnormal(found.scale)) return false;
    sums = &quotient->input(0);
  } else {
    sums = take_factor(match, value, found.scale);
  }
  const auto product = match.take_producer(match.take_reshapes(*sums, 2), SW_OP_MATMUL);
  if (!product || product->input(0).dtype != SW_F32 || element_count(product->input(0)) == 0) {
    return false;
  }
  found.q = take_factor(match, product->input(0), found.query_factor);
  found.k = take_factor(match, product->input(1), found.key_factor);
  return match.is_closed();
}

// Goes back from the operand of the softmax, through at most that many masks.
inline bool match_scores(Match& match, const sw_value& value, UnfusedAttention& found, int masks) {
  const sw_value& scores = match.take_reshapes(value, 2);
  const auto through = [&](const sw_value& earlier, const UnfusedAttention::Mask& mask) {
    Match longer = match;
    UnfusedAttention more = found;
    if (masks == 0 || !match_scores(longer, earlier, more, masks - 1)) return false;
    more.masks.push_back(mask);
    match = std::move(longer);
    found = std::move(more);
    return true;
  };
  if (const std::optional<Node> sum = match.take_producer(scores, SW_OP_ADD)) {
    return through(sum->input(0), {&sum->input(1)}) || through(sum->input(1), {&sum->input(0)});
  }
  if (const std::optional<Node> choice = match.take_producer(scores, SW_OP_SELECT)) {
    const bool hides_if = match.scalar(choice->input(1)).has_value();
    const std::optional<float> filler = match.scalar(choice->input(hides_if ? 1 : 2));
    return filler &&
           through(choice->input(hides_if ? 2 : 1), {&choice->input(0), hides_if, *filler});
  }
  return match_query_key(match, scores, found);
}

// The p of select(p != p, 0, p), which PyTorch adds for a query whose keys are all masked.
inline const sw_value* take_nan_guard(Match& match, const sw_value& value, bool& is_guarded) {
  const std::optional<Node> choice = match.take_producer(value, SW_OP_SELECT);
  if (!choice) return &value;
  const std::optional<Node> test = match.take_producer(choice->input(0), SW_OP_COMPARE);
  const sw_value& weights = choice->input(2);
  is_guarded = test && test->integer("comparison") == SW_COMPARE_NE &&
               test->input(0).id == weights.id && test->input(1).id == weights.id &&
               match.scalar(choice->input(1)) == 0;
  return is_guarded ? &weights : &value;
}

// A statistic before it is broadcast along the rows, from the shape `kept_shape`.
inline const sw_value* take_broadcast(Match& match, const sw_value& value, Ints& kept_shape) {
  const std::optional<Node> broadcast = match.take_producer(value, SW_OP_BROADCAST);
  if (!broadcast) return nullptr;
  kept_shape = shape(broadcast->input(0));
  return &match.take_reshapes(broadcast->input(0));
}

// The x of mean(x), if the mean lines up with x once it has `kept_shape`.
inline const sw_value* take_mean(Match& match, const sw_value& value, const Ints& kept_shape,
                                 Ints& axes) {
  const std::optional<Node> mean = match.take_producer(match.take_reshapes(value), SW_OP_MEAN);
  if (!mean || mean->input(0).dtype != SW_F32) return nullptr;
  axes = mean->ints("axes");
  Ints sizes = shape(mean->input(0));
  for (const int64_t axis : axes) sizes[axis] = 1;
  return sizes == kept_shape ? &mean->input(0) : nullptr;
}

// The v of sqrt(v), or of 1 / sqrt(v).
inline const sw_value* take_root(Match& match, const sw_value& value, bool is_inverse) {
  const sw_value* root = &value;
  if (is_inverse) {
    if (const auto rsqrt = match.take_producer(value, SW_OP_RSQRT)) return &rsqrt->input(0);
    const std::optional<Node> quotient = match.take_producer(value, SW_OP_DIV);
    if (!quotient || match.scalar(quotient->input(0)) != 1) return nullptr;
    root = &quotient->input(1);
  }
  const std::optional<Node> sqrt = match.take_producer(*root, SW_OP_SQRT);
  return sqrt ? &sqrt->input(0) : nullptr;
}

inline const sw_value* take_square(Match& match, const sw_value& value) {
  if (const auto power = match.take_producer(value, SW_OP_POW)) {
    return match.scalar(power->input(1)) == 2 ? &power->input(0) : nullptr;
  }
  const std::optional<Node> product = match.take_producer(value, SW_OP_MUL);
  return product && product->input(0).id == product->input(1).id ? &product->input(0) : nullptr;
}

// The x of x - mean(x) along those axes.
inline const sw_value* take_centring(Match& match, const sw_value& value, const Ints& axes) {
  const std::optional<Node> sub = match.take_producer(value, SW_OP_SUB);
  Ints kept_shape, mean_axes;
  const sw_value* mean = sub ? take_broadcast(match, sub->input(1), kept_shape) : nullptr;
  const sw_value* x = mean != nullptr ? take_mean(match, *mean, kept_shape, mean_axes) : nullptr;
  return x != nullptr && x->id == sub->input(0).id && mean_axes == axes ? x : nullptr;
}

// `centred` divided by `factor`, or times it if that is the inverse of the root.
inline std::optional<UnfusedNorm> match_scaling(Match& match, const sw_value& centred,
                                                const sw_value& factor, bool is_inverse) {
  Ints kept_shape;
  const sw_value* root = take_broadcast(match, factor, kept_shape);
  const sw_value* shifted = root != nullptr ? take_root(match, *root, is_inverse) : nullptr;
  const auto sum = shifted != nullptr ? match.take_producer(*shifted, SW_OP_ADD) : std::nullopt;
  if (!sum) return std::nullopt;
  const size_t constant = match.scalar(sum->input(0)) ? 0 : 1;
  UnfusedNorm found{&centred, match.scalar(sum->input(constant)).value_or(0)};
  if (!(found.epsilon >= FLT_MIN && found.epsilon <= 1)) return std::nullopt;

  const sw_value* squares = take_mean(match, sum->input(1 - constant), kept_shape, found.axes);
  const sw_value* base = squares != nullptr ? take_square(match, *squares) : nullptr;
  if (base == nullptr) return std::nullopt;
  // The model may compute x - mean(x) twice.
  Match longer = match;
  const sw_value* x = take_centring(longer, centred, found.axes);
  const sw_value* again = x != nullptr ? take_centring(longer, *base, found.axes) : nullptr;
  if (again != nullptr && again->id == x->id && longer.is_closed()) {
    match = std::move(longer);
    found.x = x;
    found.is_centred = true;
  } else if (base->id != centred.id) {
    return std::nullopt;
  }
  return found;
}

}  // namespace detail

// The attention that ends with that node, a matmul.
inline std::optional<UnfusedAttention> match_attention(const Dataflow& flow, Constants& constants,
                                                       size_t index) {
  const Node last = flow.node(index);
  if (last.op() != SW_OP_MATMUL || last.input(0).dtype != SW_F32 ||
      element_count(last.input(0)) == 0 || element_count(last.output()) == 0) {
    return std::nullopt;
  }
  Match match(flow, constants, {index});
  UnfusedAttention found{.v = &last.input(1)};
  const sw_value& weights =
      *detail::take_nan_guard(match, match.take_reshapes(last.input(0), 2), found.zeroes_nan);
  const std::optional<Node> softmax = match.take_producer(weights, SW_OP_SOFTMAX);
  if (!softmax || softmax->integer("axis") != weights.rank - 1 ||
      !detail::match_scores(match, softmax->input(0), found, UnfusedAttention::max_masks)) {
    return std::nullopt;
  }
  // A member's result must not also be an operand of the whole, as in matmul(p, p).
  const auto is_inside = [&](const sw_value* operand) { return match.produces(*operand); };
  if (std::ranges::any_of(std::array{found.q, found.k, found.v}, is_inside) ||
      std::ranges::any_of(found.masks, is_inside, &UnfusedAttention::Mask::operand)) {
    return std::nullopt;
  }
  found.members = match.members();
  return found;
}

// The layer norm or RMS norm in which that node divides by the root, or multiplies by its inverse.
inline std::optional<UnfusedNorm> match_norm(const Dataflow& flow, Constants& constants,
                                             size_t index) {
  const Node node = flow.node(index);
  const bool multiplies = node.op() == SW_OP_MUL;
  if ((!multiplies && node.op() != SW_OP_DIV) || node.output().dtype != SW_F32 ||
      element_count(node.output()) == 0) {
    return std::nullopt;
  }
  for (size_t first = 0; first < (multiplies ? 2 : 1); ++first) {
    Match match(flow, constants, {index});
    auto found = detail::match_scaling(match, node.input(first), node.input(1 - first), multiplies);
    if (!found || !match.is_closed()) continue;
    found->members = match.members();
    for (const sw_op op : {SW_OP_MUL, SW_OP_ADD}) {
      const sw_value& y = flow.node(found->members.back()).output();
      const size_t reader = flow.sole_reader(y);
      if (!flow.has_op(reader, op)) break;
      const sw_value& parameter = flow.node(reader).other_input(y);
      const View* view = constants.view(parameter);
      if (view == nullptr || !view->varies_only_along(found->axes)) break;
      found->parameters.push_back(&parameter);
      found->members.push_back(reader);
    }
    return found;
  }
  return std::nullopt;
}

}  // namespace samewise::sdk
