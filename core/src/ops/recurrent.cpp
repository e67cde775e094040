#include "graph/tracing.hpp"
#include "ops/family.hpp"

namespace samewise::core {
namespace {

// The operands are x, the states, w, r and the biases. The results are y and the states.
Types check_recurrent(const Call& call, int64_t gates, std::initializer_list<const char*> states,
                      std::initializer_list<const char*> biases) {
  same_type(call);
  const Ints& x = call.operands[0].shape;
  const Ints& h = call.operands[1].shape;
  if (x.size() != 3 || h.size() != 2) invalid("x must be [T, B, I], and h must be [B, H]");
  const int64_t rows = gates * h[1];
  Types results = {{call.operands[0].dtype, {x[0], x[1], h[1]}}};
  size_t next = 1;
  for (const char* state : states) {
    call.need_shape(next, state, {x[1], h[1]});
    results.push_back(call.operands[next++]);
  }
  call.need_shape(next++, "w", {rows, x[2]});
  call.need_shape(next++, "r", {rows, h[1]});
  for (const char* bias : biases) call.need_shape(next++, bias, {rows});
  return results;
}

Term gate(const Term& x) { return apply(SW_OP_SIGMOID, x); }

// What the input adds to the gates, for all steps in one product.
Term input_terms(const Term& x, const Term& w, const Term& bias) {
  const Ints& shape = x.shape();
  const Term rows = reshape(x.widened(), {shape[0] * shape[1], shape[2]});
  return reshape(matmul(rows, matrix_transpose(w.widened())) + bias,
                 {shape[0], shape[1], w.shape()[0]});
}

// Scans `step`, from the states and a row of `inputs` to the new states, of which the first is h.
template <class StepFunction>
Terms scan_steps(Expansion& e, const Term& inputs, size_t state_count, StepFunction step) {
  Graph& graph = e.graph();
  Values operands;
  for (size_t i = 1; i <= state_count; ++i) operands.push_back(&e.operand(i).widened().value());
  Trace trace{graph.nodes().size()};
  Terms states;
  for (const Value* state : operands) {
    trace.parameters.push_back(&states.emplace_back(e, graph.add_parameter(state->type)).value());
  }
  const Ints& shape = inputs.shape();
  trace.parameters.push_back(&graph.add_parameter({inputs.dtype(), {shape[1], shape[2]}}));
  operands.push_back(&inputs.value());
  for (const Term& state : step(states, Term(e, *trace.parameters.back()))) {
    trace.results.push_back(&state.value());
  }
  trace.results.push_back(trace.results[0]);
  const Values scanned = add_traced(graph, SW_OP_SCAN, "", operands,
                                    {{{"carried", static_cast<int64_t>(state_count)},
                                      {"sequences", 1},
                                      {"length", shape[0]},
                                      {"reverse", e.integer("reverse")}}},
                                    {&trace, 1})
                             .results;
  Terms results;
  for (size_t i = 0; i <= state_count; ++i) {
    results.push_back(cast({e, *scanned[i == 0 ? state_count : i - 1]}, e.operand(0).dtype()));
  }
  return results;
}

Terms expand_lstm(Expansion& e) {
  const int64_t size = e.operand(1).shape()[1];
  const Term r = matrix_transpose(e.operand(4).widened());
  const Term inputs = input_terms(e.operand(0), e.operand(3), e.operand(5).widened());
  return scan_steps(e, inputs, 2, [&](const Terms& state, const Term& input) {
    const Term sums = matmul(state[0], r) + input;
    const auto part = [&](int64_t index) { return slice(sums, 1, index * size, size); };
    const Term kept = gate(part(1)) * state[1];
    const Term input_gate = gate(part(0));
    const Term c = kept + input_gate * apply(SW_OP_TANH, part(2));
    const Term output_gate = gate(part(3));
    return Terms{output_gate * apply(SW_OP_TANH, c), c};
  });
}

Terms expand_gru(Expansion& e) {
  const int64_t size = e.operand(1).shape()[1];
  const bool is_one_product = e.integer("linear_before_reset") != 0;
  const Term r = e.operand(3).widened();
  const Term r_bias = e.operand(5).widened();
  const Term inputs = input_terms(e.operand(0), e.operand(2), e.operand(4).widened());
  // What h adds to `count` gates from `first` on.
  const auto hidden_term = [&](const Term& h, int64_t first, int64_t count) {
    const Term weights = matrix_transpose(slice(r, 0, first * size, count * size));
    const Term product = matmul(h, weights);
    return product + slice(r_bias, 0, first * size, count * size);
  };
  const auto part = [&](const Term& x, int64_t index) { return slice(x, 1, index * size, size); };
  return scan_steps(e, inputs, 1, [&](const Terms& state, const Term& input) {
    const Term& h = state[0];
    const Term own = hidden_term(h, 0, is_one_product ? 3 : 2);
    const Term reset = gate(part(input, 0) + part(own, 0));
    const Term update = gate(part(input, 1) + part(own, 1));
    const Term recalled = is_one_product ? reset * part(own, 2) : hidden_term(reset * h, 2, 1);
    const Term fresh = apply(SW_OP_TANH, part(input, 2) + recalled);
    const Term kept = update * h;
    return Terms{(1.0 - update) * fresh + kept};
  });
}

// The batch B passes, through x, y and the states.
AxisFlow recurrent_axes(const AxisQuery& q) {
  AxisFlow flow = q.first_to(1);
  for (size_t i = 1; i < flow.results.size(); ++i) flow.operands[i] = flow.results[i] = 0;
  return only_if(q.axis == 1, flow);
}

// w and r follow x and the states.
double recurrent_cost(const Node& node) {
  const size_t w = node.results.size();
  const auto rows = static_cast<double>(node.shape(0)[0] * node.shape(0)[1]);
  return rows * (count_of(node.operands[w]) + count_of(node.operands[w + 1]));
}

}  // namespace

OpDefs recurrent_ops() {
  const AttributeDef reverse =
      flag_attribute("reverse", "Whether t counts down. Row t of y is still that of x[t].");
  return {
      {.id = {SW_OP_LSTM, "lstm", Since{1}},
       .signature = {"(x: [T, B, I], h: [B, H], c: [B, H], w: [4H, I], r: [4H, H], bias: [4H]) -> "
                     "(y: [T, B, H], h, c)",
                     6},
       .meaning = "At each t, x[t] w^T + h r^T + bias is cut into i, f, g and o. Then c = "
                  "sigmoid(f) c + sigmoid(i) tanh(g), and y[t] = h = sigmoid(o) tanh(c). Between "
                  "steps the state is kept in at least f32.",
       .dtypes = floats(),
       .attributes = {reverse},
       .accuracy = any_sum_order,
       .check = [](const Call& call) { return check_recurrent(call, 4, {"h", "c"}, {"bias"}); },
       .kind = composite(expand_lstm),
       .gradient = decomposition_gradient,
       .axes = recurrent_axes,
       .cost = {recurrent_cost}},
      {.id = {SW_OP_GRU, "gru", Since{1}},
       .signature =
           {"(x: [T, B, I], h: [B, H], w: [3H, I], r: [3H, H], w_bias: [3H], r_bias: [3H]) "
            "-> (y: [T, B, H], h)",
            6},
       .meaning = "At each t, a = x[t] w^T + w_bias and b = h r^T + r_bias are each cut in three. "
                  "With reset = sigmoid(a0 + b0), z = sigmoid(a1 + b1) and n = tanh(a2 + reset "
                  "b2), y[t] = h = (1 - z) n + z h. Between steps h is kept in at least f32.",
       .dtypes = floats(),
       .attributes = {reverse, flag_attribute("linear_before_reset",
                                              "If false, n = tanh(a2 + b2), with b2 made from "
                                              "reset h in place of h.")},
       .accuracy = any_sum_order,
       .check =
           [](const Call& call) { return check_recurrent(call, 3, {"h"}, {"w_bias", "r_bias"}); },
       .kind = composite(expand_gru),
       .gradient = decomposition_gradient,
       .axes = recurrent_axes,
       .cost = {recurrent_cost}},
  };
}

}  // namespace samewise::core
