// Data parallelism, as a rewrite of a graph.
#pragma once

#include <samewise/transforms.h>

#include <samewise/cpp/graph.hpp>

namespace samewise {

// Nodes that are added from now on, and their gradients, are offered first to the device at this
// index of CompileOptions::devices.
inline void prefer_device(const Graph& graph, uint64_t index) {
  check(sw_graph_prefer_device(graph.get(), index));
}

// Gives values that equal `results`, but for the order of sums, and whose work is shared by the
// first `ways` devices. Differentiate those, and the gradients are summed over the devices.
// `inputs` are inputs of the graph; sw_graph_split_batch says which of them hold the batch.
inline Values split_batch(const Values& inputs, const Values& results, int64_t ways) {
  if (inputs.empty()) return results;
  const Graph& graph = inputs[0].graph();
  std::vector<const sw_value*> batch, ends, made(results.size());
  for (const Value& input : inputs) batch.push_back(input.get());
  for (const Value& result : results) ends.push_back(result.get());
  check(sw_graph_split_batch(graph.get(), batch.data(), batch.size(), ends.data(), ends.size(),
                             ways, made.data()));
  Values split;
  for (const sw_value* value : made) split.emplace_back(graph, value);
  return split;
}

}  // namespace samewise
