#include "gemm/byte_gemm.hpp"

#include "gemm/job.hpp"

namespace samewise::onednn {
namespace {

// Bytes are a quarter of the size of floats, so the whole depth is one chunk.
struct ByteJob {
  Gemm gemm;
  Schedule schedule;
  ByteWeights weights;
  bool is_depthwise = is_by_channel(gemm.arithmetic);
  // The length of a group in what is given for each column.
  int64_t width = round_up(schedule.columns, ByteRows::column_padding);
  ByteRows shared = {};
  View starts = {};  // [region, group * width + column]
  std::optional<View> factors = {}, offsets = {}, padding = {};

  void run(const RunContext& ctx) const {
    WorkQueue::run(schedule.is_small ? 1 : ctx.threads, schedule.items(),
                   [&](uint32_t worker, const auto& next) {
                     auto* tables = ctx.scratch_of<int64_t>(worker);
                     for (int64_t index = next(), block = -1; index >= 0; index = next()) {
                       const Schedule::Item item = schedule.item_at(index);
                       if (std::exchange(block, item.block) != block) fill_tables(item, tables);
                       run_item(ctx, item, tables);
                     }
                   });
  }

  // The offsets of a block's rows in x, and then those in y.
  void fill_tables(const Schedule::Item& item, int64_t* tables) const {
    for (const auto& [region, first, rows] : schedule.blocks[item.block]) {
      gemm.regions[region].x_offsets(first, rows, tables);
      gemm.regions[region].offsets_in(gemm.y, first, rows, tables + schedule.max_rows);
      tables += rows;
    }
  }

  const int32_t* remainders_of(int64_t group) const {
    if (weights.remainders == nullptr) return nullptr;
    const int64_t columns = gemm.panels.shape[1] * tile_kernels().panel_width;
    return weights.remainders + group * columns / byte_kernels().lanes;
  }

  void run_item(const RunContext& ctx, const Schedule::Item& item, const int64_t* tables) const {
    ByteRows rows = shared;
    rows.has_other_threads = ctx.threads > 1;
    rows.x = ctx.at<uint8_t>(gemm.x) + 4 * item.group * gemm.x_group_stride;
    rows.y = ctx.at(gemm.y) + item.group * gemm.y.strides[group_axis] * gemm.y.element_size();
    rows.weights = ctx.at<int32_t>(gemm.panels) + item.group * gemm.panels.strides[0];
    rows.remainders = remainders_of(item.group);
    if (factors && offsets) {
      rows.factors = ctx.at<float>(*factors) + item.group * width;
      rows.offsets = ctx.at<float>(*offsets) + item.group * width;
    }
    if (padding) rows.padding = ctx.at<uint8_t>(*padding);
    const int64_t step = is_depthwise ? schedule.slab_columns : Schedule::stripe;
    for (int64_t column = item.first_column; column < item.end_column; column += step) {
      rows.first_column = column;
      rows.end_column = std::min(column + step, item.end_column);
      // The next stripe follows this one.
      const int64_t next = (column + step) / tile_kernels().panel_width * rows.weight_stride;
      rows.ahead = reinterpret_cast<uintptr_t>(rows.weights) + next * sizeof(int32_t);
      rows.x_rows = tables;
      for (const Schedule::Piece& piece : schedule.blocks[item.block]) {
        rows.rows = piece.rows;
        rows.y_rows = rows.x_rows + schedule.max_rows;
        rows.segments = gemm.regions[piece.region].segments;
        rows.start = ctx.at<int32_t>(starts) + item.group * width +
                     static_cast<int64_t>(piece.region) * starts.strides[0];
        weights.kernel(rows);
        rows.x_rows += piece.rows;
      }
    }
  }

  // One number for each channel, in the kernel's order.
  template <class T>
  std::vector<T> by_column(const std::vector<T>& numbers) const {
    std::vector<T> placed(schedule.groups * width);
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      const int64_t column = i % schedule.columns;
      placed[i / schedule.columns * width +
             (is_depthwise ? byte_kernels().depthwise_place(column) : column)] = numbers[i];
    }
    return placed;
  }

  // For each column, the sum of the weights that a region multiplies: its product with ones.
  std::vector<int32_t> weight_sums(const Plan& plan, const Region& region) const {
    const uint32_t one = gemm.arithmetic == Arithmetic::pairs ? 0x00010001 : 0x01010101;
    const std::vector<uint32_t> ones(is_depthwise ? width : gemm.depth, one);
    std::vector<Segment> segments = region.segments;
    for (Segment& segment : segments) segment.x = 0;
    const std::vector<int32_t> zeros(width);
    std::vector<int32_t> sums(schedule.groups * schedule.columns);
    const int64_t first_row = 0;
    ByteRows rows = shared;
    rows.rows = 1;
    rows.end_column = schedule.columns;
    rows.x = rows.padding = reinterpret_cast<const uint8_t*>(ones.data());
    rows.x_rows = rows.y_rows = &first_row;
    rows.segments = segments;
    rows.start = zeros.data();
    for (int64_t group = 0; group < schedule.groups; ++group) {
      rows.y = sums.data() + group * schedule.columns;
      rows.weights = static_cast<const int32_t*>(plan.buffers[gemm.panels.buffer].data) +
                     group * gemm.panels.strides[0];
      rows.ahead = reinterpret_cast<uintptr_t>(rows.weights);
      rows.remainders = remainders_of(group);
      weights.kernel(rows);
    }
    return by_column(sums);
  }
};

// Each sum starts from bias - zero * (the sum of its weights), which centres x. A depthwise filter
// multiplies its padding too, so its regions do not differ.
View starts_of(Plan& plan, const ByteJob& job, const View& zero, const std::vector<int32_t>& bias) {
  const std::optional<int> known = unsigned_scalar(plan, zero);
  const std::span<const Region> regions = job.gemm.regions;
  const std::vector<int32_t> biases = job.by_column(bias);
  const Ints shape = {job.is_depthwise || known == 0 ? 1 : std::ssize(regions), std::ssize(biases)};
  const auto matrix = [&](std::vector<int32_t> numbers) {
    return plan.reshape(plan.constant(SW_I32, std::move(numbers)), shape);
  };
  if (known == 0) return matrix(biases);
  std::vector<int32_t> sums;
  for (const Region& region : regions.first(shape[0])) {
    std::ranges::copy(job.weight_sums(plan, region), std::back_inserter(sums));
  }
  if (known) {
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = static_cast<int32_t>(biases[i % biases.size()] - int64_t{*known} * sums[i]);
    }
    return matrix(std::move(sums));
  }
  Chain chain(plan, shape);
  const Term excess = chain.apply(SW_OP_MUL, {chain.cast(chain.read(zero.broadcast(shape)), SW_I32),
                                              chain.read(matrix(std::move(sums)))});
  const Term first = chain.read(plan.constant(SW_I32, biases).broadcast(shape));
  return chain.write(chain.apply(SW_OP_SUB, {first, excess}), {0, 1}, "zero point's share");
}

// Gives each tap a segment. After an odd count comes the last one again, which has no weight.
void list_all_taps(Region& region, int64_t taps) {
  std::vector<Segment> all(round_up(taps, 2), Segment{0, 0, 0});
  for (const Segment& tap : region.segments) all[tap.line] = tap;
  all.back() = all[taps - 1];
  region.segments = std::move(all);
}

}  // namespace

void add_byte_gemm(Plan& plan, std::string name, Gemm gemm, const ByteWeights& weights,
                   const View& x_zero, const Requantisation& requantisation) {
  Schedule schedule(gemm, plan.threads);
  const auto job =
      std::make_shared<ByteJob>(ByteJob{std::move(gemm), std::move(schedule), weights});
  Step step{.name = std::move(name),
            .reads = {job->gemm.x, job->gemm.panels},
            .writes = {job->gemm.y},
            .run = [job](const RunContext& ctx) { job->run(ctx); },
            .scratch_size = 2 * job->schedule.max_rows * int64_t{sizeof(int64_t)}};
  const int64_t line_bytes = tile_kernels().panel_width * int64_t{sizeof(int32_t)};
  const int64_t tiles = divide_up(job->schedule.max_rows, Tile::max_rows);
  job->shared = {.weight_stride = job->gemm.panels.strides[job->is_depthwise ? 0 : 1],
                 .range = requantisation.range,
                 .ahead_step = std::min<int64_t>(divide_up(line_bytes, tiles), SW_ALIGNMENT)};
  if (job->is_depthwise) {
    for (Region& region : job->gemm.regions) list_all_taps(region, job->gemm.depth);
    const std::optional<int> known = unsigned_scalar(plan, x_zero);
    job->padding = known ? plan.constant(SW_U8, std::vector<uint8_t>(job->width, *known))
                         : plan.dense(x_zero.broadcast({job->width}));
    step.reads.push_back(*job->padding);
  }
  job->starts = starts_of(plan, *job, x_zero, requantisation.bias)
                    .broadcast({std::ssize(job->gemm.regions), job->schedule.groups * job->width});
  step.reads.push_back(job->starts);
  if (!requantisation.factors.empty()) {
    job->factors = plan.constant(SW_F32, job->by_column(requantisation.factors));
    job->offsets = plan.constant(SW_F32, job->by_column(requantisation.offsets));
    step.reads.insert(step.reads.end(), {*job->factors, *job->offsets});
  }
  plan.add(std::move(step));
}

}  // namespace samewise::onednn
