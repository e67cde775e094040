#include "conformance/conversion/repair/open_sizes.hpp"

#include <fmt/format.h>

namespace samewise::conformance::conversion {
namespace {

// The axes of the original's inputs that have one open size.
struct OpenSize {
  struct Axis {
    size_t input;
    size_t axis;
  };
  std::vector<Axis> axes;
};

// Nothing if the converted model's open axes cannot all be traced to the original's.
std::optional<std::vector<OpenSize>> find_open_sizes(const Alignment& alignment) {
  const std::vector<onnx::Port>& ports = alignment.converted().file().inputs();
  std::map<std::string, OpenSize> by_name;
  for (size_t k = 0; k < ports.size(); ++k) {
    const size_t input = alignment.ports().inputs()[k];
    const Match match = alignment.ports().input_match(k, alignment.original().split().inputs());
    const size_t rank = match.converted_form.shape.size();
    for (size_t axis = 0; axis < rank; ++axis) {
      const onnx::Dimension size = ports[k].shape ? ports[k].shape->at(axis) : onnx::Dimension();
      if (size.size >= 0) continue;
      if (rank != match.original_form.shape.size()) return std::nullopt;
      const size_t source = match.order.empty() ? axis : static_cast<size_t>(match.order[axis]);
      // Converters rename sizes, and lose which are equal.
      const auto& declared = alignment.original().file().inputs()[input].shape;
      std::string name = declared ? declared->at(source).name : "";
      if (name.empty()) name = size.name;
      if (name.empty()) name = fmt::format("{}[{}]", ports[k].name, axis);
      by_name[name].axes.push_back({input, source});
    }
  }
  return list_of(by_name, [](const auto& entry) { return entry.second; });
}

Tensor tiled_to(const Tensor& tensor, const Shape& shape) {
  const Shape own = tensor.shape();
  if (own == shape) return tensor;
  if (tensor.count() == 0) return tensor_of(tensor.dtype(), shape, Numbers(element_count(shape)));
  Ints indices = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (const int64_t outer : std::exchange(indices, {})) {
      for (int64_t i = 0; i < shape[axis]; ++i)
        indices.push_back(outer * own[axis] + i % own[axis]);
    }
  }
  return picked(tensor, shape, indices);
}

// Empty if the model does not take the inputs.
ResizedCall::Shapes shapes_in_call(const SteppedModel& model,
                                   const std::function<Tensors()>& inputs) {
  ResizedCall::Shapes shapes;
  try {
    const onnx::TraceOptions options{.check_indices_now = true,
                                     .threads = model.engine().threads()};
    const onnx::Trace trace = onnx::specialise(model.file(), inputs(), as_one_case(options)).trace;
    for (const auto& [name, value] : trace.values) shapes[name] = value.shape();
  } catch (const Error& error) {
    if (error.status() == SW_CANCELLED) throw;
  }
  return shapes;
}

// From a size and its place among those that change.
using Resize = int64_t (*)(int64_t size, int64_t place);

class CallFinder {
 public:
  CallFinder(const Alignment& alignment, std::vector<OpenSize> sizes)
      : alignment_(alignment), sizes_(std::move(sizes)) {}

  // Changes all sizes together, or else each alone. False if one could not change.
  bool vary(std::initializer_list<Resize> resizes, bool is_for_runs,
            std::vector<ResizedCall>& calls) const {
    const auto add = [&](std::span<const OpenSize> sizes) {
      for (const Resize resize : resizes) {
        std::optional<ResizedCall> call = call_with(sizes, resize);
        if (!call) continue;
        call->is_for_runs = is_for_runs;
        calls.push_back(std::move(*call));
        return true;
      }
      return false;
    };
    if (add(sizes_)) return true;
    constexpr size_t most_sizes = 6;
    if (sizes_.size() == 1 || sizes_.size() > most_sizes) return false;
    bool has_all = true;
    for (const OpenSize& size : sizes_) has_all = add({&size, 1}) && has_all;
    return has_all;
  }

 private:
  std::optional<ResizedCall> call_with(std::span<const OpenSize> sizes, Resize resize) const {
    Tensors inputs = alignment_.original().split().inputs();
    std::vector<Shape> shapes = list_of(inputs, &Tensor::shape);
    for (int64_t place = 0; place < std::ssize(sizes); ++place) {
      for (const auto [input, axis] : sizes[place].axes) {
        const int64_t own = inputs[input].shape()[axis];
        shapes[input][axis] = resize(own, place);
        if (shapes[input][axis] == own || shapes[input][axis] < 1) return std::nullopt;
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = tiled_to(inputs[i], shapes[i]);
    ResizedCall call{inputs, shapes_in_call(alignment_.converted(), [&] {
                       return alignment_.ports().converted_inputs(inputs);
                     })};
    if (call.converted.empty()) return std::nullopt;
    call.original = shapes_in_call(alignment_.original(), [&] { return inputs; });
    return call;
  }

  const Alignment& alignment_;
  std::vector<OpenSize> sizes_;
};

bool has_shapes_from_data(const SteppedModel& model) {
  for (size_t input = 0; input < model.file().inputs().size(); ++input) {
    if (model.file().decides_shapes(input)) return true;
  }
  for (size_t node = 0; node < model.model().nodes().size(); ++node) {
    if (model.split().is_cut_at(node)) return true;
  }
  return false;
}

}  // namespace

OpenSizes OpenSizes::of(const Alignment& alignment) {
  const std::optional<std::vector<OpenSize>> sizes = find_open_sizes(alignment);
  OpenSizes open{.is_complete = sizes && !has_shapes_from_data(alignment.original()) &&
                                !has_shapes_from_data(alignment.converted())};
  if (!sizes || sizes->empty()) return open;
  const CallFinder finder(alignment, *sizes);
  // Small steps are cheap to run, and tell equal sizes apart. A stride may swallow them, though.
  finder.vary({[](int64_t n, int64_t place) { return n + 1 + place % 4; },
               [](int64_t n, int64_t) { return n > 1 ? n - 1 : 2; }},
              true, open.calls);
  const bool has_all = finder.vary({[](int64_t n, int64_t) { return n > 0 ? 2 * n : 1; },
                                    [](int64_t n, int64_t) { return n > 1 ? n / 2 : 2; }},
                                   open.calls.empty(), open.calls);
  open.is_complete = open.is_complete && has_all &&
                     std::ranges::none_of(
                         open.calls, [](const ResizedCall& call) { return call.original.empty(); });
  return open;
}

}  // namespace samewise::conformance::conversion
