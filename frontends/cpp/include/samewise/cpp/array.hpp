// The array library: its functions, which Python has too, and the operators and overloads that only
// C++ has. Shapes broadcast as in NumPy, and a negative axis counts from the end.
#pragma once

#include <numeric>
#include <samewise/cpp/functions.hpp>

namespace samewise {

inline Value operator+(const Operand& a, const Operand& b) { return add(a, b, a.where()); }
inline Value operator-(const Operand& a, const Operand& b) { return sub(a, b, a.where()); }
inline Value operator*(const Operand& a, const Operand& b) { return mul(a, b, a.where()); }
inline Value operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b, a.where()); }
inline Value operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b, a.where()); }
inline Value operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b, a.where()); }
inline Value operator-(const Operand& x) {
  return detail::ArrayCall("neg", x.where()).add(x).result();
}
inline Value operator~(const Operand& x) {
  return detail::ArrayCall("bitwise_not", x.where()).add(x).result();
}
// Integers truncate, as in C++.
inline Value operator/(const Operand& a, const Operand& b) {
  const Value* typed = a.value() != nullptr ? a.value() : b.value();
  const bool is_whole = typed != nullptr && is_integer(typed->dtype());
  return div(a, b, is_whole ? SW_DIVISION_TRUNCATE : SW_DIVISION_TRUE, a.where());
}
inline Value operator%(const Operand& a, const Operand& b) {
  return rem(a, b, SW_DIVISION_TRUNCATE, a.where());
}
// For == and != use `equal` and `not_equal`: containers and algorithms expect those to give a bool.
inline Value operator<(const Operand& a, const Operand& b) { return less(a, b, a.where()); }
inline Value operator<=(const Operand& a, const Operand& b) { return less_equal(a, b, a.where()); }
inline Value operator>(const Operand& a, const Operand& b) { return greater(a, b, a.where()); }
inline Value operator>=(const Operand& a, const Operand& b) {
  return greater_equal(a, b, a.where());
}

// Adds an elementwise op by its id, and broadcasts its operands. Numbers take the last value's
// type.
inline Value elementwise(sw_op op, const std::vector<Operand>& operands,
                         const Attributes& attributes = {}) {
  const Where where = operands.empty() ? Where() : operands[0].where();
  Values inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) {
    const Value* x = operand.value();
    if (x == nullptr || !(inputs.empty() || std::ranges::equal(x->sizes(), inputs[0].sizes()))) {
      inputs = detail::ArrayCall("broadcast_arrays", where).add(operands).results();
      break;
    }
    inputs.push_back(*x);
  }
  return apply(op, inputs, attributes, where);
}

// The shape that both broadcast to.
inline Shape broadcast_shapes(const Shape& a, const Shape& b,
                              const Where& where = Where::current()) {
  const Graph g;
  return broadcast_arrays({g.input("", SW_BOOL, a, where), g.input("", SW_BOOL, b, where)},
                          where)[0]
      .shape();
}

inline Ints all_axes(const Value& x) {
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// A tensor of one number, which takes no memory.
inline Value full(const Graph& graph, sw_dtype dtype, const Shape& shape, double number,
                  const Where& where = Where::current()) {
  return broadcast(graph.constant(Tensor::from_doubles(dtype, {}, {number}), where), shape, where);
}

inline Value cast(const Value& x, sw_dtype to, const Where& where) {
  return cast(x, to, {}, {}, where);
}

inline Value pad(const Value& x, const Ints& low, const Ints& high, double value = 0,
                 const Where& where = Where::current()) {
  return apply(SW_OP_PAD, {x, full(x.graph(), x.dtype(), {}, value, where)},
               {{"low", low}, {"high", high}, {"interior", Ints(x.rank(), 0)}}, where);
}

// A start is moved so that the update fits.
inline Value update_slice(const Value& x, const Value& update, const Value& starts,
                          const Where& where = Where::current()) {
  return update_slice(x, update, starts, SW_INDEX_CLAMP, where);
}

// An empty layout puts the channels first. An empty list means no stride, dilation or padding.
struct ConvOptions {
  std::string data_layout = {};
  std::string kernel_layout = {};
  Ints strides = {};
  Ints dilations = {};
  Ints pad_low = {};
  Ints pad_high = {};
  int64_t groups = 1;
  bool flip = false;  // true for a true convolution, false for a correlation.
  Value x_zero = {};  // The zero points of 8-bit integers: both or neither.
  Value w_zero = {};
};

inline Value conv(const Value& x, const Value& w, const ConvOptions& o = {},
                  const Where& where = Where::current()) {
  return conv(x, w, o.strides, IntList::pairs(o.pad_low, o.pad_high, where), o.dilations, o.groups,
              o.flip, o.data_layout, o.kernel_layout, o.x_zero, o.w_zero, where);
}

inline Value conv_transpose(const Value& x, const Value& w, const Ints& output_size,
                            const ConvOptions& o = {}, const Where& where = Where::current()) {
  return conv_transpose(x, w, output_size, o.strides, IntList::pairs(o.pad_low, o.pad_high, where),
                        o.dilations, o.groups, o.flip, o.data_layout, o.kernel_layout, where);
}

// As ConvOptions, but empty strides mean the window's size.
struct PoolOptions {
  std::string layout = {};
  Ints strides = {};
  Ints dilations = {};
  Ints pad_low = {};
  Ints pad_high = {};
  Ints overhang = {};  // See sw_window_ceil_mode.
};

inline Value max_pool(const Value& x, const Ints& window, const PoolOptions& o = {},
                      const Where& where = Where::current()) {
  return max_pool(x, window, o.strides, IntList::pairs(o.pad_low, o.pad_high, where), o.dilations,
                  o.layout, o.overhang, where);
}

inline Value avg_pool(const Value& x, const Ints& window, const PoolOptions& o = {},
                      bool count_padding = false, const Where& where = Where::current()) {
  return avg_pool(x, window, o.strides, IntList::pairs(o.pad_low, o.pad_high, where), o.dilations,
                  o.layout, o.overhang, count_padding, where);
}

}  // namespace samewise
