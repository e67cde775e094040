// ONNX models.
#include <nanobind/stl/string.h>

#include <samewise/onnx/session.hpp>

#include "engine.hpp"

namespace samewise::python {
namespace {

nb::object describe_dimension(const onnx::Dimension& dimension) {
  if (dimension.size >= 0) return nb::int_(dimension.size);
  return dimension.name.empty() ? nb::none() : text(dimension.name);
}

nb::list describe_ports(const std::vector<onnx::Port>& ports) {
  nb::list described;
  for (const onnx::Port& port : ports) {
    nb::object shape = nb::none();
    if (port.shape) {
      nb::list sizes;
      for (const onnx::Dimension& size : *port.shape) sizes.append(describe_dimension(size));
      shape = nb::tuple(sizes);
    }
    const std::string type = port.dtype != 0 ? dtype_name(port.dtype) : port.foreign_type;
    described.append(nb::make_tuple(text(port.name), text(type), shape));
  }
  return described;
}

onnx::Model made_without_gil(const std::function<onnx::Model()>& make) {
  std::optional<onnx::Model> model;
  without_gil([&] { model = make(); });
  return model.value();
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<onnx::Model>(module, "Model")
      .def_static(
          "load",
          [](const nb::bytes& path) {
            return made_without_gil([file = bytes_of(path)] { return onnx::Model::load(file); });
          })
      .def_static("parse",
                  [](const nb::bytes& content, const std::string& label) {
                    const std::string_view bytes(content.c_str(), content.size());
                    return made_without_gil([&] { return onnx::Model::parse(bytes, label); });
                  })
      .def("inputs", [](const onnx::Model& self) { return describe_ports(self.inputs()); })
      .def("outputs", [](const onnx::Model& self) { return describe_ports(self.outputs()); });

  nb::class_<onnx::Session>(module, "Session")
      .def("__init__",
           [](onnx::Session* self, const Engine& engine, const onnx::Model& model, size_t shapes) {
             new (self) onnx::Session(engine.context(), model, engine.options(), shapes);
           })
      .def("run", [](const onnx::Session& self, Engine& engine, const nb::list& arrays) {
        return engine.run(arrays, [&](const Stream& stream, const Tensors& inputs) {
          return self.run(stream, inputs);
        });
      });
}

}  // namespace samewise::python
