// Reductions, softmax and the norms of floats, in one launch.
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// The rows' starts, and as the last axis, the places along one. Nothing if those take two strides.
std::optional<View> as_rows(const View& view, const Ints& axes) {
  const View along = merged(view.permuted(axes));
  if (along.rank() > 1) return std::nullopt;
  View rows = view.permuted(other_axes(axes, view.rank()));
  rows.shape.push_back(along.shape[0]);
  rows.strides.push_back(along.strides[0]);
  return rows;
}

Walk32 starts_of(const View& rows) { return walk32_of(rows.narrowed(rows.rank() - 1, 0, 1)); }

// Neighbouring threads take neighbouring elements: of one row if it is dense, else of many.
void choose_team(RowArguments& task, bool has_vectors) {
  const uint32_t pieces = task.length / (has_vectors ? vector_width : 1);
  const uint32_t held = has_vectors ? task.held_vectors : task.held_scalars;
  const uint32_t wanted = std::abs(task.step) == 1 ? (pieces - 1) / held + 1 : 1;
  task.lane_bits = std::bit_width(std::min<uint32_t>(wanted, warp_size) - 1);
  task.spans_warps = pieces > held << task.lane_bits;
}

}  // namespace

std::optional<View> launch_on_rows(Builder& b, RowArguments task, const View& x, const Ints& axes,
                                   const Views& parameters) {
  if (!widens_to_f32(x.dtype) || !fits_32_bits(x)) return std::nullopt;
  const Ints kept = other_axes(axes, x.rank());
  const bool reduces = task.op < RowOp::softmax;
  View y = reduces ? b.allocate(task.result_type, picked(x.shape, kept))
                   : b.allocate(task.result_type, x.shape,
                                x.distinct_count() < x.count() ? row_major(x.rank()) : x.order());
  const std::optional<View> from = as_rows(x, axes);
  const std::optional<View> to = as_rows(reduces ? y.broadcast_along(kept, x.shape) : y, axes);
  if (!from || !to) return std::nullopt;

  const int64_t last = from->rank() - 1;
  task.length = from->shape[last];
  if (task.headroom == 0) task.headroom = headroom_for(task.length);
  task.rows = x.count() / task.length;
  task.step = static_cast<int32_t>(from->strides[last]);
  task.result_step = static_cast<int32_t>(to->strides[last]);
  task.starts = starts_of(*from);
  task.result_starts = starts_of(*to);
  const bool has_vectors =
      has_vectors_along(*from, last) && (reduces || has_vectors_along(*to, last));
  choose_team(task, has_vectors);
  const int64_t team = (task.spans_warps ? threads_per_block / warp_size : 1) << task.lane_bits;
  if (task.length > team * max_terms_per_thread) return std::nullopt;

  const int64_t items = rounded_up(task.rows * team, threads_per_block);
  std::vector<BufferRef> operands = {x, y};
  operands.insert(operands.end(), parameters.begin(), parameters.end());
  const RowArguments::Family family = reduces                       ? RowArguments::reductions
                                      : task.op < RowOp::layer_norm ? RowArguments::softmaxes
                                                                    : RowArguments::norms;
  b.launch(task, items, operands, variant_of(x.dtype, 2 * family + (has_vectors ? 1 : 0)));
  return y;
}

}  // namespace samewise::cuda
