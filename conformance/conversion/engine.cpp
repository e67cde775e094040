#include "conformance/conversion/engine.hpp"

#include <samewise/onnx/session.hpp>

#include "conformance/driver/interruption.hpp"

namespace samewise::conformance::conversion {
namespace {

template <class Work>
auto interruptible(const Work& work) {
  stop_if_interrupted();
  try {
    return work();
  } catch (const Error&) {
    stop_if_interrupted();
    throw;
  }
}

}  // namespace

Engine::Engine(Context context, uint32_t threads)
    : context_(std::move(context)),
      // Folded, all of a quantised model's weights would be in memory as floats at once.
      reference_{.devices = {context_.open("reference")},
                 .flags = SW_COMPILE_VERBATIM,
                 .max_threads = threads},
      fast_{.devices = reference_.devices, .max_threads = threads},
      stream_(threads, [](uint64_t, uint64_t) { return !is_interrupted(); }) {
  try {
    fast_.devices.insert(fast_.devices.begin(), context_.open("onednn"));
  } catch (const Error& error) {
    if (error.status() == SW_OUT_OF_MEMORY) throw;
  }
}

Tensors Engine::run_on_reference(const onnx::Model& model, const Tensors& inputs) const {
  return interruptible(
      [&] { return onnx::Session(context_, model, reference_).run(stream_, inputs); });
}

Tensors Engine::run(const onnx::Model& model, const Tensors& inputs) const {
  return interruptible([&] { return onnx::Session(context_, model, fast_).run(stream_, inputs); });
}

Executable Engine::compile(const Graph& graph) const { return {context_, graph, fast_}; }

Tensors Engine::run(const Executable& executable, const Tensors& inputs) const {
  return interruptible([&] { return executable.run(stream_, inputs); });
}

}  // namespace samewise::conformance::conversion
