#include "conformance/causes/descriptions.hpp"

#include "conformance/causes/output_forms.hpp"
#include "conformance/causes/registry.hpp"
#include "conformance/causes/trial_data.hpp"

namespace samewise::conformance {
namespace {

// Fewer wrong elements than this agree with a description by chance.
constexpr int64_t telling_count = 4;

// One form, fitted to each of the outputs that are wrong.
struct Description {
  Cause cause;
  std::map<size_t, OutputForm> forms;
  int64_t wrong = 0;
};

std::vector<SeenOutput> seen_outputs(const Evidence& evidence) {
  std::vector<SeenOutput> seen;
  const std::vector<Expected>& expected = evidence.expectation().outputs;
  if (expected.size() != evidence.outputs().size()) return {};
  for (size_t k = 0; k < expected.size(); ++k) {
    const Tensor& actual = evidence.outputs()[k];
    if (actual.dtype() != expected[k].value.dtype() || actual.count() != expected[k].value.count())
      return {};
    seen.emplace_back(expected[k], actual, evidence.test_case().inputs());
  }
  return seen;
}

std::optional<Description> fitted(const FormFinder& finder, const std::vector<SeenOutput>& seen) {
  Description found;
  for (size_t k = 0; k < seen.size(); ++k) {
    const SeenOutput& output = seen[k];
    if (output.wrong_count == 0) continue;
    if (output.is_misshapen() && !finder.takes_other_shapes) return std::nullopt;
    if (finder.needs_gross_errors && !output.has_gross_errors) return std::nullopt;
    std::optional<OutputForm> form = finder.find(output);
    if (!form || !form->holds(output)) return std::nullopt;
    if (found.forms.empty()) {
      found.cause = {.entry = find_cause(form->key), .message = form->numbers};
      found.cause.arguments = {seen.size() == 1 ? "its output" : "output " + std::to_string(k + 1),
                               form->arguments[0], form->arguments[1]};
    }
    found.wrong += output.wrong_count;
    found.forms.emplace(k, std::move(*form));
  }
  return found.forms.empty() ? std::nullopt : std::optional(std::move(found));
}

// The subject's outputs on fresh inputs. They are made once, if some description fits.
class FreshOutputs {
 public:
  FreshOutputs(const Judge& judge, Subject& subject, const Evidence& evidence, Random& random)
      : judge_(judge), subject_(subject), evidence_(evidence), random_(random) {}

  bool confirm(const Description& description, const std::vector<SeenOutput>& first) {
    if (!trials_) run();
    int64_t wrong = description.wrong;
    for (const std::vector<SeenOutput>& seen : *trials_) {
      if (seen.size() != first.size()) return false;
      for (const auto& [k, form] : description.forms) {
        // The shape of some results depends on the data.
        if (seen[k].true_shape != first[k].true_shape) continue;
        if (seen[k].shape != first[k].shape || !form.holds(seen[k])) return false;
        if (seen[k].truth != first[k].truth) wrong += seen[k].wrong_count;
      }
    }
    return !trials_->empty() && wrong >= telling_count;
  }

 private:
  void run() {
    trials_.emplace();
    const int rounds = evidence_.judgement().count < 16 ? 3 : 1;
    for (int round = 0; round < rounds; ++round) {
      for (const TrialData kind : {TrialData::random, TrialData::perturbed}) {
        const std::optional<Evidence> trial =
            run_trial(judge_, subject_, with_trial_data(evidence_.test_case(), kind, random_));
        if (trial) trials_->push_back(seen_outputs(*trial));
      }
    }
  }

  const Judge& judge_;
  Subject& subject_;
  const Evidence& evidence_;
  Random& random_;
  std::optional<std::vector<std::vector<SeenOutput>>> trials_;
};

}  // namespace

std::optional<Cause> search_descriptions(const Judge& judge, Subject& subject,
                                         const Evidence& evidence, DescriptionKind kind,
                                         Random& random) {
  const std::vector<SeenOutput> seen = seen_outputs(evidence);
  FreshOutputs fresh(judge, subject, evidence, random);
  for (const FormFinder& finder : form_finders()) {
    if (finder.kind != kind) continue;
    const std::optional<Description> found = fitted(finder, seen);
    if (found && fresh.confirm(*found, seen)) return found->cause;
  }
  return std::nullopt;
}

std::optional<Cause> described_alike(const Cause& known, const Evidence& evidence) {
  const std::vector<SeenOutput> seen = seen_outputs(evidence);
  for (const FormFinder& finder : form_finders()) {
    if (!known.id().starts_with(finder.id)) continue;
    const std::optional<Description> found = fitted(finder, seen);
    const int64_t needed = known.id() == "gives-zeros" ? 1 : telling_count;
    if (found && found->cause.id() == known.id() && found->wrong >= needed) return found->cause;
  }
  return std::nullopt;
}

void add_descriptions(Registry& r) {
  r.cause("gives-zeros", "gives zeros for all of {}");
  r.cause("gives-constant", "gives one value for all of {}, on all inputs that were tried");
  r.cause("input-passed-through", "makes {} a copy of its input {}");
  r.cause("output-negated", "gives {} the opposite sign");
  r.cause("output-scaled", "gives {} times a constant", names_no_mechanism);
  r.cause("output-scaled/channels", "gives {} times a constant for each index of axis {}",
          names_no_mechanism);
  r.cause("output-offset", "gives {} plus a constant", names_no_mechanism);
  r.cause("output-offset/channels", "gives {} plus a constant for each index of axis {}",
          names_no_mechanism);
  r.cause("output-clamped", "clamps {}");
  r.cause("output-transposed", "gives {} transposed, with its axes in the order {}");
  r.cause("output-transposed/layout",
          "gives {} in another layout: the right one is its transpose by {}");
  r.cause("output-reversed", "gives {} reversed along {}");
  r.cause("output-rolled", "gives {} rolled along axis {}, by {}");
  r.cause("output-shifted", "gives {} shifted along axis {}: each index holds what belongs {}");
  r.cause("output-repeated", "gives {} with the {} slice along axis {} in the place of all");
  r.cause("zeros-in-part", "gives zeros in {} along axis {}, {}, and is right elsewhere");
  r.cause("elements-reordered", "gives the right values of {} in the wrong places");
  r.cause("only-first-right", "gets {} right only before index {} along axis {}",
          names_no_mechanism);
}

}  // namespace samewise::conformance
