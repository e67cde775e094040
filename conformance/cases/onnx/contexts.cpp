#include "conformance/cases/onnx/contexts.hpp"

#include "conformance/cases/onnx/chains.hpp"
#include "conformance/cases/onnx/draft.hpp"

namespace samewise::conformance::onnx_text {
namespace {

// In a longer pattern, they are at `full`.
constexpr size_t most_results_read_at_quick = 1;
constexpr size_t most_results_exposed_at_quick = 8;

Pick context(Entry& entry, const std::string& name, Option option) {
  if (entry.find(name) == nullptr) entry.choices.push_back({name, {{"none"}}, false, true});
  Choice& choice = *entry.find(name);
  if (!choice.is_context) refuse("the choice \"{}\" is the generator's", name);
  const auto place = static_cast<size_t>(
      std::ranges::find(choice.options, option.label, &Option::label) - choice.options.begin());
  if (place == choice.options.size()) choice.options.push_back(std::move(option));
  return {static_cast<size_t>(&choice - entry.choices.data()), place};
}

// None if the variant is invalid, which is said when it is built.
std::vector<onnx::Node> nodes_if_valid(const Variant& variant) {
  try {
    return written_nodes(variant, draft_of(variant));
  } catch (const Error&) {
    return {};
  }
}

void add_taps(Entry& entry, const std::vector<onnx::Node>& nodes) {
  const Names read = tensors_read_by(nodes);
  const Choice* written = entry.find("also");
  Names inner;
  for (const onnx::Node& node : nodes) {
    for (const std::string& name : node.outputs) {
      if (name.empty() || !has(read, name)) continue;
      if (written == nullptr || std::ranges::count(written->options, name, &Option::text) == 0) {
        inner.push_back(name);
      }
    }
  }
  const auto level = [&](size_t most) { return inner.size() > most ? Level::full : Level::quick; };
  for (const std::string& name : inner) {
    const Option exposed{name + "_output", name, {}, level(most_results_exposed_at_quick)};
    const Option reread{name + "_read", name, {}, level(most_results_read_at_quick)};
    entry.contexts.push_back({context(entry, "tapped", exposed)});
    entry.contexts.push_back({context(entry, "tapped", reread)});
  }
}

void add_pattern_contexts(Entry& entry, const std::shared_ptr<const Entry>& plain) {
  const Pick resized = context(entry, "history", {"resized"});
  const Pick shared = context(entry, "sharing", {"constants"});
  const std::vector<onnx::Node> nodes = nodes_if_valid(base_of(plain));
  entry.contexts = {{context(entry, "history", {"values"}), shared}, {resized}};
  add_taps(entry, nodes);

  // A value that brings another op of several operands calls for another rewrite.
  std::set<std::string> ops;
  for (const onnx::Node& node : nodes) ops.insert(node.op_type);
  for (size_t i = 0; i < plain->choices.size(); ++i) {
    const Choice& choice = plain->choices[i];
    for (size_t k = 1; k < choice.options.size(); ++k) {
      const std::optional<Variant> variant = variant_with(plain, {{i, k}});
      if (!variant || !choice.options[k].is_written) continue;
      bool is_new = false;
      for (const onnx::Node& node : nodes_if_valid(*variant)) {
        if (node.inputs.size() > 1 && ops.insert(node.op_type).second) is_new = true;
      }
      if (is_new) entry.contexts.push_back({{i, k}, resized, shared});
    }
  }
}

// One chain for each run of kinds.
void add_chain_contexts(Entry& entry) {
  const Pick resized = context(entry, "history", {"resized"});
  const Pick shared = context(entry, "sharing", {"constants"});
  const Pick tapped = context(entry, "tapped", {"second_output", "second"});
  const std::vector<Option>& steps = entry.find(chain_places[0])->options;
  const auto kind = [&](Pick pick) { return halves(steps[pick.second].label, "_").first; };
  std::set<Names> met;
  for (Picks chain : chains_of(entry)) {
    Names kinds;
    for (const Pick& pick : chain) kinds.push_back(kind(pick));
    if (!met.insert(kinds).second) continue;
    chain.merge(kinds.size() == 2 ? Picks{resized, shared} : Picks{tapped});
    entry.contexts.push_back(std::move(chain));
  }
}

}  // namespace

Entry with_contexts(Entry entry) {
  if (has(entry.fixed, "contexts")) return entry;
  if (entry.has_steps) {
    add_chain_contexts(entry);
  } else if (!entry.is_seed()) {
    add_pattern_contexts(entry, std::make_shared<const Entry>(entry));
  } else if (entry.find("calls") != nullptr && !entry.sizes.empty()) {
    const Option emptied{"emptied", "", {{entry.sizes[0].name, "0"}}};
    entry.contexts.push_back({context(entry, "history", emptied)});
  }
  return entry;
}

}  // namespace samewise::conformance::onnx_text
