// Training a model, and predicting with it. Any number of threads may call either at once.
#pragma once

#include <atomic>
#include <samewise/cpp/grad.hpp>
#include <samewise/cpp/nn/compiled_model.hpp>
#include <samewise/cpp/nn/optimisers.hpp>

namespace samewise::nn {

// Runs a model out of training mode, and changes no weight. A call takes the weights as the latest
// step left them. It waits for a step that is writing them, and never holds up the next.
class Predictor {
 public:
  Predictor(Context context, Weights weights, Model model, Options options = {},
            const Where& where = Where::current())
      : model_(std::move(context), std::move(weights), std::move(model), std::move(options),
               where) {}

  Tensors operator()(const Tensors& inputs, const Where& where = Where::current()) const {
    return detail::with_call_line(where, [&] {
      return model_.run(*step_for(inputs), inputs, static_cast<double>(calls_++));
    });
  }

  // Compiles now, rather than at the first call with such inputs.
  Executable compile(const Tensors& inputs, const Where& where = Where::current()) const {
    return detail::with_call_line(where, [&] { return step_for(inputs)->executable; });
  }

 private:
  std::shared_ptr<const detail::CompiledStep> step_for(const Tensors& inputs) const {
    return model_.step_for(inputs, 0, [&](detail::Trace& trace) {
      trace.key = detail::seed_for(trace.weights.store().seed(), "prediction");
      trace.step = [call = trace.graph.input("call", SW_I64, {})] { return call; };
      const Values results = model_.forward(trace, inputs.size(), false);
      if (results.empty()) throw Error(SW_INVALID_ARGUMENT, "the model gave no result");
      return model_.compile(trace, inputs, results, [](const std::string&) { return false; });
    });
  }

  detail::CompiledModel model_;
  mutable std::atomic<uint64_t> calls_ = 0;
};

struct Training {
  // The scope to train, such as "generator". Weights and state outside it stay as they are.
  std::string only = {};
  // Gradients are scaled down together, to at most this Euclidean norm.
  double max_gradient_norm = INFINITY;
};

// The model's first result is the loss, a scalar; any others are passed on, as metrics. A step is
// one executable: forward, backward and update, in place.
class Trainer {
 public:
  Trainer(Context context, Weights weights, Model model, Optimiser optimiser, Options options = {},
          Training training = {}, const Where& where = Where::current())
      : model_(std::move(context), std::move(weights), std::move(model), std::move(options), where),
        optimiser_(std::move(optimiser)),
        training_(std::move(training)) {
    set_rate(optimiser_.rate, where);
    if (!(training_.max_gradient_norm > 0)) {
      throw Error(SW_INVALID_ARGUMENT, "max_gradient_norm must be above 0", where);
    }
  }

  // Gives the model's results, from before the update. A bad input changes nothing; a backend that
  // fails in the middle of a run may leave some weights updated.
  Tensors step(const Tensors& inputs, const Where& where = Where::current()) const {
    return detail::with_call_line(
        where, [&] { return model_.run(*step_for(inputs, true), inputs, rate_); });
  }

  // The gradients that the next step would find, before any clipping. Changes nothing.
  TensorMap gradients(const Tensors& inputs, const Where& where = Where::current()) const {
    return detail::with_call_line(where, [&] {
      const auto compiled = step_for(inputs, false);
      const Tensors results = model_.run(*compiled, inputs, 0);
      TensorMap named;
      for (size_t i = 0; i < results.size(); ++i) named[compiled->result_names[i]] = results[i];
      return named;
    });
  }

  // Compiles now, rather than at the first step with such inputs.
  Executable compile(const Tensors& inputs, const Where& where = Where::current()) const {
    return detail::with_call_line(where, [&] { return step_for(inputs, true)->executable; });
  }

  // For schedules. The rate is an input of the step, so nothing is compiled again.
  void set_rate(double rate, const Where& where = Where::current()) {
    detail::need_below(INFINITY, "the learning rate", rate, where);
    rate_ = rate;
  }
  double rate() const { return rate_; }

 private:
  std::shared_ptr<const detail::CompiledStep> step_for(const Tensors& inputs, bool updates) const {
    return model_.step_for(inputs, updates ? 1 : 0, [&](detail::Trace& trace) {
      const Scope optimiser = Scope(trace, true) / std::string(detail::optimiser_scope);
      const Scope own = training_.only.empty() ? optimiser : optimiser / training_.only;
      const Value steps = own.state("steps", SW_I64, {});
      trace.key = detail::seed_for(trace.weights.store().seed(), training_.only);
      trace.step = [&] { return Value(steps); };
      const Values results = model_.forward(trace, inputs.size(), true);
      const std::vector<std::string> names = trained_names(trace);
      Values parameters;
      for (const std::string& name : names) parameters.push_back(trace.variables.at(name).input);
      Values gradients = grad(loss_of(results), parameters);
      if (!updates) {
        detail::CompiledStep compiled =
            model_.compile(trace, inputs, gradients, [](const std::string&) { return false; });
        compiled.result_names = names;
        return compiled;
      }
      trace.graph.name_nodes(optimiser.path());
      const bool has_f64 = std::ranges::count(parameters, SW_F64, &Value::dtype) != 0;
      const sw_dtype dtype = has_f64 ? sw_dtype{SW_F64} : detail::widened(results[0].dtype());
      for (Value& gradient : gradients) gradient = cast(gradient, dtype);
      if (std::isfinite(training_.max_gradient_norm)) clip_together(gradients);
      const Value number = steps + 1;
      own.assign("steps", number);
      const Optimiser::Rule rule =
          optimiser_.begin_step(trace.graph.input("rate", dtype, {}), cast(number, dtype));
      for (size_t i = 0; i < names.size(); ++i) {
        trace.variables.at(names[i]).latest =
            updated(rule, optimiser / names[i], parameters[i], gradients[i]);
      }
      return model_.compile(trace, inputs, results, [&](const std::string& name) {
        return detail::is_within(name, training_.only) || detail::is_within(name, optimiser.path());
      });
    });
  }

  // A small update would vanish in a 16-bit weight, so updates add up in a wide master copy.
  static Value updated(const Optimiser::Rule& rule, const Scope& scope, const Value& parameter,
                       const Value& gradient) {
    const sw_dtype own = parameter.dtype();
    const Value weight = cast(parameter, gradient.dtype());
    if (element_size(own) >= element_size(SW_F32))
      return cast(rule({scope, weight, gradient}), own);
    // A copy that does not round to the weight is stale: it is new, or the weight was replaced.
    const Value kept = scope.state("master", gradient.dtype(), parameter.shape());
    const Value next =
        rule({scope, select(equal(cast(kept, own), parameter), kept, weight), gradient});
    scope.assign("master", next);
    return cast(next, own);
  }

  static const Value& loss_of(const Values& results) {
    if (results.empty()) throw Error(SW_INVALID_ARGUMENT, "the model gave no loss");
    const Value& loss = results[0];
    if (loss.rank() == 0 && is_float(loss.dtype())) return loss;
    throw Error(SW_INVALID_ARGUMENT,
                "the model's first result is its loss, and must be a float "
                "scalar, but it is " +
                    dtype_name(loss.dtype()) + " " + shape_text(loss.shape()));
  }

  std::vector<std::string> trained_names(const detail::Trace& trace) const {
    std::vector<std::string> names;
    for (const auto& [name, variable] : trace.variables) {
      if (variable.is_parameter && detail::is_within(name, training_.only)) names.push_back(name);
    }
    if (!names.empty()) return names;
    throw Error(SW_INVALID_ARGUMENT,
                "the model has no parameter to train" +
                    (training_.only.empty() ? "" : " in \"" + training_.only + "\""));
  }

  void clip_together(Values& gradients) const {
    Values squares;
    for (const Value& g : gradients) squares.push_back(reshape(sum(g * g, all_axes(g)), {1}));
    const Value norm = sqrt(sum(concat(squares, 0), {0}));
    const Value factor = minimum(training_.max_gradient_norm / (norm + 1e-6), 1);
    for (Value& gradient : gradients) gradient = gradient * factor;
  }

  detail::CompiledModel model_;
  Optimiser optimiser_;
  Training training_;
  std::atomic<double> rate_ = 0;
};

}  // namespace samewise::nn
