#include "conformance/cases/onnx/model.hpp"

#include <fmt/ranges.h>

#include "conformance/cases/onnx/elements.hpp"
#include "conformance/cases/onnx_case.hpp"

namespace samewise::conformance::onnx_text {
namespace {

// An index that is out of range makes a model invalid, though a graph would clamp it.
const onnx::TraceOptions checking_indices = as_one_case({.check_indices_now = true});

// Leaves out what the variant says, and what its version of the op does not have.
void drop_absent_places(const Variant& variant, onnx::Node& node, Names& outputs) {
  const onnx::OpVersion* version = variant.version();
  for (const auto& [name, place] : variant.entry->optional_places) {
    if (variant.label_of(name) != absent && (version == nullptr || has_place(*version, place))) {
      continue;
    }
    Names& names = place.is_result ? node.outputs : node.inputs;
    if (place.index < names.size() && names[place.index] == name) names[place.index].clear();
    if (place.is_result) std::erase(outputs, name);
  }
  for (Names* names : {&node.inputs, &node.outputs}) {
    while (!names->empty() && names->back().empty()) names->pop_back();
  }
}

void import_domains(const std::vector<onnx::Node>& nodes, std::map<std::string, int64_t>& domains) {
  for (const onnx::Node& node : nodes) {
    if (!node.domain.empty()) domains.try_emplace(node.domain, node.domain == "ai.onnx.ml" ? 3 : 1);
    for (const auto& [name, value] : node.attributes) {
      if (const auto* body = std::get_if<onnx::Subgraph>(&value)) {
        import_domains((*body)->nodes, domains);
      }
    }
  }
}

// The result that the choice names becomes an output, or gets a reader that takes any type.
void add_reader(const Option* also, onnx::Definition& model, Names& outputs) {
  if (also == nullptr || also->text.empty()) return;
  const bool is_read = also->label.ends_with("_read");
  const std::string output = is_read ? also->text + "_copy" : also->text;
  if (is_read) model.nodes.push_back({"Flatten", {also->text}, {output}, {{"axis", int64_t{0}}}});
  if (!has(outputs, output)) outputs.push_back(output);
}

void make_weights_nodes(onnx::Definition& model) {
  if (model.weights.empty() || !model.replaceable.empty()) refuse("its weights cannot be nodes");
  for (const auto& [name, weight] : std::exchange(model.weights, {})) {
    model.nodes.insert(model.nodes.begin(), {"Constant", {}, {name}, {{"value", weight}}});
  }
}

// With its nodes and the names of its outputs, but no tensors yet.
onnx::Definition outline_of(const Variant& variant, const Draft& draft) {
  const Entry& entry = *variant.entry;
  onnx::Definition model{.opset = whole_number(variant["opset"].text),
                         .nodes = written_nodes(variant, draft),
                         .domains = entry.domains};
  Names outputs = draft.outputs;
  if (entry.is_seed()) {
    onnx::Node& node = tested_node(entry, model.nodes);
    drop_absent_places(variant, node, outputs);
    if (!draft.attributes.empty()) {
      const std::string carrier = "y = Op<" + draft.attributes + ">()";
      node.attributes.merge(onnx::parse_nodes(carrier, model.opset).at(0).attributes);
    }
    if (!entry.domain.empty()) model.domains[entry.domain] = whole_number(variant["version"].text);
  }
  import_domains(model.nodes, model.domains);
  const Names read = tensors_read_by(model.nodes);
  for (const onnx::Node& node : model.nodes) {
    for (const std::string& name : node.outputs) {
      if (draft.outputs.empty() && !name.empty() && !has(read, name)) outputs.push_back(name);
    }
  }
  for (const char* choice : {"also", "tapped"}) add_reader(variant.find(choice), model, outputs);
  for (const std::string& name : outputs) model.outputs.push_back({name});
  return model;
}

// Where the generator chose an integer type, some values are beyond a narrower or a signed one.
void add_wide_integers(const Variant& variant, std::vector<TensorLine>& tensors) {
  const Choice* types = variant.entry->find("T");
  if (types == nullptr || types->options[0].is_written) return;
  const sw_dtype dtype = type_named(variant, "T").dtype;
  const auto tensor = std::ranges::find_if(tensors, [&](const TensorLine& line) {
    return line.data.empty() && line.type.dtype == dtype;
  });
  if (tensor == tensors.end()) return;
  if (dtype == SW_U8) tensor->extras = {200, 129};
  if (dtype == SW_I32) tensor->extras = {0x1p24 + 1, -0x1p24 - 3};
  if (dtype == SW_I64) tensor->extras = {0x1p32 + 1, -0x1p33 - 3};
}

void apply_data_choice(const Variant& variant, std::vector<TensorLine>& tensors) {
  const Option* choice = variant.find("data");
  if (choice == nullptr || choice->is_written || choice->label == "base") return;
  const auto tensor = std::ranges::find_if(tensors, [](const TensorLine& line) {
    return line.data.empty() && is_float(line.type.dtype);
  });
  if (tensor == tensors.end()) refuse("no tensor is left to the choice of data");
  if (choice->label == "special") {
    tensor->extras = {not_a_number, infinity, -infinity};
  } else {
    tensor->data = choice->label == "large" ? "normal" : "integers";
    tensor->arguments = choice->label == "large" ? Numbers{2000} : Numbers{-1, 2};
  }
}

// Strings and maps are traced as numbers, but a runner's model declares them as they are.
onnx::Port declared_output(const onnx::Port& port, const Value& value) {
  const bool is_map = !std::holds_alternative<std::monostate>(port.keys);
  if (!is_map && port.strings.empty()) {
    return onnx::Port::fixed(port.name, value.dtype(), value.shape());
  }
  const std::string type = !is_map ? fmt::format("string[{}]", fmt::join(value.shape(), ","))
                           : std::holds_alternative<Ints>(port.keys) ? "seq(map(int64, float))"
                                                                     : "seq(map(string, float))";
  const std::string carrier = fmt::format("y = Op<g = g () => ({} {}) {{}}>()", type, port.name);
  return std::get<onnx::Subgraph>(onnx::parse_nodes(carrier, 1).at(0).attributes.at("g"))
      ->outputs[0];
}

bool has_body(const onnx::Node& node) {
  return std::ranges::any_of(node.attributes, [](const auto& attribute) {
    return std::holds_alternative<onnx::Subgraph>(attribute.second);
  });
}

// One variant's model, in the sizes of any of its calls.
class ModelBuilder {
 public:
  explicit ModelBuilder(const Variant& variant)
      : variant_(variant), draft_(draft_of(variant)), model_(outline_of(variant, draft_)) {
    used_ = tensors_read_by(model_.nodes);
    for (const onnx::Port& port : model_.outputs) used_.push_back(port.name);
  }

  Case build(Random& random) {
    Tensors inputs;
    for (const TensorLine& line : used_tensors(draft_)) {
      const onnx::Port port = onnx::Port::fixed(line.name, line.type.dtype, line.shape);
      if (line.role != "weight" && line.type.packed_bits != 0) {
        refuse("{} is packed, so it must be a weight", line.name);
      }
      if (line.role == "input") {
        model_.inputs.push_back(port);
        inputs.push_back(elements_of(line, random));
      } else {
        model_.weights[line.name] = weight_of(line, random);
        if (line.role == "default") model_.replaceable.push_back(port);
      }
    }
    if (variant_.label_of("sharing") == "constants") share_constants(inputs, random);
    if (variant_.label_of("weights") == "nodes") make_weights_nodes(model_);
    const onnx::Model model = parsed();
    const onnx::Trace trace = model.trace(inputs, checking_indices);
    model_.outputs = list_of(model.outputs(), [&](const onnx::Port& port) {
      return declared_output(port, trace.values.at(port.name));
    });
    Case c = traced_case(trace, inputs);
    c.onnx_model = serialize(model_);
    // With every size fixed, ONNX's inference has to agree with the importer on each.
    onnx::check_strictly(c.onnx_model);
    add_earlier_calls(c, random);
    if (has({"values", "resized"}, variant_.label_of("history"))) add_history(c, random);
    return c;
  }

 private:
  onnx::Model parsed() const { return onnx::Model::parse(serialize(model_), "the model"); }

  std::vector<TensorLine> used_tensors(const Draft& draft) const {
    std::vector<TensorLine> tensors = draft.tensors;
    std::erase_if(tensors, [&](const TensorLine& line) { return !has(used_, line.name); });
    add_wide_integers(variant_, tensors);
    apply_data_choice(variant_, tensors);
    return tensors;
  }

  std::vector<TensorLine> inputs_with(const Settings& sizes) const {
    std::vector<TensorLine> tensors = used_tensors(draft_with(sizes));
    std::erase_if(tensors, [](const TensorLine& line) { return line.role != "input"; });
    tensors.insert(tensors.end(), further_inputs_.begin(), further_inputs_.end());
    return tensors;
  }

  // Each node that reads a weight gets a copy, which has inputs of its own and no neighbours.
  void share_constants(Tensors& inputs, Random& random) {
    const onnx::Trace trace = parsed().trace(inputs, checking_indices);
    const auto is_weight = [&](const std::string& name) { return model_.weights.contains(name); };
    const auto is_kept = [&](const std::string& name) { return name.empty() || is_weight(name); };
    // An int64 mostly holds sizes or indices, which cannot be random.
    const auto can_be_fed = [&](const std::string& name) {
      return is_kept(name) ||
             (trace.values.contains(name) && trace.values.at(name).dtype() != SW_I64);
    };
    const std::vector<onnx::Node> originals = model_.nodes;
    for (onnx::Node node : originals) {
      if (std::ranges::none_of(node.inputs, is_weight) ||
          std::ranges::all_of(node.inputs, is_kept) ||
          !std::ranges::all_of(node.inputs, can_be_fed) || has_body(node)) {
        continue;
      }
      for (std::string& name : node.inputs) {
        if (is_kept(name)) continue;
        const Value& value = trace.values.at(name);
        name = fmt::format("fed_{}", further_inputs_.size());
        TensorLine line{.role = "input", .name = name, .type = {}, .shape = value.shape()};
        line.type.dtype = value.dtype();
        if (!is_float(value.dtype()) && value.dtype() != SW_BOOL) {
          line.data = "integers";
          line.arguments = {1, 9};
        }
        model_.inputs.push_back(onnx::Port::fixed(name, value.dtype(), line.shape));
        inputs.push_back(elements_of(line, random));
        further_inputs_.push_back(std::move(line));
      }
      for (std::string& name : node.outputs) {
        if (!name.empty()) model_.outputs.push_back({name += "_apart"});
      }
      model_.nodes.push_back(std::move(node));
    }
  }

  // Whether the model still works if the first input, and those like it, grow along that axis.
  bool add_resized_call(Case& c, size_t axis, Random& random) {
    std::vector<TensorLine> lines = inputs_with({});
    const Shape first = lines[0].shape;
    onnx::Definition open = model_;
    for (size_t i = 0; i + further_inputs_.size() < lines.size(); ++i) {
      Shape& shape = lines[i].shape;
      if (shape.size() != first.size() || shape[axis] != first[axis]) continue;
      ++shape[axis];
      (*open.inputs[i].shape)[axis] = {-1, "resized"};
    }
    for (onnx::Port& port : open.outputs) {
      if (port.shape) std::ranges::fill(*port.shape, onnx::Dimension());
    }
    Tensors inputs =
        list_of(lines, [&](const TensorLine& line) { return elements_of(line, random); });
    try {
      onnx::Model::parse(serialize(open), "the model").trace(inputs, checking_indices);
    } catch (const Error&) {
      return false;
    }
    c.onnx_model = serialize(open);
    c.earlier_calls.push_back(std::move(inputs));
    return true;
  }

  // A call with other values, and then perhaps one with another size.
  void add_history(Case& c, Random& random) {
    if (model_.inputs.empty() || !c.earlier_calls.empty()) refuse("it needs no further calls");
    const std::vector<TensorLine> lines = inputs_with({});
    c.earlier_calls.push_back(
        list_of(lines, [&](const TensorLine& line) { return elements_of(line, random); }));
    parsed().trace(c.earlier_calls[0], checking_indices);
    if (variant_.label_of("history") == "values") return;
    if (std::ranges::any_of(model_.nodes, has_body)) refuse("a subgraph declares its sizes");
    for (size_t axis = 0; axis < lines[0].shape.size(); ++axis) {
      if (add_resized_call(c, axis, random)) return;
    }
    if (further_inputs_.empty()) refuse("each size is fixed by a weight or a node");
  }

  // The size that is 0 in the judged call, as it usually is.
  Settings filled_batch() const {
    const Size& batch = variant_.entry->sizes[0];
    const std::vector<TensorLine> inputs = inputs_with({});
    if (inputs.empty() || inputs[0].shape.empty() || inputs[0].size_texts[0] != batch.name ||
        other_sizes()[0].first != batch.name) {
      refuse("{} is no batch", batch.name);
    }
    return {{batch.name, std::to_string(batch.usual)}};
  }

  Draft draft_with(const Settings& sizes) const {
    Variant changed = variant_;
    for (const auto& [name, value] : sizes) {
      if (variant_.find(name) == nullptr) refuse("there is no size \"{}\"", name);
      const std::string number = substituted(variant_, "${" + value + "}");
      changed.changes[name] = {number, number};
    }
    return draft_of(changed);
  }

  // Each size that the nodes and the weights do not depend on, made larger.
  Settings other_sizes() const {
    const auto is_same_weight = [](const TensorLine& a, const TensorLine& b) {
      return a.role == "input" || (a.shape == b.shape && a.arguments == b.arguments);
    };
    Settings sizes;
    for (const Size& size : variant_.entry->sizes) {
      const Settings larger = {{size.name, size.name + "+1"}};
      const Draft other = draft_with(larger);
      if (other.nodes == draft_.nodes && other.attributes == draft_.attributes &&
          std::ranges::equal(used_tensors(other), used_tensors(draft_), is_same_weight)) {
        sizes.push_back(larger[0]);
      }
    }
    if (sizes.empty()) refuse("each size is fixed by a weight or a node");
    return sizes;
  }

  // Makes each size of an input symbolic that differs here. Its name is its expression.
  void open_sizes(const std::vector<TensorLine>& other) {
    for (size_t i = 0; i < other.size(); ++i) {
      std::vector<onnx::Dimension>& shape = *model_.inputs.at(i).shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis].size < 0 || shape[axis].size == other[i].shape.at(axis)) continue;
        const std::string& text = other[i].size_texts[axis];
        const bool is_name = variant_.find(text) != nullptr;
        shape[axis] = {-1, is_name ? text : fmt::format("{}_{}", other[i].name, axis)};
      }
    }
  }

  void add_earlier_calls(Case& c, Random& random) {
    std::vector<Settings> calls = draft_.earlier_calls;
    const Option* choice = variant_.find("calls");
    const std::string asked = choice != nullptr && !choice->is_written ? choice->label : "";
    if (asked == "values" || asked == "sizes") {
      if (model_.inputs.empty()) refuse("it has no input that could differ between calls");
      calls.push_back(asked == "sizes" ? other_sizes() : Settings());
    }
    if (variant_.label_of("history") == "emptied") calls.push_back(filled_batch());
    if (calls.empty() && draft_.symbolic.empty()) return;
    for (const std::string& name : draft_.symbolic) open_sizes(inputs_with({{name, name + "*2"}}));
    for (const Settings& sizes : calls) {
      const std::vector<TensorLine> inputs = inputs_with(sizes);
      open_sizes(inputs);
      c.earlier_calls.push_back(
          list_of(inputs, [&](const TensorLine& line) { return elements_of(line, random); }));
    }
    for (onnx::Port& port : model_.outputs) {
      if (port.shape) std::ranges::fill(*port.shape, onnx::Dimension());
    }
    c.onnx_model = serialize(model_);
    const onnx::Model model = parsed();
    for (const Tensors& inputs : c.earlier_calls) model.trace(inputs, checking_indices);
  }

  const Variant& variant_;
  Draft draft_;
  onnx::Definition model_;
  Names used_;
  std::vector<TensorLine> further_inputs_;  // Those of the nodes that share constants.
};

// The op that one ONNX node amounts to, if the other nodes only prepare its further operands, as
// they do Gather's negative indices. Else 0.
sw_op op_under_test(const Case& c) {
  if (c.nodes.empty() || c.sources.empty()) return 0;
  const int last = static_cast<int>(c.nodes.size()) - 1;
  const auto is_last = [&](Ref ref) { return ref.node == last; };
  const Node& node = c.nodes.back();
  const auto only_feeds = [&](const Node& other) {
    return other.op == SW_OP_BROADCAST || std::ranges::count(other.inputs, node.inputs[0]) == 0;
  };
  if (node.inputs.empty() || node.inputs[0] != Ref{Ref::no_node, 0}) return 0;
  return std::ranges::all_of(c.outputs, is_last) &&
                 std::ranges::all_of(std::span(c.nodes).first(last), only_feeds)
             ? node.op
             : 0;
}

}  // namespace

Case case_for(const Variant& variant, Random& random) {
  Case c = ModelBuilder(variant).build(random);
  if (c.op == 0 && variant.entry->is_seed()) c.op = op_under_test(c);
  return c;
}

}  // namespace samewise::conformance::onnx_text
