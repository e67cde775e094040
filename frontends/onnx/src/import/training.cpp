// Losses, and the optimisers of ai.onnx.preview.training.
#include "import/families.hpp"

namespace samewise::onnx {
namespace {

enum LossReduction : int64_t { loss_none, loss_sum, loss_mean };

Value likelihood_loss(Call& call, const Value& log_probabilities) {
  const Value rows = moveaxis(log_probabilities, 1, -1);
  const int64_t classes = size_of(rows, -1);
  const Value targets =
      cast(with_shape(call.operand(1), sizes_of(rows, 0, rows.rank() - 1), "the targets"), SW_I64);
  const Value counts = call.has("ignore_index") ? not_equal(targets, call.integer("ignore_index"))
                                                : full(call.graph(), SW_BOOL, targets.shape(), 1);
  const Value chosen = call.checked_positions(select(counts, targets, 0), classes);
  const Value read = gather_per_sample(rows, chosen, targets.rank(), targets.rank());
  const Value weights =
      call.has(2)
          ? gather(widened(with_shape(call.operand(2), {classes}, "the weights")), chosen, 0)
          : full(call.graph(), rows.dtype(), {}, 1);
  Value loss = select(counts, -read * weights, 0);
  const int64_t reduction =
      call.choice("reduction", {{"none", loss_none}, {"sum", loss_sum}, {"mean", loss_mean}});
  if (reduction != loss_none) loss = sum(loss);
  if (reduction == loss_mean) loss = loss / sum(select(counts, weights, 0), all_axes(targets));
  return cast(loss, call.operand(0).dtype());
}

Values lower_likelihood_loss(Call& call) {
  require_rank(call.operand(0), 2, "the input");
  return {likelihood_loss(call, widened(call.operand(0)))};
}

Values lower_cross_entropy(Call& call) {
  require_rank(call.operand(0), 2, "the scores");
  const Value logs = log_softmax(widened(call.operand(0)), 1);
  return {likelihood_loss(call, logs), cast(logs, call.operand(0).dtype())};
}

// What an optimiser has for one parameter.
struct Update {
  Value rate;
  Value count;  // Of the updates so far.
  Value x;
  Value gradient;  // With that of the regularisation.
  Values state;
};

// The operands are the rate, the count, all parameters, all gradients, and then each kind of state
// for all parameters. The results are in that order too.
template <Values (*Step)(Call&, const Update&), size_t States>
Values lower_optimiser(Call& call) {
  const Values operands = call.operands();
  const size_t n = operands.size() / (States + 2);
  if (operands.size() != 2 + n * (States + 2) || call.output_count() != n * (States + 1)) {
    invalid("each parameter needs {} operands and {} outputs", States + 2, States + 1);
  }
  Values results(call.output_count());
  for (size_t i = 0; i < n; ++i) {
    const Value& x = operands[2 + i];
    Update update{cast(as_scalar(operands[0], "R"), x.dtype()),
                  cast(as_scalar(operands[1], "T"), x.dtype()),
                  x,
                  x * call.real("norm_coefficient", 0) + operands[2 + n + i],
                  {}};
    for (size_t kind = 0; kind < States; ++kind) {
      update.state.push_back(operands[2 + (2 + kind) * n + i]);
    }
    const Values stepped = Step(call, update);
    for (size_t kind = 0; kind <= States; ++kind) results[kind * n + i] = stepped[kind];
  }
  return results;
}

Values adagrad_step(Call& call, const Update& u) {
  const Value rate = u.rate / (u.count * call.real("decay_factor", 0) + 1);
  const Value squares = u.state[0] + u.gradient * u.gradient;
  return {u.x - rate * u.gradient / (sqrt(squares) + call.real("epsilon", 1e-6F)), squares};
}

Values adam_step(Call& call, const Update& u) {
  const double alpha = call.real("alpha", 0.9F);
  const double beta = call.real("beta", 0.999F);
  const auto unbiased = [&](double decay) {
    return 1 - pow(full(call.graph(), u.x.dtype(), {}, decay), u.count);
  };
  const Value first = u.state[0] * alpha + u.gradient * (1 - alpha);
  const Value second = u.state[1] * beta + u.gradient * u.gradient * (1 - beta);
  const Value rate = select(u.count > 0, u.rate * sqrt(unbiased(beta)) / unbiased(alpha), u.rate);
  const Value x = u.x - rate * first / (sqrt(second) + call.real("epsilon", 1e-6F));
  return {x * (1 - call.real("norm_coefficient_post", 0)), first, second};
}

Values momentum_step(Call& call, const Update& u) {
  const double alpha = call.real("alpha");
  const Value velocity =
      u.state[0] * alpha + select(u.count > 0, u.gradient * call.real("beta"), u.gradient);
  const bool looks_ahead = call.choice("mode", {{"standard", 0}, {"nesterov", 1}}) == 1;
  return {u.x - u.rate * (looks_ahead ? u.gradient + velocity * alpha : velocity), velocity};
}

}  // namespace

Lowerings training_lowerings() {
  return {
      {"NegativeLogLikelihoodLoss", lower_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", lower_cross_entropy},
      {"ai.onnx.preview.training.Adagrad", lower_optimiser<adagrad_step, 1>},
      {"ai.onnx.preview.training.Adam", lower_optimiser<adam_step, 2>},
      {"ai.onnx.preview.training.Momentum", lower_optimiser<momentum_step, 1>},
  };
}

}  // namespace samewise::onnx
