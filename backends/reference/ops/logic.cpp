// Comparisons, select, and operations on bits.
#include <cstring>

#include "elementwise.hpp"

namespace samewise::reference {
namespace {

void compare(const Call& call) {
  const int64_t comparison = call.integer("comparison");
  map_exactly(call, [=](auto a, auto b) {
    switch (comparison) {
      case SW_COMPARE_EQ: return a == b;
      case SW_COMPARE_NE: return a != b;
      case SW_COMPARE_LT: return a < b;
      case SW_COMPARE_LE: return a <= b;
      case SW_COMPARE_GT: return a > b;
      default: return a >= b;
    }
  });
}

void select_elements(const Call& call) {
  const auto* condition = sdk::origin<const uint8_t>(call.in(0));
  const auto* a = sdk::origin<const std::byte>(call.in(1));
  const auto* b = sdk::origin<const std::byte>(call.in(2));
  auto* y = sdk::origin<std::byte>(call.out());
  const int64_t size = sdk::element_size(call.out().dtype);
  call.for_each(sdk::element_count(call.out()), 1, [&](int64_t i) {
    std::memcpy(y + i * size, (condition[i] != 0 ? a : b) + i * size, size);
  });
}

void invert(const Call& call) {
  const Integer all_bits = call.in().dtype == SW_BOOL ? 1 : -1;
  map<Integer>(call, [=](Integer x) { return x ^ all_bits; });
}

// An Integer is wider than any element, so a shift by the element's width moves every bit out.
void shift(const Call& call) {
  const Integer width = sw_dtype_bits(call.in().dtype);
  const bool left = call.op() == SW_OP_SHIFT_LEFT;
  map<Integer>(call, [=](Integer x, Integer count) {
    const Integer places = count < 0 ? width : std::min(count, width);
    return left ? x << places : x >> places;
  });
}

template <auto Formula>
void bitwise(const Call& call) {
  map<Integer>(call, Formula);
}

}  // namespace

Kernels logic_kernels() {
  return {
      {SW_OP_COMPARE, compare},
      {SW_OP_SELECT, select_elements},
      {SW_OP_AND, bitwise<[](Integer a, Integer b) { return a & b; }>},
      {SW_OP_OR, bitwise<[](Integer a, Integer b) { return a | b; }>},
      {SW_OP_XOR, bitwise<[](Integer a, Integer b) { return a ^ b; }>},
      {SW_OP_NOT, invert},
      {SW_OP_SHIFT_LEFT, shift},
      {SW_OP_SHIFT_RIGHT, shift},
  };
}

}  // namespace samewise::reference
