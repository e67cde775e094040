// A mutant is a small backend with one fault. Its twin runs the same code without the fault.
//
// The kernels share nothing with the reference or with the suite's rivals. They compute as fast
// backends do: in f32, with partial sums and the C library's f32 functions.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <samewise/sdk/node.hpp>

namespace samewise::mutants {

using Half = _Float16;
using Ints = std::vector<int64_t>;

// The floats in one vector register. What is left after the whole vectors is the tail.
constexpr int64_t vector_width = 8;
constexpr float infinity = std::numeric_limits<float>::infinity();

// Choices that the semantics leave to a backend. They vary among the pairs, so that the twins of
// one op each try the suite's bounds in another way.
struct Style {
  int partial_sums = 1;
  bool fuses_multiply_add = false;
  bool skips_padding = false;
};

// One node to compute.
struct Job : sdk::Node {
  const sw_view* const* in_views;
  const sw_view* const* out_views;
  void* workspace;
  Style style;
  std::string_view fault;  // The mutant's name; empty in a twin.

  bool faulty() const { return !fault.empty(); }
  // For a kernel that several mutants share.
  bool slips(std::string_view name) const { return fault == name; }

  template <class T = float>
  const T* in(size_t index = 0) const {
    return sdk::origin<const T>(*in_views[index]);
  }
  template <class T = float>
  T* out(size_t index = 0) const {
    return sdk::origin<T>(*out_views[index]);
  }
  sdk::Sizes shape(size_t index = 0) const { return sdk::shape(input(index)); }
  int64_t count() const { return sdk::element_count(output()); }
};

struct Mutant {
  std::string_view name;
  std::vector<sw_op> ops;
  void (*kernel)(const Job&) = nullptr;
  sw_dtype from = SW_F32;  // The type of the first operand; 0 for any.
  sw_dtype to = 0;         // The type of the first result; 0 for any.
  bool (*takes)(const sdk::Node&) = nullptr;
  uint64_t capabilities = 0;
  // Runs at compile time, and gives the size of the workspace.
  uint64_t (*prepare)(const sdk::Node&) = nullptr;
};
using Mutants = std::vector<Mutant>;

Mutants contract_mutants();
Mutants contraction_mutants();
Mutants formula_mutants();
Mutants fusion_mutants();
Mutants gradient_mutants();
Mutants index_mutants();
Mutants integer_mutants();
Mutants nan_mutants();
Mutants reduction_mutants();
Mutants rounding_mutants();
Mutants stride_mutants();
Mutants window_mutants();

// Kernels that the fusing mutants build on.
void matmul(const Job& job);
void conv(const Job& job);

// Runs a subgraph of a mutant that has SW_CAN_SUBGRAPHS.
void run_fused(const sw_run_args& args, Style style, std::string_view fault);

// out[i] = formula(in[i]...), over dense operands of one type.
template <class In = float, class Out = In, class Formula>
void map(const Job& job, const Formula& formula, int64_t first = 0) {
  const In* a = job.in<In>(0);
  const In* b = job.in<In>(job.inputs().size() > 1 ? 1 : 0);
  Out* y = job.out<Out>();
  for (int64_t i = first, count = job.count(); i < count; ++i) {
    if constexpr (std::is_invocable_v<Formula, In>) {
      y[i] = static_cast<Out>(formula(a[i]));
    } else {
      y[i] = static_cast<Out>(formula(a[i], b[i]));
    }
  }
}

// Likewise, for the elements after the last whole vector.
template <class In = float, class Formula>
void map_tail(const Job& job, const Formula& formula) {
  map<In>(job, formula, job.count() / vector_width * vector_width);
}

// The kernel of an elementwise op that has no attributes.
template <auto Right, auto Wrong, class In = float>
void either(const Job& job) {
  job.faulty() ? map<In>(job, Wrong) : map<In>(job, Right);
}

inline float larger(float a, float b) { return std::isnan(a) || a > b ? a : b; }
inline float smaller(float a, float b) { return std::isnan(a) || a < b ? a : b; }

// By one of the SW_ROUND_ modes.
float round_as(float x, int64_t rounding);

// Sums in the job's style. A long one is split in halves.
float sum(const Job& job, const float* terms, int64_t count);
float dot(const Job& job, const float* a, const float* b, int64_t count);

}  // namespace samewise::mutants
