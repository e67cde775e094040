// What a subject gave for a program, and whether a nearby program gives the same.
#pragma once

#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {

// An error is that of one element, relative to its size and a typical one's, and is at most 1.
struct Match {
  bool is_comparable = false;  // The program ran, and its outputs have the subject's shapes.
  int64_t misses = 0;          // The elements that the subject could not have made of it.
  int64_t unexplained = 0;     // Those of them where the subject is not right either.
  int64_t forgiven = 0;        // How many misses may be near-ties of a quantisation.
  // Sums of errors, over the elements where either of the two departs from the truth.
  double residual = 0;   // Between the subject and the program.
  double gap = 0;        // Between the subject and the truth.
  double departure = 0;  // Between the program and the truth.
  // How much the wrong elements that it explains say: a float is worth four integers.
  int64_t support = 0;
  bool is_exact = false;  // But for about one rounding in each element.

  bool is_near() const { return is_comparable && misses <= forgiven; }
  // Being near is not enough, where the fault is small or the tolerance is wide.
  bool explains() const { return is_near() && support > 0 && 16 * residual <= gap; }
  bool refutes() const { return !is_near() || (!explains() && departure > 4 * gap + 1e-4); }
};

// For each output, the error that the subject is allowed at each element besides rounding.
using Slack = std::vector<Numbers>;
Slack slack_of(const Expectation& expectation);

class Observation {
 public:
  Observation(Program program, Tensors outputs, const Slack& slack);

  const Program& program() const { return program_; }
  const Tensors& outputs() const { return outputs_; }
  const Tensors& truth() const { return truth_; }

  // What the edited program gives, if that has the subject's shapes. With `keeps_shape`, outputs
  // of other shapes are cut, padded or reshaped to the true ones, in each way that makes sense.
  std::vector<Tensors> predict(const Edit& edit, bool keeps_shape = false) const;
  // With `places`, the truth stands in for the prediction wherever they say so.
  Match match(const Tensors& predicted, const Places* places = nullptr) const;
  // For a prediction that is comparable, and where the subject's shapes are the true ones.
  Places places_of(const Tensors& predicted) const;
  // The best of its predictions.
  Match match(const Edit& edit, bool keeps_shape = false) const;
  // The signed errors of a prediction. Empty if it is not comparable.
  Numbers errors(const Tensors& predicted) const;

  // For each element of an output of the true shape, whether it is wrong by more than rounding.
  std::vector<uint8_t> wrong_in(size_t output) const;
  bool is_wrong() const { return match(truth_).gap > 0 || !has_true_shapes_; }
  bool has_true_shapes() const { return has_true_shapes_; }
  // Whether each wrong output has one value throughout, and the true one has not.
  bool is_constant() const;
  // Whether each output holds the true values, in any order.
  bool is_reordered() const;

 private:
  struct Output {
    Numbers actual;
    Numbers truth;  // Empty if its shape or type is another.
    Numbers slack;
    double typical;
    bool is_float;

    double error(double a, double b) const;
  };

  bool is_comparable(const Tensors& predicted) const;

  Program program_;
  Tensors outputs_;
  Tensors truth_;
  std::vector<Output> numbers_;
  bool has_true_shapes_ = true;
  bool quantises_ = false;
  double noise_ = 0;      // An error up to this is one of a few roundings.
  double tolerance_ = 0;  // No runtime's rounding gives a larger one.
};

}  // namespace samewise::conformance::nearby
