// The floating-point state of the threads that oneDNN runs on.
//
// oneDNN's relu and clip post-ops are free, but turn a NaN into a number. The CPU's maximum and
// compare instructions raise its "invalid" flag on any NaN, even a quiet one. So a run uses those
// post-ops and reads the flag of each thread. If one is raised, it starts again without them.
#pragma once

namespace samewise::onednn {

// Whether a maximum with NaN raises the flag. Under an emulator such as Valgrind it may not.
bool invalid_flag_works();

// Whether the flag is raised on any thread of an OpenMP team of that size. Lowers it on all.
bool take_invalid_flags(int threads);

// Puts an OpenMP team into the default mode, with no flag raised, for this object's life. The
// pool is shared with the rest of the process, which may have left it flushing subnormals.
class DefaultFloatMode {
 public:
  explicit DefaultFloatMode(int threads);
  ~DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  int threads_;
  bool changed_ = false;
};

}  // namespace samewise::onednn
