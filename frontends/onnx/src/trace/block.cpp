#include "trace/block.hpp"

#include <unordered_map>

#include "import/families.hpp"
#include "order.hpp"
#include "trace/interpreter.hpp"

namespace samewise::onnx {

class BlockBuilder {
 public:
  BlockBuilder(Block& block, BlockBuilder* outer) : block_(block), outer_(outer) {}

  void build() {
    const Definition& definition = block_.definition;
    for (const Port& input : definition.inputs) define(input.name);
    for (const auto& [name, weight] : definition.weights) define(name, OnnxValue::of(weight));
    block_.instructions.reserve(definition.nodes.size());
    for (const Node& node : definition.nodes) block_.instructions.push_back(instruction_for(node));
    for (const Port& output : definition.outputs) block_.outputs.push_back(read(output.name));
    for (size_t slot = 0; slot < block_.constants.size(); ++slot) {
      const size_t last = block_.last_readers[slot];
      if (last < block_.instructions.size()) block_.instructions[last].dead_slots.push_back(slot);
    }
    find_shape_arithmetic();
  }

 private:
  size_t add_slot(OnnxValue constant = {}) {
    block_.constants.push_back(std::move(constant));
    block_.last_readers.push_back(block_.instructions.size());
    return block_.constants.size() - 1;
  }

  size_t define(const std::string& name, OnnxValue constant = {}) {
    return slots_[name] = add_slot(std::move(constant));
  }

  // The instruction that is being built reads it. Sorting has checked that it is defined.
  size_t read(const std::string& name) {
    if (const auto found = slots_.find(name); found != slots_.end()) {
      block_.last_readers[found->second] = block_.instructions.size();
      return found->second;
    }
    const size_t outer_slot = outer_->read(name);
    const OnnxValue& constant = outer_->block_.constants[outer_slot];
    const size_t slot = define(name, constant);
    if (constant.kind == OnnxValue::Kind::unset) block_.captures.push_back({slot, outer_slot});
    return slot;
  }

  // Captures the iteration number of each loop around this graph.
  std::vector<size_t> read_iterations() {
    std::vector<size_t> slots;
    if (outer_ == nullptr) return slots;
    std::vector<size_t> outer_slots = outer_->read_iterations();
    if (Instruction& owner = *outer_->current_; owner.node->op_type != "If") {
      if (owner.iteration == no_index) owner.iteration = outer_->add_slot();
      outer_slots.push_back(owner.iteration);
    }
    for (const size_t outer_slot : outer_slots) {
      block_.captures.push_back({slots.emplace_back(add_slot()), outer_slot});
    }
    return slots;
  }

  void choose_handler(Instruction& instruction) const {
    static const Schema unchecked{.version = 1};
    const Node& node = *instruction.node;
    instruction.schema = &schema_of(node, block_.opset);
    const Lowering* lowering = find_lowering(node);
    if (lowering != nullptr && (!node.domain.empty() || (instruction.schema->version == 0 &&
                                                         lowering->is_in_every_opset))) {
      instruction.schema = &unchecked;
    }
    if (instruction.schema->version == 0) return;
    instruction.interpreted = find_interpreted_op(node);
    if (instruction.interpreted != nullptr) return;
    instruction.lowering = lowering;
    if (lowering != nullptr) {
      if (!instruction.schema->is_obsolete) instruction.shape_op = find_shape_op(node);
    } else if (instruction.schema->has_body) {
      instruction.interpreted = &function_call_op;
    }
  }

  // The result of a Constant, or of an Identity that gives a weight a second name.
  OnnxValue constant_result(const Instruction& instruction) const {
    const Node& node = *instruction.node;
    if (!instruction.is_supported() || !node.domain.empty()) return {};
    if (node.op_type == "Identity" && instruction.operands[0] != no_index) {
      return block_.constants[instruction.operands[0]];
    }
    if (node.op_type != "Constant" || node.attributes.size() != 1) return {};
    const auto* weight = std::get_if<Weight>(&node.attributes.begin()->second);
    return weight != nullptr ? OnnxValue::of(*weight) : OnnxValue();
  }

  Instruction instruction_for(const Node& node) {
    Instruction instruction{&node};
    choose_handler(instruction);
    if (!node.domain.empty()) instruction.memo = std::make_shared<Memo>();
    for (const std::string& name : node.inputs) {
      instruction.operands.push_back(name.empty() ? no_index : read(name));
    }
    if (instruction.lowering != nullptr && instruction.lowering->is_random) {
      std::ranges::copy(read_iterations(), std::back_inserter(instruction.operands));
    }
    current_ = &instruction;
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<Subgraph>(&attribute)) {
        instruction.bodies.push_back(std::make_shared<const Block>(**body, block_.opset, this));
      }
    }
    current_ = nullptr;
    const OnnxValue constant = constant_result(instruction);
    if (constant.kind == OnnxValue::Kind::tensor || constant.packed != nullptr)
      instruction = {&node, instruction.schema, true};
    for (const std::string& name : node.outputs) {
      instruction.results.push_back(
          name.empty() ? no_index : define(name, instruction.is_constant ? constant : OnnxValue()));
    }
    return instruction;
  }

  void find_shape_arithmetic() {
    std::vector<bool>& decides = block_.decides_shapes;
    decides.resize(block_.constants.size());
    for (auto instruction = block_.instructions.rbegin(); instruction != block_.instructions.rend();
         ++instruction) {
      for (const auto& body : instruction->bodies) {
        for (const auto [slot, outer_slot] : body->captures) {
          if (body->decides_shapes[slot]) decides[outer_slot] = true;
        }
      }
      const bool is_needed = std::ranges::any_of(
          instruction->results, [&](size_t slot) { return slot != no_index && decides[slot]; });
      instruction->decides_shapes = is_needed && instruction->shape_op != nullptr;
      const bool passes_on =
          instruction->decides_shapes || (is_needed && instruction->node->op_type == "Identity");
      const Lowering* lowering = instruction->lowering;
      for (size_t i = 0; i < instruction->operands.size(); ++i) {
        if (instruction->operands[i] == no_index ||
            (lowering != nullptr && i >= lowering->first_unread)) {
          continue;
        }
        if (passes_on || (lowering != nullptr && lowering->is_structural(i))) {
          decides[instruction->operands[i]] = true;
        }
      }
    }
  }

  Block& block_;
  BlockBuilder* outer_;
  Instruction* current_ = nullptr;  // The instruction whose bodies are being built.
  std::unordered_map<std::string_view, size_t> slots_;
};

Block::Block(const Definition& graph, int64_t version, BlockBuilder* outer)
    : definition(graph), opset(version) {
  BlockBuilder(*this, outer).build();
}

struct Block::Function {
  Definition body;
  Block block;

  explicit Function(Definition read) : body(in_order(std::move(read))), block(body, body.opset) {}
};

const Block& Block::function_for(const Instruction& instruction,
                                 const std::vector<Port>& operands) const {
  Ints key;
  for (const Port& port : operands) {
    key.insert(key.end(), {port.dtype, port.shape ? std::ssize(*port.shape) : -1});
  }
  const std::lock_guard lock(mutex_);
  auto& function = functions_[{&instruction, key}];
  if (!function)
    function = std::make_shared<Function>(function_body(*instruction.node, opset, operands));
  return function->block;
}

Frame::Frame(const Block& block, std::function<OnnxValue(size_t)> fetch)
    : block_(block), slots_(block.constants.size()), fetch_(std::move(fetch)) {}

Frame::Frame(const Block& block, OnnxValues arguments, Frame* outer)
    : block_(block), slots_(std::move(arguments)) {
  if (slots_.size() != block.definition.inputs.size()) {
    invalid("its body must have {} inputs, but has {}", slots_.size(),
            block.definition.inputs.size());
  }
  slots_.resize(block.constants.size());
  for (const auto [slot, outer_slot] : block.captures) slots_[slot] = (*outer)[outer_slot];
}

OnnxValue& Frame::operator[](size_t slot) {
  OnnxValue& item = slots_[slot];
  if (item.kind == OnnxValue::Kind::unset) {
    item = block_.constants[slot].kind != OnnxValue::Kind::unset ? block_.constants[slot]
                                                                 : fetch_(slot);
  }
  return item;
}

void Frame::store(const Instruction& instruction, OnnxValues results) {
  for (size_t i = 0; i < instruction.results.size(); ++i) {
    if (instruction.results[i] == no_index) continue;
    if (i >= results.size() || results[i].kind == OnnxValue::Kind::unset) {
      unsupported("output {} (\"{}\") is not supported", i, instruction.node->outputs[i]);
    }
    slots_[instruction.results[i]] = std::move(results[i]);
  }
}

OnnxValues Frame::outputs() {
  OnnxValues items;
  for (const size_t slot : block_.outputs) items.push_back((*this)[slot]);
  return items;
}

}  // namespace samewise::onnx
