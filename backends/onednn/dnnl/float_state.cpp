#include "dnnl/float_state.hpp"

#include <omp.h>
#include <xmmintrin.h>

#include <cmath>

namespace samewise::onednn {
namespace {

constexpr unsigned default_mode = _MM_MASK_MASK;
thread_local unsigned found_mode = default_mode;

bool take_invalid_flag() {
  const unsigned state = _mm_getcsr();
  if ((state & _MM_EXCEPT_INVALID) == 0) return false;
  _mm_setcsr(state & ~_MM_EXCEPT_INVALID);
  return true;
}

}  // namespace

bool invalid_flag_works() {
  take_invalid_flag();
  float value = NAN;
  asm volatile("maxss %0, %0" : "+x"(value) : : "memory");
  return take_invalid_flag();
}

// ThreadSanitizer cannot see the order that OpenMP's runtime gives to a team, and would take the
// reductions here and below for races. They share nothing else.
[[gnu::no_sanitize_thread]] bool take_invalid_flags(int threads) {
  if (threads == 1) return take_invalid_flag();
  bool raised = false;
#pragma omp parallel num_threads(threads) reduction(|| : raised)
  raised = take_invalid_flag();
  return raised;
}

[[gnu::no_sanitize_thread]] DefaultFloatMode::DefaultFloatMode(int threads) : threads_(threads) {
  bool changed = false;
#pragma omp parallel num_threads(threads) reduction(|| : changed)
  {
    found_mode = _mm_getcsr() & ~_MM_EXCEPT_MASK;
    changed = found_mode != default_mode;
    _mm_setcsr(default_mode);
  }
  changed_ = changed;
}

DefaultFloatMode::~DefaultFloatMode() {
  if (!changed_) return;
#pragma omp parallel num_threads(threads_)
  _mm_setcsr(found_mode);
}

}  // namespace samewise::onednn
