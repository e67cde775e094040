// Cases for cast, bitcast, quantize and dequantize.
#include "conformance/cases/catalogue.hpp"

namespace samewise::conformance {
namespace {

using DrawPool = std::function<Pool(Random&)>;

Data from_pool(std::string name, DrawPool pool) {
  return {std::move(name),
          [pool = std::move(pool)](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            return laid_out(dtype, shape, pool(random));
          }};
}

Data from_pool(std::string name, const Pool& pool) {
  return from_pool(std::move(name), [pool](Random&) { return pool; });
}

// Those of the numbers that, once in the type `from`, lie inside the range of `to`, or outside.
Pool in_range(sw_dtype from, sw_dtype to, const Numbers& numbers, bool inside) {
  Numbers kept;
  for (const double x : numbers_of(tensor_of(from, {std::ssize(numbers)}, numbers))) {
    const bool fits = x >= lowest(to) && x <= highest(to) && (is_float(to) || x < highest(to) + 1);
    if (!std::isnan(x) && fits == inside) kept.push_back(x);
  }
  return pool_of(from, kept) + pool_of(from, {1});
}

// Midpoints of the target's values, and their neighbours in the source, which round twice wrongly.
Pool midpoints(sw_dtype from, sw_dtype to, Random& random) {
  const Format target = Format::of(to);
  const double top =
      std::min(std::log2(highest(from)), std::log2(target.max)) - (from == SW_U64 ? 2 : 1);
  Pool pool;
  for (int i = 0; i < 40; ++i) {
    const double bottom = is_float(from) ? std::max(target.min_exponent, -14) : target.precision;
    const double base = target.nearest(std::exp2(random.uniform(std::min(bottom, top), top)));
    const double sign = is_unsigned(from) ? 1 : random.sign();
    const double half = target.spacing(base) / 2;
    const int64_t tie = is_float(from) ? pool_of(from, {sign * (base + half)})[0]
                                       : static_cast<int64_t>(sign) * (static_cast<int64_t>(base) +
                                                                       static_cast<int64_t>(half));
    // One more or less in a float's bits is its neighbour, as it is for an integer.
    pool = pool + (is_float8(from) ? Pool{tie} : Pool{tie, tie + 1, tie - 1});
  }
  return pool;
}

Numbers range_edges(sw_dtype from, sw_dtype to) {
  const Format source = Format::of(from);
  const double top = highest(to);
  const double step = is_float(to) ? Format::of(to).spacing(top) : 1;
  const double border = top + step / 2;
  return {3e9,
          -3,
          300,
          infinity,
          -infinity,
          top,
          lowest(to),
          top + step,
          lowest(to) - step,
          border,
          -border,
          source.down(border - source.spacing(border)),
          source.down(top),
          top * 0.75,
          top * 1.5,
          -70000,
          70000,
          5e9,
          -1e19,
          2e19,
          source.max,
          -source.max,
          0x1p24 + 1,
          0x1p32};
}

// NaNs whose payload is all in the low bits, which truncation turns into infinities.
Pool all_nans(sw_dtype dtype) {
  const Pool edge = infinities(dtype);
  return edge.empty() ? nans(dtype) : nans(dtype) + Pool{edge[0] + 1, edge[1] + 1};
}

Pool small_values(sw_dtype from, sw_dtype to) {
  const Format target = Format::of(is_float(to) ? to : from);
  const double least = target.spacing(0);
  return pool_of(from, {target.tiny() / 2, -target.tiny() / 4, least, 1.5 * least, -2.5 * least,
                        least / 2, -0.75 * least, target.tiny() - least / 2}) +
         subnormals(from);
}

void add_float_cast(Catalogue& catalogue, sw_dtype from, sw_dtype to, const Form& form,
                    bool is_usual) {
  const bool is_main = from == SW_F32;
  const auto add = [&](const Data& data, bool is_quick) {
    catalogue.add(SW_OP_CAST, from, form, data, quick_if(is_quick));
  };
  if (is_float(to)) {
    add(from_pool("ties", [=](Random& random) { return midpoints(from, to, random); }), is_usual);
    add(from_pool("subnormals", small_values(from, to) + zeros(from)), is_usual);
  } else {
    const Format f = Format::of(from);
    const Numbers halves = numbers_of(tensor_of_words(from, {20}, ties(from)));
    const Pool near = pool_of(from, {0.5 - f.spacing(0.25), 2.5 + f.spacing(2.5), f.spacing(0)});
    add(from_pool("ties", in_range(from, to, halves, true) + near + zeros(from) +
                              in_range(from, to, range_edges(from, to), true)),
        is_usual || (is_main && bit_width(to) != 16) || to == SW_I32);
  }
  add(from_pool("overflow",
                in_range(from, to, range_edges(from, to), false) +
                    (is_float(to) ? in_range(from, to, range_edges(from, to), true) : Pool{})),
      is_usual || is_float(to));
  add(from_pool("nan", all_nans(from) + pool_of(from, {1})), is_usual);
}

void add_integer_cast(Catalogue& catalogue, sw_dtype from, sw_dtype to, const Form& form,
                      bool is_usual) {
  const Pool edges = pool_of(from, {300, -3, 256, 65536, highest(to), highest(to) + 1, lowest(to),
                                    lowest(to) - 1, 65519, 65520});
  const DrawPool pool = [=](Random& random) {
    return edges + limits(from) + words_of(random_tensor(from, {40}, random));
  };
  catalogue.add(SW_OP_CAST, from, form, from_pool("limits", pool),
                quick_if(is_usual || is_integer(to)));
  if (is_integer(from) && is_float(to) && Format::of(to).precision < bit_width(from) - 2) {
    catalogue.add(SW_OP_CAST, from, form,
                  from_pool("ties", [=](Random& random) { return midpoints(from, to, random); }),
                  quick_if(is_usual && !is_float8(to)));
  }
}

void add_cast_shapes(Catalogue& catalogue, sw_dtype from, sw_dtype to, const Form& form) {
  const bool is_common = (from == SW_F32 && (to == SW_F16 || to == SW_BF16 || to == SW_I32)) ||
                         (to == SW_F32 && (from == SW_F16 || from == SW_I32));
  if (from != SW_F32 && to != SW_F32) return;
  const auto shaped = [&](const std::string& name, const Shape& shape) {
    return Form{form.name + "/" + name, {{shape}}, form.attributes};
  };
  const Data plain{"random", uniformly(0, 100)};
  catalogue.add(SW_OP_CAST, from, shaped("large", {(1 << 17) + 63}), data::special(),
                quick_if(is_common));
  catalogue.add(SW_OP_CAST, from, shaped("rows", {3, 33}), plain, quick_if(is_common));
  catalogue.add(SW_OP_CAST, from, shaped("empty", {0}), plain, quick_if(is_common));
  catalogue.add(SW_OP_CAST, from, shaped("scalar", {}), plain, quick_if(is_common));
  catalogue.add_presentations(SW_OP_CAST, from, shaped("strided", {3, 2, 19}), plain,
                              quick_if(from == SW_F32 && to == SW_F16));
}

void add_casts(Catalogue& catalogue, sw_dtype from, sw_dtype to) {
  const bool rounds = is_float(from) && is_integer(to);
  const int64_t usual_overflow = is_float(to)                         ? SW_OVERFLOW_INFINITY
                                 : is_integer(from) && is_integer(to) ? SW_OVERFLOW_WRAP
                                                                      : SW_OVERFLOW_SATURATE;
  for (const Variant& variant : variants_of(SW_OP_CAST, {"to"})) {
    const Node node{SW_OP_CAST, {}, variant.attributes};
    const int64_t rounding = node.integer("rounding");
    if (!rounds && rounding != SW_ROUND_HALF_TO_EVEN) continue;
    Form form = varied({"", {{{319}}}, {{"to", to}}}, variant);
    if (!is_valid(SW_OP_CAST, from, form)) continue;
    const size_t slash = variant.name.find('/');
    form.name = "to_" + dtype_name(to) + "/" +
                (rounds ? variant.name.substr(0, slash) : variant.name.substr(slash + 1));
    const bool is_default =
        node.integer("overflow") == usual_overflow && (!rounds || rounding == SW_ROUND_TOWARD_ZERO);
    const bool is_rare = (is_float8(from) && !is_float(to)) || (is_float8(to) && !is_float(from));
    const bool is_usual = (is_default && !is_rare) || (from == SW_F32 && is_float8(to)) ||
                          (from == SW_F32 && to == SW_I32 && rounding == SW_ROUND_HALF_TO_EVEN);
    if (is_float(from)) {
      add_float_cast(catalogue, from, to, form, is_usual);
    } else {
      add_integer_cast(catalogue, from, to, form, is_usual);
    }
    if (is_default) add_cast_shapes(catalogue, from, to, form);
  }
}

Slot parameter(const Shape& shape, const Shape& from, Maker make, sw_dtype dtype) {
  return {shape, std::move(make), dtype, from};
}

void add_quantize(Catalogue& catalogue, sw_dtype dtype, sw_dtype stored, const Variant& variant) {
  const bool is_even = variant.name == "half_to_even";
  const auto form = [&](const std::string& name, const Shape& shape, const Shape& from,
                        const Maker& scale, double zero) {
    const Maker zeros = is_float8(stored) ? repeating({0})
                        : from.empty()    ? repeating({zero})
                                          : whole_numbers(0, 20);
    return varied(
        {"to_" + dtype_name(stored) + "/" + name,
         {{shape}, parameter(shape, from, scale, 0), parameter(shape, from, zeros, stored)}},
        variant);
  };
  const Form unit = form("unit_scale", {127}, {}, repeating({1}), is_signed(stored) ? 1 : 101);
  if (!is_valid(SW_OP_QUANTIZE, dtype, unit)) return;
  catalogue.add(SW_OP_QUANTIZE, dtype, unit, from_pool("ties", ties(dtype)),
                quick_if(is_even || (dtype == SW_F32 && stored == SW_I8)));
  if (!is_even) return;
  const Level level = quick_if(dtype == SW_F32);
  const Form tenths = form("per_tensor", {1087}, {}, repeating({0.1}), 7);
  const double span = (highest(stored) - lowest(stored)) / 10;
  catalogue.add(SW_OP_QUANTIZE, dtype, tenths, {"overflow", uniformly(-span, 1.5 * span)}, level);
  catalogue.add(SW_OP_QUANTIZE, dtype, tenths, data::special(), level);
  // Quotients next to a tie, where a product with the scale's reciprocal lands on the other side.
  const Data near_ties{"near_ties", [](sw_dtype type, const Shape& shape, size_t, Random& random) {
                         return generated(type, shape, [&](int64_t) {
                           return (static_cast<double>(random.between(0, 99)) + 0.5) * 0.7;
                         });
                       }};
  catalogue.add(SW_OP_QUANTIZE, dtype, form("odd_scale", {319}, {}, repeating({0.7}), 2), near_ties,
                level);
  const Form channels = form("per_axis", {2, 5, 19}, {5, 1}, uniformly(0.02, 0.2), 0);
  catalogue.add(SW_OP_QUANTIZE, dtype, channels, data::random(), level);
  catalogue.add(SW_OP_QUANTIZE, dtype, channels, data::random(), level, Presentation::constants);
  if (dtype != SW_F32 || stored != SW_I8) return;
  catalogue.add(SW_OP_QUANTIZE, dtype, form("large", {70001}, {}, repeating({0.5}), 1),
                data::with("mixed", ties, 3));
}

void add_dequantize(Catalogue& catalogue, sw_dtype stored, sw_dtype scale) {
  const Maker zero = is_float8(stored) || stored == SW_I32 ? repeating({0}) : whole_numbers(3, 120);
  const auto form = [&](const std::string& name, const Shape& shape, const Shape& from) {
    return Form{"to_" + dtype_name(scale) + "/" + name,
                {{shape},
                 parameter(shape, from, uniformly(0.01, 0.2), scale),
                 parameter(shape, from, zero, 0)}};
  };
  catalogue.add(SW_OP_DEQUANTIZE, stored, form("per_tensor", {319}, {}), data::special());
  const Form channels = form("per_axis", {2, 5, 19}, {5, 1});
  catalogue.add(SW_OP_DEQUANTIZE, stored, channels, data::random(), quick_if(scale == SW_F32));
  catalogue.add(SW_OP_DEQUANTIZE, stored, channels, data::random(), quick_if(scale == SW_F32),
                Presentation::constants);
  catalogue.add(SW_OP_DEQUANTIZE, stored,
                {"to_" + dtype_name(scale) + "/per_element",
                 {{{127}}, {{127}, uniformly(-2, 2), scale}, {{127}}}},
                data::only("limits", limits), quick_if(scale == SW_F32));
}

}  // namespace

void add_conversion_cases(Catalogue& catalogue) {
  for (const sw_dtype from : dtypes_of(SW_OP_CAST)) {
    for (const sw_dtype to : dtypes_of(SW_OP_CAST)) {
      add_casts(catalogue, from, to);
      const Form bits{"to_" + dtype_name(to), {{{127}}}, {{"to", to}}};
      if (!is_valid(SW_OP_BITCAST, from, bits)) continue;
      catalogue.add(SW_OP_BITCAST, from, bits, data::special());
    }
  }
  for (const sw_dtype dtype : dtypes_of(SW_OP_QUANTIZE)) {
    for (const sw_dtype stored : dtypes_of(SW_OP_DEQUANTIZE)) {
      add_dequantize(catalogue, stored, dtype);
      for (const Variant& variant : variants_of(SW_OP_QUANTIZE)) {
        add_quantize(catalogue, dtype, stored, variant);
      }
    }
  }
}

}  // namespace samewise::conformance
