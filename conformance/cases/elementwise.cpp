#include "conformance/cases/elementwise.hpp"

namespace samewise::conformance {
namespace {

// Past the sizes at which libraries start threads or stream their stores, and with a tail.
constexpr int64_t threaded_length = (1 << 17) + 63;

// Where formulas overflow, cancel, or switch from one approximation to the next.
ValueList function_edges(sw_dtype dtype) {
  const Format f = Format::of(dtype);
  Numbers edges = {44,   120,   -2.75, -20,   -86.99, 1e-3,    1e-5, 1e-9, 9.5,  17,  30,
                   88.5, -87.2, -100,  355.0, 800,    39000.5, 1e6,  1e9,  1e18, 1e30};
  edges.insert(edges.end(), {std::log(f.max), std::log(f.max) + 0.5, std::log(f.tiny())});
  for (const double turns : {1, 2, 3, 4, 7, 100, 10001}) {
    edges.push_back(turns * std::numbers::pi / 2);
  }
  for (int bits = 2; bits < f.precision; bits += 3) {
    edges.push_back(1 + std::ldexp(1.0, -bits));
    edges.push_back(1 - std::ldexp(1.0, -bits));
  }
  Numbers both;
  for (const double x : edges) {
    if (std::abs(x) <= f.max) both.insert(both.end(), {x, -x});
  }
  return value_list(dtype, both);
}

// Values of every size: half spread over the exponents, half over where functions bend.
double of_any_size(const Element& e) {
  if (e.index % 4 == 0) return e.random.uniform(-1, 1) * (e.index % 8 == 0 ? 1 : 12);
  if (e.index % 8 == 1) return e.random.uniform(-110, 110);
  const int most = -Format::of(e.dtype).min_exponent;
  const int top = e.index % 4 == 2 ? most : std::min(most, 16);
  const double sign = e.random.sign();
  return sign * std::exp2(e.random.uniform(-top, top));
}

// Integer division by zero, or of the lowest value by -1, can kill the process. That would hide
// all else in a case, so those pairs have cases of their own.
Generator without_traps(const ElementwiseCases& e, const Generator& make) {
  if (e.options.operands != ElementwiseOptions::divisor_second || !is_integer(e.dtype)) return make;
  return [make](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
    const Tensor made = make(dtype, shape, operand, random);
    return operand != 1 ? made : mapped_words(made, [](int64_t b) {
      return b == 0 ? 3 : b == -1 ? -2 : b;
    });
  };
}

void add_special_floats(const ElementwiseCases& e) {
  const sw_dtype dtype = e.dtype;
  const bool is_function = e.info().accuracy == SW_ACCURACY_ULP;
  if (dtype == SW_F32) {
    e.add_values("nan", nans(dtype));
    e.add_values("infinities", infinities(dtype));
    e.add_values("zeros", zeros(dtype));
    e.add_values("subnormals", subnormals(dtype));
    e.add_values("limits", limits(dtype));
  }
  e.add_values("special", special_values(dtype), dtype != SW_F32 || e.arity > 1);
  if (is_function && e.arity == 1) e.add_values("edges", function_edges(dtype));
  e.add(e.spec("", {is_function ? 4159 : 1087}), {"range", by_element(of_any_size)},
        is_function || dtype == SW_F32);
}

// `is_main` marks the op's first type and variant, on which `quick` tries every shape.
void add_shapes(const ElementwiseCases& e, bool is_main) {
  e.add(e.spec("empty", {3, 0}), e.typical(), is_main);
  e.add(e.spec("scalar", {}), e.typical(), is_main);
  e.add(e.spec("short", {3}), e.mixed(), is_main);
  e.add(e.spec("rows", {3, 2, 33}), e.mixed(), is_main);
  e.add_each_storage(e.spec("", {2, 3, 2, 19}), e.typical(), is_main);
  if (!is_main) return;
  for (const int64_t length : {1, 2, 4, 5, 8, 9, 16, 17, 24, 32, 48, 64, 65, 96, 256, 257}) {
    e.add(e.spec("length_" + std::to_string(length), {length}), e.mixed(), length == 64);
  }
}

// Kernels have their own loops for an operand that is one number, one row or one column.
void add_broadcasts(const ElementwiseCases& e) {
  const size_t first = e.first_value;
  const bool is_main = e.has_quick_broadcasts;
  for (size_t side = first; side < e.arity && e.arity > 1; ++side) {
    const std::string suffix = side == first ? "_left" : "_right";
    const auto add_scalar = [&](const std::string& name, double x, bool is_quick,
                                Storage storage = Storage::plain) {
      NodeSpec scalar = e.spec(name + suffix, {255});
      scalar.operands[side] = scalar_operand(x);
      e.add(scalar, e.mixed(), is_quick, storage);
    };
    add_scalar("scalar", 3, true);
    if (is_signed(e.dtype)) add_scalar("minus_4", -4, is_main);
    if (is_float(e.dtype)) add_scalar("nan", not_a_number, is_main || e.options.picks);
    if (e.shifts && side == 1) add_scalar("width", bit_width(e.dtype), true);
    if (!is_main) continue;
    for (const Shape& from : {Shape{19}, Shape{5, 1}}) {
      NodeSpec spread = e.spec((from.size() == 1 ? "row" : "column") + suffix, {2, 5, 19});
      spread.operands[side].from = from;
      e.add(spread, e.mixed());
    }
    // Compilers rewrite these: x / 3 as a product, x * 0 as 0, x^0.5 as a root, x / 4 as a shift.
    for (const double x : is_float(e.dtype) ? Numbers{3, 0, 1, 0.5, 2, -1} : Numbers{4, 7}) {
      add_scalar(number_text(SW_F32, x), x, side != first || x == 0, Storage::constants);
    }
  }
}

void add_elementwise(const OpCases& cases, const ElementwiseOptions& options) {
  const sw_dtype dtype = cases.dtype;
  const bool is_usual = dtype == SW_F32 || dtype == SW_I32;
  bool is_first = true;
  for (const OpCases& variant : cases.variants()) {
    const ElementwiseCases e{variant, options, is_usual && (is_first || dtype == SW_I32)};
    if (!e.is_valid(e.spec("", {1}))) continue;
    if (e.arity == 1) e.add_sweep(options.attributes);
    if (options.first_cases != nullptr) options.first_cases(e);
    e.add(e.spec("", {319}), e.typical());
    is_wide_float(dtype) ? add_special_floats(e) : e.add_values("limits", special_values(dtype));
    if (options.more_cases != nullptr) options.more_cases(e);
    if (is_first) add_shapes(e, dtype == dtypes_of(e.op)[0]);
    if (is_first || is_usual) {
      (options.broadcasts != nullptr ? options.broadcasts : add_broadcasts)(e);
      e.add(e.spec("large", {threaded_length}), e.mixed(), is_usual);
    }
    is_first = false;
  }
}

}  // namespace

ValueList wide_counts(sw_dtype dtype) {
  const int64_t width = bit_width(dtype);
  return ValueList{width, width + 1, width - 1, 2 * width, 65, 127} +
         (width > 8 ? ValueList{256, 257} : ValueList{}) +
         (width > 32 ? ValueList{int64_t{1} << 32} : ValueList{}) +
         (is_signed(dtype) ? ValueList{-1, -width} : ValueList{});
}

NodeSpec ElementwiseCases::spec(std::string name, const Shape& shape) const {
  NodeSpec made{std::move(name), std::vector<OperandSpec>(arity, {shape}), options.attributes};
  if (first_value == 1) made.operands[0] = {shape, data::random().make, SW_BOOL};
  return made;
}

Data ElementwiseCases::typical() const {
  std::vector<Generator> generators(arity,
                                    (is_float(dtype) ? data::scaled("", 3) : data::random()).make);
  if (options.domain) generators[0] = options.domain;
  if (shifts) generators[1] = whole_numbers(0, bit_width(dtype) - 1);
  return {"random", without_traps(*this, by_operand(generators))};
}

Data ElementwiseCases::mixed() const {
  const auto make = [usual = typical().make, is_shift = shifts](sw_dtype type, const Shape& shape,
                                                                size_t operand, Random& random) {
    const ValueList values = is_shift && operand == 1 ? wide_counts(type)
                             : operand == 0           ? special_values(type) + ties(type)
                                                      : ties(type) + special_values(type);
    return sprinkled(usual(type, shape, operand, random), values, 3, random);
  };
  return {"mixed", without_traps(*this, make)};
}

void ElementwiseCases::add_values(const std::string& name, const ValueList& values,
                                  bool is_quick) const {
  const bool is_unary = arity == 1;
  ValueList left = is_unary ? values + ordinary_values(dtype) : ValueList{};
  ValueList right;
  for (const int64_t other : is_unary ? ValueList{} : ordinary_values(dtype) + values) {
    for (const int64_t word : values) {
      left.insert(left.end(), {word, other});
      right.insert(right.end(), {other, word});
    }
  }
  const Generator usual = typical().make;
  const Generator sprinkling = [=](sw_dtype type, const Shape& shape, size_t operand,
                                   Random& random) {
    return sprinkled(usual(type, shape, operand, random), values, 4, random);
  };
  std::vector<Generator> generators(std::max<size_t>(arity, 2), sprinkling);
  generators[first_value] = tiling(left);
  generators[first_value + 1] = shifts ? usual : tiling(right);
  add(spec("", {length_for(left.size())}), {name, without_traps(*this, by_operand(generators))},
      is_quick);
}

void ElementwiseCases::add_pairs(const std::string& name, const ValueList& left,
                                 const ValueList& right, bool is_quick) const {
  ValueList lefts;
  ValueList rights;
  for (const int64_t a : left) {
    lefts.insert(lefts.end(), right.size(), a);
    rights = rights + right;
  }
  add(spec(name, {length_for(lefts.size())}), {"", by_operand({tiling(lefts), tiling(rights)})},
      is_quick);
}

AddCases elementwise_cases(const ElementwiseOptions& options) {
  return [options](const OpCases& cases) { add_elementwise(cases, options); };
}

}  // namespace samewise::conformance
