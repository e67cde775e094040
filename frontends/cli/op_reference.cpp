#include "op_reference.hpp"

#include <fmt/format.h>

#include <samewise/cpp/tensor.hpp>

#include "terminal.hpp"

namespace samewise::cli {
namespace {

constexpr std::string_view introduction = R"(# Op reference

`samewise ops --markdown` generates this page from the op table. `samewise ops NAME` shows one op,
with the backends that support it.

The result of every op on every input is either pinned or within a stated bound. Operands of an
elementwise op have one shape, and nothing is promoted. No attribute has a default. A composite has
a decomposition into primitives, which a backend that declines it gets instead.

| Class | Promise |
|---|---|
| exact | The reference's bits. Any NaN equals any NaN, and subnormals are kept. |
| ulp | Within the stated distance of the true value; in f16 and bf16 the ULP count is 1. EPS is the spacing at 1 and TINY the smallest normal number, of f64 for f64 and else of f32. The TINY term holds only for results below twice that term. |
| sum | Any order of summation, in at least f32. The bound follows from the count and the magnitudes of the terms. On integers, and where nothing is summed, the op is exact. |
)";

std::string wrapped(std::string_view text, size_t width, std::string_view indent = "") {
  std::string lines;
  while (text.size() + indent.size() > width) {
    const size_t space = text.rfind(' ', width - indent.size());
    if (space == text.npos) break;
    lines += fmt::format("{}{}\n", indent, text.substr(0, space));
    text.remove_prefix(space + 1);
  }
  return fmt::format("{}{}{}\n", lines, indent, text);
}

std::string accuracy_text(const sw_op_info& op) {
  std::string text = accuracy_name(op);
  if (op.accuracy == SW_ACCURACY_ULP) text += fmt::format(", within {} ULP", op.ulps);
  if (op.tiny_floor != 0) text += fmt::format(" + {} TINY", op.tiny_floor);
  if (op.input_floor != 0) text += fmt::format(" + {} |x| EPS", op.input_floor);
  if (op.constant_floor != 0) text += fmt::format(" + {} EPS", op.constant_floor);
  if ((op.traits & SW_TRAIT_ANY_ZERO_SIGN) != 0) text += "; a zero may have either sign";
  return text;
}

std::string kind_text(const sw_op_info& op) {
  std::string text = (op.traits & SW_TRAIT_COMPOSITE) != 0 ? "composite" : "primitive";
  if ((op.traits & SW_TRAIT_ELEMENTWISE) != 0) text += ", elementwise";
  if ((op.traits & SW_TRAIT_VIEW) != 0) text += ", a view where possible";
  if ((op.traits & SW_TRAIT_DIFFERENTIABLE) != 0) text += ", differentiable";
  return text;
}

std::string operands_text(const sw_op_info& op) {
  if (op.max_operands == UINT64_MAX) return fmt::format("{} or more", op.min_operands);
  if (op.max_operands == op.min_operands) return std::to_string(op.min_operands);
  return fmt::format("{} to {}", op.min_operands, op.max_operands);
}

std::string values_text(const sw_attribute_info& attribute) {
  std::vector<std::string> names;
  for (const sw_choice* choice : std::span(attribute.choices, attribute.choice_count)) {
    names.emplace_back(choice->name);
  }
  if (!names.empty()) return joined(names);
  switch (attribute.kind) {
    case SW_ATTRIBUTE_INT: return "an integer";
    case SW_ATTRIBUTE_FLOAT: return "a float";
    case SW_ATTRIBUTE_STRING: return "a string";
    case SW_ATTRIBUTE_INTS: return "integers";
    default: return "floats";
  }
}

// The table's texts use ` as Markdown does, but * and | for arithmetic.
std::string markdown(std::string_view text) {
  std::string result;
  bool in_code = false;
  for (const char letter : text) {
    in_code ^= letter == '`';
    if (!in_code && (letter == '*' || letter == '|' || letter == '<')) result += '\\';
    result += letter;
  }
  return result;
}

std::string op_markdown(const sw_op_info& op) {
  std::string text = fmt::format(
      "\n### {}\n\n`{}`\n\n{}\n\n- Kind: {}\n- Operands: {}\n- Types: {}\n- Accuracy: {}\n",
      op.name, op.signature, markdown(op.meaning), kind_text(op), operands_text(op),
      dtypes_text({op.dtypes, op.dtype_count}), markdown(accuracy_text(op)));
  if (op.attribute_count > 0) text += "\n| Attribute | Values | Meaning |\n|---|---|---|\n";
  for (const sw_attribute_info* attribute : std::span(op.attributes, op.attribute_count)) {
    text += fmt::format("| `{}` | {} | {} |\n", attribute->name, values_text(*attribute),
                        markdown(attribute->meaning));
  }
  return text;
}

}  // namespace

std::vector<const sw_op_info*> ops_by_group() {
  std::vector<const sw_op_info*> ops;
  for (uint64_t i = 0; const sw_op_info* op = sw_op_at(i); ++i) {
    const auto last_of_group = std::find_if(ops.rbegin(), ops.rend(), [&](const sw_op_info* other) {
      return std::string_view(other->group) == op->group;
    });
    ops.insert(last_of_group == ops.rend() ? ops.end() : last_of_group.base(), op);
  }
  return ops;
}

std::string accuracy_name(const sw_op_info& op) {
  return op.accuracy == SW_ACCURACY_EXACT ? "exact"
         : op.accuracy == SW_ACCURACY_ULP ? "ulp"
                                          : "sum";
}

std::string dtypes_text(std::span<const sw_dtype> dtypes) {
  std::vector<std::string> names;
  for (const sw_dtype dtype : dtypes) names.push_back(dtype_name(dtype));
  return joined(names, " ");
}

std::string describe_op(const sw_op_info& op) {
  constexpr size_t width = 80;
  std::string text =
      fmt::format("{} {}\n\n{}\n", op.name, op.signature, wrapped(op.meaning, width));
  text +=
      fmt::format("kind      {}\noperands  {}\ntypes     {}\naccuracy  {}\n", kind_text(op),
                  operands_text(op), dtypes_text({op.dtypes, op.dtype_count}), accuracy_text(op));
  if (op.attribute_count > 0) text += "\nattributes\n";
  for (const sw_attribute_info* attribute : std::span(op.attributes, op.attribute_count)) {
    text += wrapped(fmt::format("{}: {}", attribute->name, values_text(*attribute)), width, "  ");
    text += wrapped(attribute->meaning, width, "      ");
  }
  return text;
}

std::string op_reference_markdown() {
  std::string index = "\n| Group | Ops |\n|---|---|";
  std::string sections;
  std::string_view group;
  for (const sw_op_info* op : ops_by_group()) {
    const bool starts_group = group != op->group;
    if (starts_group) {
      index += fmt::format("{}\n| {} |", group.empty() ? "" : " |", op->group);
      sections += fmt::format("\n## Group: {}\n", op->group);
      group = op->group;
    }
    index += fmt::format("{0} [{1}](#{1})", starts_group ? "" : ",", op->name);
    sections += op_markdown(*op);
  }
  sections.pop_back();
  return std::string(introduction) + index + " |\n" + sections;
}

}  // namespace samewise::cli
