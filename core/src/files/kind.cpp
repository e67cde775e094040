// What a file is, for the message when it is not what was asked for.
#include <algorithm>

#include "files/io.hpp"

namespace samewise::core {
namespace {

using namespace std::string_view_literals;

struct MagicNumber {
  size_t offset;
  std::string_view bytes;
  const char* description;
  sw_file_format format = 0;
};

constexpr const char* zip_description =
    "a ZIP archive, such as an .npz, a .keras file or a PyTorch checkpoint";

constexpr MagicNumber magic_numbers[] = {
    {0, "\x93NUMPY", "a NumPy array", SW_FORMAT_NPY},
    {0, "PK\3\4", zip_description, SW_FORMAT_NPZ},
    {0, "PK\5\6", zip_description, SW_FORMAT_NPZ},
    {4, "\0\0\0\0{\""sv, "a safetensors file, which has named tensors but no graph",
     SW_FORMAT_SAFETENSORS},
    {1, "\0\0\0TFL3"sv, "a TensorFlow Lite model; tf2onnx converts those to ONNX"},
    {1, "\0\0\0ORTM"sv, "a model in ONNX Runtime's .ort format; use the .onnx that it came from"},
    {0, "GGUF", "a GGUF file, which has named tensors but no graph"},
    {0, "\x89HDF\r\n", "an HDF5 file, such as a Keras model; tf2onnx converts those to ONNX"},
    {0, "\x89PNG", "a PNG image; decode it, and save the array with numpy.save"},
    {0, "\xFF\xD8\xFF", "a JPEG image; decode it, and save the array with numpy.save"},
    {0, "\x1F\x8B\x08", "compressed with gzip; unpack it first"},
    {0, "\xFD\x37zXZ", "compressed with xz; unpack it first"},
    {0, "\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"},
    {0, "\x80\x02", "a Python pickle"},
    {0, "\x80\x03", "a Python pickle"},
    {0, "\x80\x04", "a Python pickle"},
    {0, "\x80\x05", "a Python pickle"}};

std::string_view without_leading_space(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// Null if there is none. These magic numbers are too long to start raw weights by chance.
const char* certain_kind(std::string_view start) {
  std::string words(without_leading_space(start).substr(0, 32));
  for (char& c : words) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (words.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`";
  }
  if (words.starts_with("<!doctype") || words.starts_with("<html")) {
    return "a web page; download the raw file instead";
  }
  // An archive's first entry is the pickle, or for TorchScript a tensor. The older format pickles
  // this number first.
  const std::string_view entry = start.starts_with("PK\3\4") ? start.substr(0, 300) : "";
  if (entry.find("/data.pkl") != entry.npos || entry.find("/data/0FB") != entry.npos ||
      (start.starts_with('\x80') &&
       start.substr(0, 24).find("\x8a\x0a\x6c\xfc\x9c\x46") != start.npos)) {
    return "a PyTorch checkpoint; export a model with torch.onnx.export, save weights with "
           "safetensors.torch.save_file, and a tensor with numpy.save";
  }
  return nullptr;
}

// The first line, if the file is text and that line is printable ASCII.
std::string_view first_line(std::string_view start) {
  const std::string_view text = without_leading_space(start);
  const auto is_text = [](unsigned char c) { return c >= ' ' || (c >= '\t' && c <= '\r'); };
  const auto is_ascii = [](char c) { return c >= ' ' && c <= '~'; };
  const std::string_view line = text.substr(0, std::min<size_t>(text.find_first_of("\r\n"), 40));
  return std::ranges::all_of(text, is_text) && std::ranges::all_of(line, is_ascii) ? line : "";
}

}  // namespace

sw_file_kind identify(std::string_view start) {
  start = start.substr(0, identifying_bytes);
  if (const char* description = certain_kind(start)) {
    return {.is_certain = 1, .description = description};
  }
  for (const auto& [offset, bytes, description, format] : magic_numbers) {
    if (start.substr(std::min(offset, start.size())).starts_with(bytes)) {
      return {.format = format, .description = description};
    }
  }
  thread_local std::string text;
  const std::string_view line = first_line(start);
  text = line.empty() ? "" : join("text, which starts: ", line);
  return {.description = text.c_str()};
}

}  // namespace samewise::core
