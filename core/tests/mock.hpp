// A backend for core's tests. It computes neg, add and relu in f32, and notes what it is given.
#pragma once

#include <samewise/plugin.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <map>
#include <samewise/samewise.hpp>
#include <set>

using namespace samewise;
using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;
using Lines = std::vector<std::string>;

// Each test makes its own, and it replaces the previous one.
struct Mock {
  explicit Mock(uint64_t capabilities = 0);
  ~Mock();

  // Its memory faults on the host, it has two devices, and its work waits for a `wait`.
  void give_own_memory();
  // Adds it to the context, if need be, and opens it.
  Device open(const std::string& name = "mock");
  CompileOptions before_reference() { return {.devices = {open(), context.open("reference")}}; }

  sw_plugin table{};
  sw_memory_table memory{};
  std::set<std::string> ops = {"neg", "add"};
  bool reuses = false;
  int allocations_left = 1 << 30;
  std::string run_error;

  const sw_host* host = nullptr;
  Lines compiled;  // For each part, its ops.
  std::vector<uint64_t> constant_ids;
  std::vector<Ints> strides_seen;  // Of each run's first input.
  int runs_in_place = 0;
  int live_programs = 0;
  int waits = 0;
  int unfreed = 0;  // Blocks that core has not yet asked to free.
  std::map<uintptr_t, std::vector<std::byte>> blocks;
  Context context;
};

inline Tensor floats(const Floats& values) { return Tensor::of({std::ssize(values)}, values); }

inline Floats run_floats(const Executable& executable, const Tensors& inputs) {
  return executable.run(Stream(), inputs).at(0).to_vector<float>();
}

// "neg mock", "transpose view", "copy host mock"; indented inside a body.
Lines describe(const Placement& placement);
