// ONNX nodes with their inputs, which can be edited and run on the reference.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/judge/judge.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::nearby {

// A copy shares its tensors. Nodes keep their places through all edits, so that two can be
// combined: new ones are appended, and the importer sorts them.
class Program {
 public:
  using Change = std::function<Tensor(const Tensor&)>;
  // Gives the first result of a step of our lowering, in place of the true one.
  using StepChange = std::function<Tensor(size_t step, const Tensor&)>;
  using ShapeTest = std::function<bool(const std::vector<Shape>&)>;

  // Throws if the model cannot be run on these inputs.
  Program(const Judge& judge, const onnx::Model& model, Tensors inputs);

  const onnx::Definition& definition() const { return definition_; }
  const Tensors& inputs() const { return inputs_; }
  const onnx::Model& model() const { return model_; }
  // About how many elements a run of the unedited program computes.
  double cost() const { return cost_; }

  // The reference's value. Empty for an operand that is left out, and for what is no tensor.
  // Integers of 2 or 4 bits come as i8 or u8.
  Tensor value(const std::string& name) const;
  Tensor operand(size_t node, size_t index) const;
  // The bits of each element of such a weight, and else 0.
  int64_t packed_bits(const std::string& name) const;

  // Nothing if `is_wanted` refuses the outputs' shapes, or the work is far more than the unedited
  // program's. Throws if the program is invalid.
  std::optional<Tensors> run(const ShapeTest& is_wanted = {}) const;
  // A program of its own, with these edits made and with other inputs. Throws if it is invalid.
  Program on(Tensors inputs) const;

  // Our lowering of it, and its outputs if each step's result is changed.
  Case steps() const;
  Tensors run_steps(const Case& steps, const StepChange& change) const;

  onnx::Definition& edit();
  onnx::Node& edit(size_t node) { return edit().nodes.at(node); }
  // Each gives the name of the new tensor.
  std::string add(onnx::Weight weight);
  std::string add(const Tensor& tensor) { return add(onnx::Weight::of(tensor)); }
  std::string add(onnx::Node node);

  // For this node alone. Throws if it has no such tensor.
  void change_operand(size_t node, size_t index, const Change& change);
  // For all that read it.
  void change_result(size_t node, size_t index, const Change& change);
  void change_steps(StepChange change) { step_change_ = std::move(change); }
  void replace_output(size_t index, const Tensor& tensor);
  // The node passes this tensor on as its first result.
  void bypass(size_t node, std::string tensor);
  // Gives the new name of what the node computes. Something else must then make the old one.
  std::string detach_result(size_t node, size_t index);

 private:
  onnx::Trace trace(const onnx::Names& outputs, bool checks_indices = false) const;
  std::string fresh_name();

  const Judge* judge_;
  onnx::Model model_;
  onnx::Definition definition_;
  Tensors inputs_;
  double cost_ = 0;
  // Of the nodes' results, until the first edit.
  std::shared_ptr<const std::map<std::string, Tensor>> results_;
  StepChange step_change_;
  int names_made_ = 0;
};

// What `make` gives, or nothing if it finds that a program or an edit is invalid.
template <class Make>
auto if_valid(const Make& make) -> decltype(make()) {
  try {
    return make();
  } catch (const Error& error) {
    if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_DECLINED) throw;
  }
  return {};
}

// For an edit that does not apply to the program that it is given.
[[noreturn]] void does_not_apply();

}  // namespace samewise::conformance::nearby
