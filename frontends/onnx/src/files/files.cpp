#include <map>
#include <samewise/cpp/atomic_file.hpp>
#include <samewise/cpp/file_kind.hpp>
#include <samewise/cpp/utf8.hpp>
#include <set>

#include "errors.hpp"
#include "files/formats.hpp"
#include "proto/proto.hpp"

namespace samewise::onnx {
namespace {

// NumPy's key is the tensor's name, slashes and all. But with "../" it would climb out of the
// folder that the archive is unpacked in, and Python cannot read a NUL or broken UTF-8.
std::string npz_key(const std::string& name) {
  const bool climbs = name.find("../") != name.npos || name.find("..\\") != name.npos;
  if (!climbs && name.find('\0') == name.npos && samewise::detail::is_utf8(name)) return name;
  std::string key;
  for (const unsigned char c : name) {
    if (c >= ' ' && c <= '~' && c != '.' && c != '%') {
      key += static_cast<char>(c);
    } else {
      key += {'%', "0123456789ABCDEF"[c >> 4U], "0123456789ABCDEF"[c & 15U]};
    }
  }
  return key;
}

NamedTensors parse_npz(std::string_view content, const std::vector<std::string>& needed) {
  NamedTensors tensors;
  std::exception_ptr passed_over;
  std::map<std::string, std::string> needed_by_key;
  for (const std::string& name : needed) needed_by_key[npz_key(name)] = name;
  for (ZipEntry& entry : parse_zip(content)) {
    const std::string bytes = std::move(entry.content);
    std::string name = entry.name;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    if (needed_by_key.contains(name)) name = needed_by_key[name];
    try {
      tensors.push_back({name, within(entry.name, [&] { return parse_npy(bytes); })});
    } catch (const Error& error) {
      if (error.status() != SW_DECLINED || std::ranges::count(needed, name) > 0) throw;
      passed_over = std::current_exception();
    }
  }
  if (tensors.empty() && passed_over) std::rethrow_exception(passed_over);
  return tensors;
}

std::string format_array(const NamedTensor& named, const StringTables& tables) {
  const auto table = tables.find(named.name);
  return table == tables.end() ? format_npy(named.tensor) : format_npy(named.tensor, table->second);
}

std::string format_npz(const NamedTensors& tensors, const StringTables& tables) {
  std::vector<ZipEntry> entries;
  std::set<std::string> seen;  // A model may list one tensor as an output twice.
  for (const NamedTensor& named : tensors) {
    if (!seen.insert(named.name).second) continue;
    entries.push_back({npz_key(named.name) + ".npy", format_array(named, tables)});
  }
  return format_zip(entries);
}

}  // namespace

File open_file(const std::string& path, const std::function<void(std::string_view)>& check) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) samewise::detail::fail_with_errno("cannot read it");
  samewise::detail::need_regular_file(status.st_mode);
  if (status.st_size == 0) invalid("the file is empty");
  const samewise::detail::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK),
                                          "cannot read it");
  std::string start(samewise::detail::telling_bytes, '\0');
  start.resize(std::max<ssize_t>(::read(file.get(), start.data(), start.size()), 0));
  check(start);
  return File(path);
}

void refuse_stand_ins(std::string_view content) {
  const std::string kind = samewise::detail::stand_in_kind(content);
  if (!kind.empty()) invalid("it is {}", kind);
}

void refuse_other_kinds(std::string_view content, std::string_view wanted) {
  const std::string kind = samewise::detail::file_kind(content);
  if (!kind.empty()) invalid("it is no {}: it is {}", wanted, kind);
}

NamedTensors read_tensors(const std::string& path, const std::vector<std::string>& needed) {
  return within(path, [&]() -> NamedTensors {
    const File file = open_file(path, refuse_stand_ins);
    const std::string_view content = content_of(file);
    if (content.starts_with(npy_magic)) return {{"", parse_npy(content)}};
    if (content.starts_with("PK")) return parse_npz(content, needed);
    refuse_other_kinds(content, ".npy, .npz or ONNX .pb tensor");
    if (path.ends_with(".onnx")) invalid("it is named as a model, and a tensor is needed here");
    if (path.ends_with(".npy") || path.ends_with(".npz")) {
      invalid("it does not start as NumPy's files do");
    }
    return {parse_tensor_proto(content)};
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
  write_file(path, within(path, [&] {
               if (path.ends_with(".npz")) return format_npz(tensors, tables);
               if (path.ends_with(".npy")) return format_array(tensors[0], tables);
               if (tables.contains(tensors[0].name)) unsupported("strings need .npy or .npz");
               return format_tensor_proto(tensors[0]);
             }));
}

void write_file(const std::string& path, std::string_view content) {
  within(path, [&] { write_atomically(path, [&](const Append& append) { append(content); }); });
}

}  // namespace samewise::onnx
