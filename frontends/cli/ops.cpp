// samewise ops
#include <fmt/ranges.h>

#include <samewise/cpp/executable.hpp>

#include "commands.hpp"
#include "conformance/cases/recipe.hpp"
#include "conformance/subjects/workers/listing.hpp"
#include "gaps.hpp"
#include "model_flags.hpp"
#include "op_reference.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

// How a backend answered when it was offered the suite's cases of one op.
class Support {
 public:
  void offer(const Context& context, const Device& device, const conformance::Case& c) {
    const Graph graph = c.graph();
    const Placement placement(context, graph, {.devices = {device}, .flags = SW_COMPILE_VERBATIM});
    bool is_taken = true;
    for (const sw_place* entry : placement.entries()) {
      if (entry->node < 0 || graph.nodes()[entry->node]->op != c.op) continue;
      is_taken &= entry->kind != SW_PLACE_NOWHERE;
      is_expanded_ |= entry->kind != SW_PLACE_NOWHERE && entry->is_piece != 0;
      if (entry->kind == SW_PLACE_NOWHERE && entry->refusal_count > 0 && reason_.empty()) {
        reason_ = entry->refusals[0]->reason;
      }
    }
    ++(is_taken ? taken_ : declined_)[c.dtype];
  }

  std::string summary(const sw_op_info& op) const {
    if (taken_.empty() && declined_.empty()) return "";
    if (taken_.empty()) return "no";
    std::vector<std::string> types;
    for (const sw_dtype dtype : std::span(op.dtypes, op.dtype_count)) {
      if (!taken_.contains(dtype)) continue;
      types.push_back(dtype_name(dtype) + (declined_.contains(dtype) ? " (in part)" : ""));
    }
    return (declined_.empty() ? "all types" : joined(types, " ")) +
           (is_expanded_ ? ", as pieces" : "");
  }

  // For the first case that it declined.
  const std::string& reason() const { return reason_; }

 private:
  std::map<sw_dtype, int> taken_;
  std::map<sw_dtype, int> declined_;
  bool is_expanded_ = false;
  std::string reason_;
};

class Survey {
 public:
  explicit Survey(const Options& options) : devices_(context_.open_all(options.backends)) {
    if (!devices_.empty()) return;
    for (const conformance::PluginListing& backend : conformance::list_plugins()) {
      if (backend.is_default()) devices_.push_back(context_.open(backend.name));
    }
  }

  const std::vector<Device>& devices() const { return devices_; }

  // One for each device. Building a case takes time, so a glance asks once for each type.
  std::vector<Support> ask(const sw_op_info& op, bool is_glance) const {
    std::vector<Support> answers(devices_.size());
    std::map<sw_dtype, int> asked;
    for (const conformance::Recipe& recipe : recipes_) {
      if (recipe.op != op.op) continue;
      if (asked[recipe.dtype]++ > 0 && is_glance) continue;
      const conformance::Case c = recipe.build(0);
      for (size_t i = 0; i < devices_.size(); ++i) answers[i].offer(context_, devices_[i], c);
    }
    return answers;
  }

  // What the device lacks for one case of each op, in f32 if the op has that.
  std::vector<Gap> gaps_of(const Device& device) const {
    std::map<sw_op, const conformance::Recipe*> chosen;
    for (const conformance::Recipe& recipe : recipes_) {
      if (recipe.op == 0) continue;
      const conformance::Recipe*& best = chosen[recipe.op];
      if (best == nullptr || (best->dtype != SW_F32 && recipe.dtype == SW_F32)) best = &recipe;
    }
    Gaps gaps(context_, {device}, 0);
    for (const auto& [op, recipe] : chosen) gaps.add(recipe->build(0).graph());
    return gaps.ranked();
  }

 private:
  Context context_;
  std::vector<Device> devices_;
  conformance::Recipes recipes_ = conformance::all_recipes(conformance::Level::quick);
};

void list_ops(const Survey& survey) {
  std::vector<Row> rows = {{"OP", "GROUP", "KIND", "ACCURACY"}};
  for (const Device& device : survey.devices()) rows[0].push_back(device.name());
  for (const sw_op_info* op : ops_by_group()) {
    const char* kind = (op->traits & SW_TRAIT_COMPOSITE) != 0 ? "composite" : "primitive";
    rows.push_back({op->name, op->group, kind, accuracy_name(*op)});
    for (const Support& answer : survey.ask(*op, true)) rows.back().push_back(answer.summary(*op));
  }
  print_table(rows);
}

void show_op(const sw_op_info& op, const Survey& survey) {
  print_line(describe_op(op));
  const std::vector<Support> answers = survey.ask(op, false);
  std::vector<Row> rows;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].summary(op).empty()) continue;
    rows.push_back({"  " + survey.devices()[i].name(), answers[i].summary(op)});
    if (!answers[i].reason().empty()) rows.push_back({"", "declines: " + answers[i].reason()});
  }
  if (!rows.empty()) print_line("supported by");
  print_table(rows);
}

void show_next(const Survey& survey, const Device& device) {
  constexpr size_t most_shown = 10;
  std::vector<Gap> gaps = survey.gaps_of(device);
  if (gaps.empty()) return;
  std::ranges::stable_sort(gaps, std::greater{}, [](const Gap& g) { return g.composites.size(); });
  print_line(fmt::format("\n{} lacks {}. Write these next, since composites are made of them:",
                         device.name(), counted(gaps.size(), "primitive")));
  std::vector<Row> rows = {{"OP", "TYPES", "A PIECE OF"}};
  for (const Gap& gap : std::span(gaps).first(std::min(gaps.size(), most_shown))) {
    rows.push_back({gap.op, fmt::to_string(fmt::join(gap.dtypes, " ")),
                    fmt::to_string(fmt::join(gap.composites, " "))});
  }
  print_table(rows);
}

void show_gaps_for_model(const Options& options) {
  if (options.backends.empty()) {
    throw Error(SW_INVALID_ARGUMENT, "with a model, name the backends to ask with --backends");
  }
  const auto [model, inputs] = with_all_inputs(onnx::Model::load(options.op), options);
  const Context context;
  Gaps gaps(context, compile_options(context, options).devices, options.allow);
  gaps.add(model.trace(inputs).graph);
  std::vector<Row> rows = {{"OP", "USES", "TYPES", "A PIECE OF", "DECLINED BECAUSE"}};
  for (const Gap& gap : gaps.ranked()) {
    rows.push_back({gap.op, std::to_string(gap.uses), fmt::to_string(fmt::join(gap.dtypes, " ")),
                    fmt::to_string(fmt::join(gap.composites, " ")), gap.reason});
  }
  if (rows.size() == 1) return print_line(printable(model.label()) + " needs no further primitive");
  print_line(fmt::format("{} needs {}:", printable(model.label()),
                         counted(rows.size() - 1, "further primitive")));
  print_table(rows);
}

// "BatchNorm" and "batch_norm" are both "batchnorm".
std::string bare_name(std::string_view name) {
  std::string bare;
  for (const unsigned char c : name) {
    if (c != '_' && c != '-') bare += static_cast<char>(std::tolower(c));
  }
  return bare;
}

const sw_op_info& op_named(const std::string& name) {
  if (const sw_op_info* op = sw_op_by_name(name.c_str())) return *op;
  // Of the names that start with the given one, or that it starts with, the nearest in length.
  const std::string given = bare_name(name);
  const char* nearest = nullptr;
  size_t least_distance = SIZE_MAX;
  for (const sw_op_info* op : ops_by_group()) {
    const std::string bare = bare_name(op->name);
    const auto [shorter, longer] = std::minmax({bare.size(), given.size()});
    if (bare.compare(0, shorter, given, 0, shorter) != 0 || (shorter < 4 && shorter != longer)) {
      continue;
    }
    if (longer - shorter >= least_distance) continue;
    nearest = op->name;
    least_distance = longer - shorter;
  }
  throw Error(SW_INVALID_ARGUMENT,
              fmt::format("there is no op \"{}\"; {}`samewise ops` lists them", name,
                          nearest ? fmt::format("did you mean \"{}\"? ", nearest) : ""));
}

}  // namespace

int ops_command(const Options& options) {
  const bool is_model = options.op.find_first_of("./") != std::string::npos;
  if (!is_model && !(options.inputs.empty() && options.dims.empty())) {
    throw Error(SW_INVALID_ARGUMENT, "--input and --dim need a model");
  }
  if (options.markdown) {
    print_line(op_reference_markdown());
  } else if (is_model) {
    show_gaps_for_model(options);
  } else if (options.op.empty()) {
    const Survey survey(options);
    list_ops(survey);
    if (options.backends.empty()) return exit_success;
    for (const Device& device : survey.devices()) show_next(survey, device);
  } else {
    const sw_op_info& op = op_named(options.op);
    show_op(op, Survey(options));
  }
  return exit_success;
}

}  // namespace samewise::cli
