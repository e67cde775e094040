// ONNX models.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <samewise/onnx/explain.hpp>
#include <samewise/onnx/inputs.hpp>
#include <samewise/onnx/opsets.hpp>
#include <samewise/onnx/stateful.hpp>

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
    const bool is_maps = port.keys.index() != 0;
    const std::string type = is_maps                 ? "SEQUENCE"
                             : !port.strings.empty() ? "STRING"
                             : port.dtype != 0       ? dtype_name(port.dtype)
                                                     : port.foreign_type;
    described.append(nb::make_tuple(text(port.name), text(type), is_maps ? nb::none() : shape));
  }
  return described;
}

nb::list describe_strings(const onnx::Model& model) {
  for (const auto* ports : {&model.inputs(), &model.outputs()}) {
    for (const onnx::Port& port : *ports) {
      if (!port.strings.empty()) return nb::list(texts(port.strings));
    }
  }
  return {};
}

nb::list describe_keys(const onnx::Model& model) {
  nb::list all;
  for (const onnx::Port& port : model.outputs()) {
    if (const auto* numbers = std::get_if<Ints>(&port.keys)) {
      all.append(nb::cast(*numbers));
    } else if (const auto* strings = std::get_if<onnx::Names>(&port.keys)) {
      all.append(texts(*strings));
    } else {
      all.append(nb::none());
    }
  }
  return all;
}

nb::dict files_of(const onnx::Model& model) {
  nb::dict files;
  for (const auto& [location, content] : model.files()) {
    const Tensor bytes = content.read();
    files[nb::bytes(location.data(), location.size())] = nb::bytes(bytes.data(), bytes.bytes());
  }
  return files;
}

onnx::ModelFiles files_from(const nb::dict& given) {
  onnx::ModelFiles files;
  for (const auto [location, value] : given) {
    const auto content = nb::cast<nb::bytes>(value);
    const Tensor bytes = Tensor::empty(SW_U8, {static_cast<int64_t>(content.size())});
    std::memcpy(bytes.data(), content.data(), content.size());
    files[bytes_of(nb::cast<nb::bytes>(location))] = Constant(bytes);
  }
  return files;
}

// A list of arrays for each output.
nb::list run_session(const onnx::Session& session, Engine& engine, const nb::list& arrays) {
  std::vector<size_t> lengths;
  const nb::list flat = engine.run(arrays, [&](const Stream& stream, const Tensors& inputs) {
    Tensors all;
    for (const Tensors& list : session.run_sequences(stream, inputs)) {
      lengths.push_back(list.size());
      all.insert(all.end(), list.begin(), list.end());
    }
    return all;
  });
  nb::list outputs;
  for (size_t next = 0; const size_t length : lengths) {
    nb::list list;
    while (list.size() < length) list.append(flat[next++]);
    outputs.append(list);
  }
  return outputs;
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
      .def_static("from_files",
                  [](const nb::dict& given, const nb::bytes& label) {
                    return made_without_gil([files = files_from(given), name = bytes_of(label)] {
                      return onnx::Model::from_files(files, name);
                    });
                  })
      .def("files", files_of)
      .def("label",
           [](const onnx::Model& self) {
             return nb::bytes(self.label().data(), self.label().size());
           })
      .def("assumption",
           [](const onnx::Model& self) { return opset_assumption(self.definition()); })
      .def("strings", describe_strings)
      .def("keys", describe_keys)
      .def("with_inputs", &onnx::Model::with_inputs)
      .def("explain", explain_model)
      .def("replaceable",
           [](const onnx::Model& self) { return describe_ports(self.definition().replaceable); })
      .def("inputs", [](const onnx::Model& self) { return describe_ports(self.inputs()); })
      .def("outputs", [](const onnx::Model& self) { return describe_ports(self.outputs()); });

  nb::class_<onnx::Session>(module, "Session")
      .def("__init__",
           [](onnx::Session* self, const Engine& engine, const onnx::Model& model, size_t shapes) {
             const auto options = engine.options_for(model.inputs().size(), model.outputs().size());
             new (self) onnx::Session(engine.context(), model, options, shapes);
           })
      .def("run_sequences", run_session)
      .def("explain_padding",
           [](const onnx::Session& self, const nb::list& arrays) {
             const Tensors inputs = tensors_from(arrays);
             std::string line;
             without_gil([&] { line = self.explain_padding(inputs); });
             return text(line);
           })
      .def("executable_count", [](const onnx::Session& self) { return self.executables().size(); })
      .def("run", [](const onnx::Session& self, Engine& engine, const nb::list& arrays) {
        return engine.run(arrays, [&](const Stream& stream, const Tensors& inputs) {
          return self.run(stream, inputs);
        });
      });

  nb::class_<onnx::Stateful>(module, "Stateful")
      .def("__init__",
           [](onnx::Stateful* self, const onnx::Session& session,
              const std::map<std::string, std::string>& caches, const onnx::DimensionSizes& sizes) {
             new (self) onnx::Stateful(session, {caches, {sizes.begin(), sizes.end()}});
           })
      .def("inputs", [](const onnx::Stateful& self) { return describe_ports(self.inputs()); })
      .def("outputs", [](const onnx::Stateful& self) { return describe_ports(self.outputs()); })
      .def("copy", [](const onnx::Stateful& self) { return self; })
      .def("reset", &onnx::Stateful::reset)
      .def("length", &onnx::Stateful::length)
      .def("explain_padding",
           [](const onnx::Stateful& self) { return text(self.explain_padding()); })
      .def("cache",
           [](const onnx::Stateful& self) {
             nb::dict arrays;
             for (const auto& [name, tensor] : self.cache())
               arrays[text(name)] = array_from(tensor);
             return arrays;
           })
      .def("run", [](onnx::Stateful& self, Engine& engine, const nb::list& arrays) {
        return engine.run(arrays, [&](const Stream& stream, const Tensors& inputs) {
          return self.run(stream, inputs);
        });
      });
}

}  // namespace samewise::python
