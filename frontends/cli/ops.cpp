// samewise ops
#include <samewise/cpp/executable.hpp>

#include "commands.hpp"
#include "conformance/cases/recipe.hpp"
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
    for (const sw_backend_info* backend : context_.backends()) {
      if (backend->reason == nullptr && backend->priority > 0) {
        devices_.push_back(context_.open(backend->name));
      }
    }
  }

  const std::vector<Device>& devices() const { return devices_; }

  // One for each device. Building a case takes time, so a glance asks once for each type.
  std::vector<Support> ask(const sw_op_info& op, bool is_glance) const {
    std::vector<Support> answers(devices_.size());
    std::map<sw_dtype, int> asked;
    for (const conformance::Recipe& recipe : recipes_) {
      if (recipe.op != op.op || recipe.for_runners_only) continue;
      if (asked[recipe.dtype]++ > 0 && is_glance) continue;
      const conformance::Case c = recipe.build(0);
      for (size_t i = 0; i < devices_.size(); ++i) answers[i].offer(context_, devices_[i], c);
    }
    return answers;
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

const sw_op_info& op_named(const std::string& name) {
  if (const sw_op_info* op = sw_op_by_name(name.c_str())) return *op;
  throw Error(SW_INVALID_ARGUMENT, "there is no op \"" + name + "\"; `samewise ops` lists them");
}

}  // namespace

int ops_command(const Options& options) {
  if (options.markdown) {
    print_line(op_reference_markdown());
  } else if (options.op.empty()) {
    list_ops(Survey(options));
  } else {
    const sw_op_info& op = op_named(options.op);
    show_op(op, Survey(options));
  }
  return exit_success;
}

}  // namespace samewise::cli
