// The export of contractions, windows, norms and resize.
#include <cmath>

#include "export/exporter.hpp"

namespace samewise::onnx {
namespace {

// With transposes around the op, a fault in those would be blamed on the op.
void require_layout(const Exporter& e, const char* attribute, const char* leading) {
  const std::string layout = e.text(attribute);
  if (layout != leading + std::string("DHW").substr(5 - layout.size())) {
    unsupported("ONNX has no layout {}", layout);
  }
}

Ints spatial_part(const sw_value& value) { return {value.shape + 2, value.shape + value.rank}; }

void export_matmul(Exporter& e) {
  if (is_float(e.result().dtype)) return e.emit_as("MatMul");
  if (e.result().rank > 2 && (e.operand(2).rank > 0 || e.operand(3).rank > 0)) {
    unsupported("in ONNX a vector of zero points needs plain matrices");
  }
  e.emit_as("MatMulInteger");
}

AttributeMap window_attributes(const Exporter& e, const Ints& taps) {
  for (const sw_value* value : {&e.operand(0), &e.result()}) {
    if (std::ranges::count(spatial_part(*value), 0) > 0) {
      unsupported("ONNX does not say how a window slides over an empty axis");
    }
  }
  const Ints pads = joined(e.ints("pad_low"), e.ints("pad_high"));
  AttributeMap attributes = {
      {"kernel_shape", taps}, {"strides", e.ints("strides")}, {"pads", pads}};
  if (std::ranges::max(e.ints("dilations")) > 1) attributes["dilations"] = e.ints("dilations");
  return attributes;
}

int64_t span_of(int64_t taps, int64_t dilation) { return (taps - 1) * dilation + 1; }

Node convolution(Exporter& e, const char* op_type) {
  require_layout(e, "data_layout", "NC");
  require_layout(e, "kernel_layout", "OI");
  if (e.integer("flip") != 0) unsupported("ONNX has no flipped kernel");
  Node node{op_type, e.operand_names(), {}, window_attributes(e, spatial_part(e.operand(1)))};
  node.attributes["group"] = e.integer("groups");
  return node;
}

void export_conv_transpose(Exporter& e) {
  Node node = convolution(e, "ConvTranspose");
  Ints extra = e.ints("output_size");
  for (size_t i = 0; i < extra.size(); ++i) {
    extra[i] += e.ints("pad_low")[i] + e.ints("pad_high")[i] -
                (e.operand(0).shape[i + 2] - 1) * e.ints("strides")[i] -
                span_of(e.operand(1).shape[i + 2], e.ints("dilations")[i]);
  }
  if (std::ranges::max(extra) > 0) node.attributes["output_padding"] = extra;
  e.emit(node);
}

bool has_window_of_padding(const sw_window& w, int64_t outputs) {
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t start = output * w.stride - w.pad_low;
    const int64_t first_tap = start < 0 ? count_steps(start, 0, w.dilation) : 0;
    if (first_tap >= w.kernel || start + first_tap * w.dilation >= w.input) return true;
  }
  return false;
}

void export_pool(Exporter& e) {
  require_layout(e, "layout", "NC");
  const Ints taps = e.ints("window");
  Node node{"MaxPool", e.operand_names(), {}, window_attributes(e, taps)};
  bool is_floor = true;
  bool is_ceil = true;
  for (size_t i = 0; i < taps.size(); ++i) {
    sw_window w{sizeof w,
                e.operand(0).shape[i + 2],
                taps[i],
                e.ints("strides")[i],
                e.ints("dilations")[i],
                e.ints("pad_low")[i],
                e.ints("pad_high")[i],
                0};
    const int64_t outputs = e.result().shape[i + 2];
    if (has_window_of_padding(w, outputs)) {
      unsupported("ONNX does not say what a window of padding alone gives");
    }
    const int64_t room = w.input + w.pad_low + w.pad_high - span_of(w.kernel, w.dilation);
    check(sw_window_ceil_mode(&w));
    is_floor &= room >= 0 && room / w.stride + 1 == outputs;
    is_ceil &= room >= 0 && (room + w.overhang) / w.stride + 1 == outputs;
  }
  if (!is_floor && !is_ceil) unsupported("the overhang is not that of ONNX's ceil mode");
  if (!is_floor) {
    node.attributes["ceil_mode"] = int64_t{1};
    e.need_opset(22);  // The first opset in which no window starts in the padding.
  }
  if (e.node().op == SW_OP_AVG_POOL) {
    node.op_type = "AveragePool";
    node.attributes["count_include_pad"] = e.integer("count_padding");
    if (node.attributes.contains("dilations")) e.need_opset(19);
  }
  e.emit(node);
}

void export_norm(Exporter& e, const char* op_type, AttributeMap attributes) {
  if (e.result().dtype == SW_F64 && e.node().op != SW_OP_BATCH_NORM) {
    unsupported("ONNX computes the statistics in f32");
  }
  // ONNX's RMSNormalization gives its result the scale's type.
  if (e.node().op == SW_OP_RMS_NORM && e.operand(1).dtype != e.result().dtype) {
    unsupported("in ONNX the scale has the result's type");
  }
  attributes["epsilon"] = e.real("epsilon");
  e.emit_as(op_type, std::move(attributes));
}

void export_attention(Exporter& e) {
  // ONNX scales both the queries and the keys by the root.
  if (e.real("scale") <= 0) unsupported("in ONNX the scale is positive");
  e.spelled("causal", {{SW_CAUSAL_NONE, ""}, {SW_CAUSAL_TOP_LEFT, ""}});
  Node node{"Attention"};
  node.attributes["scale"] = e.real("scale");
  node.attributes["is_causal"] = int64_t{e.integer("causal") != SW_CAUSAL_NONE};
  for (uint64_t i = 0; i < e.node().input_count; ++i) {
    const Shape s = shape_of(e.operand(i));
    const int64_t rank = std::ssize(s);
    const int64_t split = std::max<int64_t>(rank - 3, 0);
    node.inputs.push_back(e.reshaped(
        e.operand(i), {extent(s, 0, split), extent(s, split, rank - 2), s[rank - 2], s[rank - 1]}));
  }
  if (e.result().rank == 4) return e.emit(node);
  e.emit_reshape(e.step(node, e.result().dtype));
}

// The operands after x: ONNX takes either the scales or the sizes, and works out the other.
Names resize_target(Exporter& e) {
  const sw_attribute& scales = *sw_node_attribute(&e.node(), "scales");
  bool sizes_do = true;
  bool scales_do = true;
  bool are_f32 = true;
  for (uint32_t axis = 0; axis < scales.count; ++axis) {
    const auto from = static_cast<double>(e.operand(0).shape[axis]);
    const auto to = static_cast<double>(e.result().shape[axis]);
    const double scale = scales.floats[axis];
    are_f32 &= static_cast<float>(scale) == scale;
    sizes_do &= scale == to / from;
    scales_do &= std::floor(scale * from) == to;
  }
  // A position that is a tie in f64 may be none in f32, and ONNX names no precision.
  if (!are_f32 && e.integer("interpolation") == SW_INTERPOLATE_NEAREST) {
    unsupported("with this scale, ONNX does not say which element is the nearest");
  }
  if (sizes_do) return {"", "", e.list(e.ints("sizes"))};
  const int64_t mapping = e.integer("mapping");
  if (!scales_do || !are_f32 || mapping == SW_MAP_ALIGN_CORNERS) {
    unsupported("in ONNX the sizes and the scales follow from each other");
  }
  return {"", e.weight(Tensor::from_doubles(SW_F32, {scales.count},
                                            {scales.floats, scales.floats + scales.count}))};
}

void export_resize(Exporter& e) {
  if (e.result().rank == 0 || element_count(shape_of(e.result())) == 0) {
    unsupported("ONNX's Resize needs an axis, and positive scales");
  }
  Node node{"Resize", resize_target(e)};
  node.inputs.insert(node.inputs.begin(), e.name_of(e.operand(0)));
  node.attributes["coordinate_transformation_mode"] =
      e.spelled("mapping", {{SW_MAP_HALF_PIXEL, "half_pixel"},
                            {SW_MAP_HALF_PIXEL_SYMMETRIC, "half_pixel_symmetric"},
                            {SW_MAP_PYTORCH_HALF_PIXEL, "pytorch_half_pixel"},
                            {SW_MAP_ALIGN_CORNERS, "align_corners"},
                            {SW_MAP_ASYMMETRIC, "asymmetric"}});
  if (e.integer("mapping") == SW_MAP_HALF_PIXEL_SYMMETRIC) e.need_opset(19);
  if (e.integer("interpolation") == SW_INTERPOLATE_LINEAR) {
    node.attributes["mode"] = "linear";
    node.attributes["antialias"] = e.integer("antialias");
  } else {
    node.attributes["nearest_mode"] =
        e.spelled("rounding", {{SW_ROUND_HALF_DOWN, "round_prefer_floor"},
                               {SW_ROUND_HALF_UP, "round_prefer_ceil"},
                               {SW_ROUND_FLOOR, "floor"},
                               {SW_ROUND_CEIL, "ceil"}});
  }
  e.emit(node);
}

}  // namespace

bool export_biased_convolution(Exporter& e) {
  for (const size_t side : {0, 1}) {
    const sw_value& sum = e.operand(side);
    const sw_value& bias = e.unbroadcast(e.operand(1 - side));
    if (!e.made_by(sum, SW_OP_CONV) && !e.made_by(sum, SW_OP_CONV_TRANSPOSE)) continue;
    if (!is_float(sum.dtype) || !e.has_one_use(sum)) continue;
    if (varying_axis(bias, sum.rank) != (sum.shape[1] == 1 ? -1 : 1)) continue;
    Node node = e.emitted(sum);
    node.inputs.push_back(e.reshaped(bias, {sum.shape[1]}));
    e.emit(node);
    return true;
  }
  return false;
}

bool export_layer(Exporter& e) {
  switch (e.node().op) {
    case SW_OP_MATMUL: export_matmul(e); break;
    case SW_OP_CONV:
      e.emit(convolution(e, is_float(e.result().dtype) ? "Conv" : "ConvInteger"));
      break;
    case SW_OP_CONV_TRANSPOSE: export_conv_transpose(e); break;
    case SW_OP_MAX_POOL:
    case SW_OP_AVG_POOL: export_pool(e); break;
    case SW_OP_SOFTMAX: e.emit_as("Softmax", {{"axis", e.integer("axis")}}); break;
    case SW_OP_LOG_SOFTMAX: e.emit_as("LogSoftmax", {{"axis", e.integer("axis")}}); break;
    case SW_OP_LAYER_NORM:
      export_norm(e, "LayerNormalization", {{"axis", e.integer("axis")}});
      break;
    case SW_OP_RMS_NORM: export_norm(e, "RMSNormalization", {{"axis", e.integer("axis")}}); break;
    case SW_OP_GROUP_NORM:
      require_layout(e, "layout", "NC");
      e.need_opset(21);  // Before, the scale had one element for each group.
      export_norm(e, "GroupNormalization", {{"num_groups", e.integer("groups")}});
      break;
    case SW_OP_BATCH_NORM:
      require_layout(e, "layout", "NC");
      if (e.integer("training") != 0) unsupported("ONNX gives running statistics, not the batch's");
      export_norm(e, "BatchNormalization", {});
      break;
    case SW_OP_ATTENTION: export_attention(e); break;
    case SW_OP_RESIZE: export_resize(e); break;
    default: return false;
  }
  return true;
}

}  // namespace samewise::onnx
