// The width of a panel of weights. Part of tiles.cpp and bytes.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

constexpr int lanes = hn::MaxLanes(Tag<float>());
// Six rows of sums, a line of weights and a word of x fill 15 of 16 registers, or 29 of 32.
constexpr int panel_vectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
constexpr int64_t panel_width = int64_t{panel_vectors} * lanes;

}  // namespace samewise::onednn::HWY_NAMESPACE
