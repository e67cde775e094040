#include "fuse/quantised_match.hpp"

#include <cmath>

namespace samewise::onednn {
namespace {

// The last step that `lower` adds, if any, stands for the nodes. Those after it only convert.
View lowered_as(Plan& plan, const Nodes& nodes, const QuantisedMatch::Lower& lower) {
  const size_t earlier = plan.steps.size();
  View y = lower(plan);
  if (plan.steps.size() > earlier) {
    Step& step = plan.steps.back();
    step.name = name_of(nodes) + " [bytes]";
    for (const Node& node : nodes) step.nodes.push_back(node.get());
  }
  return y;
}

}  // namespace

View Activation::bytes(Plan& plan) const {
  View x = as_unsigned(plan, plan.view_of(source.node.input(0)));
  for (const Node& view : source.views) x = lower_view(plan, view, {x});
  return x;
}

int64_t QuantisedMatch::channel_axis(const sw_value& y) const {
  return first.op() == SW_OP_CONV ? sdk::Layout(first.text("data_layout")).channel
                                  : int64_t{y.rank} - 1;
}

std::optional<float> QuantisedMatch::scalar(const sw_value& value) const {
  const View* view = plan.constants.view(value);
  return view != nullptr ? plan.constants.scalar(*view) : std::nullopt;
}

std::optional<std::pair<float, int>> QuantisedMatch::scale_and_zero(const Node& node) const {
  const std::optional<float> scale = scalar(node.input(1));
  const View* view = plan.constants.view(node.input(2));
  const std::optional<int> zero = view != nullptr ? unsigned_scalar(plan, *view) : std::nullopt;
  if (!scale || !is_moderate(*scale) || !zero) return std::nullopt;
  return std::pair(*scale, *zero);
}

std::optional<Dequantised> QuantisedMatch::dequantised(const sw_value& value) const {
  // So that a long run of views is not walked again for each of its readers.
  constexpr size_t max_views = 8;
  Nodes views;
  size_t index = flow.producer(value);
  while (index != sdk::outside && sdk::is_view(flow.node(index)) && views.size() < max_views) {
    views.insert(views.begin(), flow.node(index));
    index = flow.producer(views[0].input(0));
  }
  if (!flow.has_op(index, SW_OP_DEQUANTIZE) ||
      sdk::element_size(flow.node(index).input(0).dtype) != 1) {
    return std::nullopt;
  }
  return Dequantised{index, flow.node(index), std::move(views)};
}

std::optional<Activation> QuantisedMatch::activation(const sw_value& value) const {
  const std::optional<Dequantised> source = dequantised(value);
  if (!source) return std::nullopt;
  const auto parameters = scale_and_zero(source->node);
  if (!parameters) return std::nullopt;
  return Activation{*source, parameters->first, parameters->second};
}

Views QuantisedMatch::constant_operands(const Dequantised& source) const {
  Views operands;
  for (const sw_value* input : source.node.inputs()) {
    if (plan.constants.view(*input) == nullptr) return {};
    View operand = *plan.constants.view(*input);
    for (const Node& view : source.views) {
      const std::optional<View> next = sdk::viewed(view, operand);
      if (!next) return {};
      operand = *next;
    }
    operands.push_back(operand);
  }
  return operands;
}

bool QuantisedMatch::take(sw_op op) {
  for (size_t reader = flow.sole_reader(last().output()); grouping_.is_free(reader);
       reader = flow.sole_reader(last().output())) {
    const sw_value& y = flow.node(reader).output();
    const bool keeps_columns = first.op() == SW_OP_MATMUL && flow.has_op(reader, SW_OP_RESHAPE) &&
                               y.rank > 0 &&
                               sdk::shape(y).back() == sdk::shape(first.output()).back();
    if (!keeps_columns && !flow.has_op(reader, op)) break;
    members_.push_back(reader);
    if (!keeps_columns) return true;
  }
  return false;
}

std::optional<Quantiser> QuantisedMatch::take_quantiser() {
  std::optional<float> low = -INFINITY;
  std::optional<float> high = INFINITY;
  if (take(SW_OP_RELU)) {
    low = 0.0F;
  } else if (take(SW_OP_CLIP)) {
    low = scalar(last().input(1));
    high = scalar(last().input(2));
  }
  if (!low || !high || !(*low <= *high) || !take(SW_OP_QUANTIZE)) return std::nullopt;
  return quantiser(*low, *high);
}

// Quantising keeps the order of numbers, so a clamp before it is one of the bytes.
std::optional<Quantiser> QuantisedMatch::quantiser(float low, float high) const {
  const auto parameters = scale_and_zero(last());
  if (!parameters) return std::nullopt;
  const auto [scale, zero] = *parameters;
  const auto quantised = [&](float x) {
    return static_cast<uint8_t>(std::clamp(double{std::nearbyint(x / scale)} + zero, 0.0, 255.0));
  };
  return Quantiser{scale, {static_cast<int16_t>(zero), quantised(low), quantised(high)}};
}

void QuantisedMatch::add(Lower lower) {
  grouping_.add(members_, [lower = std::move(lower)](Plan& plan, const Nodes& nodes) {
    const sw_value& y = nodes.back().output();
    const View bytes = plan.reshape(lowered_as(plan, nodes, lower), sdk::shape(y));
    plan.define(y, from_unsigned(plan, bytes, y.dtype));
    return true;
  });
}

void QuantisedMatch::add_scaled(Lower lower, std::vector<float> factors, int64_t axis) {
  grouping_.add({members_[0]}, [lower = std::move(lower), factors = std::move(factors), axis](
                                   Plan& plan, const Nodes& nodes) {
    const View sums = lowered_as(plan, nodes, lower);
    Chain chain(plan, sums.shape);
    const View line = plan.constant(SW_F32, factors).broadcast_along({axis}, sums.shape);
    const Term y = chain.apply(SW_OP_MUL, {chain.cast(chain.read(sums), SW_F32), chain.read(line)});
    plan.define(nodes[0].output(), chain.write(y, "scale"));
    return true;
  });
}

}  // namespace samewise::onednn
