// Edits that leave something out: an attribute, an operand, a node or two.
#include "conformance/causes/nearby/arrange.hpp"
#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

// What follows from leaving it out, where the name does not say.
std::string consequence_of(const NodeFacts& n, const std::string& attribute) {
  if (attribute == "nodes_missing_value_tracks_true") return ", so a NaN takes the false branch";
  const auto found = n.signature.attributes.find(attribute);
  if (found == n.signature.attributes.end() || !found->second.default_value) return "";
  const onnx::AttributeValue& usual = *found->second.default_value;
  constexpr std::string_view format = ", as if it were the default, {}";
  if (const auto* x = std::get_if<int64_t>(&usual)) return fmt::format(format, *x);
  if (const auto* x = std::get_if<double>(&usual))
    return fmt::format(format, static_cast<float>(*x));
  if (const auto* x = std::get_if<std::string>(&usual)) return fmt::format(format, *x);
  return "";
}

void offer_ignored_attributes(Catalogue& c, const NodeFacts& n) {
  for (const auto& entry : n.node.attributes) {
    const std::string name = entry.first;
    const auto declared = n.signature.attributes.find(name);
    if (declared != n.signature.attributes.end() && declared->second.is_required) continue;
    const std::string text = n.owner + "`" + name + "`";
    Edit& edit = c.offer(Stage::plain, "attribute-ignored", {text},
                         [name, at = n.index](Program& p) { p.edit(at).attributes.erase(name); });
    edit.arguments[0] += consequence_of(n, name);
    edit.simplicity = Simplicity::ignored;
    edit.setting = text;
    edit.may_keep_shape = true;
  }
}

// The value with which an operand has no effect.
std::optional<double> neutral_value(const NodeFacts& n, size_t operand) {
  const std::string role = n.role(operand);
  if (operand == 0 || acts_as_attribute(n, operand)) return std::nullopt;
  if (has_part(role, "scale") || is_among(role, "Scale gamma input_var var")) return 1;
  const bool is_bias =
      (role == "B" && operand > 1 && !n.is("QGemm")) || (role == "B" && n.is("BiasGelu"));
  if (is_bias || has_part(role, "zero_point")) return 0;
  if (is_among(role, "bias beta skip input_mean mean offset position_embedding batch_indices"))
    return 0;
  return std::nullopt;
}

void offer_ignored_operands(Catalogue& c, const NodeFacts& n) {
  const size_t at = n.index;
  const auto offer = [&](const std::string& text, Edit::Apply apply) {
    Edit& edit = c.offer(Stage::plain, "operand-ignored", {text}, std::move(apply));
    edit.simplicity = Simplicity::ignored;
    edit.setting = text;
    edit.may_keep_shape = true;
  };
  for (size_t i = 0; i < n.operands.size(); ++i) {
    // Without its trip count a loop might never end.
    if (!n.has(i) || (n.is("Loop") && i == 0)) continue;
    const bool is_optional = i < n.signature.operands.size() && n.signature.operands[i].is_optional;
    const auto drop = [at, i](Program& p, size_t count) {
      onnx::Names& names = p.edit(at).inputs;
      for (size_t k = i; k < std::min(i + count, names.size()); ++k) names[k].clear();
      while (!names.empty() && names.back().empty()) names.pop_back();
    };
    if (is_optional) offer(c.operand_text(n, i), [drop](Program& p) { drop(p, 1); });
    if (is_among(n.role(i), "past_key initial_h min") && n.has(i + 1)) {
      offer(c.operand_text(n, i) + " and `" + n.role(i + 1) + "`",
            [drop](Program& p) { drop(p, 2); });
    }
    if (n.role(i) == "position_ids" && n.operands[i].rank() > 0) {
      offer(c.operand_text(n, i), [at, i](Program& p) {
        p.change_operand(at, i, [](const Tensor& t) {
          int64_t place = 0;
          return mapped_words(t, [&](int64_t) { return place++ % t.shape().back(); });
        });
      });
    }
    if (const std::optional<double> neutral = neutral_value(n, i)) {
      offer(c.operand_text(n, i), [at, i, neutral](Program& p) {
        p.change_operand(
            at, i, [&](const Tensor& t) { return mapped(t, [&](double) { return *neutral; }); });
      });
    }
  }
  if (n.is("Sum Mean Min Max") && n.operands.size() > 2) {
    offer(n.owner + "operands after the second", [at](Program& p) {
      p.edit(at).inputs.resize(std::min<size_t>(2, p.edit(at).inputs.size()));
    });
  }
}

void offer_dropped_node(Catalogue& c, const NodeFacts& n) {
  if (n.is("Identity") || n.results.empty() || !n.results[0]) return;
  const size_t at = n.index;
  const size_t passed =
      n.is("Add Sub Mul Div Min Max Sum Where And Or Xor") ? n.operands.size() : 1;
  for (size_t i = 0; i < passed; ++i) {
    if (!n.has(i) || (n.is("Where") && i == 0)) continue;
    if (passed > 1 && c.is_constant(n.node.inputs[i]) &&
        n.operands[i].count() < n.results[0].count())
      continue;
    const auto skip = [at, i](Program& p) {
      if (i >= p.definition().nodes[at].inputs.size()) does_not_apply();
      p.bypass(at, p.definition().nodes[at].inputs[i]);
    };
    if (!c.is_group()) {
      // Before another op that would happen to do nothing here.
      if (passed == 1) {
        c.offer(Stage::plain, "op-skipped/alone", {c.operand_text(n, i)}, skip).simplicity =
            Simplicity::usual;
      }
      c.offer(Stage::misread, "op-skipped/alone", {c.operand_text(n, i)}, skip).may_keep_shape =
          true;
      continue;
    }
    const std::string rest = passed > 1 && i > 0 ? ", and passes on its `" + n.role(i) + "`" : "";
    const std::array<std::string, 4> words = {n.role(i).empty() ? n.name : n.name + rest};
    c.offer(Stage::plain, "op-skipped/node", words, skip).simplicity = Simplicity::node_dropped;
    if (!n.is("Transpose") || n.operands[0].shape() == n.results[0].shape()) continue;
    c.offer(Stage::plain, "op-skipped/node", {n.name + ", and only reshapes"}, [at](Program& p) {
      const Tensor x = p.operand(at, 0);
      if (!x) does_not_apply();
      p.change_result(at, 0, [&](const Tensor& y) { return with_shape(x, y.shape()); });
    });
  }
}

// Two nodes that an optimiser may take to cancel, next to each other or around a third.
void offer_dropped_pairs(Catalogue& c, const NodeFacts& last) {
  for (const std::string& operand : last.node.inputs) {
    const NodeFacts* first = c.maker_of(operand);
    for (int distance = 1; distance <= 2 && first != nullptr && first->has(0); ++distance) {
      const bool are_counterparts = first->node.op_type == last.node.op_type ||
                                    (first->is("QuantizeLinear DequantizeLinear") &&
                                     last.is("QuantizeLinear DequantizeLinear"));
      if (distance == 1 || are_counterparts) {
        const char* cause =
            first->is("Cast") && last.is("Cast") ? "casts-elided/onnx" : "op-skipped/pair";
        c.offer(
             Stage::plain, cause, {first->name, last.name},
             [a = first->index, b = last.index, from = first->node.inputs[0], operand](Program& p) {
               p.bypass(a, from);
               p.bypass(b, operand);
             })
            .simplicity = Simplicity::node_dropped;
      }
      first = c.maker_of(first->node.inputs[0]);
    }
  }
}

}  // namespace

void offer_omissions(Catalogue& c) {
  // Without the first of two Casts the second does nothing, so the pair says it better.
  for (const NodeFacts& n : c.nodes) {
    if (n.is("Cast")) offer_dropped_pairs(c, n);
  }
  for (const NodeFacts& n : c.nodes) {
    offer_ignored_attributes(c, n);
    offer_ignored_operands(c, n);
    offer_dropped_node(c, n);
    if (!n.is("Cast")) offer_dropped_pairs(c, n);
  }
}

}  // namespace samewise::conformance::nearby
