// A case's ONNX nodes and inputs, as plain data that the search can edit.
#pragma once

#include <set>

#include "conformance/cases/onnx_case.hpp"

namespace samewise::conformance {

struct OnnxProgram {
  onnx::Definition definition;
  Tensors inputs;
  // The inputs that hold a shape, axes or the like. Other numbers there make another program.
  std::set<std::string> structural_inputs = {};

  // The case's own model, or its export. Nothing if ONNX cannot say the same.
  static std::optional<OnnxProgram> of(const Case& c);

  // A case with the id and the flags of `like`, but no earlier calls. It leaves out what no output
  // needs. Nothing if the nodes break their schemas, cannot be imported, or may never end.
  std::optional<Case> as_case(const Case& like) const;
};

// The ops of the nodes, in their order. A Constant counts only if there is nothing else.
onnx::Names ops_of(const onnx::Definition& definition);
// Those in the nodes' subgraphs, at any depth.
onnx::Names ops_in_bodies(const onnx::Definition& definition);
// Of the case's model or export. None if it has neither.
onnx::Names onnx_ops_of(const Case& c);

// The op of these whose whole work is such a step, as Conv's is a `conv`. Empty if there is none.
std::string onnx_op_doing(sw_op step, const onnx::Names& ops);
// What ONNX calls one of our ops: "Where" for `select`.
std::string onnx_name(sw_op op);

}  // namespace samewise::conformance
