// The op table, graphs and executables.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "engine.hpp"

namespace samewise::python {
namespace {

nb::tuple describe_attribute(const sw_attribute_info& attribute) {
  nb::dict choices;
  for (const sw_choice* choice : std::span(attribute.choices, attribute.choice_count)) {
    choices[choice->name] = choice->value;
  }
  return nb::make_tuple(attribute.name, attribute.kind, choices, attribute.meaning);
}

nb::list describe_ops() {
  nb::list ops;
  for (uint64_t index = 0; sw_op_at(index) != nullptr; ++index) {
    const sw_op_info& op = *sw_op_at(index);
    nb::list attributes;
    for (const auto* a : std::span(op.attributes, op.attribute_count)) {
      attributes.append(describe_attribute(*a));
    }
    nb::list types;
    for (const sw_dtype dtype : std::span(op.dtypes, op.dtype_count)) {
      types.append(sw_dtype_name(dtype));
    }
    ops.append(nb::make_tuple(op.name, op.op, op.group, op.signature, op.meaning, attributes, types,
                              op.traits, op.accuracy));
  }
  return ops;
}

using GivenAttribute = std::tuple<std::string, sw_attribute_kind, nb::object>;

Attribute attribute_from(const GivenAttribute& given) {
  const auto& [name, kind, value] = given;
  switch (kind) {
    case SW_ATTRIBUTE_INT: return {name, nb::cast<int64_t>(value)};
    case SW_ATTRIBUTE_FLOAT: return {name, nb::cast<double>(value)};
    case SW_ATTRIBUTE_STRING: return {name, nb::cast<std::string>(value)};
    case SW_ATTRIBUTE_INTS: return {name, nb::cast<Ints>(value)};
    default: return {name, nb::cast<std::vector<double>>(value)};
  }
}

Values add_node(const Graph& graph, sw_op op, const std::string& name, const Values& inputs,
                const std::vector<GivenAttribute>& given, const std::vector<Graph>& bodies) {
  Attributes attributes;
  for (const GivenAttribute& attribute : given) attributes.push_back(attribute_from(attribute));
  graph.name_nodes(name);
  return graph.add_control(op, bodies, inputs, attributes);
}

void compile(Executable* self, const Engine& engine, const Graph& graph, Ints donations) {
  CompileOptions options = engine.options();
  options.donations = std::move(donations);
  Executable executable;
  without_gil([&] { executable = Executable(engine.context(), graph, options); });
  new (self) Executable(std::move(executable));
}

}  // namespace

void bind_graphs(nb::module_& module) {
  module.def("ops", describe_ops);
  module.def("encode", [](const std::string& type, nb::handle array) {
    const Tensor numbers = tensor_from(array);
    return Tensor::from_doubles(dtype_named(type), numbers.shape(), numbers.to_doubles());
  });

  nb::class_<Constant>(module, "Constant")
      .def("__init__",
           [](Constant* self, const Tensor& tensor) { new (self) Constant(tensor.copy()); })
      .def("read", &Constant::read);

  nb::class_<Value>(module, "Value")
      .def_prop_ro("type", [](const Value& self) { return sw_dtype_name(self.dtype()); })
      .def_prop_ro("shape", [](const Value& self) { return tuple_from(self.shape()); });

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("input", [](const Graph& self, const std::string& type,
                       const Shape& shape) { return self.input("", dtype_named(type), shape); })
      .def("output", [](const Graph& self, const Value& value) { self.output("", value); })
      .def("constant", [](const Graph& self, const Constant& held) { return self.constant(held); })
      .def("add", add_node);

  nb::class_<Executable>(module, "Executable")
      .def("__init__", compile)
      .def("run", [](const Executable& self, Engine& engine, const nb::list& arrays) {
        return engine.run(arrays, [&](const Stream& stream, const Tensors& inputs) {
          return self.run(stream, inputs);
        });
      });
}

}  // namespace samewise::python
