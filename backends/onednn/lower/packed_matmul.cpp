// packed_matmul: on integers where x may be rounded, and else on a few weights widened at a time.
#include "gemm/code_panels.hpp"
#include "kernels/bytes.hpp"
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// An item is a block of rows and a slab of stripes.
struct PackedProduct {
  static constexpr int64_t block_rows = 96;
  static constexpr int64_t float_stripe = 64;

  View x, y;
  CodePanels weights;
  PackedKernels::Product on_integers;
  int64_t planes, threads;

  int64_t rows = x.shape[0], depth = x.shape[1], columns = y.shape[1];
  int64_t panel_width = packed_kernels().panel_width;
  int64_t stripe = on_integers != nullptr ? panel_width : float_stripe;
  int64_t stripes = divide_up(columns, stripe);
  int64_t row_blocks = divide_up(rows, block_rows);
  int64_t slab_stripes = std::clamp<int64_t>(stripes * row_blocks / (16 * threads), 1, 64);
  int64_t slabs = divide_up(stripes, slab_stripes);
  // The widened weights stay in the first-level cache for a few rows, and in the second for many.
  int64_t chunk = rows <= 2 * Tile::max_rows ? 64 : 256;

  int64_t scratch_size() const {
    if (on_integers == nullptr) return chunk * float_stripe * 4;
    return std::min(rows, block_rows) * planes *
           Int8Rows::words_each({0, weights.block, weights.blocks}) * 4;
  }
};

class PackedWorker {
 public:
  PackedWorker(const PackedProduct& job, const RunContext& ctx, uint32_t worker)
      : job_(job), ctx_(ctx), scratch_(ctx.scratch_of(worker)) {}

  void run(int64_t item) {
    const int64_t first_row = item / job_.slabs * PackedProduct::block_rows;
    rows_ = std::min(PackedProduct::block_rows, job_.rows - first_row);
    if (std::exchange(first_row_, first_row) != first_row && job_.on_integers != nullptr)
      round_rows();
    const int64_t slab = job_.slab_stripes * job_.stripe;
    const int64_t first = item % job_.slabs * slab;
    for (int64_t column = first; column < std::min(first + slab, job_.columns);
         column += job_.stripe) {
      const int64_t columns = std::min(job_.stripe, job_.columns - column);
      if (job_.on_integers != nullptr) {
        job_.on_integers({reinterpret_cast<int32_t*>(scratch_), rows_, job_.planes},
                         panel_at(column), result(0) + column, job_.columns, columns);
      } else {
        multiply_floats(column, columns);
      }
    }
  }

 private:
  CodePanel panel_at(int64_t column) const {
    return job_.weights.at(ctx_, column / job_.panel_width);
  }
  const float* operand(int64_t row) const {
    return ctx_.at<float>(job_.x) + (first_row_ + row) * job_.depth;
  }
  float* result(int64_t row) const {
    return ctx_.at<float>(job_.y) + (first_row_ + row) * job_.columns;
  }

  void round_rows() const {
    const CodePanel any = panel_at(0);
    for (int64_t row = 0; row < rows_; ++row) {
      packed_kernels().round_row(
          operand(row), any,
          reinterpret_cast<int32_t*>(scratch_) + row * job_.planes * Int8Rows::words_each(any),
          job_.planes);
    }
  }

  void multiply_floats(int64_t column, int64_t columns) const {
    const int64_t width = tile_kernels().panel_width;
    auto* widened = reinterpret_cast<float*>(scratch_);
    Segment terms{};
    Tile tile{.columns = columns,
              .segments = {&terms, 1},
              .weights = widened,
              .panel_stride = job_.chunk * width};
    for (int64_t first = 0; first < job_.depth; first += job_.chunk) {
      terms = {first, 0, std::min(job_.chunk, job_.depth - first)};
      for (int64_t c = 0; c < columns; c += job_.panel_width) {
        packed_kernels().widen(panel_at(column + c), first, first + terms.length,
                               widened + c / width * tile.panel_stride + c % width, width);
      }
      for (int64_t row = 0; row < rows_; row += tile.rows) {
        tile.rows = tile_rows(rows_ - row);
        for (int64_t r = 0; r < tile.rows; ++r) {
          tile.x[r] = operand(row + r);
          tile.out[r] = result(row + r) + column;
          tile.start[r] = first > 0 ? tile.out[r] : nullptr;
        }
        tile_kernels()[Arithmetic::floats](tile);
      }
    }
  }

  const PackedProduct& job_;
  const RunContext& ctx_;
  std::byte* scratch_;
  int64_t first_row_ = -1, rows_ = 0;
};

int64_t block_of(const Node& node) { return node.input(1).shape[2] * 8 / node.integer("bits"); }

}  // namespace

bool has_whole_vectors(const Node& packed_matmul) {
  return packed_matmul.input(0).shape[1] > 0 &&
         block_of(packed_matmul) % CodePanel::block_multiple == 0;
}

View lower_packed_matmul(Plan& plan, const Node& node, const Views& in) {
  // In a deep network the errors of one plane add up to several percent. So a file that allows them
  // gets two planes, and only the user's own word one.
  const int64_t planes = (plan.allow & SW_ALLOW_INT8) != 0 ? 1 : 2;
  // Without VNNI two planes are slower than floats, once enough rows share the widening.
  const bool takes_two_planes = node.integer("activations") == SW_ACTIVATIONS_INT8 &&
                                (byte_kernels().has_vnni() || in[0].shape[0] < 24);
  // A longer block's sum could leave i32.
  const bool rounds = (planes == 1 || takes_two_planes) && block_of(node) <= 65536;
  const PackedProduct job{working_copy(plan, in[0], {0, 1}),
                          plan.allocate(SW_F32, result_shape(node)),
                          CodePanels(plan, node, in),
                          rounds ? packed_kernels().multiply.at(node.integer("bits") / 4) : nullptr,
                          planes,
                          static_cast<int64_t>(plan.threads)};
  const bool is_small = static_cast<double>(job.y.count()) * static_cast<double>(job.depth) < 5e4;
  const auto run = [job, is_small](const RunContext& ctx) {
    WorkQueue::run(is_small ? 1 : ctx.threads, job.row_blocks * job.slabs,
                   [&](uint32_t index, const auto& next) {
                     PackedWorker worker(job, ctx, index);
                     for (int64_t item = next(); item >= 0; item = next()) worker.run(item);
                   });
  };
  plan.add({.name = job.on_integers == nullptr ? "packed_matmul"
                    : planes == 1              ? "packed_matmul int8"
                                               : "packed_matmul int16",
            .reads = {job.x, job.weights.codes, job.weights.scales, job.weights.zero_points},
            .writes = {job.y},
            .run = run,
            .scratch_size = job.scratch_size()});
  return converted(plan, job.y, in[0].dtype);
}

}  // namespace samewise::onednn
