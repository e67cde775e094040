// Softmax and batch norm. The other norms go through their decompositions.
#include "gradients/rule.hpp"
#include "ops/layout.hpp"

namespace samewise::core {
namespace {

void softmax_rule(Backward& b) {
  const Term y = b.result().widened();
  const Term g = b.seed().widened();
  b.give(0, y * (g - spread(g * y, SW_REDUCE_SUM, {b.integer("axis")})));
}

void log_softmax_rule(Backward& b) {
  const Term g = b.seed().widened();
  const Term shares = apply(SW_OP_EXP, b.result().widened());
  b.give(0, g - shares * spread(g, SW_REDUCE_SUM, {b.integer("axis")}));
}

// The mean is taken from x before anything is summed, since it may be far larger than the spread.
void given_statistics_rule(Backward& b, const Ints& axes) {
  const Term g = b.seed().widened();
  const Term variance = b.operand(4).widened() + b.real("epsilon");
  const Term root = apply(SW_OP_SQRT, variance);
  const Term slope = b.operand(1).widened() / root;
  const Term centred = b.operand(0).widened() - unreduce(b.operand(3).widened(), axes, g.shape());
  const Term dscale = reduce(g * centred, SW_REDUCE_SUM, axes) / root;
  const Term dbias = reduce(g, SW_REDUCE_SUM, axes);
  b.give(0, g * unreduce(slope, axes, g.shape()));
  b.give(1, dscale);
  b.give(2, dbias);
  b.give(3, -dbias * slope);
  b.give(4, dscale * b.operand(1).widened() / variance * -0.5);
}

void batch_norm_rule(Backward& b) {
  const Term x = b.operand(0);
  const Ints axes = axes_from(0, x.rank(), Layout::parse(b.text("layout"), "NC", "layout").channel);
  if (b.integer("training") == 0) return given_statistics_rule(b, axes);

  // Statistics in 16 bits are too coarse, so they are computed again.
  const Term scale = b.operand(1).widened();
  const Terms forward =
      is_half(b.operand(1).dtype())
          ? b.add_node(SW_OP_BATCH_NORM, {x, scale, b.operand(2).widened()}, b.list)
          : Terms{b.result(0), b.result(1), b.result(2)};
  if (b.has_seed(0)) {
    const Terms gradients =
        b.add_node(SW_OP_BATCH_NORM_GRAD, {x, scale, forward[1], forward[2], b.seed()},
                   {{"layout", b.text("layout")}, {"epsilon", b.real("epsilon")}});
    for (size_t i = 0; i < gradients.size(); ++i) b.give(i, gradients[i]);
  }
  const double count = count_along(x.shape(), axes);
  const auto wide = [&](const Term& vector) { return unreduce(vector, axes, x.shape()); };
  if (b.has_seed(1)) b.give(0, wide(b.seed(1).widened() / count));
  if (b.has_seed(2)) {
    b.give(0, (x.widened() - wide(forward[1])) * wide(b.seed(2).widened() / (count / 2)));
  }
}

}  // namespace

Rules normalisation_rules() {
  return {{SW_OP_SOFTMAX, softmax_rule},
          {SW_OP_LOG_SOFTMAX, log_softmax_rule},
          {SW_OP_BATCH_NORM, batch_norm_rule}};
}

}  // namespace samewise::core
