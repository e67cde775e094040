// Some nodes of a model with the values that they read, to be edited and run.
#pragma once

#include "conformance/causes/nearby/catalogue.hpp"
#include "conformance/conversion/match.hpp"
#include "conformance/conversion/stepped_model.hpp"

namespace samewise::conformance::conversion::causes {

using nearby::if_valid;
using nearby::is_among;

using Shapes = std::map<std::string, Shape>;

// A copy shares its tensors.
struct Part {
  const SteppedModel* source = nullptr;
  int64_t opset = 0;
  // In an order in which they can run. Each has the name of the source's node that it stands for.
  std::vector<onnx::Node> nodes = {};
  std::map<std::string, onnx::Weight> weights = {};
  // The file's weights that its constants are computed from, such as a table of positions.
  std::map<std::string, onnx::Weight> folded_weights = {};
  TensorsByName inputs = {};  // An input takes the place of a node's result of its name.
  onnx::Names outputs = {};
  // How `run` brings each output into the original's form. Empty if they have that.
  std::vector<Match> forms = {};
  // For each input, the original's tensor that it stands for.
  std::map<std::string, std::string> origins = {};

  // The caller sets the values of the inputs, and the outputs.
  static Part cut(const SteppedModel& source, const NodeSet& nodes);

  // Each throws if the nodes are invalid.
  Tensors compute(const onnx::Names& tensors) const;
  Tensor value(const std::string& tensor) const { return compute({tensor})[0]; }
  Tensors run() const;
  onnx::Trace trace() const;
  Shapes shapes() const;

  // Empty if it is no weight, or is left out.
  Tensor constant(const std::string& tensor) const;
  Tensor constant(const onnx::Node& node, size_t operand) const;
  const onnx::Node* maker(const std::string& tensor) const;
  std::vector<size_t> readers(const std::string& tensor) const;
  // Of the nodes of this one's `family_of`.
  int64_t count_like(const onnx::Node& node) const;
  // What the op's schema calls an operand. Empty if it has no name of its own.
  std::string role(const onnx::Node& node, size_t operand) const;
  // As in messages, with the op that the source has.
  std::string describe(const std::string& node) const;

  // Gives the name of the new weight.
  std::string add(const Tensor& weight);
  void set_operand(size_t node, size_t operand, const std::string& tensor);
  // All that read `from`, and the outputs, take `to` in its place.
  void redirect(std::string from, const std::string& to);
  // Drops what no output needs.
  void prune();
  Part without_identities() const;
};

// The op, but Conv for FusedConv and so on.
std::string family_of(const onnx::Node& node);
bool is_product(const onnx::Node& node);
std::string operand_of(const onnx::Node& node, size_t operand);
int64_t integer_of(const onnx::Node& node, std::string_view attribute, int64_t absent);
double real_of(const onnx::Node& node, std::string_view attribute, double absent);

struct Range {
  double low = 0;
  double high = 0;

  // Of the finite numbers.
  static Range of(const Numbers& numbers);
  double width() const { return high - low; }
};

// What a Relu, a Clip, or a Min or a Max with one number lets through.
std::optional<Range> bounds_of(const Part& part, const onnx::Node& node);

}  // namespace samewise::conformance::conversion::causes
