// One `op` or `pattern` of a case file. docs/onnx-cases.md has the format.
#pragma once

#include <samewise/onnx/text.hpp>
#include <set>

#include "conformance/cases/onnx/words.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance::onnx_text {

// Variables or choices by name, each with a label or a text.
using Settings = std::vector<std::pair<std::string, std::string>>;

// The text of an attribute that is left out, and the label of that or of such an operand.
inline constexpr const char* no_attribute = "-";
inline constexpr const char* absent = "absent";

struct Option {
  std::string label;
  std::string text = {};
  Settings with = {};
  Level level = Level::quick;
  bool is_written = false;  // In the file, and not by the generator.
};

struct Choice {
  std::string name;
  std::vector<Option> options;  // The first is the base.
  bool is_attribute = false;
  bool is_context = false;  // Its only cases are those of `Entry::contexts`.
};

// One value of one choice, by their places in the entry.
using Pick = std::pair<size_t, size_t>;
using Picks = std::set<Pick>;

// "a=x,y" or "opset<13". In a Combination it may be a bare name, which has no relation.
struct Condition {
  std::string name;
  std::string relation = {};
  std::string values = {};

  bool admits(const Option& option) const;
};
using Conditions = std::vector<Condition>;

// Each way to take, from every factor, one of its choices off the base.
struct Combination {
  std::vector<Conditions> factors;
  Level level = Level::quick;
  bool keeps_bases = false;  // A factor may also stay at its base.
};

struct NamedCase {
  std::string name;
  Settings settings;
  Level level = Level::quick;
};

struct Size {
  std::string name;
  int64_t usual = 0;
  int64_t large = 0;  // 0 if none is given.
};

// A tensor, a node, or another line that is read anew for each variant.
struct Line {
  Conditions conditions;
  std::string text;
};

// An operand or a result of the node under test.
struct Place {
  bool is_result = false;
  size_t index = 0;
};

struct Entry {
  std::string where;  // "ops/conv.txt:12".
  // A pattern has a name. A seed has an op, and a name only if it is a further one.
  std::string name = {};
  std::string domain = {};
  std::string op_type = {};
  int64_t first_version = 1;
  int64_t last_version = INT32_MAX;
  Level level = Level::quick;
  bool is_shared = false;  // Its lines are those of other ops too.
  bool is_for_plugins = false;

  int64_t opset = 0;  // 0 if none is given.
  std::map<std::string, int64_t> domains = {};
  std::map<std::string, Option, std::less<>> variables = {};
  std::vector<Size> sizes = {};
  std::vector<Choice> choices = {};
  std::vector<Combination> combinations = {};
  std::vector<NamedCase> cases = {};
  std::vector<Conditions> exclusions = {};
  std::vector<Conditions> unmixed = {};
  std::vector<Line> lines = {};
  bool has_steps = false;
  Settings sandwiches = {};  // The kind of step at both ends, and the kind between them.
  Names asked_for = {};      // The words of its `auto`, `fixed`, `optional` and `absent` lines.
  Names fixed = {};
  Names optional = {};
  Names left_out = {};

  // The generator fills these in.
  std::vector<onnx::OpVersion> versions = {};
  std::map<std::string, Place> optional_places = {};
  std::vector<Picks> contexts = {};

  bool is_seed() const { return !op_type.empty(); }
  // With its domain: "com.microsoft.Gelu".
  std::string op() const { return domain.empty() ? op_type : domain + "." + op_type; }
  // The variable that holds the opset of the op's own domain.
  std::string version_variable() const { return domain.empty() ? "opset" : "version"; }
  const Choice* find(std::string_view choice) const;
  Choice* find(std::string_view choice);
  void set(const std::string& variable, const std::string& text) {
    variables[variable] = {text, text};
  }
};

// An error names the file and the line.
std::vector<Entry> parse_entries(const std::string& file_name, std::string_view text);

// What stands for a text in an id, which a shell takes unquoted.
std::string label_for(std::string_view text);

}  // namespace samewise::conformance::onnx_text
