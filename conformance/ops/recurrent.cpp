// lstm and gru.
#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

// The recurrent weights are small enough that the bands do not grow from step to step.
NodeSpec recurrence(sw_op op, const char* name, int64_t times, int64_t batch, int64_t width,
                    int64_t size) {
  const int64_t rows = (op == SW_OP_LSTM ? 4 : 3) * size;
  const auto weights = [&](int64_t columns, double reach) {
    return OperandSpec{{rows, columns}, uniformly(-reach, reach)};
  };
  const OperandSpec state{{batch, size}, uniformly(-1, 1)};
  const OperandSpec w = weights(width, 1 / std::sqrt(width + 1));
  const OperandSpec r = weights(size, 2 / static_cast<double>(size + 1));
  const OperandSpec bias{{rows}, uniformly(-1, 1)};
  const OperandSpec x{{times, batch, width}};
  if (op == SW_OP_LSTM) return {name, {x, state, state, w, r, bias}};
  return {name, {x, state, w, r, bias, bias}};
}

void add_recurrences(const OpCases& cases) {
  const sw_op op = cases.op;
  const std::vector<OpCases> variants = cases.variants();
  const NodeSpec usual = recurrence(op, "", 5, 3, 7, 19);
  for (const OpCases& variant : variants) variant.add(usual, data::random());
  const OpCases& last = variants.back();
  last.add_each(usual, {data::scaled("saturated", 200), data::with("nan", nans, 60)}, cases.is_f32);
  last.add(usual, data::random(), cases.is_f32, Storage::constants);
  last.add(usual, data::random(), cases.is_f32, Storage::permuted);
  for (const NodeSpec& spec :
       {recurrence(op, "one", 1, 1, 1, 1), recurrence(op, "no_steps", 0, 2, 3, 4),
        recurrence(op, "no_rows", 2, 0, 3, 4), recurrence(op, "no_input", 2, 2, 0, 4),
        recurrence(op, "long", 60, 2, 33, 8)}) {
    variants[0].add(spec, data::random(), cases.is_f32);
  }
}

}  // namespace

OpFamily recurrent_family() {
  using enum Property;
  const OpenInOnnx like_tanh{.has_function = true, .is_recurrence = true};
  return {{
      {SW_OP_LSTM, add_recurrences, lstm_bound, ordinary, no_overflow, like_tanh},
      {SW_OP_GRU, add_recurrences, gru_bound, ordinary, no_overflow, like_tanh},
  }};
}

}  // namespace samewise::conformance
