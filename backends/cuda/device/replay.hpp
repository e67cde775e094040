// Warm runs as CUDA graphs: one call to the driver instead of one for each step.
#pragma once

#include <functional>
#include <list>

#include "device/card.hpp"

namespace samewise::cuda {

// Graphs of our kernels are built node by node, which no other thread can disturb. A library's call
// only gets into a graph by capture, and during one CUDA fails any thread that synchronises the
// device.
enum class Graphs { off, built, captured };

// The latest runs of one stream. A graph holds addresses, so it serves only a run with the same.
class GraphCache {
 public:
  struct Job {
    const Card& card;
    cudaStream_t stream;
    const Plan& plan;
    uint64_t program;
    const std::vector<char*>& addresses;
    std::function<void(const Step&)> enqueue;
  };

  // Enqueues each step the first time, which makes handles and loads kernels. It makes the graphs
  // the second time, and replays those from then on.
  void run(const Job& job, Graphs graphs);

 private:
  struct Graph {
    size_t begin, end;  // Of its steps.
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> runnable;
  };
  struct Run {
    uint64_t program;
    std::vector<char*> addresses;
    std::optional<std::vector<Graph>> graphs = {};
  };

  static std::vector<Graph> graphs_for(const Job& job, bool may_capture);

  std::list<Run> runs_;  // The latest comes first.
};

}  // namespace samewise::cuda
