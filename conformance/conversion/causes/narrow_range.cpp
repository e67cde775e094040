// Values that a narrow float cannot hold.
#include <samewise/cpp/node_copy.hpp>

#include "conformance/conversion/causes/loss.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

// The elements of a tensor that are out of a type's range at one end.
struct Excess {
  bool is_overflow;
  double value = 0;  // The farthest, or a typical one of those that are too small.
  Tensor lost = {};  // The tensor with those, and no others, as the type has them.
};

// `stored` is empty where the elements are simply rounded.
std::optional<Excess> excess_of(const Tensor& right, const Tensor& stored, sw_dtype dtype,
                                bool is_overflow) {
  const Format format = Format::of(dtype);
  const std::span<const float> x = span_of(right);
  const std::span<const float> kept = stored ? span_of(stored) : x;
  const auto as_kept = [&](size_t i) {
    const double nearest = stored ? kept[i] : format.nearest(x[i]);
    return is_float8(dtype) && !stored ? std::clamp(nearest, -format.max, format.max) : nearest;
  };
  const auto is_lost = [&](size_t i) {
    const double size = std::abs(x[i]);
    if (is_overflow ? size <= std::min(format.max, 1e4) : size >= format.tiny()) return false;
    return as_kept(i) != x[i] &&
           !(std::abs(as_kept(i) - x[i]) <= 4 * format.roundoff() * size && std::isfinite(size));
  };
  Excess excess{is_overflow};
  Numbers small;
  for (size_t i = 0; i < x.size(); ++i) {
    if (std::isnan(x[i]) || !is_lost(i)) continue;
    if (!excess.lost) excess.lost = right.copy();
    static_cast<float*>(excess.lost.data())[i] = static_cast<float>(as_kept(i));
    if (std::abs(x[i]) > std::abs(excess.value)) excess.value = x[i];
    if (!is_overflow && small.size() < 4096) small.push_back(std::abs(x[i]));
  }
  std::ranges::sort(small);
  if (!small.empty()) excess.value = small[small.size() / 2];
  return excess.lost ? std::optional(excess) : std::nullopt;
}

std::string limit_text(sw_dtype dtype, bool is_overflow) {
  return is_overflow ? fmt::format("{:.5g}", highest(dtype))
                     : three_digits(Format::of(dtype).tiny());
}

std::optional<Diagnosis> in_constants(const Loss& loss, bool is_overflow) {
  const PlainForm& form = loss.pair.converted;
  for (const auto& [name, pair] : loss.pair.weights) {
    const Storage& storage = form.storage.at(name);
    if (!pair.right || !is_narrow(storage.dtype) || !storage.scales.empty()) continue;
    const std::optional<Excess> excess =
        excess_of(pair.right, pair.stored, storage.dtype, is_overflow);
    if (!excess || !loss.is_explained_by(loss.effect_of_weight(name, excess->lost))) continue;
    const Part part = form.part.without_identities();
    const std::vector<size_t> readers = part.readers(name);
    const std::string reader = readers.empty() ? name : part.nodes[readers[0]].name;
    const std::string values =
        pair.right.count() == 1
            ? "it " + constants_text(span_of(pair.stored)[0], span_of(pair.right)[0])
            : fmt::format("the original's elements {} {}", is_overflow ? "reach" : "are about",
                          three_digits(excess->value));
    return named(is_overflow ? "overflow/constant" : "underflow/constant",
                 {dtype_name(storage.dtype),
                  fmt::format("the constant \"{}\" of {}", storage.name, part.describe(reader)),
                  values, limit_text(storage.dtype, is_overflow)},
                 {reader}, {}, storage.name);
  }
  return std::nullopt;
}

std::optional<Diagnosis> in_results(const Loss& loss, bool is_overflow) {
  const PlainForm& form = loss.pair.converted;
  for (const Rounding& result : form.narrow_results) {
    const std::optional<Excess> excess =
        excess_of(floats_of(loss.values.at(result.tensor)), {}, result.dtype, is_overflow);
    if (!excess || !loss.is_explained_by(loss.effect_of_result(result.tensor, excess->lost)))
      continue;
    return named(is_overflow ? "overflow" : "underflow",
                 {dtype_name(result.dtype), form.part.describe(result.node),
                  three_digits(excess->value), limit_text(result.dtype, is_overflow)},
                 {result.node}, {}, result.node);
  }
  return std::nullopt;
}

// The step's result if its operands are widened.
Tensor widened_result(const Engine& engine, const sw_node& step, const Tensors& operands) {
  if (step.op == SW_OP_CAST) return operands[0];
  const Graph graph;
  const auto widened = [&](const Tensor& x) {
    return graph.constant(is_narrow(x.dtype()) ? floats_of(x) : x).get();
  };
  graph.output(
      "", {graph, samewise::detail::add_copy(graph, step, list_of(operands, widened)).outputs[0]});
  return engine.run(engine.compile(graph), {})[0];
}

// Looks at each step of the nodes' lowerings, as the region runs them.
std::optional<Diagnosis> inside_nodes(const Part& region) {
  const onnx::Trace trace = region.trace();
  const Graph& graph = trace.graph;
  const Engine& engine = region.source->engine();
  const std::vector<const sw_node*> steps(graph.nodes().begin(), graph.nodes().end());
  std::map<const sw_value*, size_t> places;
  for (const sw_node* step : steps) {
    if (!is_half(step->outputs[0]->dtype)) continue;
    std::vector<const sw_value*> seen(step->inputs, step->inputs + step->input_count);
    seen.push_back(step->outputs[0]);
    for (const sw_value* value : seen) {
      if (places.emplace(value, graph.info().output_count).second) graph.output("", {graph, value});
    }
  }
  const Tensors results =
      engine.run(engine.compile(graph),
                 list_of(region.inputs, [](const auto& input) { return input.second; }));
  const auto value_of = [&](const sw_value* value) { return results[places.at(value)]; };
  for (const sw_node* step : steps) {
    const sw_dtype dtype = step->outputs[0]->dtype;
    if (!is_half(dtype) || is_all_finite({value_of(step->outputs[0])})) continue;
    const Tensors operands = list_of(std::span(step->inputs, step->input_count), value_of);
    if (!is_all_finite(operands)) continue;
    const Range range = Range::of(numbers_of(widened_result(engine, *step, operands)));
    const double value = -range.low > range.high ? range.low : range.high;
    if (std::abs(value) <= highest(dtype)) continue;
    return named("overflow/inside",
                 {dtype_name(dtype), region.describe(step->name), three_digits(value),
                  limit_text(dtype, true)},
                 {step->name}, {}, step->name);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Diagnosis> find_range_fault(const Loss& loss, const Part& region) {
  const bool has_narrow_results = !loss.pair.converted.narrow_results.empty();
  for (const bool is_overflow : {true, false}) {
    std::optional<Diagnosis> found;
    if (loss.is_explained_by(loss.by_weights)) found = in_constants(loss, is_overflow);
    if (!found && loss.is_explained_by(loss.by_activations)) found = in_results(loss, is_overflow);
    if (found) return found;
  }
  if (!has_narrow_results || loss.by_activations < 0.1) return std::nullopt;
  return if_valid([&] { return inside_nodes(region); });
}

}  // namespace samewise::conformance::conversion::causes
