// Cases for every elementwise op whose operands share one type. They follow from the op table, so
// a new op of this kind needs nothing here.
#include "conformance/cases/catalogue.hpp"

namespace samewise::conformance {
namespace {

// Past the sizes at which libraries start threads or stream their stores, and with a tail.
constexpr int64_t threaded_length = (1 << 17) + 63;

// Neighbours of the halves, and whole numbers to which adding a half rounds.
Pool near_ties(sw_dtype dtype) {
  const Format f = Format::of(dtype);
  const double below_half = 0.5 - f.spacing(0.25);
  const double odd = std::ldexp(1.0, f.precision - 1) + 1;
  return pool_of(
      dtype, {below_half, -below_half, odd, -odd, 0.5 + f.spacing(0.5), -0.4, 2.5 + f.spacing(2.5),
              1.5 - f.spacing(1.5), -2.5 - f.spacing(2.5), 5e9, -3e9, 1e20});
}

// Where formulas overflow, cancel, or switch from one approximation to the next.
Pool function_edges(sw_dtype dtype) {
  const Format f = Format::of(dtype);
  Numbers edges = {44,
                   120,
                   -2.75,
                   -20,
                   -86.99,
                   1e-3,
                   1e-5,
                   1e-9,
                   9.5,
                   17,
                   30,
                   88.5,
                   -87.2,
                   -100,
                   355.0,
                   800,
                   39000.5,
                   1e6,
                   1e9,
                   1e18,
                   1e30,
                   std::log(f.max),
                   std::log(f.max) + 0.5,
                   std::log(f.tiny())};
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
  return pool_of(dtype, both);
}

Pool powers(sw_dtype dtype) { return pool_of(dtype, {-2, 3, 0.5, 2, -3, 0, -0.5, 10, 31}); }

Pool wide_counts(sw_dtype dtype) {
  const int64_t width = bit_width(dtype);
  return Pool{width, width + 1, width - 1, 2 * width, 65, 127} +
         (width > 8 ? Pool{256, 257} : Pool{}) + (width > 32 ? Pool{int64_t{1} << 32} : Pool{}) +
         (is_signed(dtype) ? Pool{-1, -width} : Pool{});
}

// Values of every size: half spread over the exponents, half over where functions bend.
Data whole_range() {
  return {"range", [](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            const Format f = Format::of(dtype);
            return generated(dtype, shape, [&](int64_t i) {
              if (i % 4 == 0) return random.uniform(-1, 1) * (i % 8 == 0 ? 1 : 12);
              if (i % 8 == 1) return random.uniform(-110, 110);
              const int top = i % 4 == 2 ? -f.min_exponent : std::min(-f.min_exponent, 16);
              return random.sign() * std::exp2(random.uniform(-top, top));
            });
          }};
}

class Elementwise {
 public:
  Elementwise(Catalogue& catalogue, sw_op op, sw_dtype dtype, size_t arity, Variant variant)
      : catalogue_(catalogue),
        op_(op),
        dtype_(dtype),
        arity_(arity),
        variant_(std::move(variant)) {}

  Form form(std::string name, const Shape& shape) const {
    Form made{std::move(name), std::vector<Slot>(arity_, {shape})};
    if (op_ == SW_OP_SELECT) made.operands[0] = {shape, data::random().make, SW_BOOL};
    if (op_ == SW_OP_LEAKY_RELU) made.attributes.emplace_back("alpha", 0.3);
    return varied(std::move(made), variant_);
  }

  void add_values() const {
    if (op_ == SW_OP_ROUND) {
      add_pool("ties", ties(dtype_));
      add_pool("near_ties", near_ties(dtype_));
    }
    catalogue_.add(op_, dtype_, form("", {319}), typical());
    if (is_float(dtype_) && !is_float8(dtype_)) {
      add_float_values();
    } else {
      add_pool("limits", special_values(dtype_));
    }
    if (op_ == SW_OP_POW) add_pool("signs", powers(dtype_));
    if (shifts()) add_pairs("wide_count", limits(dtype_) + Pool{3}, wide_counts(dtype_), true);
    if (is_integer(dtype_) && (op_ == SW_OP_DIV || op_ == SW_OP_REM)) {
      // Each crash costs a new worker.
      const bool is_quick = dtype_ == SW_I32 || dtype_ == SW_I64 || dtype_ == SW_U8;
      add_pairs("by_zero", Pool{6} + limits(dtype_), {0}, is_quick);
      if (is_signed(dtype_))
        add_pairs("by_minus_one", pool_of(dtype_, {lowest(dtype_)}) + limits(dtype_), {-1},
                  is_quick);
    }
  }

  // `is_main` marks the op's first type and variant, on which `quick` tries every shape.
  void add_shapes(bool is_main) const {
    const Level level = quick_if(is_main);
    catalogue_.add(op_, dtype_, form("empty", {3, 0}), typical(), level);
    catalogue_.add(op_, dtype_, form("scalar", {}), typical(), level);
    catalogue_.add(op_, dtype_, form("short", {3}), mixed(), level);
    catalogue_.add(op_, dtype_, form("rows", {3, 2, 33}), mixed(), level);
    catalogue_.add_presentations(op_, dtype_, form("", {2, 3, 2, 19}), typical(), level);
    if (!is_main) return;
    for (const int64_t length : {1, 2, 4, 5, 8, 9, 16, 17, 24, 32, 48, 64, 65, 96, 256, 257}) {
      catalogue_.add(op_, dtype_, form("length_" + std::to_string(length), {length}), mixed(),
                     quick_if(length == 64));
    }
  }

  void add_large(Level level) const {
    catalogue_.add(op_, dtype_, form("large", {threaded_length}), mixed(), level);
  }

  // Kernels have their own loops for an operand that is one number, one row or one column.
  void add_broadcasts(bool is_main) const {
    const size_t first = op_ == SW_OP_SELECT ? 1 : 0;
    if (op_ == SW_OP_CLIP) return add_scalar_bounds(is_main);
    for (size_t side = first; side < arity_ && arity_ > 1; ++side) {
      const std::string name = side == first ? "_left" : "_right";
      add_scalar(side, "scalar" + name, 3, true, Presentation::plain);
      if (is_signed(dtype_)) add_scalar(side, "minus_4" + name, -4, is_main, Presentation::plain);
      if (is_float(dtype_))
        add_scalar(side, "nan" + name, not_a_number,
                   is_main || op_ == SW_OP_MAXIMUM || op_ == SW_OP_MINIMUM, Presentation::plain);
      if (shifts() && side == 1)
        add_scalar(side, "width" + name, bit_width(dtype_), true, Presentation::plain);
      if (!is_main) continue;
      for (const Shape& from : {Shape{19}, Shape{5, 1}}) {
        Form spread = form((from.size() == 1 ? "row" : "column") + name, {2, 5, 19});
        spread.operands[side].from = from;
        catalogue_.add(op_, dtype_, spread, mixed());
      }
      // Compilers rewrite these: x / 3 as a product, x * 0 as 0, x^0.5 as a root, x / 4 as a shift.
      for (const double x : is_float(dtype_) ? Numbers{3, 0, 1, 0.5, 2, -1} : Numbers{4, 7}) {
        add_scalar(side, number_text(SW_F32, x) + name, x, side != first || x == 0,
                   Presentation::constants);
      }
    }
  }

 private:
  bool shifts() const { return op_ == SW_OP_SHIFT_LEFT || op_ == SW_OP_SHIFT_RIGHT; }
  bool is_function() const { return sw_op_by_id(op_)->accuracy == SW_ACCURACY_ULP; }

  // Random values, mostly inside the op's domain.
  Data typical() const {
    const sw_op op = op_;
    const bool is_shift = shifts();
    return {"random", [=](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
              Maker make = data::random().make;
              if (is_float(dtype)) make = data::scaled("", 3).make;
              if (is_shift && operand == 1) make = whole_numbers(0, bit_width(dtype) - 1);
              if (op == SW_OP_ASIN || op == SW_OP_ACOS || op == SW_OP_ATANH)
                make = uniformly(-1, 1);
              if (op == SW_OP_ACOSH) make = uniformly(1, 9);
              if (op == SW_OP_LOG1P) make = uniformly(-1, 3);
              const bool needs_positive =
                  op == SW_OP_LOG || op == SW_OP_SQRT || op == SW_OP_RSQRT || op == SW_OP_POW;
              if (needs_positive && operand == 0) make = uniformly(0.01, 9);
              return make(dtype, shape, operand, random);
            }};
  }

  // Typical values, with special ones among them.
  Data mixed() const {
    const bool is_shift = shifts();
    return {"mixed", [make = typical().make, is_shift](sw_dtype dtype, const Shape& shape,
                                                       size_t operand, Random& random) {
              const Pool pool = is_shift && operand == 1 ? wide_counts(dtype)
                                : operand == 0           ? special_values(dtype) + ties(dtype)
                                                         : ties(dtype) + special_values(dtype);
              return sprinkled(make(dtype, shape, operand, random), pool, 3, random);
            }};
  }

  void add_float_values() const {
    if (dtype_ == SW_F32) {
      add_pool("nan", nans(dtype_));
      add_pool("infinities", infinities(dtype_));
      add_pool("zeros", zeros(dtype_));
      add_pool("subnormals", subnormals(dtype_));
      add_pool("limits", limits(dtype_));
    }
    add_pool("special", special_values(dtype_), quick_if(dtype_ != SW_F32 || arity_ > 1));
    if (is_function() && arity_ == 1) add_pool("edges", function_edges(dtype_));
    catalogue_.add(op_, dtype_, form("", {is_function() ? 4159 : 1087}), whole_range(),
                   quick_if(is_function() || dtype_ == SW_F32));
    if (op_ != SW_OP_LEAKY_RELU) return;
    for (const double alpha : {0.0, 0.01, 1.5, -0.5}) {
      Form sloped = form("alpha_" + number_text(SW_F32, alpha), {127});
      sloped.attributes = {{"alpha", alpha}};
      catalogue_.add(op_, dtype_, sloped, mixed(), quick_if(dtype_ == SW_F32));
    }
  }

  // Each value of the pool; for several operands, against each other and ordinary values.
  void add_pool(const std::string& name, const Pool& pool, Level level = Level::quick) const {
    const Pool plain = ordinary_values(dtype_);
    std::vector<Pool> columns(std::min<size_t>(arity_, 2));
    if (arity_ == 1) columns[0] = pool + plain;
    for (const int64_t other : arity_ == 1 ? Pool{} : plain + pool) {
      for (const int64_t word : pool) {
        columns[0].insert(columns[0].end(), {word, other});
        columns[1].insert(columns[1].end(), {other, word});
      }
    }
    const sw_op op = op_;
    const bool is_shift = shifts();
    const Maker usual = typical().make;
    const Maker make = [=](sw_dtype dtype, const Shape& shape, size_t operand, Random& random) {
      if (op == SW_OP_SELECT) return laid_out(dtype, shape, columns[operand - 1]);
      if (operand == 2) return sprinkled(usual(dtype, shape, operand, random), pool, 4, random);
      if (operand == 1 && is_shift) return usual(dtype, shape, operand, random);
      return laid_out(dtype, shape, columns[operand]);
    };
    catalogue_.add(op_, dtype_, form("", {length_for(columns[0].size())}), {name, make}, level);
  }

  void add_pairs(const std::string& name, const Pool& left, const Pool& right,
                 bool is_quick) const {
    Pool columns[2];
    for (const int64_t a : left) {
      columns[0].insert(columns[0].end(), right.size(), a);
      columns[1] = columns[1] + right;
    }
    Form pairs = form(name, {length_for(columns[0].size())});
    for (size_t k = 0; k < 2; ++k) {
      pairs.operands[k].make = [pool = columns[k]](sw_dtype dtype, const Shape& shape, size_t,
                                                   Random&) {
        return laid_out(dtype, shape, pool);
      };
    }
    catalogue_.add(op_, dtype_, pairs, {}, quick_if(is_quick));
  }

  void add_scalar(size_t side, const std::string& name, double x, bool is_quick,
                  Presentation presentation) const {
    Form scalar = form(name, {255});
    scalar.operands[side] = {{255}, repeating({x}), 0, Shape{}};
    catalogue_.add(op_, dtype_, scalar, mixed(), quick_if(is_quick), presentation);
  }

  void add_scalar_bounds(bool is_main) const {
    const auto add = [&](const std::string& name, double low, double high, const Data& data,
                         bool is_quick) {
      Form bounded = form(name, {255});
      bounded.operands[1] = {{255}, repeating({low}), 0, Shape{}};
      bounded.operands[2] = {{255}, repeating({high}), 0, Shape{}};
      catalogue_.add(op_, dtype_, bounded, data, quick_if(is_quick));
      catalogue_.add(op_, dtype_, bounded, data, quick_if(is_main), Presentation::constants);
    };
    add("scalar_bounds", -2, 2, mixed(), true);
    add("scalar_bounds", -2, 3, typical(), is_main);
    add("relu6", 0, 6, mixed(), is_main);
    add("crossed_bounds", 3, 1, typical(), is_main);
    add("no_bounds", -infinity, infinity, mixed(), is_main);
    if (is_float(dtype_)) add("nan_bound", not_a_number, 1, typical(), is_main);
  }

  Catalogue& catalogue_;
  sw_op op_;
  sw_dtype dtype_;
  size_t arity_;
  Variant variant_;
};

void add_elementwise_op(Catalogue& catalogue, const sw_op_info& info) {
  const std::string_view signature = info.signature;
  const size_t arity = 1 + std::ranges::count(signature.substr(0, signature.find(')')), ',');
  const std::vector<sw_dtype> dtypes = dtypes_of(info.op);
  for (const sw_dtype dtype : dtypes) {
    bool is_first = true;
    for (const Variant& variant : variants_of(info.op)) {
      const Elementwise cases(catalogue, info.op, dtype, arity, variant);
      if (!is_valid(info.op, dtype, cases.form("", {1}))) continue;
      const bool is_usual = dtype == SW_F32 || dtype == SW_I32;
      cases.add_values();
      if (is_first) cases.add_shapes(dtype == dtypes[0]);
      if (is_first || is_usual) cases.add_broadcasts(is_usual && (is_first || dtype == SW_I32));
      if (is_first || is_usual) cases.add_large(quick_if(is_usual));
      is_first = false;
    }
  }
}

}  // namespace

void add_elementwise_cases(Catalogue& catalogue) {
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    const sw_op op = info->op;
    const bool converts =
        op == SW_OP_CAST || op == SW_OP_BITCAST || op == SW_OP_QUANTIZE || op == SW_OP_DEQUANTIZE;
    if ((info->traits & SW_TRAIT_ELEMENTWISE) != 0 && !converts)
      add_elementwise_op(catalogue, *info);
  }
}

}  // namespace samewise::conformance
