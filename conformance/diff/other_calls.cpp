#include "conformance/diff/other_calls.hpp"

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// Elements like these in another order, cut short or repeated to fill the shape.
Tensor with_other_values(const Tensor& tensor, const Shape& shape) {
  if (tensor.count() == 0) {
    return tensor_of(tensor.dtype(), shape, Numbers(element_count(shape), 0));
  }
  Ints order(element_count(shape));
  std::iota(order.begin(), order.end(), 0);
  for (int64_t& i : order) i = tensor.count() - 1 - i % tensor.count();
  Tensor reversed = picked(tensor, shape, order);
  if (is_wide_float(tensor.dtype())) return mapped(reversed, [](double x) { return 0.75 * x; });
  if (!is_integer(tensor.dtype()) || reversed.count() == 0) return reversed;
  // Other indices from the same range. A mask of 0 and 1 keeps its count of each.
  const auto [low, high] = std::ranges::minmax(numbers_of(tensor));
  if (high - low < 2) return reversed;
  return mapped(reversed, [low, high](double x) { return x < high ? x + 1 : low; });
}

// The inputs of a call, in these shapes. Those that decide a shape keep their values.
Tensors other_inputs(const onnx::Model& model, Tensors inputs, const std::vector<Shape>& shapes) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (model.decides_shapes(i) && shapes[i] == inputs[i].shape()) continue;
    inputs[i] = with_other_values(inputs[i], shapes[i]);
  }
  return inputs;
}

std::optional<onnx::Trace> trace_if_valid(const onnx::Model& model, const Tensors& inputs) {
  try {
    return model.trace(inputs, as_one_case({.check_indices_now = true, .threads = 0}));
  } catch (const Error& error) {
    if (error.status() == SW_CANCELLED) throw;
    return std::nullopt;
  }
}

// An open size without a name goes by its input and axis.
std::string size_name(const onnx::Port& port, size_t axis) {
  const onnx::Dimension& size = port.shape->at(axis);
  if (size.size >= 0) return "";
  return size.name.empty() ? fmt::format("{}[{}]", port.name, axis) : size.name;
}

using SizeChange = int64_t (*)(int64_t);

std::optional<OtherCall> call_with(const SplitModel& split, const std::set<std::string>& sizes,
                                   SizeChange change) {
  const onnx::Model& model = split.model();
  const std::vector<Shape> own = list_of(split.inputs(), &Tensor::shape);
  std::vector<Shape> shapes = own;
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; model.inputs()[i].shape && axis < shapes[i].size(); ++axis) {
      if (sizes.contains(size_name(model.inputs()[i], axis)))
        shapes[i][axis] = std::max<int64_t>(change(shapes[i][axis]), 1);
    }
  }
  if (!sizes.empty() && shapes == own) return std::nullopt;
  OtherCall call{other_inputs(model, split.inputs(), shapes)};
  const std::optional<onnx::Trace> trace = trace_if_valid(model, call.inputs);
  if (!trace) return std::nullopt;
  for (const auto& [name, value] : trace->values) {
    if (split.has_tensor(name) && value.shape() != split.shape_of(name))
      call.shapes[name] = value.shape();
  }
  return call;
}

// Sizes that are equal in both calls get one name.
void leave_sizes_open(onnx::Port& port, const OtherCall& call) {
  const auto other = call.shapes.find(port.name);
  if (other == call.shapes.end() || !port.shape) return;
  if (other->second.size() != port.shape->size()) return port.shape.reset();
  for (size_t axis = 0; axis < other->second.size(); ++axis) {
    onnx::Dimension& size = (*port.shape)[axis];
    if (size.size == other->second[axis]) continue;
    size = {-1, fmt::format("n{}_or_{}", size.size, other->second[axis])};
  }
}

onnx::Definition open_cut(const SplitModel& split, const NodeSet& nodes, const OtherCall& call) {
  onnx::Definition cut = split.cut(nodes);
  for (auto* ports : {&cut.inputs, &cut.outputs}) {
    for (onnx::Port& port : *ports) leave_sizes_open(port, call);
  }
  return cut;
}

}  // namespace

std::vector<OtherCall> other_calls(const SplitModel& split, bool is_for_runner) {
  std::vector<OtherCall> calls;
  // A model may take only some sizes, such as even ones.
  const auto add = [&](const std::set<std::string>& sizes, const std::vector<SizeChange>& changes) {
    return std::ranges::any_of(changes, [&](SizeChange change) {
      std::optional<OtherCall> call = call_with(split, sizes, change);
      if (call) calls.push_back(std::move(*call));
      return call.has_value();
    });
  };
  add({}, {nullptr});
  std::set<std::string> open;
  for (const onnx::Port& port : split.model().inputs()) {
    for (size_t axis = 0; port.shape && axis < port.shape->size(); ++axis)
      open.insert(size_name(port, axis));
  }
  open.erase("");
  if (!is_for_runner || open.empty()) return calls;
  const std::vector<SizeChange> smaller = {[](int64_t n) { return n - 1; },
                                           [](int64_t n) { return n / 2; }};
  const std::vector<SizeChange> larger = {[](int64_t n) { return n + 1; },
                                          [](int64_t n) { return 2 * n; }};
  if (!add(open, smaller) || split.is_small()) add(open, larger);
  constexpr size_t most_sizes = 6;
  if (!split.is_small() || open.size() == 1 || open.size() > most_sizes) return calls;
  // A cache's key may leave one size out.
  for (const std::string& size : open) add({size}, larger);
  return calls;
}

Submodel open_submodel(const SplitModel& split, const NodeSet& nodes, const OtherCall& call) {
  return split.submodel_of(nodes, open_cut(split, nodes, call));
}

std::optional<Submodel> submodel_after(const SplitModel& split, const NodeSet& nodes,
                                       const OtherCall& call) {
  const onnx::Model cut = split.model().with_definition(open_cut(split, nodes, call));
  Submodel part = split.submodel_of(nodes, cut.definition());
  std::vector<Shape> shapes = list_of(part.c.inputs(), &Tensor::shape);
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (call.shapes.contains(part.inputs[i])) shapes[i] = call.shapes.at(part.inputs[i]);
  }
  part.c.earlier_calls = {other_inputs(cut, part.c.inputs(), shapes)};
  const std::optional<onnx::Trace> trace = trace_if_valid(cut, part.c.earlier_calls[0]);
  // A shape that was folded into a weight holds only for the user's call.
  const auto has_its_shape = [&](const std::string& name) {
    const auto other = call.shapes.find(name);
    return trace->values.at(name).shape() ==
           (other != call.shapes.end() ? other->second : split.shape_of(name));
  };
  if (!trace || !std::ranges::all_of(part.outputs, has_its_shape)) return std::nullopt;
  return part;
}

}  // namespace samewise::conformance
