// Compiling, explaining and running graphs.
#pragma once

#include <functional>
#include <samewise/cpp/graph.hpp>

namespace samewise {

// Returns false, or throws, to cancel the work.
using Progress = std::function<bool(uint64_t done, uint64_t total)>;

// Must not throw.
using Profiler = std::function<void(const sw_timing&)>;

// See sw_compile_options.
struct CompileOptions {
  std::vector<Device> devices = {};
  sw_allow allow = 0;
  uint32_t flags = 0;
  uint32_t max_threads = 0;
  std::vector<Device> input_devices = {};
  std::vector<Device> output_devices = {};
  Progress progress = {};
  Ints donations = {};
};

namespace detail {

inline int32_t report_progress(void* user, uint64_t done, uint64_t total) noexcept {
  try {
    return (*static_cast<const Progress*>(user))(done, total) ? 0 : 1;
  } catch (...) {
    return 1;
  }
}

inline void report_timing(void* user, const sw_timing* timing) noexcept {
  (*static_cast<const Profiler*>(user))(*timing);
}

template <class Object>
auto handles(const std::vector<Object>& objects) {
  std::vector<decltype(objects[0].get())> list;
  list.reserve(objects.size());
  for (const Object& object : objects) list.push_back(object.get());
  return list;
}

// Calls sw_compile or sw_placement_create.
template <class Result, class Call>
Result* with_options(Call call, const Context& context, const Graph& graph,
                     const CompileOptions& options) {
  const auto devices = handles(options.devices);
  const auto inputs = handles(options.input_devices);
  const auto outputs = handles(options.output_devices);
  if ((!inputs.empty() && inputs.size() != graph.info().input_count) ||
      (!outputs.empty() && outputs.size() != graph.info().output_count)) {
    throw Error(SW_INVALID_ARGUMENT, "give a device for each input or output, or for none");
  }
  if (!options.donations.empty() && options.donations.size() != graph.info().output_count) {
    throw Error(SW_INVALID_ARGUMENT, "give a donated input, or -1, for each output or for none");
  }
  const sw_compile_options exposed{sizeof(sw_compile_options),
                                   devices.data(),
                                   devices.size(),
                                   options.allow,
                                   options.flags,
                                   options.max_threads,
                                   inputs.empty() ? nullptr : inputs.data(),
                                   outputs.empty() ? nullptr : outputs.data(),
                                   options.progress ? report_progress : nullptr,
                                   const_cast<Progress*>(&options.progress),
                                   options.donations.empty() ? nullptr : options.donations.data()};
  Result* result = nullptr;
  check(call(context.get(), graph.get(), &exposed, &result));
  return result;
}

}  // namespace detail

// Where each node went, and why.
class Placement : public detail::Handle<sw_placement, sw_placement_release> {
 public:
  // Takes over the caller's reference.
  static Placement adopt(sw_placement* owned) {
    Placement made;
    made.own(owned);
    return made;
  }
  // Succeeds even if some nodes find no backend.
  Placement(const Context& context, const Graph& graph, const CompileOptions& options = {}) {
    own(detail::with_options<sw_placement>(sw_placement_create, context, graph, options));
  }

  // Valid while this object lives.
  std::span<const sw_place* const> entries() const& {
    const sw_place* const* list = nullptr;
    uint64_t count = 0;
    check(sw_placement_entries(get(), &list, &count));
    return {list, count};
  }
  void entries() const&& = delete;

 private:
  Placement() = default;
};

// Holds all that changes during a run. Give each thread its own.
class Stream : public detail::Handle<sw_stream, sw_stream_release> {
 public:
  // 0 threads means sw_default_threads.
  explicit Stream(uint64_t threads = 0, Progress progress = {}, Profiler profiler = {})
      : progress_(progress ? std::make_shared<Progress>(std::move(progress)) : nullptr),
        profiler_(profiler ? std::make_shared<Profiler>(std::move(profiler)) : nullptr) {
    const sw_stream_options options{sizeof(sw_stream_options),
                                    threads,
                                    progress_ ? detail::report_progress : nullptr,
                                    progress_.get(),
                                    profiler_ ? detail::report_timing : nullptr,
                                    profiler_.get()};
    sw_stream* stream = nullptr;
    check(sw_stream_create(&options, &stream));
    own(stream);
  }

  void wait() const { check(sw_stream_wait(get())); }

 private:
  std::shared_ptr<Progress> progress_;
  std::shared_ptr<Profiler> profiler_;
};

// Immutable: any number of threads may run it at once.
class Executable : public detail::Handle<sw_executable, sw_executable_release> {
 public:
  Executable() = default;
  Executable(const Context& context, const Graph& graph, const CompileOptions& options = {}) {
    own(detail::with_options<sw_executable>(sw_compile, context, graph, options));
  }

  // The inputs and outputs.
  const sw_graph_info& info() const {
    if (!*this) throw Error(SW_INVALID_ARGUMENT, "the executable is empty");
    return *sw_executable_describe(get());
  }

  Placement placement() const {
    sw_placement* placement = nullptr;
    check(sw_executable_placement(get(), &placement));
    return Placement::adopt(placement);
  }

  // Fills the tensors in `outputs`, and makes those that are empty or missing.
  void run(const Stream& stream, const Tensors& inputs, Tensors& outputs) const {
    if (outputs.size() < info().output_count) outputs.resize(info().output_count);
    const auto given = detail::handles(inputs);
    auto results = detail::handles(outputs);
    check(sw_run(get(), stream.get(), given.data(), given.size(), results.data(), results.size()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) continue;
      try {
        outputs[i] = Tensor::adopt(results[i]);
      } catch (...) {
        // A failed adopt has released its own tensor, but nothing owns the later ones yet.
        while (++i < outputs.size()) sw_tensor_release(outputs[i] ? nullptr : results[i]);
        throw;
      }
    }
  }

  Tensors run(const Stream& stream, const Tensors& inputs) const {
    Tensors outputs;
    run(stream, inputs, outputs);
    return outputs;
  }
};

}  // namespace samewise
