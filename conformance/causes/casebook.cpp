#include "conformance/causes/casebook.hpp"

#include "conformance/causes/example.hpp"

namespace samewise::conformance {

struct Casebook::State {
  const Judge& judge;
  Subject& subject;
  std::vector<Finding> findings = {};
  std::vector<std::pair<Verdict, Cause>> rulings = {};
};

Casebook::Casebook(const Judge& judge, Subject& subject, uint64_t)
    : state_(new State{judge, subject}) {}
Casebook::Casebook(Casebook&&) noexcept = default;
Casebook::~Casebook() = default;

void Casebook::file(const Case& c, const Expectation& expectation, const Outcome& outcome) {
  const Cause cause = outcome.ran() ? Cause{"unknown", "is out of bounds"} : outcome.cause;
  const Verdict verdict = state_->subject.leaves_open(c, expectation, outcome, cause)
                              ? Verdict::open
                              : outcome.verdict();
  state_->rulings.emplace_back(verdict, cause);
  auto& findings = state_->findings;
  auto found = std::ranges::find_if(findings, [&](const Finding& f) {
    return f.op == op_name(c.op) && f.verdict == verdict && f.cause.id == cause.id;
  });
  if (found == findings.end()) {
    found = findings.insert(found, {state_->subject.info().name, verdict, op_name(c.op)});
    found->cause = cause;
    found->example = example_text(state_->judge, c, expectation, outcome);
    found->smallest = c;
    found->actual = outcome.outputs;
    for (const Expected& e : expectation.outputs) found->expected.push_back(e.value);
    if (outcome.ran()) found->samples = error_samples(state_->judge, state_->subject, c);
  }
  found->case_ids.push_back(c.id);
  const std::string type = dtype_name(c.dtype);
  if (std::ranges::count(found->types, type) == 0) found->types.push_back(type);
}

std::vector<Finding> Casebook::close() { return state_->findings; }

std::pair<Verdict, Cause> Casebook::ruling(size_t position) const {
  return state_->rulings.at(position);
}

}  // namespace samewise::conformance
