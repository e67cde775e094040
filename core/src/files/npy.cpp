// NumPy's .npy: a magic, a version, a Python dict that gives type, order and shape, then the data.
#include <boost/locale/encoding_utf.hpp>
#include <charconv>

#include "files/formats.hpp"

namespace samewise::core {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

constexpr std::pair<std::string_view, sw_dtype> numpy_types[] = {
    {"b1", SW_BOOL}, {"i1", SW_I8},  {"i2", SW_I16}, {"i4", SW_I32},
    {"i8", SW_I64},  {"u1", SW_U8},  {"u2", SW_U16}, {"u4", SW_U32},
    {"u8", SW_U64},  {"f2", SW_F16}, {"f4", SW_F32}, {"f8", SW_F64}};

std::string read_npy_header(Reader& reader) {
  if (reader.left < npy_magic.size() || reader.read_text(npy_magic.size()) != npy_magic) {
    fail(SW_DECLINED, "it is no .npy array");
  }
  const int version = static_cast<unsigned char>(reader.read_text(2)[0]);
  if (version < 1 || version > 3)
    fail(SW_DECLINED, "version ", version, " of .npy is not supported");
  uint32_t length = 0;
  reader.read(&length, version == 1 ? 2 : 4);
  return reader.read_text(length);
}

// The header from the start of that key's value.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == header.npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == header.npos) invalid("the .npy header has no \"", key, "\"");
  return header.substr(start);
}

// `descr` starts with the quoted code, such as '<f4'.
sw_dtype numpy_dtype(std::string_view descr) {
  if (descr[0] == '[') fail(SW_DECLINED, "it holds records, and not plain numbers");
  const std::string_view code = descr.substr(1, descr.find(descr[0], 1) - 1);
  for (const auto& [name, dtype] : numpy_types) {
    if (code.size() == 3 && code.ends_with(name)) return dtype;
  }
  if (code == "|O") fail(SW_DECLINED, "it holds pickled Python objects, and not plain numbers");
  if (code.find_first_of("US") == 1) {
    fail(SW_DECLINED,
         "it holds text, and not plain numbers; give a model's strings as their indices");
  }
  fail(SW_DECLINED, "NumPy's type \"", code, "\" is not supported",
       code.find('V') == code.npos ? "" : "; pass bf16 and 8-bit floats as ONNX .pb");
}

Ints numpy_shape(std::string_view rest) {
  if (rest[0] != '(' || rest.find(')') == rest.npos) invalid("the .npy header's shape is broken");
  rest = rest.substr(1, rest.find(')') - 1);
  Ints shape;
  // Python 2 wrote an L after each number.
  for (size_t start = 0; (start = rest.find_first_not_of(", L", start)) != rest.npos;) {
    int64_t size = 0;
    const auto [end, problem] = std::from_chars(&rest[start], rest.data() + rest.size(), size);
    if (problem != std::errc()) invalid("the .npy header's shape is broken");
    shape.push_back(size);
    start = end - rest.data();
  }
  if (shape.size() > SW_MAX_RANK) {
    fail(SW_DECLINED, "the rank is ", shape.size(), ", and the limit is ", +SW_MAX_RANK);
  }
  return shape;
}

// Reads the memory of `stored` with its first axis varying fastest.
Ref<Tensor> from_column_major(const Tensor& stored) {
  const Ints& shape = stored.type().shape;
  Ints strides = dense_strides({shape.rbegin(), shape.rend()});
  std::ranges::reverse(strides);
  sw_view view = stored.view();
  view.strides = strides.data();
  return copy_in(nullptr, Tensor(view));
}

std::string npy_header(std::string_view code, const Ints& shape) {
  std::string header = join("{'descr': '<", code, "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : shape) header += join(size, ", ");
  header += ")}";
  // The data starts at a multiple of 64, after ten bytes, the header and its newline.
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';

  std::string content(npy_magic);
  content += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  return content + header;
}

std::string format_strings(const FileEntry& entry, const Tensor& indices) {
  if (indices.type().dtype != SW_I64) invalid("the indices of strings must be i64");
  const auto& offsets = entry.string_offsets;
  std::vector<std::u32string> picked;
  size_t width = 1;
  const auto* first = reinterpret_cast<const int64_t*>(indices.origin());
  for (const int64_t i : std::span(first, indices.type().count())) {
    if (i < 0 || i >= std::ssize(offsets) - 1) invalid("there is no string ", i);
    auto text = decode_utf8(entry.text.substr(offsets[i], offsets[i + 1] - offsets[i]));
    if (!text) invalid("string ", i, " is not UTF-8");
    width = std::max(width, picked.emplace_back(std::move(*text)).size());
  }
  std::string content = npy_header(join("U", width), indices.type().shape);
  for (std::u32string& text : picked) {
    text.resize(width);
    content.append(reinterpret_cast<const char*>(text.data()), width * sizeof(char32_t));
  }
  return content;
}

}  // namespace

Ref<Tensor> read_elements(Reader& reader, const Type& type) {
  auto tensor = Ref<Tensor>::make(type, nullptr);
  reader.read(tensor->origin(), type.bytes());
  // Backends rely on a bool being 0 or 1.
  for (std::byte& byte : std::span(tensor->origin(), type.dtype == SW_BOOL ? type.count() : 0)) {
    byte = std::min(byte, std::byte{1});
  }
  return tensor;
}

Ref<Tensor> dense_on_host(Tensor& tensor) {
  if (tensor.device() == nullptr && tensor.is_dense() && tensor.is_aligned()) return Ref(&tensor);
  return copy_in(nullptr, tensor);
}

std::optional<std::u32string> decode_utf8(std::string_view text) try {
  namespace conv = boost::locale::conv;
  return conv::utf_to_utf<char32_t>(text.begin(), text.end(), conv::stop);
} catch (const boost::locale::conv::conversion_error&) {
  return {};
}

Ref<Tensor> read_npy(Reader& reader) {
  const std::string header = read_npy_header(reader);
  const std::string_view descr = header_value(header, "descr");
  const Type type{numpy_dtype(descr), numpy_shape(header_value(header, "shape"))};
  type.check();
  if (std::cmp_not_equal(reader.left, type.bytes())) {
    invalid(dtype_text(type.dtype), " ", list_text(type.shape), " takes ", type.bytes(),
            " bytes, but there are ", reader.left,
            std::cmp_less(reader.left, type.bytes()) ? "; was the file cut short?" : "");
  }
  Ref<Tensor> tensor = read_elements(reader, type);
  const int64_t width = element_size(type.dtype);
  for (int64_t at = 0, end = descr[1] == '>' ? type.bytes() : 0; at < end; at += width) {
    std::reverse(tensor->origin() + at, tensor->origin() + at + width);
  }
  if (type.count() > 0 && header_value(header, "fortran_order").starts_with("True")) {
    return from_column_major(*tensor);
  }
  return tensor;
}

std::string format_npy(const FileEntry& entry) {
  if (entry.tensor == nullptr) invalid("NumPy's formats have no metadata");
  const Ref<Tensor> tensor = dense_on_host(*entry.tensor);
  if (!entry.string_offsets.empty()) return format_strings(entry, *tensor);
  const Type& type = tensor->type();
  for (const auto& [code, dtype] : numpy_types) {
    if (dtype == type.dtype) return npy_header(code, type.shape).append(bytes_of(*tensor));
  }
  const auto wide = Ref<Tensor>::make(Type::from(SW_F32, type.shape.data(), type.rank()), nullptr);
  std::vector<double> numbers(type.count());
  sw_dtype_decode(type.dtype, tensor->origin(), numbers.size(), numbers.data());
  sw_dtype_encode(SW_F32, numbers.data(), numbers.size(), wide->origin());
  return format_npy({"", wide.get()});
}

}  // namespace samewise::core
