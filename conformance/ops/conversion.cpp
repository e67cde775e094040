// cast, bitcast, quantize and dequantize.
#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

Generator drawn_tiling(const std::function<ValueList(Random&)>& draw) {
  return [draw](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
    return tiled(dtype, shape, draw(random));
  };
}

// Those of the numbers that, once in the type `from`, lie inside the range of `to`, or outside.
ValueList in_range(sw_dtype from, sw_dtype to, const Numbers& numbers, bool inside) {
  Numbers kept;
  for (const double x : numbers_of(tensor_of(from, {std::ssize(numbers)}, numbers))) {
    const bool fits = x >= lowest(to) && x <= highest(to) && (is_float(to) || x < highest(to) + 1);
    if (!std::isnan(x) && fits == inside) kept.push_back(x);
  }
  return value_list(from, kept) + value_list(from, {1});
}

// Midpoints of the target's values, and their neighbours in the source, which round twice wrongly.
ValueList midpoints(sw_dtype from, sw_dtype to, Random& random) {
  const Format target = Format::of(to);
  const double top =
      std::min(std::log2(highest(from)), std::log2(target.max)) - (from == SW_U64 ? 2 : 1);
  ValueList values;
  for (int i = 0; i < 40; ++i) {
    const double bottom = is_float(from) ? std::max(target.min_exponent, -14) : target.precision;
    const double base = target.nearest(std::exp2(random.uniform(std::min(bottom, top), top)));
    const double sign = is_unsigned(from) ? 1 : random.sign();
    const double half = target.spacing(base) / 2;
    const int64_t tie = is_float(from) ? value_list(from, {sign * (base + half)})[0]
                                       : static_cast<int64_t>(sign) * (static_cast<int64_t>(base) +
                                                                       static_cast<int64_t>(half));
    // One more or less in a float's bits is its neighbour, as it is for an integer.
    values = values + (is_float8(from) ? ValueList{tie} : ValueList{tie, tie + 1, tie - 1});
  }
  return values;
}

Numbers range_edges(sw_dtype from, sw_dtype to) {
  const Format source = Format::of(from);
  const double top = highest(to);
  const double step = is_float(to) ? Format::of(to).spacing(top) : 1;
  const double border = top + step / 2;
  Numbers edges = {3e9, -3,         300,        infinity,         -infinity,
                   top, lowest(to), top + step, lowest(to) - step};
  edges.insert(edges.end(),
               {border, -border, source.down(border - source.spacing(border)), source.down(top)});
  edges.insert(edges.end(), {top * 0.75, top * 1.5, -70000, 70000, 5e9, -1e19, 2e19, source.max,
                             -source.max, 0x1p24 + 1, 0x1p32});
  return edges;
}

// NaNs whose payload is all in the low bits, which truncation turns into infinities.
ValueList all_nans(sw_dtype dtype) {
  const ValueList edge = infinities(dtype);
  return edge.empty() ? nans(dtype) : nans(dtype) + ValueList{edge[0] + 1, edge[1] + 1};
}

ValueList small_values(sw_dtype from, sw_dtype to) {
  const Format target = Format::of(is_float(to) ? to : from);
  const double least = target.spacing(0);
  return value_list(from, {target.tiny() / 2, -target.tiny() / 4, least, 1.5 * least, -2.5 * least,
                           least / 2, -0.75 * least, target.tiny() - least / 2}) +
         subnormals(from);
}

Data rounding_ties(sw_dtype from, sw_dtype to) {
  return {"ties", drawn_tiling([=](Random& random) { return midpoints(from, to, random); })};
}

void add_float_cast(const OpCases& cases, sw_dtype to, const NodeSpec& spec, bool is_usual) {
  const sw_dtype from = cases.dtype;
  const ValueList inside = in_range(from, to, range_edges(from, to), true);
  const ValueList outside = in_range(from, to, range_edges(from, to), false);
  if (is_float(to)) {
    cases.add(spec, rounding_ties(from, to), is_usual);
    cases.add(spec, {"subnormals", tiling(small_values(from, to) + zeros(from))}, is_usual);
    cases.add(spec, {"overflow", tiling(outside + inside)});
  } else {
    const Format f = Format::of(from);
    const Numbers halves = numbers_of(tensor_of_words(from, {20}, ties(from)));
    const ValueList near =
        value_list(from, {0.5 - f.spacing(0.25), 2.5 + f.spacing(2.5), f.spacing(0)});
    cases.add(spec,
              {"ties", tiling(in_range(from, to, halves, true) + near + zeros(from) + inside)},
              is_usual || (cases.is_f32 && bit_width(to) != 16) || to == SW_I32);
    cases.add(spec, {"overflow", tiling(outside)}, is_usual);
  }
  cases.add(spec, {"nan", tiling(all_nans(from) + value_list(from, {1}))}, is_usual);
}

void add_integer_cast(const OpCases& cases, sw_dtype to, const NodeSpec& spec, bool is_usual) {
  const sw_dtype from = cases.dtype;
  const ValueList edges = value_list(from, {300, -3, 256, 65536, highest(to), highest(to) + 1,
                                            lowest(to), lowest(to) - 1, 65519, 65520});
  const auto values = [=](Random& random) {
    return edges + limits(from) + words_of(random_tensor(from, {40}, random));
  };
  cases.add(spec, {"limits", drawn_tiling(values)}, is_usual || is_integer(to));
  if (is_integer(from) && is_float(to) && Format::of(to).precision < bit_width(from) - 2) {
    cases.add(spec, rounding_ties(from, to), is_usual && !is_float8(to));
  }
}

void add_cast_shapes(const OpCases& cases, sw_dtype to, const Attributes& own) {
  const bool is_common = (cases.is_f32 && (is_half(to) || to == SW_I32)) ||
                         (to == SW_F32 && (cases.dtype == SW_F16 || cases.dtype == SW_I32));
  if (!cases.is_f32 && to != SW_F32) return;
  const Data plain{"random", uniformly(0, 100)};
  cases.add({"large", {{{(1 << 17) + 63}}}, own}, data::special(), is_common);
  cases.add({"rows", {{{3, 33}}}, own}, plain, is_common);
  cases.add({"empty", {{{0}}}, own}, plain, is_common);
  cases.add({"scalar", {{Shape{}}}, own}, plain, is_common);
  cases.add_each_storage({"strided", {{{3, 2, 19}}}, own}, plain, cases.is_f32 && to == SW_F16);
}

void add_cast(OpCases cases, sw_dtype to) {
  const sw_dtype from = cases.dtype;
  const bool rounds = is_float(from) && is_integer(to);
  const int64_t usual_overflow = is_float(to)                         ? SW_OVERFLOW_INFINITY
                                 : is_integer(from) && is_integer(to) ? SW_OVERFLOW_WRAP
                                                                      : SW_OVERFLOW_SATURATE;
  const int64_t rounding = cases.choice("rounding");
  const NodeSpec spec{"", {{{319}}}, {{"to", to}}};
  if ((!rounds && rounding != SW_ROUND_HALF_TO_EVEN) || !cases.is_valid(spec)) return;
  cases.has_gradient &= is_wide_float(to);
  // Of the rounding and the overflow, the id names the one that matters.
  std::string& name = cases.variant.name;
  const size_t slash = name.find('/');
  name = "to_" + dtype_name(to) + "/" + (rounds ? name.substr(0, slash) : name.substr(slash + 1));
  const bool is_default =
      cases.choice("overflow") == usual_overflow && (!rounds || rounding == SW_ROUND_TOWARD_ZERO);
  const bool is_rare = (is_float8(from) && !is_float(to)) || (is_float8(to) && !is_float(from));
  const bool is_usual = (is_default && !is_rare) || (cases.is_f32 && is_float8(to)) ||
                        (cases.is_f32 && to == SW_I32 && rounding == SW_ROUND_HALF_TO_EVEN);
  (is_float(from) ? add_float_cast : add_integer_cast)(cases, to, spec, is_usual);
  if (is_default) add_cast_shapes(cases, to, spec.attributes);
}

void add_casts_and_bitcasts(const OpCases& cases) {
  const OpCases bitcasts{cases.list, SW_OP_BITCAST, cases.dtype};
  for (const sw_dtype to : dtypes_of(cases.op)) {
    for (const OpCases& variant : cases.variants("to")) add_cast(variant, to);
    const NodeSpec bits{"to_" + dtype_name(to), {{{127}}}, {{"to", to}}};
    if (bitcasts.is_valid(bits)) bitcasts.add(bits, data::special());
  }
  if (cases.list.top_level < Level::exhaustive) return;
  const NodeSpec one{"", {{{1}}}};
  for (const OpCases& cast : cases.variants()) {
    // From f32, only the cast that a frontend writes by default is worth minutes.
    const bool is_usual = is_integer(cast.choice("to"))
                              ? cast.choice("rounding") == SW_ROUND_TOWARD_ZERO
                              : cast.choice("overflow") == SW_OVERFLOW_INFINITY;
    if ((!cast.is_f32 || is_usual) && cast.is_valid(one)) cast.exhaustive().add_sweep();
  }
}

// A quotient next to a tie, where a product with the scale's reciprocal lands on the other side.
double near_tie(const Element& e) {
  return (static_cast<double>(e.random.between(0, 99)) + 0.5) * 0.7;
}

void add_quantize(const OpCases& cases, sw_dtype stored) {
  const bool is_even = cases.variant.name == "half_to_even";
  const auto spec = [&](const std::string& name, const Shape& shape, const Shape& from,
                        const Generator& scale, double zero) -> NodeSpec {
    const Generator zeros = is_float8(stored) ? repeating({0})
                            : from.empty()    ? repeating({zero})
                                              : whole_numbers(0, 20);
    return {"to_" + dtype_name(stored) + "/" + name,
            {{shape}, {shape, scale, 0, from}, {shape, zeros, stored, from}}};
  };
  const NodeSpec unit = spec("unit_scale", {127}, {}, repeating({1}), is_signed(stored) ? 1 : 101);
  if (!cases.is_valid(unit)) return;
  cases.add(unit, {"ties", tiling(ties(cases.dtype))},
            is_even || (cases.is_f32 && stored == SW_I8));
  if (!is_even) return;
  const NodeSpec tenths = spec("per_tensor", {1087}, {}, repeating({0.1}), 7);
  const double span = (highest(stored) - lowest(stored)) / 10;
  cases.add(tenths, {"overflow", uniformly(-span, 1.5 * span)}, cases.is_f32);
  cases.add(tenths, data::special(), cases.is_f32);
  cases.add(spec("odd_scale", {319}, {}, repeating({0.7}), 2), {"near_ties", by_element(near_tie)},
            cases.is_f32);
  const NodeSpec channels = spec("per_axis", {2, 5, 19}, {5, 1}, uniformly(0.02, 0.2), 0);
  cases.add(channels, data::random(), cases.is_f32);
  cases.add(channels, data::random(), cases.is_f32, Storage::constants);
  if (!cases.is_f32 || stored != SW_I8) return;
  cases.add(spec("large", {70001}, {}, repeating({0.5}), 1), data::with("mixed", ties, 3));
}

void add_dequantize(CaseList& list, sw_dtype stored, sw_dtype scale) {
  const OpCases cases{list, SW_OP_DEQUANTIZE, stored, {"to_" + dtype_name(scale)}, Level::full,
                      true};
  const Generator zero =
      is_float8(stored) || stored == SW_I32 ? repeating({0}) : whole_numbers(3, 120);
  const auto spec = [&](const char* name, const Shape& shape, const Shape& from) -> NodeSpec {
    return {name, {{shape}, {shape, uniformly(0.01, 0.2), scale, from}, {shape, zero, 0, from}}};
  };
  cases.add(spec("per_tensor", {319}, {}), data::special());
  for (const Storage storage : {Storage::plain, Storage::constants}) {
    cases.add(spec("per_axis", {2, 5, 19}, {5, 1}), data::random(), scale == SW_F32, storage);
  }
  cases.add({"per_element", {{{127}}, {{127}, uniformly(-2, 2), scale}, {{127}}}},
            data::only("limits", limits), scale == SW_F32);
}

void add_quantisations(const OpCases& cases) {
  for (const sw_dtype stored : dtypes_of(SW_OP_DEQUANTIZE)) {
    add_dequantize(cases.list, stored, cases.dtype);
    for (const OpCases& variant : cases.variants()) add_quantize(variant, stored);
  }
}

bool cast_wraps(const Node& node, const Band&, const Band&) {
  return node.integer("overflow") == SW_OVERFLOW_WRAP;
}

Mask undefined_casts(const EvaluatedNode& e) {
  const sw_dtype to = e.result.dtype();
  if (!is_float(e.dtype()) || !is_integer(to)) return {};
  return list_of(e.operand(0), [&](double x) { return !is_in_range(to, std::trunc(x)); });
}

// An 8-bit float has two zeros, and ONNX does not say whether the zero point is added to one.
Mask undefined_quantised(const EvaluatedNode& e) {
  if (is_integer(e.result.dtype())) return list_of(e.operand(0), is_nan);
  return list_of(numbers_of(e.result), [](double q) { return q == 0 || std::isnan(q); });
}

}  // namespace

OpFamily conversion_family() {
  using enum Property;
  return {{
      {SW_OP_CAST, add_casts_and_bitcasts, corner_bound(cast_wraps), jumps | only_converts,
       no_overflow, open_at(undefined_casts)},
      {SW_OP_BITCAST, added_with_previous, corner_bound(jumps_anywhere),
       jumps | reads_zero_sign | reads_bits, no_overflow, nothing_open},
      {SW_OP_QUANTIZE, add_quantisations, corner_bound(no_jumps_or_wraps), jumps, no_overflow,
       open_at(undefined_quantised)},
      {SW_OP_DEQUANTIZE, added_with_previous, corner_bound(no_jumps_or_wraps), ordinary,
       no_overflow, OpenInOnnx{.is_approximate = true}},
  }};
}

}  // namespace samewise::conformance
