// Data parallelism, as a rewrite of a graph.
#pragma once

#include <samewise/cpp/batch_plan.hpp>
#include <samewise/cpp/math.hpp>
#include <samewise/cpp/node_copy.hpp>

namespace samewise {

// Nodes that are added from now on, and their gradients, are offered first to the device at this
// index of CompileOptions::devices.
inline void prefer_device(const Graph& graph, uint64_t index) {
  check(sw_graph_prefer_device(graph.get(), index));
}

namespace detail::batch {

// The samples that one device gets.
struct Part {
  int64_t start, count, batch;

  // Along an axis that has `size` elements for the whole batch.
  int64_t start_in(int64_t size) const { return size / batch * start; }
  int64_t count_in(int64_t size) const { return size / batch * count; }
  double share() const { return static_cast<double>(count) / static_cast<double>(batch); }
};

// Adds a node like `node`, which may be of another graph.
inline Values add_like(const Graph& graph, const sw_node& node, const Values& operands,
                       const Attributes& attributes, const Graph* body = nullptr) {
  if (body == nullptr && sw_node_body(&node, 0) == nullptr) {
    return graph.add(node.op, operands, attributes);
  }
  std::vector<const sw_value*> inputs;
  for (const Value& operand : operands) inputs.push_back(operand.get());
  const sw_node& added = add_copy(graph, node, inputs, body);
  Values results;
  for (uint64_t i = 0; i < added.output_count; ++i) results.emplace_back(graph, added.outputs[i]);
  return results;
}

// Adds the live nodes of a graph to `target`: once for each part if they have a rule, else once.
// With one part it writes that part's body of a loop, which goes where the loop does.
class Writer {
 public:
  Writer(Graph target, const Plan& plan, std::vector<Part> parts)
      : target_(std::move(target)),
        plan_(plan),
        parts_(std::move(parts)),
        wholes_(plan.axes.size()),
        pieces_(plan.axes.size()) {}

  void give_whole(const sw_value& value, const Value& given) { wholes_[value.id] = given; }

  void write(const std::vector<const sw_node*>& nodes) {
    for (size_t n = 0; n < nodes.size(); ++n) {
      if (!plan_.is_live[n]) continue;
      target_.name_nodes(nodes[n]->name);
      if (!plan_.rules[n]) {
        write_whole(*nodes[n]);
      } else if (nodes[n]->op == SW_OP_BATCH_NORM && plan_.rules[n]->combines) {
        write_batch_norm(*nodes[n], plan_.rules[n]->operands[0]);
      } else {
        write_parts(*nodes[n], *plan_.rules[n]);
      }
    }
    target_.name_nodes("");
    prefer(0);
  }

  const Value& whole_of(const sw_value& value) {
    Value& known = wholes_[value.id];
    if (known) return known;
    if (value.constant != nullptr) return known = target_.constant(Constant(value));
    if (pieces_[value.id].empty()) {
      throw Error(SW_INVALID_ARGUMENT, "a value from inside a loop's body is used outside it");
    }
    prefer(0);
    return known = concat(pieces_[value.id], plan_.axes[value.id]);
  }

 private:
  void prefer(size_t part) const {
    if (parts_.size() > 1) prefer_device(target_, part);
  }

  Value piece_of(const sw_value& value, int64_t axis, size_t part) {
    if (axis == whole) return whole_of(value);
    if (plan_.axes[value.id] == axis && !pieces_[value.id].empty()) return pieces_[value.id][part];
    const int64_t size = value.shape[axis];
    return slice(whole_of(value), axis, parts_[part].start_in(size), parts_[part].count_in(size));
  }

  void write_whole(const sw_node& node) {
    Values operands;
    for (size_t i = 0; i < node.input_count; ++i) operands.push_back(whole_of(*node.inputs[i]));
    prefer(0);
    const Values results = add_like(target_, node, operands, attributes_of(node));
    for (size_t i = 0; i < results.size(); ++i) wholes_[node.outputs[i]->id] = results[i];
  }

  static Attributes attributes_for(const sw_node& node, const Rule& rule, const Part& part) {
    Attributes attributes = attributes_of(node);
    const sw_value& y = *node.outputs[0];
    const int64_t axis = rule.results[0];
    if (axis == whole) return attributes;
    for (auto& [name, value] : attributes) {
      if (name == "shape" || name == "sizes")
        std::get<Ints>(value)[axis] = part.count_in(y.shape[axis]);
      if (name == "offset") std::get<int64_t>(value) += part.start_in(element_count(shape_of(y)));
    }
    return attributes;
  }

  static Graph body_for(const sw_node& node, const Rule& rule, const Part& part) {
    const sw_graph_info& source = *sw_graph_describe(sw_node_body(&node, 0));
    const Plan& plan = *rule.body;
    Graph body;
    Writer writer(body, plan, {part});
    for (size_t i = 0; i < source.input_count; ++i) {
      const sw_value& x = *source.inputs[i];
      const int64_t axis = plan.axes[x.id];
      Shape shape = shape_of(x);
      if (axis != whole) shape[axis] = part.count_in(shape[axis]);
      const Value input = body.input(source.input_names[i], x.dtype, shape);
      if (axis == whole) writer.wholes_[x.id] = input;
      if (axis != whole) writer.pieces_[x.id] = {input};
    }
    writer.write({source.nodes, source.nodes + source.node_count});
    const auto carried = static_cast<size_t>(integer(node, "carried"));
    for (size_t i = 0; i < source.output_count; ++i) {
      const sw_value& y = *source.outputs[i];
      body.output("", writer.piece_of(y, i < carried ? rule.results[i] : plan.axes[y.id], 0));
    }
    return body;
  }

  void write_parts(const sw_node& node, const Rule& rule) {
    std::vector<Values> results(node.output_count);
    for (size_t part = 0; part < parts_.size(); ++part) {
      Values operands;
      for (size_t i = 0; i < node.input_count; ++i) {
        operands.push_back(piece_of(*node.inputs[i], rule.operands[i], part));
      }
      prefer(part);
      const auto body =
          rule.body ? std::optional(body_for(node, rule, parts_[part])) : std::nullopt;
      const Values made =
          add_like(target_, node, operands, attributes_for(node, rule, parts_[part]),
                   body ? &*body : nullptr);
      for (size_t i = 0; i < made.size(); ++i) results[i].push_back(made[i]);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const uint64_t id = node.outputs[i]->id;
      if (rule.results[i] != whole) {
        pieces_[id] = results[i];
      } else {
        wholes_[id] = rule.combines ? combined(results[i], node.op == SW_OP_MEAN) : results[i][0];
      }
    }
  }

  // The sum of the parts' sums, or the mean of their means.
  Value combined(const Values& partials, bool as_means) const {
    prefer(0);
    Value total;
    for (size_t part = 0; part < partials.size(); ++part) {
      const Value term = as_means ? partials[part] * parts_[part].share() : partials[part];
      total = total ? total + term : term;
    }
    return total;
  }

  // The statistics are those of the whole batch. Only vectors of one number for each channel pass
  // between devices, and the gradient follows the same paths back.
  void write_batch_norm(const sw_node& node, int64_t axis) {
    const sw_value& x = *node.inputs[0];
    const auto channel = std::string_view(sw_node_attribute(&node, "layout")->string).find('C');
    const sw_dtype wide = x.dtype == SW_F64 ? SW_F64 : SW_F32;
    Ints others(x.rank);
    std::iota(others.begin(), others.end(), 0);
    std::erase(others, channel);
    Shape along(x.rank, 1);
    along[channel] = x.shape[channel];
    Values values(parts_.size());
    const auto each = [&](const std::function<Value(const Value&)>& work) {
      Values results;
      for (size_t part = 0; part < parts_.size(); ++part) {
        prefer(part);
        results.push_back(work(values[part]));
      }
      return results;
    };
    for (size_t part = 0; part < parts_.size(); ++part) values[part] = piece_of(x, axis, part);
    values = each([&](const Value& v) { return cast(v, wide); });
    const Value centre = combined(each([&](const Value& v) { return mean(v, others); }), true);
    values = each([&](const Value& v) { return v - reshape(centre, along); });
    const Value variance =
        combined(each([&](const Value& v) { return mean(v * v, others); }), true);
    const Value factor = cast(whole_of(*node.inputs[1]), wide) /
                         sqrt(variance + sw_node_attribute(&node, "epsilon")->float_value);
    const Value bias = cast(whole_of(*node.inputs[2]), wide);
    wholes_[node.outputs[1]->id] = cast(centre, node.outputs[1]->dtype);
    wholes_[node.outputs[2]->id] = cast(variance, node.outputs[2]->dtype);
    pieces_[node.outputs[0]->id] = each([&](const Value& v) {
      return cast(v * reshape(factor, along) + reshape(bias, along), x.dtype);
    });
  }

  Graph target_;
  const Plan& plan_;
  std::vector<Part> parts_;
  Values wholes_;
  std::vector<Values> pieces_;
};

}  // namespace detail::batch

// Gives values that equal `results`, but for the order of sums, and whose work is shared by the
// first `ways` devices. Differentiate those, and the gradients are summed over the devices.
//
// The batch is the first axis of inputs[0], and of each other input that has its size there. Parts
// differ by at most one sample. A node that mixes samples in any other way than a sum, a mean or
// batch norm runs whole, on the first device. `inputs` are inputs of the graph.
inline Values split_batch(const Values& inputs, const Values& results, int64_t ways) {
  namespace batch = detail::batch;
  const int64_t size = inputs.empty() || inputs[0].rank() == 0 ? 0 : inputs[0].shape()[0];
  ways = std::min(ways, size);
  if (ways < 2) return results;
  const Graph& graph = inputs[0].graph();
  std::vector<const sw_value*> ends;
  for (const Value& result : results) {
    if (result.graph().get() != graph.get()) {
      throw Error(SW_INVALID_ARGUMENT, "a result is of another graph than the batch");
    }
    ends.push_back(result.get());
  }
  const std::vector<const sw_value*> ports(graph.info().inputs,
                                           graph.info().inputs + graph.info().input_count);
  Ints axes;
  for (const sw_value* port : ports) {
    const bool is_given = std::ranges::find(inputs, port, &Value::get) != inputs.end();
    axes.push_back(is_given && port->rank > 0 && port->shape[0] == size ? 0 : batch::whole);
  }
  std::vector<batch::Part> parts;
  for (int64_t part = 0, start = 0; part < ways; start += parts[part++].count) {
    parts.push_back({start, size / ways + (part < size % ways ? 1 : 0), size});
  }
  const batch::Plan plan = batch::plan_for(graph.info(), ends, axes, size);
  batch::Writer writer(graph, plan, parts);
  for (const sw_value* port : ports) writer.give_whole(*port, {graph, port});
  writer.write({graph.nodes().begin(), graph.nodes().end()});
  Values split;
  for (const sw_value* end : ends) split.push_back(writer.whole_of(*end));
  return split;
}

}  // namespace samewise
