/* What a profiler needs to hold a kernel's time against the machine's limits. */
#ifndef SAMEWISE_PROFILE_H
#define SAMEWISE_PROFILE_H

#include <samewise/samewise.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sw_work {
  uint64_t struct_size;
  /* The nodes as the backend got them, so pieces of composites and nodes of bodies too. In one run
   * of a part each is listed once: those that no kernel claims, in a last timing of no length. */
  const sw_node* const* nodes;
  uint64_t node_count;
  double flops; /* Twice the multiply-adds that define its matrix products and convolutions. */
  double bytes; /* Of what it must read and write, each tensor counted once. */
} sw_work;

/* For a timing that a sw_profiler is being called with, and valid for that call. NULL for NULL. */
SW_EXPORT const sw_work* sw_timing_work(const sw_timing* timing);

#ifdef __cplusplus
}
#endif

#endif
