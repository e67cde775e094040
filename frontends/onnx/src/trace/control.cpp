// If, Loop and Scan, one trip at a time. So each trip may have shapes of its own.
#include "trace/routine.hpp"
#include "trace/trips.hpp"

namespace samewise::onnx {
namespace {

void require_outputs(const Plan& body, size_t least) {
  if (body.outputs.size() < least) {
    invalid("its body must have at least {} outputs, but has {}", least, body.outputs.size());
  }
}

// With no trip, only the body's declaration says what a row would have been.
Item stacked(Machine& machine, Items& rows, const Port& declared, int64_t axis) {
  if (!rows.empty()) return machine.checked_join(rows, axis, true);
  if (declared.dtype == 0) {
    invalid("the body never ran, and does not declare the type of \"{}\"", declared.name);
  }
  Shape shape;
  for (const Dimension& dimension : declared.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(std::max<int64_t>(dimension.size, 0));
  }
  shape.insert(shape.begin() + resolve_axis(axis, std::ssize(shape) + 1), 0);
  return machine.adopt(zeros(declared.dtype, shape));
}

// Leaves the first `kept` results, and adds each of the rest to its stack.
void collect(Items& results, size_t kept, std::vector<Items>& stacks) {
  for (size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(std::move(results[kept + k]));
  results.resize(kept);
}

Items step_if(Machine& machine, Site& site) {
  return machine.call(branch_of(site, machine.truth_of(site[0])), {}, site.frame);
}

// The body's condition counts even if the node has none, as in ONNX's reference evaluator.
Items step_loop(Machine& machine, Site& site) {
  const Plan& body = site.body();
  const size_t kept = 1 + loop_carried(site);
  const int64_t limit = site.has(0) ? machine.integer_of(site[0], "the trip count") : INT64_MAX;
  // Exporters write a while loop with a count that is never reached.
  if (limit < INT32_MAX) machine.expect_trips(limit);
  Items state = site.operands(2);
  state.insert(state.begin(),
               site.has(1) ? site[1] : machine.adopt(Tensor::of({}, std::vector{true})));
  std::vector<Items> stacks(body.outputs.size() - kept);
  for (int64_t trip = 0; trip < limit && machine.truth_of(state[0]); ++trip) {
    machine.expect_trips(trip + 1);
    site.begin_trip(machine, trip);
    state.insert(state.begin(), machine.adopt(Tensor::of(trip_shape(body.definition), Ints{trip})));
    state = machine.call(body, std::move(state), site.frame);
    collect(state, kept, stacks);
  }
  state.erase(state.begin());
  for (size_t k = 0; k < stacks.size(); ++k) {
    state.push_back(stacked(machine, stacks[k], body.definition.outputs[kept + k], 0));
  }
  return state;
}

// Gives the rows of each output. The carried values are left in `operands`.
std::vector<Items> scan_rows(Machine& machine, Site& site, const ScanLayout& layout,
                             Items& operands, int64_t first_trip = 0) {
  machine.expect_trips(layout.length);
  Items state(operands.begin(), operands.begin() + layout.carried);
  std::vector<Items> stacks(layout.outputs.size());
  for (int64_t trip = 0; trip < layout.length; ++trip) {
    machine.expect_trips(trip + 1);
    site.begin_trip(machine, first_trip + trip);
    for (size_t k = 0; k < layout.inputs.size(); ++k) {
      const auto [axis, is_reversed] = layout.inputs[k];
      const int64_t row = is_reversed ? layout.length - 1 - trip : trip;
      state.push_back(machine.part(operands[layout.carried + k], axis, row, 1, true));
    }
    state = machine.call(site.body(), std::move(state), site.frame);
    collect(state, layout.carried, stacks);
  }
  operands = std::move(state);
  return stacks;
}

// Opset 8 has a batch axis first, and a length for each entry of the batch.
Items step_batched_scan(Machine& machine, Site& site) {
  Items operands = site.operands(1);
  for (const Item& operand : operands) {
    if (operand.shape().empty() || operand.shape()[0] != operands[0].shape().at(0)) {
      invalid("each operand must start with the batch axis");
    }
  }
  const int64_t batch = operands[0].shape()[0];
  if (batch == 0) unsupported("the batch is empty");
  machine.expect_trips(batch);
  const Ints lengths = site.has(0) ? integers_of(machine.elements_of(site[0])) : Ints();
  if (site.has(0) && std::ssize(lengths) != batch) {
    invalid("there are {} lengths for a batch of {}", lengths.size(), batch);
  }
  std::vector<Items> columns(site.body().outputs.size());
  for (int64_t entry = 0; entry < batch; ++entry) {
    Items own;
    for (Item& operand : operands) own.push_back(machine.part(operand, 0, entry, 1, true));
    ScanLayout layout = scan_layout(site, own);
    const int64_t longest = layout.length;
    if (site.has(0)) layout.length = lengths[entry];
    if (layout.length < 1 || layout.length > longest) {
      invalid("the length {} is not between 1 and {}", layout.length, longest);
    }
    for (Items& rows : scan_rows(machine, site, layout, own, entry * longest)) {
      rows.resize(longest, machine.adopt(zeros(rows[0].dtype(), rows[0].shape())));
      own.push_back(machine.checked_join(rows, 0, true));
    }
    collect(own, 0, columns);
  }
  Items results;
  for (Items& column : columns) results.push_back(machine.checked_join(column, 0, true));
  return results;
}

Items step_scan(Machine& machine, Site& site) {
  if (site.version() < 9) return step_batched_scan(machine, site);
  Items state = site.operands();
  const ScanLayout layout = scan_layout(site, state);
  std::vector<Items> stacks = scan_rows(machine, site, layout, state);
  for (size_t k = 0; k < stacks.size(); ++k) {
    if (layout.outputs[k].is_reversed) std::ranges::reverse(stacks[k]);
    const Port& declared = site.body().definition.outputs[layout.carried + k];
    state.push_back(stacked(machine, stacks[k], declared, layout.outputs[k].axis));
  }
  return state;
}

std::vector<ScanAxis> scan_axes(Site& site, size_t count, std::string_view axes_name,
                                std::string_view directions_name) {
  const auto list = [&](std::string_view name) {
    Ints numbers = site.has(name) ? site.ints(name) : Ints(count, 0);
    if (numbers.size() != count) invalid("\"{}\" must have {} entries", name, count);
    return numbers;
  };
  const Ints axes = list(axes_name);
  const Ints directions = list(directions_name);
  std::vector<ScanAxis> result;
  for (size_t i = 0; i < count; ++i) result.push_back({axes[i], directions[i] != 0});
  return result;
}

}  // namespace

const Plan& branch_of(const Site& site, bool condition) {
  const Plan& body = site.body(condition ? 1 : 0);
  require_outputs(body, site.output_count());
  return body;
}

size_t loop_carried(const Site& site) {
  const size_t carried = std::max<size_t>(site.step.operands.size(), 2) - 2;
  require_outputs(site.body(), 1 + std::max(carried, site.output_count()));
  return carried;
}

ScanLayout scan_layout(Site& site, const Items& operands) {
  const int64_t scanned = site.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(operands)) {
    invalid("\"num_scan_inputs\" is {}, but there are {} operands", scanned, operands.size());
  }
  ScanLayout layout{operands.size() - scanned};
  require_outputs(site.body(), std::max(layout.carried, site.output_count()));
  layout.inputs = scan_axes(site, scanned, "scan_input_axes",
                            site.version() < 9 ? "directions" : "scan_input_directions");
  layout.outputs = scan_axes(site, site.body().outputs.size() - layout.carried, "scan_output_axes",
                             "scan_output_directions");
  for (size_t k = 0; k < layout.inputs.size(); ++k) {
    const Shape shape = operands[layout.carried + k].shape();
    int64_t& axis = layout.inputs[k].axis;
    axis = resolve_axis(axis, std::ssize(shape));
    if (k > 0 && shape[axis] != layout.length) {
      invalid("the scanned axes have the sizes {} and {}", layout.length, shape[axis]);
    }
    layout.length = shape[axis];
  }
  return layout;
}

std::vector<Routine> control_routines() {
  return {
      {"If", step_if, Routine::Kind::branches},
      {"Loop", step_loop, Routine::Kind::loops},
      {"Scan", step_scan, Routine::Kind::scans},
  };
}

}  // namespace samewise::onnx
