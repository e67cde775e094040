// scatter.
#include "lower/indexing.hpp"

namespace samewise::onednn {
namespace {

// Empty unless the indices are constant, and their runs are long enough to fill vectors.
std::vector<UpdateRun> runs_of(const std::vector<int64_t>& indices, const IndexedAxis& axis) {
  std::vector<UpdateRun> runs;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t index = axis.resolve(indices[i]);
    if (index < 0) continue;
    UpdateRun* last = runs.empty() ? nullptr : &runs.back();
    if (last != nullptr && last->from + last->count == i && last->to + last->count == index) {
      ++last->count;
      continue;
    }
    if (runs.size() >= indices.size() / 8) return {};
    runs.push_back({i, index, 1});
  }
  return runs;
}

// Puts the updates into y, in one type.
class Scatter {
 public:
  Scatter(Plan& plan, const Node& node, const View& y, const View& indices, const View& updates)
      : whole_(node, y, indices, updates), y_(y), reduction_(node.integer("reduction")) {
    const int64_t axis = node.integer("axis");
    if (reduction_ != SW_REDUCE_REPLACE) combine_ = combiner_for(reduction_, y.dtype);
    if (combine_ != nullptr && node.integer("batch_dims") == 0 && axis == y.rank() - 1 &&
        y.is_dense() && updates.is_dense()) {
      runs_ = runs_of(constant_indices(plan, indices), whole_.axis);
    }
    // Threads divide another axis, so updates at equal indices do not race, and keep their order.
    const Ints others = without(updates.order(), {axis});
    const auto divided = std::ranges::find_if(others, [&](int64_t other) {
      return updates.shape[other] >= (updates.strides[other] == 1 ? 256 : 2);
    });
    const int64_t size = divided != others.end() ? updates.shape[*divided] : 1;
    // Or else each looks at all the indices of rows, and changes only its own stretch of y.
    const bool divides_y = size == 1 && indices.count() == updates.shape[axis] &&
                           y.strides[axis] >= 16 && y.strides[axis] < y.count();
    const int64_t count = std::min(divides_y ? 4 : size, static_cast<int64_t>(plan.threads));
    for (int64_t i = 0; i < count; ++i) {
      Indexing part = whole_;
      const int64_t first = size * i / count;
      for (View* view : {&part.picked, &part.indices, &part.table}) {
        if (size > 1) *view = view->narrowed(*divided, first, size * (i + 1) / count - first);
      }
      parts_.push_back({part, part.walk(), divides_y ? y.count() * i / count : 0,
                        divides_y ? y.count() * (i + 1) / count : y.count()});
    }
  }

  void run(const RunContext& ctx) const {
    const int64_t count = whole_.picked.count();
    if (!runs_.empty()) {
      const int64_t lines = y_.count() / y_.shape.back();
      return combine_runs(ctx, whole_.picked.reshaped({lines, count / lines}).value(), runs_,
                          combine_, y_.reshaped({lines, y_.shape.back()}).value());
    }
    ctx.for_each(std::ssize(parts_), count / std::ssize(parts_), [&](int64_t part, uint32_t) {
      const auto add = [](auto update, auto& place) { place += update; };
      if (reduction_ == SW_REDUCE_SUM && y_.dtype == SW_F32) return run_part<float>(ctx, part, add);
      if (reduction_ == SW_REDUCE_SUM && y_.dtype == SW_F64)
        return run_part<double>(ctx, part, add);
      with_unsigned(y_.element_size(), [&]<class T>(T) {
        if (combine_ == nullptr) return run_part<T>(ctx, part, [](T update, T& y) { y = update; });
        if (reduction_ == SW_REDUCE_SUM) return run_part<T>(ctx, part, add);
        run_part<T>(ctx, part, [combine = combine_](const T& update, T& place) {
          combine(&place, &update, nullptr, &place, 1);
        });
      });
    });
  }

 private:
  struct Part {
    Indexing indexing;
    Walk walk;
    int64_t begin, end;  // The elements of y that it may change.
  };

  template <class T, class Put>
  void run_part(const RunContext& ctx, int64_t index, const Put& put) const {
    const Part& part = parts_[index];
    T* const begin = ctx.at<T>(y_) + part.begin;
    T* const end = ctx.at<T>(y_) + part.end;
    const auto put_run = [&](const T* updates, T* places, int64_t count) {
      if (places == nullptr || places >= end || places + count <= begin) return;
      T* const first = std::max(places, begin);
      updates += first - places;
      count = std::min(places + count, end) - first;
      if (combine_ != nullptr) return combine_(first, updates, nullptr, first, count);
      std::copy_n(updates, count, first);
    };
    const auto put_own = [=](const T& update, T& place) {
      if (!std::less()(&place, begin) && std::less()(&place, end)) put(update, place);
    };
    part.walk.for_each_tile(0, part.walk.tile_count(), [&](const Walk::Tile& tile) {
      if (part.end - part.begin == y_.count()) {
        return part.indexing.for_each_place<T>(ctx, part.walk, tile, put, put_run);
      }
      part.indexing.for_each_place<T>(ctx, part.walk, tile, put_own, put_run);
    });
  }

  Indexing whole_;
  View y_;
  int64_t reduction_;
  Kernel combine_ = nullptr;
  std::vector<UpdateRun> runs_;
  std::vector<Part> parts_;
};

// Updates come one at a time, so their sum cannot be blocked. In f32 it may have this many terms.
constexpr int64_t most_f32_updates = 4000;

// It may also say so of several indices that together have too many.
bool has_crowded_index(std::span<const int64_t> indices, IndexedAxis axis) {
  constexpr size_t buckets = 4093;
  std::array<uint16_t, buckets> counts{};
  return std::ranges::any_of(indices, [&](int64_t index) {
    const int64_t at = axis.resolve(index);
    return at >= 0 && ++counts[static_cast<uint32_t>(at) % buckets] > most_f32_updates;
  });
}

// Both are dense, in one order.
void convert_all(const RunContext& ctx, const View& from, const View& to) {
  const Kernel convert = conversion_kernel(from.dtype, to.dtype);
  parallel_ranges(ctx.threads, to.count(), 1, [&](int64_t begin, int64_t end, uint32_t) {
    convert(ctx.at(from) + begin * from.element_size(), nullptr, nullptr,
            ctx.at(to) + begin * to.element_size(), end - begin);
  });
}

// It changes `y`, which is dense.
Step scatter_step(Plan& plan, const Node& node, const Views& in, const View& y) {
  // Along a single axis, any walk takes the updates in their order.
  const Ints batch = Sizes(in[1].shape).first(node.integer("batch_dims"));
  const int64_t picks = in[1].count() / sdk::element_count(batch);
  Ints shape = y.shape;
  shape[node.integer("axis")] = picks;
  View indices = plan.reshape(converted(plan, in[1], SW_I64), joined(batch, {picks}));
  View updates = plan.reshape(converted(plan, in[2], y.dtype), shape);
  const IndexedAxis axis = Indexing(node, y, indices, updates).axis;
  const bool may_widen = node.integer("reduction") == SW_REDUCE_SUM && y.dtype == SW_F32 &&
                         picks > most_f32_updates &&
                         (!plan.is_constant(indices) || !indices.is_dense() ||
                          has_crowded_index(constant_indices(plan, indices), axis));
  if (may_widen) {
    indices = plan.dense(indices, indices.order());
    updates = plan.dense(updates, updates.order());
  }
  const Scatter scatter(plan, node, y, indices, updates);
  Step step{.name = "scatter", .reads = {updates, indices}, .writes = {y}};
  step.run = [scatter](const RunContext& ctx) { scatter.run(ctx); };
  if (may_widen) {
    const View sums = plan.allocate(SW_F64, y.shape, y.order());
    const View terms = plan.allocate(SW_F64, shape, updates.order());
    step.writes.insert(step.writes.end(), {sums, terms});
    step.run = [=, wide = Scatter(plan, node, sums, indices, terms)](const RunContext& ctx) {
      const std::span<const int64_t> all(ctx.at<int64_t>(indices), indices.count());
      if (!has_crowded_index(all, axis)) return scatter.run(ctx);
      convert_all(ctx, y, sums);
      convert_all(ctx, updates, terms);
      wide.run(ctx);
      convert_all(ctx, sums, y);
    };
  }
  return step;
}

}  // namespace

void combine_runs(const RunContext& ctx, const View& updates, std::span<const UpdateRun> runs,
                  Kernel combine, const View& y) {
  const int64_t size = y.element_size();
  ctx.for_each(y.shape[0], updates.shape[1], [&](int64_t line, uint32_t) {
    const std::byte* from = ctx.at(updates) + line * updates.shape[1] * size;
    std::byte* to = ctx.at(y) + line * y.shape[1] * size;
    for (const UpdateRun& run : runs) {
      combine(to + run.to * size, from + run.from * size, nullptr, to + run.to * size, run.count);
    }
  });
}

View lower_scatter(Plan& plan, const Node& node, const Views& in) {
  if (in[2].count() == 0) return in[0];
  const bool replaces = node.integer("reduction") == SW_REDUCE_REPLACE;
  const sw_dtype dtype = replaces ? in[0].dtype : working_type(in[0].dtype);
  const View y = plan.allocate(dtype, in[0].shape, in[0].order());
  plan.update(converted(plan, in[0], dtype), scatter_step(plan, node, in, y));
  return converted(plan, y, in[0].dtype);
}

}  // namespace samewise::onednn
