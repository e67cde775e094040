// What Trainer and Predictor share: tracing a model, and running it on the current weights.
#pragma once

#include <samewise/cpp/batch_split.hpp>
#include <samewise/cpp/default_devices.hpp>
#include <samewise/cpp/function.hpp>
#include <samewise/cpp/nn/scope.hpp>
#include <samewise/cpp/stream_pool.hpp>

namespace samewise::nn {

// Traced once for each set of input shapes, on the thread that first meets them.
using Model = std::function<Values(const Scope& scope, const Values& inputs)>;

struct Options {
  // The order of placement. By default, every available backend. Weights live on the first.
  std::vector<Device> devices = {};
  int64_t split = 1;  // The batch is split over this many of the first devices.
  sw_allow allow = 0;
  uint32_t threads = 0;    // 0 means sw_default_threads.
  Progress progress = {};  // Of compiling.
  size_t cached_shapes = 16;
};

inline std::vector<Device> available_devices(const Context& context) {
  return default_devices(context);
}

namespace detail {

// Its inputs are the batch, and then weights and at most one scalar, in any order. Its outputs are
// the results, and then the new value of each weight that it writes.
struct CompiledStep {
  Executable executable;
  std::vector<WeightAccess> accesses = {};
  Ints ports = {};  // For each use.
  size_t result_count = 0;
  std::vector<std::string> result_names = {};
};

class CompiledModel {
 public:
  CompiledModel(Context context, Weights weights, Model model, Options options, const Where& where)
      : context_(std::move(context)),
        weights_(std::move(weights)),
        trace_model_(std::move(model)),
        options_(std::move(options)),
        cache_(options_.cached_shapes),
        streams_(options_.threads) {
    if (!trace_model_) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the nn::Model is empty; give a function of a scope and the inputs", where);
    }
    std::vector<Device>& devices = options_.devices;
    if (devices.empty()) devices = available_devices(context_);
    if (options_.split < 1 || options_.split > std::ssize(devices)) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the batch cannot be split " + std::to_string(options_.split) +
                      " ways: the number of devices is " + std::to_string(devices.size()),
                  where);
    }
    if (devices[0].info().has_own_memory != 0) memory_ = devices[0];
  }

  // `build` compiles the step for new inputs. Each `variant` has its own steps.
  std::shared_ptr<const CompiledStep> step_for(
      const Tensors& inputs, int64_t variant,
      const std::function<CompiledStep(Trace&)>& build) const {
    Ints key = samewise::detail::shape_key(inputs);
    for (const Tensor& input : inputs)
      key.push_back(reinterpret_cast<intptr_t>(input.view().device));
    key.push_back(variant);
    return cache_.find_or_make(key, [&] {
      Trace trace{weights_};
      for (const Tensor& input : inputs) trace.graph.input("", input.dtype(), input.shape());
      try {
        return build(trace);
      } catch (...) {
        for (const auto& [name, variable] : trace.variables)
          weights_.store().undeclare(*variable.slot);
        throw;
      }
    });
  }

  // Calls the model, and splits its work over the devices.
  Values forward(Trace& trace, size_t input_count, bool training) const {
    Values batch;
    for (size_t i = 0; i < input_count; ++i) {
      batch.emplace_back(trace.graph, trace.graph.info().inputs[i]);
    }
    Values results = trace_model_(Scope(trace, training), batch);
    if (options_.split == 1) return results;
    for (const auto& [name, variable] : trace.variables) results.push_back(variable.latest);
    results = split_batch(batch, results, options_.split);
    for (auto entry = trace.variables.rbegin(); entry != trace.variables.rend(); ++entry) {
      entry->second.latest = results.back();
      results.pop_back();
    }
    return results;
  }

  // Variables that were assigned are written back if `is_written_back` says so.
  CompiledStep compile(const Trace& trace, const Tensors& inputs, const Values& results,
                       const std::function<bool(const std::string&)>& is_written_back) const {
    const Graph& graph = trace.graph;
    CompiledStep compiled{.executable = {}, .result_count = results.size()};
    CompileOptions options{.devices = options_.devices,
                           .allow = options_.allow,
                           .max_threads = options_.threads,
                           .input_devices = std::vector<Device>(graph.info().input_count),
                           .output_devices = std::vector<Device>(results.size()),
                           .progress = options_.progress,
                           .donations = Ints(results.size(), -1)};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (sw_device* device = inputs[i].view().device) {
        options.input_devices[i] = Device::share(device);
      }
    }
    for (const Value& result : results) graph.output("", result);
    for (const auto& [name, variable] : trace.variables) {
      const bool writes = variable.latest.get() != variable.input.get() && is_written_back(name);
      compiled.accesses.push_back({variable.slot, writes});
      compiled.ports.push_back(variable.port);
      options.input_devices[variable.port] = memory_;
      if (!writes) continue;
      graph.output(name, variable.latest);
      options.output_devices.push_back(memory_);
      options.donations.push_back(variable.port);
    }
    compiled.executable = Executable(context_, graph, options);
    return compiled;
  }

  Tensors run(const CompiledStep& compiled, Tensors inputs, double scalar) const {
    weights_.store().require_all_used();
    const sw_graph_info& ports = compiled.executable.info();
    const size_t batch_count = inputs.size();
    inputs.resize(ports.input_count);
    Tensors outputs;
    Tensors held = weights_.store().acquire(compiled.accesses, memory_);
    try {
      for (size_t i = 0; i < held.size(); ++i) inputs[compiled.ports[i]] = std::move(held[i]);
      for (size_t i = batch_count; i < inputs.size(); ++i) {
        if (!inputs[i]) inputs[i] = Tensor::from_doubles(ports.inputs[i]->dtype, {}, {scalar});
      }
      streams_.with_stream([&](const Stream& stream) {
        compiled.executable.run(stream, inputs, outputs);
        stream.wait();
      });
    } catch (...) {
      weights_.store().release(compiled.accesses, {});
      throw;
    }
    inputs.clear();
    weights_.store().release(compiled.accesses, std::span(outputs).subspan(compiled.result_count));
    outputs.resize(compiled.result_count);
    return outputs;
  }

 private:
  Context context_;
  Weights weights_;
  Model trace_model_;
  Options options_;
  Device memory_;
  mutable samewise::detail::ShapeCache<CompiledStep> cache_;
  mutable samewise::detail::StreamPool streams_;
};

// Gives an error of `work` the line of the user's call, unless it has a line of the user's model.
template <class Work>
auto with_call_line(const Where& where, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const std::string_view file = error.where().file_name();
    if (error.where().line() != 0 && file.find("samewise/cpp/") == file.npos) throw;
    throw Error(error.status(), std::string(error.message()), where);
  }
}

}  // namespace detail
}  // namespace samewise::nn
