#include "conformance/conversion/causes/counterparts.hpp"

#include <numeric>
#include <set>

#include "conformance/causes/nearby/arrange.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

using Counterparts = std::vector<Counterpart>;

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Tensor viewed_as(const Tensor& tensor, const Shape& shape) {
  const Tensor floats = floats_of(tensor);
  return Tensor::wrap(SW_F32, shape, {}, floats.data(), std::make_shared<Tensor>(floats));
}

// One factor for each index of the axis, or one for all.
Tensor multiplied(const Tensor& tensor, const Numbers& factors, int64_t axis) {
  Storage layout{.scales = factors};
  layout.lay_along(tensor.shape(), axis);
  const Tensor result = floats_of(tensor).copy();
  layout.dequantise(result);
  return result;
}

// In the order in which the nodes read them.
onnx::Names weights_of(const Part& part) {
  onnx::Names names;
  for (const onnx::Node& node : part.nodes) {
    for (const std::string& name : node.inputs) {
      if (part.constant(name) && std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

void add_rearranged(const std::string& name, const Tensor& weight, const Shape& shape,
                    Counterparts& all) {
  const Shape own = squeezed(weight.shape());
  const Shape wanted = squeezed(shape);
  const auto offer = [&](const std::function<Tensor()>& make) {
    all.push_back({Counterpart::rearranged, name, [=] { return viewed_as(make(), shape); }});
  };
  if (weight.count() == element_count(shape) && own.size() > 1 && own.size() <= 4) {
    for (const Ints& order : nearby::other_orders(std::ssize(own))) {
      if (list_of(order, [&](int64_t axis) { return own[axis]; }) != wanted) continue;
      offer([=] { return nearby::with_axes(viewed_as(weight, own), order); });
    }
  }
  if (weight.count() == element_count(shape) && own != wanted) offer([=] { return weight; });
  for (size_t axis = 0; own.size() == wanted.size() && axis < own.size(); ++axis) {
    const int64_t pieces = own[axis] / wanted[axis];
    Shape whole = wanted;
    whole[axis] *= pieces;
    for (int64_t i = 0; whole == own && pieces > 1 && pieces <= 4 && i < pieces; ++i) {
      const Ints steps = dense_strides(own);
      offer([=] { return strided_copy(weight, wanted, steps, i * wanted[axis] * steps[axis]); });
    }
  }
}

// As the projections of an attention are, side by side or one below the other.
void add_joined(const Part& part, const Shape& shape, Counterparts& all) {
  const Shape whole = squeezed(shape);
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    for (const int64_t pieces : {3, 2}) {
      if (whole[axis] % pieces != 0) continue;
      Shape piece = whole;
      piece[axis] /= pieces;
      onnx::Names names = weights_of(part);
      std::erase_if(names, [&](const std::string& name) {
        return squeezed(part.weights.at(name).shape) != piece;
      });
      if (std::ssize(names) < pieces) continue;
      Ints order(std::min<size_t>(names.size(), 4));
      std::iota(order.begin(), order.end(), 0);
      const int64_t run = piece[axis] * dense_strides(piece)[axis];
      do {
        Tensors chosen;
        for (int64_t i = 0; i < pieces; ++i) chosen.push_back(part.constant(names[order[i]]));
        all.push_back({Counterpart::rearranged, names[order[0]], [=] {
                         const Tensor joined = Tensor::empty(SW_F32, shape);
                         const Tensors floats = list_of(chosen, floats_of);
                         float* out = joined.elements<float>().data();
                         for (int64_t first = 0; first < floats[0].count(); first += run) {
                           for (const Tensor& x : floats)
                             out = std::copy_n(span_of(x).data() + first, run, out);
                         }
                         return joined;
                       }});
        std::reverse(order.begin() + pieces, order.end());
      } while (std::ranges::next_permutation(order).found);
    }
  }
}

// y = factor * x + shift, for each channel.
struct ChannelMap {
  Numbers factors;
  Numbers shifts;
  std::string shift_name = {};

  // False if the node is no such map of `tensor`.
  bool append(const Part& part, const onnx::Node& node, const std::string& tensor) {
    const size_t channels = factors.size();
    std::vector<Numbers> operands;
    std::string name;
    for (const std::string& operand : node.inputs) {
      if (operand == tensor) continue;
      const Tensor x = part.constant(operand);
      if (!x || (x.count() != 1 && x.count() != std::ssize(factors))) return false;
      operands.push_back(x.count() == 1 ? Numbers(channels, numbers_of(x)[0]) : numbers_of(x));
      if (operands.size() <= 2) name = operand;
    }
    const std::string& op = node.op_type;
    const bool is_norm = op == "BatchNormalization" && operands.size() == 4;
    const bool is_arithmetic =
        operands.size() == 1 &&
        (is_among(op, "Add Mul") || (is_among(op, "Sub Div") && node.inputs[0] == tensor));
    if (!is_norm && !is_arithmetic) return false;
    for (size_t i = 0; i < channels; ++i) {
      const double x = operands[0][i];
      const double factor = is_norm
                                ? x / std::sqrt(operands[3][i] + real_of(node, "epsilon", 1e-5F))
                            : op == "Mul" ? x
                            : op == "Div" ? 1 / x
                                          : 1;
      factors[i] *= factor;
      shifts[i] = shifts[i] * factor + (is_norm       ? operands[1][i] - operands[2][i] * factor
                                        : op == "Add" ? x
                                        : op == "Sub" ? -x
                                                      : 0);
    }
    if (is_norm || shift_name.empty()) shift_name = name;
    return true;
  }
};

void add_folded(const Part& part, const onnx::Node& product, const Shape& shape,
                Counterparts& all) {
  const Tensor weight = part.constant(product, 1);
  if (!is_product(product) || !weight || weight.rank() < 2) return;
  const int64_t axis = channel_axis(product, weight.rank());
  const int64_t channels = weight.shape()[axis];
  const Tensor bias = part.constant(product, 2);
  if (bias && bias.count() != channels) return;
  ChannelMap map{Numbers(channels, 1), bias ? numbers_of(bias) : Numbers(channels, 0),
                 operand_of(product, 2)};
  for (std::string tensor = product.outputs[0]; part.readers(tensor).size() == 1;) {
    const onnx::Node& node = part.nodes[part.readers(tensor)[0]];
    if (!map.append(part, node, tensor)) return;
    tensor = node.outputs[0];
    const bool scales = !is_among(node.op_type, "Add Sub");
    if (squeezed(shape) == squeezed({channels}) && (scales || bias)) {
      all.push_back({Counterpart::folded, map.shift_name,
                     [=] { return tensor_of(SW_F32, shape, map.shifts); }, node.name});
    } else if (scales && squeezed(shape) == squeezed(weight.shape())) {
      all.push_back({Counterpart::folded, product.inputs[1],
                     [=] { return viewed_as(multiplied(weight, map.factors, axis), shape); },
                     node.name});
    }
  }
}

void add_scaled(const Part& part, const Part& other, Counterparts& all) {
  constexpr size_t most_factors = 6;
  std::set<double> factors;
  for (const Part* side : {&part, &other}) {
    double product = 1;
    for (const onnx::Node& node : side->nodes) {
      for (size_t i = 0; i < 2 && is_among(node.op_type, "Mul Div"); ++i) {
        const Tensor x = side->constant(node, i);
        if (!x || x.count() != 1 || factors.size() >= most_factors) continue;
        const double number = numbers_of(x)[0];
        if (!std::isnormal(number) || number == 1) continue;
        const double factor = (node.op_type == "Mul") == (side == &part) ? number : 1 / number;
        factors.insert({factor, product *= factor});
      }
    }
  }
  for (const Counterpart& plain :
       Counterparts(all.begin(), all.begin() + std::min<int64_t>(std::ssize(all), 4))) {
    for (const double factor : factors) {
      all.push_back({Counterpart::scaled, plain.weight,
                     [=] { return multiplied(plain.make(), {factor}, 0); }});
    }
  }
}

}  // namespace

int64_t channel_axis(const onnx::Node& reader, int64_t rank) {
  const std::string op = family_of(reader);
  if (op == "ConvTranspose") return 1;
  return is_among(op, "Conv Gather") || integer_of(reader, "transB", 0) != 0 ? 0 : rank - 1;
}

Counterparts counterparts_in(const Part& part, const Shape& shape, const Part& other) {
  Counterparts all;
  if (element_count(shape) == 0) return all;
  const onnx::Names names = weights_of(part);
  for (const std::string& name : names) {
    const Tensor weight = part.constant(name);
    if (squeezed(weight.shape()) != squeezed(shape)) continue;
    all.push_back({Counterpart::same, name, [=] { return viewed_as(weight, shape); }});
  }
  for (const onnx::Node& node : part.nodes) add_folded(part, node, shape, all);
  if (element_count(shape) == 1) return all;
  for (const std::string& name : names) add_rearranged(name, part.constant(name), shape, all);
  for (const auto& [name, weight] : part.folded_weights) {
    if (weight.shape != shape) continue;
    all.push_back(
        {Counterpart::rearranged, name, [x = weight.constant] { return floats_of(x.read()); }});
  }
  add_joined(part, shape, all);
  add_scaled(part, other, all);
  return all;
}

PairedWeights pair_weights(const PlainForm& converted, const Part& original) {
  PairedWeights pairs;
  for (const auto& [name, weight] : converted.part.weights) {
    if (weight.dtype == 0) continue;
    PairedWeight& pair = pairs[name] = {floats_of(weight.constant.read())};
    const Storage& storage = converted.storage.at(name);
    const auto error = [&](const Tensor& x) {
      return std::abs(span_of(x)[0] - span_of(pair.stored)[0]);
    };
    for (const Counterpart& counterpart : counterparts_in(original, weight.shape, converted.part)) {
      const Tensor right = counterpart.make();
      // A folded bias is a difference, whose small elements are inexact.
      const double slack =
          counterpart.form == Counterpart::folded ? 1e-5 * mean_magnitude(right) : 0;
      if (!storage.for_strays(pair.stored, right, slack, [](int64_t, size_t) { return false; }))
        continue;
      if (!pair.right || error(right) < error(pair.right))
        pair = {pair.stored, right, counterpart.form};
      if (right.count() > 1) break;
    }
  }
  return pairs;
}

}  // namespace samewise::conformance::conversion::causes
