// Seeded random graphs, with their inputs.
#pragma once

#include "conformance/cases/case.hpp"

namespace samewise::conformance {

struct GraphOptions {
  int steps;      // Each adds one op, and the views, bodies or gradients that go with it.
  bool is_exact;  // Only nodes whose bits are pinned, so that no bound widens with the depth.
};

// The same seed and options always give the same case.
Case random_case(uint64_t seed, GraphOptions options);

// A line for each source and node, for the message of a failure.
std::string graph_text(const Case& c);

}  // namespace samewise::conformance
