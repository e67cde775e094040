#include "conformance/diff/privacy.hpp"

#include "conformance/causes/cause_search.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/diff/distance.hpp"
#include "conformance/diff/synthetic_data.hpp"

namespace samewise::conformance {
namespace {

// A few elements show a fault only by luck, but cost little to try.
constexpr int64_t small_case_size = 256;
constexpr int draws_for_a_small_case = 8;

class SyntheticSearch {
 public:
  SyntheticSearch(Finding real, const Judge& judge, Subject& subject, uint64_t seed)
      : real_(std::move(real)), judge_(judge), subject_(subject), seed_(seed) {}

  // The same fault, on a case like this one.
  std::optional<Finding> find_like(const Case& c) {
    const bool kills = real_.verdict == Verdict::crash || real_.verdict == Verdict::hang;
    const int draws = kills || size_of(c) > small_case_size ? 1 : draws_for_a_small_case;
    // Naming a cause takes many runs.
    int searches = 2;
    for (int draw = 0; draw < draws; ++draw) {
      for (const Synthetic kind : {Synthetic::noise, Synthetic::halves, Synthetic::extremes}) {
        const std::optional<Case> other = with_synthetic_data(c, kind, random_);
        if (!other) continue;
        if (std::optional<Finding> found = shown_by(*other, searches)) return found;
        if (kills || searches == 0) return std::nullopt;
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<Finding> shown_by(const Case& c, int& searches) const {
    const Outcome outcome = subject_.run(c);
    if (outcome.status == Outcome::Status::declined) return std::nullopt;
    // A finding that broke no bound is recognised by the size of its error alone.
    if (real_.cause.has(breaks_no_bound)) {
      if (!outcome.ran()) return std::nullopt;
      Finding found{.cause = real_.cause, .smallest = c, .expected = judge_.compute(c)};
      found.actual = outcome.outputs;
      const bool is_as_large = 4 * Distance::between(found.expected, found.actual).relative >=
                               Distance::between(real_.expected, real_.actual).relative;
      return is_as_large ? std::optional(found) : std::nullopt;
    }
    if (outcome.ran() && compare(judge_.expect(c), outcome.outputs).passed()) return std::nullopt;
    --searches;
    Finding found = diagnose(judge_, subject_, c, outcome, seed_);
    if (found.verdict == real_.verdict && found.cause.id() == real_.cause.id()) return found;
    return std::nullopt;
  }

  Finding real_;
  const Judge& judge_;
  Subject& subject_;
  uint64_t seed_;
  Random random_{seed_, "made-up data"};
};

}  // namespace

void redact(Finding& finding) {
  finding.private_cause = finding.cause;
  finding.private_example = std::exchange(finding.example, "");
  finding.cause.is_redacted = true;
  finding.is_withheld = !finding.smallest.sources.empty();
  finding.smallest = {};
  finding.expected = finding.actual = {};
  finding.samples = {};
}

void replace_user_data(Finding& finding, const Case& whole, const Judge& judge, Subject& subject,
                       uint64_t seed) {
  SyntheticSearch search(finding, judge, subject, seed);
  const Case smallest = finding.smallest;
  redact(finding);
  std::optional<Finding> found = search.find_like(smallest);
  if (!found && size_of(whole) > size_of(smallest)) found = search.find_like(whole);
  if (!found) return;
  finding.is_withheld = false;
  finding.cause = found->cause;
  finding.example = found->example;
  finding.smallest = found->smallest;
  finding.expected = found->expected;
  finding.actual = found->actual;
  finding.samples = found->samples;
}

}  // namespace samewise::conformance
