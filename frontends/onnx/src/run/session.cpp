#include <samewise/onnx/session.hpp>

#include "run/driver.hpp"

namespace samewise::onnx {
namespace {

Items arguments_for(const Model& model, const Stream& stream, const Tensors& inputs) {
  model.check_inputs(inputs);
  Items arguments;
  arguments.reserve(inputs.size());
  bool is_pending = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    arguments.push_back(Item::of(inputs[i]));
    is_pending = is_pending || (inputs[i].view().device != nullptr && model.decides_shapes(i));
  }
  if (is_pending) stream.wait();
  return arguments;
}

void check_device_count(const std::vector<Device>& devices, const std::vector<Port>& ports) {
  if (!devices.empty() && devices.size() != ports.size()) {
    invalid("give a device for each input or output, or for none");
  }
}

}  // namespace

Session::Session(Context context, Model model, CompileOptions options, size_t cached_shapes)
    : model_(std::move(model)) {
  model_.require_supported();
  check_device_count(options.input_devices, model_.inputs());
  check_device_count(options.output_devices, model_.outputs());
  if (!options.donations.empty()) unsupported("the inputs of an ONNX model cannot be donated");
  cache_ = std::make_shared<StageCache>(std::move(context), std::move(options), model_.plan(),
                                        cached_shapes);
}

void Session::run(const Stream& stream, const Tensors& inputs, Tensors& outputs) const {
  Items arguments = arguments_for(model_, stream, inputs);
  within(model_.label(), [&] {
    const auto first = cache_->find_or_make(model_.plan(), 0, arguments);
    if (first->is_whole()) return first->run(stream, arguments, outputs);
    stream.wait();
    Frame frame(model_.plan(), std::move(arguments), nullptr);
    Driver driver(*cache_, stream);
    driver.run(frame);
    const std::vector<Device>& devices = cache_->options().output_devices;
    Tensors results;
    for (Item& item : frame.outputs()) {
      const size_t index = results.size();
      check_output(model_.outputs()[index], item.dtype());
      // It may be an input, a weight, or something that a cached stage gives out at each run.
      results.push_back(driver.elements_of(item).copy(devices.empty() ? Device() : devices[index]));
    }
    outputs = std::move(results);
  });
}

Tensors Session::run(const Stream& stream, const Tensors& inputs) const {
  Tensors outputs;
  run(stream, inputs, outputs);
  return outputs;
}

std::vector<Executable> Session::prepare(const Stream& stream, const Tensors& inputs) const {
  Items arguments = arguments_for(model_, stream, inputs);
  return within(model_.label(), [&] {
    const auto first = cache_->find_or_make(model_.plan(), 0, arguments);
    if (first->is_whole()) return std::vector{first->executable()};
    stream.wait();
    std::vector<Executable> used;
    Frame frame(model_.plan(), std::move(arguments), nullptr);
    Driver(*cache_, stream, &used).run(frame, false);
    return used;
  });
}

std::vector<Executable> Session::executables() const { return cache_->executables(); }

}  // namespace samewise::onnx
