// The JSON at the start of a safetensors file. Its grammar is fixed and three levels deep, so it is
// read here, and users of this header need no JSON library.
#pragma once

#include <array>
#include <charconv>
#include <map>
#include <samewise/cpp/tensor.hpp>
#include <samewise/cpp/utf8.hpp>

namespace samewise {

using Metadata = std::map<std::string, std::string>;

namespace detail::safetensors {

inline constexpr std::string_view metadata_key = "__metadata__";

inline constexpr std::array<std::pair<sw_dtype, std::string_view>, 15> type_names = {
    {{SW_BOOL, "BOOL"},
     {SW_U8, "U8"},
     {SW_I8, "I8"},
     {SW_U16, "U16"},
     {SW_I16, "I16"},
     {SW_U32, "U32"},
     {SW_I32, "I32"},
     {SW_U64, "U64"},
     {SW_I64, "I64"},
     {SW_F8E4M3FN, "F8_E4M3"},
     {SW_F8E5M2, "F8_E5M2"},
     {SW_F16, "F16"},
     {SW_BF16, "BF16"},
     {SW_F32, "F32"},
     {SW_F64, "F64"}}};

struct Entry {
  std::string name;
  sw_dtype dtype = 0;
  Shape shape = {};
  int64_t begin = 0;  // In bytes, from the end of the header.
  int64_t end = 0;
};

struct Header {
  std::vector<Entry> entries;
  Metadata metadata;
};

[[noreturn]] inline void refuse(const std::string& problem) {
  throw Error(SW_INVALID_ARGUMENT, problem);
}

inline std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const unsigned char c : text) {
    if (c < 0x20) {
      result += {'\\', 'u', '0', '0', "01"[c >> 4U], "0123456789abcdef"[c & 15U]};
      continue;
    }
    if (c == '"' || c == '\\') result += '\\';
    result += static_cast<char>(c);
  }
  return result + '"';
}

inline std::string format_header(const Header& header) {
  std::string text = "{";
  const auto separate = [&] { text += text.ends_with('{') || text.ends_with('[') ? "" : ","; };
  if (!header.metadata.empty()) {
    text += json_string(metadata_key) + ":{";
    for (const auto& [key, value] : header.metadata) {
      separate();
      text += json_string(key) + ":" + json_string(value);
    }
    text += "}";
  }
  for (const Entry& entry : header.entries) {
    separate();
    text += json_string(entry.name) + ":{\"dtype\":";
    for (const auto& [dtype, name] : type_names)
      text += dtype == entry.dtype ? json_string(name) : "";
    text += ",\"shape\":[";
    for (const int64_t size : entry.shape) {
      separate();
      text += std::to_string(size);
    }
    text += "],\"data_offsets\":[" + std::to_string(entry.begin) + "," + std::to_string(entry.end) +
            "]}";
  }
  if (!is_utf8(text)) refuse("a name or some metadata is not UTF-8");
  // Readers that map the file want the elements aligned.
  text += "}";
  return text + std::string(-text.size() % 8, ' ');
}

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text), size_(text.size()) {}

  Header parse() {
    if (!is_utf8(rest_)) refuse("its header is not UTF-8");
    Header header;
    object([&](const std::string& name) {
      if (name != metadata_key) return header.entries.push_back(entry(name));
      if (!take("null")) object([&](const std::string& key) { header.metadata[key] = string(); });
    });
    skip_space();
    if (!rest_.empty()) expected("nothing more");
    return header;
  }

 private:
  [[noreturn]] void expected(const std::string& what) const {
    refuse("its header is malformed: expected " + what + " at byte " +
           std::to_string(8 + size_ - rest_.size()));
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool take(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void need(std::string_view token) {
    if (!take(token)) expected("'" + std::string(token) + "'");
  }

  template <class Member>
  void object(const Member& member) {
    need("{");
    if (take("}")) return;
    Metadata seen;
    do {
      const std::string key = string();
      if (!seen.emplace(key, "").second) refuse("its header has " + json_string(key) + " twice");
      need(":");
      member(key);
    } while (take(","));
    need("}");
  }

  Ints sizes() {
    Ints list;
    need("[");
    if (take("]")) return list;
    do {
      skip_space();
      const auto [stop, problem] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), list.emplace_back());
      if (problem != std::errc() || list.back() < 0) expected("a size from 0 to 2^63 - 1");
      if (list.size() > SW_MAX_RANK) expected("at most " + std::to_string(SW_MAX_RANK) + " sizes");
      rest_.remove_prefix(stop - rest_.data());
    } while (take(","));
    need("]");
    return list;
  }

  char next() {
    if (rest_.empty() || static_cast<unsigned char>(rest_[0]) < 0x20) expected("a string's end");
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  uint32_t four_digits() {
    const char digits[] = {next(), next(), next(), next()};
    uint32_t code = 0;
    if (std::from_chars(digits, digits + 4, code, 16).ptr != digits + 4) expected("hex digits");
    return code;
  }

  // What follows "\u", as UTF-8.
  std::string code_point() {
    uint32_t code = four_digits();
    if (code >> 11U == 0x1B) {
      const uint32_t low = code < 0xDC00 && next() == '\\' && next() == 'u' ? four_digits() : 0;
      if (low >> 10U != 0x37) expected("a pair of surrogates");
      code = 0x10000 + ((code & 0x3FFU) << 10U | (low & 0x3FFU));
    }
    if (code < 0x80) return {static_cast<char>(code)};
    uint32_t more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    std::string text = {static_cast<char>(0xFF80U >> more | code >> 6 * more)};
    while (more-- > 0) text += static_cast<char>(0x80U | (code >> 6 * more & 0x3FU));
    return text;
  }

  std::string string() {
    constexpr std::string_view escapes = "\"\\/bfnrt";
    need("\"");
    std::string text;
    for (char c = next(); c != '"'; c = next()) {
      if (c != '\\') {
        text += c;
      } else if (const char code = next(); code == 'u') {
        text += code_point();
      } else {
        if (escapes.find(code) == escapes.npos) expected("an escape");
        text += "\"\\/\b\f\n\r\t"[escapes.find(code)];
      }
    }
    return text;
  }

  Entry entry(const std::string& name) {
    const std::string label = "tensor " + json_string(name);
    Entry result{name};
    int fields = 0;
    object([&](const std::string& key) {
      ++fields;
      if (key == "shape") {
        result.shape = sizes();
      } else if (key == "data_offsets") {
        const Ints range = sizes();
        if (range.size() != 2) refuse(label + " must have two offsets");
        result.begin = range[0];
        result.end = range[1];
      } else if (key == "dtype") {
        const std::string given = string();
        for (const auto& [dtype, known] : type_names) result.dtype |= known == given ? dtype : 0;
        if (result.dtype == 0) refuse(label + " has the unsupported type " + json_string(given));
      } else {
        refuse(label + " has the unknown field " + json_string(key));
      }
    });
    if (fields != 3) refuse(label + " lacks its dtype, shape or data_offsets");
    return result;
  }

  std::string_view rest_;
  size_t size_;
};

}  // namespace detail::safetensors
}  // namespace samewise
