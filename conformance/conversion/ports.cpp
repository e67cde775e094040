#include "conformance/conversion/ports.hpp"

#include <fmt/format.h>

#include <numeric>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::conversion {
namespace {

using Ports = std::vector<onnx::Port>;
using Places = std::vector<std::optional<size_t>>;

bool fits(const onnx::Port& port, const Shape& shape) {
  return !port.shape || std::ranges::equal(*port.shape, shape, [](const auto& open, int64_t size) {
    return open.size < 0 || open.size == size;
  });
}

// The channels go last, or come from there.
std::vector<Ints> channel_orders(size_t rank) {
  if (rank < 3) return {};
  Ints last(rank);
  std::iota(last.begin(), last.end(), 0);
  Ints first = last;
  std::rotate(last.begin() + 1, last.begin() + 2, last.end());
  std::rotate(first.begin() + 1, first.end() - 1, first.end());
  return {last, first};
}

Shape transposed(const Shape& shape, const Ints& order) {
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

}  // namespace

PortPairs::PortPairs(const onnx::Model& original, const onnx::Model& converted)
    : original_(original),
      converted_(converted),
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

Match PortPairs::input_match(size_t converted_input, const Tensors& original_inputs) const {
  const onnx::Port& port = converted_.inputs()[converted_input];
  const Tensor& given = original_inputs[inputs_[converted_input]];
  const Shape shape = given.shape();
  Match match{original_.inputs()[inputs_[converted_input]].name,
              {given.dtype(), shape},
              {port.dtype, shape}};
  if (fits(port, shape)) return match;
  for (const Ints& order : channel_orders(shape.size())) {
    if (!fits(port, transposed(shape, order))) continue;
    match.converted_form.shape = transposed(shape, order);
    match.order = order;
    break;
  }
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
        port_match("", {expected[k].dtype(), expected[k].shape()}, {own.dtype(), own.shape()});
    outputs[k] = match ? match->as_original(own) : own;
  }
  return outputs;
}

std::optional<Match> port_match(const std::string& original_name, const TensorForm& original,
                                const TensorForm& converted) {
  // As an integer, 2.9 would agree with 2.
  if (!is_float(original.dtype) && is_float(converted.dtype)) return std::nullopt;
  Match match{original_name, original, converted};
  if (original.shape == converted.shape) return match;
  for (const Ints& order : channel_orders(original.shape.size())) {
    match.order = order;
    if (transposed(original.shape, order) == converted.shape) return match;
  }
  return std::nullopt;
}

}  // namespace samewise::conformance::conversion
