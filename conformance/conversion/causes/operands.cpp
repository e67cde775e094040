// Operands that are swapped, left out, or taken from elsewhere.
#include "conformance/conversion/causes/search.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

bool has_origin(const Part& part, const std::string& origin) {
  return std::ranges::any_of(
      part.inputs, [&](const auto& input) { return part.origins.at(input.first) == origin; });
}

// Calls `visit(node, operand)` for each operand of this shape that is no constant.
void for_operands(const Part& part, const Shapes& shapes, const Shape& shape,
                  const std::function<void(size_t, size_t)>& visit) {
  for (size_t i = 0; i < part.nodes.size(); ++i) {
    for (size_t k = 0; k < part.nodes[i].inputs.size(); ++k) {
      const std::string& name = part.nodes[i].inputs[k];
      if (!part.weights.contains(name) && shapes.contains(name) && shapes.at(name) == shape)
        visit(i, k);
    }
  }
}

Diagnosis wrong_tensor(const Search& s, const onnx::Node& node, const std::string& read,
                       const std::string& right) {
  return named("changed-operand/tensor", {s.converted.describe(node.name), read, right},
               {node.name}, {}, read + " " + right);
}

// The original's name for a tensor of the converted part, if it has one.
std::string origin_of(const Part& part, const std::string& tensor) {
  return part.origins.contains(tensor) ? part.origins.at(tensor) : tensor;
}

Diagnosis missing_operand(const Search& s, const onnx::Node& node, size_t operand,
                          const std::string& original) {
  return named("changed-operand/missing",
               {operand_text(s.converted, node, operand), s.converted.describe(node.name),
                "\"" + original + "\""},
               {node.name}, {}, node.name);
}

void try_operands_of(Search& s, size_t c, const onnx::Node& right) {
  const onnx::Node& node = s.converted.nodes[c];
  for (size_t k = 1; k < std::max(node.inputs.size(), right.inputs.size()); ++k) {
    const std::string name = operand_of(right, k);
    if (operand_of(node, k).empty() == name.empty() ||
        s.converted.role(node, k) != s.original.role(right, k))
      continue;
    const Search::Trial trial = s.undo([&](Part& part) {
      part.set_operand(c, k, name.empty() ? "" : part.add(s.original.value(name)));
    });
    s.offer(trial, [&] {
      if (!name.empty()) return missing_operand(s, node, k, name);
      return named("changed-operand/extra",
                   {s.converted.describe(node.name), operand_text(s.converted, node, k)},
                   {node.name});
    });
  }
}

// The original may have it in another node, or folded from several.
void try_biases(Search& s, size_t c, size_t operand) {
  const onnx::Node& node = s.converted.nodes[c];
  if (!s.converted_shapes.contains(node.outputs[0])) return;
  const Shape& result = s.converted_shapes.at(node.outputs[0]);
  if (result.size() < 2) return;
  const Tensor weight = s.converted.constant(node, 1);
  const int64_t size = node.op_type == "Attention" && weight    ? weight.shape().back()
                       : nearby::has_part(node.op_type, "Conv") ? result[1]
                                                                : result.back();
  for (const Counterpart& bias : counterparts_in(s.original, {size}, s.converted)) {
    // An Add after the very same op is a node of its own.
    if (bias.form != Counterpart::folded && s.original.count_like(node) > 0) continue;
    s.offer(s.undo([&](Part& part) { part.set_operand(c, operand, part.add(bias.make())); }),
            [&] { return missing_operand(s, node, operand, bias.weight); });
  }
}

}  // namespace

void try_swapped_operands(Search& s) {
  for (size_t c = 0; c < s.converted.nodes.size(); ++c) {
    const onnx::Node& node = s.converted.nodes[c];
    if (is_among(node.op_type, "Add Mul Min Max Sum Mean And Or Equal")) continue;
    for (size_t b = 1; b < node.inputs.size(); ++b) {
      for (size_t a = 0; a < b; ++a) {
        const std::string& first = node.inputs[a];
        const std::string& second = node.inputs[b];
        if (first == second || !s.converted_shapes.contains(first) ||
            !s.converted_shapes.contains(second))
          continue;
        if (node.inputs.size() > 2 && !is_among(node.op_type, "Where Concat") &&
            s.converted_shapes.at(first) != s.converted_shapes.at(second))
          continue;
        s.offer(s.undo([&](Part& part) {
          std::swap(part.nodes[c].inputs[a], part.nodes[c].inputs[b]);
        }),
                [&] {
                  return named("changed-operand/swapped",
                               {s.converted.describe(node.name), operand_text(s.converted, node, a),
                                operand_text(s.converted, node, b)},
                               {node.name}, {}, node.name);
                });
      }
    }
  }
}

void try_optional_operands(Search& s) {
  for (size_t c = 0; c < s.converted.nodes.size(); ++c) {
    const onnx::Node& node = s.converted.nodes[c];
    for (const onnx::Node& right : s.original.nodes) {
      if (family_of(right) == family_of(node)) try_operands_of(s, c, right);
    }
    const onnx::Signature signature = onnx::signature_of(node, s.converted.opset);
    for (size_t k = 1; k < signature.operands.size(); ++k) {
      if (operand_of(node, k).empty() && is_among(signature.operands[k].name, "B C bias beta"))
        try_biases(s, c, k);
    }
  }
}

// Where only one of the two reads a tensor.
void try_foreign_tensors(Search& s) {
  for (const auto& input : s.original.inputs) {
    if (has_origin(s.converted, input.first)) continue;
    for_operands(s.converted, s.converted_shapes, input.second.shape(), [&](size_t c, size_t k) {
      const onnx::Node& node = s.converted.nodes[c];
      s.offer(s.undo([&](Part& part) { part.set_operand(c, k, part.add(input.second)); }),
              [&] { return wrong_tensor(s, node, node.inputs[k], input.first); });
    });
  }
  for (const auto& input : s.converted.inputs) {
    if (has_origin(s.original, origin_of(s.converted, input.first))) continue;
    const std::vector<size_t> readers = s.converted.readers(input.first);
    if (readers.empty()) continue;
    for_operands(s.original, s.original_shapes, input.second.shape(), [&](size_t o, size_t k) {
      const onnx::Node& right = s.original.nodes[o];
      s.offer(s.redo([&](Part& part) { part.set_operand(o, k, part.add(input.second)); }), [&] {
        const auto alike = std::ranges::find(
            readers, family_of(right), [&](size_t c) { return family_of(s.converted.nodes[c]); });
        Diagnosis found =
            wrong_tensor(s, s.converted.nodes[alike != readers.end() ? *alike : readers[0]],
                         input.first, right.inputs[k]);
        found.original_nodes = {right.name};
        return found;
      });
    });
  }
}

void try_own_tensors(Search& s) {
  const Part& own = s.converted;
  for (const auto& entry : s.converted_shapes) {
    const std::string& other = entry.first;
    if (own.weights.contains(other)) continue;
    const onnx::Node* maker = own.maker(other);
    for_operands(own, s.converted_shapes, entry.second, [&](size_t c, size_t k) {
      const std::string& read = own.nodes[c].inputs[k];
      if (read == other || (maker != nullptr && maker >= &own.nodes[c])) return;
      const auto name = [&] { return wrong_tensor(s, own.nodes[c], read, origin_of(own, other)); };
      // To read what the operand is made from is to bypass a node, which has been tried.
      const onnx::Node* bypassed = own.maker(read);
      if (bypassed == nullptr || bypassed->inputs[0] != other || own.readers(read).size() > 1) {
        s.offer(s.undo([&](Part& part) { part.set_operand(c, k, other); }), name);
      }
      if (own.inputs.contains(read) && own.inputs.contains(other) && read < other) {
        s.offer(s.undo([&](Part& part) { std::swap(part.inputs[read], part.inputs[other]); }),
                name);
      }
    });
  }
}

}  // namespace samewise::conformance::conversion::causes
