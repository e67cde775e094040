// The ops that are interpreted, and never lowered: control flow, sequences, and those whose result
// has a shape that depends on data. Each is written once, for the tracer and for the executor.
#pragma once

#include "trace/block.hpp"

namespace samewise::onnx {

// The interface that an interpreted op is written against. The Tracer adds to its graph, and the
// Executor works on tensors in host memory.
class Interpreter {
 public:
  virtual ~Interpreter() = default;

  virtual OnnxValues call(const Block& body, OnnxValues arguments, Frame& outer) = 0;
  // A plain tensor.
  virtual Tensor elements_of(OnnxValue& item) = 0;
  // Makes a value of the tensor, which nobody may change afterwards.
  virtual OnnxValue adopt(const Tensor& tensor) = 0;
  // `size` elements along an axis. With `drops_axis` that is 1, and the result lacks the axis.
  virtual OnnxValue part(OnnxValue& item, int64_t axis, int64_t start, int64_t size,
                         bool drops_axis) = 0;
  // The parts are at least one, and fit together.
  virtual OnnxValue join(std::span<OnnxValue> parts, int64_t axis, bool adds_axis) = 0;
  // A loop is to run its body that often. Throws to stop it: at a limit, or for a cancellation.
  virtual void check_iterations(int64_t count) = 0;

  // Each throws unless the value has one element, of a fitting type.
  int64_t integer_of(OnnxValue& item, std::string_view role);
  bool truth_of(OnnxValue& item);
  // `join`, after checking the parts and resolving the axis.
  OnnxValue checked_join(std::span<OnnxValue> parts, int64_t axis, bool adds_axis);
};

// One node, with its operands.
class OpContext : public NodeReader {
 public:
  OpContext(const Instruction& at, Frame& in)
      : NodeReader(*at.node, *at.schema), instruction(at), frame(in) {}

  OnnxValue& operator[](size_t operand) const;
  OnnxValues operands(size_t first = 0, size_t end = no_index) const;
  const Block& body(size_t index = 0) const { return *instruction.bodies.at(index); }
  // Before each call of a loop's body, for the random ops in it.
  void begin_iteration(Interpreter& interpreter, int64_t iteration) const;
  void begin_iteration(const Value& iteration) const;

  const Instruction& instruction;
  Frame& frame;
};

struct InterpretedOp {
  enum class Kind {
    container,       // Moves values into or out of sequences and optionals.
    data_dependent,  // Reads all the elements of its operands.
    call,            // Runs a body in a way that only the tracer's unrolling can follow.
    branch,
    loop,
    scan
  };

  std::string_view op_type;
  OnnxValues (*run)(Interpreter&, OpContext&);
  Kind kind = Kind::container;
};

// Null if the op is none of them.
const InterpretedOp* find_interpreted_op(const Node& node);
Names interpreted_op_names();

std::vector<InterpretedOp> control_ops();
std::vector<InterpretedOp> data_dependent_ops();
std::vector<InterpretedOp> sequence_ops();
// For an op that has no lowering, but which ONNX defines by a function.
extern const InterpretedOp function_call_op;

Tensor zeros(sw_dtype dtype, const Shape& shape);

// How a Scan goes along one of its inputs or outputs.
struct ScanAxis {
  int64_t axis = 0;
  bool is_reversed = false;
};

struct ScanLayout {
  size_t carried = 0;
  int64_t length = 0;
  std::vector<ScanAxis> inputs = {};  // Their axes are resolved.
  std::vector<ScanAxis> outputs = {};
};

// From opset 9 on. Throws if the node, its operands and its body do not fit together.
ScanLayout scan_layout(OpContext& op, const OnnxValues& operands);
// How many values a Loop carries. Throws likewise.
size_t loop_carried(const OpContext& op);
// The block of the branch of an If. Throws likewise.
const Block& branch_of(const OpContext& op, bool condition);

}  // namespace samewise::onnx
