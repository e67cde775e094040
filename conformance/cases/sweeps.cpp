// Every value of a type through each unary op and cast, and tensors of over 2^31 elements.
#include <cstring>
#include <numeric>

#include "conformance/cases/catalogue.hpp"

namespace samewise::conformance {
namespace {

constexpr int64_t part_length = 1 << 22;

template <class Word>
void count_up(const Tensor& tensor, int64_t first) {
  auto* words = static_cast<Word*>(tensor.data());
  std::iota(words, words + tensor.count(), static_cast<Word>(first));
}

void add_sweep(Catalogue& catalogue, sw_op op, sw_dtype dtype, const Form& form) {
  const int width = bit_width(dtype);
  const int64_t count = int64_t{1} << width;
  const Level level = width == 8 && op != SW_OP_CAST ? Level::full : Level::exhaustive;
  if (!catalogue.wants(level) || !is_valid(op, dtype, form)) return;
  const std::string name = form.name.empty() ? "" : form.name + "/";
  const auto fill = [=](Case& c, Random&, int64_t part) {
    const Tensor x = Tensor::empty(dtype, {std::min(count, part_length)});
    (width == 8    ? count_up<uint8_t>
     : width == 16 ? count_up<uint16_t>
                   : count_up<uint32_t>)(x, part * part_length);
    c.outputs = {c.add(op, {c.input(x)}, form.attributes)};
    c.is_bulk = count > part_length;
  };
  catalogue.add({op_name(op) + "/" + dtype_name(dtype) + "/" + name + "every_value", op, dtype,
                 level, fill, std::max<int64_t>(1, count / part_length)});
}

void add_unary_sweeps(Catalogue& catalogue, sw_op op) {
  for (const sw_dtype dtype : dtypes_of(op)) {
    if (dtype == SW_BOOL || (bit_width(dtype) > 16 && dtype != SW_F32)) continue;
    for (const Variant& variant : variants_of(op)) {
      Form form = varied({"", {{{1}}}}, variant);
      if (op == SW_OP_LEAKY_RELU) form.attributes.emplace_back("alpha", 0.3);
      // From f32, only the cast that a frontend writes by default is worth minutes.
      if (op == SW_OP_CAST && dtype == SW_F32) {
        const Node cast{op, {}, form.attributes};
        const bool is_usual = is_integer(cast.integer("to"))
                                  ? cast.integer("rounding") == SW_ROUND_TOWARD_ZERO
                                  : cast.integer("overflow") == SW_OVERFLOW_INFINITY;
        if (!is_usual) continue;
      }
      add_sweep(catalogue, op, dtype, form);
    }
  }
}

// Its period is a prime, so an offset that wraps at 2^31 or 2^32 reads another value.
Tensor huge_bytes(const Shape& shape) {
  Tensor x = Tensor::empty(SW_U8, shape);
  const std::span<uint8_t> bytes = x.elements<uint8_t>();
  size_t filled = 251;
  std::iota(bytes.begin(), bytes.begin() + 251, uint8_t{1});
  for (; filled < bytes.size(); filled *= 2) {
    std::memcpy(&bytes[filled], bytes.data(), std::min(filled, bytes.size() - filled));
  }
  bytes.back() = 255;
  return x;
}

void add_huge(Catalogue& catalogue) {
  const Shape flat = {(int64_t{1} << 31) + 67};
  const Shape rows = {(1 << 15) + 1, 1 << 16};
  const auto add = [&](sw_op op, const Shape& shape, const Attributes& attributes) {
    catalogue.add(op, SW_U8, "over_2_to_the_31", Level::exhaustive, [=](Case& c, Random&) {
      Refs operands = {c.input(huge_bytes(shape))};
      if (op == SW_OP_ADD) operands.push_back(operands[0]);
      if (op == SW_OP_GATHER) operands.push_back(c.input(Tensor::of({2}, Ints{shape[0] - 1, 1})));
      c.outputs = {c.add(op, operands, attributes)};
      c.is_bulk = true;
    });
  };
  add(SW_OP_NOT, flat, {});
  add(SW_OP_ADD, flat, {});
  add(SW_OP_REDUCE, rows,
      {{"reduction", SW_REDUCE_MAX}, {"axes", Ints{1}}, {"result_type", SW_U8}});
  add(SW_OP_GATHER, rows, {{"axis", 0}, {"batch_dims", 0}, {"out_of_range", SW_INDEX_CLAMP}});
  add(SW_OP_SLICE, flat, {{"starts", Ints{flat[0] - 40}}, {"sizes", Ints{40}}, {"steps", Ints{1}}});
}

}  // namespace

void add_sweep_cases(Catalogue& catalogue) {
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    const bool is_unary = std::string_view(info->signature).starts_with("(x) ->");
    if ((info->traits & SW_TRAIT_ELEMENTWISE) != 0 && is_unary && info->op != SW_OP_BITCAST &&
        catalogue.wants(info->op == SW_OP_CAST ? Level::exhaustive : Level::full)) {
      add_unary_sweeps(catalogue, info->op);
    }
  }
  add_huge(catalogue);
}

}  // namespace samewise::conformance
