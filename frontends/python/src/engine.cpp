#include "engine.hpp"

#include <dlfcn.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <samewise/cpp/default_devices.hpp>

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

bool has_own_memory(const Device& device) { return device.info().has_own_memory != 0; }

std::string names_of(const std::vector<Device>& devices) {
  std::string names;
  for (const Device& device : devices) names += (names.empty() ? "" : ", ") + device.name();
  return names;
}

// Another device of the same backend. A plugin that is opened by its path is a backend apart from
// the one of its name.
Device sibling_of(const Context& context, const Device& device, int index) {
  const sw_backend_info* backend = device.info().backend;
  const bool is_named = std::ranges::count(context.backends(), backend) > 0;
  return context.open((is_named ? backend->name : backend->path) + (":" + std::to_string(index)));
}

}  // namespace

Engine::Engine(Context context, const std::vector<std::string>& backends, uint32_t threads,
               sw_allow allow)
    : context_(std::move(context)),
      options_{.allow = allow, .max_threads = threads, .progress = keep_going},
      streams_(std::make_shared<samewise::detail::StreamPool>(threads, keep_going)) {
  without_gil([&] { options_.devices = context_.open_all(backends); });
}

CompileOptions Engine::options_for(size_t input_count, size_t output_count) const {
  CompileOptions options = options_;
  if (memory_ == nullptr) return options;
  options.input_devices.assign(input_count, memory_->device());
  options.output_devices.assign(output_count, memory_->device());
  return options;
}

Engine Engine::for_arrays(SharedStream* memory) const {
  Engine engine = *this;
  engine.memory_ = memory;
  engine.gives_tensors_ = true;
  std::vector<Device>& devices = engine.options_.devices;
  if (devices.empty()) {
    without_gil([&] { devices = default_devices(context_); });
    std::erase_if(devices, has_own_memory);
    if (memory != nullptr) devices.insert(devices.begin(), memory->device());
  }
  if (memory != nullptr && std::ranges::count(devices, memory->device().get(), &Device::get) == 0) {
    throw Error(SW_INVALID_ARGUMENT, "an array is on " + memory->device().name() +
                                         ", but the backends are " + names_of(devices) +
                                         "; move the array, or name its device");
  }
  return engine;
}

Tensor Engine::import_tensor(nb::handle producer, DLPackDevice where) const {
  where = plain_dlpack_device(where);
  std::vector<Device> devices = options_.devices;
  Device found;
  without_gil([&] {
    if (devices.empty()) devices = default_devices(context_);
    const auto memory_of = [](const Device& device) { return dlpack_device_of(device.get()); };
    const auto kind_of = [&](const Device& device) { return memory_of(device).first; };
    if (const auto same = std::ranges::find(devices, where, memory_of); same != devices.end()) {
      found = *same;
    } else if (const auto alike = std::ranges::find(devices, where.first, kind_of);
               alike != devices.end() && options_.devices.empty()) {
      found = sibling_of(context_, *alike, where.second);
    }
  });
  if (!found) {
    throw Error(SW_INVALID_ARGUMENT, "an array is on device " + std::to_string(where.second) +
                                         " of DLPack's type " + std::to_string(where.first) +
                                         ", which none of the backends (" + names_of(devices) +
                                         ") computes on; move the array, or name its device");
  }
  return import_dlpack(producer, &SharedStream::of(context_, found));
}

nb::list Engine::run(const nb::list& arrays, const Work& work, const Ints& donors) {
  const Tensors inputs = tensors_from(arrays);
  Tensors outputs;
  if (memory_ != nullptr) {
    without_gil([&] {
      memory_->use([&](const Stream& stream) {
        // Core rearranges only what is in host memory.
        Tensors dense = inputs;
        for (Tensor& x : dense) x = x && x.view().device != nullptr ? memory_->dense(x) : x;
        outputs = work(stream, dense);
      });
    });
  } else {
    streams_->with_stream([&](const Stream& stream) {
      without_gil([&] {
        outputs = work(stream, inputs);
        // A result that needed no work may be a weight, and the caller is free to change results.
        for (Tensor& output : outputs) {
          if ((output.view().flags & SW_VIEW_READ_ONLY) != 0) output = output.copy();
        }
      });
    });
  }

  nb::list results;
  for (const Tensor& output : outputs) {
    // A new array would keep the donated one alive, and a training loop a chain of all of them.
    const auto donor = results.size() < donors.size() ? donors[results.size()] : -1;
    const bool is_given = donor >= 0 && inputs.at(donor).get() == output.get() &&
                          is_numpy_array(arrays[donor]) != gives_tensors_;
    results.append(is_given         ? nb::object(arrays[donor])
                   : gives_tensors_ ? nb::cast(output)
                                    : array_from(output));
  }
  return results;
}

void bind_engine(nb::module_& module) {
  nb::class_<Context>(module, "Context").def(nb::init<>());
  module.def("backends", describe_backends);
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<Context, const std::vector<std::string>&, uint32_t, sw_allow>())
      .def_prop_ro("device", &Engine::memory, nb::rv_policy::reference)
      .def("for_arrays", &Engine::for_arrays, nb::arg("device").none())
      .def("import_tensor", &Engine::import_tensor);
  module.def("library_path", [] {
    Dl_info library{};
    return nb::bytes(dladdr(sw_version(), &library) != 0 ? library.dli_fname : "");
  });
}

}  // namespace samewise::python
