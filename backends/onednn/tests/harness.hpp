// Runs graphs on the plugin through a host that notes what the plugin does.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <samewise/samewise.hpp>

namespace samewise::testing {

using Names = std::vector<std::string>;
using Numbers = std::vector<double>;

// What the plugin has done since the last compile began.
struct Notes {
  Names steps;            // Without the names of oneDNN's implementations.
  Names implementations;  // Those names.
  int packings = 0;
  int restarts = 0;
  int64_t buffer_bytes = 0;
};
const Notes& notes();
int constants_held();
// The instruction set of the plugin's own kernels.
std::string kernel_target();
// Has each node offered to the plugin with this op in place of its own, or with its own for 0.
void offer_as(sw_op op);

const Context& context();
// The device has the option products=own, or products=library if ONEDNN_TESTS_LIBRARY is set.
bool has_own_products();
const Device& onednn();

// Small whole numbers, so that any order of summation gives the same bits.
Tensor whole_numbers(const Shape& shape, int seed = 0, sw_dtype dtype = SW_F32);

// Equal, where NaN equals NaN.
bool same(const Numbers& a, const Numbers& b);

// A graph with its inputs.
struct Trial {
  Graph graph;
  Tensors inputs;

  Value input(const Tensor& tensor);
  Value input(const Shape& shape, const Numbers& numbers, sw_dtype dtype = SW_F32);
  Value input(const Shape& shape);
  Value constant(const Shape& shape, const Numbers& numbers) const;
  Value constant(const Shape& shape);
  void output(const Value& value) const;

  Executable compile(uint32_t max_threads = 2) const;
  Executable compile_on(const Device& device, sw_allow allow) const;
  // The elements of all outputs, one after another.
  Numbers run(const Executable& executable, uint64_t threads = 2) const;
  Numbers expected() const;

  // Adds the output, checks that the plugin gives the reference's values, and returns them.
  Numbers check(const Value& value) const;

 private:
  int seed_ = 0;
};

}  // namespace samewise::testing
