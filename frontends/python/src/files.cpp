// Files that are written whole or not at all.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <samewise/cpp/safetensors.hpp>
#include <samewise/onnx/files.hpp>

#include "engine.hpp"

namespace samewise::python {

void bind_files(nb::module_& module) {
  module.def("write_file", [](const nb::bytes& path, const nb::bytes& content) {
    onnx::write_file(bytes_of(path), {content.c_str(), content.size()});
  });
  module.def("save_safetensors", [](const nb::bytes& path, const TensorMap& tensors,
                                    const Metadata& metadata) {
    without_gil([&, file = bytes_of(path)] { save_safetensors(file, tensors, metadata); });
  });
  module.def("load_safetensors", [](const nb::bytes& path) {
    std::pair<TensorMap, Metadata> read;
    without_gil([&, file = bytes_of(path)] { read.first = load_safetensors(file, &read.second); });
    return read;
  });
}

}  // namespace samewise::python
