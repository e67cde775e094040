// What a model gets while it is traced: its weights, its mode and its random numbers.
#pragma once

#include <samewise/cpp/array.hpp>
#include <samewise/cpp/control.hpp>
#include <samewise/cpp/nn/weights.hpp>

namespace samewise::nn {
namespace detail {

// 16-bit floats keep their statistics and optimiser state in f32.
inline sw_dtype widened(sw_dtype dtype) { return dtype == SW_F64 ? SW_F64 : SW_F32; }

// A weight, as an input of the graph.
struct Variable {
  StoredWeight* slot;
  bool is_parameter;
  int64_t port;
  Value input;
  Value latest;  // Differs from `input` once it has been assigned.
};

// One tracing of a model.
struct Trace {
  Weights weights;
  Graph graph = {};
  uint64_t key = 0;                  // Of Philox.
  std::function<Value()> step = {};  // An i64 that differs from run to run.
  uint32_t draws = 0;
  std::map<std::string, Variable> variables = {};
  size_t nodes_seen = 0;
  int64_t open_parameters = 0;

  // The arguments of the loop bodies that are being traced now. Each is a node, which the loop's
  // own node follows. A loop that was not traced, such as a gradient's, can only lower the count.
  int64_t loop_arguments() {
    for (const auto nodes = graph.nodes(); nodes_seen < nodes.size(); ++nodes_seen) {
      const sw_node& node = *nodes[nodes_seen];
      const auto count = [&](const char* name) {
        return sw_node_attribute(&node, name)->int_value;
      };
      if (node.op == SW_OP_BODY_INPUT) ++open_parameters;
      if (node.op == SW_OP_SCAN) open_parameters -= count("carried") + count("sequences");
      if (node.op == SW_OP_WHILE) open_parameters -= 2 * count("carried");
      open_parameters = std::max<int64_t>(open_parameters, 0);
    }
    return open_parameters;
  }

  Variable& variable(const std::string& name, bool is_parameter, sw_dtype dtype, const Shape& shape,
                     const Initialiser& initialiser) {
    if (const auto found = variables.find(name); found != variables.end()) {
      require_type(*found->second.slot, dtype, shape);
      return found->second;
    }
    // Core checks the type and shape before the store keeps them.
    const auto port = static_cast<int64_t>(graph.info().input_count);
    const Value input = graph.input(name, dtype, shape);
    StoredWeight& slot = weights.store().declare(name, dtype, shape, initialiser);
    return variables[name] = {&slot, is_parameter, port, input, input};
  }
};

}  // namespace detail

// A place in the tree of names: `scope / "layer1" / 0 / "conv1"` holds "layer1.0.conv1.weight".
// Using a name twice shares its weights. A scope is valid only while the model is being traced.
class Scope {
 public:
  Scope(detail::Trace& trace, bool training) : trace_(&trace), training_(training) {}

  Scope operator/(const std::string& name) const {
    Scope inner = *this;
    inner.path_ += path_.empty() ? name : "." + name;
    return inner;
  }
  template <std::integral T>
  Scope operator/(T index) const {
    return *this / std::to_string(index);
  }

  const std::string& path() const { return path_; }
  const Graph& graph() const { return trace_->graph; }

  // True in a Trainer, and false in a Predictor, unless `in_training` says otherwise.
  bool is_training() const { return training_; }
  Scope in_training(bool training) const {
    Scope changed = *this;
    changed.training_ = training;
    return changed;
  }

  // A weight that the optimiser trains.
  Value parameter(const std::string& name, sw_dtype dtype, const Shape& shape,
                  const Initialiser& initialiser, const Where& where = Where::current()) const {
    if (!is_float(dtype)) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the parameter \"" + (*this / name).path_ + "\" would be " + dtype_name(dtype) +
                      ", but must be a float; cast the input",
                  where);
    }
    if (detail::is_within((*this / name).path_, detail::optimiser_scope)) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the parameter \"" + (*this / name).path_ +
                      "\" would count as the optimiser's state; give its scope another name",
                  where);
    }
    return variable(name, true, dtype, shape, initialiser, where);
  }

  // A weight that changes only by `assign`.
  Value state(const std::string& name, sw_dtype dtype, const Shape& shape,
              const Initialiser& initialiser = {}, const Where& where = Where::current()) const {
    return variable(name, false, dtype, shape, initialiser, where);
  }

  // Later reads of the state give `value`. A Trainer keeps it for the next step, if the state is
  // in the scope that it trains. It is an error in a loop's body, or in a branch.
  void assign(const std::string& name, const Value& value,
              const Where& where = Where::current()) const {
    const std::string path = (*this / name).path_;
    const auto found = trace_->variables.find(path);
    if (found == trace_->variables.end() || found->second.is_parameter) {
      throw Error(SW_INVALID_ARGUMENT, "\"" + path + "\" is no state of this model", where);
    }
    if (trace_->loop_arguments() > 0 || samewise::detail::Branching::is_in(graph())) {
      throw Error(
          SW_INVALID_ARGUMENT,
          "\"" + path +
              "\" cannot be assigned in a loop's body or a branch; carry the value out of it",
          where);
    }
    detail::with_line(where,
                      [&] { variable(name, false, value.dtype(), value.shape(), {}, where); });
    found->second.latest = value;
  }

  // A key and a counter for one random op. They differ for each call, at each step, and at each
  // trip of a loop.
  Values draw(const Where& where = Where::current()) const {
    if (trace_->loop_arguments() > loop_arguments_) {
      throw Error(SW_INVALID_ARGUMENT,
                  "each trip of this loop would draw the same random numbers; use nn::scan and the "
                  "scope that it gives, or draw before the loop",
                  where);
    }
    const uint64_t key = trace_->key;
    const Value step = reshape(cast(trace_->step(), SW_U32), {1});
    return {key_ ? key_ : words({static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32U)}),
            concat({words({0, 0, trace_->draws++}), step}, 0)};
  }

  // For the body that is being traced, of a loop with `arguments` of its own. `trip` is an integer
  // scalar that counts the trips. The result draws with a key for each trip.
  Scope for_trip(const Value& trip, int64_t arguments,
                 const Where& where = Where::current()) const {
    Scope inner = *this;
    inner.loop_arguments_ += arguments;
    if (trace_->loop_arguments() > inner.loop_arguments_) return *this;  // Only a draw is wrong.
    const Values source = inner.draw(where);
    const Value counter = source[1] + reshape(cast(trip, SW_U32), {1}) * words({1, 0, 0, 0});
    inner.key_ =
        apply(SW_OP_RANDOM_BITS, {source[0], counter}, {{"shape", Ints{2}}, {"offset", 0}}, where);
    return inner;
  }

  // In [0, 1).
  Value uniform(sw_dtype dtype, const Shape& shape, const Where& where = Where::current()) const {
    return apply(SW_OP_UNIFORM, draw(where), {{"type", dtype}, {"shape", shape}, {"offset", 0}},
                 where);
  }

  Value normal(sw_dtype dtype, const Shape& shape, const Where& where = Where::current()) const {
    return apply(SW_OP_NORMAL, draw(where), {{"type", dtype}, {"shape", shape}, {"offset", 0}},
                 where);
  }

 private:
  Value words(const std::vector<uint32_t>& list) const {
    return graph().constant(Tensor::of({std::ssize(list)}, list));
  }

  Value variable(const std::string& name, bool is_parameter, sw_dtype dtype, const Shape& shape,
                 const Initialiser& initialiser, const Where& where) const {
    return detail::with_line(where, [&] {
      return trace_->variable((*this / name).path_, is_parameter, dtype, shape, initialiser).latest;
    });
  }

  detail::Trace* trace_;
  bool training_;
  std::string path_;
  Value key_;                   // Inside a loop.
  int64_t loop_arguments_ = 0;  // Of the loops whose trips are in that key.
};

}  // namespace samewise::nn
