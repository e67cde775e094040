#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace samewise::core {

// Puts the thread in the default floating-point mode (round to nearest, subnormals kept, no
// traps), and gives the caller's mode back at the end.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if defined(__x86_64__)
  // <cfenv> would save the whole x87 state, which costs more than a small run.
  DefaultFloatMode() : sse_(_mm_getcsr()), x87_(x87_control()) {
    if ((sse_ & ~sse_flags) != sse_default) _mm_setcsr(sse_default);
    if (x87_ != x87_default) set_x87_control(x87_default);
  }
  ~DefaultFloatMode() {
    if (_mm_getcsr() != sse_) _mm_setcsr(sse_);
    if (x87_control() != x87_) set_x87_control(x87_);
  }

 private:
  static constexpr unsigned sse_default = 0x1F80;
  static constexpr unsigned sse_flags = 0x3F;
  static constexpr unsigned short x87_default = 0x037F;

  static unsigned short x87_control() {
    unsigned short control = 0;
    asm volatile("fnstcw %0" : "=m"(control));
    return control;
  }
  // Clears the pending exceptions first, or a mode with traps would take them at once.
  static void set_x87_control(unsigned short control) {
    asm volatile("fnclex; fldcw %0" : : "m"(control));
  }

  unsigned sse_;
  unsigned short x87_;
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace samewise::core
