// If, Loop and Scan, one iteration at a time. So each iteration may have shapes of its own.
#include "trace/interpreter.hpp"

namespace samewise::onnx {
namespace {

void require_outputs(const Block& body, size_t least) {
  if (body.outputs.size() < least) {
    invalid("its body must have at least {} outputs, but has {}", least, body.outputs.size());
  }
}

// With no iteration, only the body's declaration says what a row would have been.
OnnxValue stacked(Interpreter& interpreter, OnnxValues& rows, const Port& declared, int64_t axis) {
  if (!rows.empty()) return interpreter.checked_join(rows, axis, true);
  if (declared.dtype == 0) {
    invalid("the body never ran, and does not declare the type of \"{}\"", declared.name);
  }
  Shape shape;
  for (const Dimension& dimension : declared.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(std::max<int64_t>(dimension.size, 0));
  }
  shape.insert(shape.begin() + resolve_axis(axis, std::ssize(shape) + 1), 0);
  return interpreter.adopt(zeros(declared.dtype, shape));
}

// Leaves the first `kept` results, and adds each of the rest to its stack.
void collect(OnnxValues& results, size_t kept, std::vector<OnnxValues>& stacks) {
  for (size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(std::move(results[kept + k]));
  results.resize(kept);
}

OnnxValues run_if(Interpreter& interpreter, OpContext& op) {
  return interpreter.call(branch_of(op, interpreter.truth_of(op[0])), {}, op.frame);
}

// The body's condition counts even if the node has none, as in ONNX's reference evaluator.
OnnxValues run_loop(Interpreter& interpreter, OpContext& op) {
  const Block& body = op.body();
  const size_t kept = 1 + loop_carried(op);
  const int64_t limit = op.has(0) ? interpreter.integer_of(op[0], "the trip count") : INT64_MAX;
  // Exporters write a while loop with a count that is never reached.
  if (limit < INT32_MAX) interpreter.check_iterations(limit);
  OnnxValues state = op.operands(2);
  state.insert(state.begin(),
               op.has(1) ? op[1] : interpreter.adopt(Tensor::of({}, std::vector{true})));
  std::vector<OnnxValues> stacks(body.outputs.size() - kept);
  for (int64_t iteration = 0; iteration < limit && interpreter.truth_of(state[0]); ++iteration) {
    interpreter.check_iterations(iteration + 1);
    op.begin_iteration(interpreter, iteration);
    state.insert(state.begin(),
                 interpreter.adopt(Tensor::of(iteration_shape(body.definition), Ints{iteration})));
    state = interpreter.call(body, std::move(state), op.frame);
    collect(state, kept, stacks);
  }
  state.erase(state.begin());
  for (size_t k = 0; k < stacks.size(); ++k) {
    state.push_back(stacked(interpreter, stacks[k], body.definition.outputs[kept + k], 0));
  }
  return state;
}

// Gives the rows of each output. The carried values are left in `operands`.
std::vector<OnnxValues> scan_rows(Interpreter& interpreter, OpContext& op, const ScanLayout& layout,
                                  OnnxValues& operands, int64_t first_iteration = 0) {
  interpreter.check_iterations(layout.length);
  OnnxValues state(operands.begin(), operands.begin() + layout.carried);
  std::vector<OnnxValues> stacks(layout.outputs.size());
  for (int64_t iteration = 0; iteration < layout.length; ++iteration) {
    interpreter.check_iterations(iteration + 1);
    op.begin_iteration(interpreter, first_iteration + iteration);
    for (size_t k = 0; k < layout.inputs.size(); ++k) {
      const auto [axis, is_reversed] = layout.inputs[k];
      const int64_t row = is_reversed ? layout.length - 1 - iteration : iteration;
      state.push_back(interpreter.part(operands[layout.carried + k], axis, row, 1, true));
    }
    state = interpreter.call(op.body(), std::move(state), op.frame);
    collect(state, layout.carried, stacks);
  }
  operands = std::move(state);
  return stacks;
}

// Opset 8 has a batch axis first, and a length for each entry of the batch.
OnnxValues run_batched_scan(Interpreter& interpreter, OpContext& op) {
  OnnxValues operands = op.operands(1);
  for (const OnnxValue& operand : operands) {
    if (operand.shape().empty() || operand.shape()[0] != operands[0].shape().at(0)) {
      invalid("each operand must start with the batch axis");
    }
  }
  const int64_t batch = operands[0].shape()[0];
  if (batch == 0) unsupported("the batch is empty");
  interpreter.check_iterations(batch);
  const Ints lengths = op.has(0) ? integers_of(interpreter.elements_of(op[0])) : Ints();
  if (op.has(0) && std::ssize(lengths) != batch) {
    invalid("there are {} lengths for a batch of {}", lengths.size(), batch);
  }
  std::vector<OnnxValues> columns(op.body().outputs.size());
  for (int64_t entry = 0; entry < batch; ++entry) {
    OnnxValues own;
    for (OnnxValue& operand : operands) own.push_back(interpreter.part(operand, 0, entry, 1, true));
    ScanLayout layout = scan_layout(op, own);
    const int64_t longest = layout.length;
    if (op.has(0)) layout.length = lengths[entry];
    if (layout.length < 1 || layout.length > longest) {
      invalid("the length {} is not between 1 and {}", layout.length, longest);
    }
    for (OnnxValues& rows : scan_rows(interpreter, op, layout, own, entry * longest)) {
      rows.resize(longest, interpreter.adopt(zeros(rows[0].dtype(), rows[0].shape())));
      own.push_back(interpreter.checked_join(rows, 0, true));
    }
    collect(own, 0, columns);
  }
  OnnxValues results;
  for (OnnxValues& column : columns) results.push_back(interpreter.checked_join(column, 0, true));
  return results;
}

OnnxValues run_scan(Interpreter& interpreter, OpContext& op) {
  if (op.version() < 9) return run_batched_scan(interpreter, op);
  OnnxValues state = op.operands();
  const ScanLayout layout = scan_layout(op, state);
  std::vector<OnnxValues> stacks = scan_rows(interpreter, op, layout, state);
  for (size_t k = 0; k < stacks.size(); ++k) {
    if (layout.outputs[k].is_reversed) std::ranges::reverse(stacks[k]);
    const Port& declared = op.body().definition.outputs[layout.carried + k];
    state.push_back(stacked(interpreter, stacks[k], declared, layout.outputs[k].axis));
  }
  return state;
}

std::vector<ScanAxis> scan_axes(OpContext& op, size_t count, std::string_view axes_name,
                                std::string_view directions_name) {
  const auto list = [&](std::string_view name) {
    Ints numbers = op.ints(name, Ints(count, 0));
    if (numbers.size() != count) invalid("\"{}\" must have {} entries", name, count);
    return numbers;
  };
  const Ints axes = list(axes_name);
  const Ints directions = list(directions_name);
  std::vector<ScanAxis> result;
  for (size_t i = 0; i < count; ++i) result.push_back({axes[i], directions[i] != 0});
  return result;
}

}  // namespace

const Block& branch_of(const OpContext& op, bool condition) {
  const Block& body = op.body(condition ? 1 : 0);
  require_outputs(body, op.output_count());
  return body;
}

size_t loop_carried(const OpContext& op) {
  const size_t carried = std::max<size_t>(op.instruction.operands.size(), 2) - 2;
  require_outputs(op.body(), 1 + std::max(carried, op.output_count()));
  return carried;
}

ScanLayout scan_layout(OpContext& op, const OnnxValues& operands) {
  const int64_t scanned = op.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(operands)) {
    invalid("\"num_scan_inputs\" is {}, but there are {} operands", scanned, operands.size());
  }
  ScanLayout layout{operands.size() - scanned};
  require_outputs(op.body(), std::max(layout.carried, op.output_count()));
  layout.inputs = scan_axes(op, scanned, "scan_input_axes",
                            op.version() < 9 ? "directions" : "scan_input_directions");
  layout.outputs = scan_axes(op, op.body().outputs.size() - layout.carried, "scan_output_axes",
                             "scan_output_directions");
  for (size_t k = 0; k < layout.inputs.size(); ++k) {
    const Shape shape = operands[layout.carried + k].shape();
    int64_t& axis = layout.inputs[k].axis;
    axis = resolve_axis(axis, std::ssize(shape));
    if (k > 0 && shape[axis] != layout.length) {
      invalid("the scanned axes have the sizes {} and {}", layout.length, shape[axis]);
    }
    layout.length = shape[axis];
  }
  return layout;
}

std::vector<InterpretedOp> control_ops() {
  return {
      {"If", run_if, InterpretedOp::Kind::branch},
      {"Loop", run_loop, InterpretedOp::Kind::loop},
      {"Scan", run_scan, InterpretedOp::Kind::scan},
  };
}

}  // namespace samewise::onnx
