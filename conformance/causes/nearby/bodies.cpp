// Edits inside the bodies of Loop, Scan and If.
#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

constexpr size_t most_edited_body_nodes = 12;

struct Body {
  Catalogue& c;
  const NodeFacts& n;
  std::string attribute;
  const onnx::Definition& definition;

  Edit& offer(Stage stage, const char* cause, const std::string& how,
              const std::function<void(onnx::Definition&)>& change) const {
    auto changed = std::make_shared<onnx::Definition>(definition);
    change(*changed);
    return c.offer(stage, cause, {how, n.owner + "`" + attribute + "`"},
                   [at = n.index, name = attribute, changed](Program& p) {
                     p.edit(at).attributes[name] = changed;
                   });
  }
};

// The tensor of which this one is a copy.
std::string original_of(const onnx::Definition& body, std::string name) {
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (node->op_type == "Identity" && node->outputs[0] == name) name = node->inputs[0];
  }
  return name;
}

void give_as_output(onnx::Definition& body, size_t output, const std::string& tensor) {
  const std::string name = fmt::format("output {} instead", output);
  body.nodes.push_back({"Identity", {tensor}, {name}});
  body.outputs.at(output) = {name};
}

void offer_trip_counts(const Body& b) {
  b.offer(Stage::plain, "loop-misrun",
          "ignores the condition that the body gives, and runs for the whole trip count",
          [](onnx::Definition& d) {
            d.weights["always"] = onnx::Weight::of(tensor_of(SW_BOOL, {}, {1}));
            d.outputs.at(0) = {"always"};
          });
  b.offer(Stage::plain, "loop-misrun", "counts the iterations from 1", [](onnx::Definition& d) {
    d.weights["one step"] = onnx::Weight::of(tensor_of(SW_I64, {}, {1}));
    d.nodes.push_back(
        {"Add", {"from zero", "one step"}, {std::exchange(d.inputs.at(0).name, "from zero")}});
  });
  b.offer(Stage::plain, "loop-misrun", "leaves the iteration number at 0", [](onnx::Definition& d) {
    d.weights[std::exchange(d.inputs.at(0).name, "unread")] =
        onnx::Weight::of(tensor_of(SW_I64, {}, {0}));
  });
}

void offer_carried_values(const Body& b) {
  const onnx::Definition& body = b.definition;
  const bool is_loop = b.n.is("Loop");
  const size_t first_in = is_loop ? 2 : 0;
  const size_t first_out = is_loop ? 1 : 0;
  const size_t carried = body.inputs.size() - first_in - b.n.integer("num_scan_inputs", 0);
  if (first_out + carried > body.outputs.size()) return;
  const auto before = [&](size_t i) { return body.inputs[first_in + i].name; };
  const auto after = [&](size_t i) { return body.outputs[first_out + i].name; };
  // In the outputs from `first` to before `end`, one state of each carried value is the other.
  const auto offer = [&](const char* how, size_t first, size_t end, bool is_late) {
    b.offer(Stage::plain, "loop-misrun", how, [&](onnx::Definition& d) {
      for (size_t k = first; k < end; ++k) {
        for (size_t i = 0; i < carried; ++i) {
          const bool is_updated = k >= first_out + carried || k < first_out || first_out + i < k;
          const std::string from = original_of(body, is_late ? before(i) : after(i));
          if (is_updated && original_of(body, body.outputs[k].name) == from)
            give_as_output(d, k, is_late ? after(i) : before(i));
        }
      }
    });
  };
  const size_t scans = first_out + carried;
  offer("reads a carried value for a scan output after it is updated, so that is one trip ahead",
        scans, body.outputs.size(), true);
  offer("reads a carried value for a scan output before it is updated, so that is one trip behind",
        scans, body.outputs.size(), false);
  offer("updates the carried values in place, so a later one reads the new value of an earlier one",
        first_out, scans, true);
  for (size_t i = 0; i < carried; ++i) {
    const std::string initial = b.n.node.inputs.at(first_in + i);
    b.offer(Stage::plain, "loop-misrun",
            fmt::format("gives carried value {} its initial value on every trip", i),
            [&](onnx::Definition& d) {
              const std::string name = std::exchange(d.inputs[first_in + i].name, "unread");
              if (name != initial) d.nodes.push_back({"Identity", {initial}, {name}});
            });
    b.offer(Stage::plain, "loop-misrun", fmt::format("never updates carried value {}", i),
            [&](onnx::Definition& d) { give_as_output(d, first_out + i, before(i)); });
  }
}

// A name in a body hides the same name outside it, and is unknown to the other bodies.
void offer_scopes(const Body& b) {
  for (const auto& entry : b.definition.weights) {
    const std::string& name = entry.first;
    if (b.c.program.value(name)) {
      b.offer(Stage::plain, "scope-confused", "the outer tensor of the same name",
              [&](onnx::Definition& d) { d.weights.erase(name); });
    }
    for (const NodeFacts& n : b.c.nodes) {
      for (const auto& attribute : n.node.attributes) {
        const auto* other = std::get_if<onnx::Subgraph>(&attribute.second);
        if (other == nullptr || other->get() == &b.definition || !(*other)->weights.contains(name))
          continue;
        b.offer(Stage::plain, "scope-confused", "another body's tensor of the same name",
                [&](onnx::Definition& d) { d.weights[name] = (*other)->weights.at(name); });
      }
    }
  }
}

void offer_inner_nodes(const Body& b) {
  const std::vector<onnx::Node>& nodes = b.definition.nodes;
  for (size_t i = 0; i < nodes.size() && nodes.size() <= most_edited_body_nodes; ++i) {
    const onnx::Node& node = nodes[i];
    if (node.inputs.empty() || node.op_type == "Identity") continue;
    const auto offer = [&](const std::string& how, const std::function<void(onnx::Node&)>& change) {
      b.offer(Stage::misread, "body-changed", how,
              [&](onnx::Definition& d) { change(d.nodes[i]); });
    };
    offer("drops a " + node.op_type,
          [](onnx::Node& x) { x = {"Identity", {x.inputs[0]}, {x.outputs[0]}}; });
    if (is_among(node.op_type, "Sub Div Pow MatMul Concat Less Greater") &&
        node.inputs.size() > 1) {
      offer("swaps the operands of a " + node.op_type,
            [](onnx::Node& x) { std::swap(x.inputs[0], x.inputs[1]); });
    }
    for (const auto& attribute : node.attributes) {
      offer(fmt::format("ignores the `{}` of a {}", attribute.first, node.op_type),
            [&](onnx::Node& x) { x.attributes.erase(attribute.first); });
    }
  }
}

}  // namespace

void offer_bodies(Catalogue& c) {
  for (const NodeFacts& n : c.nodes) {
    for (const auto& [name, value] : n.node.attributes) {
      const auto* definition = std::get_if<onnx::Subgraph>(&value);
      if (definition == nullptr) continue;
      const Body body{c, n, name, **definition};
      if (n.is("Loop")) offer_trip_counts(body);
      if (n.is("Loop Scan")) offer_carried_values(body);
      offer_scopes(body);
      offer_inner_nodes(body);
      if (!n.is("If")) continue;
      c.offer(Stage::far, "wrong-branch", {n.owner + "`" + name + "`"},
              [at = n.index, taken = *definition](Program& p) {
                for (const char* branch : {"then_branch", "else_branch"})
                  p.edit(at).attributes[branch] = taken;
              });
    }
  }
}

}  // namespace samewise::conformance::nearby
