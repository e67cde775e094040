#include <numbers>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

// `words_each` leaves room in the offset for the words that one element takes.
void check_draw(const Call& call, size_t key, const Type& drawn, int64_t words_each) {
  call.need_type(key, "key", {SW_U32, {2}});
  call.need_type(key + 1, "counter", {SW_U32, {4}});
  drawn.check();
  checked_mul(checked_add(call.at_least("offset", 0), drawn.count()), words_each);
}

Types check_distribution(const Call& call) {
  const bool gives_bits = call.find("type") == nullptr;
  const Type result{gives_bits ? sw_dtype{SW_U32} : call.dtype("type"), call.ints("shape")};
  check_draw(call, 0, result, gives_bits ? 1 : 4);
  return {result};
}

Types check_dropout(const Call& call) {
  const Type& x = call.operands[0];
  check_draw(call, 1, x, 4);
  const double rate = call.real("rate");
  if (!(rate >= 0 && rate < 1)) invalid("\"rate\" is ", rate, ", but must be in [0, 1)");
  return {x, {SW_BOOL, x.shape}};
}

// `count` numbers of `uniform`, as a vector. The key and counter are the last two operands.
Term draw_uniform(Expansion& e, sw_dtype dtype, int64_t count, int64_t offset) {
  const int64_t words_each = dtype == SW_F64 ? 2 : 1;
  const Term words =
      e.add(SW_OP_RANDOM_BITS, {e.operand(e.operand_count() - 2), e.operand(e.operand_count() - 1)},
            {{"shape", Ints{count * words_each}}, {"offset", offset * words_each}});
  const auto top = [&](const Term& word, int bits, sw_dtype as) {
    return cast(apply(SW_OP_SHIFT_RIGHT, word, word.filled(32 - bits)), as);
  };
  if (dtype == SW_F64) {
    return top(slice(words, 0, 0, count, 2), 32, SW_F64) * 0x1p-32 +
           top(slice(words, 0, count > 0 ? 1 : 0, count, 2), 21, SW_F64) * 0x1p-53;
  }
  const int bits = dtype == SW_F32 ? 24 : dtype == SW_F16 ? 11 : 8;
  return cast(top(words, bits, SW_F32) * (1.0 / (1 << bits)), dtype);
}

Terms expand_uniform(Expansion& e) {
  const Type result{e.dtype("type"), e.ints("shape")};
  return {
      reshape(draw_uniform(e, result.dtype, result.count(), e.integer("offset")), result.shape)};
}

Terms expand_normal(Expansion& e) {
  const Type result{e.dtype("type"), e.ints("shape")};
  const int64_t count = result.count();
  const Term pairs =
      draw_uniform(e, result.dtype == SW_F64 ? SW_F64 : SW_F32, 2 * count, 2 * e.integer("offset"));
  const Term u = slice(pairs, 0, 0, count, 2);
  const Term v = slice(pairs, 0, count > 0 ? 1 : 0, count, 2);
  const Term radius = apply(SW_OP_SQRT, apply(SW_OP_LOG, u.filled(1) - u) * -2.0);
  const Term y = radius * apply(SW_OP_COS, v * (2 * std::numbers::pi));
  return {reshape(cast(y, result.dtype), result.shape)};
}

Terms expand_dropout(Expansion& e) {
  const Term x = e.operand(0);
  const double rate = e.real("rate");
  const Term u = reshape(draw_uniform(e, SW_F32, x.type().count(), e.integer("offset")), x.shape());
  const Term keep = compare(u, SW_COMPARE_GE, rate);
  return {select(keep, x * (1 / (1 - rate)), x.filled(0)), keep};
}

void dropout_gradient(Backward& b) {
  b.give(0, only_where(b.result(1), b.seed() * (1 / (1 - b.real("rate")))));
}

// An offset reaches only a run of the draws, so only the first axis passes.
AxisFlow draw_axes(const AxisQuery& q) {
  return only_if(q.axis == 0, {{SW_NO_AXIS, SW_NO_AXIS}, {0}, SW_AXIS_KEPT, "shape", "offset"});
}

AxisFlow dropout_axes(const AxisQuery& q) {
  AxisFlow flow = q.first_to(0);
  flow.offset_attribute = "offset";
  return only_if(q.axis == 0, flow);
}

}  // namespace

OpDefs random_ops() {
  const AttributeDef shape = shape_attribute();
  const AttributeDef offset = int_attribute(
      "offset", "Elements of the sequence to skip, so that a split batch draws the same numbers.");
  const AttributeDef type = type_attribute("type", "The result's type.", floats());
  // The typed operand lies past the end: the table's types are the result's.
  constexpr size_t none = 2;
  const Axes drawn_apart{no_axis_passes, draw_axes};
  return {
      {.id = {SW_OP_RANDOM_BITS, "random_bits", Since{1}},
       .signature = {"(key: u32[2], counter: u32[4]) -> u32", 2},
       .meaning = "With j = offset + the element's row-major index, word j % 4 of Philox 4x32-10 "
                  "at counter + j / 4. The counter is one 128-bit number, low word first.",
       .dtypes = {SW_U32},
       .attributes = {shape, offset},
       .accuracy = exact,
       .check = check_distribution,
       .kind = primitive,
       .gradient = no_gradient,
       .axes = drawn_apart},
      {.id = {SW_OP_UNIFORM, "uniform", Since{1}},
       .signature = {"(key: u32[2], counter: u32[4]) -> y", 2},
       .meaning = "In [0, 1): element j is the top p bits of word j of `random_bits`, over 2^p. p "
                  "is 24 for f32, 11 for f16 and 8 for bf16. f64 takes 53 bits from words 2j "
                  "(the high ones) and 2j + 1.",
       .dtypes = floats(),
       .typed_operand = none,
       .attributes = {type, shape, offset},
       .accuracy = exact,
       .check = check_distribution,
       .kind = composite(expand_uniform),
       .gradient = no_gradient,
       .axes = drawn_apart},
      {.id = {SW_OP_NORMAL, "normal", Since{1}},
       .signature = {"(key: u32[2], counter: u32[4]) -> y", 2},
       .meaning = "Element j is sqrt(-2 log(1 - u)) * cos(2 pi v), where u and v are elements 2j "
                  "and 2j + 1 of `uniform` in f32, or in f64 for f64.",
       .dtypes = floats(),
       .typed_operand = none,
       .attributes = {type, shape, offset},
       // The angle is off by up to 2 pi EPS, and the radius is at most 8.6.
       .accuracy = Accuracy{.level = SW_ACCURACY_ULP, .ulps = 14, .constant_floor = 54},
       .check = check_distribution,
       .kind = composite(expand_normal),
       .gradient = no_gradient,
       .axes = drawn_apart},
      {.id = {SW_OP_DROPOUT, "dropout", Since{1}},
       .signature = {"(x, key: u32[2], counter: u32[4]) -> (y, kept: bool)", 3},
       .meaning = "An element is kept if its f32 `uniform` is at least the rate, rounded to f32. "
                  "y is then x times 1 / (1 - rate), which is computed in f64 and rounded to the "
                  "type of x. Elsewhere y is 0, even for a NaN.",
       .dtypes = floats(),
       .attributes = {float_attribute("rate", "The share to drop, in [0, 1)."), offset},
       .accuracy = exact,
       .check = check_dropout,
       .kind = composite(expand_dropout),
       .gradient = dropout_gradient,
       .axes = dropout_axes},
  };
}

}  // namespace samewise::core
