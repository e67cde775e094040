// Runs a GEMM's items.
#include "gemm/job.hpp"

namespace samewise::onednn {
namespace {

constexpr int64_t stripe = Schedule::stripe;

// Each of these tensors has a table of the offsets of a block's rows. The chain's loads follow.
enum Table : uint8_t { x_table, y_table, addend_table, partial_table, load_tables };

// A table repeats its last entry, so that a whole tile can be pointed to from any row, or its end.
int64_t table_length(const Schedule& schedule) { return schedule.max_rows + Tile::max_rows; }

// A block's rows in one tensor.
template <class Element>
struct RowsOf {
  Element* first = nullptr;
  const int64_t* offsets = nullptr;
  int64_t column_step = 0;

  template <class Pointer>
  void point(std::array<Pointer, Tile::max_rows>& pointers, int64_t row, int64_t column) const {
    Element* const base = first + column * column_step;
    const int64_t* const from = offsets + row;
#pragma GCC unroll 6
    for (int r = 0; r < Tile::max_rows; ++r)
      pointers[r] = reinterpret_cast<Pointer>(base + from[r]);
  }
};
using Rows = RowsOf<float>;

// A worker's scratch memory: the chain's registers, the tables, and the sums between two chunks.
struct ScratchLayout {
  int64_t tables, partial_sums, size;

  explicit ScratchLayout(const GemmJob& job) : tables(job.code ? job.code->scratch_size : 0) {
    const int64_t rows = job.schedule.max_rows;
    const int64_t count = load_tables + (job.code ? std::ssize(job.code->loads) : 0);
    partial_sums =
        aligned_size(tables + count * table_length(job.schedule) * int64_t{sizeof(int64_t)});
    size = partial_sums + (job.schedule.chunks > 1 ? rows * stripe * int64_t{sizeof(float)} : 0);
  }
};

bool has_few_weights(const GemmJob& job) {
  return !is_by_channel(job.gemm.arithmetic) && job.gemm.panels.count() <= 65536 &&
         job.schedule.blocks.size() >= 4;
}

// Whether x is many rows that lie end to end, and the weights are few.
bool streams_x(const GemmJob& job) {
  const Gemm& gemm = job.gemm;
  return gemm.regions.size() == 1 && gemm.regions[0].x_strides.back() == gemm.depth &&
         has_few_weights(job) && job.schedule.blocks.size() >= 8;
}

class GemmWorker {
 public:
  GemmWorker(const GemmJob& job, const RunContext& ctx, uint32_t worker)
      : job_(job), ctx_(ctx), worker_(worker) {
    const ScratchLayout layout(job);
    tables_ = reinterpret_cast<int64_t*>(ctx.scratch_of(worker) + layout.tables);
    partial_sums_ = reinterpret_cast<float*>(ctx.scratch_of(worker) + layout.partial_sums);
    tile_.panel_stride = gemm_.panels.strides[1];
    if (job.code) terms_.emplace(*job.code, ctx, worker, Bytecode::tile_limit);
  }

  void run(int64_t index) {
    const Schedule::Item item = schedule_.item_at(index);
    if (std::exchange(item_, item).block != item.block) fill_offset_tables();
    for (int64_t chunk = 1; chunk < schedule_.chunks; ++chunk) {
      run_chunk(chunk - 1, weights_of(item, chunk));
    }
    run_chunk(schedule_.chunks - 1, weights_after(index));
  }

 private:
  // What is prefetched while a chunk is multiplied, in a part for each panel.
  struct Ahead {
    uintptr_t first;
    int64_t panel_stride, panel_bytes;
  };

  const float* panel_of(const Schedule::Item& item) const {
    const View& panels = gemm_.panels;
    const int64_t group = panels.shape[0] > 1 ? item.group : 0;
    const int64_t column = (item.group - group) * schedule_.columns + item.first_column;
    return ctx_.at<float>(panels) + group * panels.strides[0] +
           column / panel_width_ * panels.strides[1] + column % panel_width_;
  }

  Ahead weights_of(const Schedule::Item& item, int64_t chunk) const {
    const int64_t bytes = schedule_.chunk_depth * panel_width_ * int64_t{sizeof(float)};
    return {reinterpret_cast<uintptr_t>(panel_of(item)) + chunk * bytes, tile_.panel_stride, bytes};
  }

  // After its own range, a worker usually goes on to the next GEMM.
  Ahead weights_after(int64_t index) const {
    const NextWeights& next = *ctx_.next_weights;
    const int64_t items = schedule_.items(), following = (index + 1) % items;
    const uint64_t threads = schedule_.is_small ? 1 : ctx_.threads;
    if (following != WorkQueue::start_of(threads, items, worker_ + 1) || next.chunk_bytes == 0) {
      return next_x().value_or(weights_of(schedule_.item_at(following), 0));
    }
    const std::span own = next.from_start_of(worker_, static_cast<int64_t>(ctx_.threads));
    return {reinterpret_cast<uintptr_t>(own.data()), next.panel_stride, next.chunk_bytes};
  }

  // Few weights stay in cache, so the item fetches its share of what the next block adds to the x
  // under the windows. The CPU's own prefetch does not follow narrow groups or long strides.
  std::optional<Ahead> next_x() const {
    if (streams_x_ || !has_few_weights(job_) || item_.block + 1 == std::ssize(schedule_.blocks))
      return std::nullopt;
    const auto& piece =
        *std::ranges::max_element(schedule_.blocks[item_.block + 1], {}, &Schedule::Piece::rows);
    const Region& region = gemm_.regions[piece.region];
    if (region.segments.empty() || region.size.back() < 4) return std::nullopt;
    int64_t first = 0, last = 0;
    region.x_offsets(piece.first, 1, &first);
    region.x_offsets(piece.first + piece.rows - 1, 1, &last);
    const int64_t across = divide_up(schedule_.columns, panel_width_);
    const int64_t share = round_up(std::abs(last - first) / (schedule_.groups * across), 16);
    const int64_t index = item_.group * across + item_.first_column / panel_width_;
    const int64_t start = first + region.segments.back().x + index * share;
    return Ahead{reinterpret_cast<uintptr_t>(ctx_.at(gemm_.x)) + 4 * start, share, 4 * share};
  }

  int64_t* table(size_t which) const { return tables_ + which * table_length(schedule_); }

  void fill_offset_tables() {
    int64_t row = 0;
    for (const Schedule::Piece& piece : schedule_.blocks[item_.block]) {
      const Region& region = gemm_.regions[piece.region];
      region.x_offsets(piece.first, piece.rows, table(x_table) + row);
      const auto number = [&](const View& view, size_t which) {
        region.offsets_in(view, piece.first, piece.rows, table(which) + row);
      };
      number(gemm_.y, y_table);
      if (gemm_.addend) number(*gemm_.addend, addend_table);
      for (size_t i = 0; job_.code && i < job_.code->loads.size(); ++i) {
        number(*job_.code->loads[i].source.view, load_tables + i);
      }
      row += piece.rows;
    }
    const auto repeat_last = [&](Table which) {
      std::fill_n(table(which) + row, Tile::max_rows, table(which)[row - 1]);
    };
    repeat_last(x_table);
    repeat_last(y_table);
    if (gemm_.addend) repeat_last(addend_table);
    if (schedule_.chunks == 1) return;
    for (int64_t r = 0; r < row; ++r) table(partial_table)[r] = r * stripe;
    repeat_last(partial_table);
  }

  // The item's group and that column, in a tensor's first row.
  template <class T = std::byte>
  T* corner(const View& view, int64_t column) const {
    const int64_t offset =
        item_.group * view.strides[group_axis] + column * view.strides[column_axis];
    return reinterpret_cast<T*>(ctx_.at(view) + offset * view.element_size());
  }

  std::span<const Segment> segments_of(const Schedule::Piece& piece, int64_t chunk) const {
    return schedule_.segments[piece.region * schedule_.chunks + chunk];
  }

  // How many prefetches a tile of the piece makes for each panel.
  int64_t prefetches_of(const Schedule::Piece& piece, int64_t chunk) const {
    int64_t count = 0;
    for (const Segment& segment : segments_of(piece, chunk)) count += segment.length / 2;
    return piece.rows > 2 ? count : 0;
  }

  // The tiles fetch the next weights at an even pace, each going on where the last one stopped.
  void run_chunk(int64_t chunk, const Ahead& next) {
    const Schedule::Block& block = schedule_.blocks[item_.block];
    int64_t prefetches = 1;
    for (const Schedule::Piece& piece : block) {
      prefetches += divide_up(piece.rows, Tile::max_rows) * prefetches_of(piece, chunk);
    }
    const int64_t step = std::min<int64_t>(divide_up(next.panel_bytes, prefetches), 128);
    tile_.ahead_panel_stride = next.panel_stride;
    begin_chunk(chunk);
    int64_t fetched = 0;
    int64_t row = 0;
    for (const Schedule::Piece& piece : block) {
      tile_.segments = segments_of(piece, chunk);
      const int64_t each = prefetches_of(piece, chunk);
      for (int64_t left = piece.rows; left > 0; left -= tile_.rows, row += tile_.rows) {
        tile_.rows = tile_rows(left);
        tile_.ahead_step = fetched < next.panel_bytes ? step : 0;
        run_rows(row, streams_x_ ? x_prefetch_address(row, chunk) : next.first + fetched);
        fetched += tile_.ahead_step * each;
      }
    }
    if (waiting_rows_ != 0) run_chain(row, item_.first_column);
    run_waiting_sums();
  }

  // Weights that stay in cache need no prefetch, so the rows of x two tiles below get it instead.
  uintptr_t x_prefetch_address(int64_t row, int64_t chunk) {
    const int64_t tile_words = Tile::max_rows * gemm_.depth;
    if (row == 0) {
      const int64_t panels = divide_up(item_.end_column - item_.first_column, panel_width_);
      const int64_t share =
          item_.first_column == 0 && chunk == 0 ? divide_up(tile_words, panels) : 0;
      tile_.ahead_panel_stride = share;
      x_step_ = divide_up(2 * share * int64_t{sizeof(float)}, schedule_.chunk_depth);
    }
    tile_.ahead_step = x_step_;
    return reinterpret_cast<uintptr_t>(ctx_.at<float>(gemm_.x) + table(x_table)[row]) +
           2 * tile_words * sizeof(float);
  }

  // Hoists what is the same for all tiles of a chunk, since a shallow tile takes little time.
  void begin_chunk(int64_t chunk) {
    const bool is_first = chunk == 0;
    const bool is_last = chunk + 1 == schedule_.chunks;
    const auto rows_of = [&](const View& view, size_t which) -> Rows {
      return {corner<float>(view, 0), table(which), 1};
    };
    const Rows partial{partial_sums_, table(partial_table), 0};
    x_ = {ctx_.at<float>(gemm_.x) + item_.group * gemm_.x_group_stride, table(x_table),
          is_by_channel(gemm_.arithmetic) ? 1 : 0};
    start_ = is_first ? Rows{} : partial;
    addend_ = is_last && gemm_.addend ? rows_of(*gemm_.addend, addend_table) : Rows{};
    const bool writes_y = job_.writes_y && (!terms_ || finishes_in_place_);
    out_ = !is_last ? partial : writes_y ? rows_of(gemm_.y, y_table) : Rows{};
    rounded_ = {};
    if (is_last && job_.rounded) rounded_ = {corner<uint16_t>(*job_.rounded, 0), table(y_table), 1};
    // The rows below a tile will soon be needed in the addend or the result, and may have been left
    // in another core's cache. The last chunk fetches the addend's, so the first gets the result's.
    const bool fetches_y = (gemm_.addend ? is_first : is_last) && job_.writes_y &&
                           gemm_.y.element_size() == sizeof(float);
    prefetch_rows_ = addend_.first != nullptr ? addend_
                     : fetches_y              ? rows_of(gemm_.y, y_table)
                                              : Rows{};
    bias_ = is_last && gemm_.bias ? corner<float>(*gemm_.bias, 0) : nullptr;
    slopes_ = nullptr;
    if (is_last && gemm_.slopes)
      slopes_ = ctx_.at<float>(*gemm_.slopes) + item_.group * schedule_.columns;
    weights_ = panel_of(item_);
    tile_.clamp = is_last && gemm_.clamp ? &*gemm_.clamp : nullptr;
    tile_.start[0] = nullptr;
    tile_.addend[0] = nullptr;
    tile_.prefetch_rows[0] = 0;
    tile_.out[0] = nullptr;
    tile_.rounded[0] = nullptr;
  }

  void run_rows(int64_t row, uintptr_t ahead) {
    for (int64_t column = item_.first_column, panel = 0; column < item_.end_column;
         column += width_, panel += stripe_panels_) {
      tile_.columns = std::min(width_, item_.end_column - column);
      tile_.weights = weights_ + panel * tile_.panel_stride;
      tile_.ahead = ahead + panel * tile_.ahead_panel_stride * sizeof(float);
      tile_.bias = bias_ != nullptr ? bias_ + column : nullptr;
      tile_.slopes = slopes_ != nullptr ? slopes_ + column : nullptr;
      x_.point(tile_.x, row, column);
      if (start_.first != nullptr) start_.point(tile_.start, row, column);
      if (addend_.first != nullptr) addend_.point(tile_.addend, row, column);
      if (prefetch_rows_.first != nullptr)
        prefetch_rows_.point(tile_.prefetch_rows, row + tile_.rows, column);
      if (rounded_.first != nullptr) rounded_.point(tile_.rounded, row, column);
      if (out_.first != nullptr) out_.point(tile_.out, row, column);
      if (out_.first != nullptr || !terms_) {
        multiply_(tile_);
        if (finishes_in_place_) queue_sums();
        continue;
      }
      auto* sums = reinterpret_cast<float*>(terms_->own(job_.sum_term));
      for (int64_t r = 0; r < tile_.rows; ++r)
        tile_.out[r] = sums + waiting_rows_++ * tile_.columns;
      multiply_(tile_);
      // Narrow tiles share a run of the chain, since each call of a kernel has an overhead.
      const bool waits = item_.end_column - item_.first_column <= stripe &&
                         (waiting_rows_ + Tile::max_rows) * tile_.columns <= Bytecode::tile_limit;
      if (!waits) run_chain(row + tile_.rows, column);
    }
  }

  // Likewise for contiguous rows of the result.
  void queue_sums() {
    for (int64_t r = 0; r < tile_.rows; ++r) {
      if (tile_.out[r] != waiting_sums_ + waiting_count_) {
        run_waiting_sums();
        waiting_sums_ = tile_.out[r];
      }
      waiting_count_ += tile_.columns;
    }
    if (waiting_count_ >= Bytecode::tile_limit * 3 / 4) run_waiting_sums();
  }

  void run_waiting_sums() {
    if (waiting_count_ == 0) return;
    job_.run_chain_in_place(*terms_, waiting_sums_, std::exchange(waiting_count_, 0));
  }

  // On the waiting rows, which come before `end_row`.
  void run_chain(int64_t end_row, int64_t column) {
    const Bytecode& code = *job_.code;
    const int64_t rows = std::exchange(waiting_rows_, 0), row = end_row - rows;
    const int64_t columns = tile_.columns;
    for (size_t i = 0; i < code.loads.size(); ++i) load(i, row, rows, column);
    const int64_t size = gemm_.y.element_size();
    std::byte* out = corner(gemm_.y, column);
    const int64_t* offsets = table(y_table) + row;
    terms_->execute_all_but_last(rows * columns);
    if (step_evenly(offsets, rows, columns)) {
      return terms_->execute_last(0, rows * columns, out + offsets[0] * size);
    }
    for (int64_t r = 0; r < rows; ++r) {
      terms_->execute_last(r * columns, columns, out + offsets[r] * size);
    }
  }

  void load(size_t index, int64_t row, int64_t rows, int64_t column) {
    const auto& [term, source] = job_.code->loads[index];
    const int64_t columns = tile_.columns, size = source.element_size;
    const int64_t step = source.view->strides[column_axis];
    const int64_t* offsets = table(load_tables + index) + row;
    std::byte* first = corner(*source.view, column);
    const int64_t row_step = rows > 1 ? offsets[1] - offsets[0] : 0;
    const bool is_even = step_evenly(offsets, rows, row_step);
    const bool is_dense = is_even && step == 1 && row_step == columns;
    (*terms_)[term] = is_dense ? first + offsets[0] * size : terms_->own(term);
    if (is_dense) return;
    // A vector along the columns is mostly the same as in the tile before.
    const Gathered wanted{is_even ? first + offsets[0] * size : nullptr, row_step, rows, columns};
    if (std::exchange(gathered_[index], wanted) == wanted && is_even) return;
    for (int64_t r = 0, count = is_even ? rows : 1; r < rows; r += count) {
      copy_tile(size, first + offsets[r] * size, {row_step, step},
                terms_->own(term) + r * columns * size, {columns, 1}, count, columns);
    }
  }

  static bool step_evenly(const int64_t* offsets, int64_t count, int64_t step) {
    bool is_even = true;
    for (int64_t r = 1; r < count; ++r) is_even &= offsets[r] == offsets[r - 1] + step;
    return is_even;
  }

  using Gathered = std::tuple<const std::byte*, int64_t, int64_t, int64_t>;

  const GemmJob& job_;
  const Gemm& gemm_ = job_.gemm;
  const Schedule& schedule_ = job_.schedule;
  const RunContext& ctx_;
  int64_t worker_;
  void (*multiply_)(const Tile&) = tile_kernels()[gemm_.arithmetic];
  int64_t panel_width_ = tile_kernels().panel_width;
  int64_t stripe_panels_ = stripe / panel_width_;
  bool finishes_in_place_ = schedule_.chunks == 1 && job_.has_chain_of_sums();
  // Of a tile. Only the scratch memory holds it to a stripe.
  int64_t width_ = finishes_in_place_ || !job_.code ? schedule_.slab_columns : stripe;
  bool streams_x_ = streams_x(job_);
  int64_t x_step_ = 0;
  int64_t* tables_;
  float* partial_sums_;
  Schedule::Item item_;
  // With no `out_`, a chain's register takes the sums.
  Rows x_, start_, addend_, out_, prefetch_rows_;
  RowsOf<uint16_t> rounded_;
  const float *bias_ = nullptr, *slopes_ = nullptr;
  const float* weights_ = nullptr;  // Of the item.
  Tile tile_;
  std::optional<Registers> terms_;
  std::array<Gathered, Chain::max_operands> gathered_{};
  // The sums that have yet to go through the chain: in its register, or in the result.
  int64_t waiting_rows_ = 0;
  float* waiting_sums_ = nullptr;
  int64_t waiting_count_ = 0;
};

}  // namespace

int64_t GemmJob::scratch_size() const { return ScratchLayout(*this).size; }

NextWeights GemmJob::prefetch(std::span<const std::byte> panels) const {
  const int64_t width = tile_kernels().panel_width, stride = gemm.panels.strides[1];
  const bool divides_columns = schedule.blocks.size() == 1 && !schedule.is_small;
  return {panels, divides_columns ? 4 * schedule.slab_columns / width * stride : std::ssize(panels),
          4 * schedule.chunk_depth * width, stride};
}

void GemmJob::run_chain_in_place(const Registers& terms, float* sums, int64_t count) const {
  for (int64_t done = 0; done < count; done += Bytecode::tile_limit) {
    const int64_t size = std::min(count - done, Bytecode::tile_limit);
    terms[sum_term] = sums + done;
    terms.execute_all_but_last(size);
    terms.execute_last(0, size, sums + done);
  }
}

void GemmJob::run(const RunContext& ctx) const {
  if (gemm.window && (!code || has_chain_of_sums())) return slide(ctx);
  WorkQueue::run(schedule.is_small ? 1 : ctx.threads, schedule.items(),
                 [&](uint32_t index, const auto& next) {
                   GemmWorker worker(*this, ctx, index);
                   for (int64_t item = next(); item >= 0; item = next()) worker.run(item);
                 });
}

}  // namespace samewise::onednn
