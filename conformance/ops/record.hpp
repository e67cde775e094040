// One record for each op: all that the suite knows of it beyond core's record.
#pragma once

#include "conformance/judge/bounds.hpp"

namespace samewise::conformance {

// It is called for each of the op's types.
struct OpCases;
using AddCases = std::function<void(const OpCases&)>;

enum class Property : uint32_t {
  ordinary = 0,
  jumps = 1,             // A small change of a float operand can change the result by much.
  rounds = 2,            // It is exact, but rounds its result.
  reads_zero_sign = 4,   // -0 and +0 can give results that are far apart.
  reads_bits = 8,        // It shows an operand's bits, even those of a NaN.
  random = 16,           // It draws random numbers, from other bits in each type.
  only_converts = 32,    // It rounds to another type, so a sum before it absorbs nothing after it.
  divides = 64,          // x86 traps on some integer operands.
  picks_elements = 128,  // It takes some of its operand's elements, as a term of a formula may.
  changes_strides = 256  // As a view, its result need not be dense.
};
constexpr Property operator|(Property a, Property b) {
  return static_cast<Property>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

// Whether an infinite result on these finite operands is the true value, as that of 1 / 0 is.
// Otherwise it is an overflow.
using PoleTest = bool (*)(const Tensors& operands);
inline bool may_overflow(const Tensors&) { return false; }
inline bool no_overflow(const Tensors&) { return true; }
template <size_t Operand>
bool pole_at_zero(const Tensors& operands) {
  return std::ranges::count(numbers_of(operands[Operand]), 0.0) > 0;
}

// For each element of a node's result, whether ONNX leaves it undefined. Empty means none.
using Mask = std::vector<bool>;
struct EvaluatedNode;  // See onnx_open.hpp.

// What ONNX leaves open, and Samewise pins. It applies to each node that an ONNX op is imported as.
struct OpenInOnnx {
  Mask (*undefined)(const EvaluatedNode&) = nullptr;
  // Widens the bands where the case's ONNX model allows a second answer, and says whether it did.
  bool (*widen)(const Case&, Expected& result) = nullptr;
  // A runner's outputs in our order, where the case's ONNX model allows any.
  Tensors (*reorder)(const Case&, const Node&, const Expectation&, const Tensors&) = nullptr;
  bool is_approximate = false;  // It is exact here, but has the tolerance of ONNX's tests.
  bool has_function = false;    // It is a sum here, but has the absolute tolerance of a function.
  bool is_recurrence = false;   // It is many steps, for which a runner may have any formula.
};
constexpr OpenInOnnx nothing_open;
constexpr OpenInOnnx open_at(Mask (*undefined)(const EvaluatedNode&)) { return {undefined}; }

struct OpRecord {
  // No field has a default, so that a new op cannot take a wrong one.
  OpRecord(sw_op id, AddCases cases, Bound rule, Property flags, PoleTest poles, OpenInOnnx open)
      : op(id),
        add_cases(std::move(cases)),
        bound(std::move(rule)),
        properties(flags),
        is_at_pole(poles),
        onnx(open) {}
  // Without this, the compiler's error quotes the family's whole table and names no record.
  template <class... Fields>
    requires(sizeof...(Fields) < 5)
  OpRecord(sw_op, const Fields&...) = delete;  // Give: id, cases, bound, properties, poles, ONNX.

  // Whether it has any of these.
  bool has(Property any) const {
    return (static_cast<uint32_t>(properties) & static_cast<uint32_t>(any)) != 0;
  }

  sw_op op;
  AddCases add_cases;
  Bound bound;
  Property properties;
  PoleTest is_at_pole;
  OpenInOnnx onnx;
};

// The records of one file. The order of all cases, on which shards' digests depend, is theirs.
struct OpFamily {
  std::vector<OpRecord> records;
  bool is_listed_by_type = false;  // All its f32 cases come first, and so on.
};

OpFamily arithmetic_family();
OpFamily function_family();
OpFamily conversion_family();
OpFamily movement_family();
OpFamily reduction_family();
OpFamily contraction_family();
OpFamily window_family();
OpFamily normalisation_family();
OpFamily decoder_family();
OpFamily random_family();
OpFamily recurrent_family();
OpFamily control_family();

// Throws, and says what to add where, unless each op of core's table has one complete record.
void check_records(const std::vector<OpFamily>& families);
// The first call of either checks the records.
const std::vector<OpFamily>& op_families();
const OpRecord& record_of(sw_op op);

}  // namespace samewise::conformance
