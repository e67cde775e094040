// The calls that build a graph: nodes, bodies, functions and gradients.
#include <algorithm>
#include <deque>

#include "targets/api.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

// Gradients double the nodes of a graph, and nested bodies multiply them.
constexpr int deepest_body = 3;
constexpr uint64_t most_differentiated_nodes = 100;

OwnedAttribute integer_setting(const char* name, int64_t value) {
  return {{.name = name, .kind = SW_ATTRIBUTE_INT, .int_value = value}};
}

const sw_attribute* exposed_setting(const OwnedAttribute& setting, Caller& caller) {
  sw_attribute a = setting.fields;
  if (caller.is_faulty()) a.kind = caller.choices.below(7);
  a.name = caller.is_faulty() ? caller.choices.of<const char*>({nullptr, "", "axis"}) : a.name;
  a.count = a.kind == SW_ATTRIBUTE_FLOATS ? setting.floats.size() : setting.ints.size();
  a.ints = caller.or_null(setting.ints.data());
  a.floats = setting.floats.data();
  return caller.sized(a);
}

// Any argument but a value. `ints` holds its list.
sw_argument plain_argument(const sw_parameter_info& parameter, Sizes& ints, Caller& caller) {
  static constexpr double reals[] = {2, 0.5, 1};
  Choices& choices = caller.choices;
  const auto number = [&] {
    return choices.one_in(32) ? choices.wild_integer() : choices.of<int64_t>({1, 0, -1, 2, 3, -2});
  };
  ints.resize(choices.below(std::size(reals) + 1));
  std::ranges::generate(ints, number);
  sw_argument a{.kind = parameter.kind,
                .count = static_cast<uint32_t>(ints.size()),
                .int_value = number(),
                .float_value = choices.one_in(8) ? choices.wild_real() : 0.5,
                .string = choices.of({"", "?", "..., ::-1", "0, None, ?", "?, 1:, ?", "[, 1:2:3:4",
                                      "ii", "...i,...i", "ij,jk->ki", "->->", "NCW"}),
                .ints = caller.or_null(ints.data()),
                .floats = reals};
  if (parameter.choice_count > 0 && !caller.is_faulty()) {
    a.int_value = parameter.choices[choices.below(parameter.choice_count)]->value;
  }
  if (a.kind == SW_ARGUMENT_TYPE) a.int_value = caller.some_dtype();
  const bool is_list = a.kind == SW_ARGUMENT_INTS || a.kind == SW_ARGUMENT_PAIRS;
  if (a.kind == SW_ARGUMENT_TYPE || (is_list && choices.one_in(2))) a.kind = SW_ARGUMENT_INT;
  if (a.kind == SW_ARGUMENT_VALUE) a.kind = choices.of({SW_ARGUMENT_INT, SW_ARGUMENT_FLOAT});
  if ((parameter.flags & SW_PARAMETER_OPTIONAL) != 0 && choices.one_in(2))
    a.kind = SW_ARGUMENT_NONE;
  if (caller.is_faulty()) a.kind = choices.below(12);
  return a;
}

template <class List>
void spoil_list(List& list, Caller& caller) {
  if (list.empty() || !caller.is_faulty()) return;
  caller.choices.one_in(2) ? list.pop_back() : list.push_back(caller.choices.among(list));
}

}  // namespace

GraphBuilder::GraphBuilder(Caller& caller, int depth)
    : caller_(caller), choices_(caller.choices), depth_(depth) {
  Caller::ok(sw_graph_create(&graph_));
  caller_.own(graph_, sw_graph_release);
}

const sw_value* GraphBuilder::recent_value() {
  if (values_.empty()) return nullptr;
  return choices_.one_in(2) ? choices_.among(values_) : values_.back();
}

const sw_value* GraphBuilder::add_input(const ValueType& form, bool is_traced) {
  const sw_value* value = nullptr;
  sw_graph* graph = caller_.or_null(graph_);
  const int64_t* shape = caller_.or_null(form.shape.data());
  const uint32_t rank = form.shape.size();
  const sw_value** out = caller_.or_null(&value);
  if (Caller::ok(is_traced ? sw_graph_add_body_input(graph, form.dtype, shape, rank, out)
                           : sw_graph_add_input(graph, nullptr, form.dtype, shape, rank, out))) {
    values_.push_back(value);
  }
  return value;
}

const sw_value* GraphBuilder::operand(const ValueType& form) {
  if (caller_.is_faulty()) {
    return choices_.one_in(2) ? recent_value() : GraphBuilder(caller_).add_input(form);
  }
  const size_t way = choices_.below(8);
  for (auto old = values_.rbegin(); old != values_.rend() && way < 5; ++old) {
    if (ValueType::of(**old) == form && !choices_.one_in(3)) return *old;
  }
  if (!has_all_inputs_ && way % 2 == 0) return add_input(form);
  const sw_value* value = nullptr;
  if (Caller::ok(sw_graph_add_constant(caller_.or_null(graph_), caller_.some_constant(form),
                                       caller_.or_null(&value)))) {
    values_.push_back(value);
  }
  return value;
}

ValueList GraphBuilder::fill_body(Body& body) {
  ++depth_;
  for (size_t count = choices_.below(4); count > 0; --count) add_something();
  --depth_;
  ValueList results;
  for (const ValueType& form : body.outputs) results.push_back(operand(form));
  if (body.is_open && !values_.empty()) {
    body.outputs.push_back(ValueType::of(*results.emplace_back(values_.back())));
  }
  return results;
}

void GraphBuilder::add_node(const NodeArguments& plan, std::vector<Body> bodies) {
  const bool is_traced = !bodies.empty() && plan.op != SW_OP_CUSTOM && choices_.one_in(2);
  std::vector<const sw_graph*> graphs;
  std::vector<const sw_trace*> traces;
  std::deque<ValueList> ports;
  for (size_t i = 0; i < bodies.size(); ++i) {
    if (plan.op == SW_OP_COND && i == 1) bodies[1].outputs = bodies[0].outputs;
    if (!is_traced) {
      GraphBuilder inner(caller_, depth_);
      for (const ValueType& form : bodies[i].inputs) inner.add_input(form);
      inner.has_all_inputs_ = true;
      for (const sw_value* result : inner.fill_body(bodies[i])) {
        Caller::ok(sw_graph_add_output(inner.graph_, "", result));
      }
      graphs.push_back(caller_.is_faulty() ? choices_.of<sw_graph*>({graph_, nullptr})
                                           : inner.graph_);
      continue;
    }
    const size_t outer_values = values_.size();
    const uint64_t first =
        caller_.is_faulty() ? choices_.wild_integer() : sw_graph_describe(graph_)->node_count;
    ValueList& in = ports.emplace_back();
    for (const ValueType& form : bodies[i].inputs) in.push_back(add_input(form, true));
    spoil_list(in, caller_);
    const ValueList& out = ports.emplace_back(fill_body(bodies[i]));
    traces.push_back(
        caller_.sized(sw_trace{0, first, in.data(), in.size(), out.data(), out.size()}));
    // Otherwise later nodes use what belongs to the body.
    if (!choices_.one_in(16)) values_.resize(outer_values);
  }

  ValueList operands = plan.operands;
  std::vector<const sw_attribute*> attributes;
  for (const OwnedAttribute& setting : plan.settings)
    attributes.push_back(exposed_setting(setting, caller_));
  spoil_list(operands, caller_);
  spoil_list(attributes, caller_);
  spoil_list(graphs, caller_);
  spoil_list(traces, caller_);
  const sw_node_args* args = caller_.sized(sw_node_args{
      .op = caller_.is_faulty() ? static_cast<sw_op>(choices_.below(2100)) : plan.op,
      .name = caller_.or_null("node"),
      .inputs = caller_.or_null(operands.data()),
      .input_count = operands.size(),
      .attributes = caller_.or_null(attributes.data()),
      .attribute_count = attributes.size(),
      .custom_name = caller_.is_faulty() ? choices_.of<const char*>({nullptr, "", "a."}) : "my.op",
      .bodies = caller_.or_null(graphs.data()),
      .body_count = graphs.size()});
  const uint64_t before = sw_graph_describe(graph_)->node_count;
  sw_graph* graph = caller_.or_null(graph_);
  const sw_node* node = nullptr;
  const sw_node** out = caller_.or_null(&node);
  if (!Caller::ok(is_traced ? sw_graph_add_traced(graph, args, traces.data(), traces.size(), out)
                            : sw_graph_add_node(graph, args, out))) {
    return expect(node == nullptr && sw_graph_describe(graph_)->node_count == before,
                  "a refused node changed the graph");
  }
  values_.insert(values_.end(), node->outputs, node->outputs + node->output_count);
  sw_node_accuracy(node);
  sw_graph_describe(sw_node_body(node, choices_.below(3)));
  if (choices_.one_in(4)) inspect(*node);
}

void GraphBuilder::inspect(const sw_node& node) {
  sw_graph* pieces = nullptr;
  if (Caller::ok(sw_node_decompose(caller_.or_null(&node), caller_.or_null(&pieces)))) {
    caller_.own(pieces, sw_graph_release);
  }
  Sizes axes(node.input_count);
  for (int64_t& axis : axes) axis = choices_.between(-1, 2);
  Sizes results(node.output_count);
  sw_axis_flow flow = 0;
  Caller::ok(sw_node_follow_axis(&node, choices_.between(0, 3), caller_.or_null(axes.data()),
                                 caller_.or_null(results.data()), caller_.or_null(&flow)));
}

void GraphBuilder::split_batch() {
  const sw_graph_info& info = *sw_graph_describe(graph_);
  const uint64_t before = info.node_count;
  const sw_value* result = recent_value();
  const sw_value* split = nullptr;
  if (before > most_differentiated_nodes) return;
  if (!Caller::ok(sw_graph_split_batch(caller_.or_null(graph_), caller_.or_null(info.inputs),
                                       info.input_count, caller_.or_null(&result), 1,
                                       choices_.between(0, 3), caller_.or_null(&split)))) {
    return expect(sw_graph_describe(graph_)->node_count == before, "a refused split left nodes");
  }
  expect(ValueType::of(*split) == ValueType::of(*result), "a split result is unlike the whole one");
  values_.push_back(split);
}

void GraphBuilder::add_node_with_bodies() {
  NodeArguments plan{choices_.of<sw_op>({SW_OP_SCAN, SW_OP_COND, SW_OP_WHILE, SW_OP_CUSTOM})};
  std::vector<ValueType> forms;
  for (size_t count = 1 + choices_.below(3); count > 0; --count) {
    const sw_value* value = choices_.one_in(3) ? nullptr : recent_value();
    forms.push_back(value != nullptr ? ValueType::of(*value)
                                     : ValueType{caller_.some_dtype(), caller_.some_shape()});
  }
  const int64_t carried = choices_.between(plan.op == SW_OP_WHILE ? 1 : 0, std::ssize(forms));
  const Body step{forms, {forms.begin(), forms.begin() + carried}, plan.op != SW_OP_WHILE};
  std::vector<Body> bodies = {step};
  if (plan.op == SW_OP_COND) {
    bodies.push_back({forms});
    forms.insert(forms.begin(), {SW_BOOL});
  } else if (plan.op == SW_OP_WHILE) {
    bodies.insert(bodies.begin(), {forms, {{SW_BOOL}}});
    plan.settings = {integer_setting("carried", carried)};
  } else if (plan.op == SW_OP_SCAN) {
    const int64_t sequences = choices_.between(0, std::ssize(forms) - carried);
    const int64_t length = caller_.some_size();
    for (ValueType& rows : std::span(forms).subspan(carried, sequences)) {
      rows.shape.insert(rows.shape.begin(), length);
    }
    plan.settings = {integer_setting("carried", carried), integer_setting("sequences", sequences),
                     integer_setting("length", length),
                     integer_setting("reverse", choices_.between(0, 1))};
  }
  if (!plan.settings.empty() && choices_.one_in(32)) {
    choices_.among(plan.settings).fields.int_value = choices_.wild_integer();
  }
  for (const ValueType& form : forms) plan.operands.push_back(operand(form));
  add_node(plan, std::move(bodies));
}

void GraphBuilder::add_gradients() {
  const uint64_t before = sw_graph_describe(graph_)->node_count;
  ValueList floats = values_;
  std::erase_if(floats, [&](const sw_value* value) {
    return value->dtype != SW_BF16 && sw_dtype_code(value->dtype) != sw_dtype_code(SW_F32) &&
           !caller_.is_faulty();
  });
  if (floats.empty() || before > most_differentiated_nodes) return;
  ValueList outputs = {floats.back()};
  if (choices_.one_in(4)) outputs.push_back(choices_.among(floats));
  ValueList seeds;
  for (const sw_value* y : outputs)
    seeds.push_back(choices_.one_in(4) ? operand(ValueType::of(*y)) : nullptr);
  std::erase_if(floats, [&](const sw_value*) { return choices_.one_in(2); });
  floats.resize(std::min<size_t>(floats.size(), 6));
  ValueList results(floats.size());
  const sw_gradient_args args{0,
                              caller_.or_null(outputs.data()),
                              caller_.or_null(seeds.data()),
                              outputs.size(),
                              caller_.or_null(floats.data()),
                              floats.size()};
  const uint64_t nodes = sw_graph_describe(graph_)->node_count;
  if (!Caller::ok(sw_graph_add_gradients(caller_.or_null(graph_), caller_.sized(args),
                                         caller_.or_null(results.data())))) {
    return expect(sw_graph_describe(graph_)->node_count == nodes, "refused gradients left nodes");
  }
  for (size_t i = 0; i < results.size() && results[i] != nullptr; ++i) {
    expect(ValueType::of(*results[i]) == ValueType::of(*floats[i]),
           "a gradient is unlike its value");
    values_.push_back(results[i]);
    if (depth_ == 0) Caller::ok(sw_graph_add_output(graph_, "gradient", results[i]));
  }
}

void GraphBuilder::call_function() {
  size_t function_count = 0;
  while (sw_function_at(function_count) != nullptr) ++function_count;
  const sw_function_info& function = *sw_function_at(choices_.below(function_count));
  const ValueType form{caller_.some_dtype(), caller_.some_shape()};
  std::deque<Sizes> lists;
  std::vector<const sw_argument*> arguments;
  for (const auto* parameter : std::span(function.parameters, function.parameter_count)) {
    const bool is_list = (parameter->flags & SW_PARAMETER_LIST) != 0;
    const bool is_own = (parameter->flags & SW_PARAMETER_OWN_TYPE) != 0;
    for (size_t count = is_list ? choices_.below(3) : 1; count > 0; --count) {
      sw_argument a = plain_argument(*parameter, lists.emplace_back(), caller_);
      if (parameter->kind == SW_ARGUMENT_VALUE && !choices_.one_in(4)) {
        const sw_dtype dtype = is_own ? choices_.of<sw_dtype>({SW_I64, SW_BOOL}) : form.dtype;
        a = {.kind = SW_ARGUMENT_VALUE,
             .value = choices_.one_in(4) ? recent_value() : operand({dtype, form.shape})};
      }
      arguments.push_back(caller_.sized(a));
    }
  }
  spoil_list(arguments, caller_);
  const sw_call_args args{
      .function = caller_.or_null(function.name),
      .arguments = caller_.or_null(arguments.data()),
      .argument_count = arguments.size(),
      .require_range = [](void*, const sw_value* indices, int64_t, int64_t, const char*) {
        expect(indices->dtype == SW_I64, "indices to check are not i64");
      }};
  const uint64_t before = sw_graph_describe(graph_)->node_count;
  const sw_value* const* results = nullptr;
  uint64_t count = 0;
  if (!Caller::ok(sw_graph_call(caller_.or_null(graph_), caller_.sized(args),
                                caller_.or_null(&results), caller_.or_null(&count)))) {
    return expect(sw_graph_describe(graph_)->node_count == before, "a refused call left nodes");
  }
  values_.insert(values_.end(), results, results + count);
}

void GraphBuilder::add_output() {
  Caller::ok(sw_graph_add_output(caller_.or_null(graph_), nullptr, recent_value()));
}

void GraphBuilder::add_something() {
  static const size_t op_count = [] {
    size_t count = 0;
    while (sw_op_at(count) != nullptr) ++count;
    return count;
  }();
  const size_t way = choices_.below(16);
  if (way >= 14) return add_gradients();
  if (way >= 12 && depth_ < deepest_body) return add_node_with_bodies();
  if (way == 11 && depth_ == 0) return choices_.one_in(4) ? split_batch() : add_output();
  if (way == 9 || way == 10) return call_function();
  if (caller_.is_faulty()) Caller::ok(sw_graph_prefer_device(graph_, choices_.wild_integer()));
  const sw_op_info* op = sw_op_at(choices_.below(op_count));
  // The others have more that can go wrong.
  if ((op->traits & SW_TRAIT_ELEMENTWISE) != 0) op = sw_op_at(choices_.below(op_count));
  add_node(plan_node(*op));
}

}  // namespace samewise::fuzz
