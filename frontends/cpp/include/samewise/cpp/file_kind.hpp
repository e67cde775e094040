// What a file is, for the message when it is not what was asked for.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <samewise/cpp/error.hpp>
#include <string>
#include <string_view>

namespace samewise::detail {

inline void need_regular_file(mode_t mode) {
  if (S_ISREG(mode)) return;
  throw Error(SW_IO_ERROR, S_ISDIR(mode)    ? "it is a folder, not a file"
                           : S_ISFIFO(mode) ? "it is a pipe, not a regular file; save it to one"
                                            : "it is not a regular file");
}

// The functions below look at no more of a file than this.
inline constexpr size_t telling_bytes = 4096;

inline std::string_view without_leading_space(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// "a Git LFS pointer; ...", or empty. These marks are too long to start raw weights by chance.
inline std::string stand_in_kind(std::string_view start) {
  start = start.substr(0, telling_bytes);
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
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != text.npos;
  };
  if (has(entry, "/data.pkl") || has(entry, "/data/0FB") ||
      (start.starts_with('\x80') && has(start.substr(0, 24), "\x8a\x0a\x6c\xfc\x9c\x46"))) {
    return "a PyTorch checkpoint; export a model with torch.onnx.export, save weights with "
           "safetensors.torch.save_file, and a tensor with numpy.save";
  }
  return "";
}

// The same, for every kind that is known by its start. It is empty for ONNX's files.
inline std::string file_kind(std::string_view start) {
  using namespace std::string_view_literals;
  struct Mark {
    size_t offset;
    std::string_view bytes;
    const char* kind;
  };
  static constexpr Mark marks[] = {
      {0, "\x93NUMPY", "a NumPy array"},
      {0, "PK\3\4", "a ZIP archive, such as an .npz, a .keras file or a PyTorch checkpoint"},
      {4, "\0\0\0\0{\""sv, "a safetensors file, which has named tensors but no graph"},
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
  if (std::string kind = stand_in_kind(start); !kind.empty()) return kind;
  for (const auto& [offset, bytes, kind] : marks) {
    if (start.substr(std::min(offset, start.size())).starts_with(bytes)) return kind;
  }
  const std::string_view text = without_leading_space(start.substr(0, telling_bytes));
  const auto is_text = [](unsigned char c) { return c >= ' ' || (c >= '\t' && c <= '\r'); };
  if (text.empty() || !std::ranges::all_of(text, is_text)) return "";
  const std::string_view line = text.substr(0, std::min<size_t>(text.find_first_of("\r\n"), 40));
  const auto is_ascii = [](char c) { return c >= ' ' && c <= '~'; };
  return std::ranges::all_of(line, is_ascii) ? "text, which starts: " + std::string(line) : "";
}

}  // namespace samewise::detail
