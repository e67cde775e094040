// lstm and gru. One GEMM gives what x adds to the gates at all times, and one step does the rest.
#include "gemm/gemm.hpp"
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// The gates of this many units and rows go from the GEMM to the new state while they are in cache.
constexpr int64_t cell_units = 64;
constexpr int64_t cell_rows = 4 * Tile::max_rows;
constexpr int64_t most_gates = 4;

// One product of h, and what follows it.
struct Pass {
  CellPass kind;
  int64_t first_gate, gates;
  // Of r, with a group for each gate. Few units have one group for all, since a narrow product
  // would wait for each of its own sums.
  View panels;
  CellKernel update = vector_kernels().cells(kind);
};

struct Recurrence {
  std::vector<Pass> passes;  // At each time.
  bool reverse;
  View inputs;  // [T, B, gates * H]
  View first_h;
  View extra;  // An lstm's first c, or a gru's r_bias.
  View y;
  View state;  // [B, H]: an lstm's c, or the reset h.

  int64_t times = y.shape[0], batch = y.shape[1], size = y.shape[2];
  int64_t weights = inputs.shape[2] * size;
  bool has_few_weights = weights <= 65536;
};

// From `begin` to before `end`.
struct Interval {
  int64_t begin, end;
};

// A worker's share of the cells.
class Cells {
 public:
  Cells(const Recurrence& job, const RunContext& ctx, uint32_t worker)
      : job_(job), ctx_(ctx), sums_(ctx.scratch_of<float>(worker)) {}

  // Odd turns go backwards, and so start on the weights that are still in cache.
  void run(const Pass& pass, int64_t turn, Interval rows, Interval blocks) {
    const int64_t time = job_.reverse ? job_.times - 1 - turn : turn;
    const int64_t size = job_.size, pitch = job_.inputs.shape[2];
    float* const y = ctx_.at<float>(job_.y) + time * job_.batch * size;
    float* const state = ctx_.at<float>(job_.state);
    const float* const h =
        turn == 0 ? ctx_.at<float>(job_.first_h) : y + (job_.reverse ? 1 : -1) * job_.batch * size;
    const float* const old = pass.kind != CellPass::lstm ? h
                             : turn == 0                 ? ctx_.at<float>(job_.extra)
                                                         : state;
    const float* const factors = pass.kind == CellPass::gru_candidate ? state : h;
    const float* const inputs =
        ctx_.at<float>(job_.inputs) + time * job_.batch * pitch + pass.first_gate * size;
    const bool is_backwards = turn % 2 != 0;
    for (int64_t i = blocks.begin; i < blocks.end; ++i) {
      const int64_t unit = (is_backwards ? blocks.begin + blocks.end - 1 - i : i) * cell_units;
      const int64_t units = std::min(cell_units, size - unit);
      for (int64_t first = rows.begin; first < rows.end; first += cell_rows) {
        const int64_t count = std::min(cell_rows, rows.end - first);
        for (int64_t group = 0, groups = pass.panels.shape[0]; group < groups; ++group) {
          multiply(pass, is_backwards ? groups - 1 - group : group, unit, factors + first * size,
                   inputs + first * pitch, count);
        }
        for (int64_t row = first; row < first + count; ++row) {
          const int64_t at = row * size + unit;
          pass.update({sums_of(row - first), inputs + row * pitch + unit, size, units, old + at,
                       state + at, y + at});
        }
      }
    }
  }

 private:
  float* sums_of(int64_t row) const { return sums_ + row * most_gates * cell_units; }

  void multiply(const Pass& pass, int64_t group, int64_t unit, const float* h, const float* inputs,
                int64_t rows) {
    const int64_t size = job_.size, units = std::min(cell_units, size - unit);
    const Ints& strides = pass.panels.strides;
    tile_.columns = pass.panels.shape[0] == 1 ? pass.gates * units : units;
    tile_.weights =
        ctx_.at<float>(pass.panels) + group * strides[0] + unit / tiles_.panel_width * strides[1];
    tile_.panel_stride = strides[1];
    tile_.ahead = reinterpret_cast<uintptr_t>(tile_.weights);
    if (pass.kind != CellPass::lstm) {
      tile_.bias = ctx_.at<float>(job_.extra) + (pass.first_gate + group) * size + unit;
    }
    for (int64_t first = 0; first < rows; first += tile_.rows) {
      tile_.rows = tile_rows(rows - first);
      for (int64_t r = 0; r < tile_.rows; ++r) {
        tile_.x[r] = h + (first + r) * size;
        tile_.prefetch_rows[r] = reinterpret_cast<uintptr_t>(
            inputs + (first + r) * job_.inputs.shape[2] + group * size + unit);
        tile_.out[r] = sums_of(first + r) + group * units;
      }
      tiles_[Arithmetic::floats](tile_);
    }
  }

  const TileKernels& tiles_ = tile_kernels();
  const Recurrence& job_;
  const RunContext& ctx_;
  float* sums_;
  Segment terms_{0, 0, job_.size};
  Tile tile_{.segments = {&terms_, 1}};
};

void run_turns(const Recurrence& job, const RunContext& ctx, Interval turns) {
  const auto threads = static_cast<int64_t>(ctx.threads);
  const int64_t blocks = divide_up(job.size, cell_units);
  const auto for_each_pass = [&](const auto& visit) {
    for (int64_t turn = turns.begin; turn < turns.end; ++turn) {
      for (const Pass& pass : job.passes) visit(pass, turn);
    }
  };
  // Threads that divide the rows never wait for each other, but each reads all the weights.
  if (threads == 1 || blocks == 1 || job.batch >= threads * (job.has_few_weights ? 1 : cell_rows)) {
    return parallel_ranges(ctx.threads, job.batch, (turns.end - turns.begin) * job.size * job.size,
                           [&](int64_t begin, int64_t end, uint32_t worker) {
                             Cells cells(job, ctx, worker);
                             for_each_pass([&](const Pass& pass, int64_t turn) {
                               cells.run(pass, turn, {begin, end}, {0, blocks});
                             });
                           });
  }
  // Otherwise they divide the units, so that each keeps its weights in its cache.
  for_each_pass([&](const Pass& pass, int64_t turn) {
    parallel_ranges(ctx.threads, blocks, job.batch * job.size * cell_units,
                    [&](int64_t begin, int64_t end, uint32_t worker) {
                      Cells(job, ctx, worker).run(pass, turn, {0, job.batch}, {begin, end});
                    });
  });
}

void run_recurrence(const Recurrence& job, const RunContext& ctx) {
  // Some milliseconds of work. A small cell takes as long as this many products.
  const int64_t at_once = divide_up((1 << 26) / job.batch + 1, job.weights + 2048);
  for (int64_t turn = 0; turn < job.times; turn += at_once) {
    if (turn > 0) ctx.throw_if_cancelled();
    run_turns(job, ctx, {turn, std::min(turn + at_once, job.times)});
  }
}

// `r` is [gates * H, H].
Pass pass_of(Plan& plan, const View& r, CellPass kind, int64_t first_gate, int64_t gates) {
  const int64_t size = r.shape[1], groups = size <= cell_units ? 1 : gates;
  const View rows = plan.reshape(r.narrowed(0, first_gate * size, gates * size),
                                 {groups, gates * size / groups, size});
  return {kind, first_gate, gates,
          float_panels(plan, Arithmetic::floats, rows.transposed(), {}).value()};
}

std::vector<Pass> passes_of(Plan& plan, const Node& node, const View& r) {
  if (node.op() == SW_OP_LSTM) return {pass_of(plan, r, CellPass::lstm, 0, 4)};
  if (node.flag("linear_before_reset")) return {pass_of(plan, r, CellPass::gru, 0, 3)};
  return {pass_of(plan, r, CellPass::gru_gates, 0, 2),
          pass_of(plan, r, CellPass::gru_candidate, 2, 1)};
}

View input_terms(Plan& plan, const View& x, const View& w, const View& bias) {
  const Ints shape = {1, x.shape[0] * x.shape[1], w.shape[0]};
  const View rows = plan.reshape(working_copy(plan, x, {0, 1, 2}), {1, shape[1], x.shape[2]});
  const View columns = w.transposed().broadcast({1, w.shape[1], w.shape[0]});
  const View panels = float_panels(plan, Arithmetic::floats, columns, {}).value();
  const Epilogue epilogue{.addend = working_copy(plan, bias, {0}).broadcast(shape)};
  const View y = plan.allocate(SW_F32, shape);
  add_gemm(plan, "matmul", matmul_gemm(plan, Arithmetic::floats, rows, panels, y, epilogue));
  return plan.reshape(y, {x.shape[0], x.shape[1], w.shape[0]});
}

}  // namespace

bool is_fused_recurrence(const Node& node) {
  const auto is_empty = [](const sw_value* value) { return sdk::element_count(*value) == 0; };
  return node.is_any_of({SW_OP_LSTM, SW_OP_GRU}) && std::ranges::none_of(node.inputs(), is_empty);
}

Views lower_recurrence(Plan& plan, const Node& node, const Views& in) {
  const size_t w = node.outputs().size();
  const View& extra = node.op() == SW_OP_LSTM ? in[2] : in[5];
  const Recurrence job{.passes = passes_of(plan, node, in[w + 1]),
                       .reverse = node.flag("reverse"),
                       .inputs = input_terms(plan, in[0], in[w], in[w + 2]),
                       .first_h = working_copy(plan, in[1], {0, 1}),
                       .extra = working_copy(plan, extra, row_major(extra.rank())),
                       .y = plan.allocate(SW_F32, result_shape(node)),
                       .state = plan.allocate(SW_F32, in[1].shape)};
  Views reads = {job.inputs, job.first_h, job.extra};
  for (const Pass& pass : job.passes) reads.push_back(pass.panels);
  plan.add({.name = std::string(node.op_name()),
            .reads = std::move(reads),
            .writes = {job.y, job.state},
            .run = [job](const RunContext& ctx) { run_recurrence(job, ctx); },
            .scratch_size = most_gates * cell_rows * cell_units * int64_t{sizeof(float)},
            .has_many_loops = !job.has_few_weights});
  const View last = job.y.narrowed(0, job.reverse ? 0 : job.times - 1, 1).permuted({1, 2});
  Views results = {job.y, last, job.state};
  results.resize(w);
  for (View& result : results) result = converted(plan, result, in[0].dtype);
  return results;
}

}  // namespace samewise::onednn
