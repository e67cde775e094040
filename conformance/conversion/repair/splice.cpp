#include "conformance/conversion/repair/splice.hpp"

#include <fmt/format.h>

#include <unordered_set>

#include "conformance/conversion/renaming.hpp"
#include "conformance/conversion/repair/shields.hpp"
#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion {
namespace {

void drop_what_no_output_needs(onnx::Definition& graph) {
  std::unordered_set<std::string> needed;
  for (const onnx::Port& port : graph.outputs) needed.insert(port.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  std::vector<onnx::Node> all = std::exchange(graph.nodes, {});
  for (auto node = all.rbegin(); node != all.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (std::string& name : onnx::tensors_read_by(*node)) needed.insert(std::move(name));
    graph.nodes.push_back(std::move(*node));
  }
  std::ranges::reverse(graph.nodes);
  std::erase_if(graph.weights, [&](const auto& entry) { return !is_needed(entry.first); });
  std::erase_if(graph.replaceable, [&](const onnx::Port& port) { return !is_needed(port.name); });
}

// For the ops of `nodes`, which are the original's.
void import_domains(const std::vector<onnx::Node>& nodes, const onnx::Definition& original,
                    onnx::Definition& spliced) {
  for (const onnx::Node& node : nodes) {
    for (const auto& [key, attribute] : node.attributes) {
      const auto* body = std::get_if<onnx::Subgraph>(&attribute);
      if (body != nullptr) import_domains((*body)->nodes, original, spliced);
    }
    const auto own = original.domains.find(node.domain);
    if (own == original.domains.end() ||
        spliced.domains.insert(*own).first->second == own->second) {
      continue;
    }
    throw Error(SW_DECLINED, fmt::format("the models use different opsets of {}, which {} needs",
                                         node.domain, onnx::describe(node)));
  }
}

// Goes through the converted model in order, and reads only what is already made, so no cycle can
// form.
class SpliceBuilder {
 public:
  SpliceBuilder(const Alignment& alignment, const GraphPair& graphs, const RegionSet& regions)
      : alignment_(alignment), graphs_(graphs), result_(graphs.converted.definition) {
    for (const size_t index : regions) {
      const MatchedRegion& region = alignment.regions()[index];
      for (const std::string& name : region.outputs) restored_[name] = &region;
    }
  }

  onnx::Definition build(const std::vector<size_t>& whole_outputs) && {
    for (const onnx::Port& port : result_.inputs) offer(port.name);
    for (const onnx::Node& node : std::exchange(result_.nodes, {})) {
      const size_t place = result_.nodes.size();
      result_.nodes.push_back(node);
      for (size_t k = 0; k < node.outputs.size(); ++k) {
        if (replace_result(node, node.outputs[k]))
          result_.nodes[place].outputs[k] = fresh("unused");
      }
    }
    if (!whole_outputs.empty()) replace_outputs(whole_outputs);
    drop_what_no_output_needs(result_);
    add_shields(result_, graphs_.prefix);
    return std::move(result_);
  }

 private:
  const Joint* joint_of(const std::string& tensor) const {
    const auto found = graphs_.joints.find(tensor);
    return found != graphs_.joints.end() ? &found->second : nullptr;
  }

  std::string fresh(const std::string& word) {
    return fmt::format("{}_{}_{}", graphs_.prefix, word, ++fresh_names_);
  }

  std::string prefixed(const std::string& name) const { return graphs_.prefix + "/" + name; }

  // Lets the original's nodes read a tensor of the converted model.
  void offer(const std::string& tensor) {
    const Joint* joint = joint_of(tensor);
    if (joint != nullptr && joint->adaptors.to_original)
      offered_[joint->original].push_back(tensor);
  }

  // A DequantizeLinear or a Cast need not read what was narrowed only for it.
  bool widens_replaced(const onnx::Node& node, const Joint& joint) const {
    if (!only_converts(node) || !replaced_.contains(node.inputs[0])) return false;
    const Joint& operand = *joint_of(node.inputs[0]);
    return operand.original == joint.original && operand.bits < joint.bits;
  }

  // Makes the tensor of the original's value, if it is to be put back and can be.
  bool replace_result(const onnx::Node& node, const std::string& tensor) {
    const Joint* joint = joint_of(tensor);
    if (joint == nullptr) return false;
    std::string value;
    if (const auto region = restored_.find(tensor); region != restored_.end()) {
      value = original_value(joint->original, *region->second);
    } else if (widens_replaced(node, *joint)) {
      value = in_original_form_.at(node.inputs[0]);
    } else {
      offer(tensor);
      return false;
    }
    in_original_form_[tensor] = value;
    offered_[joint->original].push_back(tensor);
    if (!joint->adaptors.to_converted) return false;
    Adaptor adaptor = *joint->adaptors.to_converted;
    if (adaptor.empty()) adaptor.push_back({"Identity"});
    append(adaptor, value);
    result_.nodes.back().outputs = {tensor};
    replaced_.insert(tensor);
    return true;
  }

  // The original's nodes may read the converted outputs, so those get other names only afterwards.
  void replace_outputs(const std::vector<size_t>& original_outputs) {
    const std::vector<onnx::Port> ports = result_.outputs;
    std::map<std::string, std::string> names;
    for (const size_t k : original_outputs) {
      const onnx::Port& original = graphs_.original.definition.outputs[k];
      const onnx::Port& port = ports[alignment_.ports().outputs()[k].value_or(0)];
      const AdaptorNode cast{"Cast", {{"to", onnx::element_type_of(port.dtype)}}};
      names[append({port.dtype == original.dtype ? AdaptorNode{"Identity"} : cast},
                   original_value(original.name, {}))] = port.name;
      names[port.name] = fresh("replaced");
    }
    rename_tensors(result_, [&](const std::string& name) {
      return names.contains(name) ? names.at(name) : name;
    });
    result_.outputs = ports;
  }

  std::string append(const Adaptor& adaptor, std::string value) {
    for (const AdaptorNode& step : adaptor) {
      const std::string name = fresh(step.op_type);
      onnx::Node node{step.op_type, {value}, {name}, step.attributes, name, step.domain};
      for (const onnx::Weight& operand : step.further_operands) {
        result_.weights[node.inputs.emplace_back(fresh("operand"))] = operand;
      }
      if (!step.domain.empty()) result_.domains.try_emplace(step.domain, 1);
      result_.nodes.push_back(std::move(node));
      value = name;
    }
    return value;
  }

  // Several tensors may stand for one of the original, and some only on this sample. The region's
  // own operand is the safe one, and it is most precise before any cast.
  std::optional<std::string> stand_in(const std::string& original,
                                      const MatchedRegion& region) const {
    const auto found = offered_.find(original);
    if (found == offered_.end()) return std::nullopt;
    const onnx::Names& offered = found->second;
    for (std::string tensor : region.inputs) {
      const Joint* joint = joint_of(tensor);
      if (joint == nullptr || joint->original != original) continue;
      std::optional<std::string> best;
      for (;;) {
        if (std::ranges::count(offered, tensor) > 0) best = tensor;
        const onnx::Node* maker = graphs_.converted.maker(tensor);
        if (maker == nullptr || !(only_converts(*maker) || only_moves(*maker))) break;
        tensor = maker->inputs[0];
      }
      if (best) return best;
    }
    return offered.front();
  }

  const std::string& adapted_back(const std::string& tensor) {
    const auto [entry, is_new] = in_original_form_.try_emplace(tensor);
    if (is_new) entry->second = append(*joint_of(tensor)->adaptors.to_original, tensor);
    return entry->second;
  }

  std::string original_weight(const std::string& name) {
    if (graphs_.same_weights.contains(name)) return graphs_.same_weights.at(name);
    result_.weights.try_emplace(prefixed(name), graphs_.original.definition.weights.at(name));
    return prefixed(name);
  }

  // Adds the original's nodes that make the tensor from what is there, and gives its new name.
  std::string original_value(const std::string& tensor, const MatchedRegion& region) {
    const FileGraph& original = graphs_.original;
    std::unordered_set<std::string> own;
    for (const size_t index : region.original_nodes) {
      const onnx::Names& results = alignment_.original().model().nodes()[index].outputs;
      own.insert(results.begin(), results.end());
    }
    std::unordered_map<std::string, std::string> borrowed;
    std::set<size_t> needed;
    for (onnx::Names pending = {tensor}; !pending.empty();) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      if (computed_.contains(name)) continue;
      if (original.definition.weights.contains(name)) {
        borrowed[name] = original_weight(name);
      } else if (const auto match = own.contains(name) ? std::nullopt : stand_in(name, region)) {
        borrowed[name] = adapted_back(*match);
      } else if (!original.makers.contains(name)) {
        throw Error(SW_DECLINED,
                    fmt::format("the original's nodes need its input \"{}\", which the "
                                "converted model lacks in that form",
                                name));
      } else if (needed.insert(original.makers.at(name)).second) {
        const onnx::Names operands = onnx::tensors_read_by(*original.maker(name));
        pending.insert(pending.end(), operands.begin(), operands.end());
      }
    }

    const auto renamed = [&](const std::string& name) {
      return borrowed.contains(name) && !computed_.contains(name) ? borrowed.at(name)
                                                                  : prefixed(name);
    };
    std::vector<onnx::Node> nodes =
        list_of(needed, [&](size_t index) { return original.definition.nodes[index]; });
    import_domains(nodes, original.definition, result_);
    for (onnx::Node& node : nodes) {
      computed_.insert(node.outputs.begin(), node.outputs.end());
      rename_tensors(node, renamed);
      node.name = prefixed(node.name);
      result_.nodes.push_back(std::move(node));
    }
    return renamed(tensor);
  }

  const Alignment& alignment_;
  const GraphPair& graphs_;
  onnx::Definition result_;
  size_t fresh_names_ = 0;

  // By the converted model's names.
  std::unordered_map<std::string, const MatchedRegion*> restored_;
  std::unordered_set<std::string> replaced_;
  std::unordered_map<std::string, std::string> in_original_form_;
  // By the original's.
  std::unordered_map<std::string, onnx::Names> offered_;
  std::unordered_set<std::string> computed_;
};

}  // namespace

Splicer::Splicer(const Alignment& alignment, const OpenSizes& sizes,
                 std::vector<size_t> whole_outputs)
    : alignment_(alignment),
      graphs_(alignment, sizes),
      readers_(alignment.regions().size()),
      whole_outputs_(std::move(whole_outputs)) {
  std::unordered_map<std::string, size_t> makers;
  for (size_t index = 0; index < readers_.size(); ++index) {
    const MatchedRegion& region = alignment.regions()[index];
    for (const std::string& name : region.inputs) {
      if (makers.contains(name)) readers_[makers.at(name)].insert(index);
    }
    for (const std::string& name : region.outputs) makers[name] = index;
  }
}

RegionSet Splicer::with_neighbours(RegionSet regions) const {
  const auto can_be_made = [&](const std::string& tensor) {
    return graphs_.joints.contains(tensor) && graphs_.joints.at(tensor).adaptors.to_converted;
  };
  // Readers come later, so the loop reaches them.
  for (const size_t index : regions) {
    if (std::ranges::all_of(alignment_.regions()[index].outputs, can_be_made)) continue;
    regions.insert(readers_[index].begin(), readers_[index].end());
  }
  return regions;
}

onnx::Definition Splicer::splice(const RegionSet& regions) const {
  FileGraph spliced{
      SpliceBuilder(alignment_, graphs_, with_neighbours(regions)).build(whole_outputs_)};
  if (spliced.count_ifs() < std::min(graphs_.original.count_ifs(), graphs_.converted.count_ifs())) {
    throw Error(SW_DECLINED, "an If would be frozen to the branch that these inputs take");
  }
  return std::move(spliced.definition);
}

}  // namespace samewise::conformance::conversion
