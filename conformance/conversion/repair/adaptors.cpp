#include "conformance/conversion/repair/adaptors.hpp"

namespace samewise::conformance::conversion {
namespace {

// One tensor's, in each call.
using ShapeSeries = std::vector<Shape>;

bool has_one_rank(const ShapeSeries& shapes) {
  return std::ranges::all_of(shapes,
                             [&](const Shape& shape) { return shape.size() == shapes[0].size(); });
}

// Empty if there is no such axis.
Ints sizes_along(const ShapeSeries& shapes, size_t axis) {
  if (axis >= shapes[0].size()) return {};
  return list_of(shapes, [&](const Shape& shape) { return shape[axis]; });
}

// Reshape copies a size that is given as 0, and works out one that is given as -1.
std::optional<Adaptor> reshaping(const ShapeSeries& from, const ShapeSeries& to, bool is_complete) {
  if (from == to) return Adaptor();
  if (!is_complete || list_of(from, element_count) != list_of(to, element_count)) return {};
  Ints target;
  for (size_t axis = 0; axis < to[0].size(); ++axis) {
    const Ints sizes = sizes_along(to, axis);
    const bool is_fixed = sizes[0] > 0 && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
    target.push_back(sizes == sizes_along(from, axis) ? 0 : is_fixed ? sizes[0] : -1);
  }
  if (std::ranges::count(target, -1) > 1) return {};
  return Adaptor{{"Reshape", {}, {onnx::Weight::of(Tensor::of({std::ssize(target)}, target))}}};
}

void add_cast(Adaptor& adaptor, sw_dtype from, sw_dtype to) {
  if (from != to) adaptor.push_back({"Cast", {{"to", onnx::element_type_of(to)}}});
}

AdaptorNode quantising_node(const char* op_type, const Match& match, int64_t opset) {
  const sw_dtype dtype = match.converted_form.dtype;
  return {op_type,
          {},
          {onnx::Weight::of(tensor_of(SW_F32, {}, {match.quantisation->scale})),
           onnx::Weight::of(tensor_of(dtype, {}, {match.quantisation->zero_point}))},
          // Before opset 21, only ONNX Runtime's ops take 16 bits.
          bit_width(dtype) == 16 && opset < 21 ? "com.microsoft" : ""};
}

std::optional<Adaptor> forward_adaptor(const Match& match, std::optional<Adaptor> adaptor,
                                       int64_t opset) {
  if (!adaptor || (match.quantisation && bit_width(match.converted_form.dtype) > 16)) return {};
  if (!match.order.empty())
    adaptor->insert(adaptor->begin(), {"Transpose", {{"perm", match.order}}});
  add_cast(*adaptor, match.original_form.dtype,
           match.quantisation ? sw_dtype{SW_F32} : match.converted_form.dtype);
  if (match.quantisation) adaptor->push_back(quantising_node("QuantizeLinear", match, opset));
  return adaptor;
}

std::optional<Adaptor> backward_adaptor(const Match& match, const std::optional<Adaptor>& reshape,
                                        int64_t opset) {
  if (!reshape) return {};
  Adaptor adaptor;
  if (match.quantisation) adaptor.push_back(quantising_node("DequantizeLinear", match, opset));
  add_cast(adaptor, match.quantisation ? sw_dtype{SW_F32} : match.converted_form.dtype,
           match.original_form.dtype);
  adaptor.insert(adaptor.end(), reshape->begin(), reshape->end());
  if (match.order.empty()) return adaptor;
  Ints inverse(match.order.size());
  for (int64_t axis = 0; axis < std::ssize(inverse); ++axis) inverse[match.order[axis]] = axis;
  adaptor.push_back({"Transpose", {{"perm", inverse}}});
  return adaptor;
}

}  // namespace

Adaptors Adaptors::of(const std::string& converted_name, const Match& match, const OpenSizes& sizes,
                      int64_t opset) {
  ShapeSeries original = {match.original_form.shape};
  ShapeSeries converted = {match.converted_form.shape};
  for (const ResizedCall& call : sizes.calls) {
    if (!call.original.contains(match.original) || !call.converted.contains(converted_name))
      continue;
    original.push_back(call.original.at(match.original));
    converted.push_back(call.converted.at(converted_name));
  }
  if (original != converted && (!has_one_rank(original) || !has_one_rank(converted))) return {};
  if (!match.order.empty()) {
    if (!has_one_rank(original)) return {};
    for (Shape& shape : original) {
      shape = list_of(match.order, [&](int64_t axis) { return shape[axis]; });
    }
  }
  const bool is_complete = sizes.is_complete && original.size() == sizes.calls.size() + 1;
  return {forward_adaptor(match, reshaping(original, converted, is_complete), opset),
          backward_adaptor(match, reshaping(converted, original, is_complete), opset)};
}

}  // namespace samewise::conformance::conversion
