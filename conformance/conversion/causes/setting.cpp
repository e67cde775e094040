#include "conformance/conversion/causes/setting.hpp"

#include "conformance/conversion/causes/wording.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

SettingValue operand_value(const onnx::Node& node, const Tensor& x) {
  if (!x || x.count() == 0) return std::nullopt;
  if (is_float(x.dtype())) {
    if (x.count() == 1) return numbers_of(x)[0];
    return is_among(node.op_type, "Resize Upsample") ? SettingValue(numbers_of(x)) : std::nullopt;
  }
  if (x.rank() > 1 || x.count() > 2 * SW_MAX_RANK || element_size(x.dtype()) < 4)
    return std::nullopt;
  return x.rank() == 0 ? SettingValue(words_of(x)[0]) : SettingValue(words_of(x));
}

// The words of a constant operand may be the user's data, unless they decide a shape.
bool is_public(const Setting& setting) {
  return !setting.operand || std::holds_alternative<int64_t>(*setting.value) ||
         is_among(setting.name,
                  "axes axis starts ends steps pads shape split repeats K sizes scales") ||
         (std::holds_alternative<Ints>(*setting.value) && numbers_in(setting.value).size() == 1);
}

}  // namespace

Numbers numbers_in(const SettingValue& value) {
  if (!value) return {};
  if (const auto* x = std::get_if<int64_t>(&*value)) return {static_cast<double>(*x)};
  if (const auto* x = std::get_if<double>(&*value)) return {*x};
  if (const auto* x = std::get_if<Ints>(&*value)) return {x->begin(), x->end()};
  const auto* x = std::get_if<Numbers>(&*value);
  return x != nullptr ? *x : Numbers();
}

std::string value_text(const SettingValue& value) {
  if (!value) return "not set";
  if (const auto* x = std::get_if<std::string>(&*value)) return "\"" + *x + "\"";
  if (const auto* x = std::get_if<onnx::Names>(&*value)) return fmt::format("{}", *x);
  if (const auto* x = std::get_if<Ints>(&*value)) return fmt::format("{}", *x);
  const onnx::Names texts =
      list_of(numbers_in(value), [](double x) { return number_text(SW_F32, x); });
  return std::holds_alternative<Numbers>(*value) || texts.size() != 1
             ? fmt::format("[{}]", fmt::join(texts, ", "))
             : texts[0];
}

std::vector<Setting> settings_of(const Part& part) {
  std::vector<Setting> all;
  for (size_t i = 0; i < part.nodes.size(); ++i) {
    const onnx::Node& node = part.nodes[i];
    for (const auto& [name, value] : node.attributes) {
      const bool is_words =
          std::holds_alternative<std::string>(value) || std::holds_alternative<onnx::Names>(value);
      if (is_words || !numbers_in(value).empty()) all.push_back({i, name, value});
    }
    for (const auto& [name, declared] : onnx::signature_of(node, part.opset).attributes) {
      if (declared.default_value && !node.attributes.contains(name))
        all.push_back({i, name, declared.default_value, {}, true});
    }
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const SettingValue value = operand_value(node, part.constant(node, k));
      if (!value) continue;
      const std::string role =
          is_among(node.op_type, "Add Mul Min Max Sum") ? "constant" : part.role(node, k);
      all.push_back({i, role.empty() ? fmt::format("operand {}", k) : role, value, k});
    }
  }
  return all;
}

void Setting::assign(Part& part, const SettingValue& other) const {
  const Numbers numbers = numbers_in(other);
  onnx::AttributeMap& attributes = part.nodes[node].attributes;
  if (operand && other) {
    if (numbers.empty()) nearby::does_not_apply();
    const Tensor own = part.constant(part.nodes[node], *operand);
    const Shape shape =
        own.count() == std::ssize(numbers) ? own.shape() : Shape{std::ssize(numbers)};
    part.set_operand(node, *operand, part.add(tensor_of(own.dtype(), shape, numbers)));
  } else if (operand) {
    part.set_operand(node, *operand, "");
  } else if (!other) {
    attributes.erase(name);
  } else if (!value || value->index() == other->index()) {
    attributes[name] = *other;
  } else {
    nearby::does_not_apply();
  }
}

std::string Setting::change_text(const Part& part, const SettingValue& right) const {
  const std::string subject = !operand             ? "`" + name + "`"
                              : name == "constant" ? "its constant"
                                                   : operand_text(part, part.nodes[node], *operand);
  if (is_public(*this) || !right) {
    return fmt::format("{} is {}{}, where the original {}", subject,
                       is_public(*this) ? value_text(value) : "given",
                       is_default ? " by default" : "",
                       right ? "has " + value_text(right) : "does not set it");
  }
  const Numbers own = numbers_in(value);
  const Numbers other = numbers_in(right);
  if (own.size() != 1 || other.size() != 1)
    return subject + " has other numbers than in the original";
  std::string text = subject + " " + constants_text(own[0], other[0]);
  const double ratio = own[0] / other[0];
  if (nearby::has_part(text, "about") && !nearby::has_part(text, "%") && std::isnormal(ratio))
    text += fmt::format(" (a factor of {})", three_digits(ratio));
  return text;
}

}  // namespace samewise::conformance::conversion::causes
