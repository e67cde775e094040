// Works out what a graph may give, and holds a subject's outputs against that.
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
  // Gives the results of the node with this index, in place of the true ones.
  using Replacement = std::function<Results(const Node&, const Operands&)>;

  explicit Judge(const Context& context, sw_allow allow = 0, uint32_t threads = 0);

  // For any graph and any inputs. What one node is allowed carries through to the next, so the
  // bands of a deep graph are wide: they stay sound, but say little.
  Expectation expect(const Case& c) const;
  Expectation expect(const Case& c, int replaced_node, const Replacement& replacement) const;
  // One node. `is_last` says that nothing follows which a sum could absorb.
  Results expect(const Node& node, const Operands& operands, bool is_last = true) const;
  // The outputs of a control node's body.
  Results expect_body(const Case& body, Results inputs) const;

  // The reference's own results, without bounds.
  Tensors compute(const Case& c) const;
  Tensors compute(const Node& node, const Tensors& operands) const;

  sw_allow allow() const { return allow_; }

 private:
  Results expect_outputs(const Case& c, Results sources, int replaced_node,
                         const Replacement& replacement) const;

  Context context_;
  Device reference_;
  Stream stream_;
  sw_allow allow_;
};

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
