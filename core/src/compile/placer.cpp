#include "compile/placer.hpp"

#include <algorithm>

#include "ops/expansion.hpp"

namespace samewise::core {
namespace {

using Devices = std::span<const Ref<Device>>;

class Placer {
 public:
  Placer(const Graph& source, const CompileOptions& options, PlacedGraph& placed)
      : source_(source), options_(options), placed_(placed), graph_(placed.graph) {}

  void place_all() {
    Values inputs;
    for (size_t i = 0; i < source_.inputs().size(); ++i) {
      inputs.push_back(&graph_.add_input(source_.inputs().names()[i], source_.inputs()[i].type));
    }
    placed_.refusals.resize(source_.nodes().size());
    const std::vector<bool> live = source_.live_nodes();
    only_views_ = std::ranges::none_of(
        source_.nodes(), [&](const Node& node) { return live[node.index] && !node.is_view(); });
    const Values outputs = *inline_graph(source_, inputs, [&](const Node& node, const Values& in) {
      return std::optional(place_user_node(node, in));
    });
    for (size_t i = 0; i < outputs.size(); ++i) {
      graph_.add_output(source_.outputs().names()[i], *outputs[i]);
    }
  }

 private:
  struct Mark {
    Graph::Mark graph;
    size_t decisions;
  };

  Mark mark() const { return {graph_.mark(), placed_.decisions.size()}; }

  void rewind(const Mark& mark) {
    graph_.rewind(mark.graph);
    placed_.seats.resize(mark.graph.nodes);
    placed_.decisions.resize(mark.decisions);
  }

  // Passes each needed node of `graph` to `place_one`, and gives the outputs, unless that fails.
  template <class PlaceOne>
  std::optional<Values> inline_graph(const Graph& graph, const Values& inputs, PlaceOne place_one) {
    Values mapped(graph.values().size());
    for (size_t i = 0; i < inputs.size(); ++i) mapped[graph.inputs()[i].id] = inputs[i];
    const auto map = [&](const Value& value) {
      if (mapped[value.id] == nullptr) mapped[value.id] = &graph_.add_constant(value.elements);
      return mapped[value.id];
    };
    const std::vector<bool> live = graph.live_nodes();
    for (const Node& node : graph.nodes()) {
      if (!live[node.index]) continue;
      Values operands;
      for (const Value* operand : node.operands) operands.push_back(map(*operand));
      const std::optional<Values> results = place_one(node, operands);
      if (!results) return std::nullopt;
      for (size_t i = 0; i < results->size(); ++i) mapped[node.results[i]->id] = (*results)[i];
    }
    Values outputs;
    for (size_t i = 0; i < graph.outputs().size(); ++i) outputs.push_back(map(graph.outputs()[i]));
    return outputs;
  }

  Values place_user_node(const Node& node, const Values& operands) {
    origin_ = &node;
    if (auto results = place_node(node, operands, options_.devices)) return *results;
    return keep(graph_.add_copy(node, node.name, operands), SW_PLACE_NOWHERE, nullptr, false);
  }

  // On failure it leaves the graph as it was, and `why_not_` holds the last reason.
  std::optional<Values> place_node(const Node& node, const Values& operands, Devices devices) {
    const bool is_piece = &node != origin_;
    if (node.is_view() && !(options_.verbatim && !is_piece && only_views_)) {
      return place_view(node, operands, is_piece);
    }
    Graph definition;
    for (const Ref<Device>& device : devices) {
      std::string reason = "composites are expanded on request";
      if (!(node.is_composite() && options_.expand_composites)) {
        if (auto results = offer_whole(node, operands, *device)) return results;
        reason = why_not_;
      }
      std::optional<Values> results;
      if (node.is_composite()) results = offer_pieces(node, definition, operands, {&device, 1});
      if (!is_piece) note_refusal(*device, reason, node.is_composite() && !results);
      if (results) return results;
      if (!node.is_composite()) why_not_ = join(node.op_name, ": ", reason);
    }
    // No one backend has all the pieces, but together they may.
    if (!node.is_composite() || devices.size() < 2) return std::nullopt;
    return offer_pieces(node, definition, operands, devices);
  }

  void note_refusal(const Device& device, std::string reason, bool of_pieces_too) {
    if (of_pieces_too && !why_not_.ends_with(reason)) {
      reason += join("; in its decomposition, ", why_not_);
    }
    placed_.refusals[origin_->index].push_back({device.name(), std::move(reason)});
  }

  std::optional<Values> offer_whole(const Node& node, const Values& operands, Device& device) {
    const Mark before = mark();
    const Node& copy = graph_.add_copy(node, origin_->name, operands);
    if (auto reason = device.refusal(copy, options_.allow)) {
      why_not_ = std::move(*reason);
      rewind(before);
      return std::nullopt;
    }
    return fold_or_keep(before, copy, SW_PLACE_COMPUTED, &device, &node != origin_);
  }

  // `definition` is empty at first, and is filled once for all the offers of one node.
  std::optional<Values> offer_pieces(const Node& node, Graph& definition, const Values& operands,
                                     Devices devices) {
    if (!node.custom && definition.outputs().size() == 0) {
      if (!definition.values().empty()) return std::nullopt;
      try {
        Expansion::define(node, definition);
      } catch (const Error& error) {
        // Pieces can pass a limit of rank or size that the node itself is within.
        if (error.status() != SW_INVALID_ARGUMENT) throw;
        why_not_ = error.what();
        return std::nullopt;
      }
    }
    const Mark before = mark();
    auto results = inline_graph(
        node.custom ? *node.custom->definition : definition, operands,
        [&](const Node& piece, const Values& in) { return place_node(piece, in, devices); });
    if (!results) rewind(before);
    return results;
  }

  Values place_view(const Node& node, const Values& operands, bool is_piece) {
    const Mark before = mark();
    return fold_or_keep(before, graph_.add_copy(node, origin_->name, operands), SW_PLACE_VIEW,
                        nullptr, is_piece);
  }

  Values fold_or_keep(const Mark& before, const Node& copy, sw_place_kind kind, Device* device,
                      bool is_piece) {
    const auto constants =
        options_.verbatim ? std::vector<Ref<Constant>>() : fold(copy, device, options_);
    if (constants.empty()) return keep(copy, kind, device, is_piece);
    Decision decision = decide(copy, SW_PLACE_FOLDED, device, is_piece);
    rewind(before);
    placed_.decisions.push_back(std::move(decision));
    Values results;
    for (const Ref<Constant>& constant : constants)
      results.push_back(&graph_.add_constant(constant));
    return results;
  }

  Values keep(const Node& copy, sw_place_kind kind, Device* device, bool is_piece) {
    placed_.seats.push_back({device});
    placed_.decisions.push_back(decide(copy, kind, device, is_piece));
    placed_.decisions.back().node = static_cast<int64_t>(copy.index);
    return copy.results;
  }

  Decision decide(const Node& node, sw_place_kind kind, Device* device, bool is_piece) const {
    int64_t bytes = 0;
    for (const Value* result : node.results) bytes = checked_add(bytes, result->type.bytes());
    return {kind, origin_->index, is_piece, node.op_name, device, bytes};
  }

  const Graph& source_;
  const CompileOptions& options_;
  PlacedGraph& placed_;
  Graph& graph_;
  bool only_views_ = false;
  const Node* origin_ = nullptr;
  std::string why_not_;
};

}  // namespace

void place(const Graph& source, const CompileOptions& options, PlacedGraph& placed) {
  Placer(source, options, placed).place_all();
  seat_views(options, placed);
}

}  // namespace samewise::core
