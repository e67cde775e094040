#include "gemm/job.hpp"

namespace samewise::onednn {
namespace {

// [batch, M, N] with the axes of a product's result.
View as_result(const View& matrices) {
  const View rows_first = matrices.permuted({1, 0, 2});
  return rows_first.broadcast(joined({1, 1, 1}, rows_first.shape));
}

// The offsets of a region's rows from `first` on, in a tensor that has those strides inside the
// region.
void fill_row_offsets(const RowIndex& size, int64_t start, const RowIndex& strides, int64_t first,
                      int64_t rows, int64_t* offsets) {
  RowIndex index{};
  for (int64_t axis = row_axes - 1, rest = first; rest != 0; rest /= size[axis--]) {
    index[axis] = rest % size[axis];
    start += index[axis] * strides[axis];
  }
  const int64_t step = strides.back();
  for (int64_t left = rows; left > 0;) {
    const int64_t count = std::min(left, size.back() - index.back());
#pragma GCC unroll 4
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

}  // namespace

void Region::x_offsets(int64_t first_row, int64_t count, int64_t* offsets) const {
  fill_row_offsets(size, x_start, x_strides, first_row, count, offsets);
}

void Region::offsets_in(const View& view, int64_t first_row, int64_t count,
                        int64_t* offsets) const {
  int64_t start = 0;
  RowIndex strides{};
  for (size_t axis = 0; axis < row_axes; ++axis) {
    start += first[axis] * view.strides[axis];
    strides[axis] = step[axis] * view.strides[axis];
  }
  fill_row_offsets(size, start, strides, first_row, count, offsets);
}

std::optional<View> bias_of(Plan& plan, const std::vector<double>& shift, const Ints& shape) {
  if (shift.empty()) return std::nullopt;
  const View vector = plan.constant(SW_F32, std::vector<float>(shift.begin(), shift.end()));
  return plan.reshape(vector, {vector.count() / shape.back(), shape.back()}).broadcast(shape);
}

Gemm matmul_gemm(Plan& plan, Arithmetic arithmetic, const View& a, const View& panels,
                 const View& y, const Epilogue& epilogue) {
  const int64_t per_word = 4 / a.element_size();
  const bool is_usable =
      has_contiguous_columns(a) && a.strides[0] % per_word == 0 && a.strides[1] % per_word == 0;
  const View x = is_usable ? a : plan.dense(a);
  const int64_t depth = x.shape[2] / per_word;
  Gemm gemm{.arithmetic = arithmetic,
            .x = x,
            .x_group_stride = x.strides[0] / per_word,
            .depth = depth,
            .regions = {{.size = {1, 1, 1, x.shape[1]},
                         .x_strides = {0, 0, 0, x.strides[1] / per_word},
                         .segments = {{0, 0, depth}}}},
            .panels = panels,
            .y = as_result(y),
            .clamp = epilogue.clamp};
  gemm.bias = bias_of(plan, epilogue.shift, gemm.y.shape);
  if (const std::optional<View>& addend = epilogue.addend) {
    gemm.addend = as_result(has_contiguous_columns(*addend) ? *addend : plan.dense(*addend));
  }
  return gemm;
}

Step gemm_step(const Plan& plan, GemmJob made) {
  const auto job = std::make_shared<const GemmJob>(std::move(made));
  const Gemm& gemm = job->gemm;
  Step step{.run = [job](const RunContext& ctx) { job->run(ctx); },
            .scratch_size = job->scratch_size(),
            .gemm = job};
  if (job->writes_y) step.writes.push_back(gemm.y);
  if (job->rounded) step.writes.push_back(*job->rounded);
  if (gemm.addend) step.reads.push_back(*gemm.addend);
  if (job->code) {
    for (const Bytecode::Load& load : job->code->loads) step.reads.push_back(*load.source.view);
  }
  if (gemm.y.count() * gemm.y.element_size() == plan.buffers[gemm.y.buffer].bytes) {
    step.overwritable = step.reads.size();
  }
  step.reads.insert(step.reads.end(), {gemm.x, gemm.panels});
  if (gemm.bias) step.reads.push_back(*gemm.bias);
  if (gemm.slopes) step.reads.push_back(*gemm.slopes);
  if (job->code) {
    for (const Bytecode::Load& load : job->code->uniforms) {
      if (load.source.view) step.reads.push_back(*load.source.view);
    }
  }
  return step;
}

void add_gemm(Plan& plan, std::string name, Gemm gemm) {
  if (is_bf16(gemm.arithmetic)) name += " [bf16]";
  Schedule schedule(gemm, plan.threads);
  Step step = gemm_step(plan, {std::move(gemm), std::move(schedule)});
  step.name = std::move(name);
  plan.add(std::move(step));
}

}  // namespace samewise::onednn
