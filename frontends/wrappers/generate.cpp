// Writes the wrappers of the array library's functions: samewise_generate cpp|python|nn FILE.
#include <samewise/array.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>
#include <span>
#include <sstream>

namespace {

using Parameter = sw_parameter_info;
using Text = std::string;

// How each language spells a parameter, by its kind.
struct Spelling {
  const char* cpp;
  const char* python;
};
constexpr auto spellings = std::to_array<Spelling>({
    {},
    {"int64_t", "SupportsIndex"},
    {"double", "float"},
    {"const std::string&", "str"},
    {"const IntList&", "Sizes"},
    {"const std::vector<double>&", "Sequence[float]"},
    {"bool", "bool"},
    {"const IntList&", "Padding"},
    {"const Operand&", "Operand"},
    {},
    {"sw_dtype", "DTypeLike"},
});

auto parameters_of(const sw_function_info& f) { return std::span(f.parameters, f.parameter_count); }
auto choices_of(const Parameter& p) { return std::span(p.choices, p.choice_count); }
bool has(const Parameter& p, uint32_t flag) { return (p.flags & flag) != 0; }
bool is_value(const Parameter* p) { return p->kind == SW_ARGUMENT_VALUE; }

Text cpp_type(const Parameter& p, bool is_lone) {
  if (has(p, SW_PARAMETER_LIST)) return "const Values&";
  if (is_value(&p) && is_lone) return "const Value&";
  const Text type = spellings.at(p.kind).cpp;
  return has(p, SW_PARAMETER_OPTIONAL) && !type.ends_with('&') ? "std::optional<" + type + ">"
                                                               : type;
}

Text cpp_default(const Parameter& p) {
  Text text = p.default_text;
  if (text == "None") return p.kind == SW_ARGUMENT_INTS ? "std::nullopt" : "{}";
  if (p.kind == SW_ARGUMENT_BOOL) return text == "True" ? "true" : "false";
  if (p.kind == SW_ARGUMENT_TYPE) {
    return std::to_string(sw_dtype_by_name(p.default_text)) + " /* " + text + " */";
  }
  for (const sw_choice* choice : choices_of(p)) {
    if (choice->name == text) return std::to_string(choice->value) + " /* " + text + " */";
  }
  return text;
}

void write_cpp(std::ostream& out, const sw_function_info& f) {
  const auto values = std::ranges::count_if(parameters_of(f), is_value);
  // A lone operand is never a number, so that exp(1.0) stays <cmath>'s. But a pool's is an Operand,
  // so that the overload with PoolOptions is the better match.
  const bool has_pairs =
      std::ranges::count(parameters_of(f), SW_ARGUMENT_PAIRS, &Parameter::kind) > 0;
  const Text count = std::to_string(f.result_count);
  const Text result = f.result_count == 1   ? "Value"
                      : f.result_count == 0 ? "Values"
                                            : "std::array<Value, " + count + ">";
  out << "\n// " << f.meaning << "\ninline " << result << " " << f.name << "(\n"
      << (values == 0 ? "    const Graph& graph,\n" : "");
  for (const Parameter* p : parameters_of(f)) {
    out << "    " << cpp_type(*p, values == 1 && !has_pairs) << " " << p->name
        << (p->default_text != nullptr ? " = " + cpp_default(*p) : "")
        << (has(*p, SW_PARAMETER_SPREAD) ? " = {},\n" : ",\n");
  }
  out << "    const Where& where = Where::current()) {\n  return detail::ArrayCall(\"" << f.name
      << (values == 0 ? "\", where, &graph)" : "\", where)");
  for (const Parameter* p : parameters_of(f)) {
    out << ".add(" << (p->kind == SW_ARGUMENT_TYPE ? "int64_t{" + Text(p->name) + "}" : p->name)
        << ")";
  }
  out << (f.result_count == 1   ? ".result"
          : f.result_count == 0 ? ".results"
                                : ".results<" + count + ">")
      << "();\n}\n";
}

// A name that only Python reserves, such as an attribute "lambda", gets a trailing underscore.
Text python_name(const Parameter& p) {
  static const std::set<Text> keywords = {"as",       "assert", "async",  "await",   "def",
                                          "del",      "elif",   "except", "finally", "from",
                                          "global",   "import", "in",     "is",      "lambda",
                                          "nonlocal", "pass",   "raise",  "with",    "yield"};
  return p.name + Text(keywords.contains(p.name) ? "_" : "");
}

Text python_parameter(const Parameter& p) {
  Text type = spellings.at(p.kind).python;
  if (has(p, SW_PARAMETER_SPREAD)) return "*" + python_name(p) + ": " + type;
  if (has(p, SW_PARAMETER_LIST)) type = "Sequence[" + type + "]";
  Text choices;
  for (const sw_choice* choice : choices_of(p)) choices += "\"" + Text(choice->name) + "\", ";
  if (!choices.empty()) type = "Literal[" + choices + "]";
  Text text = python_name(p) + ": " + type + (has(p, SW_PARAMETER_OPTIONAL) ? " | None" : "");
  if (p.default_text == nullptr) return text;
  const bool is_name =
      (p.kind == SW_ARGUMENT_TYPE || !choices.empty()) && p.default_text != Text("None");
  return text + " = " + (is_name ? "\"" + Text(p.default_text) + "\"" : p.default_text);
}

void write_python(std::ostream& out, const sw_function_info& f) {
  out << "\n\ndef " << f.name << "(\n";
  bool has_star = false;
  for (const Parameter* p : parameters_of(f)) {
    if (has(*p, SW_PARAMETER_KEYWORD) && !has_star) out << "    *,\n";
    has_star |= has(*p, SW_PARAMETER_KEYWORD | SW_PARAMETER_SPREAD);
    out << "    " << python_parameter(*p) << ",\n";
  }
  Text type = "Value";
  Text result = "results[0]";
  for (uint64_t i = 1; i < f.result_count; ++i) {
    type += ", Value";
    result += ", results[" + std::to_string(i) + "]";
  }
  if (f.result_count != 1) type = (f.result_count == 0 ? "list[" : "tuple[") + type + "]";
  out << ") -> " << type << ":\n    r\"\"\"\n    " << f.meaning << "\n    \"\"\"\n"
      << "    results = call(\"" << f.name << "\"";
  for (const Parameter* p : parameters_of(f)) out << ", " << python_name(*p);
  out << ")\n    return " << (f.result_count == 0 ? "results" : result) << "\n";
}

Text generate(const Text& kind) {
  const std::set<Text> neural = {"activation", "layers", "normalisation", "random", "windows"};
  const bool is_cpp = kind == "cpp";
  std::ostringstream out;
  if (is_cpp) {
    out << "// The functions of the array library. The build writes this file from its table.\n"
           "#pragma once\n\n#include <samewise/cpp/array_call.hpp>\n\nnamespace samewise {\n";
  } else if (kind == "nn") {
    out << "\"\"\"The functions for neural networks. Channels come first by default.\"\"\"\n\n";
  } else {
    out << "\"\"\"The functions of the array library. The build writes this file from its "
           "table.\"\"\"\n\n"
           "from collections.abc import Sequence\nfrom typing import Literal, SupportsIndex\n\n"
           "from numpy.typing import DTypeLike\n\n"
           "from ._value import Operand, Padding, Sizes, Value, call\n";
  }
  Text names;
  for (uint64_t i = 0; const sw_function_info* f = sw_function_at(i); ++i) {
    if (kind == "nn" && !neural.contains(f->group)) continue;
    if (kind == "python") write_python(out, *f);
    if (is_cpp) write_cpp(out, *f);
    names += "    " + Text(f->name) + ",\n";
  }
  if (names.empty()) throw std::runtime_error(sw_last_error());
  if (is_cpp) return out.str() + "\n}  // namespace samewise\n";
  if (kind == "nn") out << "from ._functions import (\n" << names << ")\n";
  out << "\n\n__all__ = [\n";
  std::istringstream list(names);
  for (Text name; list >> name;) out << "    \"" << name.substr(0, name.size() - 1) << "\",\n";
  return out.str() + "]\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: samewise_generate cpp|python|nn FILE");
  const std::filesystem::path path = argv[2];
  const Text text = generate(argv[1]);
  // An unchanged file keeps its date, so that nothing is compiled again.
  std::ostringstream old;
  old << std::ifstream(path).rdbuf();
  if (old.str() == text) return 0;
  std::filesystem::create_directories(path.parent_path());
  // An older build may have left a link to a source file here.
  std::filesystem::remove(path);
  if (!(std::ofstream(path) << text << std::flush))
    throw std::runtime_error("cannot write " + path.string());
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
