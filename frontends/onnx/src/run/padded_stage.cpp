#include "run/padded_stage.hpp"

#include <samewise/cpp/default_devices.hpp>

#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

// Makes what the trace sees of the inputs, which the tracer has taken.
void mark_padded_inputs(PaddedTracer& pad, const Padding& padding, OnnxValues& inputs) {
  for (size_t which = 0; which < padding.lengths.size(); ++which) {
    for (const InputSize& entry : padding.lengths[which].offsets) {
      OnnxValue& item = inputs[entry.input];
      const Affine length{entry.size, 1, {which}};
      if (entry.axis == InputSize::number) {
        item = literal_of({item.dtype(), item.shape()}, {length});
        continue;
      }
      Padded x{pad.value_of(item), axes_of(item)};
      x.axes[entry.axis] = {length, Fill::zero};
      item = pad.item_of(x);
    }
  }
}

// Empty if it computes in host memory.
Device first_device(const StageCache& owner) {
  const std::vector<Device>& named = owner.options.devices;
  const Device first = named.empty() ? default_devices(owner.context).at(0) : named[0];
  return first.info().has_own_memory != 0 ? first : Device();
}

}  // namespace

PaddedStage::PaddedStage(const StageCache& owner, const Padding& padding, const Tensors& inputs)
    : range_(padding.each(&OpenLength::length), padding.each(&OpenLength::capacity)) {
  Tracer tracer(owner.evaluator);
  OnnxValues items;
  for (const Tensor& given : inputs) {
    const Shape shape = padding.padded_shape(items.size(), given);
    const bool is_padded = padding.covers(items.size());
    items.push_back(
        tracer.take(OnnxValue::of(is_padded ? placeholder(given.dtype(), shape) : given)));
  }
  try {
    trace(owner, padding, tracer, std::move(items));
  } catch (const NeedsData&) {
    if (refusal_.empty()) refusal_ = "an input is empty";
  } catch (const Error& error) {
    if (error.status() == SW_CANCELLED) throw;
    refusal_ = "at the padded sizes, " + std::string(error.message());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TraceInput& source = tracer.sources()[i];
    if (source.elements) read_inputs_.emplace_back(i, InputGuard::of(source));
  }
}

void PaddedStage::trace(const StageCache& owner, const Padding& padding, Tracer& tracer,
                        OnnxValues inputs) {
  const Block& block = owner.model;
  Values lengths(padding.lengths.size());
  for (Value& length : lengths) {
    length = tracer.input_for(tracer.take(OnnxValue::of(placeholder(SW_I64, {}))));
  }
  PaddedTracer pad(tracer, range_, std::move(lengths), padding.has_cache());
  mark_padded_inputs(pad, padding, inputs);
  Values donors;
  for (const int64_t donor : padding.donors) {
    donors.push_back(donor >= 0 ? pad.value_of(inputs[donor]) : Value());
    if (padding.keeps_caches && donor >= 0) pad.kept_caches.insert(donors.back().get());
  }
  Frame frame(block, std::move(inputs), nullptr);
  for (const Instruction& instruction : block.instructions) {
    try {
      tracer.trace(instruction, frame);
    } catch (const NeedsData&) {
      refusal_ = "no rule for padding fits " + describe(*instruction.node);
      throw;
    }
  }
  for (size_t i = 0; i < block.outputs.size(); ++i) {
    OnnxValue& item = frame[block.outputs[i]];
    check_output(block.definition.outputs[i], item);
    const Value value = pad.value_of(item);
    tracer.graph().output(block.definition.outputs[i].name, value);
    lengths_.push_back(lengths_of(axes_of(item)));
    const bool updates =
        donors[i] && pad.origin_of(value) == donors[i].get() && value.shape() == donors[i].shape();
    donors_.push_back(updates ? padding.donors[i] : -1);
  }
  stage_.emplace(owner, tracer, donors_, padding.keeps_caches ? first_device(owner) : Device());
}

bool PaddedStage::fits(const Tensors& inputs, const Ints& lengths) const {
  return range_.contains(lengths) && std::ranges::all_of(read_inputs_, [&](const auto& entry) {
           return entry.second.holds_for(OnnxValue::of(inputs[entry.first]));
         });
}

Tensors PaddedStage::run(const Stream& stream, const Tensors& inputs, const Ints& lengths) const {
  OnnxValues slots;
  slots.reserve(inputs.size() + lengths.size());
  for (const Tensor& input : inputs) slots.push_back(OnnxValue::of(input));
  for (const int64_t length : lengths) slots.push_back(OnnxValue::of(Tensor::of({}, Ints{length})));
  Tensors outputs(donors_.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_in_place(i)) outputs[i] = inputs[donors_[i]];
  }
  stage_->run(stream, slots, outputs);
  return outputs;
}

Tensor PaddedStage::true_part(size_t output, const Tensor& padded, const Ints& lengths) const {
  if (!any_varies(lengths_[output]) && !is_in_place(output)) return padded;
  Shape shape;
  for (const Affine& own : lengths_[output]) shape.push_back(own.at(lengths));
  if (sw_device* device = padded.view().device)
    return corner_of(padded, shape).copy(Device::share(device));
  const bool can_share =
      !is_in_place(output) && (padded.view().flags & SW_VIEW_READ_ONLY) == 0 &&
      Tensor::wrap(padded.dtype(), shape, padded.strides(), padded.data()).is_plain();
  if (!can_share) return corner_of(padded, shape);
  return Tensor::wrap(padded.dtype(), shape, {}, padded.data(), std::make_shared<Tensor>(padded));
}

bool PaddedStages::can_pad(const Tensors& inputs) const {
  return owner_->options.input_devices.empty() && owner_->options.output_devices.empty() &&
         std::ranges::all_of(inputs,
                             [](const Tensor& x) { return x && x.view().device == nullptr; });
}

std::shared_ptr<const PaddedStage> PaddedStages::find_or_make(const Ints& key,
                                                              const Padding& padding,
                                                              const Tensors& inputs) {
  const Ints lengths = padding.each(&OpenLength::length);
  return cache_.find_or_make(
      key, [&] { return PaddedStage(*owner_, padding, inputs); },
      [&](const PaddedStage& stage) { return stage.fits(inputs, lengths); });
}

std::vector<Executable> PaddedStages::executables() const {
  std::vector<Executable> list;
  for (const auto& stage : cache_.entries()) {
    if (stage->is_usable()) list.push_back(stage->executable());
  }
  return list;
}

void PaddedStages::note_new_shapes(const Tensors& inputs, const GraphCost& cost) {
  if (!can_pad(inputs)) return;
  patterns_.note(inputs, cost, [&](const Padding& padding) {
    return find_or_make(padding.key(inputs), padding, inputs)->is_usable();
  });
}

std::string PaddedStages::explain(const Tensors& inputs) {
  if (!can_pad(inputs)) return "not padded: an input or an output is on a device";
  const auto [padding, refusal] = patterns_.choose(inputs);
  if (!padding) return "not padded: " + std::string(refusal);
  const auto stage = find_or_make(padding->key(inputs), *padding, inputs);
  return stage->is_usable() ? "padded: " + padding->text(model_)
                            : "not padded: " + stage->refusal();
}

std::optional<Padding> PaddedStages::padding_for(const Tensors& inputs) const {
  return !patterns_.empty() && can_pad(inputs) ? patterns_.choose(inputs).padding : std::nullopt;
}

std::optional<Executable> PaddedStages::prepare(const Tensors& inputs) {
  const std::optional<Padding> padding = padding_for(inputs);
  if (!padding) return {};
  const auto stage = find_or_make(padding->key(inputs), *padding, inputs);
  return stage->is_usable() ? std::optional(stage->executable()) : std::nullopt;
}

bool PaddedStages::run(const Stream& stream, const Tensors& inputs, Tensors& outputs) {
  const std::optional<Padding> padding = padding_for(inputs);
  if (!padding || outputs.size() > padding->donors.size()) return false;
  const auto stage = find_or_make(padding->key(inputs), *padding, inputs);
  if (!stage->is_usable()) return false;
  Tensors buffers;
  const auto swap_spare = [&] {
    const std::lock_guard lock(mutex_);
    buffers.swap(spare_);
  };
  swap_spare();
  const Ints lengths = padding->each(&OpenLength::length);
  try {
    Tensors results = stage->run(stream, padded_copies(*padding, inputs, buffers), lengths);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = stage->true_part(i, results[i], lengths);
      if (i >= outputs.size() || !outputs[i]) continue;
      check(sw_tensor_copy(results[i].get(), outputs[i].get()));
      results[i] = outputs[i];
    }
    outputs = std::move(results);
  } catch (const Error& error) {
    if (error.status() == SW_CANCELLED) throw;
    return false;
  }
  swap_spare();
  return true;
}

}  // namespace samewise::onnx
