// Merges a GEMM or a chain with the steps that read its result.
#include <bit>

#include "fuse/fuse.hpp"
#include "gemm/job.hpp"

namespace samewise::onednn {
namespace {

// For a step that reads a GEMM's whole result in another shape, as `read`: gives one of its views
// that result's axes. Fails if no strides can express it.
bool map_axes(View& view, const View& read, const View& result) {
  const Ints order = result.order();
  const bool is_whole = read.offset == 0 && read.count() == result.count() &&
                        read.is_dense(read.order()) && result.offset == 0 && result.is_dense(order);
  if (!is_whole) return false;
  const auto in_memory_order = view.permuted(read.order()).reshaped(picked(result.shape, order));
  if (in_memory_order) view = in_memory_order->permuted(inverse(order));
  return in_memory_order.has_value();
}

// Those of Gemm, if the chain is a leaky relu of the sums, with a constant slope for each channel.
std::optional<View> slopes_of(Plan& plan, const Bytecode& code, const View& read,
                              const View& sums) {
  const Bytecode::Instruction& only = code.instructions[0];
  if (code.instructions.size() != 1 || only.kernel != vector_kernels().fused(FusedOp::leaky_relu))
    return std::nullopt;
  const Bytecode::Load& slope = code.uniforms.empty() ? code.loads.back() : code.uniforms[0];
  if (slope.term != only.operands[1]) return std::nullopt;
  const int64_t channels = sums.shape[group_axis] * sums.shape[column_axis];
  std::vector<float> slopes(channels + Schedule::stripe);
  if (slope.source.bits) {
    std::ranges::fill(slopes, std::bit_cast<float>(static_cast<uint32_t>(*slope.source.bits)));
  } else {
    View view = *slope.source.view;
    const Ints axes = {group_axis, column_axis};
    if (!plan.is_constant(view) || !map_axes(view, read, sums) || !view.varies_only_along(axes))
      return std::nullopt;
    plan.constants.hold(view);  // So that the next compile finds it.
    plan.read_constant(view.permuted(axes), {0, 1}, slopes.data());
  }
  return plan.constant(SW_F32, std::move(slopes));
}

std::optional<GemmJob> followed_by(Plan& plan, GemmJob job, const Step& next) {
  View& y = job.gemm.y;
  const View sums = std::exchange(y, next.writes[0]);
  const View& read = *std::ranges::find(next.reads, sums.buffer, &View::buffer);
  if (!map_axes(y, read, sums) || !has_contiguous_columns(y)) return std::nullopt;
  if (next.is_copy) return job;
  if (!job.code && !job.gemm.slopes && !job.gemm.window && sums.dtype == SW_F32) {
    job.gemm.slopes = slopes_of(plan, *next.code, read, sums);
    if (job.gemm.slopes) return job;
  }
  // On a narrow tile, the calls of the chain's kernels would cost more than they save.
  if (job.code || y.shape[column_axis] < 16) return std::nullopt;
  std::vector<Bytecode::Load>& loads = job.code.emplace(*next.code).loads;
  const auto sum = std::ranges::find(
      loads, sums.buffer, [](const Bytecode::Load& load) { return load.source.view->buffer; });
  job.sum_term = sum->term;
  loads.erase(sum);
  for (Bytecode::Load& load : loads) {
    View& view = *load.source.view;
    if (!map_axes(view, read, sums) || std::abs(view.strides[column_axis]) > 1) return std::nullopt;
    // A vector along the columns then stays in its register from tile to tile.
    if (view.distinct_count() == view.shape[column_axis])
      job.schedule = {job.gemm, plan.threads, true};
  }
  return job;
}

std::optional<GemmJob> with_rounding(GemmJob job, const Step& rounding, bool is_sole_reader) {
  if (job.rounded || !is_bf16(job.gemm.arithmetic)) return std::nullopt;
  const View& y = job.gemm.y;
  View& rounded = job.rounded.emplace(rounding.writes[0]);
  if (!map_axes(rounded, rounding.reads[0], y)) return std::nullopt;
  for (int64_t axis = 0; axis < y.rank(); ++axis) {
    if (y.shape[axis] > 1 && rounded.strides[axis] != y.strides[axis]) return std::nullopt;
  }
  job.writes_y = !is_sole_reader;
  return job;
}

// For each buffer, whether it is a temporary that one step writes and one reads.
std::vector<bool> private_buffers(const Plan& plan) {
  std::vector<int> uses(plan.buffers.size(), 0);
  for (const Step& step : plan.steps) {
    for (const View& x : step.reads) ++uses[x.buffer];
    for (const View& y : step.writes) ++uses[y.buffer];
  }
  std::vector<bool> is_private(uses.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    is_private[i] = uses[i] == 2 && plan.buffers[i].kind == Buffer::temporary;
  }
  return is_private;
}

// `both` replaces `first` and `second`.
Step merged_step(Step both, const Step& first, const Step& second) {
  both.name = first.name + ", " + second.name;
  both.nodes = first.nodes;
  both.nodes.insert(both.nodes.end(), second.nodes.begin(), second.nodes.end());
  return both;
}

// A rounding reads nothing else, so it can move up to its writer, whose result may have more
// readers.
void merge_roundings(Plan& plan, const std::vector<bool>& is_private) {
  std::vector<Step*> writers(is_private.size(), nullptr);
  for (Step& step : plan.steps) {
    Step* writer = step.is_rounding ? writers[step.reads[0].buffer] : nullptr;
    std::optional<GemmJob> job;
    if (writer != nullptr && writer->gemm) {
      job = with_rounding(*writer->gemm, step, is_private[step.reads[0].buffer]);
    }
    if (job) {
      *writer = merged_step(gemm_step(plan, std::move(*job)), *writer, step);
      step.run = nullptr;
    } else {
      for (const View& y : step.writes) writers[y.buffer] = &step;
    }
  }
}

// A chain whose result is only copied, as into a concat, writes it there itself.
void merge_copies_of_chains(Plan& plan) {
  const std::vector<bool> is_private = private_buffers(plan);
  std::vector<Step*> chains(is_private.size(), nullptr);
  for (Step& step : plan.steps) {
    if (step.code && is_private[step.writes[0].buffer]) chains[step.writes[0].buffer] = &step;
    Step* chain = step.is_copy ? chains[step.reads[0].buffer] : nullptr;
    View place = step.writes[0];
    // A chain's tiles are too small to transpose.
    if (chain == nullptr || place.order() != step.reads[0].order() ||
        !map_axes(place, step.reads[0], chain->writes[0])) {
      continue;
    }
    step = merged_step(chain_step(chain->code, place), *chain, step);
    step.overwritable = 0;
    step.code = nullptr;
    chain->run = nullptr;
  }
}

}  // namespace

void merge_steps(Plan& plan) {
  const std::vector<bool> is_private = private_buffers(plan);
  merge_roundings(plan, is_private);
  std::vector<Step*> writers(is_private.size(), nullptr);
  for (Step& step : plan.steps) {
    if (!step.run) continue;
    // The latest writer first, since the step that is merged has to wait until now.
    std::vector<Step*> candidates;
    for (const View& x : step.reads) {
      if (writers[x.buffer] != nullptr) candidates.push_back(writers[x.buffer]);
    }
    std::ranges::sort(candidates, std::greater());
    for (Step* writer : candidates) {
      if (!step.is_copy && !step.code) break;
      if (std::optional<GemmJob> job = followed_by(plan, *writer->gemm, step)) {
        step = merged_step(gemm_step(plan, std::move(*job)), *writer, step);
        writer->run = nullptr;
      }
    }
    const int result = step.writes[0].buffer;
    if (step.gemm && !step.gemm->rounded && is_private[result]) writers[result] = &step;
  }
  const auto is_merged = [](const Step& step) { return !step.run; };
  std::erase_if(plan.steps, is_merged);
  merge_copies_of_chains(plan);
  std::erase_if(plan.steps, is_merged);
}

}  // namespace samewise::onednn
