#include "conformance/causes/onnx_program.hpp"

#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// The usual op comes first. Any other op of ours has ONNX's name, but for its spelling.
onnx::Names onnx_ops_for(sw_op op) {
  static const std::map<sw_op, onnx::Names> irregular = {
      {SW_OP_REM, {"Mod"}},
      {SW_OP_MINIMUM, {"Min"}},
      {SW_OP_MAXIMUM, {"Max"}},
      {SW_OP_ROUND, {"Round", "Floor", "Ceil"}},
      {SW_OP_COMPARE, {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}},
      {SW_OP_SELECT, {"Where"}},
      {SW_OP_AND, {"And", "BitwiseAnd"}},
      {SW_OP_OR, {"Or", "BitwiseOr"}},
      {SW_OP_XOR, {"Xor", "BitwiseXor"}},
      {SW_OP_NOT, {"Not", "BitwiseNot"}},
      {SW_OP_SHIFT_LEFT, {"BitShift"}},
      {SW_OP_SHIFT_RIGHT, {"BitShift"}},
      {SW_OP_CAST, {"Cast", "CastLike"}},
      {SW_OP_QUANTIZE, {"QuantizeLinear"}},
      {SW_OP_DEQUANTIZE, {"DequantizeLinear"}},
      {SW_OP_BROADCAST, {"Expand"}},
      {SW_OP_GATHER, {"Gather", "GatherElements"}},
      {SW_OP_SCATTER, {"ScatterElements", "ScatterND", "Scatter"}},
      {SW_OP_REDUCE, {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "GlobalMaxPool"}},
      {SW_OP_ARG_REDUCE, {"ArgMax", "ArgMin"}},
      {SW_OP_CUMULATIVE, {"CumSum", "CumProd"}},
      {SW_OP_MEAN, {"ReduceMean", "GlobalAveragePool"}},
      {SW_OP_MATMUL, {"MatMul", "MatMulInteger", "QLinearMatMul", "Gemm", "FusedMatMul"}},
      {SW_OP_CONV, {"Conv", "ConvInteger", "QLinearConv", "FusedConv"}},
      {SW_OP_ATTENTION, {"Attention", "MultiHeadAttention", "GroupQueryAttention"}},
      {SW_OP_CACHE_ATTENTION, {"Attention", "GroupQueryAttention"}},
      {SW_OP_PACKED_MATMUL, {"MatMulNBits"}},
      {SW_OP_AVG_POOL, {"AveragePool", "QLinearAveragePool"}},
      {SW_OP_RESIZE, {"Resize", "Upsample"}},
      {SW_OP_SILU, {"Swish"}},
      {SW_OP_LAYER_NORM, {"LayerNormalization", "SkipLayerNormalization"}},
      {SW_OP_RMS_NORM,
       {"RMSNormalization", "SimplifiedLayerNormalization", "SkipSimplifiedLayerNormalization"}},
      {SW_OP_GROUP_NORM, {"GroupNormalization", "InstanceNormalization"}},
      {SW_OP_BATCH_NORM, {"BatchNormalization"}},
      {SW_OP_LSTM, {"LSTM"}},
      {SW_OP_GRU, {"GRU"}}};
  if (const auto found = irregular.find(op); found != irregular.end()) return found->second;
  std::string name;
  bool starts_word = true;
  for (const char letter : op_name(op)) {
    if (letter != '_') name += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    starts_word = letter == '_';
  }
  return {name};
}

// A runtime may take another path for an open size, so those stay. Says whether there is one.
bool fit_port(onnx::Port& port, const Tensor& input) {
  const std::vector<onnx::Dimension> old = port.shape.value_or(std::vector<onnx::Dimension>());
  port = onnx::Port::fixed(port.name, input.dtype(), input.shape());
  bool is_open = false;
  for (size_t axis = 0; axis < old.size() && old.size() == port.shape->size(); ++axis) {
    if (old[axis].size >= 0) continue;
    (*port.shape)[axis] = old[axis];
    is_open = true;
  }
  return is_open;
}

// After an edit, a Loop that only its condition ends might never end.
bool may_never_end(const OnnxProgram& program) {
  const onnx::Definition& definition = program.definition;
  return std::ranges::any_of(definition.nodes, [&](const onnx::Node& node) {
    if (node.op_type != "Loop") return false;
    const std::string name = node.inputs.empty() ? "" : node.inputs[0];
    const auto port = std::ranges::find(definition.inputs, name, &onnx::Port::name);
    Tensor trips;
    if (port != definition.inputs.end()) trips = program.inputs[port - definition.inputs.begin()];
    if (definition.weights.contains(name)) trips = definition.weights.at(name).constant.read();
    return !trips || trips.count() != 1 || words_of(trips)[0] > 1024;
  });
}

void drop_unneeded(OnnxProgram& program) {
  onnx::Definition& definition = program.definition;
  std::set<std::string> needed;
  for (const onnx::Port& port : definition.outputs) needed.insert(port.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  for (auto i = std::ssize(definition.nodes); i-- > 0;) {
    if (std::ranges::none_of(definition.nodes[i].outputs, is_needed)) {
      definition.nodes.erase(definition.nodes.begin() + i);
      continue;
    }
    for (const std::string& name : onnx::tensors_read_by(definition.nodes[i])) needed.insert(name);
  }
  std::erase_if(definition.weights, [&](const auto& entry) { return !is_needed(entry.first); });
  std::erase_if(definition.replaceable,
                [&](const onnx::Port& port) { return !definition.weights.contains(port.name); });
  for (auto i = std::ssize(definition.inputs); i-- > 0;) {
    if (is_needed(definition.inputs[i].name)) continue;
    definition.inputs.erase(definition.inputs.begin() + i);
    program.inputs.erase(program.inputs.begin() + i);
  }
}

}  // namespace

std::optional<OnnxProgram> OnnxProgram::of(const Case& c) {
  const std::optional<onnx::Model> model = parsed_model_of(c);
  if (!model) return std::nullopt;
  OnnxProgram program{model->definition(), c.inputs()};
  if (program.inputs.size() != model->inputs().size()) return std::nullopt;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Tensor& input = program.inputs[i];
    if (model->decides_shapes(i) && input.rank() <= 1 && input.count() <= 2 * SW_MAX_RANK)
      program.structural_inputs.insert(model->inputs()[i].name);
  }
  return program;
}

std::optional<Case> OnnxProgram::as_case(const Case& like) const {
  OnnxProgram tidy = *this;
  drop_unneeded(tidy);
  if (may_never_end(tidy)) return std::nullopt;
  bool has_open_sizes = false;
  for (size_t i = 0; i < tidy.inputs.size(); ++i)
    has_open_sizes = fit_port(tidy.definition.inputs[i], tidy.inputs[i]) || has_open_sizes;
  for (onnx::Port& port : tidy.definition.outputs) port = {port.name};
  try {
    const onnx::Trace trace = onnx::Model::parse(serialize(tidy.definition), like.id)
                                  .trace(tidy.inputs, as_one_case({.check_indices_now = true}));
    for (onnx::Port& port : tidy.definition.outputs) {
      const auto value = trace.values.find(port.name);
      if (value == trace.values.end()) return std::nullopt;
      port = onnx::Port::fixed(port.name, value->second.dtype(), value->second.shape());
      if (has_open_sizes) std::ranges::fill(*port.shape, onnx::Dimension());
    }
    Case c = traced_case(trace, tidy.inputs);
    c.id = like.id;
    c.op = computing_nodes(c) == 1 && c.nodes.back().op != SW_OP_BROADCAST ? c.nodes.back().op : 0;
    if (c.dtype == 0 || is_float(like.dtype)) c.dtype = like.dtype;
    c.onnx_model = serialize(tidy.definition);
    c.has_random_data = like.has_random_data;
    c.as_deployed = like.as_deployed;
    return c;
  } catch (const Error& error) {
    if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_DECLINED) throw;
    return std::nullopt;
  }
}

onnx::Names ops_of(const onnx::Definition& definition) {
  onnx::Names ops;
  for (const onnx::Node& node : definition.nodes) {
    if (node.op_type != "Constant") ops.push_back(node.op_type);
  }
  if (ops.empty() && !definition.nodes.empty()) ops.emplace_back("Constant");
  return ops;
}

onnx::Names ops_in_bodies(const onnx::Definition& definition) {
  onnx::Names ops;
  for (const onnx::Node& node : definition.nodes) {
    for (const auto& [name, value] : node.attributes) {
      const auto* body = std::get_if<onnx::Subgraph>(&value);
      if (body == nullptr) continue;
      for (const onnx::Names& more : {ops_of(**body), ops_in_bodies(**body)})
        ops.insert(ops.end(), more.begin(), more.end());
    }
  }
  return ops;
}

onnx::Names onnx_ops_of(const Case& c) {
  const std::optional<onnx::Model> model = parsed_model_of(c);
  return model ? ops_of(model->definition()) : onnx::Names();
}

std::string onnx_op_doing(sw_op step, const onnx::Names& ops) {
  const onnx::Names names = onnx_ops_for(step);
  const auto found = std::ranges::find_first_of(ops, names);
  return found != ops.end() ? *found : "";
}

std::string onnx_name(sw_op op) { return onnx_ops_for(op)[0]; }

}  // namespace samewise::conformance
