// Works out what a graph may give, and compares a subject's outputs with that.
#pragma once

#include <functional>
#include <samewise/cpp/executable.hpp>

#include "conformance/cases/case.hpp"
#include "conformance/judge/expectation.hpp"
#include "conformance/judge/verdict.hpp"

namespace samewise::conformance {

// Runs the reference in this process. For one thread at a time.
class Judge {
 public:
  using Operands = std::vector<const Expected*>;
  using Results = std::vector<Expected>;
  // Gives the results of `replaced_node`, in place of the true ones.
  using Replacement = std::function<Results(const Node&, const Operands&)>;

  explicit Judge(const Context& context, sw_allow allow = 0, uint32_t threads = 0);

  // For any graph and any inputs. What one node is allowed carries through to the next, so the
  // bands of a deep graph are wide: they stay sound, but say little.
  Expectation expect(const Case& c, int replaced_node = Ref::no_node,
                     const Replacement& replacement = {}) const;
  // One node. `is_last` says that nothing follows which a sum could absorb.
  Results expect(const Node& node, const Operands& operands, bool is_last = true) const;
  // The outputs of a control node's body.
  Results expect_body(const Case& body, Results inputs) const;

  // The reference's own results, without bounds.
  Tensors compute(const Case& c) const;
  Tensors compute(const Node& node, const Tensors& operands) const {
    return compute(Case::of(node, operands));
  }

  sw_allow allow() const { return allow_; }

 private:
  Context context_;
  Device reference_;
  Stream stream_;
  sw_allow allow_;
};

// Gives a node's results. `is_last` says that no other node reads them.
using NodeRule = std::function<Judge::Results(const Node&, const Judge::Operands&, bool is_last)>;
// Passes bands through a case, node by node, and gives its outputs'. The inputs' are exact, unless
// they are given.
Judge::Results propagate(const Case& c, const NodeRule& rule, Judge::Results inputs = {});

// The case as a backend gets it that declines this composite, if it gets it as one part. Core may
// order the part's inputs and outputs otherwise, and make views of them.
std::optional<Case> decomposed(const Case& c, sw_op composite);

struct Judgement {
  enum class Fault {
    none,
    form,           // An output is missing, or has the wrong type or shape.
    bound,          // Some elements are out of bounds.
    typical_error,  // Each element is in bounds, but the errors' variance is not.
    bias            // Likewise, their mean.
  };

  Verdict verdict = Verdict::exact;  // exact, within_bound or drift.
  Fault fault = Fault::none;
  int64_t wrong = 0;  // Elements out of bounds, in all outputs.
  int64_t count = 0;  // Elements in all outputs.
  // The first element that is out of bounds; if none is, the one nearest to its bound.
  size_t output = 0;
  int64_t index = 0;
  // The largest error over its bound. Above 1 is out of bounds; infinite for wrong exact bits.
  double worst = 0;
  std::string detail = {};  // For form, typical_error and bias: what was found.

  bool passed() const { return fault == Fault::none; }
};

Judgement compare(const Expectation& expectation, const Tensors& outputs);

// For each element, 1 if it is not allowed. `actual` has the type and shape of the expected value.
std::vector<uint8_t> outside(const Expected& expected, const Tensor& actual);

}  // namespace samewise::conformance
