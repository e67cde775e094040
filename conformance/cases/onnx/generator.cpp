#include "conformance/cases/onnx/generator.hpp"

#include <ranges>
#include <set>

#include "conformance/cases/onnx/draft.hpp"

namespace samewise::conformance::onnx_text {
namespace {

constexpr int64_t default_opset = 18;
// Most runtimes have it, and it has nearly every attribute.
constexpr int64_t opset_of_bases = 21;
// It leaves a tail after the body at every vector width.
constexpr int64_t default_large_size = 67;

Option plain_option(const std::string& text, Level level = Level::quick) {
  return {label_for(text), text, {}, level};
}

// The values of an attribute that can be told from its name and its default.
Names derived_values(const std::string& name, const onnx::AttributeValue& usual) {
  const auto* integer = std::get_if<int64_t>(&usual);
  if (name.ends_with("axis")) {
    Names axes = {"0", "1", "-1", "-2"};
    if (integer != nullptr) std::erase(axes, std::to_string(*integer));
    return axes;
  }
  if (integer != nullptr && (*integer == 0 || *integer == 1) && !name.ends_with("type")) {
    return {std::to_string(1 - *integer)};
  }
  const auto* real = std::get_if<double>(&usual);
  if (real == nullptr || std::abs(*real) > 100) return {};
  // It is far enough from a small default, such as an epsilon, to show on data of size 1.
  return {fmt::format("{:.2f}", *real * 1.5 + 0.25)};
}

// With all sizes equal, a mistake in one of these gives wrong numbers and not an error.
bool names_axes(const std::string& name) {
  return std::ranges::any_of(
      Names{"axis", "axes", "perm", "trans", "layout"},
      [&](const std::string& part) { return name.starts_with(part) || name.ends_with(part); });
}

class ChoiceGenerator {
 public:
  explicit ChoiceGenerator(Entry entry) : entry_(std::make_shared<Entry>(std::move(entry))) {}

  Entry generate() {
    Entry& entry = *entry_;
    entry.set("opset", std::to_string(entry.opset != 0 ? entry.opset : default_opset));
    if (!entry.is_seed()) {
      const Level level = wants("weights") ? Level::quick : Level::full;
      add("weights", {{"initializers"}, plain_option("nodes", level)});
    }
    if (!entry.is_seed() && entry.asked_for.empty()) return std::move(entry);
    if (entry.is_seed()) find_versions();
    add_input_choices();
    read_base();
    if (entry.is_seed()) {
      settle_base_version();
      if (wants("attributes")) add_attributes();
      add_optional_places();
      if (wants("versions")) add_versions();
    }
    if (wants("operands")) add_operand_roles();
    if (wants("data")) add_data();
    if (is_first_seed()) add_pairs();
    return std::move(entry);
  }

 private:
  bool is_first_seed() const { return entry_->is_seed() && entry_->name.empty(); }
  bool wants(const char* group) const {
    return !has(entry_->fixed, group) && (is_first_seed() || has(entry_->asked_for, group));
  }
  // Null if the entry has written or fixed that choice.
  Choice* add(const std::string& name, std::vector<Option> options) {
    if (entry_->find(name) != nullptr || has(entry_->fixed, name)) return nullptr;
    return &entry_->choices.emplace_back(name, std::move(options));
  }
  void set_version(int64_t opset) {
    entry_->set(entry_->version_variable(), std::to_string(opset));
  }

  void find_versions() {
    Entry& entry = *entry_;
    entry.versions = onnx::versions_of(entry.domain, entry.op_type);
    std::erase_if(entry.versions, [&](const onnx::OpVersion& version) {
      return version.last_opset < entry.first_version || version.first_opset > entry.last_version ||
             opset_for(entry, version) > version.last_opset;
    });
    if (const onnx::OpVersion* version = nearest_version(entry, opset_of_bases, {}, {})) {
      set_version(opset_for(entry, *version));
    } else if (entry.domain.empty()) {
      set_version(std::min(whole_number(entry.variables["opset"].text), entry.last_version));
    } else {
      set_version(entry.domains.contains(entry.domain) ? entry.domains[entry.domain] : 1);
    }
  }

  // These come before the base is read, so that its lines can name them.
  void add_input_choices() {
    if (wants("types")) add_types();
    if (wants("sizes") && !entry_->sizes.empty()) add_sizes();
    if (wants("calls")) {
      Choice* calls = add("calls", {{"one"}, {"values"}});
      if (calls != nullptr && !entry_->sizes.empty()) calls->options.push_back({"sizes"});
    }
  }

  void read_base() {
    const Variant base = base_of(entry_);
    draft_ = draft_of(base);
    std::vector<onnx::Node> nodes = written_nodes(base, draft_);
    const Names read = tensors_read_by(nodes);
    std::erase_if(draft_.tensors, [&](const TensorLine& line) { return !has(read, line.name); });
    if (entry_->is_seed()) node_ = tested_node(*entry_, nodes);
  }

  // Those of the node's operands and results that are optional in some version.
  std::vector<std::pair<std::string, Place>> optional_places() const {
    std::vector<std::pair<std::string, Place>> found;
    for (const bool is_result : {false, true}) {
      const Names& names = is_result ? node_.outputs : node_.inputs;
      for (size_t i = 0; i < names.size(); ++i) {
        const auto is_optional = [&](const onnx::OpVersion& version) {
          return has_place(version, {is_result, i}) &&
                 (is_result ? version.optional_results : version.optional_operands)[i];
        };
        if (names[i].empty()) continue;
        if (has(entry_->optional, names[i]) || has(entry_->left_out, names[i]) ||
            std::ranges::any_of(entry_->versions, is_optional)) {
          found.emplace_back(names[i], Place{is_result, i});
        }
      }
    }
    return found;
  }

  void settle_base_version() {
    if (entry_->versions.empty()) return;
    Names attributes;
    for (const Choice& choice : entry_->choices) {
      if (choice.is_attribute && choice.options[0].text != no_attribute) {
        attributes.push_back(choice.name);
      }
    }
    for (const auto& [name, value] : node_.attributes) attributes.push_back(name);
    std::vector<Place> places;
    for (const auto& [name, place] : optional_places()) {
      if (!has(entry_->left_out, name)) places.push_back(place);
    }
    const onnx::OpVersion* version = nearest_version(*entry_, opset_of_bases, attributes, places);
    if (version != nullptr) set_version(opset_for(*entry_, *version));
  }

  void add_attributes() {
    // The newest come first, so that each attribute is taken as it is now.
    std::set<std::string> seen;
    for (const onnx::OpVersion& version : entry_->versions | std::views::reverse) {
      for (const auto& [name, attribute] : version.attributes) {
        if (!seen.insert(name).second) continue;
        if (attribute.is_required || node_.attributes.contains(name)) continue;
        if (has(entry_->fixed, name) || entry_->variables.contains(name)) continue;
        if (Choice* written = entry_->find(name)) {
          const bool may_be_absent =
              std::ranges::count(written->options, no_attribute, &Option::text) != 0;
          if (written->is_attribute && !may_be_absent) {
            written->options.push_back(plain_option(no_attribute));
          }
        } else if (const Names values = derived_values(name, attribute.usual); !values.empty()) {
          Choice& choice = *add(name, {plain_option(no_attribute)});
          choice.is_attribute = true;
          for (const std::string& value : values) choice.options.push_back(plain_option(value));
        }
      }
    }
  }

  // A written choice with the operand's name, such as the values of `axes`, gains one more.
  void add_presence(const std::string& name) {
    if (entry_->find(name) == nullptr) {
      const auto variable = entry_->variables.find(name);
      const std::string text = variable != entry_->variables.end() ? variable->second.text : "";
      entry_->choices.push_back({name, {{"present", text}}});
    }
    std::vector<Option>& options = entry_->find(name)->options;
    if (std::ranges::count(options, absent, &Option::label) != 0) return;
    const Option left_out{absent, options[0].text};
    options.insert(has(entry_->left_out, name) ? options.begin() : options.end(), left_out);
  }

  void add_optional_places() {
    Option none{"none"};
    Option all{"all"};
    for (const auto& [name, place] : optional_places()) {
      entry_->optional_places[name] = place;
      const bool is_left_out = has(entry_->left_out, name);
      if (!is_left_out && !has(entry_->optional, name) &&
          (!wants("optional") || has(entry_->fixed, name))) {
        continue;
      }
      add_presence(name);
      if (is_left_out) {
        all.with.emplace_back(name, entry_->find(name)->options[1].label);
      } else if (!place.is_result || place.index > 0) {
        none.with.emplace_back(name, absent);
      }
    }
    if (!wants("optional")) return;
    std::vector<Option> options = {{"base"}};
    if (none.with.size() > 1) options.push_back(none);
    if (all.with.size() > 1) options.push_back(all);
    add("optional", options);
    if (none.with.size() > 1) fewest_operands_ = {"optional", "=", "none"};
    if (none.with.size() == 1) fewest_operands_ = {none.with[0].first, "=", absent};
  }

  void add_versions() {
    const std::string variable = entry_->version_variable();
    std::vector<Option> options = {entry_->variables[variable]};
    for (const onnx::OpVersion& version : entry_->versions) {
      const int64_t opset = opset_for(*entry_, version);
      const bool is_obsolete = entry_->domain.empty() && opset < oldest_usual_opset;
      if (std::to_string(opset) == options[0].text) continue;
      options.push_back(
          plain_option(std::to_string(opset), is_obsolete ? Level::full : Level::quick));
    }
    add(variable, options);
  }

  void add_types() {
    std::vector<Option> options = {entry_->variables["T"]};
    if (options[0].text != "float") return;
    options.push_back(plain_option("float16"));
    // Only libonnx's own schemas say which types an op takes.
    const bool has_types =
        !entry_->is_seed() || (!entry_->versions.empty() && entry_->versions[0].first_opset <= 27);
    if (has_types) {
      for (const char* type : {"int32", "int64", "uint8"}) options.push_back(plain_option(type));
      const bool is_mixed = has(entry_->asked_for, "typed_mixes");
      options.push_back(plain_option("double", is_mixed ? Level::quick : Level::full));
      options.push_back(plain_option("int8", Level::full));
    }
    add("T", options);
  }

  void add_sizes() {
    const std::vector<Size>& sizes = entry_->sizes;
    const auto [least, most] = std::ranges::minmax(list_of(sizes, &Size::usual));
    Option equal{"equal"};
    Option ones{"ones"};
    Option large{"large"};
    for (const Size& size : sizes) {
      equal.with.emplace_back(size.name, std::to_string(most));
      ones.with.emplace_back(size.name, "1");
      if (size.large != 0) large.with.emplace_back(size.name, std::to_string(size.large));
    }
    if (large.with.empty()) large.with = {{sizes.back().name, std::to_string(default_large_size)}};
    std::vector<Option> options = {{"base"}, ones, large};
    if (least != most) options.push_back(equal);
    for (const Size& size : sizes) {
      if (sizes.size() == 1 || size.usual == 1) continue;
      // A batch of one is what most models run with.
      const Level level = &size == sizes.data() ? Level::quick : Level::full;
      options.push_back({size.name + "1", "", {{size.name, "1"}}, level});
    }
    add("sizes", options);
  }

  void add_operand_roles() {
    for (const TensorLine& tensor : draft_.tensors) {
      if (tensor.type.packed_bits != 0) continue;
      Option other{tensor.role == "input" ? "constant" : "input"};
      if (const Choice* presence = entry_->find(tensor.name);
          presence != nullptr && has(entry_->left_out, tensor.name)) {
        other.with = {{tensor.name, presence->options[1].label}};
      }
      // With its only input constant, a model tests nothing but constant folding.
      if (tensor.role == "input" &&
          std::ranges::count(draft_.tensors, "input", &TensorLine::role) == 1 && is_first_seed()) {
        other.level = Level::full;
      }
      add(tensor.name + "_is", {{"written"}, other});
    }
  }

  void add_data() {
    if (std::ranges::any_of(draft_.tensors, [](const TensorLine& tensor) {
          return tensor.data.empty() && is_float(tensor.type.dtype);
        })) {
      add("data", {{"base"}, {"special"}, {"large"}, {"ties", "", {}, Level::full}});
    }
  }

  void pair(const Condition& a, const Condition& b) {
    if (entry_->find(a.name) == nullptr || entry_->find(b.name) == nullptr) return;
    entry_->combinations.push_back({{{a}, {b}}});
  }

  void add_pairs() {
    Conditions all;
    Conditions first_values;
    for (const Choice& choice : entry_->choices) {
      if (choice.options.size() < 2) continue;
      const Condition first{choice.name, "=", choice.options[1].label};
      if (names_axes(choice.name)) pair(first, {"sizes", "=", "equal"});
      // What is prepared for a constant must not be kept for an input.
      if (choice.name.ends_with("_is") && first.values == "input")
        pair(first, {"calls", "=", "values"});
      if (choice.is_attribute) first_values.push_back(first);
      if (choice.is_attribute || entry_->optional_places.contains(choice.name)) {
        all.push_back({choice.name});
      }
    }
    // State that a call leaves behind stands in for an operand that is left out.
    pair(fewest_operands_, {"calls", "=", "values"});
    // A sum that is kept in f16 overflows.
    pair({"T", "=", "float16"}, {"data", "=", "large"});
    if (wants("pairs")) entry_->combinations.push_back({{first_values, first_values}});
    entry_->combinations.push_back({{all, all}, Level::full});
  }

  std::shared_ptr<Entry> entry_;
  Draft draft_;      // Of the base.
  onnx::Node node_;  // Its node under test.
  Condition fewest_operands_;
};

}  // namespace

Entry with_generated_choices(Entry entry) { return ChoiceGenerator(std::move(entry)).generate(); }

}  // namespace samewise::conformance::onnx_text
