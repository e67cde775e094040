#include "device/replay.hpp"

#include <algorithm>

#include "device/launch.hpp"

namespace samewise::cuda {
namespace {

constexpr size_t max_runs = 32;
// Launching a graph costs about as much as launching a few kernels.
constexpr ptrdiff_t min_steps = 3;

using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;
using Runnable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

bool is_kernel(const Step& step) { return std::holds_alternative<KernelCall>(step.call); }

OwnedGraph build(const GraphCache::Job& job, std::span<const Step> steps) {
  cudaGraph_t made = nullptr;
  SW_CHECKED(cudaGraphCreate, &made, 0);
  OwnedGraph graph(made);
  cudaGraphNode_t last = nullptr;
  for (const Step& step : steps) {
    last = KernelLaunch(job.card, std::get<KernelCall>(step.call), operands_of(step, job.addresses))
               .add_to(made, last);
  }
  return graph;
}

OwnedGraph capture(const GraphCache::Job& job) {
  // The stricter modes would forbid calls that other code in the process is free to make.
  SW_CHECKED(cudaStreamBeginCapture, job.stream, cudaStreamCaptureModeRelaxed);
  const auto end = [&] {
    cudaGraph_t recorded = nullptr;
    SW_CHECKED(cudaStreamEndCapture, job.stream, &recorded);
    return OwnedGraph(recorded);
  };
  try {
    std::ranges::for_each(job.plan.steps, job.enqueue);
  } catch (const std::exception&) {
    end();
    throw;
  }
  return end();
}

// Null if that fails. Nothing has run then, and an error that the graph did not cause recurs when
// the steps are enqueued directly.
Runnable instantiate(const std::function<OwnedGraph()>& make) try {
  cudaGraphExec_t runnable = nullptr;
  SW_CHECKED(cudaGraphInstantiate, &runnable, make().get(), 0);
  return Runnable(runnable);
} catch (const sdk::Error& error) {
  sdk::log(SW_LOG_INFO, std::string("some steps run without a CUDA graph: ") + error.what());
  return nullptr;
}

// The user may be capturing a stream that is shared, and a graph cannot be launched into that.
bool is_being_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  SW_CHECKED(cudaStreamIsCapturing, stream, &status);
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace

std::vector<GraphCache::Graph> GraphCache::graphs_for(const Job& job, bool may_capture) {
  const std::vector<Step>& steps = job.plan.steps;
  std::vector<Graph> graphs;
  if (may_capture && !std::ranges::all_of(steps, is_kernel)) {
    if (Runnable whole = instantiate([&] { return capture(job); })) {
      graphs.push_back({0, steps.size(), std::move(whole)});
      return graphs;
    }
  }
  for (auto end = steps.begin(); end != steps.end();) {
    const auto begin = std::find_if(end, steps.end(), is_kernel);
    end = std::find_if_not(begin, steps.end(), is_kernel);
    if (end - begin < min_steps) continue;
    if (Runnable some = instantiate([&] { return build(job, {begin, end}); })) {
      graphs.push_back({static_cast<size_t>(begin - steps.begin()),
                        static_cast<size_t>(end - steps.begin()), std::move(some)});
    }
  }
  return graphs;
}

void GraphCache::run(const Job& job, Graphs graphs) {
  size_t next = 0;
  const auto enqueue_until = [&](size_t end) {
    while (next < end) job.enqueue(job.plan.steps[next++]);
  };
  const size_t steps = job.plan.steps.size();
  if (graphs == Graphs::off || steps < min_steps || is_being_captured(job.stream))
    return enqueue_until(steps);
  const auto found = std::ranges::find_if(runs_, [&](const Run& run) {
    return run.program == job.program && run.addresses == job.addresses;
  });
  if (found == runs_.end()) {
    enqueue_until(steps);
    runs_.push_front({job.program, job.addresses});
    if (runs_.size() > max_runs) runs_.pop_back();
    return;
  }
  runs_.splice(runs_.begin(), runs_, found);
  if (!found->graphs) found->graphs = graphs_for(job, graphs == Graphs::captured);
  for (const Graph& graph : *found->graphs) {
    enqueue_until(graph.begin);
    SW_CHECKED(cudaGraphLaunch, graph.runnable.get(), job.stream);
    next = graph.end;
  }
  enqueue_until(steps);
}

}  // namespace samewise::cuda
