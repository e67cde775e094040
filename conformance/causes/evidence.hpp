// What a subject gave on one case, and how well a rival accounts for it.
#pragma once

#include "conformance/causes/cause.hpp"
#include "conformance/causes/rivals/rival.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

struct Fit {
  // From the best to the worst. In the first three, the rival explains every wrong element.
  enum Grade {
    whole,
    region,       // Outside a vector's body or tail, the subject is right where the rival is not.
    patchy,       // Likewise, but in no simple pattern.
    partial,      // The subject follows it throughout, but has other faults too.
    silent,       // It predicts nothing here.
    unfulfilled,  // The subject is right where the rival says it would be wrong.
    contradicted  // The subject is wrong in another way than the rival says.
  };

  Grade grade = silent;
  std::optional<Region> where = {};  // For `region`.
  Cause cause = {};                  // The rival's, with what the node asked for.
  // For each element of the outputs in turn, whether it is wrong and the rival explains it.
  std::vector<uint8_t> explained = {};

  // False if it explains only a few elements, and those by a band so wide that the truth is in it.
  bool is_significant = true;
  int node = Ref::no_node;  // Where it fits.

  bool holds() const { return grade <= patchy; }
};

// What a subject gets of a case.
enum class Given { onnx_nodes, our_ops };
inline Given given_to(const Subject& subject) {
  return subject.info().is_runner ? Given::onnx_nodes : Given::our_ops;
}

class Evidence {
 public:
  Evidence(const Judge& judge, Case c, Expectation expectation, Tensors outputs,
           Given given = Given::onnx_nodes);

  const Case& test_case() const { return case_; }
  const Expectation& expectation() const { return expectation_; }
  const Tensors& outputs() const { return outputs_; }
  const Judgement& judgement() const { return judgement_; }
  // For each element of the outputs in turn. Empty if their shapes or types are wrong.
  const std::vector<uint8_t>& wrong() const { return wrong_; }

  // Whether the case's nodes are several steps of our lowering, which the subject never saw.
  bool has_hidden_steps() const;

  // The rival's best fit, at any one of the nodes, or at the one that is given.
  Fit fit(const Rival& rival, int only_node = Ref::no_node) const;

 private:
  struct NodeFacts {
    Judge::Results operands;
    Judge::Results truth;
  };

  const NodeFacts& facts(int node) const;
  bool is_lowering() const;
  const std::vector<std::string>& model_ops() const;
  bool may_be_said(const Rival& rival, sw_op step) const;
  Cause cause_at(const Rival& rival, const Node& node) const;
  std::optional<Tensor> given_result(Ref result, const Shape& shape) const;
  std::optional<Expectation> predict(const Rival& rival, int node) const;
  Fit fit_of(const Expectation& predicted, bool may_be_patchy) const;

  const Judge& judge_;
  Case case_;
  Expectation expectation_;
  Tensors outputs_;
  Given given_;
  Judgement judgement_;
  std::vector<uint8_t> wrong_;
  bool only_zero_signs_ = true;
  mutable std::vector<std::optional<NodeFacts>> facts_;
  mutable std::optional<std::vector<std::string>> model_ops_;
};

// Runs the subject. Nothing if there is no case, or it gave no outputs.
std::optional<Evidence> run_trial(const Judge& judge, Subject& subject, const Case& c);
std::optional<Evidence> run_trial(const Judge& judge, Subject& subject,
                                  const std::optional<Case>& c);

// Whether the subject's own standard allows the outputs, whatever their cause.
bool is_left_open(const Subject& subject, const Evidence& evidence);

// Whether there is a case, and the subject passes it.
bool passes(const Judge& judge, Subject& subject, const std::optional<Case>& c);

// A vector's tail or body, or the like, that holds the elements marked in `inside` and none of
// those marked in `outside`.
std::optional<Region> region_between(const Shape& shape, const std::vector<uint8_t>& inside,
                                     const std::vector<uint8_t>& outside);

}  // namespace samewise::conformance
