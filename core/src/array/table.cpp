// Gathers the families' rows into the array library's table, and adds a row for each other op.
#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

// What follows the first `mark`, which is cut from the text with it. Empty if there is none.
std::string_view cut_after(std::string_view& text, std::string_view mark) {
  const size_t at = text.find(mark);
  const std::string_view rest = at == text.npos ? "" : text.substr(at + mark.size());
  text = text.substr(0, at);
  return rest;
}

// Cuts "(a, b)" from "name(a, b)", and gives a and b.
std::vector<std::string_view> cut_list(std::string_view& text) {
  const std::string_view list = cut_after(text, "(");
  return split_text(list.substr(0, list.rfind(')')), ',');
}

const sw_attribute_info* attribute_named(const sw_op_info* op, std::string_view name) {
  for (uint64_t i = 0; op != nullptr && i < op->attribute_count; ++i) {
    if (op->attributes[i]->name == name) return op->attributes[i];
  }
  return nullptr;
}

// From the op's own, such as "(x, scale: [C], bias?: [C]) -> (y, kept: bool)". An operand that is
// described there has a type of its own.
std::string plain_signature(const sw_op_info& op, const std::string& name) {
  std::string_view operands = op.signature;
  std::string_view results = cut_after(operands, " -> ");
  const std::vector<std::string_view> listed = cut_list(operands);
  std::string required = op.max_operands == UINT64_MAX ? "operands: values, " : "";
  std::string optional;
  for (uint64_t i = 0; op.max_operands != UINT64_MAX && i < op.max_operands; ++i) {
    const std::string_view operand = listed.at(i);
    (i < op.min_operands ? required : optional) += join(
        operand.substr(0, operand.find_first_of(":?")),
        operand.find(':') != operand.npos ? ": own" : "", i < op.min_operands ? ", " : " = None, ");
  }
  for (uint64_t i = 0; i < op.attribute_count; ++i) required += join(op.attributes[i]->name, ", ");
  return join(name, "(", required, optional, ") -> ",
              results.starts_with('(') ? cut_list(results).size() : 1, " as ", op.name);
}

class FunctionTable {
 public:
  // Never destroyed, since another thread may still run while the process exits.
  static const FunctionTable& get() {
    static const FunctionTable* const table = new FunctionTable;
    return *table;
  }

  std::vector<Function> functions;
  std::unordered_map<std::string_view, size_t> indices;

 private:
  FunctionTable() {
    add("elementwise", elementwise_functions());
    add("elementwise", formula_functions());
    add("movement", making_functions());
    add("movement", movement_functions());
    add("indexing", indexing_functions());
    add("reduction", reduction_functions());
    add("contraction", matmul_functions());
    add("contraction", einsum_functions());
    add("signal", fft_functions());
    add("layers", layer_functions());
    for (uint64_t i = 0; const sw_op_info* op = sw_op_at(i); ++i) {
      if ((op->traits & SW_TRAIT_CONTROL) != 0 || op->op == SW_OP_CONSTANT) continue;
      std::string name = op->name;
      // These are keywords in C++, and most of them in Python.
      if (name == "and" || name == "or" || name == "xor" || name == "not") name = "bitwise_" + name;
      if (std::ranges::count(functions, name, &Function::name) > 0) continue;
      add(op->group, {{plain_signature(*op, name)}});
    }
    std::ranges::sort(functions, {}, [](const Function& f) { return std::string_view(f.name); });
    for (size_t i = 0; i < functions.size(); ++i) {
      if (!indices.emplace(functions[i].name, i).second) malformed(functions[i].name);
    }
  }

  [[noreturn]] static void malformed(std::string_view part) {
    fail(SW_INTERNAL_ERROR, "a row of the array library is wrong at \"", part, "\"");
  }

  const char* keep(std::string_view text) { return texts_.emplace_back(text).c_str(); }

  void add(const char* group, const FunctionDefs& family) {
    for (const FunctionDef& def : family) {
      std::string_view name = def.signature;
      std::string_view op_name = cut_after(name, " as ");
      const std::string_view results = cut_after(name, " -> ");
      const std::vector<std::string_view> fixed = cut_list(op_name);
      const std::vector<std::string_view> parameters = cut_list(name);
      const sw_op_info* op = sw_op_by_name(keep(op_name.empty() ? name : op_name));
      if (op == nullptr && (def.meaning == nullptr || !op_name.empty())) malformed(def.signature);
      auto& list = parameter_lists_.emplace_back();
      uint32_t keyword = 0;
      for (const std::string_view parameter : parameters) {
        if (parameter != "*") list.push_back(parse_parameter(parameter, op, keyword));
        if (parameter.starts_with('*')) keyword = SW_PARAMETER_KEYWORD;
      }
      const uint64_t result_count = results.empty() ? 1 : results == "list" ? 0 : results[0] - '0';
      functions.push_back({{sizeof(sw_function_info), keep(name), group,
                            def.meaning != nullptr ? def.meaning : op->meaning, list.data(),
                            list.size(), result_count},
                           def.build,
                           op});
      for (const std::string_view setting : fixed) {
        functions.back().fixed_attributes.push_back(parse_choice(setting, op));
      }
    }
  }

  // "rounding=floor".
  static Attribute parse_choice(std::string_view name, const sw_op_info* op) {
    const std::string_view chosen = cut_after(name, "=");
    const sw_attribute_info* attribute = attribute_named(op, name);
    for (uint32_t i = 0; attribute != nullptr && i < attribute->choice_count; ++i) {
      const sw_choice& choice = *attribute->choices[i];
      if (choice.name == chosen) return {std::string(name), choice.value};
    }
    malformed(chosen);
  }

  // "axis: int? = -1".
  const sw_parameter_info* parse_parameter(std::string_view name, const sw_op_info* op,
                                           uint32_t flags) {
    static const std::map<std::string_view, sw_argument_kind> kinds = {
        {"", SW_ARGUMENT_VALUE},        {"own", SW_ARGUMENT_VALUE},
        {"values", SW_ARGUMENT_VALUE},  {"int", SW_ARGUMENT_INT},
        {"float", SW_ARGUMENT_FLOAT},   {"bool", SW_ARGUMENT_BOOL},
        {"str", SW_ARGUMENT_STRING},    {"ints", SW_ARGUMENT_INTS},
        {"floats", SW_ARGUMENT_FLOATS}, {"pairs", SW_ARGUMENT_PAIRS},
        {"dtype", SW_ARGUMENT_TYPE},    {"out_of_range", SW_ARGUMENT_INT}};
    static const sw_choice rules[] = {{sizeof(sw_choice), "error", SW_INDEX_ERROR, 1},
                                      {sizeof(sw_choice), "clamp", SW_INDEX_CLAMP, 1},
                                      {sizeof(sw_choice), "fill", SW_INDEX_FILL, 1}};
    static const sw_choice* const rule_list[] = {&rules[0], &rules[1], &rules[2]};

    const std::string_view preset = cut_after(name, " = ");
    std::string_view type = cut_after(name, ": ");
    if (preset == "None" || type.ends_with('?')) flags |= SW_PARAMETER_OPTIONAL;
    if (name.starts_with('*')) flags |= SW_PARAMETER_LIST | SW_PARAMETER_SPREAD;
    if (type == "values") flags |= SW_PARAMETER_LIST;
    if (type == "own") flags |= SW_PARAMETER_OWN_TYPE;
    type = type.substr(0, type.find('?'));
    if (!kinds.contains(type)) malformed(type);
    sw_parameter_info& info = parameters_.emplace_back(
        sw_parameter_info{sizeof info, keep(name.substr(name.starts_with('*') ? 1 : 0)),
                          kinds.at(type), flags, preset.empty() ? nullptr : keep(preset)});
    const sw_attribute_info* attribute = type.empty() ? attribute_named(op, name) : nullptr;
    if (attribute != nullptr) {
      const char* first = attribute->choice_count > 0 ? attribute->choices[0]->name : "";
      info.kind = attribute->kind;
      if (std::string_view(first) == "false") info.kind = SW_ARGUMENT_BOOL;
      if (sw_dtype_by_name(first) != 0) info.kind = SW_ARGUMENT_TYPE;
    }
    if (type == "out_of_range") {
      info.choices = rule_list;
      info.choice_count = std::size(rule_list);
    } else if (attribute != nullptr && info.kind == SW_ARGUMENT_INT) {
      info.choices = attribute->choices;
      info.choice_count = attribute->choice_count;
    }
    return &info;
  }

  std::deque<std::string> texts_;
  std::deque<sw_parameter_info> parameters_;
  std::deque<std::vector<const sw_parameter_info*>> parameter_lists_;
};

}  // namespace

const std::vector<Function>& all_functions() { return FunctionTable::get().functions; }

const Function& function_named(std::string_view name) {
  const FunctionTable& table = FunctionTable::get();
  const auto found = table.indices.find(name);
  if (found == table.indices.end()) invalid("the array library has no function \"", name, "\"");
  return table.functions[found->second];
}

std::vector<std::string_view> split_text(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  int depth = 0;
  for (size_t start = 0, i = 0; i <= text.size(); ++i) {
    const char letter = i < text.size() ? text[i] : separator;
    depth += letter == '[' ? 1 : letter == ']' ? -1 : 0;
    if (i < text.size() && (letter != separator || depth != 0)) continue;
    std::string_view part = text.substr(start, i - start);
    part.remove_prefix(std::min(part.find_first_not_of(' '), part.size()));
    part = part.substr(0, part.find_last_not_of(' ') + 1);
    if (i < text.size() || !part.empty()) parts.push_back(part);
    start = i + 1;
  }
  return parts;
}

}  // namespace samewise::core::array
