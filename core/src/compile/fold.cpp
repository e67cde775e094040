// Nodes whose operands are all constants are computed once. Core has no kernels, so the node's
// own backend does that; a view is only noted, and copied when something reads it.
#include "base/fingerprint.hpp"
#include "compile/executable.hpp"
#include "compile/placer.hpp"
#include "run/stream.hpp"

namespace samewise::core {
namespace {

// Reading a view pins its source, and so on down; this bounds that recursion.
constexpr int max_view_depth = 16;
// Folding may widen a weight from 8 to 32 bits, but must not write out a large broadcast.
constexpr int64_t max_growth = 4;
constexpr int64_t always_small = 4096;

Fingerprint fingerprint_of(const Node& node) {
  Fingerprint print;
  print.add(node.op);
  for (const Attribute& attribute : node.settings.list) {
    const sw_attribute a = attribute.exposed();
    print.add(a.int_value).add_list(std::span(&a.float_value, 1));
    if (a.string != nullptr) print.add_list(std::string_view(a.string));
    if (a.kind == SW_ATTRIBUTE_INTS) print.add_list(std::span(a.ints, a.count));
    if (a.kind == SW_ATTRIBUTE_FLOATS) print.add_list(std::span(a.floats, a.count));
  }
  for (const Value* operand : node.operands) {
    print.add(constant_behind(operand)->elements->id()).add_list(operand->type.shape);
  }
  return print;
}

std::vector<Ref<Constant>> fold_view(const Node& node, FoldedConstants& folded) {
  const Value& x = *node.operands[0];
  if (!x.elements || node.op == SW_OP_BROADCAST || x.elements->depth() >= max_view_depth) return {};
  const Type& type = node.results[0]->type;
  const Arrangement arrangement =
      *Arrangement::dense(x.type.shape).viewed(node.op, node.settings, x.type.shape, type.shape);
  return {
      folded.share(Ref<Constant>::make(x.elements, type, arrangement, fingerprint_of(node).id()))};
}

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

std::vector<Ref<Tensor>> compute(const Node& node, Device& device, const CompileOptions& options) {
  // Folding can be most of a compile, so it may be cancelled too. The total is not yet known.
  options.progress(0, 0);
  Graph graph;
  Values operands;
  for (const Value* operand : node.operands) {
    const Value* value = &graph.add_constant(constant_behind(operand)->elements);
    if (!operand->elements) value = graph.add_copy(*operand->producer, "", {value}).results[0];
    operands.push_back(value);
  }
  for (const Value* result : graph.add_copy(node, node.name, operands).results) {
    graph.add_output("", *result);
  }
  const size_t count = node.results.size();
  const auto executable = compile(graph, {.context = options.context,
                                          .devices = {Ref(&device)},
                                          .allow = options.allow,
                                          .verbatim = true,
                                          .max_threads = options.max_threads,
                                          .output_memories = std::vector<Device*>(count)});
  std::vector<Ref<Tensor>> results;
  std::vector<Tensor*> outputs;
  for (const Value* result : node.results) {
    outputs.push_back(results.emplace_back(Ref<Tensor>::make(result->type, nullptr)).get());
  }
  Stream(options.max_threads).run(*executable, {}, outputs);
  return results;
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
  const Fingerprint print =
      fingerprint_of(node).add(device->serial()).add(options.allow).add(options.max_threads);
  std::vector<Ref<Constant>> results;
  std::vector<Ref<Tensor>> computed;
  for (size_t i = 0; i < node.results.size(); ++i) {
    const uint64_t id = Fingerprint(print).add(i).id();
    Ref<Constant> constant = folded.find(id);
    if (!constant) {
      if (computed.empty()) computed = compute(node, *device, options);
      constant = folded.share(Ref<Constant>::make(computed[i], id));
    }
    results.push_back(std::move(constant));
  }
  return results;
}

}  // namespace samewise::core
