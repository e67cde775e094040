// Nodes whose operands are all constants are computed once. Core has no kernels, so the node's
// own backend does that. A view, or a large result, is lazy, and is computed when something reads
// it: so a weight that a backend has packed is not computed again for the next graph.
#include "base/fingerprint.hpp"
#include "run/stream.hpp"

namespace samewise::core {
namespace {

// Reading a constant pins its sources, and so on down; this bounds that recursion.
constexpr int max_depth = 32;
constexpr int64_t least_deferred_bytes = 64 << 10;
// Folding may widen a weight from 8 to 32 bits, but must not write out a large broadcast.
constexpr int64_t max_growth = 4;
constexpr int64_t always_small = 4096;

Fingerprint fingerprint_of(const Node& node) {
  Fingerprint hash;
  hash.add(node.op);
  for (const Attribute& attribute : node.attrs.list) {
    const sw_attribute a = attribute.exposed();
    hash.add(a.int_value).add_list(std::span(&a.float_value, 1));
    if (a.string != nullptr) hash.add_list(std::string_view(a.string));
    if (a.kind == SW_ATTRIBUTE_INTS) hash.add_list(std::span(a.ints, a.count));
    if (a.kind == SW_ATTRIBUTE_FLOATS) hash.add_list(std::span(a.floats, a.count));
  }
  for (const Value* operand : node.operands) {
    hash.add(constant_behind(operand)->elements->id()).add_list(operand->type.shape);
  }
  return hash;
}

std::vector<Ref<Constant>> fold_view(const Node& node, FoldedConstants& folded) {
  const Value& x = *node.operands[0];
  if (!x.elements || node.op == SW_OP_BROADCAST || x.elements->depth() >= max_depth) return {};
  const Type& type = node.results[0]->type;
  const StridedLayout layout = *view_layout(node, StridedLayout::dense(x.type.shape));
  return {folded.share(Ref<Constant>::make(x.elements, type, layout, fingerprint_of(node).id()))};
}

bool is_small(const Value* value) { return value->type.bytes() < least_deferred_bytes; }

bool is_worth_folding(const Node& node) {
  int64_t read = 0;
  int64_t largest = node.results[0]->type.bytes();
  for (const Value* operand : node.operands) {
    const Value* constant = constant_behind(operand);
    if (constant == nullptr) return false;
    read = checked_add(read, constant->type.bytes());
    largest = std::max(largest, operand->type.bytes());
  }
  // A custom composite's id would have to follow from its definition.
  return !node.custom && !node.operands.empty() &&
         largest / max_growth <= std::max(read, always_small);
}

// The node alone, on its device. With `as_inputs` the constants that it reads are inputs.
Ref<Executable> compile_alone(const Node& node, Device& device, const CompileOptions& options,
                              bool as_inputs) {
  // Folding can be most of a compile, so it may be cancelled too. The total is not yet known.
  options.progress(0, 0);
  Graph graph;
  Values operands;
  for (const Value* operand : node.operands) {
    const Value& known = *constant_behind(operand);
    const Value* value =
        as_inputs ? &graph.add_input("", known.type) : &graph.add_constant(known.elements);
    if (!operand->elements) value = graph.add_copy(*operand->producer, "", {value}).results[0];
    operands.push_back(value);
  }
  for (const Value* result : graph.add_copy(node, node.name, operands).results) {
    graph.add_output("", *result);
  }
  return compile(graph, {.context = options.context,
                         .devices = {Ref(&device)},
                         .allow = options.allow,
                         .verbatim = true,
                         .max_threads = options.max_threads,
                         .input_memories = std::vector<Device*>(graph.inputs().size()),
                         .output_memories = std::vector<Device*>(node.results.size()),
                         .donations = Ints(node.results.size(), -1)});
}

std::vector<Ref<Tensor>> run_alone(const Executable& executable,
                                   const std::vector<Ref<Constant>>& operands) {
  std::vector<Ref<Tensor>> pinned;
  std::vector<Tensor*> inputs;
  for (const Ref<Constant>& operand : operands) {
    inputs.push_back(pinned.emplace_back(read_constant(*operand)).get());
  }
  std::vector<Ref<Tensor>> results;
  std::vector<Tensor*> outputs;
  for (const Value* output : executable.ports.outputs().list()) {
    outputs.push_back(results.emplace_back(transient_tensor(output->type)).get());
  }
  Stream(executable.max_threads).run(executable, inputs, outputs);
  return results;
}

// The node's result as a constant that is computed when it is read; or null, to compute it now.
Ref<Constant> deferred(const Node& node, Device& device, const CompileOptions& options,
                       uint64_t id) {
  const Type& type = node.results[0]->type;
  if (!device.can(SW_CAN_REENTER) || node.results.size() != 1 || is_small(node.results[0])) {
    return {};
  }
  std::vector<Ref<Constant>> operands;
  int depth = 0;
  for (const Value* operand : node.operands) {
    depth = std::max(depth, operands.emplace_back(constant_behind(operand)->elements)->depth() + 1);
  }
  // The other half is left for views, which are otherwise copied at each run.
  if (depth > max_depth / 2) return {};
  Ref<Executable> executable;
  try {
    executable = compile_alone(node, device, options, true);
  } catch (const Error& error) {
    // A backend may take a node only if an operand is constant.
    if (error.status() != SW_DECLINED) throw;
    return {};
  }
  const auto formula = [executable, operands] { return run_alone(*executable, operands)[0]; };
  return options.context->folded().share(Ref<Constant>::make(formula, type, depth, id));
}

}  // namespace

const Value* constant_behind(const Value* value) {
  if (value->producer != nullptr && value->producer->op == SW_OP_BROADCAST) {
    value = value->producer->operands[0];
  }
  return value->elements ? value : nullptr;
}

std::vector<Ref<Constant>> fold(const Node& node, Device* device, const CompileOptions& options) {
  FoldedConstants& folded = options.context->folded();
  if (node.is_view()) return fold_view(node, folded);
  if (!is_worth_folding(node)) return {};
  // Two backends, or thread counts, may round a function or a sum differently.
  const Fingerprint hash =
      fingerprint_of(node).add(device->serial()).add(options.allow).add(options.max_threads);
  std::vector<Ref<Constant>> results;
  std::vector<Ref<Tensor>> computed;
  for (size_t i = 0; i < node.results.size(); ++i) {
    const uint64_t id = Fingerprint(hash).add(i).id();
    Ref<Constant> constant = folded.find(id);
    if (!constant) constant = deferred(node, *device, options, id);
    if (!constant) {
      if (computed.empty()) computed = run_alone(*compile_alone(node, *device, options, false), {});
      constant = folded.share(Ref<Constant>::make(computed[i], id));
      // Such as a weight's norm. No executable holds it, and the next graph needs it for an id.
      if (is_small(node.results[i]) && !std::ranges::all_of(node.operands, is_small)) {
        folded.remember(id, computed[i]);
      }
    }
    results.push_back(std::move(constant));
  }
  return results;
}

}  // namespace samewise::core
