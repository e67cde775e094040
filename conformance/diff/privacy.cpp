#include "conformance/diff/privacy.hpp"

#include <cctype>

#include "conformance/causes/cause_search.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/diff/distance.hpp"
#include "conformance/diff/synthetic_data.hpp"

namespace samewise::conformance {
namespace {

// A few elements show a fault only by luck, but cost little to try.
constexpr int64_t small_case_size = 256;
constexpr int draws_for_a_small_case = 8;

class Disguiser {
 public:
  Disguiser(Finding real, const Judge& judge, Subject& subject, uint64_t seed)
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
    // A finding with no example broke no bound, and has only its size to be known by.
    if (real_.example.empty()) {
      if (!outcome.ran()) return std::nullopt;
      Finding found{.cause = real_.cause, .smallest = c, .expected = judge_.compute(c)};
      found.actual = outcome.outputs;
      const bool is_as_large = 4 * Distance::between(found.expected, found.actual).relative >=
                               Distance::between(real_.expected, real_.actual).relative;
      return is_as_large ? std::optional(found) : std::nullopt;
    }
    const Expectation expectation = judge_.expect(c);
    if (outcome.ran() && compare(expectation, outcome.outputs).passed()) return std::nullopt;
    --searches;
    CauseSearch search(judge_, subject_, seed_);
    search.file(c, expectation, outcome);
    for (const Finding& found : search.close()) {
      if (found.verdict == real_.verdict && found.cause.id == real_.cause.id) return found;
    }
    return std::nullopt;
  }

  Finding real_;
  const Judge& judge_;
  Subject& subject_;
  uint64_t seed_;
  Random random_{seed_, "made-up data"};
};

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '^';
}

}  // namespace

std::string without_numbers(const std::string& message) {
  std::string text;
  for (const char* at = message.c_str(); *at != 0;) {
    const bool follows_word = at != message.c_str() && is_in_word(at[-1]);
    if (std::isdigit(static_cast<unsigned char>(*at)) == 0 || follows_word) {
      text += *at++;
      continue;
    }
    char* end = nullptr;
    std::strtod(at, &end);
    at = end;
    text += '#';
  }
  return text;
}

Cause without_numbers(Cause cause) {
  // A rival's own sentence comes first. Shapes are no secret.
  const size_t colon = cause.text.find(": ");
  if (colon == std::string::npos || cause.id == "wrong-shape") return cause;
  return {cause.id, cause.text.substr(0, colon) + without_numbers(cause.text.substr(colon))};
}

void redact(Finding& finding) {
  finding.private_cause = finding.cause.text;
  finding.private_example = std::exchange(finding.example, "");
  finding.cause = without_numbers(finding.cause);
  finding.is_withheld = !finding.smallest.sources.empty();
  finding.smallest = {};
  finding.expected = finding.actual = {};
  finding.samples = {};
}

void disguise(Finding& finding, const Case& whole, const Judge& judge, Subject& subject,
              uint64_t seed) {
  Disguiser disguiser(finding, judge, subject, seed);
  const Case smallest = finding.smallest;
  redact(finding);
  std::optional<Finding> found = disguiser.find_like(smallest);
  if (!found && size_of(whole) > size_of(smallest)) found = disguiser.find_like(whole);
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
