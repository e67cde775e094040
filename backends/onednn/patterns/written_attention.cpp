// Attention, written out: matmul, perhaps a scale, biases and masks, softmax, and matmul.
#include <cmath>

#include "ops/attention.hpp"
#include "patterns/match.hpp"

namespace samewise::onednn {
namespace {

// An Attention with values in place of its views.
struct WrittenAttention {
  Attention how;
  const sw_value *q = nullptr, *k = nullptr, *v = nullptr;
  std::vector<const sw_value*> edit_operands;
};

// The x of x * a constant, if nothing else reads the product.
const sw_value* take_factor(Match& match, const sw_value& value, float& factor) {
  Match longer = match;
  const std::optional<Node> product = longer.take_maker(value, SW_OP_MUL);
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

bool match_product(Match& match, const sw_value& value, WrittenAttention& found) {
  const sw_value* sums = &value;
  if (const std::optional<Node> quotient = match.take_maker(value, SW_OP_DIV)) {
    found.how.scale = 1 / match.scalar(quotient->input(1)).value_or(NAN);
    if (!std::isnormal(found.how.scale)) return false;
    sums = &quotient->input(0);
  } else {
    sums = take_factor(match, value, found.how.scale);
  }
  const std::optional<Node> product =
      match.take_maker(match.before_reshapes(*sums, 2), SW_OP_MATMUL);
  if (!product || product->input(0).dtype != SW_F32 || sdk::element_count(product->input(0)) == 0) {
    return false;
  }
  found.q = take_factor(match, product->input(0), found.how.query_factor);
  found.k = take_factor(match, product->input(1), found.how.key_factor);
  return match.is_closed();
}

// Goes back from the operand of the softmax, through at most `edits_left` biases and masks.
bool match_scores(Match& match, const sw_value& value, WrittenAttention& found, int edits_left) {
  const sw_value& scores = match.before_reshapes(value, 2);
  const auto through = [&](const sw_value& earlier, const sw_value& operand, ScoreEdit edit) {
    Match longer = match;
    WrittenAttention more = found;
    if (edits_left == 0 || !match_scores(longer, earlier, more, edits_left - 1)) return false;
    more.how.edits.push_back(std::move(edit));
    more.edit_operands.push_back(&operand);
    match = std::move(longer);
    found = std::move(more);
    return true;
  };
  if (const std::optional<Node> sum = match.take_maker(scores, SW_OP_ADD)) {
    return through(sum->input(0), sum->input(1), {}) || through(sum->input(1), sum->input(0), {});
  }
  if (const std::optional<Node> choice = match.take_maker(scores, SW_OP_SELECT)) {
    const bool hides_if = match.scalar(choice->input(1)).has_value();
    const std::optional<float> filler = match.scalar(choice->input(hides_if ? 1 : 2));
    return filler && through(choice->input(hides_if ? 2 : 1), choice->input(0),
                             {.hides_if = hides_if, .filler = *filler});
  }
  return match_product(match, scores, found);
}

// The p of select(p != p, 0, p), with which PyTorch lets a query see no key.
const sw_value* take_nan_guard(Match& match, const sw_value& value, bool& is_guarded) {
  const std::optional<Node> choice = match.take_maker(value, SW_OP_SELECT);
  if (!choice) return &value;
  const std::optional<Node> test = match.take_maker(choice->input(0), SW_OP_COMPARE);
  const sw_value& weights = choice->input(2);
  is_guarded = test && test->integer("comparison") == SW_COMPARE_NE &&
               test->input(0).id == weights.id && test->input(1).id == weights.id &&
               match.scalar(choice->input(1)) == 0;
  return is_guarded ? &weights : &value;
}

}  // namespace

Group::Lower match_attention(Match& match, const Node& anchor) {
  if (anchor.op() != SW_OP_MATMUL || anchor.input(0).dtype != SW_F32) return nullptr;
  WrittenAttention found{.v = &anchor.input(1)};
  const sw_value* weights =
      take_nan_guard(match, match.before_reshapes(anchor.input(0), 2), found.how.zeroes_nan);
  const std::optional<Node> softmax = match.take_maker(*weights, SW_OP_SOFTMAX);
  if (!softmax || softmax->integer("axis") != weights->rank - 1 ||
      sdk::element_count(*weights) == 0 ||
      !match_scores(match, softmax->input(0), found, Attention::most_edits)) {
    return nullptr;
  }
  // A member's result must not also be an operand from outside, as in matmul(p, p).
  const auto is_inside = [&](const sw_value* operand) { return match.makes(*operand); };
  if (std::ranges::any_of(std::array{found.q, found.k, found.v}, is_inside) ||
      std::ranges::any_of(found.edit_operands, is_inside)) {
    return nullptr;
  }
  return [found, shape = result_shape(anchor)](Plan& plan, const Views& views) {
    Attention how = found.how;
    const auto batched = [&](const sw_value* value) {
      const View& view = views[value->id];
      Ints to = shape;
      std::ranges::copy(Sizes(view.shape).last(2), to.end() - 2);
      return plan.reshape(view, to);
    };
    how.q = batched(found.q);
    how.k = batched(found.k);
    how.v = views[found.v->id];
    for (size_t i = 0; i < how.edits.size(); ++i)
      how.edits[i].view = batched(found.edit_operands[i]);
    return attend(plan, std::move(how));
  };
}

}  // namespace samewise::onednn
