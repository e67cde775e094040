// The pools, their gradients, and resize.
#include "conformance/cases/op_cases.hpp"
#include "conformance/judge/groups.hpp"
#include "conformance/ops/geometry.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

NodeSpec pool(const Geometry& given, bool ceil_mode = false) {
  const Geometry g = given.completed();
  Ints overhang;
  for (size_t i = 0; i < g.input.size(); ++i) {
    sw_window window{sizeof(sw_window), g.input[i],   g.taps[i],     g.strides[i],
                     g.dilations[i],    g.pad_low[i], g.pad_high[i], 0};
    if (ceil_mode) check(sw_window_ceil_mode(&window));
    overhang.push_back(window.overhang);
  }
  NodeSpec spec{g.name,
                {{shape_in_layout(g.layout, "NC", g.batch, g.channels, g.input)}},
                g.window_attributes()};
  spec.attributes.insert(spec.attributes.end(),
                         {{"layout", g.layout}, {"window", g.taps}, {"overhang", overhang}});
  return spec;
}

// Name, batch, channels, unused, input, taps, strides, pads and dilations. The first two get every
// kind of data.
std::vector<NodeSpec> pool_specs() {
  Geometry last{"nhwc", 2, 19, 0, {6, 5}, {3, 2}, {2, 1}, {1, 0}, {1, 1}};
  last.layout = "NHWC";
  return {pool({"padded", 1, 9, 0, {7, 8}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}),
          pool(last),
          pool({"halves", 2, 3, 0, {6, 38}, {2, 2}, {2, 2}}),
          pool({"overlapping", 1, 2, 0, {6, 6}, {3, 2}}),
          pool({"same_upper", 1, 2, 0, {6, 8}, {3, 3}, {2, 2}, {0, 0}, {1, 1}}),
          pool({"uneven", 1, 2, 0, {7, 7}, {3, 3}, {}, {0, 2}, {1, 0}}),
          pool({"strided", 1, 2, 0, {9, 9}, {2, 2}, {2, 3}}),
          pool({"ceil", 1, 3, 0, {5, 7}, {2, 2}, {2, 2}}, true),
          pool({"ceil_padded", 1, 2, 0, {6, 8}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, true),
          pool({"ceil_no_extra", 1, 2, 0, {3}, {2}, {2}, {1}, {1}}, true),
          pool({"dilated", 1, 2, 0, {8, 9}, {2, 3}, {}, {1, 1}, {1, 1}, {2, 3}}),
          pool({"padding_alone", 1, 2, 0, {3}, {2}, {}, {3}, {2}}),
          pool({"signal", 2, 3, 0, {35}, {4}, {3}, {1}, {2}}),
          pool({"volume", 1, 2, 0, {4, 5, 6}, {2, 3, 2}, {1, 2, 2}, {1, 1, 0}, {0, 1, 1}}),
          pool({"whole_image", 2, 35, 0, {7, 7}, {7, 7}}),
          pool({"wide", 1, 2, 0, {70, 70}, {64, 65}, {3, 3}}),
          pool({"one_tap", 1, 2, 0, {5, 5}, {1, 1}, {2, 2}}),
          pool({"no_batch", 0, 2, 0, {4, 4}, {2, 2}}),
          pool({"large", 2, 35, 0, {45, 47}, {3, 3}, {2, 2}, {1, 1}, {1, 1}})};
}

std::vector<Data> pool_data(sw_op op, sw_dtype dtype) {
  if (!is_float(dtype)) return {data::negative(), data::only("limits", limits)};
  std::vector<Data> kinds = {
      data::with("nan", nans, 12),
      data::negative(),
      data::with("infinities", infinities, 12),
      {"minus_infinity", repeating({-infinity})},
      data::only("all_nan", nans),
      data::only("subnormals", [](sw_dtype) { return ValueList{1, 4, 64}; })};
  if (op == SW_OP_AVG_POOL) kinds.push_back({"narrow_overflow", uniformly(30000, 60000)});
  return kinds;
}

// The spec of a pool's gradient. A geometry that is not valid stays so.
NodeSpec gradient_spec(sw_op op, NodeSpec spec) {
  const Shape x = spec.operands[0].shape;
  if (!is_valid_node(SW_OP_MAX_POOL, SW_F32, spec)) return spec;
  const Shape y = apply(SW_OP_MAX_POOL, {Graph().input("x", SW_F32, x)}, spec.attributes).shape();
  if (op == SW_OP_MAX_POOL_GRAD) {
    spec.operands.push_back({y});
    return spec;
  }
  const std::string layout = Node{op, {}, spec.attributes}.text("layout");
  Ints sizes;
  for (size_t i = 0; i + 2 < x.size(); ++i) sizes.push_back(x[spatial_axis(layout, i)]);
  spec.operands = {{y}};
  spec.attributes.emplace_back("input_size", sizes);
  return spec;
}

void add_random_pools(const OpCases& cases, int quick_count, const Data& data, bool is_gradient) {
  const auto draw = [op = cases.op, is_gradient](Random& random) {
    const Geometry g = Geometry::drawn(random);
    const NodeSpec spec = pool(g, random.one_in(2));
    return with_variant(is_gradient ? gradient_spec(op, spec) : spec, random.pick(variants_of(op)));
  };
  cases.add_random_specs(cases.is_f32 ? quick_count : 0, draw, data);
}

void add_pools(const OpCases& all) {
  const std::vector<NodeSpec> specs = pool_specs();
  const bool picks = all.op == SW_OP_MAX_POOL;
  for (const OpCases& cases : all.variants()) {
    for (const NodeSpec& spec : specs) {
      const bool is_first = &spec == specs.data();
      const bool is_wide = is_half(cases.dtype) && spec.name == "wide";
      cases.add(spec, picks ? data::random() : data::positive(),
                cases.is_f32 || is_first || is_wide);
      if (&spec <= &specs[1]) {
        cases.add_each(spec, pool_data(cases.op, cases.dtype), cases.is_f32 || is_first);
      } else if (cases.is_f32) {
        cases.add(spec, data::with("nan", nans, 12), picks);
      }
      if (is_first && cases.is_f32) cases.add_each_storage(spec, data::random());
    }
  }
  if (is_float(all.dtype)) add_random_pools(all, 8, data::random(), false);
}

void add_pool_gradients(const OpCases& all) {
  const bool picks = all.op == SW_OP_MAX_POOL_GRAD;
  const Data plain =
      picks ? Data{"ties", by_operand({whole_numbers(-1, 1), uniformly(1, 2)})} : data::positive();
  std::vector<Data> kinds = {data::random(), data::with("nan", nans, 12),
                             data::with("infinities", infinities, 12)};
  if (picks) kinds.push_back(data::with("wild_dy", special_values, 6, 1));
  std::vector<NodeSpec> specs = pool_specs();
  for (NodeSpec& spec : specs) spec = gradient_spec(all.op, spec);
  for (const OpCases& cases : all.variants()) {
    for (const NodeSpec& spec : specs) {
      const bool is_slow = spec.name == "wide";
      cases.add(spec, plain, (cases.is_f32 && !is_slow) || &spec == specs.data());
      if (&spec <= &specs[1]) cases.add_each(spec, kinds, cases.is_f32);
    }
    cases.add_each_storage(specs[0], plain, cases.is_f32);
  }
  // Padding never wins, the zeros tie, and a subnormal beats them.
  for (const auto& [name, values] :
       {std::pair("minus_infinity", minus_infinity(all.dtype)),
        std::pair("near_zero", zeros(all.dtype) + subnormals(all.dtype))}) {
    NodeSpec spec = specs[0];
    spec.name += std::string("/") + name;
    spec.operands[0].make = tiling(values);
    if (picks) all.add(spec, data::random(), all.is_f32);
  }
  add_random_pools(all, 6, plain, true);
}

NodeSpec resized(const char* name, const Shape& from, const Shape& to, Numbers scales = {}) {
  for (size_t axis = scales.size(); axis < from.size(); ++axis) {
    scales.push_back(from[axis] == 0 ? 1 : static_cast<double>(to[axis]) / from[axis]);
  }
  return {name, {{from}}, {{"sizes", to}, {"scales", scales}}};
}

void add_resizes(const OpCases& all) {
  // Scales are powers of two where positions should fall on ties, so that no rounding moves them.
  const std::vector<NodeSpec> specs = {
      resized("double", {1, 2, 5, 3}, {1, 2, 10, 12}),
      resized("half", {1, 2, 8, 16}, {1, 2, 4, 4}),
      resized("odd", {1, 2, 5, 13}, {1, 2, 8, 8}),
      resized("given_scale", {1, 1, 7, 5}, {1, 1, 4, 8}, {1, 1, 0.625, 1.75}),
      resized("to_one", {1, 2, 4, 1}, {1, 2, 1, 4}),
      resized("signal", {2, 3, 9}, {2, 3, 36}),
      resized("volume", {1, 1, 2, 4, 3}, {1, 1, 4, 2, 6}),
      resized("channels_last", {1, 3, 4, 19}, {1, 6, 8, 19}),
      resized("empty", {0, 2, 3, 3}, {0, 2, 6, 6}),
      resized("large", {1, 5, 61, 67}, {1, 5, 122, 134})};
  for (const OpCases& cases : all.variants()) {
    const bool is_linear = cases.choice("interpolation") == SW_INTERPOLATE_LINEAR;
    const int64_t rounding = cases.choice("rounding");
    const int64_t mapping = cases.choice("mapping");
    const bool is_common = is_linear ? mapping == SW_MAP_HALF_PIXEL
                                     : mapping == SW_MAP_ASYMMETRIC && rounding == SW_ROUND_FLOOR;
    const bool is_possible =
        is_linear ? rounding == SW_ROUND_HALF_TO_EVEN : cases.choice("antialias") == 0;
    if (!is_possible || (!cases.is_f32 && !is_common) || !cases.is_valid(specs[0])) continue;
    for (size_t i = 0; i < (is_common ? specs.size() : 5); ++i) {
      const bool is_revealing = is_linear || i < 2 || rounding == SW_ROUND_HALF_DOWN;
      cases.add(specs[i], data::random(), cases.is_f32 ? is_common || is_revealing : i == 0);
    }
    if (!is_common) continue;
    cases.add(specs[0], is_linear ? data::with("nan", nans, 12) : data::special(), cases.is_f32);
    if (cases.is_f32) cases.add_each_storage(specs[0], data::random());
  }
}

double window_terms(const JudgedNode& judged) {
  return per(element_count(judged.node.ints("window")), 1);
}

// The taps of all axes at once, and three roundings for each axis's weights.
double resize_terms(const JudgedNode& judged) {
  double taps = 1;
  double roundings = 0;
  for (size_t axis = 0; axis < judged.shapes[0].size(); ++axis) {
    const double scale = judged.node.reals("scales")[axis];
    if (scale == 1 && judged.shapes[0][axis] == judged.value(0).shape()[axis]) continue;
    taps *= std::ceil(judged.node.integer("antialias") != 0 ? 2 / std::min(scale, 1.0) : 2);
    roundings += 3;
  }
  return taps + roundings;
}

// ONNX names no precision for positions. Where f32 cannot hold a scale, one that lies within f32's
// rounding of the border between two elements may take either.
Mask doubtful_positions(const EvaluatedNode& e) {
  const auto nudged = [&](double factor) {
    std::vector<double> scales = e.node.reals("scales");
    for (double& scale : scales) scale *= static_cast<float>(scale) == scale ? 1 : factor;
    return numbers_of(e.judge.compute(e.node.with({"scales", scales}), e.operands)[0]);
  };
  const Numbers lower = nudged(1 - 0x1p-22);
  const Numbers upper = nudged(1 + 0x1p-22);
  Mask mask(lower.size());
  for (size_t i = 0; i < mask.size(); ++i) {
    mask[i] = lower[i] != upper[i] && !(std::isnan(lower[i]) && std::isnan(upper[i]));
  }
  return mask;
}

Mask undefined_resizes(const EvaluatedNode& e) {
  if (e.node.integer("interpolation") == SW_INTERPOLATE_NEAREST) return doubtful_positions(e);
  // ONNX does not say whether a tap of no weight is a term.
  return Mask(e.result.count(), std::ranges::any_of(e.operand(0), is_non_finite));
}

}  // namespace

OpFamily window_family() {
  using enum Property;
  const Bound average = sum_bound({.most_terms = window_terms, .averages = true});
  return {{
      {SW_OP_MAX_POOL, add_pools, monotone_bound, ordinary, no_overflow, open_at(nan_results)},
      {SW_OP_AVG_POOL, add_pools, average, ordinary, no_overflow, nothing_open},
      {SW_OP_MAX_POOL_GRAD, add_pool_gradients,
       sum_bound({.most_terms = window_terms, .is_routed = true}), ordinary, no_overflow,
       nothing_open},
      {SW_OP_AVG_POOL_GRAD, add_pool_gradients, average, ordinary, no_overflow, nothing_open},
      {SW_OP_RESIZE, add_resizes, sum_bound({.most_terms = resize_terms, .interpolates = true}),
       ordinary, no_overflow, open_at(undefined_resizes)},
  }};
}

}  // namespace samewise::conformance
