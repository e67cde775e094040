#include "conformance/causes/pieces.hpp"

#include <samewise/plugin.h>

#include <map>

#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// Core shows a decomposition only to backends. This one declines a composite, takes all else, and
// writes down what it is given to run.
struct PieceRecorder {
  const sw_host* host = nullptr;
  sw_op declined = 0;
  std::vector<Case> parts;
};
thread_local PieceRecorder piece_recorder;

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

const sw_plugin* piece_recorder_entry(const sw_host* host) {
  piece_recorder.host = host;
  static const sw_plugin table = {
      .struct_size = sizeof(sw_plugin),
      .abi_major = SW_ABI_MAJOR,
      .abi_minor = SW_ABI_MINOR,
      .opset = SW_OPSET,
      .capabilities = SW_CAN_SUBGRAPHS,
      .name = "piece-recorder",
      .version = "1",
      .accept = [](void*, const sw_node* node, sw_allow) -> sw_status {
        if (node->op != piece_recorder.declined) return SW_OK;
        return piece_recorder.host->fail(SW_DECLINED, "it wants the pieces");
      },
      .run = [](const sw_run_args* args) -> sw_status {
        try {
          piece_recorder.parts.push_back(case_of_run(*args));
          return SW_OK;
        } catch (const std::exception& error) {
          return piece_recorder.host->fail(SW_INTERNAL_ERROR, error.what());
        }
      }};
  return &table;
}

std::optional<Case> decomposed(const Case& c, sw_op composite) {
  Context context;
  context.add_plugin(piece_recorder_entry);
  piece_recorder.declined = composite;
  piece_recorder.parts.clear();
  const CompileOptions options{.devices = {context.open("piece-recorder")},
                               .flags = SW_COMPILE_VERBATIM};
  Executable(context, c.graph(), options).run(Stream(1), c.inputs());
  std::vector<Case> parts = std::exchange(piece_recorder.parts, {});
  return parts.size() == 1 ? std::optional(std::move(parts[0])) : std::nullopt;
}

// Core may order a part's outputs otherwise, and make views of them.
bool repeats(const Outcome& first, const Outcome& again) {
  if (first.status != again.status || first.cause.id != again.cause.id) return false;
  return std::ranges::all_of(first.outputs, [&](const Tensor& output) {
    return std::ranges::count(again.outputs, words_of(output), words_of) != 0;
  });
}

}  // namespace

std::optional<FailedPiece> piece_at_fault(const Judge& judge, Subject& subject, const Case& c,
                                          const Outcome& outcome) {
  // Each trial of a hang would take the whole timeout.
  if (subject.info().is_runner || outcome.status == Outcome::Status::hang ||
      working_nodes(c) != 1 || (c.nodes.back().info().traits & SW_TRAIT_COMPOSITE) == 0) {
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
    if (its.status != outcome.status || its.cause.id != outcome.cause.id) continue;
    if (!its.ran() || !compare(judge.expect(alone), its.outputs).passed())
      return FailedPiece{std::move(alone), std::move(its)};
  }
  return std::nullopt;
}

}  // namespace samewise::conformance
