#include "run/stage.hpp"

#include <cstring>

namespace samewise::onnx {
namespace {

// Ends a stage without reading the operands. To read them would add guards on the shapes of a
// data-dependent op's operands, or on a sequence's length, for work that the executor does anyway.
bool is_for_executor(const Instruction& instruction, const OnnxValues& earlier) {
  if (instruction.interpreted == nullptr || instruction.operands.empty() ||
      instruction.operands[0] >= earlier.size()) {
    return false;
  }
  const OnnxValue& first = earlier[instruction.operands[0]];
  return instruction.interpreted->kind == InterpretedOp::Kind::data_dependent
             ? static_cast<bool>(first.data)
             : instruction.interpreted->kind == InterpretedOp::Kind::container &&
                   first.storage != nullptr;
}

size_t trace_instructions(Tracer& tracer, Frame& frame, size_t start, const OnnxValues& earlier) {
  const std::vector<Instruction>& instructions = frame.block().instructions;
  size_t end = start;
  try {
    for (; end < instructions.size() && !is_for_executor(instructions[end], earlier); ++end) {
      tracer.trace(instructions[end], frame);
    }
  } catch (const NeedsData&) {
    return end;
  }
  return end;
}

std::vector<CacheWrite> cache_writes_in(Frame& frame, size_t start, size_t end) {
  std::vector<CacheWrite> writes;
  for (const Instruction& at : std::span(frame.block().instructions).subspan(start, end - start)) {
    if (at.lowering == nullptr || at.lowering->op_type != "com.microsoft.GroupQueryAttention" ||
        at.results.size() < 2 || at.results[1] == no_index) {
      continue;
    }
    writes.push_back({at.node, frame[at.operands[0]].shape()[1], frame[at.results[1]].shape()[2]});
  }
  return writes;
}

}  // namespace

InputGuard InputGuard::of(const TraceInput& source) {
  const OnnxValue& item = source.item;
  if (!item.data) return {item.kind, item.length, item.weight};
  return {item.kind,      0, nullptr, item.dtype(), item.shape(), item.data.view().device,
          source.elements};
}

bool InputGuard::holds_for(const OnnxValue& item) const {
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

Stage::ResultSpec Stage::ResultSpec::of(const OnnxValue& item, const Graph& graph) {
  ResultSpec spec{{item.kind}};
  if (item.kind == OnnxValue::Kind::sequence) {
    for (const OnnxValue& element : item.elements()) spec.elements.push_back(of(element, graph));
  } else if (item.weight != nullptr) {
    spec.item = OnnxValue::of(*item.weight);
  } else if (item.literal) {
    spec.item = OnnxValue::of(item.literal->tensor());
  } else if (item.data) {
    spec.source = item.source;
  } else if (item.value) {
    spec.output = graph.info().output_count;
    graph.output("", item.value);
  }
  return spec;
}

OnnxValue Stage::ResultSpec::make(const std::vector<const OnnxValue*>& sources,
                                  const Tensors& outputs) const {
  if (output != no_index) return OnnxValue::of(outputs[output]);
  if (source != no_index) return *sources[source];
  if (item.kind != OnnxValue::Kind::sequence) return item;
  OnnxValues made;
  for (const ResultSpec& element : elements) made.push_back(element.make(sources, outputs));
  return OnnxValue::sequence_of(std::move(made));
}

Stage::Stage(const StageCache& owner, const Block& block, size_t start, const OnnxValues& slots) {
  Tracer tracer(owner.evaluator);
  Frame frame(block, [&](size_t slot) {
    read_slots_.push_back(slot);
    return tracer.take(slots[slot]);
  });
  end_ = trace_instructions(tracer, frame, start, slots);
  const Graph& graph = tracer.graph();
  covers_model_ = &block == &owner.model && start == 0 && end_ == block.instructions.size() &&
                  std::ranges::none_of(block.outputs, [&](size_t slot) {
                    return frame[slot].kind == OnnxValue::Kind::sequence;
                  });
  for (size_t i = 0; covers_model_ && i < block.outputs.size(); ++i) {
    const Port& port = block.definition.outputs[i];
    check_output(port, frame[block.outputs[i]]);
    graph.output(port.name, tracer.value_of(frame[block.outputs[i]]));
  }
  for (size_t index = start; !covers_model_ && index < end_; ++index) {
    if (block.instructions[index].is_constant) continue;
    for (const size_t slot : block.instructions[index].results) {
      if (slot == no_index || block.last_readers[slot] < end_) continue;
      results_.emplace_back(slot, ResultSpec::of(frame[slot], graph));
    }
  }
  if (covers_model_) cost_ = GraphCost::of(tracer);
  cache_writes_ = cache_writes_in(frame, start, end_);
  finish(owner, tracer);
}

Stage::Stage(const StageCache& owner, Tracer& tracer, const Ints& donors, const Device& home)
    : end_(owner.model.instructions.size()),
      covers_model_(true),
      read_slots_(tracer.sources().size()) {
  std::iota(read_slots_.begin(), read_slots_.end(), 0);
  finish(owner, tracer, donors, home);
}

void Stage::finish(const StageCache& owner, Tracer& tracer, const Ints& donors,
                   const Device& home) {
  guards_ = tracer.finish_guards();
  for (const TraceInput& source : tracer.sources()) input_guards_.push_back(InputGuard::of(source));
  // The user's devices are for the model's inputs and outputs. All else between stages is the
  // host's.
  for (const InputGuard& guard : input_guards_) {
    const std::vector<Device>& listed = owner.options.input_devices;
    const auto found = std::ranges::find(listed, guard.device, &Device::get);
    devices_.push_back(found != listed.end() ? *found : Device());
  }
  for (const int64_t donor : donors) {
    if (donor >= 0) devices_[donor] = home;
  }
  fed_ = tracer.fed_sources();
  const size_t output_count = tracer.graph().info().output_count;
  if (output_count == 0) return;
  CompileOptions options = owner.options;
  options.input_devices.clear();
  for (const size_t source : fed_) {
    options.input_devices.push_back(source != no_index ? devices_[source] : Device());
  }
  if (!covers_model_) options.output_devices.clear();
  options.output_devices.resize(output_count);
  for (const int64_t donor : donors) {
    const auto input = std::ranges::find(fed_, static_cast<size_t>(donor)) - fed_.begin();
    if (donor >= 0) options.output_devices[options.donations.size()] = home;
    options.donations.push_back(donor >= 0 ? input : -1);
  }
  if (!donors.empty()) options.donations.resize(output_count, -1);
  executable_ = Executable(owner.context, tracer.graph(), options);
}

std::vector<const OnnxValue*> Stage::sources_in(const OnnxValues& slots) const {
  std::vector<const OnnxValue*> sources;
  sources.reserve(input_guards_.size());
  for (const size_t slot : read_slots_) {
    const OnnxValue& item = *sources.emplace_back(&slots[slot]);
    if (item.kind != OnnxValue::Kind::sequence) continue;
    for (const OnnxValue& element : item.elements()) sources.push_back(&element);
  }
  return sources;
}

bool Stage::fits(const OnnxValues& slots) const {
  return std::ranges::equal(
      input_guards_, sources_in(slots),
      [](const InputGuard& guard, const OnnxValue* item) { return guard.holds_for(*item); });
}

void Stage::compute(const Stream& stream, const std::vector<const OnnxValue*>& sources,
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
      for (const int64_t index : {least, greatest}) {
        check_index(index, guards_[i].size, guards_[i].counts_from_end);
      }
    });
  }
}

void Stage::run(const Stream& stream, const OnnxValues& slots, Tensors& outputs) const {
  compute(stream, sources_in(slots), outputs);
}

void Stage::run(const Stream& stream, Frame& frame) const {
  const std::vector<const OnnxValue*> sources = sources_in(frame.slots());
  Tensors outputs;
  compute(stream, sources, outputs);
  for (const auto& [slot, spec] : results_) frame.set(slot, spec.make(sources, outputs));
}

std::shared_ptr<const Stage> StageCache::find_or_make(const Block& block, size_t start,
                                                      const OnnxValues& slots, bool* is_new) {
  std::unique_lock lock(mutex_);
  auto& cache = caches_.try_emplace({&block, start}, capacity_).first->second;
  lock.unlock();
  // Only a trace can tell what a stage depends on, so there is no key, and its guards decide.
  return cache.find_or_make(
      {},
      [&] {
        if (is_new != nullptr) *is_new = true;
        return Stage(*this, block, start, slots);
      },
      [&](const Stage& stage) { return stage.fits(slots); });
}

std::vector<Executable> StageCache::executables() const {
  const std::lock_guard lock(mutex_);
  std::vector<Executable> list;
  for (const auto& [place, cache] : caches_) {
    for (const auto& stage : cache.entries()) {
      if (stage->executable()) list.push_back(stage->executable());
    }
  }
  return list;
}

}  // namespace samewise::onnx
