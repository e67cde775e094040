#include "conformance/cases/onnx/entry.hpp"

#include "conformance/cases/onnx/chains.hpp"

namespace samewise::conformance::onnx_text {
namespace {

struct SourceLine {
  int number;
  std::string text;
};

// Without comments and empty lines, and with each continuation joined to its line.
std::vector<SourceLine> source_lines(std::string_view text) {
  std::vector<SourceLine> lines;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    std::string line = halves(text.substr(0, text[end - 1] == '\n' ? end - 1 : end), "#").first;
    text.remove_prefix(end);
    if (line.starts_with('|') && !lines.empty()) {
      lines.back().text += " " + line;
    } else if (!line.empty()) {
      lines.push_back({number, std::move(line)});
    }
  }
  return lines;
}

// Takes a leading "full" away.
Level take_level(std::string& text) {
  const auto [word, rest] = keyword_and_rest(text);
  if (word != "full" || rest.empty()) return Level::quick;
  text = rest;
  return Level::full;
}

Settings settings_in(std::string_view text) {
  Settings settings;
  for (const std::string& item : items(text, ";")) {
    if (item.find('=') == std::string::npos) refuse("\"{}\" is not NAME=VALUE", item);
    settings.push_back(halves(item, "="));
  }
  return settings;
}

Conditions conditions_in(std::string_view text) {
  Conditions conditions;
  for (const std::string& word : items(text)) {
    const size_t start = std::min(word.find_first_of("!<>="), word.size());
    const size_t end = std::min(word.find_first_not_of("!<>=", start), word.size());
    conditions.push_back(
        {word.substr(0, start), word.substr(start, end - start), word.substr(end)});
    if (!has({"", "=", "!=", "<", "<=", ">", ">="}, conditions.back().relation)) {
      refuse("\"{}\" is no condition", word);
    }
  }
  return conditions;
}

Option option_in(std::string text, Level level) {
  Option option{.level = std::max(level, take_level(text)), .is_written = true};
  const auto [value, settings] = halves(" " + text, " with ");
  option.with = settings_in(settings);
  const auto [word, rest] = halves(value, " ");
  const bool has_label = word.ends_with(':');
  option.text = has_label ? rest : value;
  option.label = has_label ? word.substr(0, word.size() - 1) : label_for(value);
  return option;
}

void add_written_choice(Entry& entry, std::string_view text, Level level, bool is_attribute) {
  const auto [name, values] = halves(text, "=");
  if (entry.find(name) != nullptr) refuse("there are two choices \"{}\"", name);
  Choice choice{name, {}, is_attribute};
  for (const std::string& value : pieces(values, "|")) {
    Option option = option_in(value, level);
    if (std::ranges::count(choice.options, option.label, &Option::label) != 0) {
      refuse("two values have the label \"{}\"", option.label);
    }
    choice.options.push_back(std::move(option));
  }
  for (const auto& [variable, value] : choice.options.at(0).with) {
    entry.variables.try_emplace(variable, Option{value, value});
  }
  entry.choices.push_back(std::move(choice));
}

void add_readers(Entry& entry, std::string_view text, Level level) {
  if (entry.find("also") == nullptr) entry.choices.push_back({"also", {{"nothing"}}});
  for (const std::string& name : items(text)) {
    for (const char* suffix : {"_output", "_read"}) {
      entry.find("also")->options.push_back({name + suffix, name, {}, level, true});
    }
  }
}

void add_steps(Entry& entry, std::string_view text) {
  entry.has_steps = true;
  for (size_t place = 0; place < chain_places.size(); ++place) {
    const std::string& name = chain_places[place];
    add_written_choice(entry, fmt::format("{} = none: | {}", name, at_place(text, place)),
                       Level::quick, false);
    entry.lines.push_back({{}, "$" + name});
    if (place < 2) entry.exclusions.push_back({{name, "=", "none"}});
  }
}

void add_sandwiches(Entry& entry, std::string_view text) {
  const auto [ends, middles] = halves(text, ":");
  for (const std::string& outer : items(ends)) {
    for (const std::string& inner : items(middles)) entry.sandwiches.emplace_back(outer, inner);
  }
}

void add_sizes(Entry& entry, std::string_view text) {
  for (const std::string& word : items(text)) {
    const auto [name, numbers] = halves(word, "=");
    const auto [usual, large] = halves(numbers, ":");
    entry.sizes.push_back({name, whole_number(usual), large.empty() ? 0 : whole_number(large)});
    entry.set(name, usual);
  }
}

void add_combination(Entry& entry, std::string_view text, Level level, bool is_cross) {
  Combination combination{.level = level, .keeps_bases = is_cross};
  if (is_cross) {
    for (const Condition& each : conditions_in(text)) combination.factors.push_back({each});
  } else {
    const auto [left, right] = halves(text, ":");
    combination.factors = {conditions_in(left), conditions_in(right.empty() ? left : right)};
  }
  entry.combinations.push_back(std::move(combination));
}

Names* word_list(Entry& entry, std::string_view keyword) {
  if (keyword == "auto") return &entry.asked_for;
  if (keyword == "fixed") return &entry.fixed;
  if (keyword == "optional") return &entry.optional;
  return keyword == "absent" ? &entry.left_out : nullptr;
}

void add_line(Entry& entry, std::string text) {
  const Level level = take_level(text);
  const auto [keyword, rest] = keyword_and_rest(text);
  if (keyword == "vary" || keyword == "attr") {
    add_written_choice(entry, rest, level, keyword == "attr");
  } else if (keyword == "pairs" || keyword == "cross") {
    add_combination(entry, rest, level, keyword == "cross");
  } else if (keyword == "case") {
    const auto [name, settings] = halves(rest, ":");
    entry.cases.push_back({name, settings_in(settings), level});
  } else if (keyword == "readers") {
    add_readers(entry, rest, level);
  } else if (level != Level::quick) {
    refuse("this line cannot be `full`");
  } else if (keyword == "let") {
    const auto [name, value] = halves(rest, "=");
    entry.set(name, value);
  } else if (keyword == "size") {
    add_sizes(entry, rest);
  } else if (keyword == "steps") {
    add_steps(entry, rest);
  } else if (keyword == "around") {
    add_sandwiches(entry, rest);
  } else if (keyword == "weight" && rest.find('&') != std::string::npos) {
    for (size_t place = 0; place < chain_places.size(); ++place) {
      entry.lines.push_back({{}, at_place(text, place)});
    }
  } else if (keyword == "never") {
    entry.exclusions.push_back(conditions_in(rest));
  } else if (keyword == "apart") {
    entry.unmixed.push_back(conditions_in(rest));
  } else if (keyword == "opset") {
    entry.opset = whole_number(rest);
  } else if (keyword == "domain") {
    const auto [name, version] = halves(rest, " ");
    entry.domains[name] = whole_number(version);
  } else if (keyword == "plugins") {
    entry.is_for_plugins = true;
  } else if (Names* list = word_list(entry, keyword)) {
    for (const std::string& word : items(rest)) list->push_back(word);
  } else if (keyword == "if") {
    const auto [conditions, line] = halves(rest, ":");
    entry.lines.push_back({conditions_in(conditions), line});
  } else {
    entry.lines.push_back({{}, text});
  }
}

// From the words after `op`: the ops, and perhaps their versions and a name.
std::vector<Entry> seeds_in(Entry common, std::string_view text) {
  const auto [list, name] = halves(text, " as ");
  common.name = name;
  Names ops = items(list);
  if (!ops.empty() && ops.back().find_first_not_of("0123456789-") == std::string::npos) {
    const Names ends = pieces(ops.back(), "-");
    common.first_version = whole_number(ends.front());
    if (!ends.back().empty()) common.last_version = whole_number(ends.back());
    ops.pop_back();
  }
  if (ops.empty()) refuse("it names no op");
  common.is_shared = ops.size() > 1;
  std::vector<Entry> seeds;
  for (const std::string& op : ops) {
    Entry& seed = seeds.emplace_back(common);
    const size_t type = op.rfind('.') + 1;  // 0 if there is no domain.
    seed.domain = op.substr(0, type > 0 ? type - 1 : 0);
    seed.op_type = op.substr(type);
    seed.set("op", op);
  }
  return seeds;
}

class FileParser {
 public:
  std::vector<Entry> entries;

  void add(const std::string& where, const std::string& line) {
    std::string text = line;
    const Level level = take_level(text);
    const auto [keyword, rest] = keyword_and_rest(text);
    if (keyword == "op" || keyword == "pattern" || keyword == "part") {
      start(keyword, rest, {.where = where, .level = level});
    } else if (keyword == "use") {
      const auto found = parts_.find(rest);
      if (found == parts_.end() || &found->second == part_) refuse("there is no part {}", rest);
      for (const std::string& each : found->second) add(where, each);
    } else if (part_ != nullptr) {
      part_->push_back(line);
    } else {
      if (entries.empty()) refuse("it comes before the first `op`, `pattern` or `part`");
      for (Entry& entry : std::span(entries).subspan(first_open_)) add_line(entry, line);
    }
  }

 private:
  void start(const std::string& keyword, const std::string& rest, Entry entry) {
    first_open_ = entries.size();
    part_ = keyword == "part" ? &(parts_[rest] = {}) : nullptr;
    entry.set("T", "float");
    if (keyword == "op") {
      for (Entry& seed : seeds_in(entry, rest)) entries.push_back(std::move(seed));
    } else if (keyword == "pattern") {
      entry.name = rest;
      entries.push_back(std::move(entry));
    }
  }

  std::map<std::string, Names> parts_;
  Names* part_ = nullptr;  // The one that is being read.
  size_t first_open_ = 0;  // Lines go to the entries from this one on.
};

}  // namespace

bool Condition::admits(const Option& option) const {
  if (relation.empty()) return true;
  if (relation == "=" || relation == "!=") {
    Names wanted = items(values, ",");
    wanted.push_back(values);
    return (has(wanted, option.label) || has(wanted, option.text)) == (relation == "=");
  }
  const int64_t own = whole_number(option.text);
  const int64_t other = whole_number(values);
  return own == other ? relation.ends_with('=') : (own < other) == relation.starts_with('<');
}

const Choice* Entry::find(std::string_view choice) const {
  const auto found = std::ranges::find(choices, choice, &Choice::name);
  return found != choices.end() ? &*found : nullptr;
}

Choice* Entry::find(std::string_view choice) {
  const auto found = std::ranges::find(choices, choice, &Choice::name);
  return found != choices.end() ? &*found : nullptr;
}

std::string label_for(std::string_view text) {
  if (text == no_attribute) return absent;
  std::string label;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (text.substr(i).starts_with("->")) {
      label += "_to_";
    } else if (c == '*') {
      label += 'x';
    } else if (name_length({&c, 1}) == 1 || c == '-' || c == '.' || c == ',') {
      label += c;
    } else if (c == '+' || c == '/') {
      label += c == '+' ? "_plus_" : "_by_";
    }
  }
  return label.empty() ? "empty" : label;
}

std::vector<Entry> parse_entries(const std::string& file_name, std::string_view text) {
  FileParser parser;
  for (const SourceLine& line : source_lines(text)) {
    const std::string where = file_name + ":" + std::to_string(line.number);
    detail::within(where, [&] { parser.add(where, line.text); });
  }
  return std::move(parser.entries);
}

}  // namespace samewise::conformance::onnx_text
