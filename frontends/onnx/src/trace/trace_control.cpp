// How the tracer takes If, Loop and Scan: folded, on core's control ops, or unrolled.
#include <samewise/cpp/control.hpp>

#include "trace/tracer.hpp"

namespace samewise::onnx {
namespace {

OnnxValues items_of(std::span<const Value> values) {
  OnnxValues items;
  for (const Value& value : values) items.push_back(OnnxValue::of(value));
  return items;
}

// The least and the greatest of no index at all.
Values no_extremes(const Graph& graph) {
  return {integer_in(graph, INT64_MAX), integer_in(graph, INT64_MIN)};
}

// Takes the extremes of the guards from `first` on off the end of `results`.
void rebind_guards(std::vector<TracedIndexGuard>& guards, size_t first, Values& results) {
  for (size_t i = guards.size(); i-- > first;) {
    guards[i].least = results.end()[-2];
    guards[i].greatest = results.back();
    results.resize(results.size() - 2);
  }
}

// Whether a Loop's body gives back the condition that it got, or a constant true.
bool never_stops(const Block& body) {
  if (body.outputs.empty() || body.definition.inputs.size() < 2) return false;
  size_t slot = body.outputs[0];
  for (auto instruction = body.instructions.rbegin(); instruction != body.instructions.rend();
       ++instruction) {
    if (instruction->node->op_type == "Identity" && instruction->interpreted != nullptr &&
        instruction->results[0] == slot) {
      slot = instruction->operands[0];
    }
  }
  if (slot == no_index) return false;
  const auto& literal = body.constants[slot].literal;
  return slot == 1 || (literal && literal->numbers == Ints{1});
}

size_t count_readers(const Block& body, size_t slot) {
  size_t count = std::ranges::count(body.outputs, slot);
  for (const Instruction& instruction : body.instructions) {
    count += std::ranges::count(instruction.operands, slot);
    for (const auto& inner : instruction.bodies) {
      count += std::ranges::count(inner->captures, slot, &Block::Capture::outer_slot);
    }
  }
  return count;
}

// The Concat that appends to that carried value, if a Loop's body does nothing else with it.
const Instruction* appending_concat(const Block& body, size_t carried) {
  const size_t before = 2 + carried;
  const size_t after = body.outputs[1 + carried];
  const auto found = std::ranges::find_if(body.instructions, [&](const Instruction& at) {
    return at.lowering != nullptr && at.lowering->op_type == "Concat" && !at.schema->is_obsolete &&
           at.operands[0] == before && at.results[0] == after;
  });
  const bool is_alone = count_readers(body, before) == 1 && count_readers(body, after) == 1;
  return found != body.instructions.end() && is_alone ? &*found : nullptr;
}

// A carried value that only grows. The body gets an empty one, and so gives back what it appends.
struct GrowingValue {
  size_t place;  // In the state, which starts with the counter.
  int64_t axis;
  Value start;

  Value empty() const {
    Shape shape = start.shape();
    shape[axis] = 0;
    return full(start.graph(), start.dtype(), shape, 0);
  }

  Value after(const Value& pieces) const {
    Shape shape = start.shape();
    shape[axis] = checked_mul(size_of(pieces, 0), size_of(pieces, 1 + axis));
    return concat({start, reshape(moveaxis(pieces, 0, axis), shape)}, axis);
  }
};

std::vector<GrowingValue> growing_values(const Block& body, const Values& state) {
  std::vector<GrowingValue> values;
  for (size_t place = 1; place < state.size(); ++place) {
    if (const Instruction* found = appending_concat(body, place - 1)) {
      const int64_t axis = NodeReader(*found->node, *found->schema).integer("axis");
      values.push_back({place, resolve_axis(axis, state[place].rank()), state[place]});
    }
  }
  return values;
}

}  // namespace

// An error may belong to a branch or an iteration that no run reaches, so it only ends the attempt.
// The nodes that were added stay behind, where no output needs them.
std::optional<OnnxValues> Tracer::try_strategy(const std::function<OnnxValues()>& strategy) {
  if (unrolled_nodes_ > most_nodes_unrolled_by_choice) return {};
  const size_t guard_count = guards_.size();
  const std::optional<LoopCounter> outer_counter = counter_;
  std::optional<OnnxValues> results;
  ++attempts_;
  try {
    results = strategy();
  } catch (const NeedsData&) {
    guards_.resize(guard_count);
  } catch (const Error&) {
    guards_.resize(guard_count);
  }
  --attempts_;
  counter_ = outer_counter;
  graph_.name_nodes(nodes_.back()->name);
  return results;
}

OnnxValues Tracer::branch(OpContext& op) {
  const bool is_available = is_known(op[0]) || op[0].data;
  if (!is_available && !(options_ != nullptr && options_->unroll)) {
    if (auto results = try_strategy([&] { return if_as_op(op); })) return *results;
  }
  const bool condition = truth_of(op[0]);
  if (nodes_.size() == 1) branch_taken_ = condition;
  return op.instruction.interpreted->run(*this, op);
}

// 0 if only running the loop can tell.
int64_t Tracer::known_trip_count(OpContext& op) {
  if (op.instruction.interpreted->kind == InterpretedOp::Kind::scan) {
    return op.version() < 9 ? 0 : scan_layout(op, op.operands()).length;
  }
  if (!op.has(0) || !never_stops(op.body()) || (op.has(1) && !truth_of(op[1]))) return 0;
  return integer_of(op[0], "the trip count");
}

OnnxValues Tracer::repeat(OpContext& op) {
  const auto stepwise = [&] {
    if (may_read_data()) check_unrolling(known_trip_count(op), op.body().instructions.size() + 1);
    return op.instruction.interpreted->run(*this, op);
  };
  if (options_ != nullptr && options_->unroll) return stepwise();
  const bool is_loop = op.instruction.interpreted->kind == InterpretedOp::Kind::loop;
  const auto as_op = [&] { return is_loop ? loop_as_op(op, false) : scan_as_op(op); };
  // Unroll a loop over shapes first: the results of a control op are not known while tracing.
  const bool is_arithmetic =
      is_loop && op.instruction.operands.size() > 2 &&
      std::ranges::all_of(op.operands(2), [](const OnnxValue& item) { return !!item.literal; });
  std::optional<OnnxValues> results;
  if (is_arithmetic) results = try_strategy(stepwise);
  if (!results) results = try_strategy(as_op);
  if (!results && !is_arithmetic) results = try_strategy(stepwise);
  if (!results && is_loop && op.has(0)) {
    results = try_strategy([&] { return loop_as_op(op, true); });
  }
  if (results) return *results;
  if (!may_read_data()) throw NeedsData();
  ++data_reads_;
  return stepwise();
}

Values Tracer::traced_body(const Block& body, OnnxValues arguments, OpContext& op) {
  Values values;
  for (OnnxValue& result : call(body, std::move(arguments), op.frame)) {
    values.push_back(value_of(result));
  }
  return values;
}

OnnxValues Tracer::if_as_op(OpContext& op) {
  const Value condition = value_of(op[0]);
  const size_t first_guard = guards_.size();
  detail::TracedBody first(graph_);
  first.give(traced_body(branch_of(op, true), {}, op));
  const size_t second_guard = guards_.size();
  detail::TracedBody second(graph_);
  second.give(traced_body(branch_of(op, false), {}, op));
  for (size_t i = first_guard; i < guards_.size(); ++i) {
    (i < second_guard ? first : second).give({guards_[i].least, guards_[i].greatest});
    (i < second_guard ? second : first).give(no_extremes(graph_));
  }
  Values results = detail::add_traced(graph_, SW_OP_COND, {condition}, {},
                                      {first.exposed(), second.exposed()}, Where::current());
  rebind_guards(guards_, first_guard, results);
  return items_of(results);
}

// `step` maps the carried values and the rows to the next carried values and the rows to stack.
Values Tracer::scan_with_guards(const Values& initial, const Values& sequences, int64_t length,
                                const std::function<Values(const Values&)>& step) {
  const size_t first_guard = guards_.size();
  const auto body = [&](Values arguments, const Values& rows) {
    arguments.insert(arguments.end(), rows.begin(), rows.end());
    const Values given = step(arguments);
    const auto first_row = given.begin() + std::ssize(initial);
    Scanned next{{given.begin(), first_row}, {first_row, given.end()}};
    for (size_t i = first_guard; i < guards_.size(); ++i) {
      next.outputs.insert(next.outputs.end(), {guards_[i].least, guards_[i].greatest});
    }
    return next;
  };
  auto [results, stacks] = scan(initial, sequences, body, {.length = length});
  rebind_guards(guards_, first_guard, stacks);
  if (length == 0) guards_.resize(first_guard);
  for (TracedIndexGuard& guard : std::span(guards_).subspan(first_guard)) {
    guard.least = reduce(guard.least, SW_REDUCE_MIN, {0});
    guard.greatest = reduce(guard.greatest, SW_REDUCE_MAX, {0});
  }
  results.insert(results.end(), stacks.begin(), stacks.end());
  return results;
}

OnnxValues Tracer::loop_as_op(OpContext& op, bool uses_count) {
  const size_t carried = loop_carried(op);
  Values initial = {graph_.constant(Tensor::of(iteration_shape(op.body().definition), Ints{0}))};
  for (OnnxValue& item : op.operands(2)) initial.push_back(value_of(item));
  const int64_t most_trips = uses_count ? integer_of(op[0], "the trip count") : 0;
  // Exporters write a while loop with a count that is never reached.
  if (uses_count && (most_trips < 1 || most_trips >= INT32_MAX)) throw NeedsData();
  const auto growing = growing_values(op.body(), uses_count ? initial : Values());
  for (const GrowingValue& value : growing) initial[value.place] = value.empty();
  // From the counter and the carried values to the body's outputs.
  const auto trip = [&](const Values& state) {
    op.begin_iteration(state[0]);
    if (uses_count) counter_.emplace(state[0], most_trips);
    OnnxValues arguments = items_of(state);
    // The body only runs while its condition holds.
    const Shape shape = op.has(1) ? op[1].shape() : Shape();
    arguments.insert(arguments.begin() + 1, adopt(Tensor::of(shape, std::vector{true})));
    return traced_body(op.body(), std::move(arguments), op);
  };
  if (op.body().outputs.size() == 1 + carried && growing.empty()) {
    return while_as_op(op, initial, trip);
  }

  // The stacks need the count of iterations, so the body must not be able to stop early.
  const int64_t limit = integer_of(op[0], "the trip count");
  const int64_t length = !op.has(1) || truth_of(op[1]) ? std::max<int64_t>(limit, 0) : 0;
  Values results = scan_with_guards(initial, {}, length, [&](const Values& state) {
    Values next = trip(state);
    OnnxValue condition = OnnxValue::of(next[0]);
    if (!truth_of(condition)) throw NeedsData();
    next[0] = state[0] + 1;
    for (const GrowingValue& value : growing) {
      next.push_back(std::exchange(next[value.place], state[value.place]));
    }
    return next;
  });
  for (auto value = growing.rbegin(); value != growing.rend(); ++value) {
    results[value->place] = value->after(results.back());
    results.pop_back();
  }
  return items_of(std::span(results).subspan(1));
}

// It carries the iteration's number, the node's values, the condition, and the guards' extremes.
OnnxValues Tracer::while_as_op(OpContext& op, const Values& initial,
                               const std::function<Values(const Values&)>& trip) {
  const Where here = Where::current();
  const size_t first_guard = guards_.size();
  OnnxValue first_condition = op.has(1) ? op[1] : adopt(Tensor::of({}, std::vector{true}));
  Values operands = initial;
  operands.push_back(reshape(value_of(first_condition), {}));

  detail::TracedBody body(graph_);
  const Values state = body.parameters(operands, 0, here);
  Values next = trip({state.begin(), state.begin() + std::ssize(initial)});
  next.push_back(reshape(next[0], {}));
  next[0] = state[0] + 1;
  for (const TracedIndexGuard& guard : std::span(guards_).subspan(first_guard)) {
    const Values none = no_extremes(graph_);
    const Values so_far = body.parameters(none, 0, here);
    operands.insert(operands.end(), none.begin(), none.end());
    next.insert(next.end(), {minimum(so_far[0], guard.least), maximum(so_far[1], guard.greatest)});
  }
  body.give(next);

  detail::TracedBody test(graph_);
  const Values tested = test.parameters(operands, 0, here);
  Value condition = tested[initial.size()];
  if (op.has(0)) {
    condition = condition & (reshape(tested[0], {}) < reshape(value_of(op[0]), {}));
  }
  // An index is clamped until the run is over, so a search that is past the end would never stop.
  auto extremes = tested.begin() + std::ssize(initial) + 1;
  for (const TracedIndexGuard& guard : std::span(guards_).subspan(first_guard)) {
    condition = condition & (extremes[0] >= integer_in(graph_, guard.index.least())) &
                (extremes[1] < integer_in(graph_, guard.index.size));
    extremes += 2;
  }
  test.give({condition});
  Values results = detail::add_traced(graph_, SW_OP_WHILE, operands, {{"carried", operands.size()}},
                                      {test.exposed(), body.exposed()}, here);
  rebind_guards(guards_, first_guard, results);
  return items_of(std::span(results).subspan(1, initial.size() - 1));
}

OnnxValues Tracer::scan_as_op(OpContext& op) {
  if (op.version() < 9) throw NeedsData();
  OnnxValues operands = op.operands();
  const ScanLayout layout = scan_layout(op, operands);
  Values initial;
  Values sequences;
  for (size_t i = 0; i < layout.carried; ++i) initial.push_back(value_of(operands[i]));
  for (size_t k = 0; k < layout.inputs.size(); ++k) {
    const auto [axis, is_reversed] = layout.inputs[k];
    const Value rows = moveaxis(value_of(operands[layout.carried + k]), axis, 0);
    sequences.push_back(is_reversed ? flip(rows, 0) : rows);
  }
  const bool counts = op.instruction.iteration != no_index;
  if (counts) sequences.push_back(iota(graph_, SW_I64, {layout.length}, 0));
  Values results = scan_with_guards(initial, sequences, layout.length, [&](Values given) {
    if (counts) {
      op.begin_iteration(given.back());
      given.pop_back();
    }
    return traced_body(op.body(), items_of(given), op);
  });
  for (size_t k = 0; k < layout.outputs.size(); ++k) {
    const auto [axis, is_reversed] = layout.outputs[k];
    Value& rows = results[layout.carried + k];
    rows = moveaxis(is_reversed ? flip(rows, 0) : rows, 0, resolve_axis(axis, rows.rank()));
  }
  return items_of(results);
}

}  // namespace samewise::onnx
