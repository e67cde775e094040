// The loop of an elementwise op: load a block of each operand, compute, store.
#pragma once

#include <algorithm>
#include <array>

#include "call.hpp"

namespace samewise::reference {

// compute(count, a, b, c) leaves its results in `a`.
template <class Number>
void for_each_block(const Call& call,
                    Callback<int64_t, Number*, const Number*, const Number*> compute) {
  constexpr int64_t block = 256;
  const Elements<Number> y(call.out());
  call.split(sdk::element_count(call.out()), 1, [&](int64_t begin, int64_t end, int64_t) {
    std::array<std::array<Number, block>, 3> operands;
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      for (size_t i = 0; i < call.inputs().size(); ++i) {
        Elements<Number>(call.in(i)).load_run(first, count, operands[i].data());
      }
      compute(count, operands[0].data(), operands[1].data(), operands[2].data());
      y.store_run(first, count, operands[0].data());
    }
  });
}

// y = formula(operands...), for one, two or three operands.
template <class Number, class Formula>
void map(const Call& call, const Formula& formula) {
  for_each_block<Number>(call, [&](int64_t count, Number* a, const Number* b, const Number* c) {
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::is_invocable_v<Formula, Number>) {
        a[i] = formula(a[i]);
      } else if constexpr (std::is_invocable_v<Formula, Number, Number>) {
        a[i] = formula(a[i], b[i]);
      } else {
        a[i] = formula(a[i], b[i], c[i]);
      }
    }
  });
}

// For an exact op. A sum, product, quotient or root of f32 or narrower floats that is rounded to
// double, and then to their type, has the bits of the IEEE operation in that type: a double has
// more than twice their digits, plus two.
template <class Formula>
void map_exactly(const Call& call, const Formula& formula) {
  with_exact_number(call.in().dtype, [&]<class Number>(Number) { map<Number>(call, formula); });
}

}  // namespace samewise::reference
