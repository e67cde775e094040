#include "conformance/conversion/framework/port_names.hpp"

#include <fmt/format.h>

#include <set>

#include "conformance/conversion/gap.hpp"
#include "conformance/conversion/ports.hpp"
#include "conformance/conversion/renaming.hpp"

namespace samewise::conformance::conversion {
namespace {

// For each of the program's ports, the name of the converted model's; or an empty one.
class Pairing {
 public:
  Pairing(const onnx::Names& own, const std::vector<onnx::Port>& ports) : names_(own.size()) {
    for (size_t i = 0; i < ports.size(); ++i) {
      const auto namesake = std::ranges::find(own, ports[i].name);
      if (namesake == own.end()) {
        free_others.push_back(i);
      } else {
        names_[namesake - own.begin()] = ports[i].name;
      }
      others_.push_back(ports[i].name);
    }
    for (size_t i = 0; i < own.size(); ++i) {
      if (names_[i].empty()) free_own.push_back(i);
    }
  }

  onnx::Names in_order() const {
    onnx::Names names = names_;
    for (size_t i = 0; i < std::min(free_own.size(), free_others.size()); ++i) {
      names[free_own[i]] = others_[free_others[i]];
    }
    return names;
  }

  std::vector<size_t> free_own;
  std::vector<size_t> free_others;

 private:
  onnx::Names names_;
  onnx::Names others_;
};

// Moves the nearest of `many` to each place of `few`. The order decides unless one is far nearer.
void move_nearest_first(const Tensors& few, const std::vector<size_t>& few_places,
                        const Tensors& many, std::vector<size_t>& many_places) {
  for (size_t i = 0; i < few_places.size(); ++i) {
    const auto next = many_places.begin() + static_cast<ptrdiff_t>(i);
    auto nearest = next;
    double least = infinity;
    for (auto place = next; place != many_places.end(); ++place) {
      const double gap = Gap::between(few[few_places[i]], many[*place]).typical;
      if (gap >= least / 2) continue;
      nearest = place;
      least = gap;
    }
    std::rotate(next, nearest, nearest + 1);
  }
}

// Empty names of inputs become the program's own, and so do those of the outputs if there are none.
PortNames completed(PortNames names, const SourceProgram& program) {
  std::set<std::string> taken(names.inputs.begin(), names.inputs.end());
  taken.insert(names.outputs.begin(), names.outputs.end());
  const auto complete = [&](onnx::Names& list, const onnx::Names& own) {
    list.resize(own.size());
    for (size_t i = 0; i < own.size(); ++i) {
      if (!list[i].empty()) continue;
      list[i] = own[i];
      while (!taken.insert(list[i]).second) list[i] += "_";
    }
  };
  complete(names.inputs, program.input_names);
  if (names.outputs.empty()) complete(names.outputs, program.output_names);
  return names;
}

std::set<std::string> needed_tensors(const onnx::Model& model) {
  std::set<std::string> needed;
  for (const onnx::Port& port : model.outputs()) needed.insert(port.name);
  for (auto node = model.nodes().rbegin(); node != model.nodes().rend(); ++node) {
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const std::string& name : onnx::tensors_read_by(*node)) needed.insert(name);
  }
  return needed;
}

}  // namespace

PortNames PortNames::of(const SourceProgram& program) { return completed({}, program); }

PortNames PortNames::of(const Engine& engine, const SourceProgram& program,
                        const onnx::Model& first_export, const onnx::Model& converted) {
  Pairing inputs(program.input_names, converted.inputs());
  if (inputs.free_others.size() < inputs.free_own.size()) {
    const PortNames plain = of(program);
    const auto needed = needed_tensors(with_port_names(first_export, program, plain));
    std::ranges::stable_partition(inputs.free_own,
                                  [&](size_t i) { return needed.contains(plain.inputs[i]); });
  }
  Pairing outputs(program.output_names, converted.outputs());
  const auto names = [&] { return completed({inputs.in_order(), outputs.in_order()}, program); };
  std::vector<size_t>& own = outputs.free_own;
  std::vector<size_t>& others = outputs.free_others;
  if (own.size() == others.size() || own.empty() || others.empty()) return names();
  const PortPairs ports(with_port_names(first_export, program, names()), converted);
  for (size_t sample = 0; sample < program.inputs.size(); ++sample) {
    Tensors actual;
    try {
      actual = engine.run(converted, ports.converted_inputs(program.inputs[sample]));
    } catch (const Error&) {
      continue;  // The comparison reports that.
    }
    if (actual.size() != converted.outputs().size()) break;
    if (others.size() < own.size()) {
      move_nearest_first(actual, others, program.outputs[sample], own);
    } else {
      move_nearest_first(program.outputs[sample], own, actual, others);
    }
    break;
  }
  return names();
}

onnx::Model with_port_names(const onnx::Model& exported, const SourceProgram& program,
                            const PortNames& names) {
  onnx::Definition graph = exported.definition();
  const auto refuse = [&](const char* what, size_t found, size_t wanted) {
    throw Error(SW_DECLINED, fmt::format("{} has {} {}, but {} has {}", exported.label(), found,
                                         what, program.label, wanted));
  };
  if (graph.outputs.size() != names.outputs.size()) {
    refuse("outputs", graph.outputs.size(), names.outputs.size());
  }
  std::map<std::string, std::string> wishes;
  std::vector<onnx::Port> inputs;
  for (size_t i = 0; i < names.inputs.size(); ++i) {
    const auto port =
        graph.inputs.size() == names.inputs.size()
            ? graph.inputs.begin() + static_cast<ptrdiff_t>(i)
            : std::ranges::find(graph.inputs, program.input_names[i], &onnx::Port::name);
    const bool is_read = port != graph.inputs.end();
    if (is_read) wishes[port->name] = names.inputs[i];
    inputs.push_back({names.inputs[i], is_read ? port->dtype : program.inputs[0][i].dtype(),
                      is_read ? port->shape : std::nullopt});
  }
  if (wishes.size() != graph.inputs.size()) refuse("inputs", graph.inputs.size(), inputs.size());
  for (size_t k = 0; k < names.outputs.size(); ++k) {
    if (!names.outputs[k].empty()) wishes.emplace(graph.outputs[k].name, names.outputs[k]);
  }
  rename_tensors(graph, [&](const std::string& name) {
    if (const auto wish = wishes.find(name); wish != wishes.end()) return wish->second;
    const bool is_taken =
        std::ranges::count(names.inputs, name) + std::ranges::count(names.outputs, name) != 0;
    return is_taken ? name + " (inner)" : name;
  });
  graph.inputs = std::move(inputs);
  // An output may also be an input, or another output.
  for (size_t k = 0; k < names.outputs.size(); ++k) {
    std::string& name = graph.outputs[k].name;
    const std::string& wish = names.outputs[k];
    if (!wish.empty() && name != wish) graph.nodes.push_back({"Identity", {name}, {wish}});
    name = wish;
  }
  std::erase_if(graph.outputs, [](const onnx::Port& port) { return port.name.empty(); });
  return exported.with_definition(std::move(graph));
}

}  // namespace samewise::conformance::conversion
