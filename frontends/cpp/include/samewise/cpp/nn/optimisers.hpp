// Update rules, with PyTorch's formulas and defaults.
#pragma once

#include <samewise/cpp/nn/scope.hpp>

namespace samewise::nn {

// One parameter, as an update rule sees it: in f32, or in f64 if the loss or any parameter is.
struct Update {
  Scope scope;  // For this parameter's own state.
  Value weight;
  Value gradient;

  // Moves a state, which starts at zero, to `kept` times itself plus `added`, and gives it.
  Value accumulate(const std::string& name, double kept, const Value& added) const {
    Value next = scope.state(name, weight.dtype(), weight.shape()) * kept + added;
    scope.assign(name, next);
    return next;
  }

  // The gradient, with that of an L2 penalty.
  Value decayed(double weight_decay) const {
    return weight_decay != 0 ? gradient + weight * weight_decay : gradient;
  }
};

struct Optimiser {
  // Gives a parameter's next value.
  using Rule = std::function<Value(const Update&)>;

  double rate;
  // Gets two scalars: the learning rate, and the number of the step, counted from 1.
  std::function<Rule(const Value& rate, const Value& step)> begin_step;
};

namespace detail {

inline void need_below(double limit, const char* name, double number, const Where& where) {
  if (number >= 0 && number < limit) return;
  throw Error(SW_INVALID_ARGUMENT,
              std::string(name) + " is " + std::to_string(number) +
                  ", but must be at least 0 and " + (limit == 1 ? "below 1" : "finite"),
              where);
}

}  // namespace detail

struct Sgd {
  double rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

inline Optimiser sgd(const Sgd& options = {}, const Where& where = Where::current()) {
  detail::need_below(1, "the momentum", options.momentum, where);
  detail::need_below(INFINITY, "the weight decay", options.weight_decay, where);
  return {options.rate, [options](const Value& rate, const Value& /*step*/) {
            return [options, rate](const Update& u) {
              const Value g = u.decayed(options.weight_decay);
              if (options.momentum == 0) return u.weight - rate * g;
              const Value velocity = u.accumulate("momentum", options.momentum, g);
              return u.weight -
                     rate * (options.nesterov ? g + velocity * options.momentum : velocity);
            };
          }};
}

struct RmsProp {
  double rate = 1e-2;
  double alpha = 0.99;  // Keras's rho.
  double epsilon = 1e-8;
  double momentum = 0;
  double weight_decay = 0;
};

inline Optimiser rmsprop(const RmsProp& options = {}, const Where& where = Where::current()) {
  detail::need_below(1, "alpha", options.alpha, where);
  detail::need_below(INFINITY, "epsilon", options.epsilon, where);
  detail::need_below(1, "the momentum", options.momentum, where);
  detail::need_below(INFINITY, "the weight decay", options.weight_decay, where);
  return {options.rate, [options](const Value& rate, const Value& /*step*/) {
            return [options, rate](const Update& u) {
              const Value g = u.decayed(options.weight_decay);
              const Value square =
                  u.accumulate("square", options.alpha, g * g * (1 - options.alpha));
              Value move = g / (sqrt(square) + options.epsilon);
              if (options.momentum != 0) move = u.accumulate("momentum", options.momentum, move);
              return u.weight - rate * move;
            };
          }};
}

struct Adam {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool decoupled = false;  // AdamW: the decay shrinks the weight, and stays out of the gradient.
};

inline Optimiser adam(const Adam& options = {}, const Where& where = Where::current()) {
  detail::need_below(1, "beta1", options.beta1, where);
  detail::need_below(1, "beta2", options.beta2, where);
  detail::need_below(INFINITY, "epsilon", options.epsilon, where);
  detail::need_below(INFINITY, "the weight decay", options.weight_decay, where);
  return {options.rate, [options](const Value& rate, const Value& step) {
            // 1 - beta^step, which as written would lose four digits in f32.
            const auto bias_correction = [&](double beta) { return -expm1(step * std::log(beta)); };
            const Value step_size = rate / bias_correction(options.beta1);
            const Value root = sqrt(bias_correction(options.beta2));
            const Value kept = 1 - rate * options.weight_decay;
            return [options, step_size, root, kept](const Update& u) {
              const Value g = u.decayed(options.decoupled ? 0 : options.weight_decay);
              const Value mean = u.accumulate("mean", options.beta1, g * (1 - options.beta1));
              const Value square =
                  u.accumulate("square", options.beta2, g * g * (1 - options.beta2));
              return (options.decoupled ? u.weight * kept : u.weight) -
                     step_size * (mean / (sqrt(square) / root + options.epsilon));
            };
          }};
}

}  // namespace samewise::nn
