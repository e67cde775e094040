// The registry's entries for the causes that need no rival. They are constants, so that the
// compiler checks each key, and so that a worker can name one without linking the rivals.
#pragma once

#include <span>
#include <string_view>

namespace samewise::conformance {

// What code may ask about a cause, in place of comparing ids.
enum CauseTrait : unsigned {
  names_no_mechanism = 1U << 0U,  // Only the error's size tells two such faults apart.
  describes_errors = 1U << 1U,    // The pattern of the errors, and the worst, follow its sentence.
  blames_precision = 1U << 2U,    // A subject that is also wrong on small integers refutes it.
  may_trap = 1U << 3U,            // Similar inputs may kill the worker, so shrinking tries few.
  implies_fusion = 1U << 4U,      // Its sentence already says that nodes are fused.
  skips_a_rounding = 1U << 5U,    // ONNX leaves this open, as it does the next two within limits.
  sums_in_f16 = 1U << 6U,
  sums_in_bf16 = 1U << 7U,
  breaks_no_bound = 1U << 8U  // Its case passes the judge, so it is not shrunk.
};

struct CauseEntry {
  // The id, which is never renamed. An id with several sentences has an entry "id/name" for each.
  std::string_view key;
  std::string_view text;  // What the subject does. Each {} takes one of the cause's arguments.
  unsigned traits = 0;
  std::string_view remark = {};  // Only for docs/causes.md and `samewise causes`.

  constexpr std::string_view id() const { return key.substr(0, key.find('/')); }
};

inline constexpr CauseEntry observed_causes[] = {
    {"unknown", "no rival fits", names_no_mechanism | describes_errors,
     "The pattern of the wrong elements follows."},
    {"unknown/together", "is far less accurate than the same nodes run one at a time",
     names_no_mechanism | breaks_no_bound},
    {"unknown/whole-file", "goes wrong on the whole file in a way that no part cut from it does",
     names_no_mechanism},
    {"several", "several causes fit", 0, "The rivals that fit equally well follow."},
    {"wrong-shape", "gives a result of the wrong shape or type: it {}"},
    {"excess-error", "sums with less precision than asked", names_no_mechanism,
     "Each element is in bounds, but the typical error is larger than rounding explains."},
    {"biased-rounding", "rounds its sums with a bias, as truncation does", names_no_mechanism,
     "Each element is in bounds, but the errors lean one way."},
    {"wrong-distribution", "draws from another distribution than was asked", names_no_mechanism,
     "Each random number is in range, but their mean or their spread is not the op's."},
    {"strides-ignored",
     "ignores or misreads the strides of an input that is not dense and row-major"},
    {"alignment-assumed", "mishandles an input that is not aligned"},
    {"alignment-assumed/trap",
     "dies of a general protection fault, as an aligned vector load or store does on memory that "
     "is not so aligned"},
    {"broadcast-misread", "misreads an operand that is broadcast", 0,
     "Most of the result is wrong, and the case passes once that operand is written out."},
    {"large-tensor", "goes wrong on a very large tensor, as 32-bit offsets do", 0,
     "The case has more than 2^26 elements."},
    {"division-by-zero/failure", "fails on an integer division by zero", may_trap},
    {"division-overflow/failure", "fails when the lowest integer is divided by -1", may_trap},
    {"not-judged", "{} is not judged: {}", 0, "No fault: `diff` cannot judge this node."},
    {"not-judged/random", "{} is not judged: ONNX leaves its random numbers open"},
    {"not-judged/whole", "the whole is not judged, since one of its nodes is not"}};

inline constexpr CauseEntry contract_causes[] = {
    {"write-out-of-bounds/output", "writes outside an output's memory"},
    {"write-out-of-bounds/input", "writes outside an input's memory"},
    {"read-out-of-bounds/input", "reads outside an input's memory"},
    {"read-out-of-bounds/output", "reads outside an output's memory"},
    {"workspace-overrun", "goes past the workspace that it declared"},
    {"input-modified", "changes the elements of an input"},
    {"output-not-written/all", "leaves the output as it was"},
    {"output-not-written/tail", "leaves the tail of the output as it was"},
    {"output-not-written/some", "leaves some elements of the output as they were"},
    {"reads-old-output", "reads an output's old contents"},
    {"reads-old-workspace", "reads its workspace before it writes it"},
    {"stale-input", "keeps something of an earlier run's inputs, and uses it for later ones"},
    {"nondeterministic/run", "gives other bits when it is run again on the same inputs"},
    {"nondeterministic/compile", "gives other bits when compiled again"},
    {"float-mode-changed",
     "leaves the thread's floating-point mode (rounding, or flushing) changed"},
    {"tied-to-thread", "goes wrong on a thread other than the one that compiled it"},
    {"not-thread-safe",
     "goes wrong when two threads run it at once, as with shared scratch memory"},
    {"not-thread-safe/error", "fails when two threads run it"}};

inline constexpr CauseEntry call_causes[] = {
    {"state-carried",
     "carries state from one call to the next: a second call on the same inputs gives another "
     "result"},
    {"state-carried/failure", "fails when it is called a second time, on the same inputs"},
    {"stale-output", "gives the results of an earlier call again"},
    {"stale-operand", "keeps {} from an earlier call, and uses it in place of the new one"},
    {"stale-values", "keeps something of an earlier call's values, and uses it in later calls"},
    {"stale-shape",
     "keeps something that it worked out for the shapes of an earlier call, and uses it for other "
     "shapes"}};

inline constexpr CauseEntry whole_model_causes[] = {
    {"backend/drift", "it drifts {}"},
    {"backend/error", "it fails {}"},
    {"backend/crash", "it crashes {}"},
    {"backend/hang", "it hangs {}"},
    {"model/overflow", "it overflows {} at {}"},
    {"model/amplifies", "it amplifies allowed rounding at {}"},
    {"model/amplifies-too", "it amplifies allowed rounding at {}; {} also has faults of its own"},
    {"model/open", "it depends on what ONNX leaves open {}, and {} chooses otherwise"},
    {"model/wide-bound", "{} allows that much error"},
    {"model/rounding", "the rounding that its nodes are allowed adds up to that much"},
    {"unknown/unimported", "{} cannot be imported, so nothing says who is right there"}};

// How a run ended, if not with a difference. These have no id: the verdict stands for it.
inline constexpr CauseEntry run_outcomes[] = {
    {"/crash", "its process {}"},
    {"/crash-with-output", "its process {}; it last printed"},
    {"/hang", "gave no answer within {} s"},
    {"/idle", "core's decomposition leaves it nothing to compute"},
    {"/identical", "gives the reference's"},
    {"/model-declined", "declined the whole model"},
    {"/no-outputs", "gave none"},
    {"/random", "draws its own random numbers at {}"},
    {"/unimported", "has nothing to be held against at {}, which cannot be imported"}};

struct DirectFamily {
  std::string_view title;
  std::span<const CauseEntry> entries;
};
inline constexpr DirectFamily direct_families[] = {
    {"Without a rival", observed_causes},
    {"The plugin contract", contract_causes},
    {"Several calls on one prepared model", call_causes},
    {"Whose fault it is that a model's outputs differ", whole_model_causes},
    {"Without an id: how a run ended", run_outcomes}};

// By its key, or the first with this id. Null if there is none.
constexpr const CauseEntry* find_direct_cause(std::string_view key) {
  for (const DirectFamily& family : direct_families) {
    for (const CauseEntry& entry : family.entries) {
      if (!key.empty() && (entry.key == key || entry.id() == key)) return &entry;
    }
  }
  return nullptr;
}

}  // namespace samewise::conformance
