// Elementwise ops that run as one step. The step takes a tile of each operand through one kernel
// after another, so what lies between them never leaves the first-level cache. Each term is held
// in its own type, so fusing changes no bit.
#pragma once

#include <array>
#include <cstring>

#include "kernels/kernels.hpp"
#include "kernels/walk.hpp"
#include "plan/plan.hpp"

namespace samewise::onednn {

struct Term {
  int id;
  sw_dtype dtype;
};
using Terms = std::vector<Term>;

class Chain {
 public:
  static constexpr size_t max_operands = Walk::max_tensors - 1;

  // Where a term's value comes from.
  struct Source {
    int64_t element_size;
    std::optional<View> view = {};      // It is read,
    std::optional<uint64_t> bits = {};  // or it is a literal,
    Kernel kernel = nullptr;            // or it is computed.
    std::array<int, 3> operands = {-1, -1, -1};

    bool operator==(const Source&) const = default;
  };

  Chain(Plan& plan, const Ints& shape) : plan_(plan), shape_(shape) {}

  const Ints& shape() const { return shape_; }

  // The view has the chain's shape.
  Term read(const View& view);
  // `value` is an element of that type, or a wider integer that holds one.
  template <class T>
  Term literal(sw_dtype dtype, T value) {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return add({.element_size = sdk::element_size(dtype), .bits = bits}, dtype);
  }
  // `value`, rounded to the type. An integer type saturates.
  Term number(sw_dtype dtype, double value);

  // Any elementwise op that has a kernel. `mode` is its enumerated attribute.
  Term apply(sw_op op, Terms operands, int64_t mode = 0);
  Term apply(FusedOp op, sw_dtype result, const Terms& operands) {
    return call(vector_kernels().fused(op), result, operands);
  }
  Term cast(Term x, sw_dtype to, int64_t rounding, int64_t overflow);
  // Rounds half to even; floats overflow to infinity, and integers wrap.
  Term cast(Term x, sw_dtype to);

  // The layout of the largest operand.
  Ints order() const;
  // Adds the step that computes the term.
  View write(Term result, const Ints& order, const std::string& name);
  View write(Term result, const std::string& name) { return write(result, order(), name); }

 private:
  Term add(const Source& source, sw_dtype dtype);
  Term call(Kernel kernel, sw_dtype dtype, const Terms& operands);
  // For f32 operands, a term with fewer or faster kernels, if there is one.
  std::optional<Term> fused_form(sw_op op, const Terms& operands);
  std::optional<Term> fused_gate(Term x, Term gate);
  Term convert(Term x, sw_dtype to);
  Term cast_to_float(Term x, sw_dtype to, bool saturates);
  Term clamp_to_integer(Term x, sw_dtype to);

  Plan& plan_;
  Ints shape_;
  std::vector<Source> sources_;
};

// The step that writes a chain's result to `out`.
Step chain_step(const std::shared_ptr<const Bytecode>& code, const View& out);

// `x` in another type, as by Chain::cast; `x` itself if it has that type.
View converted(Plan& plan, const View& x, sw_dtype to, const Ints& order);
View converted(Plan& plan, const View& x, sw_dtype to);
// `x`, dense in that order and in its working type.
View working_copy(Plan& plan, const View& x, const Ints& order);
// A view that repeats one value, as by Chain::number.
View filled(Plan& plan, sw_dtype dtype, const Ints& shape, double value);

}  // namespace samewise::onednn
