// A variant's lines, read: all of its model but the elements of its tensors.
#pragma once

#include "conformance/cases/onnx/expression.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::onnx_text {

struct TensorLine {
  std::string role;  // "input", "weight" or "default".
  std::string name;
  ElementType type;
  Shape shape = {};
  Names size_texts = {};
  std::string data = {};  // "uniform", "=", and so on; or empty.
  Numbers arguments = {};
  Numbers extras = {};  // Those after `and`.
};

struct Draft {
  std::vector<TensorLine> tensors;  // Also those that no node reads.
  std::string nodes;
  std::string attributes;  // "a = 1, b = [2, 3]", for the node under test.
  Names outputs;
  Names symbolic;
  std::vector<Settings> earlier_calls;  // The sizes that each changes.
};

Draft draft_of(const Variant& variant);

// As they are written.
std::vector<onnx::Node> written_nodes(const Variant& variant, const Draft& draft);
// Throws if a seed has none.
onnx::Node& tested_node(const Entry& entry, std::vector<onnx::Node>& nodes);
// All that these nodes and their subgraphs read.
Names tensors_read_by(const std::vector<onnx::Node>& nodes);

}  // namespace samewise::conformance::onnx_text
