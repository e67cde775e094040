// Where the windows of a pool lie.
#pragma once

#include "ops/ops.hpp"

namespace samewise::onednn {

// The taps of one window along one axis.
struct Reach {
  int64_t first;    // The offset in x of the first that lies inside it.
  int64_t inside;   // How many do.
  int64_t counted;  // How many an average divides by.
};

struct PoolAxis {
  std::vector<Reach> reaches = {{0, 1, 1}};  // For each output position.
  int64_t step = 0;                          // Between two taps.
};

// For the node's i-th spatial axis, which is `axis` of x and y.
PoolAxis pool_axis(const Node& node, int i, int64_t axis, const View& x, const View& y);

}  // namespace samewise::onednn
