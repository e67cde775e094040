// ONNX models: load, check, trace, compile and run on the reference.
#include <ctime>
#include <samewise/onnx/inputs.hpp>
#include <samewise/onnx/session.hpp>

#include "scratch.hpp"
#include "targets/onnx.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

// A loop need not end, so the work is cancelled after so many steps, or a quarter of a second.
constexpr int most_model_steps = 1000;

onnx::Model loaded_model(std::string_view bytes) {
  if (bytes.size() % 4 != 0 && bytes.find("location") == bytes.npos) {
    return onnx::Model::parse(bytes, "model");
  }
  static const std::string weights = scratch_file("weights", std::string(4096, '\1'));
  return onnx::Model::load(scratch_file("model.onnx", bytes));
}

// An input that decides shapes is never made up, so it is given.
Tensors inputs_of(const onnx::Model& model) {
  Tensors inputs(model.inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const onnx::Port& port = model.inputs()[i];
    if (port.dtype == 0 || (port.shape && !model.decides_shapes(i))) continue;
    Shape shape;
    for (const auto& dimension : port.shape.value_or(std::vector<onnx::Dimension>())) {
      shape.push_back(dimension.size < 0 ? 2 : dimension.size);
    }
    const int64_t count = Tensor::empty(port.dtype, shape).count();
    inputs[i] = Tensor::from_doubles(port.dtype, shape, std::vector<double>(count, 1));
  }
  onnx::make_missing_inputs(model, {}, 0, inputs);
  return inputs;
}

int test_onnx(const uint8_t* data, size_t size) {
  static const Context context;
  static const Device reference = context.open("reference");
  const MemoryCap cap(128U << 10U, 1U << 20U);
  succeeds([&] {
    const onnx::Model model = loaded_model(text_of(data, size));
    if (size % 8 == 1) succeeds([&] { serialize(model.definition()); });
    const Tensors inputs = inputs_of(model);
    int steps = 0;
    const std::clock_t deadline = std::clock() + CLOCKS_PER_SEC / 4;
    const Progress progress = [&](uint64_t, uint64_t) {
      return ++steps < most_model_steps && std::clock() < deadline;
    };
    const CompileOptions options{
        .devices = {reference},
        .flags = size % 3 == 0 ? uint32_t{SW_COMPILE_EXPAND_COMPOSITES} : 0,
        .max_threads = 1,
        .progress = progress};
    onnx::Session(context, model, options).run(Stream(1, progress), inputs);
    // Nothing cancels a whole trace, but by now its loops are known to end.
    if (size % 5 < 2) specialise(model, inputs, {.unroll = size % 5 == 1});
  });
  return 0;
}

}  // namespace

Target onnx_target() {
  return {"onnx", test_onnx, onnx_seeds, onnx_words(), reshape_model, nullptr, longest_model};
}

}  // namespace samewise::fuzz
