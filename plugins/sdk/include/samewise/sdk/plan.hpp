// The planner: the parts of compiling a subgraph that do not depend on a backend's kernels.
// A plan is a list of buffers, and the steps (kernel calls) that fill them in turn.
#pragma once

#include <samewise/sdk/layout.hpp>
#include <samewise/sdk/plan/groups.hpp>
#include <samewise/sdk/plan/liveness.hpp>
#include <samewise/sdk/plan/patterns.hpp>
#include <samewise/sdk/plan/view.hpp>

namespace samewise::sdk {

// A layout's axes: D, H and W; and all of them in the orders NCDHW and NDHWC.
inline Ints spatial_axes(const Layout& layout) {
  Ints axes;
  for (int i = 0; i < layout.spatial_rank; ++i) axes.push_back(layout.spatial[i]);
  return axes;
}
inline Ints channels_first(const Layout& layout) {
  return joined({layout.outer, layout.channel}, spatial_axes(layout));
}
inline Ints channels_last(const Layout& layout) {
  return moved_last(channels_first(layout), {layout.channel});
}

}  // namespace samewise::sdk
