#include "conformance/causes/input_classes.hpp"

#include "conformance/causes/edits.hpp"
#include "conformance/causes/onnx_program.hpp"
#include "conformance/causes/registry.hpp"
#include "conformance/causes/trial_data.hpp"

namespace samewise::conformance {
namespace {

bool is_subnormal_in(sw_dtype dtype, double x) {
  return is_float(dtype) && x != 0 && std::abs(x) < Format::of(dtype).tiny();
}

// Past these, an exponential nears the end of f32's range, and f32 skips whole numbers.
bool is_large_for(sw_dtype dtype, double x) {
  return std::isfinite(x) && std::abs(x) > (is_float(dtype) ? 64 : 0x1p24);
}

struct InputClass {
  std::string_view id;
  bool (*has)(sw_dtype, double);
};

constexpr InputClass input_classes[] = {
    {"nan-mishandled", [](sw_dtype, double x) { return std::isnan(x); }},
    {"infinity-mishandled", [](sw_dtype, double x) { return std::isinf(x); }},
    {"subnormals-mishandled", is_subnormal_in},
    {"large-values-mishandled", is_large_for},
    {"special-values-mishandled", [](sw_dtype dtype, double x) {
       return !std::isfinite(x) || is_subnormal_in(dtype, x) || is_large_for(dtype, x);
     }}};

// With small numbers of the same sign in the place of those values. Nothing if there are none.
std::optional<Case> without_class(Case c, const InputClass& kind) {
  bool is_changed = false;
  const auto replace_in = [&](Tensor& tensor) {
    Numbers x = numbers_of(tensor);
    const auto is_member = [&](double value) { return kind.has(tensor.dtype(), value); };
    if (std::ranges::none_of(x, is_member)) return;
    for (size_t i = 0; i < x.size(); ++i) {
      if (!is_member(x[i])) continue;
      // A float keeps its digits, so that a fault of rounding still shows.
      const bool has_digits = is_float(tensor.dtype()) && std::isfinite(x[i]);
      x[i] = has_digits ? std::scalbn(x[i], -std::ilogb(x[i]))
                        : (x[i] < 0 ? -1 : 1) * (1 + 0.3 * static_cast<double>(i % 7));
    }
    tensor = tensor_of(tensor.dtype(), tensor.shape(), x);
    is_changed = true;
  };
  if (!has_model(c)) {
    for (Source& source : c.sources) replace_in(source.tensor);
    return is_changed ? std::optional(std::move(c)) : std::nullopt;
  }
  std::optional<OnnxProgram> program = OnnxProgram::of(c);
  for (size_t i = 0; program && i < program->inputs.size(); ++i) {
    if (!program->structural_inputs.contains(program->definition.inputs[i].name))
      replace_in(program->inputs[i]);
  }
  return is_changed ? program->as_case(c) : std::nullopt;
}

// Nothing if the subject gave no outputs.
std::optional<bool> is_acceptable(const Judge& judge, Subject& subject,
                                  const std::optional<Case>& c) {
  const std::optional<Evidence> trial = run_trial(judge, subject, c);
  if (!trial) return std::nullopt;
  return trial->judgement().passed() || is_left_open(subject, *trial);
}

}  // namespace

std::optional<Cause> input_class_cause(const Judge& judge, Subject& subject, const Case& c,
                                       Random& random) {
  // Among several nodes, smaller values may only miss a threshold that is in a constant.
  const bool is_group = onnx_ops_of(c).size() > 1;
  for (const InputClass& kind : input_classes) {
    if (is_group && kind.has(SW_F32, 1e9)) continue;
    if (is_acceptable(judge, subject, without_class(c, kind)) != true) continue;
    for (int trial = 0; trial < 3; ++trial) {
      const std::optional<Case> fresh = with_trial_data(c, TrialData::perturbed, random);
      if (is_acceptable(judge, subject, fresh) != false) continue;
      if (is_acceptable(judge, subject, without_class(*fresh, kind)) != true) break;
      return Cause{find_cause(kind.id)};
    }
  }
  return std::nullopt;
}

std::optional<bool> needs_input_class(const Judge& judge, Subject& subject, const Case& c,
                                      const Cause& cause) {
  const auto* kind = std::ranges::find(input_classes, cause.id(), &InputClass::id);
  if (kind == std::end(input_classes)) return std::nullopt;
  return is_acceptable(judge, subject, without_class(c, *kind)) == true;
}

void add_input_classes(Registry& r) {
  r.cause("nan-mishandled", "is wrong when an input holds a NaN, and right without it");
  r.cause("large-values-mishandled", "is wrong on large inputs, and right on small ones",
          names_no_mechanism);
  r.cause("special-values-mishandled",
          "is wrong on several kinds of extreme input (NaN, infinite, subnormal or large), and "
          "right without them",
          names_no_mechanism);
}

}  // namespace samewise::conformance
