#include "conformance/causes/fault_key.hpp"

namespace samewise::conformance {
namespace {

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// The place of the mark that closes a quotation or a list which opens here, or else `at` itself.
size_t end_of_aside(std::string_view text, size_t at) {
  constexpr std::string_view opening = "'\"[{(<";
  constexpr std::string_view closing = "'\"]})>";
  const size_t kind = opening.find(text[at]);
  const bool is_apostrophe = kind == 0 && at > 0 && is_name_letter(text[at - 1]);
  const size_t end =
      kind == opening.npos || is_apostrophe ? text.npos : text.find(closing[kind], at + 1);
  return end == text.npos ? at : end;
}

}  // namespace

std::string fixed_words(std::string_view message) {
  constexpr std::string_view varying[] = {"float", "double", "half", "bool", "boolean",
                                          "int",   "nan",    "inf",  "NaN"};
  std::string words;
  int count = 0;
  for (size_t at = 0; at < message.size() && count < 40; ++at) {
    if (!is_name_letter(message[at])) {
      at = end_of_aside(message, at);
      continue;
    }
    const size_t start = at;
    while (at + 1 < message.size() && is_name_letter(message[at + 1])) ++at;
    const std::string_view word = message.substr(start, at + 1 - start);
    if (word.size() == 1 || word.find_first_of("0123456789") != word.npos ||
        std::ranges::count(varying, word) != 0) {
      continue;
    }
    words.append(word).push_back(' ');
    ++count;
  }
  return words;
}

std::string failure_key(const Cause& cause) {
  if (!cause.id().empty()) return std::string(cause.id());
  // What a process last printed may be of an earlier case, so a crash goes by its signal alone.
  return cause.entry ? cause.arguments[0] : fixed_words(cause.message);
}

}  // namespace samewise::conformance
