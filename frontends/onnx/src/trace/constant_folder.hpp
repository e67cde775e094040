// Computing, while a graph is traced, the values that its shapes depend on.
#pragma once

#include <mutex>
#include <samewise/cpp/executable.hpp>
#include <unordered_map>

namespace samewise::onnx {

// Runs graphs on the reference. It loads that plugin at its first use. Many threads may share it.
class ReferenceEvaluator {
 public:
  // `progress` may cancel a loop that does not end.
  explicit ReferenceEvaluator(uint32_t threads = 1, Progress progress = {})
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

// Knows which values of a growing graph are constant, and evaluates them on demand.
class ConstantFolder {
 public:
  ConstantFolder(Graph graph, const ReferenceEvaluator& evaluator)
      : graph_(std::move(graph)), evaluator_(evaluator) {}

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

  void index_new_nodes();
  std::vector<const sw_node*> nodes_needed_for(const sw_value& value) const;

  Graph graph_;
  const ReferenceEvaluator& evaluator_;
  size_t nodes_seen_ = 0;
  std::vector<Origin> origins_;  // By the value's id.
  std::unordered_map<const sw_value*, Tensor> evaluated_;
};

}  // namespace samewise::onnx
