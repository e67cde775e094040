#include "conformance/conversion/profile.hpp"

#include "conformance/conversion/precision.hpp"

namespace samewise::conformance::conversion {
namespace {

// The last quantised tensor of the region, or else its narrowest float.
void add_narrowest_type(const SteppedModel& model, const MatchedRegion& region,
                        RegionProfile& point) {
  bool is_quantised = false;
  for (const size_t node : region.nodes) {
    for (const std::string& name : model.model().nodes()[node].outputs) {
      if (!model.producer(name)) continue;
      const sw_dtype dtype = model.split().dtype_of(name);
      if (const std::optional<Quantisation> steps = quantisation_of(model, name)) {
        is_quantised = true;
        const double reach =
            std::max(highest(dtype) - steps->zero_point, steps->zero_point - lowest(dtype));
        point.type_largest = to_three_digits(reach * std::abs(steps->scale));
        point.type_smallest = to_three_digits(std::abs(steps->scale));
      } else if (!is_quantised && is_float(dtype) &&
                 (point.type.empty() || highest(dtype) < point.type_largest)) {
        point.type_largest = highest(dtype);
        point.type_smallest = Format::of(dtype).tiny();
      } else {
        continue;
      }
      point.type = dtype_name(dtype);
    }
  }
}

// The largest element of a small tensor may be an input itself.
double shown(double magnitude, bool include_data) {
  if (include_data || !std::isnormal(magnitude)) return to_three_digits(magnitude);
  return std::ldexp(1.0, std::ilogb(magnitude));
}

// Dynamic quantisation narrows the operand, to a range of its own, and leaves the result wide.
void add_dynamic_range(const Alignment& alignment, const MatchedRegion& region, bool include_data,
                       RegionProfile& point) {
  constexpr double steps = 255;
  for (const size_t index : region.nodes) {
    const onnx::Node& node = alignment.converted().model().nodes()[index];
    if (node.op_type != "DynamicQuantizeLinear" || !alignment.matches().contains(node.inputs[0]))
      continue;
    Numbers numbers = numbers_of(alignment.forced(node.inputs[0]));
    point.typical = mean_magnitude(numbers);
    numbers.push_back(0);
    const auto [low, high] = std::ranges::minmax(numbers);
    point.type = dtype_name(SW_U8);
    point.largest = point.type_largest = shown(std::max(-low, high), include_data);
    point.type_smallest = shown((high - low) / steps, include_data);
  }
}

}  // namespace

std::vector<RegionProfile> profile_of(const Alignment& alignment, bool include_data) {
  const SteppedModel& original = alignment.original();
  return list_of(alignment.regions(), [&](const MatchedRegion& region) {
    const onnx::Node& node = alignment.converted().model().nodes()[region.principal];
    const auto& result = alignment.magnitudes(alignment.matches().at(region.outputs[0]).original);
    double largest = result.largest;
    for (const size_t index : region.original_nodes) {
      for (const std::string& name : original.model().nodes()[index].outputs) {
        if (!original.producer(name) || !is_float(original.split().dtype_of(name))) continue;
        largest = std::max(largest, alignment.magnitudes(name).largest);
      }
    }
    RegionProfile point{node.name,          node.op_type, region.gap.rms,
                        region.accumulated, largest,      result.mean};
    add_narrowest_type(alignment.converted(), region, point);
    add_dynamic_range(alignment, region, include_data, point);
    const bool exceeds_type = !point.type.empty() && point.largest > point.type_largest;
    point.largest = shown(point.largest, include_data);
    if (exceeds_type && !include_data && point.largest <= point.type_largest) point.largest *= 2;
    point.typical = shown(point.typical, include_data);
    return point;
  });
}

}  // namespace samewise::conformance::conversion
