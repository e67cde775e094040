// The functions that networks spend their time in, as minimax polynomials. `B` is a Batch. Each
// passes a NaN on. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

// c0 + c1 x + c2 x^2 + ...
template <class B, class... Rest>
HWY_INLINE B polynomial(B x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0;
  } else {
    return polynomial(x, rest...).mul_add(x, c0);
  }
}

// A sum with this is rounded to a whole number n, and has the biased exponent of 2^n in its low
// bits. n = -127 gives zero.
constexpr float exponent_maker = 0x1.8p23F + 127;

template <class B>
HWY_INLINE B power_from(B made) {
  return made.map([](Floats x) HWY_ATTR {
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(hn::BitCast(Words(), x)));
  });
}

// Sign x is n ln 2 + Sign r, where `made` holds n.
template <int Sign, class B>
HWY_INLINE void reduce_exponent(B x, B& made, B& r) {
  constexpr auto s = static_cast<float>(Sign);
  made = x.mul_add(s * 1.44269504F, exponent_maker);
  const B n = made - exponent_maker;
  r = n.mul_add(s * 2.12194440e-4F, n.mul_add(s * -0.693359375F, x));
}

// e^(Sign x) is `rest` times `power`, for an exponent in [-88, 89]. At the ends that is 0 and inf.
template <int Sign, class B>
HWY_INLINE void split_exponential(B x, B& rest, B& power) {
  constexpr auto s = static_cast<float>(Sign);
  B made, r;
  reduce_exponent<Sign>(x, made, r);
  rest = polynomial(r, 1.0F, s * 0.999999702F, 0.499991477F, s * 0.166676372F, 0.0418980084F,
                    s * 0.00829032622F);
  power = power_from(made);
}

// e^x over the whole range, by Taylor's series. Some subnormal results are zero.
template <class B>
HWY_INLINE B exponential(B x) {
  B made, r;
  reduce_exponent<1>(x.at_least(-88.0F).at_most(89.0F), made, r);
  const B rest =
      polynomial(r, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  // The largest finite results have n = 128, and 2^128 is not finite.
  const B carry = x.if_below(0.0F, 0.0F, 1.0F);
  return rest.mul_add(carry, rest) * power_from(made - carry);
}

// e^x for x <= 0. Some subnormal results are zero.
template <class B>
HWY_INLINE B exp_nonpositive(B x) {
  B rest, power;
  split_exponential<1>(x.at_least(-88.0F), rest, power);
  return rest * power;
}

// 2^x for x in [-126, 0].
template <class B>
HWY_INLINE B exp2_nonpositive(B x) {
  const B made = x + exponent_maker;
  const B rest = polynomial(x - (made - exponent_maker), 1.0F, 0.693147004F, 0.240222424F,
                            0.0555073395F, 0.00967152324F, 0.00132647564F);
  return rest * power_from(made);
}

template <class B>
HWY_INLINE B logistic(B x) {
  B rest, power;
  split_exponential<-1>(x.at_least(-89.0F).at_most(88.0F), rest, power);
  return B(1.0F) / rest.mul_add(power, 1.0F);
}

template <class B>
HWY_INLINE B hyperbolic_tangent(B x) {
  const B size = x.abs();
  const B e = exp_nonpositive(size * -2.0F);
  const B far = B(1.0F) - (e + e) / (e + 1.0F);
  const B square = size * size;
  const B bend = polynomial(square, -0.333332807F, 0.133314416F, -0.0537396893F, 0.0206390005F,
                            -0.00570488442F);
  return size.if_below(0.625F, (size * square).mul_add(bend, size), far).with_sign_of(x);
}

template <class B>
HWY_INLINE B error_function(B x) {
  const B size = x.abs().at_most(4.0F);
  const B far =
      B(1.0F) - exp2_nonpositive(polynomial(size, -0.0024651438F, -1.6169759F, -0.937595189F,
                                            -0.132300586F, 0.0227632634F, -0.00184310472F));
  const B bend = polynomial(size * size, 0.128379151F, -0.376125515F, 0.112824552F, -0.0267914534F,
                            0.00503216591F, -0.000620316656F);
  return size.if_below(0.875F, size.mul_add(bend, size), far).with_sign_of(x);
}

// The standard normal distribution function. Its error is absolute, as is that of 1 + erf.
template <class B>
HWY_INLINE B normal_cdf(B x) {
  const B size = x.abs();
  const B tail =
      B(6.0F).if_below(size, 0.0F,
                       exp2_nonpositive(polynomial(size, -1.0F, -1.15110886F, -0.459164321F,
                                                   -0.052666612F, 0.00736313034F, -0.000406983425F,
                                                   -5.76960701e-05F, 8.85829832e-06F)));
  return x.if_below(0.0F, tail, B(1.0F) - tail);
}

}  // namespace samewise::onednn::HWY_NAMESPACE
