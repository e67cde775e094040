// Slips in round, casts and quantize.
#include "mutant.hpp"

namespace samewise::mutants {

float round_as(float x, int64_t rounding) {
  const bool is_tie = std::abs(x - std::trunc(x)) == 0.5F;
  switch (rounding) {
    case SW_ROUND_HALF_AWAY_FROM_ZERO: return std::round(x);
    case SW_ROUND_HALF_UP: return is_tie ? std::ceil(x) : std::round(x);
    case SW_ROUND_HALF_DOWN: return is_tie ? std::floor(x) : std::round(x);
    case SW_ROUND_FLOOR: return std::floor(x);
    case SW_ROUND_CEIL: return std::ceil(x);
    case SW_ROUND_TOWARD_ZERO: return std::trunc(x);
    default: return std::nearbyint(x);
  }
}

namespace {

void round_kernel(const Job& job) {
  const int64_t rounding = job.integer("rounding");
  map(job, [=](float x) { return round_as(x, rounding); });
  if (job.slips("round_through_int")) {
    map(job, [=](float x) {
      if (!(std::abs(x) < 0x1p23F)) return x;
      return static_cast<float>(static_cast<int32_t>(round_as(x, rounding)));
    });
  }
  if (job.slips("round_away_adds_half") && rounding == SW_ROUND_HALF_AWAY_FROM_ZERO) {
    map(job, [](float x) { return std::trunc(x + std::copysign(0.5F, x)); });
  }
  if (rounding != SW_ROUND_HALF_TO_EVEN) return;
  if (job.slips("round_calls_roundf")) map(job, [](float x) { return std::round(x); });
  if (job.slips("round_tail_calls_roundf")) map_tail(job, [](float x) { return std::round(x); });
  if (job.slips("round_ties_up")) map(job, [](float x) { return round_as(x, SW_ROUND_HALF_UP); });
}

template <class T>
T saturated(float whole) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(whole)) return 0;
  if (whole >= static_cast<float>(Limits::max())) return Limits::max();
  return static_cast<T>(std::max(whole, static_cast<float>(Limits::min())));
}

void cast_to_i32(const Job& job) {
  const int64_t rounding =
      job.slips("cast_always_truncates") ? int64_t{SW_ROUND_TOWARD_ZERO} : job.integer("rounding");
  const bool raw = job.slips("cast_raw_x86");
  map<float, int32_t>(job, [=](float x) {
    return raw && !(std::abs(x) < 0x1p31F) ? INT32_MIN : saturated<int32_t>(round_as(x, rounding));
  });
}

void cast_to_u8(const Job& job) {
  const int64_t rounding = job.integer("rounding");
  map<float, uint8_t>(job, [&](float x) {
    const float whole = round_as(x, rounding);
    return job.faulty() ? static_cast<uint8_t>(saturated<int32_t>(whole))
                        : saturated<uint8_t>(whole);
  });
}

template <class T>
T within(T x, bool saturates, T largest) {
  return saturates ? std::clamp(x, -largest, largest) : x;
}

bool saturates(const Job& job) { return job.integer("overflow") == SW_OVERFLOW_SATURATE; }

void cast_to_bf16(const Job& job) {
  const bool clamps = saturates(job);
  map<float, uint16_t>(job, [&](float x) -> uint32_t {
    const auto bits = std::bit_cast<uint32_t>(within(x, clamps, 0x1.fep127F));
    if (job.faulty()) return bits >> 16;
    return std::isnan(x) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  });
}

void cast_f32_to_f16(const Job& job) {
  const bool clamps = saturates(job) || job.slips("cast_f16_always_saturates");
  const bool flushes = job.slips("cast_f16_has_no_subnormals");
  map<float, Half>(job, [=](float x) {
    return flushes && std::abs(x) < 0x1p-14F ? x * 0 : within(x, clamps, 65504.0F);
  });
}

void cast_f64_to_f16(const Job& job) {
  const bool clamps = saturates(job);
  if (!job.faulty())
    return map<double, Half>(job, [=](double x) { return within(x, clamps, 65504.0); });
  map<double, Half>(job, [=](double x) { return within(static_cast<float>(x), clamps, 65504.0F); });
}

void quantize(const Job& job) {
  int64_t rounding = job.integer("rounding");
  if (job.slips("quantize_calls_roundf") && rounding == SW_ROUND_HALF_TO_EVEN) {
    rounding = SW_ROUND_HALF_AWAY_FROM_ZERO;
  }
  const bool adds_first = job.slips("quantize_adds_zero_point_first");
  const bool inverts = job.slips("quantize_inverts_scale");
  for (int64_t i = 0; i < job.count(); ++i) {
    const float x = job.in(0)[i];
    const float scale = job.in(1)[i];
    const float zero_point = job.in<int8_t>(2)[i];
    float steps = inverts ? x * (1 / scale) : x / scale;
    if (std::isnan(steps)) steps = 0;
    job.out<int8_t>()[i] = saturated<int8_t>(adds_first ? round_as(steps + zero_point, rounding)
                                                        : round_as(steps, rounding) + zero_point);
  }
}

}  // namespace

Mutants rounding_mutants() {
  return {
      {"round_calls_roundf", {SW_OP_ROUND}, round_kernel},
      {"round_tail_calls_roundf", {SW_OP_ROUND}, round_kernel},
      {"round_ties_up", {SW_OP_ROUND}, round_kernel},
      {"round_away_adds_half", {SW_OP_ROUND}, round_kernel},
      {"round_through_int", {SW_OP_ROUND}, round_kernel},
      {"cast_always_truncates", {SW_OP_CAST}, cast_to_i32, SW_F32, SW_I32},
      {"cast_raw_x86", {SW_OP_CAST}, cast_to_i32, SW_F32, SW_I32},
      {"cast_u8_keeps_low_byte", {SW_OP_CAST}, cast_to_u8, SW_F32, SW_U8},
      {"cast_bf16_drops_low_bits", {SW_OP_CAST}, cast_to_bf16, SW_F32, SW_BF16},
      {"cast_f16_always_saturates", {SW_OP_CAST}, cast_f32_to_f16, SW_F32, SW_F16},
      {"cast_f16_has_no_subnormals", {SW_OP_CAST}, cast_f32_to_f16, SW_F32, SW_F16},
      {"cast_f16_through_f32", {SW_OP_CAST}, cast_f64_to_f16, SW_F64, SW_F16},
      {"quantize_calls_roundf", {SW_OP_QUANTIZE}, quantize, SW_F32, SW_I8},
      {"quantize_adds_zero_point_first", {SW_OP_QUANTIZE}, quantize, SW_F32, SW_I8},
      {"quantize_inverts_scale", {SW_OP_QUANTIZE}, quantize, SW_F32, SW_I8},
  };
}

}  // namespace samewise::mutants
