// A case's ONNX model beside our lowering of it, with the ONNX node behind each of our nodes.
#pragma once

#include "conformance/cases/onnx_case.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

class LoweredModel;

// One ONNX node, which may be in a subgraph, and what its lowering does.
struct LoweredNode {
  const LoweredModel& model;
  const onnx::Node& node;
  size_t size = 0;    // How many of our nodes it became.
  int roundings = 0;  // How many of those round a float.
  bool sums = false;
  bool mixes = false;  // A result depends on several elements of an operand.
  bool has_function = false;
  bool gives_floats = false;

  int64_t integer(std::string_view attribute, int64_t fallback) const;
  // The reference's value. Nothing if it is left out, is no tensor, or is a subgraph's own.
  std::optional<Tensor> operand(size_t index) const;
};

class LoweredModel {
 public:
  // Throws SW_DECLINED if the case has no model, and cannot be exported.
  LoweredModel(const Judge& judge, const Case& c);
  LoweredModel(const LoweredModel&) = delete;
  LoweredModel& operator=(const LoweredModel&) = delete;

  const Case& lowering() const { return lowering_; }
  int64_t opset() const { return model_.definition().opset; }
  const std::map<std::string, LoweredNode>& nodes() const { return nodes_; }
  // The ONNX node that computes this value of the lowering. Null for an input or a weight.
  const LoweredNode* maker_of(Ref value) const;
  std::optional<Tensor> value_of(const std::string& tensor) const;

 private:
  void add_nodes(const onnx::Definition& graph);
  void describe_nodes();

  const Judge& judge_;
  onnx::Model model_;
  Case lowering_;
  std::map<std::string, Ref> tensors_;
  std::map<std::string, LoweredNode> nodes_;        // By name, which our nodes carry too.
  std::map<int, const LoweredNode*> folded_nodes_;  // By the source that each became.
};

}  // namespace samewise::conformance
