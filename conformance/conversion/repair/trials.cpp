#include "conformance/conversion/repair/trials.hpp"

#include <fmt/format.h>

#include "conformance/conversion/repair/widening.hpp"

namespace samewise::conformance::conversion {
namespace {

// One outlier in an output makes the rule of the largest error lax for all the other elements. At
// the default tolerance of a quantised model, this keeps the cosine above 0.99.
constexpr double most_rms_in_tolerances = 2.5;

double share_of(double error, double limit) { return error == 0 ? 0 : error / limit; }

}  // namespace

std::vector<Check> Trials::checks_of_converted() const {
  std::vector<Check> checks;
  for (const Check::Kind kind : {Check::sample, Check::sample_on_reference}) {
    checks.push_back({kind, job_.worst_sample});
    for (size_t i = 0; i < job_.samples.size(); ++i) {
      if (i != job_.worst_sample) checks.push_back({kind, i});
    }
  }
  return checks;
}

std::vector<Check> Trials::checks_of_repair() const {
  std::vector<Check> checks = checks_of_converted();
  for (size_t i = 0; i < sizes_.calls.size(); ++i) {
    if (sizes_.calls[i].is_for_runs) checks.push_back({Check::resized_call, i});
  }
  // An overflow that is left may hide a fault, which then shows on a backend that computes in f32.
  if (!in_f32(job_.alignment.original().file()) && in_f32(job_.alignment.converted().file())) {
    checks.push_back({Check::sample_in_f32, job_.worst_sample});
  }
  std::ranges::stable_sort(checks, {}, &Check::kind);
  return checks;
}

Score Trials::score(const onnx::Model& model, const Check& check) {
  // How many runs there will be is not known.
  constexpr uint64_t usual_runs = 32;
  ++runs_;
  if (job_.progress && !job_.progress(1000 * runs_ / (runs_ + usual_runs), 1000)) {
    throw Error(SW_CANCELLED, "cancelled");
  }
  try {
    return check.kind == Check::resized_call ? score_on_resized_call(model, check.index)
                                             : score_on_sample(model, check);
  } catch (const Error& error) {
    if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_DECLINED) throw;
    return {.failure = fmt::format("it does not run{}: {}",
                                   check.kind == Check::resized_call ? " on other sizes" : "",
                                   error.what())};
  }
}

Tensors Trials::run_fast(const onnx::Model& model, const Tensors& inputs) {
  const Engine& engine = job_.alignment.original().engine();
  const onnx::Trace trace =
      onnx::specialise(model, inputs, as_one_case({.threads = engine.threads()})).trace;
  Tensors operands = inputs;
  operands.insert(operands.end(), trace.measured.begin(), trace.measured.end());
  last_ = engine.compile(trace.graph);
  return engine.run(last_, operands);
}

Tensors Trials::run_on_sample(const onnx::Model& model, const Check& check) {
  Tensors inputs = job_.alignment.ports().converted_inputs(job_.samples[check.index].inputs);
  if (check.kind == Check::sample_on_reference) {
    return job_.alignment.original().engine().run_on_reference(model, inputs);
  }
  if (check.kind == Check::sample) return run_fast(model, inputs);
  for (Tensor& input : inputs) input = is_half(input.dtype()) ? converted(input, SW_F32) : input;
  return run_fast(in_f32(model).value_or(model), inputs);
}

Score Trials::score_on_sample(const onnx::Model& model, const Check& check) {
  const PortPairs& ports = job_.alignment.ports();
  const Tensors outputs = run_on_sample(model, check);
  const Tensors& expected = job_.expected[check.index];
  const OutputsGap gap =
      job_.tolerance.compare(expected, ports.original_outputs(expected, outputs));
  if (!gap.agrees) return {infinity, gap};
  const double limit = job_.tolerance.limit;
  return {std::max(share_of(gap.distance.relative, limit),
                   job_.is_tolerance_given ? 0 : share_of(gap.rms, most_rms_in_tolerances * limit)),
          gap};
}

// These inputs are made up, so only a gross error counts: a frozen size, or elements out of place.
Score Trials::score_on_resized_call(const onnx::Model& model, size_t index) {
  const ResizedCall& call = sizes_.calls[index];
  const PortPairs& ports = job_.alignment.ports();
  const Tensors outputs = run_fast(model, ports.converted_inputs(call.inputs));
  if (call.original.empty()) {
    const auto shape_in_call = [&](const std::string& name) {
      return call.converted.contains(name) ? call.converted.at(name) : Shape{-1};
    };
    if (list_of(outputs, &Tensor::shape) ==
        list_of(job_.alignment.converted().split().outputs(), shape_in_call)) {
      return {0};
    }
    return {.failure = "it freezes a size that the converted model leaves open"};
  }

  if (!resized_outputs_.contains(index)) {
    resized_outputs_[index] = run_fast(job_.alignment.original().file(), call.inputs);
  }
  const Tensors& expected = resized_outputs_.at(index);
  const Tensors actual = ports.original_outputs(expected, outputs);
  const double limit = job_.tolerance.limit;
  const auto is_near = [&](const Tensor& wanted, const Tensor& given) {
    if (!is_float(wanted.dtype())) return wanted.shape() == given.shape();
    const Gap gap = Gap::between(wanted, given);
    return gap.largest <= std::max(3 * limit, 0.01) && gap.rms <= std::max(6 * limit, 0.3);
  };
  if (std::ranges::equal(expected, actual, is_near)) return {0};
  return {.failure = "its outputs differ on other sizes"};
}

}  // namespace samewise::conformance::conversion
