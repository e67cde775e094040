// Core's decomposition of a composite, and the bound that follows from it.
#include <samewise/plugin.h>

#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

// Core shows a decomposition only to backends. This one declines a composite, takes all else, and
// records what it is given to run.
struct PieceRecorder {
  const sw_host* host = nullptr;
  sw_op declined = 0;
  std::vector<Case> parts;
};
thread_local PieceRecorder piece_recorder;

Case case_of_run(const sw_run_args& args) {
  const sw_subgraph& part = *args.subgraph;
  Tensors inputs;
  for (uint64_t i = 0; i < part.input_count; ++i) {
    const sw_value& x = *part.inputs[i];
    inputs.push_back(Tensor::wrap(x.dtype, shape_of(x), {}, sw_view_origin(args.inputs[i])).copy());
  }
  Case c;
  c.take_graph(
      Case::from({sizeof(sw_graph_info), part.nodes, part.node_count, part.inputs, nullptr,
                  part.input_count, part.outputs, nullptr, part.output_count, part.value_count},
                 inputs));
  for (size_t i = 0; i < inputs.size(); ++i)
    c.sources[i].is_constant = part.inputs[i]->constant != nullptr;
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

// Unless the composite is exact, a backend may skip a piece's rounding or round elsewhere.
Judge::Results expect_piece(const JudgedNode& composite, const Node& piece,
                            const Judge::Operands& operands) {
  Judge::Results results = composite.judge.expect(piece, operands, false);
  const sw_dtype dtype = results[0].value.dtype();
  const bool rounds = record_of(piece.op).has(Property::rounds) && is_float(dtype);
  if (!rounds || composite.accuracy == SW_ACCURACY_EXACT) return results;
  Expected& y = results[0] = banded(std::move(results[0]));
  for (size_t i = 0; i < y.low.size(); ++i) {
    y.low[i] -= Format::of(dtype).spacing(y.low[i]);
    y.high[i] += Format::of(dtype).spacing(y.high[i]);
    y.also[i] &= ~signed_zero;
  }
  return results;
}

}  // namespace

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

Judge::Results decomposition_bound(const JudgedNode& judged) {
  // Core may reorder inputs and outputs, so each passes through an identity that has its number.
  Case c = Case::of(judged.node, judged.values());
  Node node = std::move(c.nodes[0]);
  node.name.clear();
  c.nodes.clear();
  const auto label = [&](Ref& ref) {
    c.nodes.push_back({SW_OP_STOP_GRADIENT, {ref}, {}, std::to_string(ref.index)});
    ref = {static_cast<int>(c.nodes.size()) - 1, 0};
  };
  for (Ref& input : node.inputs) label(input);
  c.nodes.push_back(node);
  for (Ref& output : c.outputs) {
    output.node = static_cast<int>(node.inputs.size());
    label(output);
  }
  // Core runs nothing for results that are empty.
  Judge::Results results = list_of(judged.computed(), exactly);
  const NodeRule rule = [&](const Node& piece, const Judge::Operands& operands, bool) {
    if (piece.name.empty()) return expect_piece(judged, piece, operands);
    const size_t k = std::stoul(piece.name);
    if (piece.inputs[0].is_source()) return Judge::Results{*judged.operands[k]};
    return Judge::Results{results[k] = *operands[0]};
  };
  if (const std::optional<Case> pieces = decomposed(c, node.op)) propagate(*pieces, rule);
  return results;
}

}  // namespace samewise::conformance
