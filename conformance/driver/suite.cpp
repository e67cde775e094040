#include "conformance/driver/suite.hpp"

#include <fmt/format.h>

#include <map>

#include "conformance/causes/cause_search.hpp"
#include "conformance/driver/case_queue.hpp"
#include "conformance/driver/interruption.hpp"
#include "conformance/latitude/latitude.hpp"
#include "conformance/reports/harm.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

// Each of these costs the whole timeout, or a new worker. Past the limit, the op's other cases
// are skipped.
constexpr int most_hangs = 2;
constexpr int most_crashes = 24;

// One subject's results, as it runs the recipes.
class SubjectRun {
 public:
  SubjectRun(const Judge& judge, const Judge& of_trials, Subject& subject, uint64_t seed)
      : judge_(judge), subject_(subject), causes_(of_trials, subject, seed) {}

  // The subject is then running, unless it is to skip the recipe.
  void begin(const Recipe& recipe) {
    if (subject_.info().is_runner ? recipe.for_plugins_only : recipe.for_runners_only) return;
    FailureCounts& counts = counts_[group_of(recipe.id)];
    if (counts.hangs >= most_hangs || counts.crashes >= most_crashes) {
      ++counts.skipped;
      return;
    }
    results_.push_back(
        {subject_.info().name, recipe.id, op_name(recipe.op), dtype_name(recipe.dtype)});
    is_running_ = true;
  }

  bool is_running() const { return is_running_; }
  void end() { is_running_ = false; }
  // The latest recipe is no case after all.
  void withdraw() {
    if (std::exchange(is_running_, false)) results_.pop_back();
  }

  // Runs one part of the latest recipe, and says whether it passed. The expectation is worked out
  // when the first subject needs it.
  bool run(const Case& c, std::optional<Expectation>& expectation) {
    Result& result = results_.back();
    result.op = op_name(c.op);  // That of an ONNX node is not known before it is imported.
    const Outcome outcome = subject_.run(c);
    if (outcome.status == Outcome::Status::declined) {
      result.verdict = Verdict::declined;
      result.cause = outcome.cause;
      return false;
    }
    if (c.is_bulk && outcome.ran() && c.sources.size() == 1) {
      if (const std::optional<Verdict> verdict = screen(judge_, c, outcome.outputs)) {
        result.verdict = std::max(result.verdict, *verdict);
        return true;
      }
    }
    if (!expectation) expectation = judge_.expect(c);
    std::optional<Expectation> own;
    if (outcome.ran()) {
      Judgement judgement = compare(*expectation, outcome.outputs);
      if (!judgement.passed() && subject_.info().is_runner && !c.onnx_model.empty()) {
        judgement = compare(own.emplace(runner_expectation(judge_, c)), outcome.outputs);
      }
      result.verdict = std::max(result.verdict, judgement.verdict);
      result.worst = std::max(result.worst, judgement.worst);
      if (judgement.passed()) return true;
    }
    FailureCounts& counts = counts_[group_of(c.id)];
    counts.hangs += outcome.status == Outcome::Status::hang ? 1 : 0;
    counts.crashes += outcome.status == Outcome::Status::crash ? 1 : 0;
    const Expectation& bounds = own ? *own : *expectation;
    const Damage damage = damage_of(c, bounds, outcome);
    result.harm = damage.harm;
    result.relative = damage.relative;
    causes_.add(c, bounds, outcome);
    failures_.push_back(results_.size() - 1);
    return false;
  }

  void finish(Report& report) {
    withdraw();
    for (Finding& finding : causes_.finish()) {
      finding.repro_command = repro_command(report, subject_.info(), finding, "conform",
                                            " --case " + shell_quoted(finding.case_ids.at(0)));
      report.findings.push_back(std::move(finding));
    }
    for (size_t i = 0; i < failures_.size(); ++i) {
      results_[failures_[i]].verdict = causes_.verdict(i);
      results_[failures_[i]].cause = causes_.cause(i);
      results_[failures_[i]].onnx_op = causes_.onnx_op(i);
    }
    report.subjects.push_back(subject_.info());
    report.results.insert(report.results.end(), results_.begin(), results_.end());
    for (const auto& [family, counts] : counts_) {
      if (counts.skipped == 0) continue;
      report.notes.push_back(fmt::format(note::cases_skipped, subject_.info().name,
                                         counts.hangs >= most_hangs ? "hanging" : "crashing",
                                         family, counts.skipped));
    }
  }

 private:
  struct FailureCounts {
    int hangs = 0;
    int crashes = 0;
    int skipped = 0;
  };

  const Judge& judge_;
  Subject& subject_;
  CauseSearch causes_;
  std::vector<Result> results_;
  std::vector<size_t> failures_;  // The result of each case in `causes_`.
  std::map<std::string, FailureCounts> counts_;
  bool is_running_ = false;  // The last result is not settled.
};

void run_recipes(const Judge& judge, std::vector<SubjectRun>& runs, const Recipes& recipes,
                 uint64_t seed, const Progress& progress) {
  uint64_t total = 0;
  for (const Recipe& recipe : recipes) total += recipe.parts;
  uint64_t done = 0;
  CaseQueue queue(judge, recipes, seed);
  for (const Recipe& recipe : recipes) {
    std::optional<PreparedCase> ahead = queue.next();
    for (SubjectRun& run : runs) run.begin(recipe);
    for (int64_t part = 0;
         part < recipe.parts && std::ranges::any_of(runs, &SubjectRun::is_running); ++part) {
      auto [c, expectation] =
          ahead ? *std::exchange(ahead, {}) : PreparedCase{recipe.build_if_valid(seed, part)};
      for (SubjectRun& e : runs) {
        if (!c) e.withdraw();
        if (e.is_running() && (!e.run(*c, expectation) || part + 1 == recipe.parts)) e.end();
      }
      if (progress && !progress(done + part + 1, total)) throw Error(SW_CANCELLED, "cancelled");
    }
    done += recipe.parts;
  }
}

}  // namespace

void run_suite(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
               const Recipes& recipes, Report& report, const Progress& progress) {
  // The search for causes runs small cases, between which idle threads would spin.
  const Judge of_trials = judge.on_one_thread();
  std::vector<SubjectRun> runs;
  runs.reserve(subjects.size());
  for (const auto& subject : subjects) runs.emplace_back(judge, of_trials, *subject, report.seed);
  try {
    run_recipes(judge, runs, recipes, report.seed, progress);
  } catch (const Interrupted&) {
    report.interrupted = true;
  }
  for (SubjectRun& run : runs) run.finish(report);
  std::ranges::sort(report.notes);
  rank_by_harm(report);
}

}  // namespace samewise::conformance
