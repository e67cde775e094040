#include "import/labels.hpp"

#include <samewise/onnx/model.hpp>
#include <set>

#include "errors.hpp"
#include "order.hpp"

namespace samewise::onnx {
namespace {

constexpr int64_t onnx_string_type = 8;
constexpr const char* unused_label = "_Unused";

bool is_classical(const Node& node) { return node.domain == "ai.onnx.ml"; }

const Weight* string_tensor(const AttributeValue& value) {
  const auto* weight = std::get_if<Weight>(&value);
  return weight != nullptr && weight->foreign_type == "STRING" ? weight : nullptr;
}

// Nothing unless the attribute holds strings as data, and not as a choice such as "SOFTMAX".
std::optional<Names> data_strings(const std::string& name, const AttributeValue& value) {
  if (const Weight* weight = string_tensor(value)) return strings_of(*weight);
  if (const auto* list = std::get_if<Names>(&value);
      list != nullptr && name.ends_with("_strings")) {
    return *list;
  }
  if (const auto* one = std::get_if<std::string>(&value);
      one != nullptr && name.ends_with("_string")) {
    return Names{*one};
  }
  return {};
}

bool has_strings_in(const Node& node, std::string_view prefix) {
  return std::ranges::any_of(node.attributes, [&](const auto& entry) {
    return entry.first.starts_with(prefix) && data_strings(entry.first, entry.second);
  });
}

bool casts_to_strings(const Node& node) {
  const auto to = node.attributes.find("to");
  const auto* type = to != node.attributes.end() ? std::get_if<int64_t>(&to->second) : nullptr;
  return node.op_type == "Cast" && type != nullptr && *type == onnx_string_type;
}

bool is_among(const Node& node, std::initializer_list<std::string_view> op_types) {
  return (node.domain.empty() || is_classical(node)) &&
         std::ranges::count(op_types, node.op_type) > 0;
}

bool moves_elements(const Node& node) {
  return is_among(node, {"ArrayFeatureExtractor", "Concat", "Expand", "Flatten", "Gather",
                         "GatherElements", "Identity", "Reshape", "Slice", "Split", "Squeeze",
                         "Tile", "Transpose", "Unsqueeze", "Where"});
}

// Which tensors of a model, whose nodes are in order, hold strings or maps.
struct LabelFlow {
  std::set<std::string> strings;
  std::map<std::string, const Node*> maps;  // With the ZipMap that made each.

  // False if numbers cannot stand in for the node's strings.
  bool follow(const Node& node) {
    const Names read = tensors_read_by(node);
    const auto is_map = [&](const std::string& name) { return maps.contains(name); };
    const auto is_string = [&](const std::string& name) { return strings.contains(name); };
    const bool reads_strings = std::ranges::any_of(read, is_string);
    if (node.outputs.empty()) return !reads_strings;
    const std::string& first = node.outputs[0];
    if (std::ranges::any_of(read, is_map)) {
      if (!is_among(node, {"Identity"})) return false;
      maps[first] = maps.at(read[0]);
    } else if (casts_to_strings(node) || (moves_elements(node) && reads_strings)) {
      strings.insert(node.outputs.begin(), node.outputs.end());
      strings.erase("");
    } else if (is_among(node, {"ZipMap"})) {
      maps[first] = &node;
    } else if (has_strings_in(node, "value") || has_strings_in(node, "classlabels")) {
      strings.insert(first);
    }
    if (casts_to_strings(node)) return reads_strings;
    if (is_among(node, {"LabelEncoder", "OneHotEncoder"})) {
      return reads_strings == (has_strings_in(node, "keys") || has_strings_in(node, "cats"));
    }
    if (moves_elements(node) || is_among(node, {"Equal", "Shape", "Size"})) return true;
    return !reads_strings && (!has_strings_in(node, "") ||
                              is_among(node, {"Constant", "LinearClassifier", "SVMClassifier",
                                              "TreeEnsembleClassifier", "ZipMap"}));
  }
};

struct StringTable {
  Names sorted;

  explicit StringTable(const Definition& definition) {
    std::set<std::string> found = {unused_label};
    const auto add = [&](const Names& texts) { found.insert(texts.begin(), texts.end()); };
    for (const auto& [name, weight] : definition.weights) {
      if (weight.foreign_type == "STRING") add(strings_of(weight));
    }
    for (const Node& node : definition.nodes) {
      for (const auto& [name, value] : node.attributes)
        add(data_strings(name, value).value_or(Names()));
    }
    sorted.assign(found.begin(), found.end());
  }

  Ints indices(const Names& texts) const {
    Ints list;
    for (const std::string& text : texts) {
      list.push_back(std::ranges::lower_bound(sorted, text) - sorted.begin());
    }
    return list;
  }

  Weight indices(const Weight& weight) const {
    return Weight::of(Tensor::of(weight.shape, indices(strings_of(weight))));
  }
};

// The attribute that holds integers where `name` holds strings.
std::string integer_twin(const Node& node, const std::string& name) {
  const bool says_int = is_among(node, {"Constant", "LinearClassifier", "SVMClassifier"});
  return name.substr(0, name.rfind('_')) + (says_int ? "_int" : "_int64") +
         (name.ends_with('s') ? "s" : "");
}

void number_strings(Node& node, const StringTable& table) {
  if (casts_to_strings(node)) node.attributes["to"] = element_type_of(SW_I64);
  if (is_among(node, {"LabelEncoder"})) {
    if (has_strings_in(node, "values")) {
      node.attributes.try_emplace("default_string", unused_label);
    } else {
      node.attributes.erase("default_string");
    }
  }
  AttributeMap numbered;
  std::erase_if(node.attributes, [&](const auto& entry) {
    const auto& [name, value] = entry;
    const std::optional<Names> texts = data_strings(name, value);
    if (!texts) return false;
    if (const Weight* weight = string_tensor(value)) {
      numbered[name] = table.indices(*weight);
    } else if (std::holds_alternative<Names>(value)) {
      numbered[integer_twin(node, name)] = table.indices(*texts);
    } else {
      numbered[integer_twin(node, name)] = table.indices(*texts)[0];
    }
    return true;
  });
  for (auto& [name, value] : numbered) node.attributes[name] = std::move(value);
}

// The keys of a ZipMap in order, and the column that each takes. Of equal keys the last counts.
struct MapLayout {
  decltype(Port::keys) keys;
  Ints columns;

  explicit MapLayout(const Node& node) {
    for (const auto& [name, value] : node.attributes) {
      if (const auto* texts = std::get_if<Names>(&value)) sort(*texts);
      if (const auto* numbers = std::get_if<Ints>(&value)) sort(*numbers);
    }
    if (columns.empty() || node.inputs.size() != 1) {
      invalid("{} needs class labels and one operand", describe(node));
    }
  }

  template <class Key>
  void sort(const std::vector<Key>& listed) {
    if (listed.empty()) return;
    std::map<Key, int64_t> places;
    for (int64_t i = 0; i < std::ssize(listed); ++i) places[listed[i]] = i;
    auto& sorted = keys.emplace<std::vector<Key>>();
    columns.clear();
    for (const auto& [key, place] : places) {
      sorted.push_back(key);
      columns.push_back(place);
    }
  }
};

void describe_labels(Port& port, const LabelFlow& flow, const StringTable& table) {
  if (flow.strings.contains(port.name)) {
    port = {.name = port.name, .dtype = SW_I64, .shape = port.shape, .strings = table.sorted};
  } else if (const auto map = flow.maps.find(port.name); map != flow.maps.end()) {
    const MapLayout layout(*map->second);
    port = {.name = port.name,
            .dtype = SW_F32,
            .shape = std::vector<Dimension>{{}, {std::ssize(layout.columns)}},
            .keys = layout.keys};
  }
}

}  // namespace

Definition with_labels_as_numbers(Definition definition) {
  if (std::ranges::none_of(definition.nodes, is_classical)) return definition;
  definition = in_order(std::move(definition));
  LabelFlow flow;
  for (const Port& port : definition.inputs) {
    if (port.foreign_type == "STRING") flow.strings.insert(port.name);
  }
  for (const auto& [name, weight] : definition.weights) {
    if (weight.foreign_type == "STRING") flow.strings.insert(name);
  }
  for (const Node& node : definition.nodes) {
    if (!flow.follow(node)) return definition;
  }

  const StringTable table(definition);
  for (auto* ports : {&definition.inputs, &definition.replaceable, &definition.outputs}) {
    for (Port& port : *ports) describe_labels(port, flow, table);
  }
  for (auto& [name, weight] : definition.weights) {
    if (weight.foreign_type == "STRING") weight = table.indices(weight);
  }
  for (Node& node : definition.nodes) {
    if (!is_among(node, {"ZipMap"}) || node.outputs.empty()) {
      number_strings(node, table);
      continue;
    }
    const Ints columns = MapLayout(node).columns;
    const Weight order = Weight::of(Tensor::of({std::ssize(columns)}, columns));
    std::string name = node.outputs[0] + "/columns";
    while (!definition.weights.emplace(name, order).second) name += '_';
    node.op_type = "ArrayFeatureExtractor";
    node.inputs.push_back(name);
    node.attributes.clear();
  }
  return definition;
}

}  // namespace samewise::onnx
