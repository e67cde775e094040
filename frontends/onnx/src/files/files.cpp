#include <filesystem>
#include <samewise/cpp/atomic_file.hpp>
#include <set>

#include "errors.hpp"
#include "files/formats.hpp"
#include "proto/proto.hpp"

namespace samewise::onnx {
namespace {

namespace fs = std::filesystem;

NamedTensors parse_npz(std::string_view content, const std::vector<std::string>& needed) {
  NamedTensors tensors;
  std::exception_ptr passed_over;
  for (ZipEntry& entry : parse_zip(content)) {
    const std::string bytes = std::move(entry.content);
    const std::string name =
        entry.name.substr(0, entry.name.size() - (entry.name.ends_with(".npy") ? 4 : 0));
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

std::string format_npz(const NamedTensors& tensors) {
  std::vector<ZipEntry> entries;
  std::set<std::string> seen;  // A model may list one tensor as an output twice.
  for (const auto& [name, tensor] : tensors) {
    if (seen.insert(name).second) entries.push_back({name + ".npy", format_npy(tensor)});
  }
  return format_zip(entries);
}

}  // namespace

File open_file(const std::string& path) {
  std::error_code problem;
  const fs::file_status status = fs::status(path, problem);
  if (problem) throw Error(SW_IO_ERROR, "cannot read it: " + problem.message());
  if (fs::is_directory(status)) throw Error(SW_IO_ERROR, "it is a folder, not a file");
  if (!fs::is_regular_file(status)) throw Error(SW_IO_ERROR, "it is not a regular file");
  if (fs::file_size(path, problem) == 0) invalid("the file is empty");
  return File(path);
}

void refuse_stand_ins(std::string_view content) {
  if (content.starts_with("version https://git-lfs")) {
    invalid("it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
  const bool zipped_pickle =
      content.starts_with("PK\3\4") && content.substr(0, 512).find("data.pkl") != content.npos;
  if (zipped_pickle || content.starts_with("\x80\x02\x8a\x0a")) {
    invalid(
        "it is a PyTorch checkpoint; export a model with torch.onnx.export, and save a tensor "
        "with numpy.save");
  }
  if (content.starts_with("<!DOCTYPE") || content.starts_with("<!doctype") ||
      content.starts_with("<html")) {
    invalid("it is a web page; download the raw file instead");
  }
}

NamedTensors read_tensors(const std::string& path, const std::vector<std::string>& needed) {
  return within(path, [&]() -> NamedTensors {
    const File file = open_file(path);
    const std::string_view content = content_of(file);
    refuse_stand_ins(content);
    if (content.starts_with(npy_magic)) return {{"", parse_npy(content)}};
    if (content.starts_with("PK")) return parse_npz(content, needed);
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

void write_tensors(const std::string& path, const NamedTensors& tensors) {
  check_tensor_path(path, tensors.size());
  write_file(path, within(path, [&] {
               if (path.ends_with(".npz")) return format_npz(tensors);
               return path.ends_with(".npy") ? format_npy(tensors[0].tensor)
                                             : format_tensor_proto(tensors[0]);
             }));
}

void write_file(const std::string& path, std::string_view content) {
  within(path, [&] { write_atomically(path, [&](const Append& append) { append(content); }); });
}

}  // namespace samewise::onnx
