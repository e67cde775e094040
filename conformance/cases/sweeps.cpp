// Every value of a type through each unary op and cast, and tensors of over 2^31 elements.
#include <cstring>
#include <numeric>

#include "conformance/cases/op_cases.hpp"

namespace samewise::conformance {
namespace {

constexpr int64_t part_length = 1 << 22;

template <class Word>
void count_up(const Tensor& tensor, int64_t first) {
  auto* words = static_cast<Word*>(tensor.data());
  std::iota(words, words + tensor.count(), static_cast<Word>(first));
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

}  // namespace

void OpCases::add_sweep(const Attributes& attributes) const {
  const int width = bit_width(dtype);
  const Level level = width == 8 ? later : Level::exhaustive;
  if (level > list.top_level || dtype == SW_BOOL || (width > 16 && dtype != SW_F32)) return;
  const NodeSpec spec = with_variant({"", {}, attributes}, variant);
  const int64_t count = int64_t{1} << width;
  const std::string name = spec.name.empty() ? "" : spec.name + "/";
  const auto fill = [spec, width, count](Case& c, Random&, int64_t part) {
    const Tensor x = Tensor::empty(c.dtype, {std::min(count, part_length)});
    (width == 8    ? count_up<uint8_t>
     : width == 16 ? count_up<uint16_t>
                   : count_up<uint32_t>)(x, part * part_length);
    c.outputs = {c.add(c.op, {c.input(x)}, spec.attributes)};
    c.is_bulk = count > part_length;
  };
  list.sweeps.push_back({op_name(op) + "/" + dtype_name(dtype) + "/" + name + "every_value", op,
                         dtype, level, fill, std::max<int64_t>(1, count / part_length)});
}

// One op for each kind of indexing.
void add_huge_cases(CaseList& cases) {
  const Shape flat = {(int64_t{1} << 31) + 67};
  const Shape rows = {(1 << 15) + 1, 1 << 16};
  const auto add = [&](sw_op op, const Shape& shape, const Attributes& attributes) {
    OpCases{cases, op, SW_U8}.exhaustive().add_graph(
        "over_2_to_the_31", not_quick, [=](Case& c, Random&) {
          Refs operands = {c.input(huge_bytes(shape))};
          if (op == SW_OP_ADD) operands.push_back(operands[0]);
          if (op == SW_OP_GATHER)
            operands.push_back(c.input(Tensor::of({2}, Ints{shape[0] - 1, 1})));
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

}  // namespace samewise::conformance
