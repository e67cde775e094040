#include "conformance/cases/onnx/words.hpp"

#include <cctype>
#include <charconv>

namespace samewise::conformance::onnx_text {
namespace {

size_t find_unquoted(std::string_view text, std::string_view separator) {
  for (size_t from = 0;;) {
    const size_t found = text.find(separator, from);
    if (found == std::string_view::npos) return found;
    const size_t quote = text.substr(0, found).find('"', from);
    if (quote == std::string_view::npos) return found;
    from = text.find('"', quote + 1);
    if (from++ == std::string_view::npos) return std::string_view::npos;
  }
}

}  // namespace

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r");
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(" \t\r") + 1 - first));
}

Names pieces(std::string_view text, std::string_view separator) {
  Names all;
  while (true) {
    const size_t end = find_unquoted(text, separator);
    all.push_back(trimmed(text.substr(0, end)));
    if (end == std::string_view::npos) return all;
    text.remove_prefix(end + separator.size());
  }
}

Names items(std::string_view text, std::string_view separator) {
  Names all = pieces(text, separator);
  std::erase(all, "");
  return all;
}

std::pair<std::string, std::string> halves(std::string_view text, std::string_view separator) {
  const size_t end = find_unquoted(text, separator);
  if (end == std::string_view::npos) return {trimmed(text), ""};
  return {trimmed(text.substr(0, end)), trimmed(text.substr(end + separator.size()))};
}

size_t name_length(std::string_view text) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return std::ranges::find_if_not(text, is_part) - text.begin();
}

std::pair<std::string, std::string> keyword_and_rest(std::string_view line) {
  auto [word, rest] = halves(line, " ");
  if (rest.starts_with('=') || rest.starts_with(',')) word.clear();
  return {word, rest};
}

int64_t whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc() || end != text.end()) refuse("\"{}\" is no whole number", text);
  return number;
}

}  // namespace samewise::conformance::onnx_text
