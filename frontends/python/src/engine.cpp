#include "engine.hpp"

#include <dlfcn.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace samewise::python {
namespace {

nb::dict describe_backend(const Context& context, const sw_backend_info& info) {
  nb::dict backend;
  nb::list devices;
  nb::object reason = info.reason != nullptr ? text(info.reason) : nb::none();
  try {
    for (uint64_t i = 0; i < info.device_count && info.reason == nullptr; ++i) {
      devices.append(text(context.open(info.name + (":" + std::to_string(i))).info().description));
    }
  } catch (const Error& error) {
    reason = text(error.message());
  }
  backend["name"] = text(info.name);
  backend["version"] = text(info.version);
  backend["path"] = text(info.path);
  backend["devices"] = nb::tuple(devices);
  backend["reason"] = reason;
  backend["default"] = reason.is_none() && info.priority > 0;
  return backend;
}

nb::list describe_backends(const Context& context) {
  std::span<const sw_backend_info* const> found;
  without_gil([&] { found = context.backends(); });
  nb::list backends;
  for (const sw_backend_info* info : found) backends.append(describe_backend(context, *info));
  return backends;
}

}  // namespace

Engine::Engine(Context context, const std::vector<std::string>& backends, uint32_t threads,
               sw_allow allow)
    : context_(std::move(context)),
      options_{.allow = allow, .max_threads = threads, .progress = keep_going} {
  without_gil([&] { options_.devices = context_.open_all(backends); });
  idle_streams_.emplace_back(threads, keep_going);
}

nb::list Engine::run(const nb::list& arrays, const Work& work, const Ints& donors) {
  const Tensors inputs = tensors_from(arrays);
  if (idle_streams_.empty()) idle_streams_.emplace_back(options_.max_threads, keep_going);
  Stream stream = std::move(idle_streams_.back());
  idle_streams_.pop_back();
  Tensors outputs;
  without_gil([&] {
    outputs = work(stream, inputs);
    // A result that needed no work may be a weight, and the caller is free to change results.
    for (Tensor& output : outputs) {
      if ((output.view().flags & SW_VIEW_READ_ONLY) != 0) output = output.copy();
    }
  });
  idle_streams_.push_back(std::move(stream));

  nb::list results;
  for (const Tensor& output : outputs) {
    // A new array would keep the donated one alive, and a training loop a chain of all of them.
    const auto donor = results.size() < donors.size() ? donors[results.size()] : -1;
    const bool is_given =
        donor >= 0 && inputs.at(donor).get() == output.get() && is_numpy_array(arrays[donor]);
    results.append(is_given ? nb::object(arrays[donor]) : array_from(output));
  }
  return results;
}

void bind_engine(nb::module_& module) {
  nb::class_<Context>(module, "Context").def(nb::init<>()).def("backends", describe_backends);
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<Context, const std::vector<std::string>&, uint32_t, sw_allow>());
  module.def("library_path", [] {
    Dl_info library{};
    return nb::bytes(dladdr(sw_version(), &library) != 0 ? library.dli_fname : "");
  });
}

}  // namespace samewise::python
