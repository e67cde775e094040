#include <cmath>
#include <numbers>
#include <random>
#include <samewise/onnx/inputs.hpp>
#include <set>

#include "errors.hpp"

namespace samewise::onnx {
namespace {

void check_dimension_names(const Model& model, const DimensionSizes& sizes) {
  std::set<std::string> known;
  for (const Port& port : model.inputs()) {
    for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>())) {
      if (!dimension.name.empty()) known.insert(dimension.name);
    }
  }
  for (const auto& [name, size] : sizes) {
    if (known.contains(name)) continue;
    std::string list;
    for (const std::string& other : known) list += (list.empty() ? "\"" : ", \"") + other + '"';
    invalid("no input has a dimension \"{}\"; {}", name,
            known.empty() ? "none is named" : "there are " + list);
  }
}

void learn_sizes(const Port& port, const Shape& given, DimensionSizes& sizes) {
  if (!port.shape || port.shape->size() != given.size()) return;
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const std::string& name = (*port.shape)[axis].name;
    if (!name.empty()) sizes.try_emplace(name, given[axis]);
  }
}

// The standard library's distributions differ between its vendors, so a seed would too.
double draw(std::mt19937_64& random, sw_dtype dtype) {
  if (!is_float(dtype)) return static_cast<double>(random() >> 63);
  const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
  const double radius = std::sqrt(-2 * std::log1p(-uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

Tensor make_input(const Port& port, const DimensionSizes& sizes, std::mt19937_64& random) {
  if (!port.shape) invalid("the model does not give its rank");
  Shape shape;
  for (const auto& [size, name] : *port.shape) {
    shape.push_back(size >= 0 ? size : sizes.contains(name) ? sizes.at(name) : 1);
  }
  Tensor tensor = Tensor::empty(port.dtype, shape);
  char* const elements = static_cast<char*>(tensor.data());
  for (int64_t at = 0, end = tensor.bytes(); at < end; at += element_size(port.dtype)) {
    const double number = draw(random, port.dtype);
    check(sw_encode(port.dtype, &number, 1, elements + at));
  }
  return tensor;
}

}  // namespace

void make_missing_inputs(const Model& model, DimensionSizes sizes, uint64_t seed, Tensors& inputs) {
  model.require_supported();
  const std::vector<Port>& ports = model.inputs();
  inputs.resize(ports.size());
  within(model.label(), [&] {
    check_dimension_names(model, sizes);
    for (size_t i = 0; i < ports.size(); ++i) {
      if (inputs[i]) learn_sizes(ports[i], inputs[i].shape(), sizes);
    }
    std::mt19937_64 random(seed);
    for (size_t i = 0; i < ports.size(); ++i) {
      if (inputs[i]) continue;
      within("the input \"" + ports[i].name + "\" cannot be made up", [&] {
        if (model.decides_shapes(i)) invalid("its values decide shapes, so it must be given");
        inputs[i] = make_input(ports[i], sizes, random);
      });
    }
  });
}

}  // namespace samewise::onnx
