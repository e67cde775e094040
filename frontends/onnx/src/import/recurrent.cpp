// RNN, LSTM and GRU. The plain forms of the last two are composites; the rest are scans.

#include <cctype>
#include <samewise/cpp/control.hpp>

#include "import/families.hpp"
#include "import/products.hpp"
#include "import/quantised.hpp"

namespace samewise::onnx {
namespace {

struct GateFunction {
  std::string_view name;
  Value (*formula)(const Value& x, double alpha, double beta);
  int parameters = 0;  // How many of alpha and beta it takes.
  double alpha = 0;
  double beta = 0;
};

constexpr GateFunction gate_functions[] = {
    {"sigmoid", [](const Value& x, double, double) { return sigmoid(x); }},
    {"tanh", [](const Value& x, double, double) { return tanh(x); }},
    {"relu", [](const Value& x, double, double) { return relu(x); }},
    {"softsign", [](const Value& x, double, double) { return x / (abs(x) + 1); }},
    {"softplus", [](const Value& x, double, double) { return softplus(x); }},
    {"leakyrelu", [](const Value& x, double a, double) { return leaky_relu(x, a); }, 1, 0.01F},
    {"thresholdedrelu", [](const Value& x, double a, double) { return select(x > a, x, 0); }, 1, 1},
    {"elu", [](const Value& x, double a, double) { return select(x < 0, expm1(x) * a, x); }, 1, 1},
    {"affine", [](const Value& x, double a, double b) { return x * a + b; }, 2, 1, 0},
    {"scaledtanh", [](const Value& x, double a, double b) { return tanh(x * b) * a; }, 2, 1, 1},
    {"hardsigmoid", [](const Value& x, double a, double b) { return clip(x * a + b, 0, 1); }, 2,
     0.2F, 0.5},
};

// The alphas and betas go, in order, to the functions that take one.
std::vector<GateFunction> read_gate_functions(Call& call, const Names& usual, size_t directions) {
  Names names = call.has("activations") ? call.texts("activations") : Names();
  for (size_t d = 0; d < directions && !call.has("activations"); ++d) {
    names.insert(names.end(), usual.begin(), usual.end());
  }
  // RNN's own default has two, whatever the direction.
  if (usual.size() == 1 && names.size() == 2) names.resize(directions);
  if (names.size() != usual.size() * directions) {
    invalid("it has {} activations, but needs {}", names.size(), usual.size() * directions);
  }
  const Reals alphas = call.reals_if_any("activation_alpha");
  const Reals betas = call.reals_if_any("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (const std::string& name : names) {
    const auto* found = std::ranges::find_if(gate_functions, [&](const GateFunction& f) {
      return std::ranges::equal(name, f.name, {}, [](unsigned char c) { return std::tolower(c); });
    });
    if (found == std::end(gate_functions)) invalid("the activation \"{}\" is unknown", name);
    GateFunction& function = functions.emplace_back(*found);
    if (function.parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (function.parameters > 1 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

Value times_quantised(const Value& x, const Quantised& weights) {
  const Quantised rows = Quantised::dynamic(x);
  return cast(product_sums(rows, weights), SW_F32) * product_unit(rows, weights);
}

// One direction of a node. Its tensors are in at least f32, and have time or the batch first.
struct Direction {
  Value x, w, r, w_bias, r_bias;
  Values states;    // h, and for LSTM c.
  Value lengths;    // May be empty.
  Value peepholes;  // Likewise.
  std::span<const GateFunction> functions;
  std::optional<double> limit;
  bool reverse;
  int64_t size;
  // In place of w and r, and transposed. What they multiply is quantised first.
  Quantised quantised_w = {}, quantised_r = {};

  Value times_w(const Value& rows) const {
    return w ? row_products(rows, w) : times_quantised(rows, quantised_w);
  }
  Value times_r(const Value& h) const {
    return r ? row_products(h, r) : times_quantised(h, quantised_r);
  }

  Value gate(const Value& all, int64_t index, int64_t axis = -1) const {
    return slice(all, axis, index * size, size);
  }

  Value reordered(const Value& all, const Ints& gates) const {
    Values parts;
    for (const int64_t index : gates) parts.push_back(gate(all, index, 0));
    return concat(parts, 0);
  }

  Value unclipped(size_t function, const Value& sum) const {
    const GateFunction& f = functions[function];
    return f.formula(sum, f.alpha, f.beta);
  }

  Value activated(size_t function, const Value& sum) const {
    return unclipped(function, limit ? clip(sum, -*limit, *limit) : sum);
  }

  bool is_plain() const {
    return w && !lengths && !peepholes && !limit && functions[0].name == "sigmoid" &&
           std::ranges::all_of(functions.subspan(1), [](auto& f) { return f.name == "tanh"; });
  }

  // Gives y and the last states. `step` gets the states and x[t] w^T + bias.
  Values scanned(const Value& bias,
                 const std::function<Values(const Values&, const Value&)>& step) const {
    const Shape shape = x.shape();
    const Value products = times_w(as_matrix(x, 2)) + bias;
    Values sequences = {reshape(products, {shape[0], shape[1], size_of(bias, 0)})};
    if (lengths) sequences.push_back(iota(x.graph(), SW_I64, {shape[0]}, 0));
    const auto masked_step = [&](const Values& old, const Values& row) {
      Values next = step(old, row[0]);
      if (!lengths) return Scanned{next, {next[0]}};
      const Value is_running = row[1] < lengths;
      const Value y = select(is_running, next[0], 0);
      for (size_t i = 0; i < next.size(); ++i) next[i] = select(is_running, next[i], old[i]);
      return Scanned{next, {y}};
    };
    const Scanned all = scan(states, sequences, masked_step, {.reverse = reverse});
    Values results = all.outputs;
    // As in ONNX Runtime, a sequence with no step ends in zeros.
    for (const Value& last : all.carried)
      results.push_back(lengths ? select(lengths > 0, last, 0) : last);
    return results;
  }
};

Values run_rnn(const Direction& p, Call&) {
  return p.scanned(p.w_bias + p.r_bias, [&](const Values& state, const Value& from_input) {
    return Values{p.activated(0, p.times_r(state[0]) + from_input)};
  });
}

// ONNX's gates are i, o, f, c.
Values run_lstm(const Direction& p, Call& call) {
  const bool is_coupled = call.flag("input_forget");
  const Value bias = p.w_bias + p.r_bias;
  if (p.is_plain() && !is_coupled) {
    Values operands = {p.x, p.states[0], p.states[1]};
    for (const Value& all : {p.w, p.r, bias}) operands.push_back(p.reordered(all, {0, 2, 3, 1}));
    return call.graph().add(SW_OP_LSTM, operands, {{"reverse", p.reverse}});
  }
  return p.scanned(bias, [&](const Values& state, const Value& from_input) {
    const Value sums = p.times_r(state[0]) + from_input;
    const auto gate_at = [&](int64_t index, const Value& cell) {
      const Value sum = p.gate(sums, index);
      return p.activated(0, p.peepholes ? sum + p.gate(p.peepholes, index) * cell : sum);
    };
    const Value input_gate = gate_at(0, state[1]);
    const Value kept = (is_coupled ? 1 - input_gate : gate_at(2, state[1])) * state[1];
    const Value c = kept + input_gate * p.activated(1, p.gate(sums, 3));
    const Value output_gate = gate_at(1, c);
    return Values{output_gate * p.unclipped(2, c), c};
  });
}

// ONNX's gates are z, r, h.
Values run_gru(const Direction& p, Call& call) {
  const bool is_linear_first = call.flag("linear_before_reset");
  if (p.is_plain()) {
    Values operands = {p.x, p.states[0]};
    for (const Value& all : {p.w, p.r, p.w_bias, p.r_bias}) {
      operands.push_back(p.reordered(all, {1, 0, 2}));
    }
    return call.graph().add(SW_OP_GRU, operands,
                            {{"reverse", p.reverse}, {"linear_before_reset", is_linear_first}});
  }
  return p.scanned(p.w_bias, [&](const Values& state, const Value& from_input) {
    const Value& h = state[0];
    const auto from_hidden = [&](int64_t index, const Value& from) {
      const Value product = row_products(from, p.gate(p.r, index, 0));
      return product + p.gate(p.r_bias, index);
    };
    const auto activate = [&](size_t function, int64_t index, const Value& own) {
      return p.activated(function, own + p.gate(from_input, index));
    };
    const Value z = activate(0, 0, from_hidden(0, h));
    const Value reset = activate(0, 1, from_hidden(1, h));
    const Value candidate =
        activate(1, 2, is_linear_first ? reset * from_hidden(2, h) : from_hidden(2, reset * h));
    const Value kept = z * h;
    return Values{(1 - z) * candidate + kept};
  });
}

struct CellKind {
  int64_t gates;
  size_t states;
  Names functions;
  Values (*run)(const Direction&, Call&);
  bool is_quantised = false;
};

// The steps past `steps` are padding, and must come after the others. Only y and h are right.
Values run_true_steps(const CellKind& kind, Direction p, Call& call, const Value& steps) {
  const int64_t times = size_of(p.x, 0);
  const auto rolled = [&](const Value& all, const Value& first) {
    return gather(all, (positions(call.graph(), times) + first) % times, 0, SW_INDEX_CLAMP);
  };
  if (p.reverse) p.x = rolled(p.x, steps);
  Values results = kind.run(p, call);
  if (p.reverse) results[0] = rolled(results[0], times - steps);
  results[1] =
      p.reverse ? pick(results[0], 0, 0) : gather(results[0], steps - 1, 0, SW_INDEX_CLAMP);
  return results;
}

// An operand that is left out is zeros.
Value cell_operand(const Call& call, size_t index, std::string_view role, const Shape& shape) {
  const sw_dtype dtype = call.operand(0).dtype();
  const Value value = call.has(index) ? call.operand(index) : full(call.graph(), dtype, shape, 0);
  if (value.shape() != shape || value.dtype() != dtype) {
    invalid("{} is {} {}, but must be {} {}", role, dtype_name(value.dtype()),
            shape_text(value.shape()), dtype_name(dtype), shape_text(shape));
  }
  return widened(value);
}

// One direction of W or R. The scales are at that operand, and the zero points after it.
Quantised quantised_weights(const Call& call, size_t index, size_t scales, const Shape& shape,
                            int64_t direction) {
  const auto own = [&](size_t operand) {
    return scalar_if_single(pick(call.operand(operand), 0, direction));
  };
  return {pick(with_shape(call.operand(index), shape, index == 1 ? "W" : "R"), 0, direction),
          own(scales), own(scales + 1)};
}

// As a column. One below 0 or past the end is an error.
Value sequence_lengths(const Call& call, int64_t times, int64_t batch) {
  if (!call.has(4)) return {};
  const Value given = cast(call.operand(4), SW_I64);
  if (given.shape() != Shape{batch}) {
    invalid("sequence_lens is {}, but the batch has {}", shape_text(given.shape()), batch);
  }
  const Value unwrapped = select(given < 0, given - (times + 1), given);
  return reshape(call.checked_indices(unwrapped, times + 1), {batch, 1});
}

Values lower_cells(Call& call, const CellKind& kind) {
  const int64_t direction_kind =
      call.choice("direction", {{"forward", 0}, {"reverse", 1}, {"bidirectional", 2}}, 0);
  const int64_t directions = direction_kind == 2 ? 2 : 1;
  const bool is_batch_first = call.flag("layout");
  const auto swapped = [&](const Value& x) { return is_batch_first ? transpose(x, {1, 0, 2}) : x; };
  if (call.operand(0).rank() != 3 || call.operand(2).rank() != 3) invalid("X and R need rank 3");
  const Value x = swapped(widened(call.operand(0)));
  const int64_t batch = x.shape()[1];
  const int64_t size = call.operand(2).shape()[kind.is_quantised ? 1 : 2];
  if (call.integer("hidden_size", size) != size) {
    invalid("hidden_size is {}, but R has {} {}", call.integer("hidden_size"), size,
            kind.is_quantised ? "rows" : "columns");
  }
  const int64_t rows = kind.gates * size;
  const int64_t width = x.shape()[2];
  const Value r =
      kind.is_quantised ? Value() : cell_operand(call, 2, "R", {directions, rows, size});
  const Value w =
      kind.is_quantised ? Value() : cell_operand(call, 1, "W", {directions, rows, width});
  const Value bias = cell_operand(call, 3, "B", {directions, 2 * rows});
  const Value lengths = sequence_lengths(call, x.shape()[0], batch);
  const Shape state_shape =
      is_batch_first ? Shape{batch, directions, size} : Shape{directions, batch, size};
  const auto functions = read_gate_functions(call, kind.functions, directions);

  std::vector<Values> parts(1 + kind.states);
  for (int64_t d = 0; d < directions; ++d) {
    const auto own = [&](const Value& all) { return pick(all, 0, d); };
    Direction direction{
        .x = x,
        .w = w ? own(w) : w,
        .r = r ? own(r) : r,
        .w_bias = slice(own(bias), 0, 0, rows),
        .r_bias = slice(own(bias), 0, rows, rows),
        .lengths = lengths,
        .functions = std::span(functions).subspan(d * kind.functions.size(), kind.functions.size()),
        .reverse = direction_kind == 1 || d == 1,
        .size = size};
    if (kind.is_quantised) {
      direction.quantised_w = quantised_weights(call, 1, 8, {directions, width, rows}, d);
      direction.quantised_r = quantised_weights(call, 2, 10, {directions, size, rows}, d);
    }
    for (size_t i = 0; i < kind.states; ++i) {
      direction.states.push_back(
          own(swapped(cell_operand(call, 5 + i, i == 0 ? "initial_h" : "initial_c", state_shape))));
    }
    if (call.has(7)) direction.peepholes = own(cell_operand(call, 7, "P", {directions, 3 * size}));
    if (call.has("clip")) direction.limit = call.real("clip");
    const Values results = call.true_length()
                               ? run_true_steps(kind, direction, call, call.true_length())
                               : kind.run(direction, call);
    parts[0].push_back(reshape(results[0], {x.shape()[0], 1, batch, size}));
    for (size_t i = 1; i < parts.size(); ++i)
      parts[i].push_back(reshape(results[i], {1, batch, size}));
  }

  Values outputs;
  for (size_t i = 0; i < parts.size(); ++i) {
    Value whole = directions == 1 ? parts[i][0] : concat(parts[i], i == 0 ? 1 : 0);
    if (is_batch_first) whole = i == 0 ? transpose(whole, {2, 0, 1, 3}) : swapped(whole);
    outputs.push_back(cast(whole, call.operand(0).dtype()));
  }
  outputs.resize(call.output_count());
  return outputs;
}

template <bool IsQuantised>
Values lower_lstm(Call& call) {
  return lower_cells(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, run_lstm, IsQuantised});
}

}  // namespace

Lowerings recurrent_lowerings() {
  return {
      {"RNN", [](Call& call) { return lower_cells(call, {1, 1, {"Tanh"}, run_rnn}); }},
      {"GRU", [](Call& call) { return lower_cells(call, {3, 1, {"Sigmoid", "Tanh"}, run_gru}); }},
      {"LSTM", lower_lstm<false>},
      {"com.microsoft.DynamicQuantizeLSTM", taking<lower_lstm<true>, 12>},
  };
}

}  // namespace samewise::onnx
