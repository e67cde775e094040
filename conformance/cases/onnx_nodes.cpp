// Cases that are one ONNX node, for runners. They have what no export of a graph gives: auto_pad,
// negative axes and indices, defaults, older opsets, and ops that are several of ours. The importer
// says what a node means, and the records of the ops that it is imported as judge it.
#include <samewise/onnx/model.hpp>

#include "conformance/cases/op_cases.hpp"

namespace samewise::conformance {
namespace {

// An operand of the ONNX node. With no generator, it is left out.
struct OnnxOperand {
  Shape shape = {};
  Generator make = {};
  sw_dtype dtype = SW_F32;
  bool is_constant = false;
};

struct OnnxCases {
  CaseList& cases;

  // The id is "onnx/f32/TYPE-OPSET/name". `op` is the op that it is reported under, or 0.
  void add(sw_op op, const std::string& op_type, const std::string& name, int64_t opset,
           const std::vector<OnnxOperand>& operands, const onnx::AttributeMap& attributes = {},
           size_t results = 1) const {
    const auto fill = [=](Case& c, Random& random, int64_t) {
      onnx::Definition definition{opset};
      onnx::Node& node = definition.nodes.emplace_back(op_type);
      node.attributes = attributes;
      Tensors inputs;
      for (const OnnxOperand& operand : operands) {
        const size_t place = node.inputs.size();
        const std::string& input =
            node.inputs.emplace_back(operand.make ? "x" + std::to_string(place) : "");
        if (!operand.make) continue;
        const Tensor tensor = operand.make(operand.dtype, operand.shape, 0, random);
        if (operand.is_constant) {
          definition.weights[input] = onnx::Weight::of(tensor);
        } else {
          definition.inputs.push_back(onnx::Port::fixed(input, operand.dtype, operand.shape));
          inputs.push_back(tensor);
        }
      }
      for (size_t i = 0; i < results; ++i) {
        definition.outputs.push_back({node.outputs.emplace_back("y" + std::to_string(i))});
      }
      const onnx::Trace trace =
          onnx::Model::parse(serialize(definition), c.id).trace(inputs, {.guard_indices = false});
      for (onnx::Port& port : definition.outputs) {
        const Value& value = trace.values.at(port.name);
        port = onnx::Port::fixed(port.name, value.dtype(), value.shape());
      }
      c.take_graph(Case::from(trace.graph, inputs).pruned());
      c.onnx_model = serialize(definition);
      if (c.nodes.back().op != c.op) c.op = 0;
    };
    const std::string id = "onnx/f32/" + op_type + "-" + std::to_string(opset) + "/" + name;
    cases.add({.id = id, .op = op, .dtype = SW_F32, .fill = fill, .for_runners_only = true});
  }
};

OnnxOperand random_input(const Shape& shape) { return {shape, uniformly(-3, 3)}; }
OnnxOperand weights(const Shape& shape, double low = -1) {
  return {shape, uniformly(low, 1), SW_F32, true};
}
OnnxOperand literal(sw_dtype dtype, const Shape& shape, const Numbers& numbers,
                    bool is_constant = true) {
  return {shape, repeating(numbers), dtype, is_constant};
}
OnnxOperand sizes(const Numbers& numbers) {
  return literal(SW_I64, {std::ssize(numbers)}, numbers);
}
OnnxOperand scales(const Numbers& numbers) {
  return literal(SW_F32, {std::ssize(numbers)}, numbers);
}
OnnxOperand indices(const Shape& shape, int64_t size) {
  return {shape, whole_numbers(-size, size - 1), SW_I64};
}

void add_window_nodes(const OnnxCases& list) {
  const OnnxOperand image = random_input({1, 3, 8, 7});
  const Ints twos = {2, 2};
  for (const std::string mode : {"SAME_UPPER", "SAME_LOWER", "VALID"}) {
    for (const int64_t stride : {1, 2}) {
      const std::string name = mode + "/stride_" + std::to_string(stride);
      const onnx::AttributeMap sliding = {
          {"auto_pad", mode}, {"strides", Ints{stride, stride}}, {"kernel_shape", Ints{3, 2}}};
      list.add(SW_OP_CONV, "Conv", name, 11, {image, weights({4, 3, 3, 2})}, sliding);
      list.add(SW_OP_CONV_TRANSPOSE, "ConvTranspose", name, 11, {image, weights({3, 2, 3, 2})},
               sliding);
      list.add(SW_OP_MAX_POOL, "MaxPool", name, 12, {image}, sliding);
      list.add(SW_OP_AVG_POOL, "AveragePool", name, 11, {image}, sliding);
    }
  }
  for (const int64_t pad : {0, 1}) {
    // With the pads, a further window would start in them; opset 22 is the first to rule it out.
    onnx::AttributeMap ceil = {
        {"ceil_mode", 1}, {"kernel_shape", twos}, {"strides", twos}, {"pads", Ints(4, pad)}};
    const std::string name = "ceil_mode/pads_" + std::to_string(pad);
    list.add(SW_OP_MAX_POOL, "MaxPool", name, pad == 0 ? 12 : 22, {image}, ceil);
    ceil["count_include_pad"] = 1;
    list.add(SW_OP_AVG_POOL, "AveragePool", name, pad == 0 ? 11 : 22, {image}, ceil);
  }
  list.add(SW_OP_CONV, "Conv", "defaults", 7, {image, weights({4, 3, 3, 2})});
  list.add(SW_OP_CONV_TRANSPOSE, "ConvTranspose", "output_shape", 11,
           {image, weights({3, 2, 3, 3})}, {{"strides", twos}, {"output_shape", Ints{16, 14}}});
  list.add(SW_OP_MAX_POOL, "MaxPool", "defaults", 8, {image}, {{"kernel_shape", twos}});
  list.add(SW_OP_AVG_POOL, "AveragePool", "defaults", 7, {image},
           {{"kernel_shape", twos}, {"pads", Ints(4, 1)}});
  list.add(SW_OP_MEAN, "GlobalAveragePool", "plain", 7, {image});
  list.add(SW_OP_REDUCE, "GlobalMaxPool", "plain", 7, {image});
  list.add(SW_OP_RESIZE, "Upsample", "nearest", 9, {image, scales({1, 1, 2, 3})});
  list.add(SW_OP_RESIZE, "Resize", "linear", 10, {image, scales({1, 1, 2, 2})},
           {{"mode", "linear"}});
  list.add(SW_OP_RESIZE, "Resize", "defaults", 13, {image, {}, scales({1, 1, 0.5, 2})});
  list.add(SW_OP_RESIZE, "Resize", "linear", 13, {image, {}, scales({1, 1, 1.5, 2.5})},
           {{"mode", "linear"}});
  list.add(SW_OP_RESIZE, "Resize", "axes", 18, {image, {}, {}, sizes({14, 4})},
           {{"mode", "linear"}, {"axes", Ints{3, 2}}});
}

void add_axis_nodes(const OnnxCases& list) {
  const OnnxOperand x = random_input({3, 4, 5});
  for (const auto& [op, op_type] :
       {std::pair{SW_OP_SOFTMAX, "Softmax"}, {SW_OP_LOG_SOFTMAX, "LogSoftmax"}}) {
    list.add(op, op_type, "defaults", 11, {x});
    list.add(op, op_type, "defaults", 13, {x});
    list.add(op, op_type, "negative_axis", 13, {x}, {{"axis", -2}});
  }
  for (const auto& [op, op_type] : {std::pair<sw_op, const char*>{SW_OP_REDUCE, "ReduceSum"},
                                    {SW_OP_REDUCE, "ReduceMax"},
                                    {SW_OP_REDUCE, "ReduceMin"},
                                    {SW_OP_REDUCE, "ReduceProd"},
                                    {SW_OP_MEAN, "ReduceMean"},
                                    {0, "ReduceL1"},
                                    {0, "ReduceL2"},
                                    {0, "ReduceSumSquare"},
                                    {0, "ReduceLogSumExp"}}) {
    list.add(op, op_type, "negative_axes", 11, {x}, {{"axes", Ints{-1, 0}}});
    list.add(op, op_type, "defaults", 18, {x});
  }
  list.add(0, "ReduceLogSumExp", "large", 18, {{{3, 20}, uniformly(80, 120)}, sizes({1})});
  list.add(SW_OP_ARG_REDUCE, "ArgMax", "defaults", 11, {{{6, 5}, whole_numbers(0, 2)}});
  list.add(SW_OP_ARG_REDUCE, "ArgMin", "negative_axis", 13, {x}, {{"axis", -2}});
  list.add(SW_OP_CUMULATIVE, "CumSum", "negative_axis", 14, {x, literal(SW_I32, {}, {-2})});
  list.add(SW_OP_TOP_K, "TopK", "defaults", 11, {x, sizes({2})}, {}, 2);
  list.add(SW_OP_CONCAT, "Concat", "negative_axis", 13, {x, random_input({3, 2, 5})},
           {{"axis", -2}});
  list.add(SW_OP_TRANSPOSE, "Transpose", "defaults", 13, {x});
  list.add(SW_OP_RESHAPE, "Reshape", "copied_and_inferred", 14, {x, sizes({0, -1, 2})});
  list.add(SW_OP_RESHAPE, "Flatten", "negative_axis", 13, {x}, {{"axis", -1}});
  list.add(SW_OP_RESHAPE, "Squeeze", "negative_axes", 13, {random_input({1, 3, 1}), sizes({-1})});
  list.add(SW_OP_RESHAPE, "Unsqueeze", "unsorted_axes", 13, {x, sizes({-1, 0})});
  list.add(SW_OP_BROADCAST, "Expand", "both_ways", 13, {random_input({3, 1}), sizes({2, 1, 4})});
}

void add_index_nodes(const OnnxCases& list) {
  const OnnxOperand x = random_input({5, 4, 6});
  for (const std::string mode : {"reflect", "edge", "wrap"}) {
    list.add(SW_OP_PAD, "Pad", mode, 19, {x, sizes({0, 2, 1, 0, 1, 3})}, {{"mode", mode}});
  }
  for (const std::string mode : {"DCR", "CRD"}) {
    list.add(0, "DepthToSpace", mode, 13, {random_input({1, 8, 2, 3})},
             {{"blocksize", 2}, {"mode", mode}});
  }
  list.add(SW_OP_GATHER, "Gather", "negative_indices", 13, {x, indices({19}, 4)}, {{"axis", -2}});
  list.add(SW_OP_GATHER, "Gather", "negative_constant", 13, {x, literal(SW_I64, {}, {-1})});
  list.add(SW_OP_GATHER, "GatherElements", "negative_indices", 13, {x, indices({5, 7, 6}, 4)},
           {{"axis", 1}});
  list.add(SW_OP_GATHER, "GatherND", "negative_indices", 13, {x, indices({9, 2}, 4)});
  list.add(SW_OP_SCATTER, "ScatterElements", "negative_indices", 18,
           {x, indices({5, 4, 9}, 6), random_input({5, 4, 9})},
           {{"axis", -1}, {"reduction", "add"}});
  list.add(SW_OP_SCATTER, "ScatterND", "negative_indices", 13,
           {x, literal(SW_I64, {2, 1}, {-1, 1}, false), random_input({2, 4, 6})});
  list.add(SW_OP_SLICE, "Slice", "attributes", 9, {x},
           {{"starts", Ints{-3, 1}}, {"ends", Ints{100, -1}}});
  list.add(SW_OP_SLICE, "Slice", "backward", 13,
           {x, sizes({-1, 100}), sizes({-0x1p63, 0}), sizes({-1, 0}), sizes({-2, -1})});
  list.add(SW_OP_SLICE, "Split", "uneven", 18, {x}, {{"num_outputs", 3}}, 3);
  list.add(SW_OP_PAD, "Pad", "attributes", 7, {x},
           {{"pads", Ints{0, 2, 1, 0, 1, 3}}, {"value", 1.5}});
  list.add(SW_OP_PAD, "Pad", "negative", 13, {x, sizes({0, -1, 2, 0, 1, -3})});
  list.add(SW_OP_IOTA, "Range", "downward", 11,
           {literal(SW_F32, {}, {9}), literal(SW_F32, {}, {-2}), literal(SW_F32, {}, {-1.5})});
  list.add(0, "Tile", "plain", 13, {x, sizes({2, 1, 3})});
  list.add(0, "SpaceToDepth", "plain", 13, {random_input({1, 2, 4, 6})}, {{"blocksize", 2}});
  list.add(0, "Trilu", "lower", 14, {x, literal(SW_I64, {}, {-1})}, {{"upper", 0}});
}

void add_formula_nodes(const OnnxCases& list) {
  const OnnxOperand row = random_input({67});
  const OnnxOperand image = random_input({2, 6, 3, 5});
  const OnnxOperand channels = weights({6});
  const OnnxOperand spreads = weights({6}, 0.01);
  const OnnxOperand ties = literal(SW_F32, {19}, {0.5, 1.5, 2.5, -0.5, 254.5, 300}, false);
  for (const char* op_type :
       {"Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Softsign", "Mish", "ThresholdedRelu"}) {
    list.add(0, op_type, "defaults", 18, {{{67}, uniformly(-6, 6)}});
  }
  list.add(SW_OP_DIV, "Reciprocal", "plain", 13, {row});
  list.add(SW_OP_LEAKY_RELU, "LeakyRelu", "defaults", 7, {row});
  list.add(SW_OP_GELU, "Gelu", "defaults", 20, {row});
  list.add(0, "PRelu", "per_channel", 16, {image, weights({6, 1, 1})});
  list.add(SW_OP_CLIP, "Clip", "attributes", 7, {row}, {{"min", -1.0}, {"max", 2.0}});
  list.add(SW_OP_CLIP, "Clip", "only_max", 13, {row, {}, literal(SW_F32, {}, {1})});
  list.add(SW_OP_CLIP, "Clip", "only_min/infinities", 13,
           {literal(SW_F32, {19}, {-infinity, 2, infinity}, false), literal(SW_F32, {}, {1})});
  list.add(SW_OP_MAXIMUM, "Max", "three", 13, {row, random_input({3, 1}), random_input({})});
  list.add(SW_OP_POW, "Pow", "integer_exponent", 15,
           {{{67}, whole_numbers(-9, 9)}, literal(SW_I64, {}, {3})});
  list.add(SW_OP_QUANTIZE, "QuantizeLinear", "defaults", 10, {ties, literal(SW_F32, {}, {1})});
  list.add(SW_OP_MATMUL, "MatMul", "vector", 13, {random_input({5}), random_input({2, 5, 3})});
  list.add(SW_OP_MATMUL, "MatMul", "broadcast", 13,
           {random_input({2, 1, 4, 5}), random_input({3, 5, 6})});
  list.add(SW_OP_MATMUL, "Gemm", "transposed", 13, {random_input({5, 5}), random_input({5, 5})},
           {{"transA", 1}, {"transB", 1}});
  list.add(SW_OP_MATMUL, "Gemm", "scaled", 13, {random_input({7, 19}), weights({6, 19}), channels},
           {{"transB", 1}, {"alpha", 0.5}, {"beta", 2.0}});
  list.add(SW_OP_LAYER_NORM, "LayerNormalization", "defaults", 17,
           {{{4, 6}, uniformly(-0.01, 0.01)}, channels});
  list.add(SW_OP_GROUP_NORM, "InstanceNormalization", "defaults", 7, {image, channels, channels});
  list.add(SW_OP_BATCH_NORM, "BatchNormalization", "defaults", 9,
           {image, channels, channels, channels, spreads});
  list.add(SW_OP_BATCH_NORM, "BatchNormalization", "training", 15,
           {image, channels, channels, channels, spreads},
           {{"training_mode", 1}, {"momentum", 0.25}}, 3);
  list.add(0, "Attention", "query_without_keys", 23,
           {random_input({1, 1, 2, 4}), random_input({1, 1, 3, 4}), random_input({1, 1, 3, 4}),
            literal(SW_F32, {2, 3}, {-infinity, -infinity, -infinity, 0, -infinity, 0}, false)});
  list.add(0, "LRN", "plain", 13, {image}, {{"size", 3}, {"alpha", 0.5}});
  list.add(0, "LpNormalization", "defaults", 13, {image});
}

}  // namespace

void add_onnx_node_cases(CaseList& cases) {
  add_window_nodes({cases});
  add_axis_nodes({cases});
  add_index_nodes({cases});
  add_formula_nodes({cases});
}

}  // namespace samewise::conformance
