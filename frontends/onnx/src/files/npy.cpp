// NumPy's .npy: a magic, a version, a Python dict that gives type, order and shape, then the data.
#include <charconv>
#include <cstring>
#include <filesystem>
#include <samewise/cpp/utf8.hpp>

#include "errors.hpp"
#include "files/formats.hpp"

namespace samewise::onnx {
namespace {

constexpr std::pair<std::string_view, sw_dtype> numpy_types[] = {
    {"b1", SW_BOOL}, {"i1", SW_I8},  {"i2", SW_I16}, {"i4", SW_I32},
    {"i8", SW_I64},  {"u1", SW_U8},  {"u2", SW_U16}, {"u4", SW_U32},
    {"u8", SW_U64},  {"f2", SW_F16}, {"f4", SW_F32}, {"f8", SW_F64}};

// The header from the start of that key's value.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == header.npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == header.npos) invalid("the .npy header has no \"{}\"", key);
  return header.substr(start);
}

struct NumpyType {
  sw_dtype dtype;
  bool big_endian;
};

NumpyType header_type(std::string_view header) {
  const std::string_view value = header_value(header, "descr");
  if (value[0] == '[') unsupported("it holds records, and not plain numbers");
  const std::string_view code = value.substr(1, value.find(value[0], 1) - 1);
  for (const auto& [name, dtype] : numpy_types) {
    if (code.size() == 3 && code.ends_with(name)) return {dtype, code[0] == '>'};
  }
  if (code == "|O") unsupported("it holds pickled Python objects, and not plain numbers");
  if (code.find_first_of("US") == 1) {
    unsupported("it holds text, and not plain numbers; give a model's strings as their indices");
  }
  unsupported("NumPy's type \"{}\" is not supported{}", code,
              code.find('V') == code.npos ? "" : "; pass bf16 and 8-bit floats as ONNX .pb");
}

Shape header_shape(std::string_view header) {
  std::string_view rest = header_value(header, "shape");
  if (rest[0] != '(' || rest.find(')') == rest.npos) invalid("the .npy header's shape is broken");
  rest = rest.substr(1, rest.find(')') - 1);
  Shape shape;
  // Python 2 wrote an L after each number.
  for (size_t start = 0; (start = rest.find_first_not_of(", L", start)) != rest.npos;) {
    const auto [end, problem] =
        std::from_chars(rest.data() + start, rest.data() + rest.size(), shape.emplace_back());
    if (problem != std::errc()) invalid("the .npy header's shape is broken");
    start = end - rest.data();
  }
  return shape;
}

void reverse_bytes(const Tensor& tensor) {
  char* element = static_cast<char*>(tensor.data());
  const int64_t size = element_size(tensor.dtype());
  for (int64_t left = tensor.count(); left > 0; --left, element += size) {
    std::reverse(element, element + size);
  }
}

// Reads the memory of `stored` with its first axis varying fastest.
Tensor from_column_major(const Tensor& stored) {
  Ints strides;
  int64_t stride = 1;
  for (const int64_t size : stored.shape()) {
    strides.push_back(stride);
    stride *= size;
  }
  return Tensor::wrap(stored.dtype(), stored.shape(), strides, stored.data()).copy();
}

std::string npy_header(std::string_view type, const Shape& shape) {
  std::string header = "{'descr': '<" + std::string(type) + "', 'fortran_order': False, ";
  header += "'shape': (";
  for (const int64_t size : shape) header += std::to_string(size) + ", ";
  header += ")}";
  // The data starts at a multiple of 64, after ten bytes, the header and its newline.
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';

  std::string content(npy_magic);
  content += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  return content + header;
}

}  // namespace

Tensor tensor_from_bytes(sw_dtype dtype, const Shape& shape, std::string_view bytes) {
  const int64_t wanted = checked_bytes(dtype, shape);
  if (std::ssize(bytes) != wanted) {
    invalid("{} {} takes {} bytes, but there are {}{}", dtype_name(dtype), list_text(shape), wanted,
            bytes.size(), std::ssize(bytes) < wanted ? "; was the file cut short?" : "");
  }
  Tensor tensor = Tensor::empty(dtype, shape);
  char* const out = static_cast<char*>(tensor.data());
  if (dtype == SW_BOOL) {
    std::ranges::transform(bytes, out, [](char byte) { return static_cast<char>(byte != 0); });
  } else {
    std::ranges::copy(bytes, out);
  }
  return tensor;
}

Tensor parse_npy(std::string_view content) {
  if (!content.starts_with(npy_magic)) unsupported("it is no .npy array");
  if (content.size() < 12) invalid("the .npy header is cut short");
  const int version = static_cast<unsigned char>(content[6]);
  if (version < 1 || version > 3) unsupported("version {} of .npy is not supported", version);
  const size_t start = version == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, &content[8], start - 8);
  if (length > content.size() - start) invalid("the .npy header is cut short");

  const std::string_view header = content.substr(start, length);
  const auto [dtype, big_endian] = header_type(header);
  Tensor tensor = tensor_from_bytes(dtype, header_shape(header), content.substr(start + length));
  if (big_endian) reverse_bytes(tensor);
  if (tensor.count() > 0 && header_value(header, "fortran_order").starts_with("True")) {
    return from_column_major(tensor);
  }
  return tensor;
}

std::string format_npy(const Tensor& tensor) {
  const auto* type = std::ranges::find(numpy_types, tensor.dtype(),
                                       &std::pair<std::string_view, sw_dtype>::second);
  if (type == std::end(numpy_types)) {
    return format_npy(Tensor::from_doubles(SW_F32, tensor.shape(), tensor.to_doubles()));
  }
  return npy_header(type->first, tensor.shape()).append(content_of(tensor.plain()));
}

std::string format_npy(const Tensor& indices, const std::vector<std::string>& strings) {
  std::vector<std::u32string> picked;
  size_t width = 1;
  for (const int64_t index : indices.to_vector<int64_t>()) {
    if (index < 0 || index >= std::ssize(strings)) invalid("there is no string {}", index);
    if (!samewise::detail::is_utf8(strings[index])) invalid("string {} is not UTF-8", index);
    const std::u8string text(strings[index].begin(), strings[index].end());
    width = std::max(width, picked.emplace_back(std::filesystem::path(text).u32string()).size());
  }
  std::string content = npy_header("U" + std::to_string(width), indices.shape());
  for (std::u32string& text : picked) {
    text.resize(width);
    content.append(reinterpret_cast<const char*>(text.data()), width * sizeof(char32_t));
  }
  return content;
}

}  // namespace samewise::onnx
