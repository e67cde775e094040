#include "products/worker.hpp"

namespace samewise::onednn {
namespace {

constexpr int64_t stripe = Schedule::stripe;

// Each of these tensors has a table of the offsets of a block's rows. The tape's loads follow.
enum Table : uint8_t { x_table, y_table, addend_table, partial_table, load_tables };

// A table repeats its last entry, so that a whole tile can be pointed to from any row, or its end.
int64_t table_length(const Schedule& schedule) { return schedule.most_rows + Tile::most_rows; }

// A block's rows in one tensor.
template <class Element>
struct RowsOf {
  Element* first = nullptr;
  const int64_t* offsets = nullptr;
  int64_t column_step = 0;

  template <class Pointer>
  void point(std::array<Pointer, Tile::most_rows>& pointers, int64_t row, int64_t column) const {
    Element* const base = first + column * column_step;
    const int64_t* const from = offsets + row;
#pragma GCC unroll 6
    for (int r = 0; r < Tile::most_rows; ++r)
      pointers[r] = reinterpret_cast<Pointer>(base + from[r]);
  }
};
using Rows = RowsOf<float>;

// A worker's scratch memory: the tape's registers, the tables, and the sums between two chunks.
struct ScratchLayout {
  int64_t tables, partial_sums, size;

  explicit ScratchLayout(const ProductJob& job) : tables(job.tape ? job.tape->scratch_size : 0) {
    const int64_t rows = job.schedule.most_rows;
    const int64_t count = load_tables + (job.tape ? std::ssize(job.tape->loads) : 0);
    partial_sums =
        aligned_size(tables + count * table_length(job.schedule) * int64_t{sizeof(int64_t)});
    size = partial_sums + (job.schedule.chunks > 1 ? rows * stripe * int64_t{sizeof(float)} : 0);
  }
};

// The offsets of a piece's rows, in a tensor that has those strides inside the region.
void number_rows(const RowIndex& size, int64_t start, const RowIndex& strides,
                 const Schedule::Piece& piece, int64_t* offsets) {
  RowIndex index{};
  for (int64_t axis = row_axes - 1, rest = piece.first; rest != 0; rest /= size[axis--]) {
    index[axis] = rest % size[axis];
    start += index[axis] * strides[axis];
  }
  const int64_t step = strides.back();
  for (int64_t left = piece.rows; left > 0;) {
    const int64_t count = std::min(left, size.back() - index.back());
    for (int64_t i = 0; i < count; ++i) offsets[i] = start + i * step;
    offsets += count;
    left -= count;
    start -= std::exchange(index.back(), 0) * step;
    for (size_t axis = row_axes - 1; axis-- > 0;) {
      start += strides[axis];
      if (++index[axis] < size[axis]) break;
      start -= std::exchange(index[axis], 0) * strides[axis];
    }
  }
}

// Whether x is many rows that lie end to end, and the weights are few.
bool streams_x(const ProductJob& job) {
  const Product& product = job.product;
  return product.regions.size() == 1 && product.regions[0].x_strides.back() == product.depth &&
         !is_by_channel(product.arithmetic) && product.panels.count() <= 65536 &&
         job.schedule.blocks.size() >= 8;
}

class ProductWorker {
 public:
  ProductWorker(const ProductJob& job, const Frame& frame, uint32_t worker)
      : job_(job),
        product_(job.product),
        schedule_(job.schedule),
        frame_(frame),
        worker_(worker),
        multiply_(tile_kernels()[product_.arithmetic]),
        panel_width_(tile_kernels().panel_width) {
    const ScratchLayout layout(job);
    tables_ = reinterpret_cast<int64_t*>(frame.scratch_of(worker) + layout.tables);
    partial_sums_ = reinterpret_cast<float*>(frame.scratch_of(worker) + layout.partial_sums);
    tile_.panel_stride = product_.panels.strides[1];
    if (job.tape) terms_.emplace(*job.tape, frame, worker, Tape::tile_limit);
  }

  void run(int64_t index) {
    const Schedule::Item item = schedule_.item_at(index);
    if (std::exchange(item_, item).block != item.block) number_block();
    for (int64_t chunk = 1; chunk < schedule_.chunks; ++chunk) {
      run_chunk(chunk - 1, weights_of(job_, item, chunk));
    }
    run_chunk(schedule_.chunks - 1, weights_after(index));
  }

 private:
  // A chunk of a slab's weights.
  struct Weights {
    const float* first;
    int64_t panel_stride, panel_bytes;
  };

  Weights weights_of(const ProductJob& job, const Schedule::Item& item, int64_t chunk) const {
    const View& panels = job.product.panels;
    const int64_t words = job.schedule.chunk_depth * panel_width_;
    return {frame_.at<float>(panels) + item.group * panels.strides[0] +
                item.first_column / panel_width_ * panels.strides[1] + chunk * words,
            panels.strides[1], words * int64_t{sizeof(float)}};
  }

  // After its own range a worker mostly goes on to the next product.
  Weights weights_after(int64_t index) const {
    const ProductJob* next = frame_.next_product;
    if ((index + 1) % schedule_.items() != job_.first_item(frame_, worker_ + 1) ||
        next == nullptr) {
      return weights_of(job_, schedule_.item_at((index + 1) % schedule_.items()), 0);
    }
    return weights_of(*next, next->schedule.item_at(next->first_item(frame_, worker_)), 0);
  }

  int64_t* table(size_t which) const { return tables_ + which * table_length(schedule_); }

  void number_block() {
    int64_t row = 0;
    for (const Schedule::Piece& piece : schedule_.blocks[item_.block]) {
      const Region& region = product_.regions[piece.region];
      number_rows(region.size, region.x_start, region.x_strides, piece, table(x_table) + row);
      const auto number = [&](const View& view, size_t which) {
        int64_t start = 0;
        RowIndex strides{};
        for (size_t axis = 0; axis < row_axes; ++axis) {
          start += region.first[axis] * view.strides[axis];
          strides[axis] = region.step[axis] * view.strides[axis];
        }
        number_rows(region.size, start, strides, piece, table(which) + row);
      };
      number(product_.y, y_table);
      if (product_.addend) number(*product_.addend, addend_table);
      for (size_t i = 0; job_.tape && i < job_.tape->loads.size(); ++i) {
        number(*job_.tape->loads[i].source.view, load_tables + i);
      }
      row += piece.rows;
    }
    const auto repeat_last = [&](Table which) {
      std::fill_n(table(which) + row, Tile::most_rows, table(which)[row - 1]);
    };
    repeat_last(x_table);
    repeat_last(y_table);
    if (product_.addend) repeat_last(addend_table);
    if (schedule_.chunks == 1) return;
    for (int64_t r = 0; r < row; ++r) table(partial_table)[r] = r * stripe;
    repeat_last(partial_table);
  }

  // The item's group and that column, in a tensor's first row.
  template <class T = std::byte>
  T* corner(const View& view, int64_t column) const {
    const int64_t offset =
        item_.group * view.strides[group_axis] + column * view.strides[column_axis];
    return reinterpret_cast<T*>(frame_.at(view) + offset * view.element_size());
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
  void run_chunk(int64_t chunk, const Weights& next) {
    const Schedule::Block& block = schedule_.blocks[item_.block];
    int64_t prefetches = 1;
    for (const Schedule::Piece& piece : block) {
      prefetches += divide_up(piece.rows, Tile::most_rows) * prefetches_of(piece, chunk);
    }
    const int64_t step = std::min<int64_t>(divide_up(next.panel_bytes, prefetches), 128);
    const auto ahead = reinterpret_cast<uintptr_t>(next.first);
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
        run_rows(row, streams_x_ ? aim_at_x(row, chunk) : ahead + fetched);
        fetched += tile_.ahead_step * each;
      }
    }
  }

  // Weights that stay in cache need no prefetch, so the rows of x two tiles below get it instead.
  uintptr_t aim_at_x(int64_t row, int64_t chunk) {
    const int64_t tile_words = Tile::most_rows * product_.depth;
    if (row == 0) {
      const int64_t panels = divide_up(item_.end_column - item_.first_column, panel_width_);
      const int64_t share =
          item_.first_column == 0 && chunk == 0 ? divide_up(tile_words, panels) : 0;
      tile_.ahead_panel_stride = share;
      x_step_ = divide_up(2 * share * int64_t{sizeof(float)}, schedule_.chunk_depth);
    }
    tile_.ahead_step = x_step_;
    return reinterpret_cast<uintptr_t>(frame_.at<float>(product_.x) + table(x_table)[row]) +
           2 * tile_words * sizeof(float);
  }

  // What is the same for all tiles of a chunk is worked out once: a shallow tile is soon done.
  void begin_chunk(int64_t chunk) {
    const bool is_first = chunk == 0;
    const bool is_last = chunk + 1 == schedule_.chunks;
    const auto rows_of = [&](const View& view, size_t which) -> Rows {
      return {corner<float>(view, 0), table(which), 1};
    };
    const Rows partial{partial_sums_, table(partial_table), 0};
    x_ = {frame_.at<float>(product_.x) + item_.group * product_.x_group_stride, table(x_table),
          is_by_channel(product_.arithmetic) ? 1 : 0};
    start_ = is_first ? Rows{} : partial;
    addend_ = is_last && product_.addend ? rows_of(*product_.addend, addend_table) : Rows{};
    const bool writes_y = job_.writes_y && (!terms_ || finishes_in_place_);
    out_ = !is_last ? partial : writes_y ? rows_of(product_.y, y_table) : Rows{};
    rounded_ = {};
    if (is_last && job_.rounded) rounded_ = {corner<uint16_t>(*job_.rounded, 0), table(y_table), 1};
    // The rows below a tile will soon be needed in the addend or the result, and may have been left
    // in another core's cache. The last chunk fetches the addend's, so the first gets the result's.
    const bool fetches_y = (product_.addend ? is_first : is_last) && job_.writes_y &&
                           product_.y.element_size() == sizeof(float);
    soon_ = addend_.first != nullptr ? addend_ : fetches_y ? rows_of(product_.y, y_table) : Rows{};
    bias_ = is_last && product_.bias ? corner<float>(*product_.bias, 0) : nullptr;
    weights_ = weights_of(job_, item_, 0).first;
    tile_.clamp = is_last && product_.clamp ? &*product_.clamp : nullptr;
    tile_.start[0] = nullptr;
    tile_.addend[0] = nullptr;
    tile_.soon[0] = 0;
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
      x_.point(tile_.x, row, column);
      if (start_.first != nullptr) start_.point(tile_.start, row, column);
      if (addend_.first != nullptr) addend_.point(tile_.addend, row, column);
      if (soon_.first != nullptr) soon_.point(tile_.soon, row + tile_.rows, column);
      if (rounded_.first != nullptr) rounded_.point(tile_.rounded, row, column);
      if (out_.first != nullptr) out_.point(tile_.out, row, column);
      if (out_.first != nullptr || !terms_) {
        multiply_(tile_);
        if (finishes_in_place_) run_tape_in_place();
        continue;
      }
      auto* sums = reinterpret_cast<float*>(terms_->own(job_.sum_term));
      for (int64_t r = 0; r < tile_.rows; ++r) tile_.out[r] = sums + r * tile_.columns;
      multiply_(tile_);
      run_tape(row, column);
    }
  }

  // Rows that lie end to end are one run, since a function is slow to start.
  void run_tape_in_place() const {
    for (int64_t r = 0; r < tile_.rows;) {
      float* first = tile_.out[r];
      float* end = first;
      for (; r < tile_.rows && tile_.out[r] == end; ++r) end += tile_.columns;
      for (; first < end; first += std::min<int64_t>(end - first, Tape::tile_limit)) {
        const int64_t count = std::min<int64_t>(end - first, Tape::tile_limit);
        (*terms_)[job_.sum_term] = first;
        terms_->execute_all_but_last(count);
        terms_->execute_last(0, count, first);
      }
    }
  }

  void run_tape(int64_t row, int64_t column) {
    const Tape& tape = *job_.tape;
    const int64_t columns = tile_.columns;
    if (std::exchange(gathered_columns_, columns) != columns) gathered_ = {};
    for (size_t i = 0; i < tape.loads.size(); ++i) {
      const auto& [term, source] = tape.loads[i];
      const int64_t size = source.element_size;
      const std::byte* first = corner(*source.view, column);
      for (int64_t r = 0; r < tile_.rows; ++r) {
        // A vector along the columns is mostly the same as in the tile before.
        const std::byte* wanted = first + table(load_tables + i)[row + r] * size;
        if (std::exchange(gathered_[i][r], wanted) == wanted) continue;
        copy_tile(size, wanted, {0, source.view->strides[column_axis]},
                  terms_->own(term) + r * columns * size, {0, 1}, 1, columns);
      }
    }
    const int64_t size = product_.y.element_size();
    std::byte* out = corner(product_.y, column);
    const int64_t* offsets = table(y_table) + row;
    bool is_one_run = true;
    for (int64_t r = 1; r < tile_.rows; ++r) is_one_run &= offsets[r] == offsets[0] + r * columns;
    terms_->execute_all_but_last(tile_.rows * columns);
    if (is_one_run) return terms_->execute_last(0, tile_.rows * columns, out + offsets[0] * size);
    for (int64_t r = 0; r < tile_.rows; ++r) {
      terms_->execute_last(r * columns, columns, out + offsets[r] * size);
    }
  }

  const ProductJob& job_;
  const Product& product_;
  const Schedule& schedule_;
  const Frame& frame_;
  int64_t worker_;
  void (*multiply_)(const Tile&);
  int64_t panel_width_;
  int64_t stripe_panels_ = stripe / panel_width_;
  // A chain of the sums alone, such as an activation, needs no register for them.
  bool finishes_in_place_ = schedule_.chunks == 1 && job_.tape && job_.tape->loads.empty() &&
                            product_.y.element_size() == sizeof(float);
  // Of a tile. Only the scratch memory holds it to a stripe.
  int64_t width_ = finishes_in_place_ || !job_.tape ? schedule_.slab_columns : stripe;
  bool streams_x_ = streams_x(job_);
  int64_t x_step_ = 0;
  int64_t* tables_;
  float* partial_sums_;
  Schedule::Item item_;
  Rows x_, start_, addend_, out_, soon_;  // With no `out_`, a tape's register takes the sums.
  RowsOf<uint16_t> rounded_;
  const float* bias_ = nullptr;
  const float* weights_ = nullptr;  // Of the item.
  Tile tile_;
  std::optional<Registers> terms_;
  std::array<std::array<const std::byte*, Tile::most_rows>, Chain::max_operands> gathered_{};
  int64_t gathered_columns_ = 0;
};

}  // namespace

int64_t ProductJob::scratch_size() const { return ScratchLayout(*this).size; }

int64_t ProductJob::first_item(const Frame& frame, int64_t worker) const {
  return Shares::start_of(schedule.is_small ? 1 : frame.threads, schedule.items(), worker);
}

void ProductJob::run(const Frame& frame) const {
  Shares::run(schedule.is_small ? 1 : frame.threads, schedule.items(),
              [&](uint32_t index, const auto& next) {
                ProductWorker worker(*this, frame, index);
                for (int64_t item = next(); item >= 0; item = next()) worker.run(item);
              });
}

}  // namespace samewise::onednn
