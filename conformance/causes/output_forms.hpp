// The ways in which a wrong output may be made of the right one.
#pragma once

#include "conformance/causes/descriptions.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {

// One of a subject's outputs, which has the right type and number of elements.
struct SeenOutput {
  SeenOutput(const Expected& expected, const Tensor& actual, Tensors case_inputs);

  sw_dtype dtype;
  Shape shape;
  Shape true_shape;
  Numbers y;
  Numbers truth;
  Numbers slack;  // How far a right element may lie from each true one.
  std::vector<uint8_t> wrong;
  int64_t wrong_count = 0;
  bool has_gross_errors = false;  // Far larger than the slack.
  Tensors inputs;

  int64_t count() const { return std::ssize(y); }
  bool is_misshapen() const { return shape != true_shape; }
  // Whether element i is this value.
  bool is(int64_t i, double value, double tolerance) const;
  // Whether element i is what belongs at j.
  bool holds(int64_t i, int64_t j) const { return is(i, truth[j], slack[j]); }
};

// A description with its axes and numbers fixed, so that it can be tried on other data.
struct OutputForm {
  std::string_view key;  // Of its cause.
  std::function<bool(const SeenOutput&)> holds;
  std::array<std::string, 2> arguments = {};  // After the output's name.
  std::string numbers = {};                   // They may follow from the user's weights.
};

struct FormFinder {
  std::string_view id;  // Those of its causes start with this.
  DescriptionKind kind;
  // The likeliest form of its kind, which need not hold.
  std::optional<OutputForm> (*find)(const SeenOutput&);
  bool needs_gross_errors = true;
  bool takes_other_shapes = false;
};

// The simplest comes first.
std::span<const FormFinder> form_finders();

}  // namespace samewise::conformance
