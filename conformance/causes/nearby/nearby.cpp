#include "conformance/causes/nearby/nearby.hpp"

#include "conformance/cases/onnx_case.hpp"
#include "conformance/causes/nearby/candidates.hpp"
#include "conformance/causes/nearby/index_map.hpp"
#include "conformance/causes/nearby/places.hpp"
#include "conformance/causes/nearby/trials.hpp"

namespace samewise::conformance {
namespace nearby {
namespace {

constexpr size_t most_nodes = 32;
constexpr size_t most_moved_tensors = 6;
// In the elements of Program::cost. A program above the first is made smaller for the search.
constexpr double comfortable_cost = 2e5;
constexpr double highest_cost = 2e8;
// Of Match::support: three floats or twelve integers.
constexpr int64_t enough_support = 12;

// With other data or an edit, a loop that only its condition ends might never end.
bool may_run_forever(const Program& program) {
  const std::vector<onnx::Node>& nodes = program.definition().nodes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].op_type != "Loop") continue;
    const Tensor trips = program.operand(i, 0);
    if (!trips || trips.count() != 1 || words_of(trips)[0] > 256) return true;
  }
  return false;
}

std::optional<Observation> observe(const Judge& judge, const Evidence& evidence,
                                   const Slack& slack) {
  const Judgement::Fault fault = evidence.judgement().fault;
  if (fault != Judgement::Fault::bound && fault != Judgement::Fault::form) return std::nullopt;
  const Case& c = evidence.test_case();
  if (!c.onnx_path.empty()) return std::nullopt;
  return if_valid([&]() -> std::optional<Observation> {
    const std::optional<onnx::Model> model = parsed_model_of(c);
    const auto computes = [](const onnx::Node& node) { return node.op_type != "Constant"; };
    if (!model || model->inputs().size() != c.inputs().size() ||
        std::cmp_greater(std::ranges::count_if(model->nodes(), computes), most_nodes)) {
      return std::nullopt;
    }
    Program program(judge, *model, c.inputs());
    if (may_run_forever(program)) return std::nullopt;
    Observation observation(std::move(program), evidence.outputs(), slack);
    return observation.is_wrong() ? std::optional(std::move(observation)) : std::nullopt;
  });
}

bool have_same_bits(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return x.shape() == y.shape() && words_of(x) == words_of(y);
  });
}

// Keeps the guesses that predict the subject's outputs on fresh data, where they are wrong.
void confirm(Guesses& guesses, Trials& trials, Random& random) {
  const Match first = guesses[0].match;
  const Stage stage = guesses[0].edit.stage;
  for (Guess& guess : guesses) guess.match.support = 0;
  const int64_t needed = enough_support * (stage >= Stage::fitted ? 2 : 1);
  const int most_trials = trials.first.program().cost() > comfortable_cost ? 4 : 16;
  bool depends_on_data = false;
  bool is_always_constant = true;
  for (int i = 0; i < most_trials && !guesses.empty(); ++i) {
    const int least_trials = guesses.size() > 1 ? 4 : 2;
    if (i >= least_trials && guesses[0].match.support >= needed) break;
    const auto kind = static_cast<FreshData>(i % 4);
    if (i == std::ssize(trials.fresh)) trials.fresh.push_back(trials.on_fresh(kind, random));
    const std::optional<Observation>& trial = trials.fresh[i];
    if (!trial) continue;
    const bool is_new = !have_same_bits(trial->truth(), trials.first.truth()) ||
                        !have_same_bits(trial->outputs(), trials.first.outputs());
    depends_on_data = depends_on_data || is_new;
    is_always_constant =
        is_always_constant && have_same_bits(trial->outputs(), trials.first.outputs());
    Guesses kept;
    for (Guess guess : guesses) {
      const Match match = trial->match(guess.edit, guess.keeps_shape);
      if (match.refutes()) continue;
      guess.match.support += is_new && match.explains() ? match.support : 0;
      kept.push_back(std::move(guess));
    }
    // On those a second fault may show, or a fusion may not happen. They only tell guesses apart.
    if (kind < FreshData::few_values || !kept.empty()) guesses = std::move(kept);
  }
  std::erase_if(guesses, [&](const Guess& guess) {
    const Edit& edit = guess.edit;
    // Such as Shape or EyeLike, for which only the one result can speak.
    if (!depends_on_data)
      return stage != Stage::plain ||
             (edit.simplicity > Simplicity::ignored && first.support < enough_support);
    if (is_always_constant && !edit.may_give_constant) return true;
    return guess.match.support < (stage == Stage::plain ? enough_support / 3 : needed);
  });
}

// "The last axis" and "one more" are the same for one value of an axis, but not for the next.
void tell_apart(Guesses& guesses, const Edits& edits, Trials& trials) {
  const std::string setting = guesses[0].edit.setting;
  int runs = 0;
  for (const Edit& edit : edits) {
    const auto is_other = [&](const Guess& guess) { return guess.edit.key != guesses[0].edit.key; };
    if (setting.empty() || runs == 3 || std::ranges::none_of(guesses, is_other)) return;
    const auto is_this = [&](const Guess& guess) { return guess.edit.key == edit.key; };
    if (edit.setting != setting || edit.simplicity <= Simplicity::ignored ||
        std::ranges::any_of(guesses, is_this))
      continue;
    const std::optional<Observation> trial = trials.with_edit(edit);
    runs += trial ? 1 : 0;
    if (!trial || !trial->is_wrong()) continue;
    Screen screen(*trial);
    Guesses kept = guesses;
    std::erase_if(kept, [&](const Guess& guess) { return !screen.explaining(guess.edit.key); });
    if (!kept.empty()) guesses = std::move(kept);
  }
}

// An edit may equal the fault at these settings alone. If the subject is wrong in another way at
// other ones, an edit that explains both is better.
void try_other_settings(Guess& best, const Edits& edits, Trials& trials, Random& random) {
  std::map<std::string, int> runs;
  std::vector<Tensors> truths = {trials.first.truth()};
  int runs_left = 6;
  for (const Edit& edit : edits) {
    if (runs_left == 0) return;
    if (edit.setting.empty() || edit.simplicity <= Simplicity::ignored ||
        edit.stage != Stage::plain || edit.setting == best.edit.setting || runs[edit.setting] == 2)
      continue;
    const std::optional<Tensors> truth = if_valid([&] {
      Program program = trials.first.program();
      edit.apply(program);
      return program.run();
    });
    const auto is_same = [&](const Tensors& other) { return have_same_bits(*truth, other); };
    if (!truth || std::ranges::any_of(truths, is_same)) continue;
    truths.push_back(*truth);
    const std::optional<Observation> trial = trials.with_edit(edit);
    if (!trial) continue;
    ++runs[edit.setting];
    --runs_left;
    if (!trial->is_wrong()) continue;
    Screen other(*trial);
    if (std::ranges::count(other.edits(), best.edit.key, &Edit::key) == 0 ||
        other.explaining(best.edit.key))
      continue;
    Guesses rivals;
    for (const Edit& rival : edits) {
      if (rival.stage > Stage::misread || rival.key == best.edit.key) continue;
      const Match match = trials.first.match(rival);
      if (match.explains() && other.explaining(rival.key)) rivals.push_back({rival, false, match});
    }
    if (!rivals.empty()) confirm(rivals, trials, random);
    if (!rivals.empty()) best = rivals[0];
    return;
  }
}

// Whether the subject's wrong elements, and their true values, are others in the trial.
std::pair<bool, bool> moves_wrong_elements(const Observation& first, const Observation& trial,
                                           size_t output) {
  const std::vector<uint8_t> wrong = first.wrong_in(output);
  const auto moves = [&](const Tensors& before, const Tensors& after) {
    const Ints a = words_of(before[output]);
    const Ints b = words_of(after[output]);
    for (size_t i = 0; i < wrong.size() && a.size() == b.size(); ++i) {
      if (wrong[i] != 0 && a[i] != b[i]) return true;
    }
    return a.size() != b.size();
  };
  return {moves(first.outputs(), trial.outputs()), moves(first.truth(), trial.truth())};
}

std::optional<Guess> best_guess(Trials& trials, Random& random) {
  if (trials.first.program().cost() > highest_cost) return std::nullopt;
  Screen screen(trials.first);
  for (Guesses guesses = screen.next(); !guesses.empty(); guesses = screen.next()) {
    confirm(guesses, trials, random);
    if (guesses.empty()) continue;
    tell_apart(guesses, screen.edits(), trials);
    if (guesses[0].edit.stage <= Stage::misread &&
        trials.first.program().cost() <= comfortable_cost)
      try_other_settings(guesses[0], screen.edits(), trials, random);
    return guesses[0];
  }
  return std::nullopt;
}

Explanation explanation_of(const Edit& edit) {
  // A rival that knows the op says better what becomes of a NaN.
  const bool is_elaborate =
      edit.stage >= Stage::far || std::string_view(edit.cause) == "nan-replaced";
  return {edit.to_cause(), edit.key, is_elaborate};
}

}  // namespace
}  // namespace nearby

std::optional<Explanation> search_nearby(const Judge& judge, Subject& subject,
                                         const Evidence& evidence, Random& random) {
  using namespace nearby;
  const Slack slack = slack_of(evidence.expectation());
  const std::optional<Observation> whole = observe(judge, evidence, slack);
  if (!whole) return std::nullopt;
  Trials trials{subject, evidence.test_case(), *whole, slack};
  const std::optional<Observation> small = trials.smaller(comfortable_cost);
  if (!small) {
    const std::optional<Guess> guess = best_guess(trials, random);
    return guess ? std::optional(explanation_of(guess->edit)) : std::nullopt;
  }
  Trials small_trials{subject, evidence.test_case(), *small, slack, false};
  std::optional<Guess> guess = best_guess(small_trials, random);
  if (guess) guess = Screen(*whole).explaining(guess->edit.key);
  return guess ? std::optional(explanation_of(guess->edit)) : std::nullopt;
}

std::optional<Explanation> read_index_map(const Judge& judge, Subject& subject,
                                          const Evidence& evidence, Random& random) {
  using namespace nearby;
  const Slack slack = slack_of(evidence.expectation());
  const std::optional<Observation> whole = observe(judge, evidence, slack);
  if (!whole || whole->program().cost() > 10 * comfortable_cost) return std::nullopt;
  Trials trials{subject, evidence.test_case(), *whole, slack};
  std::optional<Edit> edit = index_map_of(*whole);
  if (!edit) {
    const std::optional<Observation> traced = trials.on_fresh(FreshData::distinct, random);
    if (traced) edit = index_map_of(*traced);
  }
  if (!edit) return std::nullopt;
  Guesses guesses = {{*edit, false, whole->match(*edit)}};
  if (!guesses[0].match.explains()) return std::nullopt;
  confirm(guesses, trials, random);
  return guesses.empty() ? std::nullopt : std::optional(explanation_of(*edit));
}

std::string locate_errors(const Judge& judge, Subject& subject, const Evidence& evidence,
                          Random& random) {
  using namespace nearby;
  const Slack slack = slack_of(evidence.expectation());
  const std::optional<Observation> whole = observe(judge, evidence, slack);
  if (!whole || !whole->has_true_shapes() || whole->program().cost() > highest_cost) return "";
  const size_t output = evidence.judgement().output;
  if (std::ranges::count(whole->wrong_in(output), 1) == 0) return "";
  const Catalogue c(whole->program());
  onnx::Names clauses;
  const onnx::Definition& definition = whole->program().definition();
  if (definition.outputs.size() > 1)
    clauses.push_back("are in " + c.tensor_text(definition.outputs[output].name));
  if (const std::string where = wrong_part_text(*whole, output); !where.empty())
    clauses.push_back("lie only " + where);
  onnx::Names tensors = list_of(definition.inputs, &onnx::Port::name);
  for (const auto& weight : definition.weights) tensors.push_back(weight.first);
  tensors.resize(std::min(tensors.size(), most_moved_tensors));
  const Trials trials{subject, evidence.test_case(), *whole, slack};
  for (const std::string& tensor : tensors) {
    const std::optional<Observation> trial = trials.with_fresh(tensor, random);
    if (!trial || !trial->has_true_shapes()) continue;
    const auto [moves, should_move] = moves_wrong_elements(*whole, *trial, output);
    // Integers, such as labels, often stay the same by chance.
    const bool is_telling = moves || is_float(whole->outputs()[output].dtype());
    if (moves == should_move || !is_telling || !trial->is_wrong()) continue;
    clauses.push_back(fmt::format(fmt::runtime(moves ? "change with {} though they should not"
                                                     : "stay the same with other numbers in {}"),
                                  c.tensor_text(tensor)));
  }
  return fmt::format("{}", fmt::join(clauses, " and "));
}

std::optional<Explanation> also_explains(const Judge& judge, const Explanation& known,
                                         const Evidence& evidence) {
  using namespace nearby;
  const std::optional<Observation> observation =
      observe(judge, evidence, slack_of(evidence.expectation()));
  if (observation && known.key.starts_with(index_map_mark)) {
    const std::optional<Edit> edit = index_map_of(*observation);
    const bool is_same = edit && edit->key == known.key && observation->match(*edit).explains();
    return is_same ? std::optional(explanation_of(*edit)) : std::nullopt;
  }
  const std::optional<Guess> guess =
      observation ? Screen(*observation).explaining(known.key) : std::nullopt;
  return guess ? std::optional(explanation_of(guess->edit)) : std::nullopt;
}

}  // namespace samewise::conformance
