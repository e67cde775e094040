// Breaches of the plugin contract. On one thread and with memory to spare, most of these compute
// the right result.
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cstring>
#include <samewise/sdk/host.hpp>

#include "packing.hpp"

namespace samewise::mutants {
namespace {

using Four = float __attribute__((vector_size(16), may_alias));

Four load(const float* from, int64_t count = 4) {
  Four x{};
  std::memcpy(&x, from, count * sizeof(float));
  return x;
}

void store(Four x, float* to, int64_t count = 4) { std::memcpy(to, &x, count * sizeof(float)); }

void add_in_vectors(const Job& job) {
  const float* a = job.in(0);
  const float* b = job.in(1);
  const int64_t tail = job.count() % 4;
  const int64_t whole = job.count() - tail;
  const bool assumes_alignment = job.slips("add_assumes_alignment");
  for (int64_t i = 0; i < whole; i += 4) {
    const Four x = assumes_alignment ? *reinterpret_cast<const volatile Four*>(a + i) : load(a + i);
    store(x + load(b + i), job.out() + i);
  }
  if (tail == 0 || job.slips("add_forgets_tail")) return;
  store(load(a + whole, job.slips("add_reads_past_input") ? 4 : tail) + load(b + whole, tail),
        job.out() + whole, job.slips("add_writes_past_output") ? 4 : tail);
}

// Large tensors are cut into equal shares, one for each of four workers.
void abs_in_shares(const Job& job) {
  const int64_t count = job.count();
  if (count == 0 && job.slips("abs_waits_for_no_worker")) {
    for (;;) pause();
  }
  if (job.slips("abs_fails_on_a_scalar") && job.shape().empty()) {
    throw sdk::Error(SW_BACKEND_ERROR, "a descriptor needs at least one dimension");
  }
  const bool loses_rest = job.slips("abs_shares_lose_remainder") && count >= 16384;
  for (int64_t i = 0; i < (loses_rest ? count / 4 * 4 : count); ++i) {
    job.out()[i] = std::abs(job.in()[i]);
  }
}

// Negates b where it lies, and adds.
void sub_by_adding(const Job& job) {
  if (!job.faulty()) return map(job, [](float a, float b) { return a + -b; });
  auto* b = const_cast<float*>(job.in(1));
  for (int64_t i = 0; i < job.count(); ++i) {
    const float a = job.in(0)[i];
    b[i] = -b[i];
    job.out()[i] = a + b[i];
  }
}

uint64_t room_for_a_row(const sdk::Node& node) {
  return sdk::shape(node.input(1)).back() * sizeof(float);
}

// Sums each row of the result in scratch memory, one row of b at a time.
void matmul_by_rows(const Job& job) {
  static float shared[1 << 16];
  static std::atomic<int64_t> runs;
  const int64_t m = job.shape().end()[-2];
  const int64_t k = job.shape().back();
  const int64_t n = job.shape(1).back();
  if (job.count() == 0) return;
  const bool shares = job.slips("matmul_shares_scratch") && n <= std::ssize(shared);
  float* sums = shares ? shared : static_cast<float*>(job.workspace);
  // As when workers take terms from a queue, in whatever order they get to it.
  const int64_t first = job.slips("matmul_order_varies") ? runs++ : 0;
  if (!job.slips("matmul_trusts_clean_workspace")) std::fill_n(sums, n, 0.0F);
  for (int64_t row = 0; row < job.count() / n; ++row) {
    for (int64_t step = 0; step < k; ++step) {
      const int64_t term = (first + step) % k;
      const float a = job.in(0)[row * k + term];
      const float* b = job.in(1) + (row / m * k + term) * n;
      for (int64_t j = 0; j < n; ++j) sums[j] += a * b[j];
    }
    std::copy_n(sums, n, job.out() + row * n);
    const int64_t in_vectors = (n + vector_width - 1) / vector_width * vector_width;
    std::fill_n(sums, job.slips("matmul_writes_past_workspace") ? in_vectors : n, 0.0F);
  }
}

// Subnormal operands of a sum may count as zero, if the mode is put back afterwards.
void matmul_flushing(const Job& job) {
  constexpr unsigned denormals_are_zero = 0x40;
  std::fenv_t found;
  std::fegetenv(&found);
  std::fenv_t flushing = found;
  flushing.__mxcsr |= denormals_are_zero;
  std::fesetenv(&flushing);
  matmul(job);
  if (!job.faulty()) std::fesetenv(&found);
}

void round_by_mode(const Job& job) {
  const int64_t rounding = job.integer("rounding");
  if (rounding != SW_ROUND_FLOOR && rounding != SW_ROUND_CEIL) {
    return map(job, [=](float x) { return round_as(x, rounding); });
  }
  std::fesetround(rounding == SW_ROUND_FLOOR ? FE_DOWNWARD : FE_UPWARD);
  map(job, [](float x) { return std::nearbyint(x); });
  if (!job.faulty()) std::fesetround(FE_TONEAREST);
}

// A library's per-thread state, which the mutant sets up only on the thread that compiles.
thread_local uint32_t sign_mask = 0;

uint64_t set_up_this_thread(const sdk::Node&) {
  sign_mask = 0x80000000;
  return 0;
}

void neg_by_mask(const Job& job) {
  if (!job.faulty()) set_up_this_thread(job);
  map<uint32_t>(job, [](uint32_t bits) { return bits ^ sign_mask; });
}

Mutant with_workspace(std::string_view name) {
  return {.name = name, .ops = {SW_OP_MATMUL}, .kernel = matmul_by_rows, .prepare = room_for_a_row};
}

}  // namespace

Mutants contract_mutants() {
  return {
      {"add_forgets_tail", {SW_OP_ADD}, add_in_vectors},
      {"add_reads_past_input", {SW_OP_ADD}, add_in_vectors},
      {"add_writes_past_output", {SW_OP_ADD}, add_in_vectors},
      {"add_assumes_alignment", {SW_OP_ADD}, add_in_vectors},
      {"abs_shares_lose_remainder", {SW_OP_ABS}, abs_in_shares},
      {"abs_waits_for_no_worker", {SW_OP_ABS}, abs_in_shares},
      {"abs_fails_on_a_scalar", {SW_OP_ABS}, abs_in_shares},
      {"sub_changes_input", {SW_OP_SUB}, sub_by_adding},
      with_workspace("matmul_shares_scratch"),
      with_workspace("matmul_order_varies"),
      with_workspace("matmul_trusts_clean_workspace"),
      with_workspace("matmul_writes_past_workspace"),
      {"matmul_leaves_flush_mode", {SW_OP_MATMUL}, matmul_flushing},
      {"round_leaves_rounding_mode", {SW_OP_ROUND}, round_by_mode},
      {.name = "neg_tied_to_thread",
       .ops = {SW_OP_NEG},
       .kernel = neg_by_mask,
       .prepare = set_up_this_thread},
  };
}

}  // namespace samewise::mutants
