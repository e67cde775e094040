// Layer norm and RMS norm, written out:
//   c = x - mean(x), or x;  y = c / sqrt(mean(c^2) + epsilon);  then perhaps y * scale + bias.
#include <cfloat>

#include "patterns/match.hpp"

namespace samewise::onednn {
namespace {

struct WrittenNorm {
  const sw_value* x = nullptr;
  Ints axes;
  RowNorm norm{};
  Views parameters;
};

// What a statistic is before it is broadcast along the rows. Null if it runs another way.
const sw_value* statistic_behind(Match& match, const sw_value& value, Ints& kept_shape) {
  const std::optional<Node> spread = match.take_maker(value, SW_OP_BROADCAST);
  if (!spread) return nullptr;
  kept_shape = to_ints(sdk::shape(spread->input(0)));
  return &match.before_reshapes(spread->input(0));
}

// The operand of a mean that, in `kept_shape`, lines up with that operand.
const sw_value* averaged(Match& match, const sw_value& value, const Ints& kept_shape, Ints& axes) {
  const std::optional<Node> mean = match.take_maker(match.before_reshapes(value), SW_OP_MEAN);
  if (!mean || mean->input(0).dtype != SW_F32) return nullptr;
  axes = to_ints(mean->ints("axes"));
  Ints shape = to_ints(sdk::shape(mean->input(0)));
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape == kept_shape ? &mean->input(0) : nullptr;
}

// The v of sqrt(v), or of 1 / sqrt(v).
const sw_value* under_root(Match& match, const sw_value& value, bool is_inverse) {
  const sw_value* root = &value;
  if (is_inverse) {
    if (const auto rsqrt = match.take_maker(value, SW_OP_RSQRT)) return &rsqrt->input(0);
    const std::optional<Node> inverse = match.take_maker(value, SW_OP_DIV);
    if (!inverse || match.scalar(inverse->input(0)) != 1) return nullptr;
    root = &inverse->input(1);
  }
  const std::optional<Node> sqrt = match.take_maker(*root, SW_OP_SQRT);
  return sqrt ? &sqrt->input(0) : nullptr;
}

const sw_value* squared(Match& match, const sw_value& value) {
  if (const auto power = match.take_maker(value, SW_OP_POW)) {
    return match.scalar(power->input(1)) == 2 ? &power->input(0) : nullptr;
  }
  const std::optional<Node> product = match.take_maker(value, SW_OP_MUL);
  return product && product->input(0).id == product->input(1).id ? &product->input(0) : nullptr;
}

// The x of x - mean(x) along those axes.
const sw_value* uncentred(Match& match, const sw_value& value, const Ints& axes) {
  const std::optional<Node> difference = match.take_maker(value, SW_OP_SUB);
  Ints kept_shape;
  Ints mean_axes;
  const sw_value* mean =
      difference ? statistic_behind(match, difference->input(1), kept_shape) : nullptr;
  const sw_value* x = mean != nullptr ? averaged(match, *mean, kept_shape, mean_axes) : nullptr;
  return x != nullptr && x->id == difference->input(0).id && mean_axes == axes ? x : nullptr;
}

std::optional<WrittenNorm> match_core(Match& match, const sw_value& centred, const sw_value& factor,
                                      bool is_inverse) {
  Ints kept_shape;
  const sw_value* root = statistic_behind(match, factor, kept_shape);
  const sw_value* shifted = root != nullptr ? under_root(match, *root, is_inverse) : nullptr;
  const std::optional<Node> sum =
      shifted != nullptr ? match.take_maker(*shifted, SW_OP_ADD) : std::nullopt;
  if (!sum) return std::nullopt;
  const size_t constant = match.scalar(sum->input(0)) ? 0 : 1;
  const float epsilon = match.scalar(sum->input(constant)).value_or(0);
  if (!(epsilon >= FLT_MIN && epsilon <= 1)) return std::nullopt;

  WrittenNorm found{.x = &centred, .norm = {.epsilon = epsilon}};
  const sw_value* squares = averaged(match, sum->input(1 - constant), kept_shape, found.axes);
  const sw_value* base = squares != nullptr ? squared(match, *squares) : nullptr;
  if (base == nullptr) return std::nullopt;
  // The difference may be written twice.
  Match longer = match;
  const sw_value* x = uncentred(longer, centred, found.axes);
  const sw_value* again = x != nullptr ? uncentred(longer, *base, found.axes) : nullptr;
  if (again != nullptr && again->id == x->id && longer.is_closed()) {
    match = std::move(longer);
    found.x = x;
    found.norm.centred = true;
  } else if (base->id != centred.id) {
    return std::nullopt;
  }
  return found;
}

// Takes the op that follows `y` if its other operand is a constant that is the same in every row.
const sw_value* take_parameter(Match& match, const sw_value& y, sw_op op, WrittenNorm& found) {
  Match longer = match;
  const std::optional<Node> node = longer.take_sole_reader(y, op);
  const View* given =
      node ? match.constant(node->input(node->input(0).id == y.id ? 1 : 0)) : nullptr;
  if (given == nullptr) return nullptr;
  const View row = given->permuted(found.axes);
  if (row.distinct_count() != given->distinct_count()) return nullptr;
  found.parameters.push_back(row);
  match = std::move(longer);
  return &node->output();
}

}  // namespace

Group::Lower match_norm(Match& match, const Node& anchor) {
  const bool multiplies = anchor.op() == SW_OP_MUL;
  if (!multiplies && anchor.op() != SW_OP_DIV) return nullptr;
  for (size_t first = 0; first < (multiplies ? 2 : 1); ++first) {
    Match trial = match;
    std::optional<WrittenNorm> found =
        match_core(trial, anchor.input(first), anchor.input(1 - first), multiplies);
    if (!found || !trial.is_closed()) continue;
    if (const sw_value* scaled = take_parameter(trial, anchor.output(), SW_OP_MUL, *found)) {
      take_parameter(trial, *scaled, SW_OP_ADD, *found);
    }
    match = std::move(trial);
    return [found = *found](Plan& plan, const Views& views) {
      return normalise_rows(plan, views[found.x->id], found.axes, found.norm, found.parameters);
    };
  }
  return nullptr;
}

}  // namespace samewise::onednn
