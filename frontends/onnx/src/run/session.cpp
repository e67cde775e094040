#include <samewise/onnx/session.hpp>

#include "run/executor.hpp"
#include "run/padded_stage.hpp"

namespace samewise::onnx {
namespace {

// An If's condition, a loop's count or a place in a sequence is read too.
bool may_read_elements(const Model& model, const Tensor& input, size_t index) {
  const auto is_interpreted = [](const Instruction& instruction) {
    return instruction.interpreted != nullptr && instruction.node->op_type != "Identity";
  };
  return model.decides_shapes(index) ||
         (!is_float(input.dtype()) && (input.rank() <= 1 || input.count() == 1) &&
          std::ranges::any_of(model.block().instructions, is_interpreted));
}

OnnxValues arguments_for(const Model& model, const Stream& stream, const Tensors& inputs) {
  model.check_inputs(inputs);
  OnnxValues arguments;
  arguments.reserve(inputs.size());
  bool is_pending = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    arguments.push_back(OnnxValue::of(inputs[i]));
    is_pending = is_pending ||
                 (inputs[i].view().device != nullptr && may_read_elements(model, inputs[i], i));
  }
  if (is_pending) stream.wait();
  return arguments;
}

void check_device_count(const std::vector<Device>& devices, const std::vector<Port>& ports) {
  if (!devices.empty() && devices.size() != ports.size()) {
    invalid("give a device for each input or output, or for none");
  }
}

std::shared_ptr<const Stage> first_stage(StageCache& cache, PaddedStages& padded,
                                         const Tensors& inputs, const OnnxValues& arguments) {
  bool is_new = false;
  auto stage = cache.find_or_make(cache.model, 0, arguments, &is_new);
  if (is_new && stage->covers_model()) padded.note_new_shapes(inputs, stage->cost());
  return stage;
}

std::vector<Tensors> run_stages(const Model& model, StageCache& cache, const Stream& stream,
                                OnnxValues arguments, Stages* used = nullptr) {
  stream.wait();
  Frame frame(model.block(), std::move(arguments), nullptr);
  Executor executor(cache, stream, used);
  executor.run(frame);
  const std::vector<Device>& devices = cache.options.output_devices;
  std::vector<Tensors> results;
  std::set<const sw_tensor*> given;
  for (OnnxValue& output : frame.outputs()) {
    const Port& port = model.outputs()[results.size()];
    const Device device = devices.empty() ? Device() : devices[results.size()];
    Tensors& list = results.emplace_back();
    const auto items = within("the output \"" + port.name + "\"", [&] {
      return port.is_sequence() ? output.elements() : std::span(&output, 1);
    });
    for (OnnxValue& item : items) {
      check_output(port, item);
      // Any other may be an input, a weight, or something that a cached stage gives out at each
      // run.
      const bool is_own = item.is_fresh && !device && given.insert(item.data.get()).second;
      list.push_back(is_own ? item.data : executor.elements_of(item).copy(device));
    }
  }
  return results;
}

}  // namespace

Session::Session(Context context, Model model, CompileOptions options, size_t cached_shapes)
    : model_(std::move(model)) {
  model_.require_supported();
  check_device_count(options.input_devices, model_.inputs());
  check_device_count(options.output_devices, model_.outputs());
  if (!options.donations.empty()) unsupported("the inputs of an ONNX model cannot be donated");
  cache_ = std::make_shared<StageCache>(std::move(context), std::move(options), model_.block(),
                                        cached_shapes);
  padded_ =
      std::make_shared<PaddedStages>(model_, cache_, 4 * std::min(cached_shapes, SIZE_MAX / 4));
}

void Session::run(const Stream& stream, const Tensors& inputs, Tensors& outputs) const {
  run(stream, inputs, outputs, nullptr);
}

void Session::run(const Stream& stream, const Tensors& inputs, Tensors& outputs,
                  Stages* used) const {
  OnnxValues arguments = arguments_for(model_, stream, inputs);
  within(model_.label(), [&] {
    if (used == nullptr && padded_->run(stream, inputs, outputs)) return;
    const auto first = first_stage(*cache_, *padded_, inputs, arguments);
    if (first->covers_model()) {
      if (used != nullptr) used->push_back(first);
      return first->run(stream, arguments, outputs);
    }
    for (const Port& port : model_.outputs()) {
      if (!port.is_sequence()) continue;
      invalid("the output \"{}\" is a sequence, so call run_sequences", port.name);
    }
    Tensors results;
    for (const Tensors& list : run_stages(model_, *cache_, stream, std::move(arguments), used)) {
      results.push_back(list[0]);
    }
    outputs = std::move(results);
  });
}

Tensors Session::run(const Stream& stream, const Tensors& inputs) const {
  Tensors outputs;
  run(stream, inputs, outputs);
  return outputs;
}

std::vector<Tensors> Session::run_sequences(const Stream& stream, const Tensors& inputs) const {
  if (std::ranges::any_of(model_.outputs(), &Port::is_sequence)) {
    OnnxValues arguments = arguments_for(model_, stream, inputs);
    return within(model_.label(),
                  [&] { return run_stages(model_, *cache_, stream, std::move(arguments)); });
  }
  std::vector<Tensors> lists;
  for (const Tensor& output : run(stream, inputs)) lists.push_back({output});
  return lists;
}

std::vector<Executable> Session::prepare(const Stream& stream, const Tensors& inputs) const {
  OnnxValues arguments = arguments_for(model_, stream, inputs);
  return within(model_.label(), [&] {
    if (const auto padded = padded_->prepare(inputs)) return std::vector{*padded};
    const auto first = first_stage(*cache_, *padded_, inputs, arguments);
    if (first->covers_model()) return std::vector{first->executable()};
    stream.wait();
    Stages used;
    Frame frame(model_.block(), std::move(arguments), nullptr);
    Executor(*cache_, stream, &used).run(frame, false);
    std::vector<Executable> list;
    for (const auto& stage : used) {
      if (stage->executable()) list.push_back(stage->executable());
    }
    return list;
  });
}

std::vector<Executable> Session::executables() const {
  std::vector<Executable> list = cache_->executables();
  std::ranges::copy(padded_->executables(), std::back_inserter(list));
  return list;
}

std::string Session::explain_padding(const Tensors& inputs) const {
  model_.check_inputs(inputs);
  return within(model_.label(), [&] { return padded_->explain(inputs); });
}

}  // namespace samewise::onnx
