// Works out what a graph may give, and compares a subject's outputs with that.
#pragma once

#include <functional>
#include <samewise/cpp/executable.hpp>

#include "conformance/cases/case.hpp"
#include "conformance/judge/verdict.hpp"

namespace samewise::conformance {

// Bits of Expected::also.
enum : uint8_t {
  also_nan = 1,       // NaN is allowed besides the band.
  also_infinite = 2,  // So is either infinity.
  signed_zero = 4     // The band is one zero, and its sign counts.
};

// What one tensor may hold.
struct Expected {
  Tensor value;  // The reference's result: plain, and in the result's type.

  // All empty if only the bits of `value` are allowed. Else element i lies in [low[i], high[i]], or
  // is what also[i] allows. Where NaN alone is allowed, both ends are NaN.
  std::vector<double> truth = {};  // Before it is rounded to the result's type.
  std::vector<double> low = {};
  std::vector<double> high = {};
  std::vector<uint8_t> also = {};

  bool any_zero_sign = false;

  // For a sum, and whatever it may absorb: how many terms it has. Else 0.
  double terms = 0;
  // For a plain sum: the unit roundoff times the sum of its terms' magnitudes. Else empty.
  std::vector<double> unit = {};
  // The share of the true value that a plain sum may typically lose by rounding toward zero.
  double truncation = 0;

  bool is_exact() const { return low.empty(); }
};

// Says what is wrong with outputs whose elements are each in bounds. Empty if nothing is.
using SampleTest = std::function<std::string(const Tensors& outputs)>;

struct Expectation {
  std::vector<Expected> outputs;
  bool judges_typical_error = false;
  // The subject does not take the steps of the case's nodes, so no rival of those applies.
  bool has_own_algorithm = false;
  SampleTest sample_test = {};  // For random numbers.
};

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
  uint32_t threads() const { return threads_; }  // 0: every core.
  // One like it, for another thread.
  Judge on_one_thread() const { return Judge(context_, allow_, 1); }

 private:
  Context context_;
  Device reference_;
  Stream stream_;
  sw_allow allow_;
  uint32_t threads_;
};

// Gives a node's results. `is_last` says that no other node reads them.
using NodeRule = std::function<Judge::Results(const Node&, const Judge::Operands&, bool is_last)>;
// Passes bands through a case, node by node, and gives its outputs'. The inputs' are exact, unless
// they are given.
Judge::Results propagate(const Case& c, const NodeRule& rule, Judge::Results inputs = {});

// What a backend that declines this composite gets instead, if that is one part. Core may
// order the part's inputs and outputs otherwise, and make views of them.
std::optional<Case> decomposed(const Case& c, sw_op composite);

struct Judgement {
  enum class Fault {
    none,
    form,           // An output is missing, or has the wrong type or shape.
    bound,          // Some elements are out of bounds.
    typical_error,  // Each element is in bounds, but the errors' variance is not.
    bias,           // Likewise, their mean.
    distribution    // Each random number is in range, but they fail the `sample_test`.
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
  std::string detail = {};  // For any fault but `bound`: what was found.

  bool passed() const { return fault == Fault::none; }
};

Judgement compare(const Expectation& expectation, const Tensors& outputs);

// For each element, 1 if it is not allowed. `actual` has the type and shape of the expected value.
std::vector<uint8_t> outside(const Expected& expected, const Tensor& actual);

// A shortcut for sweeps: the verdict of a unary f32 function that passes; nothing if it may not, or
// is another case. Only the results that lie far from the reference's get bands.
std::optional<Verdict> screen(const Judge& judge, const Case& c, const Tensors& outputs);

}  // namespace samewise::conformance
