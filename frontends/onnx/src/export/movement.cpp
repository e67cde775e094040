// The export of ops that move, pick or combine elements along axes.
#include "export/exporter.hpp"

namespace samewise::onnx {
namespace {

void export_slice(Exporter& e) {
  if (e.result().rank == 0) unsupported("ONNX's Slice needs an axis");
  Ints starts = e.ints("starts");
  Ints steps = e.ints("steps");
  Ints ends;
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    const int64_t size = e.result().shape[axis];
    if (size <= 1) steps[axis] = 1;
    const int64_t end = starts[axis] + (size - 1) * steps[axis] + (steps[axis] > 0 ? 1 : -1);
    // -1 would count from the end.
    ends.push_back(end < 0 ? -e.operand(0).shape[axis] - 1 : end);
  }
  e.emit({"Slice",
          {e.name_of(e.operand(0)), e.list(starts), e.list(ends),
           e.list(axis_range(0, e.result().rank)), e.list(steps)}});
}

void export_pad(Exporter& e) {
  if (e.result().rank == 0) unsupported("ONNX's Pad needs an axis");
  if (std::ranges::max(e.ints("interior")) > 0) unsupported("ONNX's Pad adds nothing in between");
  const Ints pads = joined(e.ints("low"), e.ints("high"));
  e.emit({"Pad", {e.name_of(e.operand(0)), e.list(pads), e.name_of(e.operand(1))}});
}

Ints indices_in_range(const Exporter& e) {
  Ints indices = integers_of(e.elements(e.operand(1)));
  const int64_t size = e.operand(0).shape[e.integer("axis")];
  if (std::ranges::any_of(indices, [&](int64_t index) { return index < 0 || index >= size; })) {
    unsupported("in ONNX a negative index counts from the end, and one out of range is an error");
  }
  return indices;
}

// Whether each index picks one element of its own row.
bool is_by_elements(const Exporter& e) {
  const int64_t rank = e.operand(0).rank;
  return e.integer("batch_dims") == rank - 1 && e.operand(1).rank == rank;
}

void export_gather(Exporter& e) {
  const int64_t size = e.operand(0).shape[e.integer("axis")];
  const bool needs_clip = !e.has_elements(e.operand(1)) && e.may_decompose() && size > 0 &&
                          size <= INT32_MAX && e.integer("out_of_range") == SW_INDEX_CLAMP;
  if (!needs_clip) indices_in_range(e);
  const bool is_plain = e.integer("batch_dims") == 0;
  if (!is_plain && !is_by_elements(e)) unsupported("ONNX's Gather has no batch axes");
  Names operands = e.operand_names();
  if (needs_clip) {
    const sw_dtype dtype = e.operand(1).dtype;
    const auto bound = [&](int64_t index) {
      return e.weight(Tensor::from_doubles(dtype, {}, {static_cast<double>(index)}));
    };
    operands[1] = e.step({"Clip", {operands[1], bound(0), bound(size - 1)}}, dtype);
  }
  e.emit({is_plain ? "Gather" : "GatherElements", operands, {}, {{"axis", e.integer("axis")}}});
}

void export_scatter(Exporter& e) {
  const Ints indices = indices_in_range(e);
  const std::string reduction = e.spelled("reduction", {{SW_REDUCE_REPLACE, "none"},
                                                        {SW_REDUCE_SUM, "add"},
                                                        {SW_REDUCE_PRODUCT, "mul"},
                                                        {SW_REDUCE_MAX, "max"},
                                                        {SW_REDUCE_MIN, "min"}});
  Shape places = shape_of(e.operand(1));
  const int64_t run = extent(places, e.integer("batch_dims"), std::ssize(places));
  for (auto first = indices.begin(); reduction == "none" && first != indices.end(); first += run) {
    if (std::ssize(std::set<int64_t>(first, first + run)) < run) {
      unsupported("in ONNX the indices of a replacing scatter must not repeat");
    }
  }
  Node node{"ScatterElements", e.operand_names(), {}, {{"reduction", reduction}}};
  if (is_by_elements(e)) {
    node.attributes["axis"] = e.integer("axis");
  } else if (e.integer("axis") == 0) {
    places.push_back(1);
    node.op_type = "ScatterND";
    node.inputs[1] = e.reshaped(e.operand(1), places);
  } else {
    unsupported("ONNX scatters single elements, or slices of the first axis");
  }
  e.emit(node);
}

void export_reduce(Exporter& e, const std::string& op_type) {
  Node node{
      op_type, {e.name_of(e.operand(0)), e.list(e.ints("axes"))}, {}, {{"keepdims", int64_t{0}}}};
  if (e.ints("axes").empty()) node.attributes["noop_with_empty_axes"] = int64_t{1};
  e.emit(node);
}

void export_arg_reduce(Exporter& e) {
  e.emit_as(e.spelled("reduction", {{SW_REDUCE_MAX, "ArgMax"}, {SW_REDUCE_MIN, "ArgMin"}}),
            {{"axis", e.integer("axis")},
             {"keepdims", int64_t{0}},
             {"select_last_index", int64_t{e.integer("tie") == SW_TIE_LAST}}});
}

void export_cumulative(Exporter& e) {
  e.emit({e.spelled("reduction", {{SW_REDUCE_SUM, "CumSum"}}),
          {e.name_of(e.operand(0)), e.weight(Tensor::of({}, Ints{e.integer("axis")}))},
          {},
          {{"exclusive", e.integer("exclusive")}, {"reverse", e.integer("reverse")}}});
}

// A sort is a TopK of the whole axis.
void export_top(Exporter& e, int64_t largest) {
  const int64_t k = e.result().shape[e.integer("axis")];
  if (k == 0) unsupported("ONNX's TopK takes at least one element");
  e.emit({"TopK",
          {e.name_of(e.operand(0)), e.list({k})},
          {},
          {{"axis", e.integer("axis")}, {"largest", largest}}});
}

}  // namespace

bool export_movement(Exporter& e) {
  switch (e.node().op) {
    case SW_OP_RESHAPE: e.emit_reshape(e.name_of(e.operand(0))); break;
    case SW_OP_TRANSPOSE:
      if (e.result().rank == 0) unsupported("ONNX's Transpose needs an axis");
      e.emit_as("Transpose", {{"perm", e.ints("permutation")}});
      break;
    case SW_OP_BROADCAST:
      e.emit({"Expand", {e.name_of(e.operand(0)), e.list(e.ints("shape"))}});
      break;
    case SW_OP_SLICE: export_slice(e); break;
    case SW_OP_CONCAT: e.emit_as("Concat", {{"axis", e.integer("axis")}}); break;
    case SW_OP_PAD: export_pad(e); break;
    case SW_OP_GATHER: export_gather(e); break;
    case SW_OP_SCATTER: export_scatter(e); break;
    case SW_OP_REDUCE:
      export_reduce(e, e.spelled("reduction", {{SW_REDUCE_SUM, "ReduceSum"},
                                               {SW_REDUCE_PRODUCT, "ReduceProd"},
                                               {SW_REDUCE_MAX, "ReduceMax"},
                                               {SW_REDUCE_MIN, "ReduceMin"}}));
      break;
    case SW_OP_MEAN: export_reduce(e, "ReduceMean"); break;
    case SW_OP_ARG_REDUCE: export_arg_reduce(e); break;
    case SW_OP_CUMULATIVE: export_cumulative(e); break;
    case SW_OP_SORT: export_top(e, e.integer("descending")); break;
    case SW_OP_TOP_K: export_top(e, e.integer("largest")); break;
    default: return false;
  }
  return true;
}

}  // namespace samewise::onnx
