// conv_transpose as one product, which gives what each position adds to each tap's place, and then
// those additions. Its columns are the taps too, so they fill vectors however few the channels are.
#include "lower/conv_geometry.hpp"
#include "lower/indexing.hpp"

namespace samewise::onednn {
namespace {

// From [positions..., taps..., channels] to [places..., channels].
std::vector<UpdateRun> overlap_runs(const ConvGeometry& conv, int64_t channels) {
  // A position and a tap along each of the axes so far, which meet a place inside the result.
  struct Meeting {
    int64_t position, tap, place;
  };
  const int64_t last = conv.spatial_rank() - 1;
  std::vector<Meeting> meetings = {{0, 0, 0}};
  std::vector<UpdateRun> runs;
  for (int64_t axis = 0; axis <= last; ++axis) {
    const int64_t size = conv.input[2 + axis];
    const int64_t taps = conv.taps[axis];
    std::vector<Meeting> longer;
    for (const Meeting& outer : meetings) {
      for (int64_t position = 0; position < conv.output[2 + axis]; ++position) {
        const int64_t start = position * conv.strides[axis] - conv.pad_low[axis];
        for (int64_t tap = 0; tap < taps; ++tap) {
          const int64_t place = start + tap * conv.dilations[axis];
          if (place < 0 || place >= size) continue;
          const Meeting next{outer.position * conv.output[2 + axis] + position,
                             outer.tap * taps + tap, outer.place * size + place};
          if (axis < last) {
            longer.push_back(next);
            continue;
          }
          const int64_t count = conv.dilations[axis] == 1 ? std::min(taps - tap, size - place) : 1;
          runs.push_back({(next.position * sdk::element_count(conv.taps) + next.tap) * channels,
                          next.place * channels, count * channels});
          tap += count - 1;
        }
      }
    }
    meetings = std::move(longer);
  }
  // The product is then read in the order of its memory.
  std::ranges::sort(runs, {}, &UpdateRun::from);
  return runs;
}

// Windows that do not overlap are only copied to their places.
View side_by_side(Plan& plan, const ConvGeometry& conv, const View& product) {
  const int64_t rank = conv.spatial_rank();
  const Ints positions = joined(Ints{conv.output[0]}, Sizes(conv.output).subspan(2));
  const View windows = plan.reshape(product, joined(joined(positions, conv.taps), {conv.input[1]}));
  Ints axes = {0, 2 * rank + 1};
  for (int64_t i = 1; i <= rank; ++i) axes = joined(axes, {i, rank + i});
  return plan.reshape(windows.permuted(axes), conv.input);
}

}  // namespace

View overlap_add(Plan& plan, const ConvGeometry& conv, const View& x, const View& kernel) {
  const int64_t samples = x.shape[0];
  const int64_t groups = conv.groups;
  const int64_t terms = kernel.shape[1];
  const int64_t channels = kernel.shape[2];
  const int64_t positions = x.count() / x.shape[1];
  const View a = plan.reshape(x.permuted(conv.channels_last()), {positions, groups, terms});
  const View b = plan.reshape(kernel.permuted(moved_last(row_major(kernel.rank()), {2})),
                              {groups, terms, kernel.count() / groups / terms});
  const View product = batched_matmul(plan, a.permuted({1, 0, 2}), b, {}).value();
  if (conv.tiles_input() && groups == 1) return side_by_side(plan, conv, product);
  const int64_t lines = groups * samples;
  const View updates = plan.reshape(plan.dense(product), {lines, product.count() / lines});
  const Ints places = Sizes(conv.input).subspan(2);
  const View y = plan.allocate(updates.dtype, {lines, sdk::element_count(places) * channels});
  plan.copy(filled(plan, y.dtype, y.shape, 0), y);
  const auto run = [=, runs = overlap_runs(conv, channels),
                    add = combiner_for(SW_REDUCE_SUM, y.dtype)](const RunContext& ctx) {
    combine_runs(ctx, updates, runs, add, y);
  };
  plan.add({.name = "conv_transpose", .reads = {updates}, .writes = {y}, .run = run});
  const View grouped = plan.reshape(y, joined(joined({groups, samples}, places), {channels}));
  const int64_t last = grouped.rank() - 1;
  return plan.reshape(grouped.permuted(joined({1, 0, last}, axis_range(2, last))), conv.input);
}

}  // namespace samewise::onednn
