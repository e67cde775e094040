// ONNX models.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <samewise/onnx/explain.hpp>
#include <samewise/onnx/inputs.hpp>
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

nb::list explain_model(const onnx::Model& model, const Engine& engine, const nb::list& arrays,
                       const onnx::DimensionSizes& sizes) {
  Tensors inputs = tensors_from(arrays);
  onnx::Explanation explanation;
  without_gil([&] {
    make_missing_inputs(model, sizes, 0, inputs);
    explanation = explain(engine.context(), model, inputs, engine.options());
  });
  nb::list places;
  for (const onnx::NodePlace& node : explanation.nodes) {
    places.append(nb::make_tuple(text(node.name), text(node.op_type), text(node.text()),
                                 texts(node.devices), texts(node.refusals)));
  }
  for (const onnx::CopyPlace& copy : explanation.copies) {
    places.append(nb::make_tuple(text(copy.made_by), "(copy)",
                                 text("from " + copy.from + " to " + copy.to), texts({}),
                                 texts({})));
  }
  return places;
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
      .def("with_inputs", &onnx::Model::with_inputs)
      .def("explain", explain_model)
      .def("replaceable",
           [](const onnx::Model& self) { return describe_ports(self.definition().replaceable); })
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
