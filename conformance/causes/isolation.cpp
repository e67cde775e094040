#include "conformance/causes/isolation.hpp"

#include <samewise/plugin.h>

#include <map>

#include "conformance/causes/edits.hpp"
#include "conformance/causes/unrolling.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// Core shows a decomposition only to backends. This one declines a composite, takes all else, and
// writes down what it is given to run.
struct DecompositionRecorder {
  const sw_host* host = nullptr;
  sw_op declined = 0;
  std::vector<Case> parts;
};
thread_local DecompositionRecorder recorder;

Case case_of_run(const sw_run_args& args) {
  const sw_subgraph& part = *args.subgraph;
  Case c;
  std::map<uint64_t, Ref> refs;
  for (uint64_t i = 0; i < part.input_count; ++i) {
    const sw_value& x = *part.inputs[i];
    Tensor tensor = Tensor::wrap(x.dtype, shape_of(x), {}, sw_view_origin(args.inputs[i])).copy();
    refs[x.id] = x.constant != nullptr ? c.constant(std::move(tensor)) : c.input(std::move(tensor));
  }
  for (const sw_node* node : std::span(part.nodes, part.node_count)) {
    Refs operands;
    for (const sw_value* x : std::span(node->inputs, node->input_count))
      operands.push_back(refs.at(x->id));
    Ref result = c.add(node->op, operands, attributes_of(*node));
    for (const sw_value* y : std::span(node->outputs, node->output_count)) {
      refs[y->id] = result;
      ++result.index;
    }
  }
  for (const sw_value* y : std::span(part.outputs, part.output_count))
    c.outputs.push_back(refs.at(y->id));
  return c;
}

const sw_plugin* recorder_entry(const sw_host* host) {
  recorder.host = host;
  static const sw_plugin table = {.struct_size = sizeof(sw_plugin),
                                  .abi_major = SW_ABI_MAJOR,
                                  .abi_minor = SW_ABI_MINOR,
                                  .opset = SW_OPSET,
                                  .capabilities = SW_CAN_SUBGRAPHS,
                                  .name = "piece-recorder",
                                  .version = "1",
                                  .accept = [](void*, const sw_node* node, sw_allow) -> sw_status {
                                    if (node->op != recorder.declined) return SW_OK;
                                    return recorder.host->fail(SW_DECLINED, "it wants the pieces");
                                  },
                                  .run = [](const sw_run_args* args) -> sw_status {
                                    try {
                                      recorder.parts.push_back(case_of_run(*args));
                                      return SW_OK;
                                    } catch (const std::exception& error) {
                                      return recorder.host->fail(SW_INTERNAL_ERROR, error.what());
                                    }
                                  }};
  return &table;
}

std::optional<Case> decomposed(const Case& c, sw_op composite) {
  Context context;
  context.add_plugin(recorder_entry);
  recorder.declined = composite;
  recorder.parts.clear();
  const CompileOptions options{.devices = {context.open("piece-recorder")},
                               .flags = SW_COMPILE_VERBATIM};
  Executable(context, c.graph(), options).run(Stream(1), c.inputs());
  std::vector<Case> parts = std::exchange(recorder.parts, {});
  return parts.size() == 1 ? std::optional(std::move(parts[0])) : std::nullopt;
}

// Core may order a part's outputs otherwise, and make views of them.
bool repeats(const Outcome& first, const Outcome& again) {
  if (first.status != again.status || first.cause.id() != again.cause.id()) return false;
  return std::ranges::all_of(first.outputs, [&](const Tensor& output) {
    return std::ranges::count(again.outputs, words_of(output), words_of) != 0;
  });
}

// Whether the errors in a node's results are large enough to give those in the case's outputs.
bool accounts_for(const Judge& judge, const Case& c, int node, const Tensors& results,
                  const Tensors& outputs) {
  const Tensors truth = judge.compute(c);
  const Values asked = c.build().results[node];
  const bool results_fit = std::ranges::equal(asked, results, have_same_type_and_shape);
  const bool outputs_fit = std::ranges::equal(truth, outputs, have_same_type_and_shape);
  if (!results_fit || !outputs_fit) return results_fit == outputs_fit;
  const Expectation predicted = judge.expect(c, node, [&](const Node&, const Judge::Operands&) {
    Judge::Results given;
    for (const Tensor& result : results) given.push_back({result.plain()});
    return given;
  });
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Numbers got = numbers_of(outputs[k]);
    const Numbers right = numbers_of(truth[k]);
    const Numbers moved = numbers_of(predicted.outputs[k].value);
    double reach = 0;
    for (size_t i = 0; i < got.size(); ++i) reach = std::fmax(reach, std::abs(moved[i] - right[i]));
    const std::vector<uint8_t> missed = outside(predicted.outputs[k], outputs[k]);
    for (size_t i = 0; i < got.size(); ++i) {
      if (missed[i] != 0 && !(std::abs(got[i] - right[i]) <= 4 * reach)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Evidence> failing_node(const Judge& judge, Subject& subject, const Case& c,
                                     const Tensors& outputs) {
  if (const std::optional<Case> flat = unrolled(judge, c)) {
    if (std::optional<Evidence> alone = failing_node(judge, subject, *flat, {})) return alone;
    std::optional<Evidence> whole = run_trial(judge, subject, *flat);
    if (whole && !whole->judgement().passed()) return whole;
  }
  for (int node = 0; node < std::ssize(c.nodes) && computing_nodes(c) > 1; ++node) {
    if (c.nodes[node].op == SW_OP_BROADCAST) continue;
    std::optional<Evidence> alone = run_trial(judge, subject, node_alone(judge, c, node));
    if (!alone || alone->judgement().passed()) continue;
    // A runner got the ONNX model, and need not compute it in the steps of our lowering.
    const bool is_lowered = subject.info().is_runner && has_model(c);
    if (!is_lowered || accounts_for(judge, c, node, alone->outputs(), outputs)) return alone;
  }
  return std::nullopt;
}

std::optional<FailedPrimitive> failing_primitive(const Judge& judge, Subject& subject,
                                                 const Case& c, const Outcome& outcome) {
  // Each trial of a hang would take the whole timeout.
  if (subject.info().is_runner || outcome.status == Outcome::Status::hang ||
      computing_nodes(c) != 1 || (c.nodes.back().info().traits & SW_TRAIT_COMPOSITE) == 0) {
    return std::nullopt;
  }
  const std::optional<Case> pieces = decomposed(c, c.nodes.back().op);
  if (!pieces || !repeats(outcome, subject.run(*pieces))) return std::nullopt;
  for (int node = 0; node < std::ssize(pieces->nodes); ++node) {
    if (pieces->nodes[node].op == SW_OP_BROADCAST) continue;
    Case alone = node_alone(judge, *pieces, node);
    if (alone.sources.empty()) continue;
    alone.id = c.id;
    alone.dtype = alone.sources[0].tensor.dtype();
    Outcome its = subject.run(alone);
    if (its.status != outcome.status || its.cause.id() != outcome.cause.id()) continue;
    if (!its.ran() || !compare(judge.expect(alone), its.outputs).passed())
      return FailedPrimitive{std::move(alone), std::move(its)};
  }
  return std::nullopt;
}

}  // namespace samewise::conformance
