// A case in ONNX's words.
#pragma once

#include <map>
#include <samewise/onnx/model.hpp>

#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {

// "[1, 2, 3]", whatever the shape.
std::string flat_text(const Tensor& tensor);

class OnnxText {
 public:
  // One element of an output of this shape.
  struct Element {
    Shape shape;
    int64_t index;
  };

  // Nothing for a case with no model of its own, unless ONNX's spelling is asked for and there is
  // an export.
  static std::optional<OnnxText> of(const Case& c, Spelling spelling);

  // "Slice(x f32[12], starts=[11], ends=[0])". Long operands and deep calls are cut short. Given an
  // element, the operands of its shape show only that one.
  std::string call(size_t output, const std::optional<Element>& element = {}) const;
  bool is_elementwise() const { return is_elementwise_; }
  // Which of its node's results an output is, from 0.
  size_t result_number(size_t output) const;

  // The model in the manner of ONNX's text syntax, without the elements of large weights.
  std::string listing() const;
  const onnx::Model& model() const { return model_; }

 private:
  struct Limits {
    int depth;
    int64_t elements;  // Of a tensor that is written out.
  };

  OnnxText(onnx::Model model, const Case& c);
  std::string node_text(const onnx::Node& node, const std::optional<Element>& element,
                        Limits limits) const;
  std::string operand_text(const onnx::Node& node, size_t position,
                           const std::optional<Element>& element, Limits limits) const;

  onnx::Model model_;
  bool is_elementwise_;
  std::map<std::string, onnx::Weight> weights_;  // With the values of Constant nodes.
  std::map<std::string, Tensor> inputs_;
  std::map<std::string, size_t> makers_;  // The node that gives each other tensor.
};

}  // namespace samewise::conformance
