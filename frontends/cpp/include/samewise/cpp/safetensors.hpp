// Named tensors in a safetensors file. Each error names the file.
#pragma once

#include <map>
#include <samewise/cpp/files.hpp>

namespace samewise {

using TensorMap = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

// The tensors may have any strides, and be on any device. Whatever fails, even on a full disk, the
// path holds either its old content or all of the new.
inline void save_safetensors(const std::string& path, const TensorMap& tensors,
                             const Metadata& metadata = {}) {
  detail::within(path, [&] {
    std::vector<sw_file_entry> entries;
    for (const auto& [name, tensor] : tensors) {
      if (!tensor) throw Error(SW_INVALID_ARGUMENT, "tensor \"" + name + "\" is empty");
      entries.push_back(detail::file_entry(name, tensor));
    }
    for (const auto& [key, value] : metadata) {
      entries.push_back(
          {sizeof(sw_file_entry), key.data(), key.size(), nullptr, value.data(), value.size()});
    }
    detail::write_entries(path, SW_FORMAT_SAFETENSORS, entries);
  });
}

// Dense host tensors, which owe nothing to the file afterwards.
inline TensorMap load_safetensors(const std::string& path, Metadata* out_metadata = nullptr) {
  TensorMap tensors;
  Metadata metadata;
  const auto take = [&](const std::string& name, const Tensor& tensor, std::string_view text) {
    if (tensor) {
      tensors[name] = tensor;
    } else {
      metadata[name] = text;
    }
  };
  detail::within(path, [&] { detail::read_entries(path, SW_FORMAT_SAFETENSORS, {}, take); });
  if (out_metadata != nullptr) *out_metadata = std::move(metadata);
  return tensors;
}

}  // namespace samewise
