// What a subject does wrong, where, and when, as data. reports/sentences.hpp puts it into words.
#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "conformance/causes/direct_causes.hpp"
#include "conformance/diff/distance.hpp"

namespace samewise::conformance {

// An entry of the registry, or none. A key that is not registered does not compile.
class CauseKey {
 public:
  constexpr CauseKey(const CauseEntry* entry = nullptr) : entry_(entry) {}
  consteval CauseKey(const char* key) : entry_(find_direct_cause(key)) {
    // Fails to compile for an unknown key.
    static_cast<void>(entry_->id());
  }

  const CauseEntry* operator->() const { return entry_; }
  explicit operator bool() const { return entry_ != nullptr; }

 private:
  const CauseEntry* entry_;
};

// Any entry of the registry, by its key or the first with this id. Null if there is none.
const CauseEntry* find_cause(std::string_view key);

// The elements of an output at which a fault shows.
struct Region {
  enum Kind {
    tail,       // Past the last multiple of `at`.
    body,       // Up to the last multiple of `at`.
    from,       // All from element `at`.
    before,     // All before it.
    onward,     // Most from element `at`.
    border,     // The edges of an image.
    scattered,  // No simple pattern.
  };
  Kind kind;
  int64_t at = 0;
  bool in_each_row = false;
};

// The rewrite of a runtime or an optimiser without which a case passes.
struct FaultyPass {
  std::string name;        // As the subject calls it, such as "ReluQuantRewrite".
  std::string switch_off;  // What its user writes to go without it.
};

// What a fault needs in order to show, as experiments on its smallest case found.
struct Conditions {
  std::vector<std::string> fused_ops = {};
  bool scalar_operand = false;
  bool broadcast_operand = false;
  bool constant_operand = false;
  std::optional<Region> lanes = {};       // Of a long vector that holds only the failing input.
  std::optional<Shape> least_shape = {};  // Its halves pass.
  bool all_nodes = false;                 // In `diff`: each of the nodes passes alone.
  // Of an ONNX node: the attributes and optional operands without which it passes, as "layout=1".
  std::vector<std::string> settings = {};
  std::optional<FaultyPass> pass = {};
};

// What the wrong elements have in common. Elements are spelt as their type prints them.
struct ErrorPattern {
  enum Inputs { any, negative, positive, at_least, at_most };

  int64_t wrong = 0;
  int64_t count = 0;
  std::optional<Region> region = {};
  Inputs inputs = any;
  std::string input_limit = {};      // The magnitude, for `at_least` and `at_most`.
  std::string constant = {};         // If they all have one value.
  std::optional<double> ratio = {};  // Else, if they are all one multiple of the true value.
};

// The largest error of a wrong element.
struct WorstError {
  double ulps = 0;                   // Infinite for a NaN, an infinity or an integer.
  std::optional<double> input = {};  // For an elementwise node.
};

// In `diff`: what a wrong result does to the model's outputs.
struct Effect {
  enum Kind { no_outputs, on_output, misshapen_result, changed_shape };

  // Findings are ranked by these two, which are as in Distance.
  double relative = HUGE_VAL;
  bool changes_answer = true;
  Kind kind = no_outputs;
  std::string tensor = {};                      // The output or the result that changes,
  Distance distance = {};                       // and how.
  std::vector<double> by_output = {};           // Unmasked distances. None if there are no outputs.
  std::optional<std::string> stored_text = {};  // If it was read from a file.
  // Of a conversion, whose findings it ranks: the error's root mean square over the output's, at
  // the output where that is largest.
  std::optional<double> rms = {};
};

// A cause as a JSON report holds it. Its id may be of another release.
struct StoredCause {
  std::string id;
  std::string text;
  std::string details;  // A JSON object, or empty.
};

struct Cause {
  CauseKey entry = {};  // None for a pass, and if there is only the subject's message.
  std::array<std::string, 4> arguments = {};  // Names and shapes. Never the user's numbers.
  std::string message = {};                   // From the subject, core or the judge.
  std::string asked = {};                     // The attribute's value that the node asked for.
  std::vector<Cause> parts = {};  // The rivals of `several`, or the failure that this explains.

  std::optional<Region> region = {};
  Conditions conditions = {};
  std::optional<ErrorPattern> pattern = {};
  WorstError worst = {};
  std::optional<Effect> effect = {};  // For a whole model, whose findings say the rest.

  // Reports then leave out the numbers of `message`, `pattern` and `worst`, also in the parts.
  bool is_redacted = false;
  std::optional<StoredCause> stored = {};
  // Tells two faults of one op and one id apart. It holds no value of any one case.
  std::string key = {};

  std::string_view id() const {
    if (stored) return stored->id;
    return entry ? entry->id() : std::string_view();
  }
  bool is(CauseKey other) const { return id() == other->id(); }
  bool has(CauseTrait trait) const { return entry && (entry->traits & trait) != 0; }
  bool sums_in(sw_dtype dtype) const {
    return (dtype == SW_F16 && has(sums_in_f16)) || (dtype == SW_BF16 && has(sums_in_bf16));
  }
  bool empty() const { return !entry && !stored && message.empty(); }
};

}  // namespace samewise::conformance
