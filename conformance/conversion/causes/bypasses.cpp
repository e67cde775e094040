// Nodes that only one of the two models has.
#include "conformance/conversion/causes/search.hpp"
#include "conformance/conversion/causes/written_out.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

// The readers of the node's result take `source` in its place.
struct Bypass {
  const onnx::Node* node;
  std::string source;
  int depth;

  void operator()(Part& part) const { part.redirect(node->outputs[0], source); }

  // The last one first.
  onnx::Names skipped(const Part& part) const {
    Part rest = part;
    (*this)(rest);
    rest.prune();
    onnx::Names names;
    for (const onnx::Node& other : part.nodes) {
      if (rest.maker(other.outputs[0]) == nullptr) names.insert(names.begin(), other.name);
    }
    return names;
  }

  std::string text(const Part& part) const {
    const size_t more = skipped(part).size() - 1;
    if (depth == 1 || more == 0) return part.describe(node->name);
    return fmt::format("{} and the {} before it", part.describe(node->name),
                       more == 1 ? "node" : fmt::format("{} nodes", more));
  }
};

// Of the nodes whose op `part` has more often than `other`. A written-out norm or activation is
// bypassed as a whole, after all single nodes.
std::vector<Bypass> surplus_bypasses(const Part& part, const Shapes& shapes, const Part& other) {
  constexpr int deepest = 9;
  std::vector<Bypass> all;
  for (const onnx::Node& node : part.nodes) {
    if (part.count_like(node) <= other.count_like(node) || !shapes.contains(node.outputs[0]))
      continue;
    onnx::Names seen = {node.outputs[0]};
    for (size_t first = 0, depth = 1; depth <= deepest; ++depth) {
      for (const size_t end = seen.size(); first < end; ++first) {
        const onnx::Node* maker = part.maker(seen[first]);
        if (maker == nullptr) continue;
        for (const std::string& name : maker->inputs) {
          const bool is_data =
              !part.weights.contains(name) || (part.inputs.empty() && name == maker->inputs[0]);
          if (!is_data || !shapes.contains(name) || std::ranges::count(seen, name) > 0) continue;
          seen.push_back(name);
          if (depth == 1 || shapes.at(name) == shapes.at(seen[0]))
            all.push_back({&node, name, static_cast<int>(depth)});
        }
      }
    }
  }
  std::ranges::stable_sort(all, {}, &Bypass::depth);
  return all;
}

// The converted node that reads this value of the original. Empty if none is found.
std::string reader_of_value(const Search& s, const Tensor& wanted) {
  onnx::Names names;
  for (const auto& [name, shape] : s.converted_shapes) {
    if (!s.converted.weights.contains(name) && element_count(shape) == wanted.count())
      names.push_back(name);
  }
  const Tensors values = s.converted.compute(names);
  const Numbers expected = numbers_of(wanted);
  for (size_t i = 0; i < names.size(); ++i) {
    if (Gap::between(expected, numbers_of(values[i])).typical > 1e-4 + s.pair.noise) continue;
    if (const std::vector<size_t> readers = s.converted.readers(names[i]); !readers.empty())
      return s.converted.nodes[readers[0]].name;
    const SteppedModel& model = *s.converted.source;
    const auto output = std::ranges::find(s.converted.outputs, names[i]);
    if (output == s.converted.outputs.end()) continue;
    const std::vector<size_t>& steps =
        model.readers(s.pair.restored.outputs[output - s.converted.outputs.begin()]);
    if (!steps.empty()) return model.node_of(steps[0]).name;
  }
  return "";
}

// A fused attention has an operand for what the original does in a node.
std::optional<Diagnosis> as_missing_mask(const Search& s, const Bypass& bypass) {
  const std::vector<size_t> readers = s.original.readers(bypass.node->outputs[0]);
  if (!is_among(bypass.node->op_type, "Add Where") || readers.empty() ||
      s.original.nodes[readers[0]].op_type != "Softmax")
    return std::nullopt;
  for (const onnx::Node& node : s.converted.nodes) {
    for (size_t k = 3; node.op_type.ends_with("Attention") && k < 6; ++k) {
      if (!operand_of(node, k).empty() || !nearby::has_part(s.converted.role(node, k), "mask"))
        continue;
      return named("changed-operand/missing",
                   {operand_text(s.converted, node, k), s.converted.describe(node.name),
                    bypass.text(s.original)},
                   {node.name}, {bypass.node->name}, node.name);
    }
  }
  return std::nullopt;
}

// The node that quantises what the original has in this tensor. Empty if there is none.
std::string quantiser_of(const Search& s, const std::string& original_tensor) {
  const SteppedModel& model = *s.converted.source;
  for (const auto& [input, origin] : s.converted.origins) {
    std::optional<size_t> step = origin == original_tensor ? model.producer(input) : std::nullopt;
    if (step && model.node_of(*step).op_type == "DequantizeLinear")
      step = model.producer(model.node_of(*step).inputs[0]);
    if (step && model.node_of(*step).op_type.starts_with('Q')) return model.node_of(*step).name;
  }
  const Numbers wanted = numbers_of(s.original.value(original_tensor));
  for (const Rounding& quantiser : s.pair.converted.quantisers) {
    const Numbers values = numbers_of(s.pair.restored.value(quantiser.tensor));
    if (quantiser.scale != 0 && Gap::between(wanted, values).typical <= 1e-4 + s.pair.noise)
      return quantiser.node;
  }
  return "";
}

// A tool that leaves every Relu to a quantiser's range has dropped none, but has a wrong range
// here.
std::optional<Diagnosis> as_wrong_range(const Search& s, const Bypass& bypass) {
  const auto count_in = [&](const Part& part) {
    return std::ranges::count(part.source->model().nodes(), bypass.node->op_type,
                              &onnx::Node::op_type);
  };
  if (!bounds_of(s.original, *bypass.node) || count_in(s.converted) > 0 || count_in(s.original) < 2)
    return std::nullopt;
  const std::string quantiser = quantiser_of(s, bypass.source);
  if (quantiser.empty()) return std::nullopt;
  return named("changed-operand/range",
               {bypass.node->op_type == "Relu" ? "zero point" : "scale or zero point",
                s.converted.describe(quantiser), bypass.text(s.original)},
               {quantiser}, {bypass.node->name}, quantiser);
}

Diagnosis dropped(const Search& s, const Bypass& bypass) {
  if (std::optional<Diagnosis> range = as_wrong_range(s, bypass)) return *range;
  if (std::optional<Diagnosis> mask = as_missing_mask(s, bypass)) return *mask;
  const std::string reader = reader_of_value(s, s.original.value(bypass.source));
  const onnx::Names nodes = reader.empty() ? onnx::Names() : onnx::Names{reader};
  const std::string& result = bypass.node->outputs[0];
  // The converted model may still have the node, for other readers.
  const auto is_made_elsewhere = [&](const auto& match) {
    const SteppedModel& model = *s.converted.source;
    const std::optional<size_t> step =
        match.second.original == result ? model.producer(match.first) : std::nullopt;
    const auto is_alike = [&](const std::string& name) {
      const auto operand = s.alignment.matches().find(name);
      return operand != s.alignment.matches().end() && operand->second.original == bypass.source;
    };
    return step && family_of(model.node_of(*step)) == family_of(*bypass.node) &&
           (bypass.depth > 1 ? model.node_of(*step).name != reader
                             : std::ranges::any_of(model.steps()[*step].inputs, is_alike)) &&
           s.pair.restored.maker(match.first) == nullptr;
  };
  if (!reader.empty() && std::ranges::any_of(s.alignment.matches(), is_made_elsewhere)) {
    return named("changed-operand/tensor", {s.converted.describe(reader), bypass.source, result},
                 nodes, {}, reader);
  }
  return named("dropped-node", {bypass.text(s.original)}, nodes, bypass.skipped(s.original),
               bypass.node->name);
}

// The converted model may have written out what is one node in the original.
void try_dropped_steps(Search& s, size_t index) {
  const onnx::Node& whole = s.original.nodes[index];
  if (s.converted.count_like(whole) >= s.original.count_like(whole)) return;
  const std::optional<Part> steps = written_out(s.original, index);
  if (!steps) return;
  for (const onnx::Node& step : steps->nodes) {
    if (step.name != whole.name || steps->count_like(step) <= s.converted.count_like(step))
      continue;
    const Bypass bypass{&step, step.inputs[0], 1};
    s.offer(s.redo([&](Part& part) { bypass(part = *steps); }), [&] {
      return named("dropped-node/step", {step.op_type, s.original.describe(whole.name)},
                   {reader_of_value(s, steps->value(bypass.source))}, {whole.name}, whole.name);
    });
  }
}

}  // namespace

void try_added_nodes(Search& s) {
  for (const Bypass& bypass : surplus_bypasses(s.converted, s.converted_shapes, s.original)) {
    s.offer(s.undo(bypass), [&] {
      const onnx::Node& node = *bypass.node;
      const std::optional<Range> bounds = bounds_of(s.converted, node);
      if (!bounds || node.op_type == "Relu") {
        return named("added-node", {bypass.text(s.converted)}, bypass.skipped(s.converted), {},
                     node.name);
      }
      return clipping("the operand of the added " + s.converted.describe(node.name), *bounds,
                      numbers_of(s.converted.value(bypass.source)), node.name);
    });
  }
}

void try_dropped_nodes(Search& s) {
  for (const Bypass& bypass : surplus_bypasses(s.original, s.original_shapes, s.converted)) {
    s.offer(s.redo(bypass), [&] { return dropped(s, bypass); });
  }
  for (size_t i = 0; i < s.original.nodes.size() && s.is_open(); ++i) try_dropped_steps(s, i);
}

}  // namespace samewise::conformance::conversion::causes
