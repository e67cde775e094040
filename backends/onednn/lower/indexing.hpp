// What gather and scatter share. Both visit the picked elements, which are the result of the one
// and the updates of the other, and find each one's place in x.
#pragma once

#include "lower/ops.hpp"

namespace samewise::onednn {

struct IndexedAxis {
  int64_t size, stride;
  bool clamps;
  bool wraps = false;  // A negative index counts from the end.

  bool holds(int64_t index) const {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
  }
  // -1 for an index that stays out of range.
  int64_t resolve(int64_t index) const {
    if (wraps && index < 0) index += size;
    return holds(index) ? index : !clamps ? -1 : index < 0 ? 0 : size - 1;
  }
};

// All three views have the shape of the picked elements. `table` is x at index 0.
struct Indexing {
  View picked, indices, table;
  IndexedAxis axis;

  Indexing(const Node& node, const View& x, const View& given_indices, const View& elements)
      : picked(elements) {
    const int64_t indexed = node.integer("axis");
    const int64_t batch = node.integer("batch_dims");
    const Ints own = axis_range(indexed, indexed + given_indices.rank() - batch);
    indices = given_indices.broadcast_along(joined(row_major(batch), own), picked.shape);
    table = x.permuted(without(row_major(x.rank()), {indexed}))
                .broadcast_along(without(row_major(picked.rank()), own), picked.shape);
    axis = {x.shape[indexed], x.strides[indexed], node.integer("out_of_range") == SW_INDEX_CLAMP};
  }

  Walk walk() const {
    return {picked.shape, std::array<Sizes, 3>{picked.strides, indices.strides, table.strides},
            4096};
  }

  // Calls visit(element, place), where an index that is out of range has a spare zero as its place.
  // If a row and its places are both contiguous, it calls visit_run(elements, places, count), and
  // then such an index gives null.
  template <class T, class Visit, class VisitRun>
  void for_each_place(const RunContext& ctx, const Walk& walk, const Walk::Tile& tile,
                      const Visit& visit, const VisitRun& visit_run) const {
    std::array pitches = {walk.pitch(0), walk.pitch(1), walk.pitch(2)};
    int64_t rows = tile.rows;
    int64_t columns = tile.columns;
    if (columns < 8 && rows > columns) {
      std::swap(rows, columns);
      for (Pitch& pitch : pitches) pitch = pitch.swapped();
    }
    const int64_t element_step = pitches[0].column;
    const int64_t index_step = pitches[1].column;
    const int64_t table_step = pitches[2].column;
    const IndexedAxis along = axis;
    T* const elements = ctx.at<T>(picked) + tile.offsets[0];
    const int64_t* const all_indices = ctx.at<int64_t>(indices) + tile.offsets[1];
    T* const lines = ctx.at<T>(table) + tile.offsets[2];
    for (int64_t row = 0; row < rows; ++row) {
      T* const element = elements + row * pitches[0].row;
      const int64_t* const index = all_indices + row * pitches[1].row;
      T* const line = lines + row * pitches[2].row;
      if (index_step == 0 && element_step == 1 && table_step == 1) {
        const int64_t at = along.resolve(*index);
        visit_run(element, at < 0 ? nullptr : line + at * along.stride, columns);
        continue;
      }
      if (element_step == 1 && index_step == 1 && table_step == 0) {
        visit_row(along, element, 1, index, 1, line, 0, columns, visit);
      } else {
        visit_row(along, element, element_step, index, index_step, line, table_step, columns,
                  visit);
      }
    }
  }

  template <class T, class Visit>
  [[gnu::always_inline]] static void visit_row(IndexedAxis along, T* element, int64_t element_step,
                                               const int64_t* index, int64_t index_step, T* line,
                                               int64_t table_step, int64_t count, Visit visit) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = index[i * index_step];
      if (along.holds(at)) [[likely]] {
        visit(element[i * element_step], line[i * table_step + at * along.stride]);
        continue;
      }
      T nowhere{};
      const int64_t resolved = along.resolve(at);
      visit(element[i * element_step],
            resolved >= 0 ? line[i * table_step + resolved * along.stride] : nowhere);
    }
  }
};

// In row-major order. Empty unless they are a constant.
std::vector<int64_t> constant_indices(const Plan& plan, const View& indices);

// Neighbouring updates that go to neighbouring places.
struct UpdateRun {
  int64_t from, to, count;
};

// Combines the runs of each line of `updates` into that line of `y`. Both are dense matrices.
void combine_runs(const RunContext& ctx, const View& updates, std::span<const UpdateRun> runs,
                  Kernel combine, const View& y);

}  // namespace samewise::onednn
