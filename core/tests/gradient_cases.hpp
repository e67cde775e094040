// The points at which each op's gradient is held against finite differences.
#pragma once

#include <functional>
#include <samewise/cpp/array.hpp>
#include <samewise/cpp/grad.hpp>

namespace samewise::testing {

// An input of that shape, with distinct numbers between `low` and `high` in a mixed order.
struct Spread {
  Shape shape;
  double low = -2;
  double high = 2;
  std::vector<double> numbers = {};  // If there are any, these instead.
};

struct GradientCase {
  sw_op op;
  std::vector<Spread> inputs;
  // From inputs of any one float type. Results that are no floats are ignored.
  std::function<Values(const Values&)> apply;
};

std::vector<GradientCase> gradient_cases();

}  // namespace samewise::testing
