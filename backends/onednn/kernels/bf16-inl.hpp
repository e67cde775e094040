// Rounding f32 to bf16. Part of vector.cpp and tiles.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

using Words = Tag<uint32_t>;
using HalfWords = hn::Rebind<uint16_t, Words>;

constexpr float largest_bf16 = 0x1.FEp127F;

// In integers, since the CPU's own conversion flushes subnormals.
HWY_INLINE auto narrow_to_bf16(Floats x) {
  const auto bits = hn::BitCast(Words(), x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), all<uint32_t>(1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, all<uint32_t>(0x7FFF))));
  const auto is_nan = hn::RebindMask(Words(), hn::IsNaN(x));
  return hn::TruncateTo(HalfWords(), hn::IfThenElse(is_nan, all<uint32_t>(0x7FC0), rounded));
}

// The nearest bf16 that is finite if x is.
HWY_INLINE auto bf16_operand(Floats x) {
  const Floats largest = all(largest_bf16);
  const auto is_large = hn::And(hn::Gt(hn::Abs(x), largest), hn::IsFinite(x));
  return narrow_to_bf16(hn::IfThenElse(is_large, hn::CopySignToAbs(largest, x), x));
}

}  // namespace samewise::onednn::HWY_NAMESPACE
