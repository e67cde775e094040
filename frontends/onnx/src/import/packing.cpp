#include "import/packing.hpp"

#include <bit>

#include "import/families.hpp"

namespace samewise::onnx {
namespace {

// How Pack and Unpack store codes: a group of them is one number of `width` bits, in their radix.
struct CodeGroups {
  int64_t radix = 0;
  Ints powers = {};  // One for each code of a group.
  int64_t width = 0;

  explicit CodeGroups(Call& call) {
    if (call.has("bits") == call.has("radix") || call.has("radix") != call.has("group_size")) {
      invalid("give either \"bits\", or \"radix\" and \"group_size\"");
    }
    const int64_t bits = call.integer("bits", 1);
    if (bits < 1 || bits > 8) invalid("\"bits\" is {}, not 1 to 8", bits);
    radix = call.integer("radix", int64_t{1} << bits);
    if (radix < 2 || radix > 256) invalid("\"radix\" is {}, not 2 to 256", radix);
    const int64_t size = call.has("radix") ? call.positive_integer("group_size") : 1;
    int64_t limit = 1;
    for (int64_t i = 0; i < size; ++i) {
      if (limit > INT64_MAX / radix) invalid("{} codes of radix {} exceed 63 bits", size, radix);
      powers.push_back(std::exchange(limit, limit * radix));
    }
    width = std::bit_width(static_cast<uint64_t>(limit - 1));
  }

  int64_t size() const { return std::ssize(powers); }
  int64_t groups_for(int64_t codes) const { return count_steps(0, codes, size()); }
  int64_t words_for(int64_t codes, int64_t word_bits) const {
    return count_steps(0, checked_mul(groups_for(codes), width), word_bits);
  }
};

int64_t word_bits_of(sw_dtype dtype) {
  if (dtype != SW_U8 && dtype != SW_U32) invalid("words are u8 or u32, not {}", dtype_name(dtype));
  return 8 * element_size(dtype);
}

Shape with_last_sizes(const Value& x, int64_t replaced, const Shape& sizes) {
  return joined(sizes_of(x, 0, x.rank() - replaced), sizes);
}

Values lower_pack(Call& call) {
  const CodeGroups layout(call);
  const int64_t axis = call.integer("axis");
  const sw_dtype dtype = call.dtype("output_type");
  Value x = moveaxis(call.operand(0), axis, -1);
  if (x.dtype() != SW_U8) invalid("codes are u8, not {}", dtype_name(x.dtype()));
  const int64_t codes = size_of(x, -1);
  if (layout.size() > 1) {
    const int64_t groups = layout.groups_for(codes);
    const Value digits = reshape(fit_axis(x, -1, checked_mul(groups, layout.size())),
                                 with_last_sizes(x, 1, {groups, layout.size()}));
    x = sum(cast(digits, SW_I64) * integer_list(call.graph(), layout.powers), {-1});
  }
  const int64_t bits = word_bits_of(dtype);
  const Value words = regroup_bits(x, layout.width, bits, layout.words_for(codes, bits));
  return {moveaxis(cast(words, dtype), -1, axis)};
}

Values lower_unpack(Call& call) {
  const CodeGroups layout(call);
  const int64_t axis = call.integer("axis");
  const Value words = moveaxis(call.operand(0), axis, -1);
  const int64_t bits = word_bits_of(words.dtype());
  const int64_t codes = call.known_integer(1);
  if (codes < 0) invalid("the count is {}", codes);
  if (layout.words_for(codes, bits) != size_of(words, -1)) {
    invalid("{} codes take {} words, but there are {}", codes, layout.words_for(codes, bits),
            size_of(words, -1));
  }
  const int64_t groups = layout.groups_for(codes);
  Value y = regroup_bits(words, bits, layout.width, groups);
  if (layout.size() > 1) {
    const Value digits =
        expand_dims(cast(y, SW_I64), -1) / integer_list(call.graph(), layout.powers) % layout.radix;
    y = reshape(digits, with_last_sizes(y, 1, {checked_mul(groups, layout.size())}));
  }
  return {moveaxis(fit_axis(cast(y, SW_U8), -1, codes), -1, axis)};
}

}  // namespace

Value regroup_bits(const Value& given, int64_t from, int64_t to, int64_t count) {
  const int64_t widest = std::max(from, to);
  const sw_dtype dtype = widest <= 8 ? SW_U8 : widest <= 32 ? SW_U32 : SW_U64;
  const Graph& graph = given.graph();
  const Value x = cast(given, dtype);
  const uint64_t mask = (uint64_t{1} << to) - 1;
  if (count == 0) return slice(x, -1, 0, 0);
  if (from % to == 0) {
    // From a constant, since core does not fold `iota`, and would unpack a weight in every run.
    const Value shifts = cast(integer_list(graph, axis_range(0, from / to)), dtype) * to;
    const Value parts = shift_right(expand_dims(x, -1), shifts) & mask;
    return fit_axis(reshape(parts, with_last_sizes(parts, 2, {size_of(x, -1) * (from / to)})), -1,
                    count);
  }
  // A number starts inside one element, and takes the low bits of the next ones.
  const Value start = positions(graph, count) * to;
  const Value first = start / from;
  const Value skipped = start % from;
  Value y = shift_right(gather(x, first, -1), cast(skipped, dtype));
  for (int64_t next = 1; next * from < to + from - 1; ++next) {
    y = y |
        shift_left(gather(x, first + next, -1, SW_INDEX_FILL), cast(next * from - skipped, dtype));
  }
  return y & mask;
}

OffsetCodes offset_codes(const Call& call, size_t operand) {
  const Weight* weight = call.packed(operand);
  if (weight == nullptr) {
    const Value given = call.operand(operand);
    if (given.dtype() == SW_I8) return {bitcast(given, SW_U8) ^ 128, 8, 128};
    return {given, 8, 0};
  }
  const int64_t bits = packed_bits(*weight);
  const int64_t offset = weight->foreign_type.starts_with('U') ? 0 : int64_t{1} << (bits - 1);
  const Value bytes = call.graph().constant(weight->constant);
  const Value codes =
      reshape(regroup_bits(bytes, 8, bits, element_count(weight->shape)), weight->shape);
  return {offset == 0 ? codes : codes ^ offset, bits, offset};
}

Value unpacked_operand(const Call& call, size_t operand) {
  if (call.packed(operand) == nullptr) return call.operand(operand);
  const OffsetCodes codes = offset_codes(call, operand);
  return codes.offset == 0 ? codes.values : cast(codes.values, SW_I8) - codes.offset;
}

Lowerings packing_lowerings() { return {{"Pack", lower_pack}, {"Unpack", lower_unpack, {1}}}; }

}  // namespace samewise::onnx
