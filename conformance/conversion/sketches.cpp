#include "conformance/conversion/sketches.hpp"

#include <cstring>
#include <random>

namespace samewise::conformance::conversion {
namespace {

constexpr int64_t sketch_size = 256;

// The same elements of every tensor of the original's shape. `strides` say where they lie.
Numbers sketch_of(const Tensor& plain, const Shape& shape, const Ints& strides) {
  const int64_t count = plain.count();
  const int64_t size = element_size(plain.dtype());
  const Tensor picks = Tensor::empty(plain.dtype(), {std::min(count, sketch_size)});
  std::minstd_rand random(count);
  for (int64_t k = 0; k < picks.count(); ++k) {
    int64_t index = count <= sketch_size ? k : static_cast<int64_t>(random()) % count;
    int64_t place = 0;
    for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
      place += index % shape[axis] * strides[axis];
    }
    std::memcpy(static_cast<std::byte*>(picks.data()) + k * size,
                static_cast<const std::byte*>(plain.data()) + place * size, size);
  }
  return numbers_of(picks);
}

double largest_finite(const auto& numbers) {
  double largest = 0;
  for (const double x : numbers) {
    if (std::abs(x) > largest && std::isfinite(x)) largest = std::abs(x);
  }
  return largest;
}

// A tensor that overflows or underflows its type would pass that on to each region that reads it.
bool can_hold(sw_dtype dtype, const Sketch& sketch) {
  if (dtype == sketch.form.dtype) return true;
  if (is_float(dtype) != is_float(sketch.form.dtype) || sketch.largest > highest(dtype))
    return false;
  if (!is_float(dtype)) return true;
  const Format format = Format::of(dtype);
  const auto is_lost = [&](double x) { return x != 0 && format.nearest(x) == 0; };
  if (sketch.meets_a_pole && std::ranges::any_of(sketch.elements, is_lost)) return false;
  if (sketch.mean >= format.tiny()) return true;
  const Numbers held = mapped(sketch.elements, [&](double x) { return format.nearest(x); });
  return typical_gap(sketch.elements, sketch.mean, held) <= rounding_gap(format.roundoff());
}

}  // namespace

bool Sketch::is_featureless() const {
  constexpr size_t fewest = 8;
  return elements.size() < fewest ||
         std::ranges::count(elements, elements[0]) == std::ssize(elements) || form.dtype == SW_BOOL;
}

void Sketches::add(const SteppedModel& original, const std::string& name, const Tensor& value) {
  const Tensor plain = value.plain();
  Sketch sketch{name,
                {plain.dtype(), plain.shape()},
                original.producer(name),
                {},
                boost::dynamic_bitset<>(sketches_.size()),
                sketch_of(plain, plain.shape(), dense_strides(plain.shape()))};
  sketch.meets_a_pole = std::ranges::any_of(original.readers(name), [&](size_t step) {
    const onnx::Node& node = original.node_of(step);
    const std::string& op = node.op_type;
    return op == "Log" || op == "Reciprocal" || op == "Sqrt" ||
           (op == "Div" && node.inputs[1] == name);
  });
  sketch.mean = mean_magnitude(sketch.elements);
  sketch.largest = plain.dtype() == SW_F32 ? largest_finite(plain.elements<const float>())
                                           : largest_finite(numbers_of(plain));
  for (const std::string& input :
       sketch.step ? original.steps()[*sketch.step].inputs : onnx::Names()) {
    const size_t operand = sketch.operands.emplace_back(position_of(input));
    boost::dynamic_bitset<> inherited = sketches_[operand].ancestors;
    inherited.resize(sketches_.size());
    sketch.ancestors |= inherited.set(operand);
  }
  positions_[name] = sketches_.size();
  by_count_[plain.count()].push_back(sketches_.size());
  sketches_.push_back(std::move(sketch));
}

std::vector<Candidate> Sketches::candidates(const Tensor& value,
                                            const std::optional<Quantisation>& quantisation,
                                            const std::vector<size_t>& sources,
                                            bool may_change_layout) const {
  const auto same_count = by_count_.find(value.count());
  if (same_count == by_count_.end()) return {};
  const Tensor plain = value.plain();
  const TensorForm form{plain.dtype(), plain.shape()};
  // For each shape of the original, the tensor's sketch in each layout that could be meant.
  std::map<Shape, std::vector<std::pair<Ints, Numbers>>> layouts;
  const auto layouts_for = [&](const Shape& shape) -> const auto& {
    const auto [found, is_new] = layouts.try_emplace(shape);
    if (!is_new || (shape != form.shape && !may_change_layout)) return found->second;
    for (const Ints& order : orders_between(shape, form.shape)) {
      const Match match{"", {0, shape}, form, order};
      found->second.emplace_back(order, sketch_of(plain, shape, match.converted_strides()));
    }
    return found->second;
  };
  std::vector<Candidate> found;
  for (const size_t position : same_count->second) {
    const Sketch& sketch = sketches_[position];
    const auto leads_to_it = [&](size_t source) {
      return source == position || sketch.descends_from(source);
    };
    const auto follows_it = [&](size_t source) {
      return sketches_[source].descends_from(position);
    };
    const bool is_dequantised = quantisation && is_float(sketch.form.dtype);
    if (std::ranges::none_of(sources, leads_to_it) || std::ranges::any_of(sources, follows_it) ||
        (!is_dequantised && !can_hold(form.dtype, sketch))) {
      continue;
    }
    std::optional<Candidate> best;
    for (const auto& [order, elements] : layouts_for(sketch.form.shape)) {
      const auto dequantise = [&](double q) {
        return (q - quantisation->zero_point) * quantisation->scale;
      };
      const double gap =
          is_dequantised ? typical_gap(sketch.elements, sketch.mean, mapped(elements, dequantise))
                         : typical_gap(sketch.elements, sketch.mean, elements);
      if (best && best->gap <= gap) continue;
      best = {position,
              {sketch.name, sketch.form, form, order, is_dequantised ? quantisation : std::nullopt},
              gap};
    }
    if (best) found.push_back(std::move(*best));
  }
  return found;
}

std::vector<size_t> Sketches::distances_from(const std::vector<size_t>& sources) const {
  std::vector<size_t> distances(sketches_.size(), sketches_.size());
  for (const size_t source : sources) distances[source] = 0;
  for (size_t position = 0; position < sketches_.size(); ++position) {
    for (const size_t operand : sketches_[position].operands) {
      distances[position] = std::min(distances[position], distances[operand] + 1);
    }
  }
  return distances;
}

}  // namespace samewise::conformance::conversion
