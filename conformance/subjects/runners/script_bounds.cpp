#include "conformance/subjects/runners/script_bounds.hpp"

#include "conformance/judge/bands.hpp"
#include "conformance/latitude/latitude.hpp"

namespace samewise::conformance {
namespace {

class ScriptBounds {
 public:
  ScriptBounds(const Judge& judge, const Subject& subject, const Finding& finding)
      : subject_(subject), finding_(finding), judged_(runner_expectation(judge, finding.smallest)) {
    judged_.judges_typical_error = false;
    allowed_ = judged_;
    const Judgement::Fault fault = compare(judged_, finding.actual).fault;
    if (fault == Judgement::Fault::distribution) {
      throw Error(SW_DECLINED, "only a test of its random numbers shows the fault");
    }
    const bool has_values = fault != Judgement::Fault::form;
    if (has_values && (fault == Judgement::Fault::none || finding.cause.has(breaks_no_bound))) {
      allow_smaller_errors();
    } else if (finding.verdict != Verdict::open) {
      allow_onnx_tolerance();
      if (has_values) allow_open_elements();
    }
  }

  Tensors tensors() const {
    Tensors all;
    for (size_t k = 0; k < allowed_.outputs.size(); ++k) add_output(k, all);
    return all;
  }

 private:
  // Whether the run would pass if this output alone were not the reference's.
  bool is_open(size_t output, const Tensor& value) const {
    Outcome outcome{.outputs = list_of(judged_.outputs, &Expected::value)};
    outcome.outputs[output] = value;
    return subject_.leaves_open(finding_.smallest, judged_, outcome, finding_.cause);
  }

  // No element's band shows this fault, so it counts as fixed at a quarter of its error.
  void allow_smaller_errors() {
    for (size_t k = 0; k < allowed_.outputs.size(); ++k) {
      const Tensor value = allowed_.outputs[k].value;
      const Numbers want = numbers_of(value);
      const Numbers got = numbers_of(finding_.actual[k]);
      double largest = 0;
      for (size_t i = 0; i < want.size(); ++i) {
        if (std::isfinite(got[i] - want[i]))
          largest = std::max(largest, std::abs(got[i] - want[i]));
      }
      if (largest == 0) continue;
      Expected e = banded({value});
      for (size_t i = 0; i < want.size(); ++i) {
        e.low[i] -= largest / 4;
        e.high[i] += largest / 4;
        e.also[i] = 0;
      }
      allowed_.outputs[k] = std::move(e);
    }
  }

  // A runtime that is mended need only be as accurate as ONNX asks. The subject says how that is.
  void allow_onnx_tolerance() {
    for (size_t k = 0; k < allowed_.outputs.size(); ++k) {
      const Tensor& value = judged_.outputs[k].value;
      if (!is_float(value.dtype())) continue;
      for (const double share : {0x1p-6, 0x1p-8, 0x1p-11}) {
        const Tensor near = mapped(value, [&](double x) { return x * (1 - share); });
        if (words_of(near) == words_of(value) || !is_open(k, near)) continue;
        Expectation wider = allowed_;
        Expected& e = wider.outputs[k] = banded(wider.outputs[k]);
        const Numbers want = numbers_of(value);
        for (size_t i = 0; i < want.size(); ++i) {
          if (!std::isfinite(want[i]) || want[i] == 0) continue;
          e.low[i] = std::min(e.low[i], want[i] - share * std::abs(want[i]));
          e.high[i] = std::max(e.high[i], want[i] + share * std::abs(want[i]));
        }
        if (keep_if_fault_shows(std::move(wider))) break;
      }
    }
  }

  // Wrong elements that ONNX leaves open would stay wrong after the fix.
  void allow_open_elements() {
    int probes = 128;
    Expectation wider = allowed_;
    for (size_t k = 0; k < allowed_.outputs.size(); ++k) {
      const Tensor& value = judged_.outputs[k].value;
      const std::vector<uint8_t> wrong = outside(allowed_.outputs[k], finding_.actual[k]);
      const Ints got = words_of(finding_.actual[k]);
      for (size_t i = 0; i < wrong.size(); ++i) {
        if (wrong[i] == 0 || probes-- <= 0) continue;
        Ints words = words_of(value);
        words[i] = got[i];
        if (!is_open(k, tensor_of_words(value.dtype(), value.shape(), words))) continue;
        wider.outputs[k] = banded(std::move(wider.outputs[k]));
        allow_anything(wider.outputs[k], i);
      }
    }
    keep_if_fault_shows(std::move(wider));
  }

  bool keep_if_fault_shows(Expectation wider) {
    if (compare(wider, finding_.actual).passed()) return false;
    allowed_ = std::move(wider);
    return true;
  }

  void add_output(size_t k, Tensors& all) const {
    const Expected e = banded(allowed_.outputs[k]);
    const sw_dtype dtype = e.value.dtype();
    const Numbers want = numbers_of(e.value);
    const bool is_comparable = k < finding_.actual.size() && finding_.actual[k].dtype() == dtype &&
                               finding_.actual[k].shape() == e.value.shape();
    const std::vector<uint8_t> wrong =
        is_comparable ? outside(e, finding_.actual[k]) : std::vector<uint8_t>(want.size());
    Numbers low = e.low;
    Numbers high = e.high;
    for (size_t i = 0; i < want.size(); ++i) {
      const bool is_either_zero = is_float(dtype) && want[i] == 0 && (e.also[i] & signed_zero) == 0;
      if ((e.also[i] & (also_nan | also_infinite)) != 0 && wrong[i] == 0) {
        low[i] = -infinity;
        high[i] = infinity;
        continue;
      }
      if (is_float(dtype) && std::isfinite(low[i])) low[i] = Format::of(dtype).up(low[i]);
      if (is_float(dtype) && std::isfinite(high[i])) high[i] = Format::of(dtype).down(high[i]);
      if (low[i] == want[i] && high[i] == want[i] && !is_either_zero) {
        low[i] = high[i] = not_a_number;
      }
    }
    const Shape shape = e.value.shape();
    all.insert(all.end(), {e.value, tensor_of(SW_F64, shape, low), tensor_of(SW_F64, shape, high)});
  }

  const Subject& subject_;
  const Finding& finding_;
  Expectation judged_;
  Expectation allowed_;
};

}  // namespace

Tensors script_bounds(const Judge& judge, const Subject& subject, const Finding& finding) {
  return ScriptBounds(judge, subject, finding).tensors();
}

}  // namespace samewise::conformance
