// matmul and the three convolutions.
#include "conformance/cases/case_list.hpp"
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

NodeSpec with_result(NodeSpec spec, sw_dtype result) {
  spec.attributes.emplace_back("result_type", result);
  return spec;
}

// Adds zero points to a spec of two operands: none, scalars, or vectors of these lengths.
void add_integer_specs(CaseList& cases, sw_op op, const NodeSpec& plain, const Shape& left_zeros,
                       const Shape& right_zeros, bool is_main) {
  for (const sw_dtype left : {SW_U8, SW_I8}) {
    for (const sw_dtype right : {SW_I8, SW_U8}) {
      const auto spec = [&](const char* name, const Generator& zero, bool are_vectors) {
        NodeSpec made = with_result(plain, SW_I32);
        made.name = "by_" + dtype_name(right) + "/" + plain.name + name;
        made.operands[1].dtype = right;
        made.operands.push_back({are_vectors ? left_zeros : Shape{}, zero, left});
        made.operands.push_back({are_vectors ? right_zeros : Shape{}, zero, right});
        return made;
      };
      const Level level = quick_if(is_main || (left == SW_U8 && right == SW_I8));
      const NodeSpec scalars = spec("/zero_points", whole_numbers(3, 120), false);
      cases.add(op, left, spec("", repeating({0}), false), byte_extremes(), level);
      cases.add(op, left, scalars, data::random(), level);
      cases.add(op, left, scalars, byte_extremes(), quick_if(is_main), Storage::constants);
      cases.add(op, left, spec("/zero_vectors", whole_numbers(0, 127), true), data::random(),
                quick_if(is_main));
    }
  }
}

NodeSpec matrices(std::string name, Shape batch, int64_t m, int64_t k, int64_t n) {
  Shape right = batch;
  batch.insert(batch.end(), {m, k});
  right.insert(right.end(), {k, n});
  return {std::move(name), {{batch}, {right}}};
}

void add_matmuls(CaseList& cases, sw_op op) {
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
  for (const sw_dtype dtype : {SW_F32, SW_F16, SW_BF16, SW_F64}) {
    const auto add = [&](const NodeSpec& spec, const std::vector<Data>& data, bool is_quick) {
      cases.add_each(op, dtype, with_result(spec, dtype), data, quick_if(is_quick));
    };
    for (const NodeSpec& spec : small)
      add(spec, {data::random()}, dtype == SW_F32 || spec.name == "no_terms");
    for (const NodeSpec& spec : larger) {
      const bool is_quick = dtype == SW_F32 || spec.name != "large";
      add(spec, {data::random()}, true);
      add(spec, precision_probes(), is_quick);
      cases.add(op, dtype, with_result(spec, dtype), few_terms(0), quick_if(dtype == SW_F32),
                Storage::constants);
    }
    add(larger[0], edge_data(), true);
    add(larger[1], edge_data(), false);
    cases.add_each_storage(op, dtype, with_result(larger[0], dtype), data::random(),
                           quick_if(dtype == SW_F32));
    cases.add_each_storage(op, dtype, with_result(small[2], dtype), data::random(), Level::full);
    if (is_half(dtype)) {
      cases.add_each(op, dtype, with_result(matrices("to_f32", {}, 13, 35, 19), SW_F32),
                     {data::random(), narrow_overflow()});
      // Enough results that a library does not split the sums, and no rounding to hide their bias.
      cases.add(op, dtype, with_result(matrices("deep_to_f32", {}, 256, 2048, 256), SW_F32),
                data::positive(), Level::full);
    }
    const auto draw = [=](Random& random) {
      const Shape batch(random.between(0, 2), 2);
      const Ints sizes = {random.between(1, 70), random.between(1, 70), random.between(1, 70)};
      return with_result(matrices("", batch, sizes[0], sizes[1], sizes[2]), dtype);
    };
    cases.add_random_specs(op, dtype, dtype == SW_F32 ? 6 : 1, draw, data::random());
  }
  // A row of sums that no register file holds, so it lies in scratch memory while a run is paused.
  cases.add(op, SW_F32, with_result(matrices("wide", {}, 2, 3, 1031), SW_F32), data::random(),
            Level::quick);
  cases.add(op, SW_F32, with_result(matrices("huge", {}, 520, 530, 515), SW_F32), data::random(),
            Level::full);
  // More weights than a cache holds, which a backend may keep in a narrower form.
  cases.add(op, SW_F32, with_result(matrices("decoder", {}, 1, 3072, 4096), SW_F32), data::random(),
            Level::full, Storage::constants);
  add_integer_specs(cases, op, larger[0], {13}, {19}, true);
  add_integer_specs(cases, op, larger[1], {64}, {64}, false);
  add_integer_specs(cases, op, larger[2], {9}, {9}, false);
  add_integer_specs(cases, op, small[8], {3}, {4}, false);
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

void add_convolutions(CaseList& cases, sw_op op) {
  const std::vector<Geometry> small = small_geometries();
  const Geometry tails{"tails", 2, 7, 5, {6, 9}, {3, 3}, {}, {1, 1}, {1, 1}};
  const Geometry blocks{"blocks", 1, 64, 64, {10, 10}, {3, 3}, {}, {1, 1}, {1, 1}};
  const Geometry narrow_groups{"narrow_groups", 8,      128, 128, {14, 14}, {3, 3}, {},
                               {1, 1},          {1, 1}, {},  32};
  const Geometry large{"large", 2, 17, 33, {45, 47}, {3, 3}, {}, {1, 1}, {1, 1}};
  for (const sw_dtype dtype : {SW_F32, SW_F16, SW_BF16, SW_F64}) {
    const bool is_main = dtype == SW_F32;
    const bool is_forward = op == SW_OP_CONV;
    const auto spec = [=](const Geometry& g) { return with_result(convolution(op, g), dtype); };
    for (const Geometry& g : small) {
      cases.add(op, dtype, spec(g), data::random(), quick_if(is_main));
      cases.add(op, dtype, spec(g), data::integers(), quick_if(is_main && is_forward),
                Storage::constants);
    }
    for (const Geometry& g : {tails, blocks}) {
      cases.add(op, dtype, spec(g), data::random());
      cases.add_each(op, dtype, spec(g), precision_probes(),
                     quick_if(g.name == "tails" ? is_main || is_forward : is_main && is_forward));
    }
    cases.add(op, dtype, spec(large), data::random(), quick_if(is_main));
    cases.add(op, dtype, spec(large), few_terms(0), quick_if(is_main && is_forward),
              Storage::constants);
    cases.add_each(op, dtype, spec(small[0]), edge_data(), quick_if(is_main));
    cases.add_each(op, dtype, spec(tails), edge_data(), Level::full);
    // A matrix unit may take several such groups at once, with zeros between them in its weights.
    cases.add(op, dtype, spec(narrow_groups), data::with("nan", nans, 20000), Level::full);
    cases.add_each_storage(op, dtype, spec(tails), data::random(), quick_if(is_main));
    if (is_half(dtype)) {
      NodeSpec widened = with_result(convolution(op, tails), SW_F32);
      widened.name = "to_f32";
      cases.add(op, dtype, widened, data::random());
    }
    cases.add_random_specs(
        op, dtype, is_main ? (is_forward ? 10 : 4) : 0,
        [=](Random& random) { return spec(Geometry::drawn(random)); }, data::random());
  }
  if (op != SW_OP_CONV) return;
  add_integer_specs(cases, op, convolution(op, tails), {}, {tails.filters}, true);
  for (const Geometry& g : {blocks, small[6], small[8], small[9], small[16]}) {
    add_integer_specs(cases, op, convolution(op, g), {}, {g.filters}, false);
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
