#include "conformance/conversion/ports.hpp"

#include <fmt/format.h>

#include <numeric>

#include "conformance/conversion/precision.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance::conversion {
namespace {

using Ports = std::vector<onnx::Port>;
using Places = std::vector<std::optional<size_t>>;

// The channels go last, or come from there.
std::vector<Ints> channel_orders(size_t rank) {
  if (rank < least_image_rank) return {};
  Ints last(rank);
  std::iota(last.begin(), last.end(), 0);
  Ints first = last;
  std::rotate(last.begin() + 1, last.begin() + 2, last.end());
  std::rotate(first.begin() + 1, first.end() - 1, first.end());
  return {last, first};
}

Shape transposed(const Shape& shape, const Ints& order) {
  if (order.empty()) return shape;
  return list_of(order, [&](int64_t axis) { return shape[axis]; });
}

bool may_be_the_same(const onnx::Port& a, const onnx::Port& b) {
  return is_float(a.dtype) == is_float(b.dtype) &&
         (!a.shape || !b.shape || a.shape->size() == b.shape->size());
}

// For each of `ports`, the place of its like among `others`.
Places paired(const Ports& ports, const Ports& others) {
  Places places(ports.size());
  std::vector<bool> is_taken(others.size());
  const auto pair_if = [&](const auto& are_alike) {
    for (size_t i = 0; i < ports.size(); ++i) {
      for (size_t k = 0; k < others.size() && !places[i]; ++k) {
        if (is_taken[k] || !are_alike(ports[i], others[k])) continue;
        places[i] = k;
        is_taken[k] = true;
      }
    }
  };
  pair_if([](const onnx::Port& a, const onnx::Port& b) { return a.name == b.name; });
  pair_if(may_be_the_same);
  if (ports.size() == others.size()) pair_if([](const auto&, const auto&) { return true; });
  return places;
}

// Strings are given as indices into a model's own list.
void require_comparable(const onnx::Model& model, const onnx::Port& port, const onnx::Port& other) {
  if (port.is_sequence() || other.is_sequence()) {
    throw Error(SW_DECLINED, fmt::format("{}: \"{}\" is a sequence, and two models are compared on "
                                         "tensors alone",
                                         model.label(), port.name));
  }
  if (port.strings != other.strings || port.keys != other.keys) {
    throw Error(SW_DECLINED, fmt::format("{}: \"{}\" has other labels than the original's \"{}\", "
                                         "so the two cannot be compared",
                                         model.label(), port.name, other.name));
  }
}

// Negative if two fixed sizes differ.
int likeness(const onnx::Port& original, const onnx::Port& converted, const Ints& order,
             size_t rank) {
  if (!original.shape || !converted.shape || original.shape->size() != rank ||
      converted.shape->size() != rank) {
    return 0;
  }
  int alike = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    const onnx::Dimension& a = (*original.shape)[order.empty() ? axis : order[axis]];
    const onnx::Dimension& b = (*converted.shape)[axis];
    if (a.size >= 0 && b.size >= 0 && a.size != b.size) return -1;
    alike += (a.size >= 0 ? a.size == b.size : !a.name.empty() && a.name == b.name) ? 1 : 0;
  }
  return alike;
}

std::vector<Ints> orders_of_rank(size_t rank) {
  std::vector<Ints> orders = channel_orders(rank);
  orders.emplace(orders.begin());
  return orders;
}

std::vector<Ints> likeliest_of(std::vector<Ints> orders, const onnx::Port& original,
                               const onnx::Port& converted, size_t rank) {
  const auto score = [&](const Ints& order) { return likeness(original, converted, order, rank); };
  int best = -1;
  for (const Ints& order : orders) best = std::max(best, score(order));
  std::erase_if(orders, [&](const Ints& order) { return score(order) < best; });
  return orders;
}

// Whether no value would saturate, or become infinite.
bool holds(sw_dtype dtype, const Tensor& tensor) {
  if (highest(tensor.dtype()) <= highest(dtype) && lowest(tensor.dtype()) >= lowest(dtype))
    return true;
  return std::ranges::all_of(numbers_of(tensor), [&](double x) {
    if (!is_float(dtype)) return x >= lowest(dtype) && x <= highest(dtype);
    return !std::isfinite(x) || std::abs(Format::of(dtype).nearest(x)) <= highest(dtype);
  });
}

// An image of whole numbers up to 255 goes in as it is, if the scale is there to normalise it.
bool are_codes_already(const Tensor& given, const Match& match) {
  const Numbers numbers = numbers_of(given);
  const auto is_code = [&](double x) {
    return x == std::floor(x) && is_in_range(match.converted_form.dtype, x);
  };
  const auto is_clipped = [&](double x) {
    return !is_code(std::round(x / match.quantisation->scale) + match.quantisation->zero_point);
  };
  return std::ranges::all_of(numbers, is_code) && std::ranges::any_of(numbers, is_clipped);
}

}  // namespace

bool fits(const onnx::Port& port, const Shape& shape) {
  return !port.shape || std::ranges::equal(*port.shape, shape, [](const auto& open, int64_t size) {
    return open.size < 0 || open.size == size;
  });
}

std::vector<Ints> likeliest_orders(const onnx::Port& original, const onnx::Port& converted,
                                   size_t rank) {
  return likeliest_of(orders_of_rank(rank), original, converted, rank);
}

PortPairs::PortPairs(const onnx::Model& original, const onnx::Model& converted, Layouts layouts)
    : original_(original),
      converted_(converted),
      layouts_(std::move(layouts)),
      outputs_(paired(original.outputs(), converted.outputs())) {
  for (const std::optional<size_t> place : paired(converted.inputs(), original.inputs())) {
    const onnx::Port& port = converted.inputs()[inputs_.size()];
    if (!place) {
      throw Error(SW_INVALID_ARGUMENT,
                  fmt::format("{} has the input \"{}\" ({}), and {} has none like it",
                              converted.label(), port.name, port.type_text(), original.label()));
    }
    require_comparable(converted, port, original.inputs()[*place]);
    inputs_.push_back(*place);
  }
  bool shares_one = false;
  for (size_t k = 0; k < outputs_.size(); ++k) {
    if (!outputs_[k]) continue;
    require_comparable(converted, converted.outputs()[*outputs_[k]], original.outputs()[k]);
    shares_one = true;
  }
  if (!shares_one) {
    throw Error(SW_INVALID_ARGUMENT, fmt::format("{} has no output that is like one of {}",
                                                 converted.label(), original.label()));
  }
}

onnx::Names PortPairs::guessed_pairs() const {
  onnx::Names pairs;
  const auto add = [&](const Ports& ports, size_t own, const onnx::Port& other) {
    if (ports.size() > 1 && ports[own].name != other.name) {
      pairs.push_back(fmt::format("\"{}\" with \"{}\"", ports[own].name, other.name));
    }
  };
  for (size_t i = 0; i < inputs_.size(); ++i)
    add(original_.inputs(), inputs_[i], converted_.inputs()[i]);
  for (size_t k = 0; k < outputs_.size(); ++k) {
    if (const auto place = outputs_[k]) add(original_.outputs(), k, converted_.outputs()[*place]);
  }
  return pairs;
}

onnx::Names PortPairs::notes() const {
  onnx::Names moved;
  onnx::Names quantised;
  const auto add = [&](const onnx::Port& original, const onnx::Port& own,
                       const std::vector<Ints>& orders, size_t place) {
    if (place < orders.size() && !orders[place].empty()) {
      moved.push_back(fmt::format("\"{}\" has them {}", own.name,
                                  puts_channels_last(orders[place]) ? "last" : "first"));
    }
    if (is_float(original.dtype) && quantisation_of_port(converted_, own))
      quantised.push_back(fmt::format("\"{}\"", own.name));
  };
  for (size_t i = 0; i < inputs_.size(); ++i)
    add(original_.inputs()[inputs_[i]], converted_.inputs()[i], layouts_.inputs, i);
  for (size_t k = 0; k < outputs_.size(); ++k) {
    if (const auto place = outputs_[k])
      add(original_.outputs()[k], converted_.outputs()[*place], layouts_.outputs, k);
  }
  onnx::Names lost;
  for (size_t i = 0; i < original_.inputs().size(); ++i) {
    const std::string& name = original_.inputs()[i].name;
    const auto reads_it = [&](const onnx::Node& node) {
      return std::ranges::count(onnx::tensors_read_by(node), name) > 0;
    };
    if (std::ranges::count(inputs_, i) == 0 && std::ranges::any_of(original_.nodes(), reads_it))
      lost.push_back(fmt::format("\"{}\"", name));
  }
  onnx::Names notes;
  const auto note = [&](const char* start, const onnx::Names& list) {
    if (!list.empty()) notes.push_back(fmt::format("{}: {}.", start, shortened(list, 8, ", ")));
  };
  note(
      "The converted model lacks inputs that the original reads, which only shows on samples "
      "where they matter",
      lost);
  note("The converted model has the channels in another place, so callers must transpose", moved);
  note("The converted model has quantised inputs or outputs, so callers must scale them",
       quantised);
  note("Inputs and outputs whose names differ were paired in their order", guessed_pairs());
  return notes;
}

onnx::DimensionSizes PortPairs::fixed_sizes() const {
  onnx::DimensionSizes sizes;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto& own = converted_.inputs()[i].shape;
    const auto& other = original_.inputs()[inputs_[i]].shape;
    if (!own || !other || own->size() != other->size()) continue;
    const Shape fixed = list_of(*own, &onnx::Dimension::size);
    std::vector<Shape> layouts = {fixed};
    for (const Ints& order : channel_orders(fixed.size()))
      layouts.push_back(transposed(fixed, order));
    const auto layout = std::ranges::find_if(layouts, [&](const Shape& shape) {
      return std::ranges::equal(*other, shape, [](const auto& open, int64_t size) {
        return open.size < 0 || size < 0 || open.size == size;
      });
    });
    for (size_t axis = 0; layout != layouts.end() && axis < fixed.size(); ++axis) {
      const onnx::Dimension& open = (*other)[axis];
      if (open.size < 0 && !open.name.empty() && (*layout)[axis] >= 0) {
        sizes.emplace(open.name, (*layout)[axis]);
      }
    }
  }
  return sizes;
}

std::vector<Ints> PortPairs::input_orders(size_t converted_input, const Shape& shape) const {
  const onnx::Port& port = converted_.inputs()[converted_input];
  std::vector<Ints> orders = orders_of_rank(shape.size());
  std::erase_if(orders, [&](const Ints& order) { return !fits(port, transposed(shape, order)); });
  return likeliest_of(orders, original_.inputs()[inputs_[converted_input]], port, shape.size());
}

Match PortPairs::input_match(size_t converted_input, const Tensors& original_inputs) const {
  const onnx::Port& port = converted_.inputs()[converted_input];
  const Tensor& given = original_inputs[inputs_[converted_input]];
  const Shape shape = given.shape();
  Match match{original_.inputs()[inputs_[converted_input]].name,
              {given.dtype(), shape},
              {port.dtype, shape}};
  const std::vector<Ints> orders = layouts_.inputs.empty()
                                       ? input_orders(converted_input, shape)
                                       : std::vector<Ints>{layouts_.inputs[converted_input]};
  if (!orders.empty() && orders[0].size() == shape.size()) match.order = orders[0];
  match.converted_form.shape = transposed(shape, match.order);
  if (is_float(given.dtype())) match.quantisation = quantisation_of_port(converted_, port);
  if (match.quantisation && are_codes_already(given, match)) match.quantisation.reset();
  return match;
}

Tensors PortPairs::converted_inputs(const Tensors& original_inputs) const {
  Tensors inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs.push_back(input_match(i, original_inputs).as_converted(original_inputs[inputs_[i]]));
  }
  return inputs;
}

Tensors PortPairs::original_outputs(const Tensors& expected,
                                    const Tensors& converted_outputs) const {
  Tensors outputs = expected;
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (!outputs_[k]) continue;
    const Tensor& own = converted_outputs[*outputs_[k]];
    const std::optional<Match> match =
        output_match(k, {expected[k].dtype(), expected[k].shape()}, {own.dtype(), own.shape()});
    const bool is_held = match && (match->quantisation || holds(expected[k].dtype(), own));
    outputs[k] = is_held ? match->as_original(own) : own;
  }
  return outputs;
}

std::optional<Match> PortPairs::output_match(size_t original_output, const TensorForm& original,
                                             const TensorForm& converted,
                                             std::optional<Ints> order) const {
  // As an integer, 2.9 would agree with 2.
  if (!is_float(original.dtype) && is_float(converted.dtype)) return std::nullopt;
  if (!order) order = layouts_.outputs.empty() ? Ints() : layouts_.outputs[original_output];
  if (order->size() != original.shape.size()) order->clear();
  if (transposed(original.shape, *order) != converted.shape) return std::nullopt;
  Match match{original_.outputs()[original_output].name, original, converted, *order};
  if (is_float(original.dtype)) {
    const onnx::Port& port = converted_.outputs()[outputs_[original_output].value_or(0)];
    match.quantisation = quantisation_of_port(converted_, port);
  }
  return match;
}

}  // namespace samewise::conformance::conversion
