// Computing, while a graph is traced, the values that its shapes depend on.
#pragma once

#include <mutex>
#include <samewise/cpp/executable.hpp>
#include <unordered_map>

namespace samewise::onnx {

// Runs graphs on the reference. It loads that plugin at its first use. Many threads may share it.
class Calculator {
 public:
  // `progress` may cancel a loop that does not end.
  explicit Calculator(uint32_t threads = 1, Progress progress = {})
      : threads_(threads), progress_(std::move(progress)) {}
  Tensors run(const Graph& graph) const;

 private:
  struct Backend {
    Context context;
    Device reference = context.open("reference");
    Stream stream;
  };
  uint32_t threads_;
  Progress progress_;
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
  // Lets `evaluate` read an input of the graph. That makes nothing known.
  void bind(const Value& input, const Tensor& elements) { evaluated_[input.get()] = elements; }
  // The elements of a value that follows from constants and bound inputs, as a plain tensor. What
  // other nodes also read is kept, so that a chain of calls does not start over each time.
  Tensor evaluate(const Value& value);
  // Drops what was bound or kept.
  void forget() { evaluated_.clear(); }

 private:
  struct Origin {
    size_t node = 0;
    size_t readers = 0;
    bool is_known = false;
  };

  void catch_up();
  std::vector<const sw_node*> nodes_needed_for(const sw_value& value) const;

  Graph graph_;
  const Calculator& calculator_;
  size_t nodes_seen_ = 0;
  std::vector<Origin> origins_;  // By the value's id.
  std::unordered_map<const sw_value*, Tensor> evaluated_;
};

}  // namespace samewise::onnx
