// Writing a file atomically, and the calls of <samewise/files.h> for the other frontends.
#pragma once

#include <samewise/files.h>

#include <functional>
#include <samewise/cpp/tensor.hpp>

namespace samewise {
namespace detail {

inline const char* c_path(const std::string& path) {
  if (path.find('\0') != path.npos) throw Error(SW_INVALID_ARGUMENT, "the path holds a NUL");
  return path.c_str();
}

inline sw_file_kind identify_bytes(std::string_view start) {
  sw_file_kind kind{sizeof kind};
  check(sw_identify_bytes(start.data(), start.size(), &kind));
  return kind;
}

inline sw_file_entry file_entry(const std::string& name, const Tensor& tensor = {}) {
  return {sizeof(sw_file_entry), name.data(), name.size(), tensor.get()};
}

inline std::vector<const sw_file_entry*> addresses(const std::vector<sw_file_entry>& entries) {
  std::vector<const sw_file_entry*> list;
  for (const sw_file_entry& entry : entries) list.push_back(&entry);
  return list;
}

// Calls `take(name, tensor, text)` for each entry. It may only fail for lack of memory.
template <class Take>
void read_entries(const std::string& path, sw_file_format format,
                  const std::vector<sw_file_entry>& needed, Take take) {
  const auto visit = [](void* user, const sw_file_entry* entry) -> int32_t {
    try {
      (*static_cast<Take*>(user))(std::string(entry->name, entry->name_size),
                                  Tensor::share(entry->tensor),
                                  std::string_view(entry->text, entry->text_size));
      return 0;
    } catch (...) {
      return 1;
    }
  };
  const sw_status status =
      sw_read_tensors(c_path(path), format, addresses(needed).data(), needed.size(), visit, &take);
  if (status == SW_CANCELLED) throw std::bad_alloc();
  check(status);
}

inline void write_entries(const std::string& path, sw_file_format format,
                          const std::vector<sw_file_entry>& entries) {
  check(sw_write_tensors(c_path(path), format, addresses(entries).data(), entries.size()));
}

}  // namespace detail

// Appends to the file that is being written.
using Append = std::function<void(std::string_view bytes)>;

// Whatever fails, the path holds either its old content or all that `produce` appended. A link is
// followed, and an old file's permissions are kept. Errors do not name the path.
inline void write_atomically(const std::string& path,
                             const std::function<void(const Append&)>& produce) {
  sw_output_file* file = nullptr;
  check(sw_output_file_open(detail::c_path(path), &file));
  const std::unique_ptr<sw_output_file, void (*)(sw_output_file*)> owner(file,
                                                                         sw_output_file_release);
  produce([&](std::string_view bytes) {
    check(sw_output_file_append(file, bytes.data(), bytes.size()));
  });
  check(sw_output_file_commit(file));
}

}  // namespace samewise
