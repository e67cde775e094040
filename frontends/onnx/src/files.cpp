#include "files.hpp"

#include <list>

#include "errors.hpp"
#include "proto/proto.hpp"

namespace samewise::onnx {

using samewise::detail::file_entry;

sw_file_kind identify_file(const std::string& path) {
  sw_file_kind kind{sizeof kind};
  check(sw_identify_file(samewise::detail::c_path(path), &kind));
  if (kind.is_certain != 0) invalid("it is {}", kind.description);
  return kind;
}

void refuse_known_kind(const sw_file_kind& kind, std::string_view wanted) {
  if (*kind.description != 0) invalid("it is no {}: it is {}", wanted, kind.description);
}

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

NamedTensors read_tensors(const std::string& path, const std::vector<std::string>& needed) {
  return within(path, [&]() -> NamedTensors {
    const sw_file_kind kind = identify_file(path);
    if (kind.format == SW_FORMAT_NPY || kind.format == SW_FORMAT_NPZ) {
      std::vector<sw_file_entry> names;
      for (const std::string& name : needed) names.push_back(file_entry(name));
      NamedTensors tensors;
      const auto take = [&](const std::string& name, const Tensor& tensor, std::string_view) {
        tensors.push_back({name, tensor});
      };
      samewise::detail::read_entries(path, kind.format, names, take);
      return tensors;
    }
    refuse_known_kind(kind, ".npy, .npz or ONNX .pb tensor");
    if (path.ends_with(".onnx")) invalid("it is named as a model, and a tensor is needed here");
    if (path.ends_with(".npy") || path.ends_with(".npz")) {
      invalid("it does not start as NumPy's files do");
    }
    return {parse_tensor_proto(content_of(File(path)))};
  });
}

void check_tensor_path(const std::string& path, size_t count) {
  within(path, [&] {
    if (path.ends_with(".npz")) return;
    if (!path.ends_with(".npy") && !path.ends_with(".pb")) {
      invalid("the name must end in .npz, .npy or .pb");
    }
    if (count != 1) invalid("such a file holds one tensor, and there are {}; use .npz", count);
  });
}

void write_tensors(const std::string& path, const NamedTensors& tensors,
                   const StringTables& tables) {
  check_tensor_path(path, tensors.size());
  if (path.ends_with(".pb")) {
    if (tables.contains(tensors[0].name)) unsupported("{}: strings need .npy or .npz", path);
    return write_file(path, within(path, [&] { return format_tensor_proto(tensors[0]); }));
  }
  std::vector<sw_file_entry> entries;
  std::list<std::pair<std::string, std::vector<uint64_t>>> joined_tables;
  for (const auto& [name, tensor] : tensors) {
    sw_file_entry& entry = entries.emplace_back(file_entry(name, tensor));
    if (!tables.contains(name)) continue;
    auto& [text, offsets] = joined_tables.emplace_back("", std::vector<uint64_t>{0});
    for (const std::string& string : tables.at(name)) offsets.push_back((text += string).size());
    entry.text = text.data();
    entry.text_size = text.size();
    entry.string_offsets = offsets.data();
    entry.string_count = offsets.size() - 1;
  }
  const sw_file_format format = path.ends_with(".npz") ? SW_FORMAT_NPZ : SW_FORMAT_NPY;
  within(path, [&] { samewise::detail::write_entries(path, format, entries); });
}

void write_file(const std::string& path, std::string_view content) {
  within(path, [&] { write_atomically(path, [&](const Append& append) { append(content); }); });
}

}  // namespace samewise::onnx
