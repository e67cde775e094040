// The op table, graphs and executables.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <deque>
#include <samewise/cpp/control.hpp>
#include <samewise/cpp/grad.hpp>

#include "engine.hpp"

namespace samewise::python {
namespace {

// Of an attribute or a parameter.
template <class Info>
nb::dict choices_of(const Info& info) {
  nb::dict choices;
  for (const sw_choice* choice : std::span(info.choices, info.choice_count)) {
    choices[choice->name] = choice->value;
  }
  return choices;
}

nb::list describe_parameters(const std::string& function) {
  nb::list parameters;
  for (uint64_t index = 0; const sw_function_info* f = sw_function_at(index); ++index) {
    if (f->name != function) continue;
    for (const auto* p : std::span(f->parameters, f->parameter_count)) {
      parameters.append(nb::make_tuple(p->name, p->kind, choices_of(*p), p->flags));
    }
  }
  return parameters;
}

nb::list describe_ops() {
  nb::list ops;
  for (uint64_t index = 0; sw_op_at(index) != nullptr; ++index) {
    const sw_op_info& op = *sw_op_at(index);
    nb::list attributes;
    for (const auto* a : std::span(op.attributes, op.attribute_count)) {
      attributes.append(nb::make_tuple(a->name, a->kind, choices_of(*a), a->meaning));
    }
    nb::list types;
    for (const sw_dtype dtype : std::span(op.dtypes, op.dtype_count)) {
      types.append(sw_dtype_name(dtype));
    }
    ops.append(nb::make_tuple(op.name, op.op, op.group, op.signature, op.meaning, attributes, types,
                              op.traits, op.accuracy, op.min_operands, op.max_operands));
  }
  return ops;
}

bool holds(const Constant& constant, const Tensor& tensor) {
  const Tensor own = constant.read();
  return own.dtype() == tensor.dtype() && own.shape() == tensor.shape() &&
         std::memcmp(own.data(), tensor.plain().data(), own.bytes()) == 0;
}

using GivenAttribute = std::tuple<std::string, std::string, nb::object>;

Attribute attribute_from(const GivenAttribute& given) {
  const auto& [name, kind, value] = given;
  if (kind == "integer") return {name, nb::cast<int64_t>(value)};
  if (kind == "float") return {name, nb::cast<double>(value)};
  if (kind == "string") return {name, nb::cast<std::string>(value)};
  if (kind == "integers") return {name, nb::cast<Ints>(value)};
  return {name, nb::cast<std::vector<double>>(value)};
}

Values add_node(const Graph& graph, sw_op op, const std::string& name, const Values& inputs,
                const std::vector<GivenAttribute>& given) {
  Attributes attributes;
  for (const GivenAttribute& attribute : given) attributes.push_back(attribute_from(attribute));
  graph.name_nodes(name);
  return graph.add(op, inputs, attributes);
}

// One beyond 64 bits is a float, which no integer type takes.
Operand number_from(nb::handle integer) {
  if (int64_t number = 0; nb::try_cast(integer, number)) return number;
  if (uint64_t number = 0; nb::try_cast(integer, number)) return number;
  return nb::cast<double>(nb::float_(integer));
}

using RangeCheck = std::tuple<Value, int64_t, int64_t, std::string>;

// The arguments are as _ops.py encodes them. A tuple holds the firsts and the seconds of pairs.
std::tuple<Values, std::vector<RangeCheck>> call_function(const Graph& graph, const char* function,
                                                          const std::string& name,
                                                          const nb::list& arguments) {
  samewise::detail::ArrayCall call(function, Where(), &graph);
  std::deque<std::variant<std::string, IntList, std::vector<double>>> kept;
  const auto keep = [&]<class T>(T given) {
    call.add(std::get<T>(kept.emplace_back(std::move(given))));
  };
  for (const nb::handle given : arguments) {
    if (nb::isinstance<Value>(given)) {
      call.add(nb::cast<const Value&>(given));
    } else if (given.is_none()) {
      call.add(Operand());
    } else if (nb::isinstance<nb::bool_>(given)) {
      call.add(nb::cast<bool>(given));
    } else if (nb::isinstance<nb::int_>(given)) {
      call.add(number_from(given));
    } else if (nb::isinstance<nb::float_>(given)) {
      call.add(nb::cast<double>(given));
    } else if (nb::isinstance<nb::str>(given)) {
      keep(nb::cast<std::string>(given));
    } else if (nb::isinstance<nb::tuple>(given)) {
      keep(IntList::pairs(nb::cast<Ints>(given[0]), nb::cast<Ints>(given[1])));
    } else if (nb::len(given) > 0 && nb::isinstance<nb::float_>(given[0])) {
      keep(nb::cast<std::vector<double>>(given));
    } else {
      keep(IntList(nb::cast<Ints>(given)));
    }
  }
  std::vector<RangeCheck> checks;
  std::pair user(&graph, &checks);
  call.args.user = &user;
  call.args.require_range = [](void* given, const sw_value* indices, int64_t least, int64_t most,
                               const char* message) {
    const auto [owner, list] = *static_cast<decltype(user)*>(given);
    list->emplace_back(Value(*owner, indices), least, most, message);
  };
  graph.name_nodes(name);
  Values results = call.results();
  return {std::move(results), std::move(checks)};
}

using Body = samewise::detail::TracedBody;

Values add_control(const char* op, const Values& operands, const std::vector<Body>& bodies,
                   const std::map<std::string, int64_t>& given) {
  Attributes attributes;
  for (const auto& [name, number] : given) attributes.emplace_back(name, number);
  std::vector<sw_trace> traces;
  for (const Body& body : bodies) traces.push_back(body.exposed());
  const Graph& graph = samewise::detail::graph_of_loop(operands, Where());
  return samewise::detail::add_traced(graph, sw_op_by_name(op)->op, operands, attributes, traces,
                                      Where());
}

struct Program {
  Executable executable;
  Ints donors;
};

// The inputs and outputs that are listed are in host memory, whatever the engine's.
void compile(Program* self, const Engine& engine, const Graph& graph, Ints donors,
             const Ints& host_inputs, const Ints& host_outputs) {
  CompileOptions options = engine.options_for(graph.info().input_count, graph.info().output_count);
  if (!options.output_devices.empty()) {
    for (const int64_t output : host_outputs) options.output_devices.at(output) = {};
    for (const int64_t input : host_inputs) options.input_devices.at(input) = {};
  }
  options.donations = donors;
  Executable executable;
  without_gil([&] { executable = Executable(engine.context(), graph, options); });
  new (self) Program{std::move(executable), std::move(donors)};
}

nb::list run_program(const Program& program, Engine& engine, const nb::list& arrays) {
  const auto work = [&](const Stream& stream, const Tensors& inputs) {
    return program.executable.run(stream, inputs);
  };
  return engine.run(arrays, work, program.donors);
}

nb::list describe_places(const Program& program) {
  const Placement placement = program.executable.placement();
  nb::list places;
  for (const sw_place* entry : placement.entries()) {
    const bool is_computed = entry->kind == SW_PLACE_COMPUTED;
    const char* where = is_computed                      ? entry->device
                        : entry->kind == SW_PLACE_FOLDED ? "folded into a constant"
                        : entry->kind == SW_PLACE_VIEW   ? "a view"
                        : entry->kind == SW_PLACE_COPY   ? "a copy"
                                                         : "core runs its bodies";
    std::vector<std::string> refusals;
    for (const sw_refusal* refusal : std::span(entry->refusals, entry->refusal_count)) {
      refusals.push_back(std::string(refusal->device) + " declined: " + refusal->reason);
    }
    places.append(nb::make_tuple(text(entry->node_name), text(entry->op_name), text(where),
                                 is_computed ? texts({entry->device}) : texts({}),
                                 texts(refusals)));
  }
  return places;
}

}  // namespace

void bind_graphs(nb::module_& module) {
  module.def("ops", describe_ops);
  module.def("parameters", describe_parameters);
  module.def("type_id", dtype_named);
  module.def("encode", [](const std::string& type, nb::handle array) {
    const Tensor numbers = tensor_from(array);
    return Tensor::from_doubles(dtype_named(type), numbers.shape(), numbers.to_doubles());
  });

  nb::class_<Constant>(module, "Constant")
      .def("__init__",
           [](Constant* self, const Tensor& tensor) { new (self) Constant(tensor.copy()); })
      .def("read", &Constant::read)
      .def("holds", holds);

  nb::class_<Value>(module, "Value")
      .def_prop_ro("type", [](const Value& self) { return sw_dtype_name(self.dtype()); })
      .def_prop_ro("shape", [](const Value& self) { return nb::tuple(nb::cast(self.shape())); });

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("input", [](const Graph& self, const std::string& name, const std::string& type,
                       const Shape& shape) { return self.input(name, dtype_named(type), shape); })
      .def("output", [](const Graph& self, const std::string& name,
                        const Value& value) { self.output(name, value); })
      .def("constant", [](const Graph& self, const Constant& held) { return self.constant(held); })
      .def("add", add_node)
      .def("call", call_function);
  // A body may gain parameters and results until its node is added, as its index checks need.
  nb::class_<Body>(module, "Body")
      .def(nb::init<const Graph&>())
      .def("parameters",
           [](Body& self, const Values& likes, int64_t dropped_axes) {
             return self.parameters(likes, dropped_axes, Where());
           })
      .def("give", &Body::give);
  module.def("control", add_control);
  module.def("custom_gradient", [](const Graph& rule, const Values& operands, int64_t results) {
    return operands.at(0).graph().add_custom("samewise.custom_gradient", 1, rule, operands,
                                             {{"results", results}});
  });
  module.def("grad",
             [](const Value& output, const Values& inputs) { return grad(output, inputs); });

  nb::class_<Program>(module, "Program")
      .def("__init__", compile)
      .def("run", run_program)
      .def("places", describe_places);
}

}  // namespace samewise::python
