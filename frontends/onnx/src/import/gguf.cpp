// DequantizePacked: the block formats of GGUF files, except those that need a large codebook.
#include <cmath>

#include "import/families.hpp"
#include "import/packing.hpp"

namespace samewise::onnx {
namespace {

// Everything here is a matrix with one row for each block. Fields are f32, which holds each
// exactly.
struct Blocks {
  Value all;

  Value bytes(int64_t at, int64_t count) const { return slice(all, 1, at, count); }

  Value half(int64_t at) const {
    const Value bits = cast(regroup_bits(bytes(at, 2), 8, 16, 1), SW_U16);
    return cast(bitcast(bits, SW_F16), SW_F32);
  }

  Value single(int64_t at) const { return bitcast(regroup_bits(bytes(at, 4), 8, 32, 1), SW_F32); }

  Value signed_bytes(int64_t at, int64_t count) const {
    return cast(cast(bytes(at, count), SW_I8), SW_F32);
  }

  // Each `run` of bytes gives the lowest field of each byte, then the next field of each, and so
  // on.
  Value fields(int64_t at, int64_t count, int64_t bits, int64_t run) const {
    const int64_t rows = size_of(all, 0);
    const int64_t each = 8 / bits;
    const Value by_byte = reshape(regroup_bits(bytes(at, count), 8, bits, count * each),
                                  {rows, count / run, run, each});
    return cast(reshape(moveaxis(by_byte, 3, 2), {rows, count * each}), SW_F32);
  }

  // Each byte is a fraction of 256 in base 3. First come the leading digits of all bytes.
  Value ternary(int64_t at, int64_t count, int64_t digits) const {
    Values parts;
    for (int64_t power = 1; std::ssize(parts) < digits; power *= 3) {
      parts.push_back(cast(cast(bytes(at, count) * power, SW_I32) * 3 / 256, SW_F32));
    }
    return concat(parts, 1);
  }
};

// A few numbers for each block, each of which serves a run of its 256 elements.
Value by_sub_block(const Value& x) { return repeat(x, 256 / size_of(x, 1), 1); }

Value looked_up(const Reals& table, const Value& indices) {
  return gather(indices.graph().constant(vector_of(SW_F32, table)), cast(indices, SW_I32), 0);
}

Value nonlinear_4_bit(const Value& codes) {
  return looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                   codes);
}

// Twice the values of FLOAT4E2M1, so the scales that go with it are halved.
Value doubled_float_4(const Value& codes) {
  return looked_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Value mxfp4(const Blocks& b) {
  Reals scales(256);
  for (int code = 0; code < 256; ++code) scales[code] = std::ldexp(1, code - 128);
  return looked_up(scales, b.bytes(0, 1)) * doubled_float_4(b.fields(1, 16, 4, 16));
}

// Its scales are E4M3 without a sign, whose NaN counts as 0.
Value nvfp4(const Blocks& b) {
  Reals scales(256);
  for (int code = 0; code < 256; ++code) {
    const int exponent = code / 8 % 16;
    scales[code] = std::ldexp(code % 8 + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 11);
  }
  scales[127] = 0;
  return repeat(looked_up(scales, b.bytes(0, 4)), 16, 1) * doubled_float_4(b.fields(4, 32, 4, 8));
}

Value five_bits(const Blocks& b, int64_t at) {
  return b.fields(at + 4, 16, 4, 16) + b.fields(at, 4, 1, 1) * 16;
}

Value q2_k(const Blocks& b) {
  const Value both = b.fields(0, 16, 4, 16);
  return by_sub_block(b.half(80) * slice(both, 1, 0, 16)) * b.fields(16, 64, 2, 32) -
         by_sub_block(b.half(82) * slice(both, 1, 16, 16));
}

Value q3_k(const Blocks& b) {
  const Value scales = b.fields(96, 8, 4, 8) + b.fields(104, 4, 2, 4) * 16 - 32;
  return by_sub_block(b.half(108) * scales) *
         (b.fields(32, 64, 2, 32) + b.fields(0, 32, 1, 32) * 4 - 4);
}

// Twelve bytes hold eight scales and eight offsets of 6 bits each.
Value with_6_bit_scales(const Blocks& b, const Value& codes) {
  const auto six_bits = [&](int64_t which) {
    const Value own = b.bytes(4 + 4 * which, 4);
    const Value low = slice(b.fields(12, 4, 4, 4), 1, 4 * which, 4);
    const Value all = concat({cast(own & 63, SW_F32), low + cast(own / 64, SW_F32) * 16}, 1);
    return by_sub_block(b.half(2 * which) * all);
  };
  return six_bits(0) * codes - six_bits(1);
}

Value q6_k(const Blocks& b) {
  return by_sub_block(b.half(208) * b.signed_bytes(192, 16)) *
         (b.fields(0, 128, 4, 64) + b.fields(128, 64, 2, 32) * 16 - 32);
}

Value iq4_xs(const Blocks& b) {
  const Value scales = b.fields(4, 4, 4, 1) + b.fields(2, 2, 2, 1) * 16 - 32;
  return by_sub_block(b.half(0) * scales) * nonlinear_4_bit(b.fields(8, 128, 4, 16));
}

Value tq1_0(const Blocks& b) {
  return b.half(52) *
         (concat({b.ternary(0, 32, 5), b.ternary(32, 16, 5), b.ternary(48, 4, 4)}, 1) - 1);
}

struct BlockFormat {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Value (*decode)(const Blocks&);
};

constexpr BlockFormat block_formats[] = {
    {"gguf:q1_0", 128, 18,
     [](const Blocks& b) { return b.half(0) * (b.fields(2, 16, 1, 1) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](const Blocks& b) { return b.half(0) * (b.fields(2, 16, 2, 1) - 1); }},
    {"gguf:q4_0", 32, 18, [](const Blocks& b) { return b.half(0) * (b.fields(2, 16, 4, 16) - 8); }},
    {"gguf:q4_1", 32, 20,
     [](const Blocks& b) { return b.half(0) * b.fields(4, 16, 4, 16) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](const Blocks& b) { return b.half(0) * (five_bits(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](const Blocks& b) { return b.half(0) * five_bits(b, 4) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](const Blocks& b) { return b.half(0) * b.signed_bytes(2, 32); }},
    {"gguf:q8_1", 32, 36, [](const Blocks& b) { return b.half(0) * b.signed_bytes(4, 32); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144,
     [](const Blocks& b) { return with_6_bit_scales(b, b.fields(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](const Blocks& b) {
       return with_6_bit_scales(b, b.fields(48, 128, 4, 32) + b.fields(16, 32, 1, 32) * 16);
     }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](const Blocks& b) { return b.single(0) * b.signed_bytes(4, 256); }},
    {"gguf:iq4_nl", 32, 18,
     [](const Blocks& b) { return b.half(0) * nonlinear_4_bit(b.fields(2, 16, 4, 16)); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66,
     [](const Blocks& b) { return b.half(64) * (b.fields(0, 64, 2, 32) - 1); }},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

Values lower_dequantize_packed(Call& call) {
  const std::string name = call.text("format");
  const BlockFormat* format = std::ranges::find(block_formats, name, &BlockFormat::name);
  if (format == std::end(block_formats)) unsupported("the format \"{}\" is not supported", name);
  const Shape shape = call.ints("shape");
  const int64_t blocks = checked_bytes(SW_U8, shape) / format->elements;
  if (shape.empty() || shape.back() % format->elements != 0) {
    invalid("the shape {} does not end in whole blocks of {}", list_text(shape), format->elements);
  }
  const Value x = with_shape(call.operand(0), {checked_mul(blocks, format->bytes)}, "the input");
  if (x.dtype() != SW_U8) invalid("the input must be u8, not {}", dtype_name(x.dtype()));
  const Value y = format->decode({reshape(x, {blocks, format->bytes})});
  return {cast(reshape(y, shape), call.dtype("output_dtype"))};
}

}  // namespace

Lowerings gguf_lowerings() { return {{"DequantizePacked", lower_dequantize_packed}}; }

}  // namespace samewise::onnx
