// Branches and loops. Each lambda is called once, to trace its body, and may use any value of the
// graph. Its own arguments mean nothing outside it.
#pragma once

#include <functional>
#include <optional>
#include <samewise/cpp/executable.hpp>
#include <utility>

namespace samewise {

// What a step of a scan gives, and the scan itself. The scan's outputs are those of its steps,
// stacked along a new first axis.
struct Scanned {
  Values carried;
  Values outputs = {};
};

struct ScanOptions {
  bool reverse = false;                // Starts at the last row. Outputs keep their row.
  std::optional<int64_t> length = {};  // Needed only if there is no sequence.
};

namespace detail {

class TracedBody {
 public:
  explicit TracedBody(const Graph& graph) : graph_(graph), first_node_(graph.info().node_count) {}

  // A parameter like each value, less its first `dropped` axes.
  Values parameters(const Values& likes, int64_t dropped, const Where& where) {
    Values made;
    for (const Value& like : likes) {
      if (like.rank() < dropped) throw Error(SW_INVALID_ARGUMENT, "a sequence has rank 0", where);
      const sw_value* value = nullptr;
      check(sw_graph_add_body_input(graph_.get(), like.dtype(), like.info().shape + dropped,
                                    like.rank() - dropped, &value),
            where);
      parameters_.push_back(value);
      made.emplace_back(graph_, value);
    }
    return made;
  }

  void give(const Values& results) {
    for (const Value& result : results) results_.push_back(result.get());
  }

  // Points into this object.
  sw_trace exposed() const {
    return {sizeof(sw_trace),   first_node_,     parameters_.data(),
            parameters_.size(), results_.data(), results_.size()};
  }

 private:
  Graph graph_;
  uint64_t first_node_;
  std::vector<const sw_value*> parameters_;
  std::vector<const sw_value*> results_;
};

// Marks, for this thread, the graph in which a branch is being traced. Code with an effect beyond
// its results must refuse to run there, since both branches are traced.
class Branching {
 public:
  explicit Branching(const Graph& graph) : outer_(std::exchange(current(), graph.get())) {}
  Branching(const Branching&) = delete;
  Branching& operator=(const Branching&) = delete;
  ~Branching() { current() = outer_; }

  static bool is_in(const Graph& graph) { return current() == graph.get(); }

 private:
  static const sw_graph*& current() {
    thread_local const sw_graph* graph = nullptr;
    return graph;
  }
  const sw_graph* outer_;
};

inline Values add_traced(const Graph& graph, sw_op op, const Values& operands,
                         const Attributes& attributes, const std::vector<sw_trace>& traces,
                         const Where& where) {
  std::vector<const sw_trace*> list;
  for (const sw_trace& trace : traces) list.push_back(&trace);
  const char* name = graph.nodes().empty() ? "" : graph.nodes().back()->name;
  return graph.add_node({.op = op, .name = name}, operands, attributes, where, list);
}

inline const Graph& graph_of_loop(const Values& operands, const Where& where) {
  if (operands.empty()) throw Error(SW_INVALID_ARGUMENT, "the loop has no operand", where);
  return operands[0].graph();
}

}  // namespace detail

// Runs one of two branches, whose results have the same types. `predicate` is one bool.
inline Values cond(const Value& predicate, const std::function<Values()>& if_true,
                   const std::function<Values()>& if_false, const Where& where = Where::current()) {
  const detail::Branching branching(predicate.graph());
  detail::TracedBody first(predicate.graph());
  first.give(if_true());
  detail::TracedBody second(predicate.graph());
  second.give(if_false());
  return detail::add_traced(predicate.graph(), SW_OP_COND, {predicate}, {},
                            {first.exposed(), second.exposed()}, where);
}

// Replaces the values by `step` of them for as long as `condition`, one bool, holds.
inline Values while_loop(const Values& initial,
                         const std::function<Value(const Values&)>& condition,
                         const std::function<Values(const Values&)>& step,
                         const Where& where = Where::current()) {
  const Graph& graph = detail::graph_of_loop(initial, where);
  detail::TracedBody test(graph);
  test.give({condition(test.parameters(initial, 0, where))});
  detail::TracedBody body(graph);
  body.give(step(body.parameters(initial, 0, where)));
  return detail::add_traced(graph, SW_OP_WHILE, initial, {{"carried", initial.size()}},
                            {test.exposed(), body.exposed()}, where);
}

// Calls `step` for each row, along the first axis, of the sequences.
inline Scanned scan(const Values& initial, const Values& sequences,
                    const std::function<Scanned(const Values& carried, const Values& rows)>& step,
                    const ScanOptions& options = {}, const Where& where = Where::current()) {
  Values operands = initial;
  operands.insert(operands.end(), sequences.begin(), sequences.end());
  const Graph& graph = detail::graph_of_loop(operands, where);
  if (sequences.empty() && !options.length) {
    throw Error(SW_INVALID_ARGUMENT, "a scan needs a sequence or a length", where);
  }
  detail::TracedBody body(graph);
  const Values carried = body.parameters(initial, 0, where);
  const Scanned given = step(carried, body.parameters(sequences, 1, where));
  if (given.carried.size() != initial.size()) {
    throw Error(SW_INVALID_ARGUMENT,
                "the scan carries " + std::to_string(initial.size()) +
                    " values, but its step gives " + std::to_string(given.carried.size()),
                where);
  }
  body.give(given.carried);
  body.give(given.outputs);
  const Values results =
      detail::add_traced(graph, SW_OP_SCAN, operands,
                         {{"carried", initial.size()},
                          {"sequences", sequences.size()},
                          {"length", options.length ? *options.length : sequences[0].shape()[0]},
                          {"reverse", options.reverse}},
                         {body.exposed()}, where);
  const auto first_output = results.begin() + std::ssize(initial);
  return {{results.begin(), first_output}, {first_output, results.end()}};
}

}  // namespace samewise
