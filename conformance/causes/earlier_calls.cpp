#include "conformance/causes/earlier_calls.hpp"

#include <fmt/format.h>

#include "conformance/cases/onnx_case.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

Case after_calls(Case c, std::vector<Tensors> calls) {
  c.earlier_calls = std::move(calls);
  return c;
}

// For a runner, which reads only the model and the inputs, these may have other shapes.
Case as_first_call(Case c, const Tensors& inputs) {
  c.earlier_calls.clear();
  auto input = inputs.begin();
  for (Source& source : c.sources) {
    if (!source.is_constant) source.tensor = *input++;
  }
  return c;
}

// Of two runs of the subject.
bool are_alike(const Outcome& a, const Outcome& b) {
  return a.status == b.status && Distance::largest(a.outputs, b.outputs).relative <= 1e-5;
}

// As in `its operand 2, "w"`, for the first node that reads the input.
std::string input_name(const Case& c, size_t input) {
  const std::optional<onnx::Model> model = c.onnx_model.empty() ? std::nullopt : parsed_model_of(c);
  if (!model) return fmt::format("its input {}", input + 1);
  for (const onnx::Node& node : model->nodes()) {
    const auto operand = std::ranges::find(node.inputs, model->inputs().at(input).name);
    if (operand == node.inputs.end()) continue;
    return fmt::format("operand {} of {}", operand - node.inputs.begin() + 1, node.op_type);
  }
  return fmt::format("its input {}", input + 1);
}

// `earlier` has the case's own shapes, and gives `outcome` as its only earlier call.
Cause what_is_kept(Subject& subject, const Case& c, const Tensors& earlier, const Outcome& outcome,
                   const Outcome& fresh) {
  const Outcome again = subject.run(after_calls(c, {c.inputs()}));
  if (!again.ran()) return {.entry = "state-carried/failure", .parts = {again.cause}};
  if (!are_alike(again, fresh)) return {"state-carried"};
  const auto gives_it = [&](const Tensors& inputs) {
    return outcome.ran() && are_alike(subject.run(as_first_call(c, inputs)), outcome);
  };
  if (gives_it(earlier)) return {"stale-output"};
  constexpr size_t most_inputs = 16;
  for (size_t k = 0; k < std::min(earlier.size(), most_inputs); ++k) {
    Tensors mixed = c.inputs();
    mixed[k] = earlier[k];
    if (gives_it(mixed)) return {"stale-operand", {input_name(c, k)}};
  }
  return {"stale-values"};
}

}  // namespace

std::optional<Cause> earlier_call_cause(const Judge& judge, Subject& subject, const Case& c,
                                        const Outcome& outcome) {
  if (c.earlier_calls.empty() || outcome.status == Outcome::Status::hang ||
      outcome.status == Outcome::Status::broke_contract) {
    return std::nullopt;
  }
  const Case alone = after_calls(c, {});
  const Outcome fresh = subject.run(alone);
  const auto differs = [&](const Outcome& later) {
    return !later.ran() || visibly_differs(c.graph(), judge.allow(), fresh.outputs, later.outputs);
  };
  // A subject that varies by itself, as on a random op, is not held to its first answer.
  if (!fresh.ran() || !differs(outcome) || differs(subject.run(alone))) return std::nullopt;
  for (const Tensors& earlier : c.earlier_calls) {
    // If it is the earlier call that fails, no state is involved.
    if (!outcome.ran() && !subject.run(as_first_call(c, earlier)).ran()) return std::nullopt;
    if (!std::ranges::equal(earlier, c.inputs(), have_same_type_and_shape)) continue;
    const Outcome later = subject.run(after_calls(c, {earlier}));
    if (differs(later)) return what_is_kept(subject, c, earlier, later, fresh);
  }
  if (differs(subject.run(after_calls(c, {c.inputs()})))) return Cause{"state-carried"};
  const bool has_one_shape = std::ranges::all_of(c.earlier_calls, [&](const Tensors& earlier) {
    return std::ranges::equal(earlier, c.inputs(), have_same_type_and_shape);
  });
  return has_one_shape ? Cause{"stale-values"} : Cause{"stale-shape"};
}

}  // namespace samewise::conformance
