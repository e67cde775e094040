// matmul and the three convolutions.
#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/geometry.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

// Operand `sparse` is mostly zero, so most results have one or two terms. Their full mantissas
// show any narrowing of the inputs, which the bound of a long sum would hide.
Data few_terms(size_t sparse) {
  return {sparse == 0 ? "few_terms_left" : "few_terms_right", by_element([=](const Element& e) {
            return e.operand != sparse || e.random.one_in(24) ? e.random.uniform(1, 2) : 0;
          })};
}

// Each product is past the range of f16, or, for a wider type, each left operand is.
Data narrow_overflow() {
  return {"narrow_overflow", by_element([](const Element& e) -> double {
            if (e.dtype == SW_F16) return e.operand == 0 ? 256 : 256 * e.random.sign();
            return e.operand == 0 ? 1e5 : 0.5 * static_cast<double>(e.random.between(0, 2));
          })};
}

// A zero factor must not hide the NaN or infinity that it meets.
Data non_finite_against_zeros(size_t non_finite) {
  return {non_finite == 0 ? "nan_times_zero" : "zero_times_nan",
          [=](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
            if (operand != non_finite) return whole_numbers(0, 1)(dtype, shape, operand, random);
            return sprinkled(random_tensor(dtype, shape, random), nans(dtype) + infinities(dtype),
                             element_count(shape) / 3 + 1, random);
          }};
}

std::vector<Data> precision_probes() {
  return {data::integers(), few_terms(0), few_terms(1), data::positive(), narrow_overflow()};
}

std::vector<Data> edge_data() {
  return {data::with("nan", nans, 150),
          data::with("infinities", infinities, 150),
          non_finite_against_zeros(0),
          non_finite_against_zeros(1),
          data::scaled("tiny", 0x1p-16),
          data::scaled("offset", 1, 1000),
          data::with("subnormals", subnormals, 9)};
}

Data byte_extremes() {
  return {"extremes", by_element([](const Element& e) {
            return e.random.one_in(4) ? lowest(e.dtype) : highest(e.dtype) - e.random.between(0, 3);
          })};
}

OpCases returning(OpCases cases, sw_dtype result) {
  cases.variant.attributes = {{"result_type", result}};
  return cases;
}

// Adds zero points to a spec of two operands: none, scalars, or vectors of these lengths.
void add_integer_specs(const OpCases& base, const NodeSpec& plain, const Shape& left_zeros,
                       const Shape& right_zeros, bool is_main) {
  for (const sw_dtype left : {SW_U8, SW_I8}) {
    const OpCases cases = returning(base.in(left), SW_I32);
    for (const sw_dtype right : {SW_I8, SW_U8}) {
      const auto spec = [&](const char* name, const Generator& zero, bool are_vectors) {
        NodeSpec made = plain;
        made.name = "by_" + dtype_name(right) + "/" + plain.name + name;
        made.operands[1].dtype = right;
        made.operands.push_back({are_vectors ? left_zeros : Shape{}, zero, left});
        made.operands.push_back({are_vectors ? right_zeros : Shape{}, zero, right});
        return made;
      };
      const bool is_quick = is_main || (left == SW_U8 && right == SW_I8);
      const NodeSpec scalars = spec("/zero_points", whole_numbers(3, 120), false);
      cases.add(spec("", repeating({0}), false), byte_extremes(), is_quick);
      cases.add(scalars, data::random(), is_quick);
      cases.add(scalars, byte_extremes(), is_main, Storage::constants);
      cases.add(spec("/zero_vectors", whole_numbers(0, 127), true), data::random(), is_main);
    }
  }
}

NodeSpec matrices(std::string name, Shape batch, int64_t m, int64_t k, int64_t n) {
  Shape right = batch;
  batch.insert(batch.end(), {m, k});
  right.insert(right.end(), {k, n});
  return {std::move(name), {{batch}, {right}}};
}

void add_float_matmuls(const OpCases& base, const std::vector<NodeSpec>& small,
                       const std::vector<NodeSpec>& larger) {
  const OpCases cases = returning(base, base.dtype);
  for (const NodeSpec& spec : small) {
    cases.add(spec, data::random(), cases.is_f32 || spec.name == "no_terms");
  }
  for (const NodeSpec& spec : larger) {
    cases.add(spec, data::random());
    cases.add_each(spec, precision_probes(), cases.is_f32 || spec.name != "large");
    cases.add(spec, few_terms(0), cases.is_f32, Storage::constants);
  }
  cases.add_each(larger[0], edge_data());
  cases.add_each(larger[1], edge_data(), not_quick);
  cases.add_each_storage(larger[0], data::random(), cases.is_f32);
  cases.add_each_storage(small[2], data::random(), not_quick);
  if (is_half(cases.dtype)) {
    const OpCases widened = returning(base, SW_F32);
    widened.add_each(matrices("to_f32", {}, 13, 35, 19), {data::random(), narrow_overflow()});
    // Enough results that a library does not split the sums, and no rounding to hide their bias.
    widened.add(matrices("deep_to_f32", {}, 256, 2048, 256), data::positive(), not_quick);
  }
  const auto draw = [](Random& random) {
    const Shape batch(random.between(0, 2), 2);
    const Ints sizes = {random.between(1, 70), random.between(1, 70), random.between(1, 70)};
    return matrices("", batch, sizes[0], sizes[1], sizes[2]);
  };
  cases.add_random_specs(cases.is_f32 ? 6 : 1, draw, data::random());
}

void add_matmuls(const OpCases& cases) {
  NodeSpec shared = matrices("shared_right", {3}, 5, 19, 7);
  shared.operands[1].from = Shape{19, 7};
  const std::vector<NodeSpec> small = {
      matrices("small", {}, 3, 5, 4),       matrices("square", {}, 8, 8, 8),
      matrices("batched", {2, 3}, 5, 7, 9), shared,
      matrices("dot", {}, 1, 1031, 1),      matrices("row", {}, 1, 70, 131),
      matrices("column", {}, 131, 70, 1),   matrices("outer", {}, 19, 1, 35),
      matrices("no_terms", {}, 3, 0, 4),    matrices("no_rows", {}, 0, 3, 4),
      matrices("no_batch", {0}, 2, 3, 4),   matrices("pairs", {}, 9, 2, 9)};
  const std::vector<NodeSpec> larger = {
      matrices("tails", {}, 13, 35, 19), matrices("blocks", {}, 64, 64, 64),
      matrices("deep", {}, 9, 4133, 9), matrices("large", {}, 259, 261, 263)};
  if (is_float(cases.dtype)) add_float_matmuls(cases, small, larger);
  if (!cases.is_last_type()) return;
  const OpCases f32 = returning(cases.in(SW_F32), SW_F32);
  // A row of sums too long for the registers, so it lies in scratch memory while a run is paused.
  f32.add(matrices("wide", {}, 2, 3, 1031), data::random());
  f32.add(matrices("huge", {}, 520, 530, 515), data::random(), not_quick);
  // More weights than a cache holds, which a backend may keep in a narrower form.
  f32.add(matrices("decoder", {}, 1, 3072, 4096), data::random(), not_quick, Storage::constants);
  add_integer_specs(cases, larger[0], {13}, {19}, true);
  add_integer_specs(cases, larger[1], {64}, {64}, false);
  add_integer_specs(cases, larger[2], {9}, {9}, false);
  add_integer_specs(cases, small[8], {3}, {4}, false);
}

NodeSpec convolution(sw_op op, const Geometry& given) {
  const Geometry g = given.completed();
  const Shape x = shape_in_layout(g.layout, "NC", g.batch, g.channels, g.input);
  const Shape w = shape_in_layout(g.kernel_layout, "OI", g.filters, g.channels / g.groups, g.taps);
  const Shape y = shape_in_layout(g.layout, "NC", g.batch, g.filters, g.output());
  NodeSpec spec{g.name,
                {{op == SW_OP_CONV_TRANSPOSE ? y : x}, {op == SW_OP_CONV_WEIGHT_GRAD ? y : w}},
                g.window_attributes()};
  spec.attributes.insert(spec.attributes.end(), {{"data_layout", g.layout},
                                                 {"kernel_layout", g.kernel_layout},
                                                 {"groups", g.groups},
                                                 {"flip", g.flip}});
  if (op == SW_OP_CONV_TRANSPOSE) spec.attributes.emplace_back("output_size", g.input);
  if (op == SW_OP_CONV_WEIGHT_GRAD) spec.attributes.emplace_back("kernel_size", g.taps);
  return spec;
}

// Name, batch, channels, filters, input, taps, strides, pads, dilations, groups, flip, layouts.
std::vector<Geometry> small_geometries() {
  return {{"valid", 2, 3, 4, {7, 6}, {3, 3}},
          {"padded", 1, 5, 3, {6, 7}, {3, 3}, {}, {1, 1}, {1, 1}},
          {"same_upper", 1, 2, 3, {8, 6}, {3, 3}, {2, 2}, {0, 0}, {1, 1}},
          {"same_lower", 1, 2, 3, {5, 6}, {2, 4}, {}, {1, 2}, {0, 1}},
          {"uneven", 1, 2, 2, {7, 7}, {3, 3}, {}, {0, 2}, {1, 0}},
          {"strided", 2, 3, 2, {10, 10}, {3, 2}, {2, 3}},
          {"dilated", 1, 3, 3, {9, 9}, {3, 3}, {}, {2, 1}, {2, 1}, {2, 3}},
          {"strided_dilated", 1, 2, 2, {13}, {3}, {2}, {1}, {2}, {3}},
          {"grouped", 2, 6, 4, {5, 6}, {3, 2}, {}, {}, {}, {}, 2},
          {"depthwise", 1, 19, 19, {7, 9}, {3, 3}, {}, {1, 1}, {1, 1}, {}, 19},
          {"multiplier", 1, 3, 6, {6, 6}, {3, 3}, {2, 2}, {}, {}, {}, 3},
          {"pointwise", 2, 35, 19, {5, 7}, {1, 1}},
          {"pointwise_strided", 1, 4, 4, {7, 8}, {1, 1}, {2, 2}},
          {"pointwise_padded", 1, 3, 2, {3, 4}, {1, 1}, {}, {1, 2}, {2, 1}},
          {"flip", 1, 2, 3, {6, 7}, {3, 2}, {}, {1, 0}, {1, 1}, {}, 1, true},
          {"nhwc", 2, 4, 4, {6, 5}, {3, 3}, {}, {1, 1}, {1, 1}, {}, 1, false, "NHWC", "HWIO"},
          {"ohwi", 1, 6, 4, {6, 5}, {2, 3}, {2, 1}, {}, {}, {}, 2, true, "NHWC", "OHWI"},
          {"chwn", 2, 3, 4, {5, 6}, {3, 2}, {}, {}, {}, {}, 1, false, "CWHN", "IWOH"},
          {"signal", 2, 3, 4, {35}, {5}, {}, {2}, {2}},
          {"volume", 1, 2, 3, {4, 5, 6}, {2, 3, 2}, {1, 1, 2}, {1, 0, 0}, {0, 1, 1}},
          {"whole_image", 3, 4, 5, {4, 4}, {4, 4}},
          {"stem", 1, 3, 16, {23, 23}, {7, 7}, {2, 2}, {3, 3}, {3, 3}},
          {"no_batch", 0, 2, 3, {4, 4}, {3, 3}},
          {"no_channels", 1, 0, 3, {4, 4}, {3, 3}},
          {"no_output", 1, 2, 3, {2, 4}, {3, 3}}};
}

void add_convolutions(const OpCases& base) {
  const std::vector<Geometry> small = small_geometries();
  const Geometry tails{"tails", 2, 7, 5, {6, 9}, {3, 3}, {}, {1, 1}, {1, 1}};
  const Geometry blocks{"blocks", 1, 64, 64, {10, 10}, {3, 3}, {}, {1, 1}, {1, 1}};
  const Geometry grouped{"narrow_groups", 8,      128, 128, {14, 14}, {3, 3}, {},
                         {1, 1},          {1, 1}, {},  32};
  const Geometry large{"large", 2, 17, 33, {45, 47}, {3, 3}, {}, {1, 1}, {1, 1}};
  const OpCases cases = returning(base, base.dtype);
  const bool is_main = cases.is_f32;
  const bool is_forward = cases.op == SW_OP_CONV;
  const auto spec = [op = cases.op](const Geometry& g) { return convolution(op, g); };
  if (is_float(cases.dtype)) {
    for (const Geometry& g : small) {
      cases.add(spec(g), data::random(), is_main);
      cases.add(spec(g), data::integers(), is_main && is_forward, Storage::constants);
    }
    cases.add(spec(tails), data::random());
    cases.add_each(spec(tails), precision_probes(), is_main || is_forward);
    cases.add(spec(blocks), data::random());
    cases.add_each(spec(blocks), precision_probes(), is_main && is_forward);
    cases.add(spec(large), data::random(), is_main);
    cases.add(spec(large), few_terms(0), is_main && is_forward, Storage::constants);
    cases.add_each(spec(small[0]), edge_data(), is_main);
    cases.add_each(spec(tails), edge_data(), not_quick);
    // A matrix unit may take several such groups at once, with zeros between them in its weights.
    cases.add(spec(grouped), data::with("nan", nans, 20000), not_quick);
    cases.add_each_storage(spec(tails), data::random(), is_main);
    NodeSpec widened = spec(tails);
    widened.name = "to_f32";
    if (is_half(cases.dtype)) returning(base, SW_F32).add(widened, data::random());
    const auto draw = [=](Random& random) { return spec(Geometry::drawn(random)); };
    cases.add_random_specs(is_main ? (is_forward ? 10 : 4) : 0, draw, data::random());
  }
  if (!is_forward || !cases.is_last_type()) return;
  add_integer_specs(base, spec(tails), {}, {tails.filters}, true);
  for (const Geometry& g : {blocks, small[6], small[8], small[9], small[16]}) {
    add_integer_specs(base, spec(g), {}, {g.filters}, false);
  }
}

double matmul_terms(const JudgedNode& judged) { return per(judged.value(0).shape().back(), 1); }

// The elements of the second operand for each index of one axis.
double terms_per(const JudgedNode& judged, const char* layout, char axis) {
  return per(judged.value(1).count(), judged.value(1).shape()[judged.node.text(layout).find(axis)]);
}

double conv_terms(const JudgedNode& judged) { return terms_per(judged, "kernel_layout", 'O'); }
double weight_grad_terms(const JudgedNode& judged) { return terms_per(judged, "data_layout", 'C'); }
double transposed_terms(const JudgedNode& judged) {
  return terms_per(judged, "kernel_layout", 'I') / per(judged.node.integer("groups"), 1);
}

Bound convolution_bound(double (*terms)(const JudgedNode&), bool always_pads = false) {
  return sum_bound(
      {.most_terms = terms, .multiplies = true, .convolves = true, .always_pads = always_pads});
}

}  // namespace

OpFamily contraction_family() {
  using enum Property;
  return {{
      {SW_OP_MATMUL, add_matmuls, sum_bound({.most_terms = matmul_terms, .multiplies = true}),
       ordinary, may_overflow, nothing_open},
      {SW_OP_CONV, add_convolutions, convolution_bound(conv_terms), ordinary, may_overflow,
       nothing_open},
      {SW_OP_CONV_TRANSPOSE, add_convolutions, convolution_bound(transposed_terms, true), ordinary,
       may_overflow, nothing_open},
      {SW_OP_CONV_WEIGHT_GRAD, add_convolutions, convolution_bound(weight_grad_terms), ordinary,
       no_overflow, nothing_open},
  }};
}

}  // namespace samewise::conformance
