// Turning the instructions of a block into a graph, one after the other.
#pragma once

#include <samewise/onnx/model.hpp>

#include "trace/interpreter.hpp"
#include "trace/loop_counter.hpp"

namespace samewise::onnx {

// Thrown by an instruction that cannot be traced until the graph so far has run. It is not a
// std::exception, since it is not a failure.
struct NeedsData {};

// Something that the trace read from outside: an input of the model, or what an earlier stage left.
struct TraceInput {
  OnnxValue item;
  Value input = {};      // Once a node has read it.
  Tensor elements = {};  // A copy, once the trace depends on them.
};

struct TracedIndexGuard {
  IndexGuard index;
  Value least;
  Value greatest;
};

class Tracer final : public Interpreter {
 public:
  // With `options`, the trace is for these very inputs, so whatever depends on their elements
  // is computed at once. Without, such an instruction throws NeedsData.
  explicit Tracer(const ReferenceEvaluator& evaluator, const TraceOptions* options = nullptr);

  // Makes a source of the value, and of each element if it is a sequence.
  OnnxValue take(const OnnxValue& item);
  // Makes the graph's input for a value that `take` gave.
  const Value& input_for(const OnnxValue& item, const std::string& name = "");
  // After NeedsData, the frame and the guards are as they were.
  void trace(const Instruction& instruction, Frame& frame);

  // Each instruction is offered to this first. It gives whether it has traced it.
  void intercept(std::function<bool(const Instruction&, Frame&)> first) {
    first_ = std::move(first);
  }
  // Calls the instruction's lowering, for that form of its node. See Call::true_length.
  Values lower(const Instruction& instruction, const Node& node, std::vector<OnnxValue*> operands,
               const Value& true_length = {});
  // Reads the elements of a short input that the instruction needs for a shape.
  void make_literal(const Instruction& instruction, OnnxValue& item);

  const Graph& graph() const { return graph_; }
  ConstantFolder& folder() { return folder_; }
  const std::vector<TraceInput>& sources() const { return sources_; }
  // The source of each input of the graph. For `no_index`, each run feeds `fresh_random_key()`.
  const std::vector<size_t>& fed_sources() const { return fed_; }
  // Adds the least and greatest index of each guard to the graph's outputs.
  std::vector<IndexGuard> finish_guards();
  // How often it has computed with data.
  size_t data_reads() const { return data_reads_; }
  // Which way the latest outermost instruction went, if it was an If whose condition was read.
  std::optional<bool> branch_taken() const { return branch_taken_; }

  const Value& value_of(OnnxValue& item);
  bool is_known(const OnnxValue& item);
  // See LoopCounter.
  std::optional<Progression> progression_of(const OnnxValue& item);
  void guard(const Node& node, const Value& indices, int64_t size, bool counts_from_end);
  // See Call::shared.
  std::any& shared(const std::string& name, const Values& values);
  // For a random op without a seed. It differs between calls, and between runs of a stage.
  Value random_key();

  OnnxValues call(const Block& body, OnnxValues arguments, Frame& outer) override;
  Tensor elements_of(OnnxValue& item) override;
  OnnxValue adopt(const Tensor& tensor) override;
  OnnxValue part(OnnxValue& item, int64_t axis, int64_t start, int64_t size,
                 bool drops_axis) override;
  OnnxValue join(std::span<OnnxValue> parts, int64_t axis, bool adds_axis) override;
  void check_iterations(int64_t count) override;

 private:
  // Of all bodies in one trace. Past the first limit, a loop is only unrolled if it must be.
  static constexpr size_t most_nodes_unrolled_by_choice = 1 << 16;
  static constexpr size_t most_unrolled_nodes = 1 << 20;

  bool may_read_data() const { return options_ != nullptr && attempts_ == 0; }
  // Throws if that many more iterations would pass the limit.
  void check_unrolling(int64_t iterations, size_t nodes_each) const;
  bool fold_shape_op(const Instruction& instruction, Frame& frame);
  OnnxValues lower(const Instruction& instruction, Frame& frame);
  OnnxValues interpret(OpContext& op);
  OnnxValues run_data_dependent(OpContext& op);

  // In trace_control.cpp.
  std::optional<OnnxValues> try_strategy(const std::function<OnnxValues()>& strategy);
  OnnxValues branch(OpContext& op);
  OnnxValues repeat(OpContext& op);
  int64_t known_trip_count(OpContext& op);
  Values traced_body(const Block& body, OnnxValues arguments, OpContext& op);
  OnnxValues if_as_op(OpContext& op);
  // With `uses_count`, the graph is only for that count of trips. In return the body may slice by
  // its counter, and append to a carried value.
  OnnxValues loop_as_op(OpContext& op, bool uses_count);
  OnnxValues while_as_op(OpContext& op, const Values& initial,
                         const std::function<Values(const Values&)>& trip);
  OnnxValues scan_as_op(OpContext& op);
  Values scan_with_guards(const Values& initial, const Values& sequences, int64_t length,
                          const std::function<Values(const Values&)>& step);

  const TraceOptions* options_;
  std::function<bool(const Instruction&, Frame&)> first_;
  Graph graph_;
  ConstantFolder folder_;
  std::vector<TraceInput> sources_;
  std::vector<size_t> fed_;
  std::vector<TracedIndexGuard> guards_;
  std::map<std::pair<std::string, std::vector<const sw_value*>>, std::any> shared_;
  std::any unshared_;
  std::optional<LoopCounter> counter_;
  Value run_key_;
  uint32_t keys_given_ = 0;
  std::vector<const Node*> nodes_;  // Those that are being traced, the innermost last.
  std::vector<const Literal*> literals_;
  size_t attempts_ = 0;  // How deeply calls of `try_strategy` are nested.
  size_t unrolled_nodes_ = 0;
  size_t data_reads_ = 0;
  bool makes_inputs_ = false;
  std::optional<bool> branch_taken_;
};

// A u32 [2] from the operating system, so also new in a forked child.
Tensor fresh_random_key();

// Throws unless ONNX allows the index on an axis of that size.
void check_index(int64_t index, int64_t size, bool counts_from_end = true);

// Throws unless the value is a tensor of a type that the output's declaration allows.
void check_output(const Port& port, const OnnxValue& item);

}  // namespace samewise::onnx
