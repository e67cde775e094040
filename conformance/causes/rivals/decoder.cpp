// Rivals of packed_matmul and cache_attention. Those of their attributes and operands follow from
// the op table.
#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {
namespace {

Prediction codes_reversed(View v) {
  const int64_t bits = v.node.integer("bits");
  const auto reversed = [bits](int64_t byte) {
    int64_t result = 0;
    for (int64_t at = 0; at < 8; at += bits) result = (result << bits) + (byte >> at) % (1 << bits);
    return result;
  };
  return v.with_operand(1, mapped_words(v.value(1), reversed));
}

// A code that is read as signed is the one with its top bit flipped, less half the range.
Prediction codes_signed(View v) {
  const int64_t half = int64_t{1} << (v.node.integer("bits") - 1);
  Tensors tensors = v.values();
  const int64_t signs = half * (255 / (2 * half - 1));
  tensors[1] = mapped_words(tensors[1], [&](int64_t byte) { return byte ^ signs; });
  if (std::ranges::any_of(v.x(3),
                          [&](double zero) { return zero > static_cast<double>(255 - half); }))
    return {};
  tensors[3] = mapped_words(tensors[3], [&](int64_t zero) { return zero + half; });
  return v.as(v.node, tensors);
}

Prediction middle_zero_points(View v) {
  return filling(3, std::ldexp(0.5, static_cast<int>(v.node.integer("bits"))))(v);
}

Prediction whole_cache_used(View v) { return filling(3, static_cast<double>(v.shape(1)[2]))(v); }

Prediction first_length_reused(View v) {
  return v.x(3).empty() ? Prediction() : filling(3, v.x(3)[0])(v);
}

// Head h of q reads head h % G of the cache, in place of h / (H / G).
Prediction heads_interleaved(View v) {
  Tensors tensors = v.values();
  const int64_t shared = v.shape(1)[1];
  for (const size_t operand : {1, 2}) {
    Shape shape = v.shape(operand);
    const int64_t head_size = shape[2] * shape[3];
    const Shape tiled = {shape[0], v.shape()[1] / shared, shared * head_size};
    shape[1] = v.shape()[1];
    tensors[operand] = reshaped(strided_copy(tensors[operand], tiled, {tiled[2], 0, 1}, 0), shape);
  }
  return v.as(v.node, tensors);
}

}  // namespace

void add_decoder(Registry& r) {
  const Ops packed = {SW_OP_PACKED_MATMUL};
  const Ops cached = {SW_OP_CACHE_ATTENTION};
  r.cause("codes-reversed", "takes a byte's first code from its highest bits")
      .rival(packed, codes_reversed);
  r.cause("codes-signed", "reads the codes as signed numbers").rival(packed, codes_signed);
  r.cause("zero-point-assumed", "takes each zero point to be the middle of the codes' range")
      .rival(packed, middle_zero_points);
  r.cause("cache-length-ignored", "does not take each sample's own length of the cache")
      .rival(cached, whole_cache_used)
      .rival(cached, first_length_reused);
  r.cause("heads-interleaved",
          "gives a head of the cache to every G-th head of q, not to neighbouring ones")
      .rival(cached, heads_interleaved);
  r.cause("causal-mask-ignored").choice(cached, "causal", SW_CAUSAL_NONE);
}

}  // namespace samewise::conformance::rivals
