// Telling a profile which kernel took the time.
#pragma once

#include <samewise/plugin.h>

#include <span>

namespace samewise::sdk {

// Call it each time a kernel is done, with the subgraph's nodes that it computed, if any. It does
// nothing unless the user profiles.
inline void note_kernel(const sw_run_args& args, const char* kernel,
                        std::span<const sw_node* const> nodes = {}) {
  if (args.note_kernel != nullptr) {
    args.note_kernel(&args, kernel, nodes.data(), nodes.size());
  }
}

}  // namespace samewise::sdk
