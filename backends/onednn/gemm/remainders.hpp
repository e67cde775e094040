// Quads for a CPU without VNNI, which adds neighbouring products in 16 bits. That is exact for any
// x if the positive weights of such a sum add up to at most 128, and the negative ones too. Trained
// weights seldom exceed that. Where they do, the excess becomes a remainder, a vector of quads that
// is multiplied apart.
#pragma once

#include "gemm/panel_layout.hpp"

namespace samewise::onednn {

// The share of the panels' vectors that need a remainder, if `span` lines are added in 16 bits. It
// is estimated from some of the lines.
double share_of_remainders(const PanelLayout& layout, const uint32_t* panels, int64_t span);

// Takes the remainders out of the panels, and gives them as ByteRows::remainders.
std::vector<int32_t> take_remainders(const PanelLayout& layout, uint32_t* panels, int64_t span);

}  // namespace samewise::onednn
