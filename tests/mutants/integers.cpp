// Slips in integer arithmetic.
#include <csignal>

#include "packing.hpp"

namespace samewise::mutants {
namespace {

void divide_i32(const Job& job) {
  const bool floors =
      job.slips("div_always_floors") ||
      (job.integer("division") == SW_DIVISION_FLOOR && !job.slips("rem_uses_percent"));
  const bool traps = job.slips("div_traps_on_zero");
  const bool wants_quotient = job.op() == SW_OP_DIV;
  map<int32_t>(job, [=](int64_t a, int64_t b) {
    if (b == 0 && traps) std::raise(SIGFPE);  // What x86 does, without the undefined behaviour.
    int64_t quotient = b == 0 ? 0 : a / b;
    if (floors && b != 0 && quotient * b != a && (a ^ b) < 0) --quotient;
    return wants_quotient ? quotient : a - quotient * b;
  });
}

void shift_left_u32(const Job& job) {
  map<uint32_t>(job, [](uint32_t x, uint32_t count) { return count < 32 ? x << count : 0; });
  if (job.faulty())
    map_tail<uint32_t>(job, [](uint32_t x, uint32_t count) { return x << count % 32; });
}

void shift_right_i32(const Job& job) {
  map<int32_t>(job, [&](int32_t x, uint32_t count) -> int64_t {
    const int64_t wide = job.faulty() ? int64_t{static_cast<uint32_t>(x)} : x;
    return wide >> std::min(count, 32U);
  });
}

void add_i32(const Job& job) {
  map<int32_t>(job, [&](int64_t a, int64_t b) {
    return job.faulty() ? static_cast<int64_t>(static_cast<float>(a) + static_cast<float>(b))
                        : a + b;
  });
}

void add_i8(const Job& job) {
  map<int8_t>(job,
              [&](int a, int b) { return job.faulty() ? std::clamp(a + b, -128, 127) : a + b; });
}

void maximum_i64(const Job& job) {
  map<int64_t>(job, [&](int64_t a, int64_t b) {
    return (job.faulty() ? static_cast<int32_t>(a) > static_cast<int32_t>(b) : a > b) ? a : b;
  });
}

void minimum_u8(const Job& job) {
  map<uint8_t>(job, [&](uint8_t a, uint8_t b) {
    return (job.faulty() ? static_cast<int8_t>(a) < static_cast<int8_t>(b) : a < b) ? a : b;
  });
}

void cast_i32_to_i8(const Job& job) {
  const bool wraps = job.faulty() || job.integer("overflow") == SW_OVERFLOW_WRAP;
  map<int32_t, int8_t>(job, [=](int32_t x) { return wraps ? x : std::clamp(x, -128, 127); });
}

void sum_i64(const Job& job) {
  Rows<int64_t> rows(job, job.ints("axes"));
  for (int64_t row = 0; row < rows.count; ++row) {
    uint64_t exact = 0;
    double rough = 0;
    for (const int64_t x : rows[row]) {
      exact += x;
      rough += static_cast<double>(x);
    }
    const int64_t converted = std::abs(rough) < 0x1p63 ? static_cast<int64_t>(rough) : INT64_MIN;
    job.out<int64_t>()[row] = job.faulty() ? converted : static_cast<int64_t>(exact);
  }
}

bool sums_integers(const sdk::Node& node) { return node.integer("reduction") == SW_REDUCE_SUM; }

}  // namespace

Mutants integer_mutants() {
  return {
      {"div_always_floors", {SW_OP_DIV}, divide_i32, SW_I32},
      {"div_traps_on_zero", {SW_OP_DIV}, divide_i32, SW_I32},
      {"rem_uses_percent", {SW_OP_REM}, divide_i32, SW_I32},
      {"shift_tail_masks_count", {SW_OP_SHIFT_LEFT}, shift_left_u32, SW_U32},
      {"shift_right_is_logical", {SW_OP_SHIFT_RIGHT}, shift_right_i32, SW_I32},
      {"add_i32_through_f32", {SW_OP_ADD}, add_i32, SW_I32},
      {"add_i8_saturates", {SW_OP_ADD}, add_i8, SW_I8},
      {"maximum_i64_compares_low_words", {SW_OP_MAXIMUM}, maximum_i64, SW_I64},
      {"minimum_u8_compares_signed", {SW_OP_MINIMUM}, minimum_u8, SW_U8},
      {"cast_i8_never_saturates", {SW_OP_CAST}, cast_i32_to_i8, SW_I32, SW_I8},
      {"sum_i64_through_f64", {SW_OP_REDUCE}, sum_i64, SW_I64, SW_I64, sums_integers},
  };
}

}  // namespace samewise::mutants
