// What the steps of a random graph are written with. A step need not be valid: core refuses it,
// and another is drawn.
#pragma once

#include <samewise/samewise.hpp>

#include "conformance/cases/case_builder.hpp"

namespace samewise::conformance {

struct Drawing : CaseBuilder {
  bool is_exact = false;
  int depth = 0;     // Of the body that is being traced.
  Values pool = {};  // What a step may read.

  // Mostly small, and now and then 0, 1 or longer than a vector.
  int64_t size();
  Shape shape(int64_t rank);
  // For each of `count` axes.
  Ints numbers(int64_t count, int64_t low, int64_t high);
  int64_t axis_of(const Value& x) { return random.between(0, std::max<int64_t>(x.rank() - 1, 0)); }

  // A constant, or an input with any strides.
  Value source(const Tensor& tensor);
  Value source(sw_dtype type, const Shape& sizes);
  Value indices(const Shape& sizes, int64_t low, int64_t high, sw_dtype type = SW_I64);
  // Of the pool, and most often a late one.
  Value any();
  // The same, in a type that the op takes and with a rank in that range.
  Value main_operand(sw_op op, int64_t least_rank = 0, int64_t most_rank = 5);
  // Of the pool if it has such a value, or else new.
  Value operand(sw_dtype type, const Shape& sizes);
  Value like(const Value& x) { return operand(x.dtype(), x.shape()); }

  // Draws the enumerated attributes that are not given.
  Values add(sw_op op, const Values& operands, const Attributes& given = {});
  // Adds one valid step, and puts its results in the pool.
  void step();
};

// Each gives the results of one op of its family.
Values draw_elementwise(Drawing& d);
Values draw_chain(Drawing& d);
Values draw_view(Drawing& d);
Values draw_movement(Drawing& d);
Values draw_reduction(Drawing& d);
Values draw_product(Drawing& d);
Values draw_windows(Drawing& d);
Values draw_norm(Drawing& d);
Values draw_rare(Drawing& d);
Values draw_control(Drawing& d);
Values draw_gradient(Drawing& d);

}  // namespace samewise::conformance
