// The functions that networks spend their time in, as minimax polynomials. Part of vector.cpp.
// Each passes a NaN on: the CPU's maximum and minimum give their second operand if it is one.

namespace samewise::onednn::HWY_NAMESPACE {

// c0 + c1 x + c2 x^2 + ...
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return all(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, all(c0));
  }
}

// A sum with this is rounded to a whole number n, and has the biased exponent of 2^n in its low
// bits. n = -127 gives zero.
constexpr float exponent_maker = 0x1.8p23F + 127;

HWY_INLINE Floats power_from(Floats made) {
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(hn::BitCast(Words(), made)));
}

// e^x for x <= 0, within 2.5 ULP. Some subnormal results are zero.
HWY_INLINE Floats decay(Floats x) {
  x = hn::Max(all(-88.0F), x);
  const Floats made = hn::MulAdd(x, all(1.44269504F), all(exponent_maker));
  const Floats n = hn::Sub(made, all(exponent_maker));
  const Floats r = hn::MulAdd(n, all(2.12194440e-4F), hn::MulAdd(n, all(-0.693359375F), x));
  return hn::Mul(power_from(made), polynomial(r, 1.0F, 0.999999702F, 0.499991477F, 0.166676372F,
                                              0.0418980084F, 0.00829032622F));
}

// 2^x for x in [-126, 0].
HWY_INLINE Floats binary_decay(Floats x) {
  const Floats made = hn::Add(x, all(exponent_maker));
  const Floats r = hn::Sub(x, hn::Sub(made, all(exponent_maker)));
  return hn::Mul(power_from(made), polynomial(r, 1.0F, 0.693147004F, 0.240222424F, 0.0555073395F,
                                              0.00967152324F, 0.00132647564F));
}

HWY_INLINE Floats logistic(Floats x) {
  const Floats e = decay(hn::Or(x, all(-0.0F)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, all(0.0F)), e, all(1.0F)), hn::Add(all(1.0F), e));
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats square = hn::Mul(x, x);
  const Floats near = hn::MulAdd(hn::Mul(size, square),
                                 polynomial(square, -0.333332807F, 0.133314416F, -0.0537396893F,
                                            0.0206390005F, -0.00570488442F),
                                 size);
  const Floats e = decay(hn::Mul(size, all(-2.0F)));
  const Floats far = hn::Sub(all(1.0F), hn::Div(hn::Add(e, e), hn::Add(all(1.0F), e)));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, all(0.625F)), near, far), x);
}

HWY_INLINE Floats error_function(Floats x) {
  const Floats size = hn::Min(all(4.0F), hn::Abs(x));
  const Floats near = hn::MulAdd(size,
                                 polynomial(hn::Mul(x, x), 0.128379151F, -0.376125515F,
                                            0.112824552F, -0.0267914534F, 0.00503216591F,
                                            -0.000620316656F),
                                 size);
  const Floats rest = binary_decay(polynomial(size, -0.0024651438F, -1.6169759F, -0.937595189F,
                                              -0.132300586F, 0.0227632634F, -0.00184310472F));
  return hn::CopySignToAbs(
      hn::IfThenElse(hn::Lt(size, all(0.875F)), near, hn::Sub(all(1.0F), rest)), x);
}

// The standard normal distribution function, within 1.5e-7.
HWY_INLINE Floats normal_share(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats tail = hn::IfThenZeroElse(
      hn::Gt(size, all(6.0F)),
      binary_decay(polynomial(size, -1.0F, -1.15110886F, -0.459164321F, -0.052666612F,
                              0.00736313034F, -0.000406983425F, -5.76960701e-05F,
                              8.85829832e-06F)));
  return hn::IfThenElse(hn::Lt(x, all(0.0F)), tail, hn::Sub(all(1.0F), tail));
}

}  // namespace samewise::onednn::HWY_NAMESPACE
