// What the steps of a random graph are written with. A step need not be valid: core refuses it,
// and another is drawn.
#pragma once

#include <samewise/samewise.hpp>

#include "conformance/cases/case_builder.hpp"

namespace samewise::conformance {

struct RandomBuilder : CaseBuilder {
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
Values draw_elementwise(RandomBuilder& d);
Values draw_chain(RandomBuilder& d);
Values draw_view(RandomBuilder& d);
Values draw_movement(RandomBuilder& d);
Values draw_reduction(RandomBuilder& d);
Values draw_product(RandomBuilder& d);
Values draw_windows(RandomBuilder& d);
Values draw_norm(RandomBuilder& d);
Values draw_rare(RandomBuilder& d);
Values draw_control(RandomBuilder& d);
Values draw_gradient(RandomBuilder& d);
// The families above know the first op set. This one draws the ops of later ones.
Values draw_later_op(RandomBuilder& d);

// A node with the attributes and shapes of one of the suite's cases of that op.
Values draw_like_sample(RandomBuilder& d, sw_op op);

}  // namespace samewise::conformance
