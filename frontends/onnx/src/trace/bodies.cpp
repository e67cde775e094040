// How the tracer takes If, Loop and Scan: folded, on core's control ops, or unrolled.
#include <samewise/cpp/control.hpp>

#include "trace/tracer.hpp"
#include "trace/trips.hpp"

namespace samewise::onnx {
namespace {

Items items_of(std::span<const Value> values) {
  Items items;
  for (const Value& value : values) items.push_back(Item::of(value));
  return items;
}

Value integer_in(const Graph& graph, int64_t number) {
  return graph.constant(Tensor::of({}, Ints{number}));
}

// The least and the greatest of no index at all.
Values no_extremes(const Graph& graph) {
  return {integer_in(graph, INT64_MAX), integer_in(graph, INT64_MIN)};
}

// Takes the extremes of the guards from `first` on off the end of `results`.
void rebind_guards(std::vector<Guard>& guards, size_t first, Values& results) {
  for (size_t i = guards.size(); i-- > first;) {
    guards[i].least = results.end()[-2];
    guards[i].greatest = results.back();
    results.resize(results.size() - 2);
  }
}

Value with_axis_moved(const Value& x, int64_t from, int64_t to) {
  if (from == to) return x;
  Ints order = all_axes(x);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value reversed_if(bool is_reversed, const Value& rows) {
  const int64_t length = rows.shape()[0];
  return is_reversed && length > 1 ? slice(rows, 0, length - 1, length, -1) : rows;
}

// Whether a Loop's body gives back the condition that it got, or a constant true.
bool never_stops(const Plan& body) {
  if (body.outputs.empty() || body.definition.inputs.size() < 2) return false;
  size_t slot = body.outputs[0];
  for (auto step = body.steps.rbegin(); step != body.steps.rend(); ++step) {
    if (step->node->op_type == "Identity" && step->routine != nullptr && step->results[0] == slot) {
      slot = step->operands[0];
    }
  }
  if (slot == no_index) return false;
  const auto& literal = body.fixed[slot].literal;
  return slot == 1 || (literal && literal->numbers == Ints{1});
}

}  // namespace

// An error may belong to a branch or a trip that no run reaches, so it only ends the attempt. The
// nodes that were added stay behind, where no output needs them.
std::optional<Items> Tracer::attempt(const std::function<Items()>& way) {
  if (inner_steps_ > most_chosen_inner_steps) return {};
  const size_t guard_count = guards_.size();
  std::optional<Items> results;
  ++attempts_;
  try {
    results = way();
  } catch (const NeedsData&) {
    guards_.resize(guard_count);
  } catch (const Error&) {
    guards_.resize(guard_count);
  }
  --attempts_;
  graph_.name_nodes(nodes_.back()->name);
  return results;
}

Items Tracer::branch(Site& site) {
  const bool is_at_hand = is_known(site[0]) || site[0].data;
  if (!is_at_hand && !(options_ != nullptr && options_->unroll)) {
    if (auto results = attempt([&] { return if_on_core(site); })) return *results;
  }
  const bool condition = truth_of(site[0]);
  if (nodes_.size() == 1) branch_taken_ = condition;
  return site.step.routine->run(*this, site);
}

// 0 if only running the loop can tell.
int64_t Tracer::certain_trips(Site& site) {
  if (site.step.routine->kind == Routine::Kind::scans) {
    return site.version() < 9 ? 0 : scan_layout(site, site.operands()).length;
  }
  if (!site.has(0) || !never_stops(site.body()) || (site.has(1) && !truth_of(site[1]))) return 0;
  return integer_of(site[0], "the trip count");
}

Items Tracer::repeat(Site& site) {
  const auto stepwise = [&] {
    if (may_measure()) check_unrolling(certain_trips(site), site.body().steps.size() + 1);
    return site.step.routine->run(*this, site);
  };
  if (options_ != nullptr && options_->unroll) return stepwise();
  const bool is_loop = site.step.routine->kind == Routine::Kind::loops;
  const auto on_core = [&] { return is_loop ? loop_on_core(site) : scan_on_core(site); };
  // Core would hide from later nodes what a loop over shapes finds.
  const bool is_arithmetic =
      is_loop && site.step.operands.size() > 2 &&
      std::ranges::all_of(site.operands(2), [](const Item& item) { return !!item.literal; });
  std::optional<Items> results;
  if (is_arithmetic) results = attempt(stepwise);
  if (!results) results = attempt(on_core);
  if (!results && !is_arithmetic) results = attempt(stepwise);
  if (results) return *results;
  if (!may_measure()) throw NeedsData();
  ++measurements_;
  return stepwise();
}

Values Tracer::traced_body(const Plan& body, Items arguments, Site& site) {
  Values values;
  for (Item& result : call(body, std::move(arguments), site.frame)) {
    values.push_back(value_of(result));
  }
  return values;
}

Items Tracer::if_on_core(Site& site) {
  const Value condition = value_of(site[0]);
  const size_t first_guard = guards_.size();
  detail::TracedBody first(graph_);
  first.give(traced_body(branch_of(site, true), {}, site));
  const size_t second_guard = guards_.size();
  detail::TracedBody second(graph_);
  second.give(traced_body(branch_of(site, false), {}, site));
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
  for (Guard& guard : std::span(guards_).subspan(first_guard)) {
    guard.least = reduce(guard.least, SW_REDUCE_MIN, {0});
    guard.greatest = reduce(guard.greatest, SW_REDUCE_MAX, {0});
  }
  results.insert(results.end(), stacks.begin(), stacks.end());
  return results;
}

Items Tracer::loop_on_core(Site& site) {
  const size_t carried = loop_carried(site);
  Values initial = {graph_.constant(Tensor::of(trip_shape(site.body().definition), Ints{0}))};
  for (Item& item : site.operands(2)) initial.push_back(value_of(item));
  // The body only runs while its condition holds.
  const Shape shape = site.has(1) ? site[1].shape() : Shape();
  const Item proceeds = adopt(Tensor::of(shape, std::vector{true}));
  if (site.body().outputs.size() == 1 + carried) return while_on_core(site, initial, proceeds);

  // The stacks need the count of trips, so the body must not be able to stop early.
  const int64_t limit = integer_of(site[0], "the trip count");
  const int64_t length = !site.has(1) || truth_of(site[1]) ? std::max<int64_t>(limit, 0) : 0;
  const Values results = scan_with_guards(initial, {}, length, [&](const Values& state) {
    site.begin_trip(state[0]);
    Items arguments = items_of(state);
    arguments.insert(arguments.begin() + 1, proceeds);
    Values next = traced_body(site.body(), std::move(arguments), site);
    Item condition = Item::of(next[0]);
    if (!truth_of(condition)) throw NeedsData();
    next[0] = state[0] + 1;
    return next;
  });
  return items_of(std::span(results).subspan(1));
}

// It carries the trip's number, the node's values, the condition, and the guards' extremes.
Items Tracer::while_on_core(Site& site, const Values& initial, const Item& proceeds) {
  const Where here = Where::current();
  const size_t first_guard = guards_.size();
  Item first_condition = site.has(1) ? site[1] : proceeds;
  Values operands = initial;
  operands.push_back(reshape(value_of(first_condition), {}));

  detail::TracedBody body(graph_);
  const Values state = body.parameters(operands, 0, here);
  site.begin_trip(state[0]);
  Items arguments = items_of(std::span(state).first(initial.size()));
  arguments.insert(arguments.begin() + 1, proceeds);
  Values next = traced_body(site.body(), std::move(arguments), site);
  next.push_back(reshape(next[0], {}));
  next[0] = state[0] + 1;
  for (const Guard& guard : std::span(guards_).subspan(first_guard)) {
    const Values none = no_extremes(graph_);
    const Values so_far = body.parameters(none, 0, here);
    operands.insert(operands.end(), none.begin(), none.end());
    next.insert(next.end(), {minimum(so_far[0], guard.least), maximum(so_far[1], guard.greatest)});
  }
  body.give(next);

  detail::TracedBody test(graph_);
  const Values tested = test.parameters(operands, 0, here);
  Value condition = tested[initial.size()];
  if (site.has(0)) {
    condition = condition & (reshape(tested[0], {}) < reshape(value_of(site[0]), {}));
  }
  // An index is clamped until the run is over, so a search that is past the end would never stop.
  auto extremes = tested.begin() + std::ssize(initial) + 1;
  for (const Guard& guard : std::span(guards_).subspan(first_guard)) {
    condition = condition & (extremes[0] >= integer_in(graph_, -guard.index.size)) &
                (extremes[1] < integer_in(graph_, guard.index.size));
    extremes += 2;
  }
  test.give({condition});
  Values results = detail::add_traced(graph_, SW_OP_WHILE, operands, {{"carried", operands.size()}},
                                      {test.exposed(), body.exposed()}, here);
  rebind_guards(guards_, first_guard, results);
  return items_of(std::span(results).subspan(1, initial.size() - 1));
}

Items Tracer::scan_on_core(Site& site) {
  if (site.version() < 9) throw NeedsData();
  Items operands = site.operands();
  const ScanLayout layout = scan_layout(site, operands);
  Values initial;
  Values sequences;
  for (size_t i = 0; i < layout.carried; ++i) initial.push_back(value_of(operands[i]));
  for (size_t k = 0; k < layout.inputs.size(); ++k) {
    const auto [axis, is_reversed] = layout.inputs[k];
    const Value rows = with_axis_moved(value_of(operands[layout.carried + k]), axis, 0);
    sequences.push_back(reversed_if(is_reversed, rows));
  }
  const bool counts = site.step.trip != no_index;
  if (counts) sequences.push_back(iota(graph_, SW_I64, {layout.length}, 0));
  Values results = scan_with_guards(initial, sequences, layout.length, [&](Values given) {
    if (counts) {
      site.begin_trip(given.back());
      given.pop_back();
    }
    return traced_body(site.body(), items_of(given), site);
  });
  for (size_t k = 0; k < layout.outputs.size(); ++k) {
    const auto [axis, is_reversed] = layout.outputs[k];
    Value& rows = results[layout.carried + k];
    rows = with_axis_moved(reversed_if(is_reversed, rows), 0, resolve_axis(axis, rows.rank()));
  }
  return items_of(results);
}

}  // namespace samewise::onnx
