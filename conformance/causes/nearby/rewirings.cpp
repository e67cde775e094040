// Edits that a careless rewrite makes to a group of nodes, and to the steps that define one op.
#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

// The operand that carries the data: the first that a node made, or else the first that is no
// constant.
size_t main_operand(const Catalogue& c, const NodeFacts& n) {
  const onnx::Names& names = n.node.inputs;
  if (!n.is("Add Mul Sub Div Min Max Sum Where")) return 0;
  const auto first = names.begin() + (n.is("Where") ? 1 : 0);
  auto found = std::find_if(first, names.end(),
                            [&](const auto& name) { return c.maker_of(name) != nullptr; });
  if (found == names.end())
    found =
        std::find_if(first, names.end(), [&](const auto& name) { return !c.is_constant(name); });
  return found != names.end() ? found - names.begin() : 0;
}

// The nodes through which the data comes to this one, the nearest first.
std::vector<const NodeFacts*> chain_before(const Catalogue& c, const NodeFacts& last) {
  std::vector<const NodeFacts*> chain;
  for (const NodeFacts* n = &last; chain.size() < 3 && !n->node.inputs.empty();) {
    n = c.maker_of(n->node.inputs[main_operand(c, *n)]);
    if (n == nullptr || n->node.inputs.empty()) break;
    chain.push_back(n);
  }
  return chain;
}

// `moved` leaves its place, and works on an operand of `other`, or else on its result.
Edit::Apply moving(const Catalogue& c, const NodeFacts& moved, const NodeFacts& other,
                   bool goes_before, std::optional<size_t> operand = {}) {
  return [=, from = moved.index, to = other.index, copy = moved.node, own = main_operand(c, moved),
          theirs = operand.value_or(main_operand(c, other))](Program& p) {
    onnx::Node node = copy;
    p.bypass(from, node.inputs[own]);
    if (theirs >= p.definition().nodes[to].inputs.size()) does_not_apply();
    if (goes_before) {
      node.inputs[own] = p.definition().nodes[to].inputs[theirs];
      node.outputs.clear();
      const std::string made = p.add(std::move(node));
      p.edit(to).inputs[theirs] = made;
    } else {
      node.outputs = {p.definition().nodes[to].outputs[0]};
      node.inputs[own] = p.detach_result(to, 0);
      p.add(std::move(node));
    }
  };
}

void offer_other_orders(Catalogue& c, const NodeFacts& n) {
  const std::vector<const NodeFacts*> chain = chain_before(c, n);
  if (!chain.empty() && chain[0]->node.op_type == n.node.op_type) {
    c.offer(Stage::plain, "nodes-reordered/merged", {n.node.op_type}, moving(c, n, *chain[0], true))
        .simplicity = Simplicity::node_dropped;
  }
  for (const NodeFacts* earlier : chain) {
    c.offer(Stage::misread, "nodes-reordered", {n.name, earlier->name},
            moving(c, n, *earlier, true));
    if (earlier->is("Div") && main_operand(c, *earlier) != 0) {
      c.offer(Stage::misread, "nodes-reordered", {n.name, earlier->name},
              moving(c, n, *earlier, true, 0));
    }
    if (earlier == chain[0]) continue;
    c.offer(Stage::misread, "nodes-reordered/after", {earlier->name, n.name},
            moving(c, *earlier, n, false));
  }
  for (const NodeFacts* earlier : chain) {
    const std::optional<size_t> bias = earlier->is("Conv ConvTranspose Gemm")
                                           ? earlier->operand_named(earlier->is("Gemm") ? "C" : "B")
                                           : std::nullopt;
    if (!bias || !earlier->results[0]) continue;
    const int64_t spatial = earlier->results[0].rank() - 2;
    c.offer(Stage::misread, "bias-not-folded/onnx", {c.operand_text(*earlier, *bias), n.name},
            [from = earlier->index, to = n.index, spatial](Program& p) {
              const Tensor added = p.operand(from, 2);
              if (!added) does_not_apply();
              Shape shape = added.shape();
              shape.resize(shape.size() + spatial, 1);
              const std::string name = p.add(tensor_of(added.dtype(), shape, numbers_of(added)));
              p.edit(from).inputs.resize(2);
              const std::string result = p.definition().nodes[to].outputs[0];
              p.add(onnx::Node{"Add", {p.detach_result(to, 0), name}, {result}});
            });
  }
}

void offer_repetition(Catalogue& c, const NodeFacts& n) {
  if (n.node.inputs.empty() || n.node.outputs.size() != 1) return;
  c.offer(Stage::far, "applied-twice", {n.name},
          [at = n.index, copy = n.node, own = main_operand(c, n)](Program& p) {
            onnx::Node again = copy;
            again.inputs[own] = p.detach_result(at, 0);
            p.add(std::move(again));
          });
}

// Two nodes that a rewrite may take for equal, since it compares too little of them.
void offer_confusion(Catalogue& c, const NodeFacts& kept, const NodeFacts& lost) {
  const bool is_same_op = kept.node.op_type == lost.node.op_type;
  const std::string_view quantisers = "QuantizeLinear DequantizeLinear";
  if (&kept == &lost || !(is_same_op || (kept.is(quantisers) && lost.is(quantisers)))) return;
  std::vector<size_t> parameters;
  for (size_t i = 0; i < std::min(kept.operands.size(), lost.operands.size()); ++i) {
    const bool are_given =
        c.maker_of(kept.node.inputs[i]) == nullptr && c.maker_of(lost.node.inputs[i]) == nullptr;
    if (are_given && i != main_operand(c, lost)) parameters.push_back(i);
  }
  const auto taking = [at = lost.index, names = kept.node.inputs](
                          const std::vector<size_t>& operands, Program& p) {
    for (const size_t i : operands) {
      if (i < p.edit(at).inputs.size()) p.edit(at).inputs[i] = names[i];
    }
  };
  const char* what = kept.is(quantisers)  ? "scale and zero point"
                     : parameters.empty() ? "attributes"
                                          : "parameters";
  c.offer(Stage::plain, "nodes-confused", {lost.name, what, kept.name},
          [=, at = lost.index, attributes = kept.node.attributes](Program& p) {
            taking(parameters, p);
            if (is_same_op) p.edit(at).attributes = attributes;
          })
      .simplicity = Simplicity::usual;
  if (is_same_op && !parameters.empty()) {
    c.offer(Stage::misread, "nodes-confused", {lost.name, "attributes", kept.name},
            [at = lost.index, attributes = kept.node.attributes](Program& p) {
              p.edit(at).attributes = attributes;
            });
  }
  for (size_t k = 0; k < parameters.size() && parameters.size() > 1; ++k) {
    c.offer(Stage::misread, "nodes-confused",
            {lost.name, "`" + lost.role(parameters[k]) + "`", kept.name},
            [taking, i = parameters[k]](Program& p) { taking({i}, p); });
  }
}

// A fusion that overlooks a second reader gives it the fused value. One that matches too loosely
// takes a tensor for another.
void offer_other_sources(Catalogue& c) {
  const onnx::Definition& definition = c.program.definition();
  onnx::Names tensors = list_of(definition.inputs, &onnx::Port::name);
  for (const NodeFacts& n : c.nodes) std::ranges::copy(n.node.outputs, std::back_inserter(tensors));
  for (const std::string& other : tensors) {
    const Tensor value = c.program.value(other);
    const NodeFacts* maker = c.maker_of(other);
    std::vector<const NodeFacts*> fused =
        maker != nullptr ? chain_before(c, *maker) : std::vector<const NodeFacts*>();
    fused.push_back(maker);
    const auto is_fused_from = [&](const std::string& tensor) {
      return std::ranges::any_of(fused, [&](const NodeFacts* n) {
        return n != nullptr && std::ranges::count(n->node.inputs, tensor) != 0;
      });
    };
    const auto offer = [&](const std::string& reader, const std::string& tensor,
                           Edit::Apply apply) {
      const Tensor own = c.program.value(tensor);
      if (!value || !own || tensor == other || !have_same_type_and_shape(own, value)) return;
      const bool is_overwritten = is_fused_from(tensor);
      c.offer(is_overwritten ? Stage::plain : Stage::far,
              is_overwritten ? "live-value-overwritten/onnx" : "wrong-source",
              {reader, c.tensor_text(other), c.tensor_text(tensor)}, std::move(apply))
          .simplicity = Simplicity::usual;
    };
    for (const NodeFacts& n : c.nodes) {
      for (size_t i = 0; i < n.operands.size() && std::ranges::count(fused, &n) == 0; ++i) {
        if (c.is_constant(n.node.inputs[i])) continue;
        offer(n.name, n.node.inputs[i], [at = n.index, i, other](Program& p) {
          if (i < p.edit(at).inputs.size()) p.edit(at).inputs[i] = other;
        });
      }
    }
    for (size_t k = 0; k < definition.outputs.size() && definition.outputs.size() > 1; ++k) {
      offer("an output", definition.outputs[k].name, [k, other](Program& p) {
        const std::string copy = p.add(onnx::Node{"Identity", {other}});
        p.edit().outputs[k].name = copy;
      });
    }
  }
}

// An exporter widens a norm's input on purpose.
void offer_narrow_group(Catalogue& c) {
  const auto widens = [](const NodeFacts& n) {
    return n.is("Cast") && n.has(0) && n.operands[0].dtype() == SW_F16 && n.integer("to", 0) == 1;
  };
  if (std::ranges::none_of(c.nodes, widens)) return;
  std::vector<std::pair<size_t, size_t>> sources;
  std::vector<size_t> casts;
  for (const NodeFacts& n : c.nodes) {
    if (widens(n)) casts.push_back(n.index);
    for (size_t i = 0; i < n.operands.size(); ++i) {
      if (n.has(i) && n.operands[i].dtype() == SW_F32 && c.maker_of(n.node.inputs[i]) == nullptr)
        sources.emplace_back(n.index, i);
    }
  }
  c.offer(Stage::misread, "narrowed-to-f16/group", {}, [sources, casts](Program& p) {
     for (const auto& [at, i] : sources)
       p.change_operand(at, i, [](const Tensor& t) { return converted(t, SW_F16); });
     for (const size_t at : casts) p.edit(at).attributes["to"] = onnx::element_type_of(SW_F16);
   }).may_give_constant = true;
}

// The program with the node's defining function in its place.
std::optional<Program> written_out(const Catalogue& c, const NodeFacts& n) {
  std::vector<onnx::Port> ports;
  for (const Tensor& t : n.operands)
    ports.push_back(t ? onnx::Port::fixed("", t.dtype(), t.shape()) : onnx::Port());
  const onnx::Definition& whole = c.program.definition();
  const std::optional<onnx::Definition> body = onnx::defining_function(n.node, whole.opset, ports);
  if (!body) return std::nullopt;
  Program p = c.program;
  p.edit().opset = body->opset;
  p.edit().nodes.erase(p.edit().nodes.begin() + n.index);
  for (size_t i = 0; i < n.operands.size(); ++i) {
    if (n.has(i)) p.add(onnx::Node{"Identity", {n.node.inputs[i]}, {body->inputs.at(i).name}});
  }
  for (const onnx::Node& step : body->nodes) p.add(step);
  p.edit().weights.insert(body->weights.begin(), body->weights.end());
  auto result = body->outputs.begin();
  for (const std::string& name : n.node.outputs) {
    if (!name.empty()) p.add(onnx::Node{"Identity", {(result++)->name}, {name}});
  }
  return p.on(p.inputs());
}

}  // namespace

void offer_rewirings(Catalogue& c) {
  if (!c.is_group()) return;
  for (const NodeFacts& n : c.nodes) {
    offer_other_orders(c, n);
    offer_repetition(c, n);
    for (const NodeFacts& other : c.nodes) offer_confusion(c, other, n);
  }
  offer_other_sources(c);
  offer_narrow_group(c);
}

Edits step_edits_of(const Program& program) {
  Catalogue c(program);
  if_valid([&] {
    offer_narrowings(c);
    return true;
  });
  if (c.nodes.size() != 1) return std::move(c.edits);
  const std::optional<Program> whole = if_valid([&] { return written_out(c, c.nodes[0]); });
  if (!whole) return std::move(c.edits);
  const Catalogue steps(*whole);
  const auto is_arithmetic = [](const NodeFacts& n) {
    return n.is(
               "Add Sub Mul Div Sqrt Exp Log Tanh Abs Neg Reciprocal Softplus Softmax LogSoftmax "
               "Max Min") &&
           n.results[0] && is_float(n.results[0].dtype());
  };
  const auto offer = [&](const std::string& how, Edit::Apply apply) {
    c.offer(Stage::far, "step-changed", {how},
            [definition = whole->definition(), apply = std::move(apply)](Program& p) {
              p.edit() = definition;
              apply(p);
            });
  };
  for (const NodeFacts& n : steps.nodes) {
    if (!is_arithmetic(n)) continue;
    const std::string operand = n.node.inputs[main_operand(steps, n)];
    offer("leaves out " + n.name, [at = n.index, operand](Program& p) { p.bypass(at, operand); });
    for (const NodeFacts* earlier : chain_before(steps, n)) {
      if (!is_arithmetic(*earlier)) continue;
      offer(fmt::format("applies {} before {}", n.name, earlier->name),
            moving(steps, n, *earlier, true));
      // Its Div, Tanh and Mul mean nothing to a user.
      if (c.nodes[0].is("Attention") && n.is("Add") && earlier->is("Div"))
        c.edits.back().cause = "step-changed/softcap";
    }
  }
  return std::move(c.edits);
}

}  // namespace samewise::conformance::nearby
