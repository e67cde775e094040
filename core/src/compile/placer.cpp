#include "compile/placer.hpp"

#include <algorithm>
#include <unordered_map>

namespace samewise::core {
namespace {

using Devices = std::span<const Ref<Device>>;

// By a scan's bodies: the last live scan that is like it but has further stacks. See NodeBodies.
using Extensions = std::unordered_map<const NodeBodies*, const Node*>;

Extensions extensions_in(const Graph& graph, const std::vector<bool>& live) {
  Extensions found;
  for (const Node& node : graph.nodes()) {
    if (!live[node.index] || !node.inner || !node.inner->extends) continue;
    found[node.inner->extends.get()] = &node;
  }
  return found;
}

// The node that runs in place of `node`.
const Node* replacement_for(const Node& node, const Extensions& extensions) {
  const auto found = extensions.find(node.inner.get());
  const bool is_extended = found != extensions.end() && found->second->operands == node.operands;
  return is_extended ? found->second : &node;
}

// The dequantize that a value comes from, through any views; or null.
const Node* dequantize_behind(const Value* value) {
  while (value->producer != nullptr && value->producer->is_view()) {
    value = value->producer->operands[0];
  }
  const Node* node = value->producer;
  return node != nullptr && node->op == SW_OP_DEQUANTIZE ? node : nullptr;
}

// By node: whether it dequantises 8-bit weights for a product with dequantised bytes. Folding it
// would hide from a backend that it can multiply the integers.
std::vector<bool> integer_weights_in(const Graph& graph) {
  const auto reads_bytes = [](const Node* node) {
    if (node == nullptr) return false;
    const sw_dtype stored = node->operands[0]->type.dtype;
    return (stored == SW_I8 || stored == SW_U8) && node->results[0]->type.dtype == SW_F32;
  };
  std::vector<bool> found(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    if (node.op != SW_OP_CONV && node.op != SW_OP_MATMUL) continue;
    const Node* x = dequantize_behind(node.operands[0]);
    const Node* w = dequantize_behind(node.operands[1]);
    if (reads_bytes(x) && reads_bytes(w) && !x->operands[0]->elements) found[w->index] = true;
  }
  return found;
}

// The weights of a product, which are read once to be packed; or a table of which few rows are
// picked, such as an embedding that is tied to those weights.
std::optional<size_t> operand_read_sparingly(const Node& node) {
  constexpr int64_t rows_for_each_pick = 16;
  if (node.op == SW_OP_MATMUL) return 1;
  const bool picks_few =
      node.op == SW_OP_GATHER &&
      node.results[0]->type.count() <= node.operands[0]->type.count() / rows_for_each_pick;
  return picks_few ? std::optional<size_t>(0) : std::nullopt;
}

class Placer {
 public:
  // `outer_name` is for the nodes of a body that have no name of their own.
  Placer(const Graph& source, const CompileOptions& options, PlacedGraph& placed,
         const char* outer_name = "")
      : source_(source),
        options_(options),
        placed_(placed),
        graph_(placed.graph),
        outer_name_(outer_name) {}

  // For each input of a body, `fixed` has the constant or its broadcast that it is, or null.
  // False if `gives_up_` is set and some node finds no backend.
  bool place_all(const Values& fixed = {}) {
    Values inputs(source_.inputs().size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!fixed.empty() && fixed[i] != nullptr) continue;
      inputs[i] = &graph_.add_input(source_.inputs().names()[i], source_.inputs()[i].type);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != nullptr) continue;
      inputs[i] = &graph_.add_constant(constant_behind(fixed[i])->elements);
      if (fixed[i]->elements) continue;
      inputs[i] = graph_.add_copy(*fixed[i]->producer, outer_name_, {inputs[i]}).results[0];
      placed_.assignments.emplace_back();
    }
    placed_.refusals.resize(source_.nodes().size());
    placed_.assignments.reserve(source_.nodes().size());
    placed_.decisions.reserve(source_.nodes().size());
    const std::vector<bool> live = source_.live_nodes();
    only_views_ = std::ranges::none_of(
        source_.nodes(), [&](const Node& node) { return live[node.index] && !node.is_view(); });
    const auto outputs = inline_graph(source_, inputs, [&](const Node& node, const Values& in) {
      return place_user_node(node, in);
    });
    for (size_t i = 0; outputs && i < outputs->size(); ++i) {
      graph_.add_output(source_.outputs().names()[i], *(*outputs)[i]);
    }
    return outputs.has_value();
  }

 private:
  struct Mark {
    Graph::Mark graph;
    size_t decisions;
  };

  Mark mark() const { return {graph_.mark(), placed_.decisions.size()}; }

  void rewind(const Mark& mark) {
    graph_.rewind(mark.graph);
    placed_.assignments.resize(mark.graph.nodes);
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
    const Extensions extensions = extensions_in(graph, live);
    Values operands;
    for (const Node& node : graph.nodes()) {
      if (!live[node.index]) continue;
      const Node& runner = *replacement_for(node, extensions);
      // A node's results have consecutive ids.
      const auto first_result = mapped.begin() + runner.results[0]->id;
      if (*first_result == nullptr) {
        operands.clear();
        for (const Value* operand : node.operands) operands.push_back(map(*operand));
        const std::optional<Values> results = place_one(runner, operands);
        if (!results) return std::nullopt;
        std::ranges::copy(*results, first_result);
      }
      if (&runner != &node) {
        std::copy_n(first_result, node.results.size(), mapped.begin() + node.results[0]->id);
      }
    }
    Values outputs;
    for (const Value* output : graph.outputs().list()) outputs.push_back(map(*output));
    return outputs;
  }

  std::optional<Values> place_user_node(const Node& node, const Values& operands) {
    if (node.is_parameter()) {
      invalid(
          "an output depends on an argument of a loop's body, outside that loop; such a value "
          "leaves the loop only as one of its results");
    }
    origin_ = &node;
    name_ = *node.name != 0 ? node.name : outer_name_;
    if (auto results = place_node(node, operands, devices_for(node))) return results;
    if (gives_up_) return std::nullopt;
    return keep(node, graph_.add_copy(node, name_, operands), SW_PLACE_NOWHERE);
  }

  // The user's list, with the node's own choice first. Valid until the next call.
  Devices devices_for(const Node& node) {
    const uint64_t index = node.preferred_device;
    if (index == 0) return options_.devices;
    if (index >= options_.devices.size()) {
      invalid(node.label(), " prefers device ", index, ", counted from 0, but the list has only ",
              options_.devices.size());
    }
    reordered_ = options_.devices;
    const auto chosen = reordered_.begin() + static_cast<ptrdiff_t>(index);
    std::rotate(reordered_.begin(), chosen, chosen + 1);
    return reordered_;
  }

  // On failure it leaves the graph as it was, and `why_not_` holds the last reason.
  std::optional<Values> place_node(const Node& node, const Values& operands, Devices devices) {
    const bool is_piece = &node != origin_;
    if (node.is_view() && !(options_.verbatim && !is_piece && only_views_)) {
      const Mark before = mark();
      return fold_or_keep(before, node, graph_.add_copy(node, name_, operands), SW_PLACE_VIEW);
    }
    if (node.is_control()) return place_control(node, operands, devices);
    std::shared_ptr<const Graph> definition;
    for (const Ref<Device>& device : devices) {
      const bool is_offered = !(node.is_composite() && options_.expand_composites);
      if (is_offered) {
        if (auto results = offer_whole(node, operands, *device)) return results;
      }
      const std::string reason = is_offered ? why_not_ : "composites are expanded on request";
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
    const Node& copy = graph_.add_copy(node, name_, operands);
    if (auto reason = device.refusal(copy, options_.allow)) {
      why_not_ = std::move(*reason);
      rewind(before);
      return std::nullopt;
    }
    if (auto results = keep_with_transpose(before, node, operands, device)) return results;
    if (&node == origin_ && integer_weights_[node.index] && device.can(SW_CAN_SUBGRAPHS)) {
      return keep(node, copy, SW_PLACE_COMPUTED, &device);
    }
    return fold_or_keep(before, node, copy, SW_PLACE_COMPUTED, &device);
  }

  // Reading a folded transpose writes it out. Where a backend can as well read the elements where
  // they lie, it gets the source and the transpose, if it takes that.
  std::optional<Values> keep_with_transpose(const Mark& before, const Node& node,
                                            const Values& given, Device& device) {
    const std::optional<size_t> which = operand_read_sparingly(node);
    if (!which || constant_behind(given[1 - *which]) != nullptr || !given[*which]->elements ||
        !device.can(SW_CAN_SUBGRAPHS) || !device.can(SW_CAN_CONSTANTS) || device.has_own_memory()) {
      return std::nullopt;
    }
    Constant* source = given[*which]->elements->transposed_source();
    if (source == nullptr) return std::nullopt;
    Graph trial;
    const Values weights = {&trial.add_constant(Ref(source))};
    const Node& transpose =
        trial.add_node(SW_OP_TRANSPOSE, "", weights, {{{"permutation", Ints{1, 0}}}});
    if (device.refusal(transpose, options_.allow)) return std::nullopt;
    rewind(before);
    Values operands = given;
    operands[*which] =
        graph_.add_copy(transpose, name_, {&graph_.add_constant(Ref(source))}).results[0];
    placed_.assignments.emplace_back();
    return keep(node, graph_.add_copy(node, name_, operands), SW_PLACE_COMPUTED, &device);
  }

  // `definition` is made at the first offer of a node, and serves the later ones.
  std::optional<Values> offer_pieces(const Node& node, std::shared_ptr<const Graph>& definition,
                                     const Values& operands, Devices devices) {
    try {
      if (!definition) definition = decomposition_of(node);
    } catch (const Error& error) {
      // Pieces can pass a limit of rank or size that the node itself is within.
      if (error.status() != SW_INVALID_ARGUMENT) throw;
      why_not_ = error.what();
      return std::nullopt;
    }
    const Mark before = mark();
    auto results = inline_graph(*definition, operands, [&](const Node& piece, const Values& in) {
      return place_node(piece, in, devices);
    });
    if (!results) rewind(before);
    return results;
  }

  // The user's own control node is always kept, and its bodies tell what no backend takes.
  std::optional<Values> place_control(const Node& node, const Values& operands, Devices devices) {
    const auto control = std::make_shared<PlacedControl>(ControlSignature::of(node));
    const ControlSignature& signature = control->signature;
    Values passed;
    Values fixed;
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_fixed =
          i >= signature.first_input() + signature.carried + signature.sequences &&
          constant_behind(operands[i]) != nullptr;
      if (!is_fixed) passed.push_back(operands[i]);
      if (i >= signature.first_input()) fixed.push_back(is_fixed ? operands[i] : nullptr);
    }
    for (const auto& source : node.inner->bodies) {
      PlacedBody& body = control->bodies.emplace_back(source, options_);
      body.options.devices.assign(devices.begin(), devices.end());
      Placer inner(*source, body.options, body.placed, name_);
      inner.gives_up_ = &node != origin_ || gives_up_;
      if (!inner.place_all(fixed)) {
        why_not_ = inner.why_not_;
        return std::nullopt;
      }
    }
    choose_memories(*control);
    for (PlacedBody& body : control->bodies) assign_views(body.options, body.placed);
    Values results = keep(node, graph_.add_copy(node, name_, passed), SW_PLACE_CONTROL);
    placed_.assignments.back().control = control;
    return results;
  }

  // `copy` is the placed graph's last node, and was made from `node`.
  Values fold_or_keep(const Mark& before, const Node& node, const Node& copy, sw_place_kind kind,
                      Device* device = nullptr) {
    const auto constants =
        options_.verbatim ? std::vector<Ref<Constant>>() : fold(copy, device, options_);
    if (constants.empty()) return keep(node, copy, kind, device);
    rewind(before);
    decide(node, SW_PLACE_FOLDED, device, -1);
    Values results;
    for (const auto& constant : constants) results.push_back(&graph_.add_constant(constant));
    return results;
  }

  Values keep(const Node& node, const Node& copy, sw_place_kind kind, Device* device = nullptr) {
    placed_.assignments.push_back({device});
    decide(node, kind, device, static_cast<int64_t>(copy.index));
    return copy.results;
  }

  void decide(const Node& node, sw_place_kind kind, Device* device, int64_t placed_index) {
    int64_t bytes = 0;
    for (const Value* result : node.results) bytes = checked_add(bytes, result->type.bytes());
    placed_.decisions.push_back(
        {kind, origin_->index, &node != origin_, node.op_name, device, bytes, placed_index});
  }

  const Graph& source_;
  const CompileOptions& options_;
  PlacedGraph& placed_;
  Graph& graph_;
  const char* outer_name_;
  std::vector<bool> integer_weights_ = integer_weights_in(source_);
  bool gives_up_ = false;  // In a piece's body, an unplaced node refuses the composite.
  bool only_views_ = false;
  const Node* origin_ = nullptr;
  const char* name_ = "";
  std::string why_not_;
  std::vector<Ref<Device>> reordered_;
};

}  // namespace

ControlSignature ControlSignature::of(const Node& node) {
  const auto number = [&](std::string_view name) {
    return node.attrs.find(name) != nullptr ? node.attrs.integer(name) : 0;
  };
  return {node.op, static_cast<size_t>(number("carried")), static_cast<size_t>(number("sequences")),
          number("length"), number("reverse") != 0};
}

void place(const Graph& source, const CompileOptions& options, PlacedGraph& placed) {
  Placer(source, options, placed).place_all();
  assign_views(options, placed);
}

}  // namespace samewise::core
