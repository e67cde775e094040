// lstm and gru. One GEMM gives what x adds to the gates at all times, and one step does the rest.
#include "gemm/gemm.hpp"
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// The gates of this many units and rows go from the GEMM to the new state while they are in cache.
constexpr int64_t cell_units = 64;
constexpr int64_t cell_rows = 4 * Tile::max_rows;
constexpr int64_t most_gates = 4;

// A gru that resets h before its product needs all of that before it can go on.
enum class CellPass { lstm, gru, reset_only, gru_after_reset };

struct Recurrence {
  std::vector<CellPass> passes;  // At each time.
  bool reverse;
  View inputs;  // [T, B, gates * H]
  View panels;  // Of r, with a group for each gate.
  View first_h;
  View extra;  // An lstm's first c, or a gru's r_bias.
  View y;
  View state;  // [B, H]: an lstm's c, or the reset h.

  int64_t times = y.shape[0], batch = y.shape[1], size = y.shape[2];
};

// Some units of some rows, at one time.
class Cells {
 public:
  Cells(const Recurrence& job, const RunContext& ctx, uint32_t worker, int64_t turn)
      : job_(job),
        ctx_(ctx),
        sums_(ctx.scratch_of<float>(worker)),
        turn_(turn),
        time_(job.reverse ? job.times - 1 - turn : turn),
        y_(ctx.at<float>(job.y) + time_ * job.y.strides[0]),
        h_(turn == 0 ? ctx.at<float>(job.first_h) : y_ + (job.reverse ? 1 : -1) * job.y.strides[0]),
        state_(ctx.at<float>(job.state)) {}

  void run(CellPass pass, int64_t row, int64_t rows, int64_t unit) {
    row_ = row;
    rows_ = rows;
    unit_ = unit;
    units_ = std::min(cell_units, job_.size - unit);
    if (pass == CellPass::lstm) return lstm();
    if (pass != CellPass::gru_after_reset) compute_gate(0, h_, kernels_.sigmoid);
    if (pass != CellPass::reset_only) return gru(pass == CellPass::gru);
    for (int64_t r = 0; r < rows_; ++r) apply(kernels_.mul, gate(0, r), at(h_, r), at(state_, r));
  }

 private:
  struct Kernels {
    static Kernel of(sw_op op) { return vector_kernels().elementwise(op, SW_F32, 0); }

    Kernel sigmoid = of(SW_OP_SIGMOID), tanh = of(SW_OP_TANH);
    Kernel mul = of(SW_OP_MUL), sub = of(SW_OP_SUB);
    Kernel mul_add = vector_kernels().fused(FusedOp::mul_add);
    std::vector<float> ones = std::vector<float>(cell_units, 1);
  };

  static const Kernels& kernels() {
    static const Kernels found;
    return found;
  }

  void lstm() const {
    for (int64_t i = 0; i < most_gates; ++i) {
      const int64_t index = turn_ % 2 == 0 ? i : most_gates - 1 - i;
      compute_gate(index, h_, index == 2 ? kernels_.tanh : kernels_.sigmoid);
    }
    const float* old = turn_ == 0 ? ctx_.at<float>(job_.extra) : state_;
    for (int64_t r = 0; r < rows_; ++r) {
      apply(kernels_.mul, gate(1, r), at(old, r), gate(1, r));
      kernels_.mul_add(gate(0, r), gate(2, r), gate(1, r), at(state_, r), units_);
      apply(kernels_.tanh, at(state_, r), nullptr, gate(0, r));
      apply(kernels_.mul, gate(3, r), gate(0, r), at(y_, r));
    }
  }

  void gru(bool resets_product) const {
    compute_gate(1, h_, kernels_.sigmoid);
    multiply(2, resets_product ? h_ : state_, !resets_product);
    for (int64_t r = 0; resets_product && r < rows_; ++r) {
      kernels_.mul_add(gate(0, r), gate(2, r), input(2, r), gate(2, r), units_);
    }
    kernels_.tanh(gate(2, 0), nullptr, nullptr, gate(2, 0), rows_ * units_);
    for (int64_t r = 0; r < rows_; ++r) {
      apply(kernels_.sub, kernels_.ones.data(), gate(1, r), gate(0, r));
      apply(kernels_.mul, gate(1, r), at(h_, r), gate(1, r));
      kernels_.mul_add(gate(0, r), gate(2, r), gate(1, r), at(y_, r), units_);
    }
  }

  void compute_gate(int64_t index, const float* h, Kernel activation) const {
    multiply(index, h, true);
    activation(gate(index, 0), nullptr, nullptr, gate(index, 0), rows_ * units_);
  }

  void multiply(int64_t index, const float* h, bool adds_input) const {
    const Ints& strides = job_.panels.strides;
    const Segment terms{0, 0, job_.size};
    Tile tile{.columns = units_,
              .segments = {&terms, 1},
              .weights = ctx_.at<float>(job_.panels) + index * strides[0] +
                         unit_ / tiles_.panel_width * strides[1],
              .panel_stride = strides[1]};
    tile.ahead = reinterpret_cast<uintptr_t>(tile.weights);
    if (job_.passes[0] != CellPass::lstm) {
      tile.bias = ctx_.at<float>(job_.extra) + index * job_.size + unit_;
    }
    for (int64_t first = 0; first < rows_; first += tile.rows) {
      tile.rows = tile_rows(rows_ - first);
      for (int64_t r = 0; r < tile.rows; ++r) {
        tile.x[r] = h + (row_ + first + r) * job_.size;
        if (adds_input) tile.addend[r] = input(index, first + r);
        tile.prefetch_rows[r] = reinterpret_cast<uintptr_t>(input(index, first + r));
        tile.out[r] = gate(index, first + r);
      }
      tiles_[Arithmetic::floats](tile);
    }
  }

  void apply(Kernel kernel, const float* a, const float* b, float* out) const {
    kernel(a, b, nullptr, out, units_);
  }
  float* gate(int64_t index, int64_t r) const { return sums_ + (index * rows_ + r) * units_; }
  const float* input(int64_t index, int64_t r) const {
    const Ints& strides = job_.inputs.strides;
    return ctx_.at<float>(job_.inputs) + time_ * strides[0] + (row_ + r) * strides[1] +
           index * job_.size + unit_;
  }
  // In a [B, H].
  template <class T>
  T* at(T* matrix, int64_t r) const {
    return matrix + (row_ + r) * job_.size + unit_;
  }

  const Kernels& kernels_ = kernels();
  const TileKernels& tiles_ = tile_kernels();
  const Recurrence& job_;
  const RunContext& ctx_;
  float* sums_;
  int64_t turn_, time_;
  float* y_;
  const float* h_;
  float* state_;
  int64_t row_ = 0, rows_ = 0, unit_ = 0, units_ = 0;
};

// Takes rows [begin, end) through all times. More than one thread divide the units, so that each
// keeps its weights in its cache. Odd turns go backwards, and so start on what is still there.
void run_sequences(const Recurrence& job, const RunContext& ctx, int64_t begin, int64_t end,
                   uint64_t threads, uint32_t first_worker) {
  const int64_t cost = (end - begin) * job.size * cell_units;
  for (int64_t turn = 0; turn < job.times; ++turn) {
    for (const CellPass pass : job.passes) {
      const auto run_units = [&](int64_t low, int64_t high, uint32_t worker) {
        Cells cells(job, ctx, first_worker + worker, turn);
        for (int64_t i = low; i < high; ++i) {
          const int64_t unit = (turn % 2 == 0 ? i : low + high - 1 - i) * cell_units;
          for (int64_t row = begin; row < end; row += cell_rows) {
            cells.run(pass, row, std::min(cell_rows, end - row), unit);
          }
        }
      };
      parallel_ranges(threads, divide_up(job.size, cell_units), cost, run_units);
    }
  }
}

void run_recurrence(const Recurrence& job, const RunContext& ctx) {
  // Threads that divide the rows never wait for each other, but each reads all the weights.
  const auto threads = static_cast<int64_t>(ctx.threads);
  const bool has_few_weights = job.panels.count() <= 65536;
  if (job.batch < threads * (has_few_weights ? 1 : cell_rows)) {
    return run_sequences(job, ctx, 0, job.batch, ctx.threads, 0);
  }
  parallel_ranges(ctx.threads, job.batch, job.times * job.size * job.size,
                  [&](int64_t begin, int64_t end, uint32_t worker) {
                    run_sequences(job, ctx, begin, end, 1, worker);
                  });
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
  const bool is_lstm = node.op() == SW_OP_LSTM;
  const size_t w = node.outputs().size();
  const int64_t size = in[1].shape[1];
  const View r = plan.reshape(in[w + 1], {in[w + 1].shape[0] / size, size, size}).transposed();
  const View& extra = is_lstm ? in[2] : in[5];
  std::vector<CellPass> passes = {is_lstm ? CellPass::lstm : CellPass::gru};
  if (!is_lstm && !node.flag("linear_before_reset")) {
    passes = {CellPass::reset_only, CellPass::gru_after_reset};
  }
  const Recurrence job{.passes = std::move(passes),
                       .reverse = node.flag("reverse"),
                       .inputs = input_terms(plan, in[0], in[w], in[w + 2]),
                       .panels = float_panels(plan, Arithmetic::floats, r, {}).value(),
                       .first_h = working_copy(plan, in[1], {0, 1}),
                       .extra = working_copy(plan, extra, row_major(extra.rank())),
                       .y = plan.allocate(SW_F32, result_shape(node)),
                       .state = plan.allocate(SW_F32, in[1].shape)};
  plan.add({.name = std::string(node.op_name()),
            .reads = {job.inputs, job.panels, job.first_h, job.extra},
            .writes = {job.y, job.state},
            .run = [job](const RunContext& ctx) { run_recurrence(job, ctx); },
            .scratch_size = most_gates * cell_rows * cell_units * int64_t{sizeof(float)},
            .has_many_loops = job.panels.count() > 65536});
  const View last = job.y.narrowed(0, job.reverse ? 0 : job.times - 1, 1).permuted({1, 2});
  Views results = {job.y, last, job.state};
  results.resize(w);
  for (View& result : results) result = converted(plan, result, in[0].dtype);
  return results;
}

}  // namespace samewise::onednn
