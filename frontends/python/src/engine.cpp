#include "engine.hpp"

#include <dlfcn.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "conformance/driver/interruption.hpp"
#include "conformance/subjects/workers/listing.hpp"

namespace samewise::python {
namespace {

nb::list describe_backends() {
  std::vector<conformance::PluginListing> found;
  without_gil([&] {
    const conformance::InterruptionWatch watch([] { return !keep_going(); });
    found = conformance::list_plugins();
  });
  nb::list backends;
  for (const conformance::PluginListing& listing : found) {
    nb::dict backend;
    backend["name"] = text(listing.name);
    backend["version"] = text(listing.version);
    backend["path"] = text(listing.path);
    backend["devices"] = texts(listing.devices);
    backend["reason"] = listing.reason.empty() ? nb::none() : text(listing.reason);
    backend["default"] = listing.is_default();
    backends.append(backend);
  }
  return backends;
}

}  // namespace

Engine::Engine(Context context, const std::vector<std::string>& backends, uint32_t threads,
               sw_allow allow)
    : context_(std::move(context)),
      options_{.allow = allow, .max_threads = threads, .progress = keep_going},
      streams_(threads, keep_going) {
  without_gil([&] { options_.devices = context_.open_all(backends); });
}

nb::list Engine::run(const nb::list& arrays, const Work& work, const Ints& donors) {
  const Tensors inputs = tensors_from(arrays);
  Tensors outputs;
  streams_.with_stream([&](const Stream& stream) {
    without_gil([&] {
      outputs = work(stream, inputs);
      // A result that needed no work may be a weight, and the caller is free to change results.
      for (Tensor& output : outputs) {
        if ((output.view().flags & SW_VIEW_READ_ONLY) != 0) output = output.copy();
      }
    });
  });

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
  nb::class_<Context>(module, "Context").def(nb::init<>());
  module.def("backends", describe_backends);
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<Context, const std::vector<std::string>&, uint32_t, sw_allow>());
  module.def("library_path", [] {
    Dl_info library{};
    return nb::bytes(dladdr(sw_version(), &library) != 0 ? library.dli_fname : "");
  });
}

}  // namespace samewise::python
