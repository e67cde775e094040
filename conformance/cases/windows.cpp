// Cases for the pools, their gradients, and resize.
#include "conformance/cases/catalogue.hpp"
#include "conformance/cases/geometry.hpp"

namespace samewise::conformance {
namespace {

Form pool(const Geometry& given, bool ceil_mode) {
  const Geometry g = given.completed();
  Ints overhang;
  for (size_t i = 0; i < g.input.size(); ++i) {
    sw_window window{sizeof(sw_window), g.input[i],   g.taps[i],     g.strides[i],
                     g.dilations[i],    g.pad_low[i], g.pad_high[i], 0};
    if (ceil_mode) check(sw_window_ceil_mode(&window));
    overhang.push_back(window.overhang);
  }
  Form form{
      g.name, {{arranged(g.layout, "NC", g.batch, g.channels, g.input)}}, g.window_attributes()};
  form.attributes.insert(form.attributes.end(),
                         {{"layout", g.layout}, {"window", g.taps}, {"overhang", overhang}});
  return form;
}

// Name, batch, channels, unused, input, taps, strides, pads and dilations. The first two get every
// kind of data.
std::vector<Form> pool_forms() {
  Geometry last{"nhwc", 2, 19, 0, {6, 5}, {3, 2}, {2, 1}, {1, 0}, {1, 1}};
  last.layout = "NHWC";
  return {pool({"padded", 1, 9, 0, {7, 8}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, false),
          pool(last, false),
          pool({"halves", 2, 3, 0, {6, 38}, {2, 2}, {2, 2}}, false),
          pool({"overlapping", 1, 2, 0, {6, 6}, {3, 2}}, false),
          pool({"same_upper", 1, 2, 0, {6, 8}, {3, 3}, {2, 2}, {0, 0}, {1, 1}}, false),
          pool({"uneven", 1, 2, 0, {7, 7}, {3, 3}, {}, {0, 2}, {1, 0}}, false),
          pool({"strided", 1, 2, 0, {9, 9}, {2, 2}, {2, 3}}, false),
          pool({"ceil", 1, 3, 0, {5, 7}, {2, 2}, {2, 2}}, true),
          pool({"ceil_padded", 1, 2, 0, {6, 8}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, true),
          pool({"ceil_no_extra", 1, 2, 0, {3}, {2}, {2}, {1}, {1}}, true),
          pool({"dilated", 1, 2, 0, {8, 9}, {2, 3}, {}, {1, 1}, {1, 1}, {2, 3}}, false),
          pool({"padding_alone", 1, 2, 0, {3}, {2}, {}, {3}, {2}}, false),
          pool({"signal", 2, 3, 0, {35}, {4}, {3}, {1}, {2}}, false),
          pool({"volume", 1, 2, 0, {4, 5, 6}, {2, 3, 2}, {1, 2, 2}, {1, 1, 0}, {0, 1, 1}}, false),
          pool({"whole_image", 2, 35, 0, {7, 7}, {7, 7}}, false),
          pool({"wide", 1, 2, 0, {70, 70}, {64, 65}, {3, 3}}, false),
          pool({"one_tap", 1, 2, 0, {5, 5}, {1, 1}, {2, 2}}, false),
          pool({"no_batch", 0, 2, 0, {4, 4}, {2, 2}}, false),
          pool({"large", 2, 35, 0, {45, 47}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, false)};
}

std::vector<Data> pool_data(sw_op op, sw_dtype dtype) {
  if (!is_float(dtype)) return {data::negative(), data::only("limits", limits)};
  std::vector<Data> kinds = {data::with("nan", nans, 12),
                             data::negative(),
                             data::with("infinities", infinities, 12),
                             {"minus_infinity", repeating({-infinity})},
                             data::only("all_nan", nans),
                             data::only("subnormals", [](sw_dtype) { return Pool{1, 4, 64}; })};
  if (op == SW_OP_AVG_POOL) kinds.push_back({"narrow_overflow", uniformly(30000, 60000)});
  return kinds;
}

void add_pools(Catalogue& catalogue, sw_op op) {
  const std::vector<Form> forms = pool_forms();
  for (const sw_dtype dtype : dtypes_of(op)) {
    const bool is_main = dtype == SW_F32;
    for (const Variant& variant : variants_of(op)) {
      for (const Form& plain : forms) {
        const Form form = varied(plain, variant);
        const bool is_first = &plain == forms.data();
        const bool is_wide = is_half(dtype) && plain.name == "wide";
        catalogue.add(op, dtype, form, op == SW_OP_AVG_POOL ? data::positive() : data::random(),
                      quick_if(is_main || is_first || is_wide));
        if (&plain <= &forms[1]) {
          catalogue.add_each(op, dtype, form, pool_data(op, dtype), quick_if(is_main || is_first));
        } else if (is_main) {
          catalogue.add(op, dtype, form, data::with("nan", nans, 12),
                        quick_if(op == SW_OP_MAX_POOL));
        }
        if (is_first && is_main)
          catalogue.add_presentations(op, dtype, form, data::random(), Level::quick);
      }
    }
    if (!is_float(dtype)) continue;
    const auto draw = [=](Random& random) {
      const Geometry g = Geometry::drawn(random);
      const Form form = pool(g, random.one_in(2));
      return varied(form, random.pick(variants_of(op)));
    };
    catalogue.add_drawn(op, dtype, is_main ? 8 : 0, draw, data::random());
  }
}

// The form of a pool's gradient. A geometry that is not valid stays so.
Form unpooled(sw_op op, Form form) {
  const Shape x = form.operands[0].shape;
  if (!is_valid(SW_OP_MAX_POOL, SW_F32, form)) return form;
  const Shape y = apply(SW_OP_MAX_POOL, {Graph().input("x", SW_F32, x)}, form.attributes).shape();
  if (op == SW_OP_MAX_POOL_GRAD) {
    form.operands.push_back({y});
    return form;
  }
  const std::string layout = Node{op, {}, form.attributes}.text("layout");
  Ints sizes;
  for (const char letter : {'D', 'H', 'W'}) {
    if (const size_t axis = layout.find(letter); axis != layout.npos) sizes.push_back(x[axis]);
  }
  form.operands = {{y}};
  form.attributes.emplace_back("input_size", sizes);
  return form;
}

void add_pool_gradients(Catalogue& catalogue, sw_op op) {
  const bool picks = op == SW_OP_MAX_POOL_GRAD;
  const Maker tied = [](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
    return (operand == 0 ? whole_numbers(-1, 1) : uniformly(1, 2))(dtype, shape, operand, random);
  };
  const Data plain = picks ? Data{"ties", tied} : data::positive();
  std::vector<Data> kinds = {data::random(), data::with("nan", nans, 12),
                             data::with("infinities", infinities, 12)};
  if (picks) kinds.push_back(data::with("wild_dy", special_values, 6, 1));
  std::vector<Form> forms = pool_forms();
  for (Form& form : forms) form = unpooled(op, form);
  for (const sw_dtype dtype : dtypes_of(op)) {
    const bool is_main = dtype == SW_F32;
    for (const Variant& variant : variants_of(op)) {
      for (const Form& form : forms) {
        const bool is_first = &form == forms.data();
        const bool is_slow = form.name == "wide";
        catalogue.add(op, dtype, varied(form, variant), plain,
                      quick_if((is_main && !is_slow) || is_first));
        if (&form > &forms[1]) continue;
        catalogue.add_each(op, dtype, varied(form, variant), kinds, quick_if(is_main));
      }
      catalogue.add_presentations(op, dtype, varied(forms[0], variant), plain, quick_if(is_main));
    }
    // Padding never wins, the zeros tie, and a subnormal is more than they.
    for (const auto& [name, pool] : {std::pair("minus_infinity", pool_of(dtype, {-infinity})),
                                     std::pair("near_zero", zeros(dtype) + subnormals(dtype))}) {
      Form form = forms[0];
      form.name += std::string("/") + name;
      form.operands[0].make = [pool](sw_dtype type, const Shape& shape, size_t, Random&) {
        return laid_out(type, shape, pool);
      };
      if (picks) catalogue.add(op, dtype, form, data::random(), quick_if(is_main));
    }
    const auto draw = [=](Random& random) {
      const Geometry g = Geometry::drawn(random);
      const Form form = unpooled(op, pool(g, random.one_in(2)));
      return varied(form, random.pick(variants_of(op)));
    };
    catalogue.add_drawn(op, dtype, is_main ? 6 : 0, draw, plain);
  }
}

Form resized(const char* name, const Shape& from, const Shape& to, Numbers scales = {}) {
  for (size_t axis = scales.size(); axis < from.size(); ++axis) {
    scales.push_back(from[axis] == 0 ? 1 : static_cast<double>(to[axis]) / from[axis]);
  }
  return {name, {{from}}, {{"sizes", to}, {"scales", scales}}};
}

void add_resizes(Catalogue& catalogue) {
  // Scales are powers of two where positions should fall on ties, so that no rounding moves them.
  const std::vector<Form> forms = {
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
  for (const sw_dtype dtype : dtypes_of(SW_OP_RESIZE)) {
    for (const Variant& variant : variants_of(SW_OP_RESIZE)) {
      const Node node{SW_OP_RESIZE, {}, variant.attributes};
      const bool is_linear = node.integer("interpolation") == SW_INTERPOLATE_LINEAR;
      const int64_t rounding = node.integer("rounding");
      const int64_t mapping = node.integer("mapping");
      const bool is_common = is_linear ? mapping == SW_MAP_HALF_PIXEL
                                       : mapping == SW_MAP_ASYMMETRIC && rounding == SW_ROUND_FLOOR;
      const bool is_possible =
          is_linear ? rounding == SW_ROUND_HALF_TO_EVEN : node.integer("antialias") == 0;
      if (!is_possible || (dtype != SW_F32 && !is_common)) continue;
      if (!is_valid(SW_OP_RESIZE, dtype, varied(forms[0], variant))) continue;
      for (size_t i = 0; i < forms.size(); ++i) {
        if (i > 4 && !is_common) break;
        const bool is_telling = is_linear || i < 2 || rounding == SW_ROUND_HALF_DOWN;
        catalogue.add(SW_OP_RESIZE, dtype, varied(forms[i], variant), data::random(),
                      quick_if(dtype == SW_F32 ? is_common || is_telling : i == 0));
      }
      if (!is_common) continue;
      const Form form = varied(forms[0], variant);
      catalogue.add(SW_OP_RESIZE, dtype, form,
                    is_linear ? data::with("nan", nans, 12) : data::special(),
                    quick_if(dtype == SW_F32));
      if (dtype == SW_F32)
        catalogue.add_presentations(SW_OP_RESIZE, dtype, form, data::random(), Level::quick);
    }
  }
}

}  // namespace

void add_window_cases(Catalogue& catalogue) {
  add_pools(catalogue, SW_OP_MAX_POOL);
  add_pools(catalogue, SW_OP_AVG_POOL);
  add_pool_gradients(catalogue, SW_OP_MAX_POOL_GRAD);
  add_pool_gradients(catalogue, SW_OP_AVG_POOL_GRAD);
  add_resizes(catalogue);
}

}  // namespace samewise::conformance
