// Branches and loops. compile/ and run/ run their bodies.
#include "ops/family.hpp"

namespace samewise::core {
namespace {

void need_bodies(const Call& call, size_t count, std::string_view which) {
  if (call.bodies.size() != count) {
    invalid("it got ", call.bodies.size(), call.bodies.size() == 1 ? " body" : " bodies",
            ", but needs ", which);
  }
}

void need_ports(std::span<const Type> found, std::span<const Type> wanted, std::string_view role,
                std::string_view body) {
  if (found.size() != wanted.size()) {
    invalid(body, " has ", counted(found.size(), role), ", but needs ", wanted.size());
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] != wanted[i]) {
      invalid(role, " ", i, " of ", body, " is ", found[i].text(), ", but must be ",
              wanted[i].text());
    }
  }
}

void need_predicate(const Type& type, std::string_view what) {
  if (type.dtype != SW_BOOL || type.count() != 1) {
    invalid(what, " is ", type.text(), ", but must be a bool with one element");
  }
}

// An attribute that counts some of the `left` operands that no earlier one has counted.
size_t operand_count(const Call& call, std::string_view name, int64_t least, size_t left) {
  const auto count = static_cast<size_t>(call.at_least(name, least));
  if (count > left) invalid("\"", name, "\" is ", count, ", but the operands leave only ", left);
  return count;
}

Types check_cond(const Call& call) {
  need_bodies(call, 2, "two, the branches for true and for false");
  need_predicate(call.operands[0], "the predicate");
  const auto operands = std::span(call.operands).subspan(1);
  need_ports(call.bodies[0].inputs, operands, "input", "the true branch");
  need_ports(call.bodies[1].inputs, operands, "input", "the false branch");
  if (call.bodies[0].outputs.empty()) invalid("the true branch has no output");
  need_ports(call.bodies[1].outputs, call.bodies[0].outputs, "output", "the false branch");
  return call.bodies[0].outputs;
}

Types check_while(const Call& call) {
  need_bodies(call, 2, "two, the condition and the step");
  const size_t carried = operand_count(call, "carried", 1, call.operands.size());
  const BodyTypes& condition = call.bodies[0];
  const BodyTypes& step = call.bodies[1];
  need_ports(condition.inputs, call.operands, "input", "the condition");
  if (condition.outputs.size() != 1) {
    invalid("the condition has ", condition.outputs.size(), " outputs, but needs 1");
  }
  need_predicate(condition.outputs[0], "the condition's output");
  need_ports(step.inputs, call.operands, "input", "the step");
  need_ports(step.outputs, std::span(call.operands).first(carried), "output", "the step");
  return step.outputs;
}

Types check_scan(const Call& call) {
  need_bodies(call, 1, "one, the step");
  const size_t carried = operand_count(call, "carried", 0, call.operands.size());
  const size_t sequences = operand_count(call, "sequences", 0, call.operands.size() - carried);
  const int64_t length = call.at_least("length", 0);
  Types inputs = call.operands;
  for (size_t i = carried; i < carried + sequences; ++i) {
    Ints& shape = inputs[i].shape;
    if (shape.empty() || shape[0] != length) {
      invalid("operand ", i, " is ", inputs[i].text(), ", but a sequence's first axis must have ",
              "the scan's length, ", length);
    }
    shape.erase(shape.begin());
  }
  need_ports(call.bodies[0].inputs, inputs, "input", "the step");
  Types results = call.bodies[0].outputs;
  if (results.empty()) invalid("the step has no output");
  need_ports(std::span(results).first(std::min(carried, results.size())),
             std::span(inputs).first(carried), "output", "the step");
  for (Type& stack : std::span(results).subspan(carried)) {
    stack.shape.insert(stack.shape.begin(), length);
  }
  return results;
}

// Each entry can have a loop of its own, if the body never mixes entries.
AxisFlow scan_axes(const AxisQuery& q) {
  const int64_t carried = q.integer("carried");
  AxisFlow flow{q.axes};
  Ints inputs = q.axes;
  for (int64_t i = carried; i < carried + q.integer("sequences"); ++i) {
    if (inputs[i] == 0) return {};
    if (inputs[i] != SW_NO_AXIS) --inputs[i];
  }
  // Iterate to a fixed point: a state that starts as zeros only gains the axis in a later trip.
  GraphFlow body;
  for (Ints before; before != inputs;) {
    before = inputs;
    body = follow_axis(q.node.inner->bodies[0], inputs, q.length);
    for (int64_t i = 0; i < carried; ++i) {
      const int64_t after = body.result_axes[i];
      if (after == SW_NO_AXIS || after == inputs[i]) continue;
      if (inputs[i] != SW_NO_AXIS) return {};
      flow.operands[i] = inputs[i] = after;
    }
  }
  if (!body.keeps_entries_apart) return {};
  std::copy_n(inputs.begin(), carried, body.result_axes.begin());
  for (const int64_t axis : body.result_axes) {
    const bool is_stacked = std::ssize(flow.results) >= carried && axis != SW_NO_AXIS;
    flow.results.push_back(is_stacked ? axis + 1 : axis);
  }
  flow.inner = std::make_shared<GraphFlow>(std::move(body));
  return flow;
}

}  // namespace

// In control_gradients.cpp.
void cond_gradient(Backward& b);
void scan_gradient(Backward& b);

const OpDef& body_input_op() {
  static const OpDef* const def = new OpDef{.id = {SW_OP_BODY_INPUT, "body_input", Since{1}},
                                            .signature = {"() -> y", 0},
                                            .accuracy = exact,
                                            .kind = primitive,
                                            .gradient = no_gradient,
                                            .axes = no_axis_passes};
  return *def;
}

OpDefs control_ops() {
  const AttributeDef carried = int_attribute("carried", "How many values go from step to step.");
  const Kind control{.is_control = true};
  const Gradient uncounted{
      .error =
          "it has no gradient, as its trips are not counted beforehand; use a scan over the "
          "most trips, or put stop_gradient on its results"};
  return {
      {.id = {SW_OP_COND, "cond", Since{1}},
       .signature = {"(predicate, operands...) -> results...", 1, Signature::any_number},
       .meaning = "Runs the first body if the predicate, a bool with one element, is true, and "
                  "else the second. Each is (operands...) -> results..., and the other does not "
                  "run.",
       .dtypes = every_dtype(),
       .typed_operand = 1,
       .accuracy = exact,
       .check = check_cond,
       .kind = control,
       .gradient = cond_gradient,
       .axes = no_axis_passes},
      {.id = {SW_OP_WHILE, "while", Since{1}},
       .signature = {"(carried..., invariants...) -> carried...", 1, Signature::any_number},
       .meaning = "The bodies are a condition, (carried..., invariants...) -> a bool with one "
                  "element, and a step, (carried..., invariants...) -> carried.... The step runs "
                  "for as long as the condition holds, which may be not at all.",
       .dtypes = every_dtype(),
       .attributes = {carried},
       .accuracy = exact,
       .check = check_while,
       .kind = control,
       .gradient = uncounted,
       .axes = no_axis_passes},
      {.id = {SW_OP_SCAN, "scan", Since{1}},
       .signature = {"(carried..., sequences..., invariants...) -> (carried..., stacks...)", 0,
                     Signature::any_number},
       .meaning = "Runs the one body, (carried..., rows..., invariants...) -> (carried..., "
                  "ys...), once for each t below the length. It gets row t of each sequence, and "
                  "its ys become row t of the stacks. Rows are counted along the first axis.",
       .dtypes = every_dtype(),
       .attributes = {carried, int_attribute("sequences", "How many operands are read by rows."),
                      int_attribute("length", "The number of steps; at least 0."),
                      flag_attribute("reverse", "Whether t counts down.")},
       .accuracy = exact,
       .check = check_scan,
       .kind = control,
       .gradient = scan_gradient,
       .axes = scan_axes},
  };
}

}  // namespace samewise::core
