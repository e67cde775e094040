// Computing, while a graph is traced, the values that its shapes depend on.
#pragma once

#include <mutex>
#include <samewise/cpp/executable.hpp>
#include <unordered_map>

namespace samewise::onnx {

// Runs small graphs on the reference, so that shape arithmetic has no second definition of any op.
// It loads that plugin at its first use. Many threads may share it.
class Calculator {
 public:
  Tensor run(const Graph& graph) const;

 private:
  struct Backend {
    Context context;
    CompileOptions options{.devices = {context.open("reference")}, .max_threads = 1};
    Stream stream{1};
  };
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Backend> backend_;
};

// Follows a graph as it grows.
class Folder {
 public:
  Folder(Graph graph, const Calculator& calculator)
      : graph_(std::move(graph)), calculator_(calculator) {}

  // Whether the value follows from constants alone.
  bool is_known(const Value& value);
  // The elements of a known value, as a plain tensor. Each is computed once.
  Tensor evaluate(const Value& value);

 private:
  bool knows(const sw_value& value) const;
  std::vector<const sw_node*> nodes_needed_for(const sw_value& value) const;

  Graph graph_;
  const Calculator& calculator_;
  size_t nodes_seen_ = 0;
  std::unordered_map<const sw_value*, size_t> producers_;  // Of the known results alone.
  std::unordered_map<const sw_value*, Tensor> evaluated_;
};

}  // namespace samewise::onnx
