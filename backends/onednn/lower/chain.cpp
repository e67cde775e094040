#include "lower/chain.hpp"

#include <bit>
#include <limits>

#include "lower/bytecode.hpp"

namespace samewise::onednn {
namespace {

double largest_finite(sw_dtype dtype) {
  switch (dtype) {
    case SW_F8E4M3FN: return 448;
    case SW_F8E5M2: return 57344;
    case SW_F16: return 65504;
    case SW_BF16: return 0x1.FEp127;
    case SW_F32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

uint64_t largest_integer(sw_dtype dtype) {
  return ~uint64_t{0} >> (64 - sw_dtype_bits(dtype) + (is_signed(dtype) ? 1 : 0));
}

}  // namespace

Term Chain::add(const Source& source, sw_dtype dtype) {
  const auto id = static_cast<int>(std::ranges::find(sources_, source) - sources_.begin());
  if (id == std::ssize(sources_)) sources_.push_back(source);
  return {id, dtype};
}

Term Chain::read(const View& view) {
  if (plan_.is_constant(view) && view.count() != 0 && view.distinct_count() == 1) {
    const int64_t size = view.element_size();
    uint64_t bits = 0;
    std::memcpy(&bits, plan_.constants.hold<std::byte>(view) + view.offset * size, size);
    return literal(view.dtype, bits);
  }
  return add({.element_size = view.element_size(), .view = view}, view.dtype);
}

Term Chain::number(sw_dtype dtype, double value) { return cast(literal(SW_F64, value), dtype); }

Term Chain::call(Kernel kernel, sw_dtype dtype, const Terms& operands) {
  Source source{.element_size = sdk::element_size(dtype), .kernel = kernel};
  std::array<uint64_t, 4> known{};
  bool all_known = true;
  for (size_t i = 0; i < operands.size(); ++i) {
    source.operands[i] = operands[i].id;
    all_known = all_known && sources_[operands[i].id].bits;
    known[i] = sources_[operands[i].id].bits.value_or(0);
  }
  if (!all_known) return add(source, dtype);
  kernel(&known[0], &known[1], &known[2], &known[3], 1);
  return literal(dtype, known[3]);
}

Term Chain::apply(sw_op op, Terms operands, int64_t mode) {
  const sw_dtype dtype = operands.back().dtype;
  if (op == SW_OP_COMPARE && (mode == SW_COMPARE_GT || mode == SW_COMPARE_GE)) {
    std::swap(operands[0], operands[1]);
    mode = mode == SW_COMPARE_GT ? SW_COMPARE_LT : SW_COMPARE_LE;
  }
  if (const auto term = dtype == SW_F32 ? fused_form(op, operands) : std::nullopt) return *term;
  if (op == SW_OP_SELECT) return call(select_kernel(sdk::element_size(dtype)), dtype, operands);
  if (op == SW_OP_POW && dtype == SW_F64) {
    const auto is = [&](double exponent) {
      return sources_[operands[1].id].bits == std::bit_cast<uint64_t>(exponent);
    };
    const Term x = operands[0];
    if (is(2) || is(3)) return apply(SW_OP_MUL, {x, is(2) ? x : apply(SW_OP_MUL, {x, x})});
  }
  const sw_dtype working = working_type(dtype);
  for (Term& operand : operands) operand = convert(operand, working);
  const Kernel kernel = is_float(working) ? vector_kernels().elementwise(op, working, mode)
                                          : integer_kernel(op, working, mode);
  if (op == SW_OP_COMPARE) return call(kernel, SW_BOOL, operands);
  // f32 has more than twice the digits of a 16-bit type, so rounding twice does no harm.
  return convert(call(kernel, working, operands), dtype);
}

Term Chain::convert(Term x, sw_dtype to) {
  const bool same_bits =
      !is_float(x.dtype) && !is_float(to) && sdk::element_size(x.dtype) == sdk::element_size(to);
  if (x.dtype == to || same_bits) return {x.id, to};
  return call(conversion_kernel(x.dtype, to), to, {x});
}

Term Chain::cast_to_float(Term x, sw_dtype to, bool saturates) {
  const sw_dtype working = working_type(to);
  if (working != to && x.dtype != SW_F32 && sdk::element_size(x.dtype) >= 4) {
    const bool is_long = x.dtype == SW_I64 || x.dtype == SW_U64;
    x = is_long ? call(round_to_odd_kernel(x.dtype), SW_F64, {x}) : convert(x, SW_F64);
    x = call(round_to_odd_kernel(SW_F64), SW_F32, {x});
  }
  x = convert(x, working);
  if (saturates) {
    x = apply(SW_OP_MAXIMUM, {x, number(working, -largest_finite(to))});
    x = apply(SW_OP_MINIMUM, {x, number(working, largest_finite(to))});
  }
  return convert(x, to);
}

Term Chain::clamp_to_integer(Term x, sw_dtype to) {
  const bool narrows = largest_integer(to) < largest_integer(x.dtype);
  if (narrows) x = apply(SW_OP_MINIMUM, {x, literal(x.dtype, largest_integer(to))});
  if (!is_signed(x.dtype)) return x;
  if (!is_signed(to)) return apply(SW_OP_RELU, {x});
  return narrows ? apply(SW_OP_MAXIMUM, {x, literal(x.dtype, ~largest_integer(to))}) : x;
}

Term Chain::cast(Term x, sw_dtype to, int64_t rounding, int64_t overflow) {
  const bool saturates = overflow == SW_OVERFLOW_SATURATE;
  if (x.dtype == to && !saturates) return x;
  x = convert(x, working_type(x.dtype));
  if (to == SW_BOOL) return apply(SW_OP_COMPARE, {x, literal(x.dtype, 0)}, SW_COMPARE_NE);
  if (is_float(to)) return cast_to_float(x, to, saturates);
  if (is_float(x.dtype)) return convert(apply(SW_OP_ROUND, {x}, rounding), to);
  return convert(saturates ? clamp_to_integer(x, to) : x, to);
}

Term Chain::cast(Term x, sw_dtype to) {
  return cast(x, to, SW_ROUND_HALF_TO_EVEN, is_float(to) ? SW_OVERFLOW_INFINITY : SW_OVERFLOW_WRAP);
}

Ints Chain::order() const {
  // Among equals, a layout that an earlier step chose beats that of an input.
  const auto weight = [&](const View& view) {
    return std::pair(view.distinct_count(), !view.is_dense());
  };
  const View* best = nullptr;
  for (const Source& source : sources_) {
    if (source.view && (best == nullptr || weight(*source.view) > weight(*best))) {
      best = &*source.view;
    }
  }
  return best != nullptr ? best->order() : row_major(std::ssize(shape_));
}

View Chain::write(Term result, const Ints& order, const std::string& name) {
  const Source& source = sources_[result.id];
  if (source.bits)
    return plan_.constant(result.dtype, std::vector{*source.bits}).broadcast_along({0}, shape_);
  if (source.view) {
    View same = *source.view;
    same.dtype = result.dtype;
    return same;
  }
  View out = plan_.allocate(result.dtype, shape_, order);
  if (out.count() == 0) return out;
  Step step = chain_step(std::make_shared<const Bytecode>(sources_, result.id), out);
  step.name = name;
  plan_.add(std::move(step));
  return out;
}

View converted(Plan& plan, const View& x, sw_dtype to, const Ints& order) {
  Chain chain(plan, x.shape);
  return chain.write(chain.cast(chain.read(x), to), order, "cast");
}

View converted(Plan& plan, const View& x, sw_dtype to) { return converted(plan, x, to, x.order()); }

View working_copy(Plan& plan, const View& x, const Ints& order) {
  return plan.dense(converted(plan, x, working_type(x.dtype), order), order);
}

View filled(Plan& plan, sw_dtype dtype, const Ints& shape, double value) {
  Chain chain(plan, shape);
  return chain.write(chain.number(dtype, value), "fill");
}

}  // namespace samewise::onednn
