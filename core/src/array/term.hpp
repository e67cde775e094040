// Values of a graph that is being built, and the basic functions on them. Decompositions, gradients
// and the array library are all written in these. Shapes broadcast as in NumPy, and a negative axis
// counts from the end.
#pragma once

#include "ops/op.hpp"

namespace samewise::core {

struct Value;

// A value of the graph that an Expansion builds.
class Term {
 public:
  Term(Expansion& expansion, const Value& value) : expansion_(&expansion), value_(&value) {}

  Expansion& expansion() const { return *expansion_; }
  const Value& value() const { return *value_; }
  const Type& type() const;
  sw_dtype dtype() const { return type().dtype; }
  const Ints& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }

  // One number, in this term's type and shape.
  Term filled(double number) const;
  // f32 for a 16-bit float; else the term itself.
  Term widened() const;

 private:
  Expansion* expansion_;
  const Value* value_;
};

using Terms = std::vector<Term>;

// An error that no node's check gave, so it does not yet say which function was called.
struct CallError : Error {
  using Error::Error;
};

template <class... Pieces>
[[noreturn, gnu::cold]] void refuse(const Pieces&... pieces) {
  throw CallError(SW_INVALID_ARGUMENT, join(pieces...));
}

// Unlike is_float, with the 8-bit floats.
inline bool is_floating(sw_dtype dtype) { return is_float(dtype) || is_float8(dtype); }

int64_t resolve_axis(int64_t axis, int64_t rank);
// The axes from `first` to below `rank`, without `but`.
Ints axes_from(int64_t first, int64_t rank, int64_t but = -1);
// How many elements a reduction over `axes` takes together.
double count_along(const Ints& shape, const Ints& axes);
Ints broadcast_shapes(const Ints& a, const Ints& b);
Terms broadcast_all(Terms terms);

Term elementwise(sw_op op, Terms operands, std::vector<Attribute> attributes = {});
inline Term apply(sw_op op, const Term& x) { return elementwise(op, {x}); }
inline Term apply(sw_op op, const Term& a, const Term& b) { return elementwise(op, {a, b}); }
inline Term operator+(const Term& a, const Term& b) { return apply(SW_OP_ADD, a, b); }
inline Term operator-(const Term& a, const Term& b) { return apply(SW_OP_SUB, a, b); }
inline Term operator*(const Term& a, const Term& b) { return apply(SW_OP_MUL, a, b); }
Term operator/(const Term& a, const Term& b);
inline Term operator-(const Term& x) { return apply(SW_OP_NEG, x); }
inline Term operator-(double a, const Term& b) { return b.filled(a) - b; }
inline Term operator+(const Term& a, double b) { return a + a.filled(b); }
inline Term operator*(const Term& a, double b) { return a * a.filled(b); }
inline Term operator/(const Term& a, double b) { return a / a.filled(b); }

Term compare(const Term& a, int64_t comparison, const Term& b);
Term compare(const Term& a, int64_t comparison, double b);
Term select(const Term& condition, const Term& a, const Term& b);
// In place of a 0, a float to an integer truncates and saturates, an integer wraps, and a float
// overflows to infinity.
Term cast(const Term& x, sw_dtype to, int64_t rounding = 0, int64_t overflow = 0);
// One size may be -1, and is then inferred.
Term reshape(const Term& x, Ints shape);
Term broadcast(const Term& x, const Ints& shape);
Term slice(const Term& x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
Term transpose(const Term& x, Ints permutation);
Term swap_axes(const Term& x, int64_t first, int64_t second);
// Of each matrix in a batch.
inline Term matrix_transpose(const Term& x) { return swap_axes(x, -1, -2); }
Term gather(const Term& x, int64_t axis, const Term& indices, int64_t out_of_range = SW_INDEX_FILL,
            int64_t batch_dims = 0);
// As NumPy's. 8-bit integers give i32, and may have their two zero points.
Term matmul(const Term& a, const Term& b, const Terms& zero_points = {});
// The axes are from 0, and in rising order.
Term reduce(const Term& x, int64_t reduction, const Ints& axes);
// Reduces, and spreads the result over the shape of x again.
Term spread(const Term& x, int64_t reduction, const Ints& axes);
// Repeats x over the `axes` of `shape` that it lacks.
Term unreduce(const Term& x, const Ints& axes, const Ints& shape);

}  // namespace samewise::core
