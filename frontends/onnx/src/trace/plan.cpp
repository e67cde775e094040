#include "trace/plan.hpp"

#include <unordered_map>

#include "import/families.hpp"
#include "order.hpp"
#include "trace/routine.hpp"
#include "trace/trips.hpp"

namespace samewise::onnx {

class Planner {
 public:
  Planner(Plan& plan, Planner* outer) : plan_(plan), outer_(outer) {}

  void plan_all() {
    const Definition& definition = plan_.definition;
    for (const Port& input : definition.inputs) define(input.name);
    for (const auto& [name, weight] : definition.weights) define(name, Item::of(weight));
    plan_.steps.reserve(definition.nodes.size());
    for (const Node& node : definition.nodes) plan_.steps.push_back(step_for(node));
    for (const Port& output : definition.outputs) plan_.outputs.push_back(read(output.name));
    for (size_t slot = 0; slot < plan_.fixed.size(); ++slot) {
      const size_t last = plan_.last_readers[slot];
      if (last < plan_.steps.size()) plan_.steps[last].expired.push_back(slot);
    }
    find_shape_arithmetic();
  }

 private:
  size_t add_slot(Item fixed = {}) {
    plan_.fixed.push_back(std::move(fixed));
    plan_.last_readers.push_back(plan_.steps.size());
    return plan_.fixed.size() - 1;
  }

  size_t define(const std::string& name, Item fixed = {}) {
    return slots_[name] = add_slot(std::move(fixed));
  }

  // The step that is being planned reads it. Sorting has checked that it is defined.
  size_t read(const std::string& name) {
    if (const auto found = slots_.find(name); found != slots_.end()) {
      plan_.last_readers[found->second] = plan_.steps.size();
      return found->second;
    }
    const size_t outer_slot = outer_->read(name);
    const Item& fixed = outer_->plan_.fixed[outer_slot];
    const size_t slot = define(name, fixed);
    if (fixed.kind == Item::Kind::unset) plan_.captures.push_back({slot, outer_slot});
    return slot;
  }

  // Likewise the trip of each loop around this graph.
  std::vector<size_t> read_trips() {
    std::vector<size_t> slots;
    if (outer_ == nullptr) return slots;
    std::vector<size_t> outer_slots = outer_->read_trips();
    if (Step& owner = *outer_->current_; owner.node->op_type != "If") {
      if (owner.trip == no_index) owner.trip = outer_->add_slot();
      outer_slots.push_back(owner.trip);
    }
    for (const size_t outer_slot : outer_slots) {
      plan_.captures.push_back({slots.emplace_back(add_slot()), outer_slot});
    }
    return slots;
  }

  void choose_action(Step& step) const {
    static const Schema unchecked{.version = 1};
    const Node& node = *step.node;
    step.schema = &schema_of(node, plan_.opset);
    const Lowering* lowering = find_lowering(node);
    if (lowering != nullptr &&
        (!node.domain.empty() || (step.schema->version == 0 && lowering->is_in_every_opset))) {
      step.schema = &unchecked;
    }
    if (step.schema->version == 0) return;
    step.routine = find_routine(node);
    if (step.routine != nullptr) return;
    step.lowering = lowering;
    if (lowering != nullptr) {
      if (!step.schema->is_obsolete) step.shortcut = find_shortcut(node);
    } else if (step.schema->has_body) {
      step.routine = &function_routine;
    }
  }

  // The result of a Constant, or of an Identity that gives a weight a second name.
  Item fixed_result(const Step& step) const {
    const Node& node = *step.node;
    if (!step.is_supported() || !node.domain.empty()) return {};
    if (node.op_type == "Identity" && step.operands[0] != no_index) {
      return plan_.fixed[step.operands[0]];
    }
    if (node.op_type != "Constant" || node.attributes.size() != 1) return {};
    const auto* weight = std::get_if<Weight>(&node.attributes.begin()->second);
    return weight != nullptr ? Item::of(*weight) : Item();
  }

  Step step_for(const Node& node) {
    Step step{&node};
    choose_action(step);
    if (!node.domain.empty()) step.memo = std::make_shared<Memo>();
    for (const std::string& name : node.inputs) {
      step.operands.push_back(name.empty() ? no_index : read(name));
    }
    if (draws_random_numbers(node)) {
      std::ranges::copy(read_trips(), std::back_inserter(step.operands));
    }
    current_ = &step;
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<Subgraph>(&attribute)) {
        step.bodies.push_back(std::shared_ptr<const Plan>(new Plan(**body, plan_.opset, this)));
      }
    }
    current_ = nullptr;
    const Item fixed = fixed_result(step);
    if (fixed.kind == Item::Kind::tensor || fixed.packed != nullptr)
      step = {&node, step.schema, true};
    for (const std::string& name : node.outputs) {
      step.results.push_back(name.empty() ? no_index
                                          : define(name, step.is_fixed ? fixed : Item()));
    }
    return step;
  }

  void find_shape_arithmetic() {
    std::vector<bool>& decides = plan_.decides_shapes;
    decides.resize(plan_.fixed.size());
    for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
      for (const auto& body : step->bodies) {
        for (const auto [slot, outer_slot] : body->captures) {
          if (body->decides_shapes[slot]) decides[outer_slot] = true;
        }
      }
      const bool is_needed = std::ranges::any_of(
          step->results, [&](size_t slot) { return slot != no_index && decides[slot]; });
      step->decides_shapes = is_needed && step->shortcut != nullptr;
      const bool passes_on =
          step->decides_shapes || (is_needed && step->node->op_type == "Identity");
      const Lowering* lowering = step->lowering;
      for (size_t i = 0; i < step->operands.size(); ++i) {
        if (step->operands[i] == no_index || (lowering != nullptr && i >= lowering->first_unread)) {
          continue;
        }
        if (passes_on || (lowering != nullptr && lowering->is_structural(i))) {
          decides[step->operands[i]] = true;
        }
      }
    }
  }

  Plan& plan_;
  Planner* outer_;
  Step* current_ = nullptr;  // The step whose bodies are being planned.
  std::unordered_map<std::string_view, size_t> slots_;
};

Plan::Plan(const Definition& graph, int64_t version) : Plan(graph, version, nullptr) {}

Plan::Plan(const Definition& graph, int64_t version, Planner* outer)
    : definition(graph), opset(version) {
  Planner(*this, outer).plan_all();
}

struct Plan::Function {
  Definition body;
  Plan plan;

  explicit Function(Definition read) : body(in_order(std::move(read))), plan(body, body.opset) {}
};

const Plan& Plan::function_for(const Step& step, const std::vector<Port>& operands) const {
  Ints key;
  for (const Port& port : operands) {
    key.insert(key.end(), {port.dtype, port.shape ? std::ssize(*port.shape) : -1});
  }
  const std::lock_guard lock(mutex_);
  auto& function = functions_[{&step, key}];
  if (!function) function = std::make_shared<Function>(function_body(*step.node, opset, operands));
  return function->plan;
}

Frame::Frame(const Plan& plan, std::function<Item(size_t)> fetch)
    : plan_(plan), slots_(plan.fixed.size()), fetch_(std::move(fetch)) {}

Frame::Frame(const Plan& plan, Items arguments, Frame* outer)
    : plan_(plan), slots_(std::move(arguments)) {
  if (slots_.size() != plan.definition.inputs.size()) {
    invalid("its body must have {} inputs, but has {}", slots_.size(),
            plan.definition.inputs.size());
  }
  slots_.resize(plan.fixed.size());
  for (const auto [slot, outer_slot] : plan.captures) slots_[slot] = (*outer)[outer_slot];
}

Item& Frame::operator[](size_t slot) {
  Item& item = slots_[slot];
  if (item.kind == Item::Kind::unset) {
    item = plan_.fixed[slot].kind != Item::Kind::unset ? plan_.fixed[slot] : fetch_(slot);
  }
  return item;
}

void Frame::store(const Step& step, Items results) {
  for (size_t i = 0; i < step.results.size(); ++i) {
    if (step.results[i] == no_index) continue;
    if (i >= results.size() || results[i].kind == Item::Kind::unset) {
      unsupported("output {} (\"{}\") is not supported", i, step.node->outputs[i]);
    }
    slots_[step.results[i]] = std::move(results[i]);
  }
}

Items Frame::outputs() {
  Items items;
  for (const size_t slot : plan_.outputs) items.push_back((*this)[slot]);
  return items;
}

}  // namespace samewise::onnx
