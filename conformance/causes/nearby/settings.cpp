// Edits that give another value to a setting: an attribute, or a small operand that acts as one.
#include "conformance/causes/nearby/arrange.hpp"
#include "conformance/causes/nearby/values.hpp"

namespace samewise::conformance::nearby {
namespace {

struct Setting {
  const NodeFacts* node;
  std::string name;  // The attribute's, or the operand's.
  std::string text;  // As a sentence names it.
  onnx::AttributeValue value;
  std::vector<size_t> places;          // The nodes that change together.
  std::optional<size_t> operand = {};  // None for an attribute.
  bool is_private = false;             // A number of the user's, of which one digit may be shown.
};

bool are_equal(const onnx::AttributeValue& a, const onnx::AttributeValue& b) {
  const auto equals = [&]<class T>(const T& x) {
    if constexpr (std::equality_comparable<T>) {
      return std::holds_alternative<T>(b) && x == std::get<T>(b);
    } else {
      return false;
    }
  };
  return std::visit(equals, a);
}

std::string float_text(double x, bool is_private) {
  if (!is_private || !std::isfinite(x)) return fmt::format("{:.4g}", x);
  const double digit = std::strtod(fmt::format("{:.0e}", x).c_str(), nullptr);
  return fmt::format("{}{:g}", std::abs(digit - x) > 1e-3 * std::abs(x) ? "about " : "", digit);
}

// Empty if it is too long to show, or must not be shown.
std::string value_text(const onnx::AttributeValue& value, bool is_private) {
  if (const auto* x = std::get_if<int64_t>(&value)) {
    return is_private ? float_text(static_cast<double>(*x), true) : std::to_string(*x);
  }
  if (const auto* x = std::get_if<double>(&value)) {
    return std::isnan(*x) ? "its default" : float_text(*x, is_private);
  }
  if (const auto* x = std::get_if<std::string>(&value)) return *x;
  const auto text_of = [&](const auto* list) {
    const bool is_shown = list != nullptr && !is_private && list->size() <= 8;
    return is_shown ? fmt::format("[{}]", fmt::join(*list, ", ")) : "";
  };
  if (const auto* x = std::get_if<Numbers>(&value)) {
    const std::vector<float> floats(x->begin(), x->end());
    return text_of(&floats);
  }
  return text_of(std::get_if<Ints>(&value)) + text_of(std::get_if<onnx::Names>(&value));
}

onnx::AttributeValue value_in(const Tensor& tensor, bool is_list) {
  if (is_float(tensor.dtype())) {
    return is_list ? onnx::AttributeValue(numbers_of(tensor)) : numbers_of(tensor)[0];
  }
  return is_list ? onnx::AttributeValue(words_of(tensor)) : words_of(tensor)[0];
}

Tensor holding(const onnx::AttributeValue& value, const Tensor& like) {
  const sw_dtype dtype = like.dtype();
  if (const auto* x = std::get_if<Ints>(&value))
    return tensor_of_words(dtype, {std::ssize(*x)}, *x);
  if (const auto* x = std::get_if<Numbers>(&value)) return tensor_of(dtype, {std::ssize(*x)}, *x);
  if (const auto* x = std::get_if<double>(&value)) return mapped(like, [&](double) { return *x; });
  const auto* x = std::get_if<int64_t>(&value);
  if (x == nullptr || !is_in_range(dtype, static_cast<double>(*x))) does_not_apply();
  return mapped_words(like, [&](int64_t) { return *x; });
}

Edit::Apply assigning(const Setting& setting, onnx::AttributeValue value) {
  return [name = setting.name, places = setting.places, operand = setting.operand,
          value = std::move(value)](Program& p) {
    for (const size_t at : places) {
      if (operand) {
        p.change_operand(at, *operand, [&](const Tensor& like) { return holding(value, like); });
      } else {
        p.edit(at).attributes[name] = value;
      }
    }
  };
}

void add_settings(const Catalogue& c, const NodeFacts& n, std::vector<Setting>& settings) {
  onnx::AttributeMap attributes = n.node.attributes;
  for (const auto& [name, declared] : n.signature.attributes) {
    if (declared.default_value) attributes.emplace(name, *declared.default_value);
  }
  if (has_part(n.node.op_type, "Attention")) attributes.emplace("scale", not_a_number);
  if (n.is("SpaceToDepth")) attributes.emplace("mode", "DCR");  // Implied before opset 28.
  for (auto& [name, value] : attributes) {
    // Classical models keep what they learnt in lists.
    const bool is_learnt = n.node.domain == "ai.onnx.ml" &&
                           !std::holds_alternative<int64_t>(value) &&
                           !std::holds_alternative<double>(value);
    const bool is_structure =
        is_learnt && (name.ends_with("ids") || name.ends_with("leafs") ||
                      name.starts_with("nodes_hitrates") || name == "tree_roots");
    if (is_structure) continue;
    settings.push_back(
        {&n, name, n.owner + "`" + name + "`", std::move(value), {n.index}, {}, is_learnt});
  }
  for (size_t i = 0; i < n.operands.size(); ++i) {
    if (!n.has(i) || n.operands[i].count() == 0 || n.operands[i].dtype() == SW_BOOL) continue;
    const bool is_public = acts_as_attribute(n, i);
    if (!is_public && (n.operands[i].count() > 1 || !c.is_constant(n.node.inputs[i]))) continue;
    const bool is_list =
        is_public && n.operands[i].rank() == 1 && !is_among(n.role(i), "K axis depth M");
    settings.push_back({&n,
                        n.role(i),
                        c.operand_text(n, i),
                        value_in(n.operands[i], is_list),
                        {n.index},
                        i,
                        !is_public});
  }
}

// Those that several nodes share come first, since a fused node has only one.
std::vector<Setting> settings_of(const Catalogue& c) {
  std::vector<Setting> own;
  for (const NodeFacts& n : c.nodes) add_settings(c, n, own);
  std::vector<Setting> all;
  for (const Setting& setting : own) {
    Setting shared = setting;
    shared.places.clear();
    for (const Setting& other : own) {
      const bool is_same = other.node->node.op_type == setting.node->node.op_type &&
                           other.name == setting.name && other.operand == setting.operand &&
                           are_equal(other.value, setting.value);
      if (is_same) shared.places.push_back(other.places[0]);
    }
    if (shared.places.size() < 2 || shared.places[0] != setting.places[0]) continue;
    shared.text = "each " + setting.node->node.op_type + "'s " +
                  setting.text.substr(setting.node->owner.size());
    all.push_back(std::move(shared));
  }
  all.insert(all.end(), own.begin(), own.end());
  return all;
}

Edit edit_for(const Setting& setting, const OtherValue& other) {
  const std::string now = !other.formula.empty()
                              ? other.formula
                              : value_text(other.value, setting.is_private && !other.is_public);
  const std::string was = value_text(setting.value, setting.is_private);
  const bool is_scalar =
      std::holds_alternative<double>(other.value) || std::holds_alternative<int64_t>(other.value);
  Edit edit{
      .key = "misread " + setting.text + " " + (other.how.empty() ? now : other.how),
      .cause = names_an_axis(setting.name)    ? "wrong-axis/value"
               : setting.operand && is_scalar ? "constant-misread"
                                              : "attribute-misread",
      .arguments = {setting.text, other.how.empty() ? now : now + " (" + other.how + ")", was},
      .apply = assigning(setting, other.value),
      .stage = other.stage,
      .simplicity = other.is_usual ? Simplicity::usual : Simplicity::other,
      .setting = setting.text,
      .may_keep_shape = true};
  if (now.empty() || was.empty()) {
    edit.cause = "attribute-misread/list";
    edit.arguments = {setting.text, other.how};
  }
  return edit;
}

// A fused norm applies its scale and bias along the axis that it normalises.
void lay_vectors_last(const std::vector<std::pair<size_t, size_t>>& vectors, Program& p) {
  for (const auto& [at, operand] : vectors) {
    p.change_operand(at, operand, [](const Tensor& t) { return with_shape(t, {t.count()}); });
  }
}

std::vector<std::pair<size_t, size_t>> vectors_off_last_axis(const Catalogue& c) {
  std::vector<std::pair<size_t, size_t>> vectors;
  for (const NodeFacts& n : c.nodes) {
    for (size_t i = 0; i < n.operands.size() && n.is("Add Mul"); ++i) {
      if (!n.has(i) || c.maker_of(n.node.inputs[i]) != nullptr) continue;
      const Shape shape = n.operands[i].shape();
      const bool is_vector = !shape.empty() && std::ranges::max(shape) == n.operands[i].count();
      if (is_vector && shape.back() != n.operands[i].count()) vectors.emplace_back(n.index, i);
    }
  }
  return vectors;
}

void offer_other_values(Catalogue& c, const Setting& setting) {
  const auto vectors = vectors_off_last_axis(c);
  for (const OtherValue& other : other_values(c, *setting.node, setting.name, setting.value)) {
    if (are_equal(other.value, setting.value)) continue;
    Edit edit = c.edits.emplace_back(edit_for(setting, other));
    if (!other.is_usual || !names_an_axis(setting.name) || vectors.empty()) continue;
    edit.apply = [vectors, apply = edit.apply](Program& p) {
      lay_vectors_last(vectors, p);
      apply(p);
    };
    c.edits.push_back(std::move(edit));
  }
  const auto* number = std::get_if<double>(&setting.value);
  if (number == nullptr || std::isinf(*number)) return;
  Edit& fitted =
      c.edits.emplace_back(Edit{.key = "fitted " + setting.text, .stage = Stage::fitted});
  fitted.number = std::isnan(*number) ? 0.25 : *number;
  fitted.with_number = [setting, key = fitted.key](double x) {
    Edit edit = edit_for(setting, {x, "", false, false, Stage::fitted});
    edit.key = key;
    return edit;
  };
}

size_t length_of(const onnx::AttributeValue& value) {
  if (const auto* list = std::get_if<Ints>(&value)) return list->size();
  if (const auto* list = std::get_if<Numbers>(&value)) return list->size();
  return std::holds_alternative<double>(value) || std::holds_alternative<int64_t>(value) ? 1 : 0;
}

// Of two attributes of one node, and of one kind.
void offer_mix_ups(Catalogue& c, const Setting& a, const Setting& b) {
  if (a.operand || b.operand || a.places != b.places || a.value.index() != b.value.index()) return;
  if (length_of(a.value) == 0 || length_of(a.value) != length_of(b.value)) return;
  if (are_equal(a.value, b.value) || &a == &b) return;
  const auto& given = a.node->node.attributes;
  if (!given.contains(a.name) && !given.contains(b.name)) return;
  const Edit::Apply first = assigning(a, b.value);
  if (a.name < b.name) {
    c.offer(Stage::plain, "attributes-swapped", {a.text, "`" + b.name + "`"},
            [first, second = assigning(b, a.value)](Program& p) {
              first(p);
              second(p);
            })
        .may_keep_shape = true;
  }
  // Among flags and small counts that would fit by chance.
  if (std::holds_alternative<int64_t>(a.value)) return;
  c.offer(Stage::plain, "attributes-swapped/one", {b.text, "`" + a.name + "`"}, first).setting =
      a.text;
}

// A rewrite that folds a bias in may put it on the wrong side of a factor.
void offer_stray_factor(Catalogue& c, const Setting& setting) {
  const auto* factor = std::get_if<double>(&setting.value);
  const bool is_factor = is_among(setting.name, "alpha beta scale") || setting.node->is("Mul Div");
  if (factor == nullptr || !is_factor || !std::isnormal(*factor) || *factor == 1) return;
  for (const NodeFacts& n : c.nodes) {
    for (size_t i = 0; i < n.operands.size(); ++i) {
      const bool is_added = n.is("Add")
                                ? c.is_group()
                                : i > 1 && is_among(n.role(i), "B C bias attn_mask attention_bias");
      if (!is_added || !n.has(i) || (n.is("Add") && c.maker_of(n.node.inputs[i]) != nullptr))
        continue;
      for (const double by : {*factor, 1 / *factor}) {
        c.offer(Stage::misread, "factor-misplaced",
                {by == *factor ? "multiplies" : "divides", c.operand_text(n, i), setting.text},
                [at = n.index, i, by](Program& p) {
                  p.change_operand(at, i, [&](const Tensor& t) {
                    return mapped(t, [&](double x) { return x * by; });
                  });
                });
      }
    }
  }
}

}  // namespace

void offer_settings(Catalogue& c) {
  const std::vector<Setting> settings = settings_of(c);
  for (const Setting& setting : settings) offer_other_values(c, setting);
  for (const Setting& setting : settings) {
    for (const Setting& other : settings) offer_mix_ups(c, setting, other);
    offer_stray_factor(c, setting);
  }
}

}  // namespace samewise::conformance::nearby
