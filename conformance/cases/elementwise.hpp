// The cases of an elementwise op whose operands share one type. They follow from core's record, so
// most ops need no option.
#pragma once

#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {

struct ElementwiseCases;

struct ElementwiseOptions {
  enum Operands { alike, condition_first, divisor_second, shift_count_second };
  using Hook = void (*)(const ElementwiseCases&);

  Operands operands = alike;
  Generator domain = {};       // Of the first operand, if that is not every number.
  Attributes attributes = {};  // Those that have no list of choices.
  bool picks = false;          // It gives one of its operands, so it may drop a NaN.
  Hook first_cases = nullptr;  // These come before the common cases of special values,
  Hook more_cases = nullptr;   // these after them,
  Hook broadcasts = nullptr;   // and these in place of the common broadcasts.
};
AddCases elementwise_cases(const ElementwiseOptions& options = {});

struct ElementwiseCases : OpCases {
  const ElementwiseOptions& options;
  bool has_quick_broadcasts;
  size_t arity = info().min_operands;
  size_t first_value = options.operands == ElementwiseOptions::condition_first ? 1 : 0;
  bool shifts = options.operands == ElementwiseOptions::shift_count_second;

  NodeSpec spec(std::string name, const Shape& shape) const;
  // Random values, mostly inside the op's domain.
  Data typical() const;
  // Typical values, with special ones among them.
  Data mixed() const;

  // Each of the values; for several operands, against each other and against ordinary values.
  void add_values(const std::string& name, const ValueList& values, bool is_quick = true) const;
  // Each left value with each right one.
  void add_pairs(const std::string& name, const ValueList& left, const ValueList& right,
                 bool is_quick = true) const;
};

// An operand of 255 elements that is one number, broadcast.
inline OperandSpec scalar_operand(double x) { return {{255}, repeating({x}), 0, Shape{}}; }
// Shift counts near the type's width, and past it.
ValueList wide_counts(sw_dtype dtype);

}  // namespace samewise::conformance
