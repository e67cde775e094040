#include "run/stage.hpp"

#include <cstring>

#include "trace/trips.hpp"

namespace samewise::onnx {
namespace {

// A trace would depend on the shapes of a selection's operands, or on a sequence's length, and
// then only leave the step to the driver, or do what costs the driver a few pointers.
bool is_for_driver(const Step& step, const Items& earlier) {
  if (step.routine == nullptr || step.operands.empty() || step.operands[0] >= earlier.size()) {
    return false;
  }
  const Item& first = earlier[step.operands[0]];
  return step.routine->kind == Routine::Kind::selects
             ? static_cast<bool>(first.data)
             : step.routine->kind == Routine::Kind::rearranges && first.storage != nullptr;
}

size_t trace_steps(Tracer& tracer, Frame& frame, size_t start, const Items& earlier) {
  const std::vector<Step>& steps = frame.plan().steps;
  size_t end = start;
  try {
    for (; end < steps.size() && !is_for_driver(steps[end], earlier); ++end) {
      tracer.trace(steps[end], frame);
    }
  } catch (const NeedsData&) {
    return end;
  }
  return end;
}

}  // namespace

Stage::Premise Stage::Premise::of(const Source& source) {
  const Item& item = source.item;
  if (!item.data) return {item.kind, item.length, item.weight};
  return {item.kind,      0, nullptr, item.dtype(), item.shape(), item.data.view().device,
          source.elements};
}

bool Stage::Premise::holds_for(const Item& item) const {
  if (item.kind != kind || item.length != length || item.weight != weight) return false;
  if (!item.data) return true;
  const sw_view& view = item.data.view();
  if (view.dtype != dtype || view.device != device ||
      !std::ranges::equal(std::span(view.shape, view.rank), shape)) {
    return false;
  }
  return !elements || elements.count() == 0 ||
         std::memcmp(item.data.plain().data(), elements.data(), elements.bytes()) == 0;
}

Stage::Recipe Stage::Recipe::of(const Item& item, const Graph& graph) {
  Recipe recipe{{item.kind}};
  if (item.kind == Item::Kind::sequence) {
    for (const Item& element : item.elements()) recipe.elements.push_back(of(element, graph));
  } else if (item.weight != nullptr) {
    recipe.item = Item::of(*item.weight);
  } else if (item.literal) {
    recipe.item = Item::of(item.literal->tensor());
  } else if (item.data) {
    recipe.source = item.source;
  } else if (item.value) {
    recipe.output = graph.info().output_count;
    graph.output("", item.value);
  }
  return recipe;
}

Item Stage::Recipe::make(const std::vector<const Item*>& sources, const Tensors& outputs) const {
  if (output != no_index) return Item::of(outputs[output]);
  if (source != no_index) return *sources[source];
  if (item.kind != Item::Kind::sequence) return item;
  Items made;
  for (const Recipe& element : elements) made.push_back(element.make(sources, outputs));
  return Item::sequence_of(std::move(made));
}

Stage::Stage(const Workshop& workshop, const Plan& plan, size_t start, const Items& slots,
             bool is_model) {
  Tracer tracer(workshop.calculator);
  Frame frame(plan, [&](size_t slot) {
    read_slots_.push_back(slot);
    return tracer.take(slots[slot]);
  });
  end_ = trace_steps(tracer, frame, start, slots);
  const Graph& graph = tracer.graph();
  is_whole_ = is_model && start == 0 && end_ == plan.steps.size() &&
              std::ranges::none_of(plan.outputs, [&](size_t slot) {
                return frame[slot].kind == Item::Kind::sequence;
              });
  for (size_t i = 0; is_whole_ && i < plan.outputs.size(); ++i) {
    const Port& port = plan.definition.outputs[i];
    within("the output \"" + port.name + "\"", [&] { frame[plan.outputs[i]].require_tensor(); });
    check_output(port, frame[plan.outputs[i]].dtype());
    graph.output(port.name, tracer.value_of(frame[plan.outputs[i]]));
  }
  for (size_t index = start; !is_whole_ && index < end_; ++index) {
    if (plan.steps[index].is_fixed) continue;
    for (const size_t slot : plan.steps[index].results) {
      if (slot == no_index || plan.last_readers[slot] < end_) continue;
      results_.emplace_back(slot, Recipe::of(frame[slot], graph));
    }
  }
  guards_ = tracer.finish_guards();
  for (const Source& source : tracer.sources()) premises_.push_back(Premise::of(source));
  fed_ = tracer.fed_sources();
  if (graph.info().output_count > 0) compile(workshop, tracer);
}

// The user's devices are for the model's inputs and outputs. All else between stages is the host's.
void Stage::compile(const Workshop& workshop, const Tracer& tracer) {
  CompileOptions options = workshop.options;
  const std::vector<Device> listed = std::exchange(options.input_devices, {});
  for (const size_t source : fed_) {
    const sw_device* device = source != no_index ? premises_[source].device : nullptr;
    const auto found = std::ranges::find(listed, device, &Device::get);
    options.input_devices.push_back(found != listed.end() ? *found : Device());
  }
  if (!is_whole_) options.output_devices.clear();
  options.output_devices.resize(tracer.graph().info().output_count);
  executable_ = Executable(workshop.context, tracer.graph(), options);
}

std::vector<const Item*> Stage::sources_in(const Items& slots) const {
  std::vector<const Item*> sources;
  sources.reserve(premises_.size());
  for (const size_t slot : read_slots_) {
    const Item& item = *sources.emplace_back(&slots[slot]);
    if (item.kind != Item::Kind::sequence) continue;
    for (const Item& element : item.elements()) sources.push_back(&element);
  }
  return sources;
}

bool Stage::fits(const Items& slots) const {
  return std::ranges::equal(
      premises_, sources_in(slots),
      [](const Premise& premise, const Item* item) { return premise.holds_for(*item); });
}

void Stage::compute(const Stream& stream, const std::vector<const Item*>& sources,
                    Tensors& outputs) const {
  if (!executable_) return;
  Tensors inputs;
  inputs.reserve(fed_.size());
  for (const size_t source : fed_) {
    inputs.push_back(source != no_index ? sources[source]->data : fresh_random_key());
  }
  executable_.run(stream, inputs, outputs);
  const Tensors extremes(outputs.end() - 2 * std::ssize(guards_), outputs.end());
  outputs.resize(outputs.size() - extremes.size());
  for (size_t i = 0; i < guards_.size(); ++i) {
    const int64_t least = extremes[2 * i].elements<const int64_t>()[0];
    const int64_t greatest = extremes[2 * i + 1].elements<const int64_t>()[0];
    if (least > greatest) continue;  // Its node is in a body that did not run.
    within(guards_[i].node, [&] {
      check_index(least, guards_[i].size);
      check_index(greatest, guards_[i].size);
    });
  }
}

void Stage::run(const Stream& stream, const Items& slots, Tensors& outputs) const {
  compute(stream, sources_in(slots), outputs);
}

void Stage::run(const Stream& stream, Frame& frame) const {
  const std::vector<const Item*> sources = sources_in(frame.slots());
  Tensors outputs;
  compute(stream, sources, outputs);
  for (const auto& [slot, recipe] : results_) frame.set(slot, recipe.make(sources, outputs));
}

}  // namespace samewise::onnx
