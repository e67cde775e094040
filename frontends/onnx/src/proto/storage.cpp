#include "proto/storage.hpp"

#include <sys/stat.h>

#include <charconv>
#include <filesystem>

#include "errors.hpp"
#include "files.hpp"
#include "proto/wire.hpp"

namespace samewise::onnx {
namespace {

using std::filesystem::path;

uint64_t entry_number(const DataEntries& entries, std::string_view key, uint64_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  uint64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size()) {
    invalid("its {} is \"{}\", which is no size", key, text);
  }
  return number;
}

bool climbs_out(const path& relative) { return relative.empty() || *relative.begin() == ".."; }

// An untrusted model must not read other files of this machine. A hub's cache links both the
// model and its data into one folder of blobs, so the folder of the linked model counts too.
path locate_beside(const path& model, const std::string& location) {
  if (location.find('\0') != location.npos || path(location).is_absolute() ||
      climbs_out(path(location).lexically_normal())) {
    invalid("it is outside the model's folder");
  }
  std::error_code problem;
  const path folder = canonical(absolute(model, problem).parent_path(), problem);
  path target = canonical(folder / location, problem);
  if (problem) {
    throw Error(SW_IO_ERROR,
                "cannot read it: " + problem.message() + "; it belongs in " + folder.string());
  }
  if (climbs_out(target.lexically_relative(folder)) &&
      climbs_out(target.lexically_relative(canonical(model, problem).parent_path()))) {
    invalid("it links to {}, outside the model's folder", target.string());
  }
  return target;
}

}  // namespace

Ints FileStamp::identity_now() const {
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0) return {};
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

Storage::Storage(const std::string& model_path)
    : model_path_(model_path), stamps_{FileStamp(model_path)} {
  refuse_known_kind(identify_file(model_path), "ONNX model");
  keep("", File(model_path));
}

void Storage::keep(const std::string& location, const File& file) {
  opened_.emplace(location, file);
  files_[location] = Constant(file, 0, SW_U8, {std::ssize(file.bytes())});
}

void Storage::open_external(const std::string& location) {
  const std::string target = locate_beside(model_path_, location);
  stamps_.emplace_back(path(model_path_).parent_path() / location);
  identify_file(target);
  keep(location, targets_.try_emplace(target, target).first->second);
}

Constant Storage::range(const std::string& location, uint64_t offset, uint64_t length,
                        sw_dtype dtype, const Shape& shape) const {
  const auto file = opened_.find(location);
  const auto in_memory = std::make_shared<Tensor>();
  if (file == opened_.end()) *in_memory = files_.at(location).read();
  const std::string_view content = *in_memory ? content_of(*in_memory) : content_of(file->second);
  const uint64_t wanted = checked_bytes(dtype, shape);
  if (length != wanted) {
    invalid("{} {} takes {} bytes, but there are {}", dtype_name(dtype), list_text(shape), wanted,
            length);
  }
  if (offset > content.size() || length > content.size() - offset) {
    invalid("it has {} bytes, but {} are needed from byte {}; was it cut short?", content.size(),
            length, offset);
  }
  if (dtype == SW_BOOL) {
    return Constant(tensor_from_bytes(dtype, shape, content.substr(offset, length)));
  }
  if (!*in_memory) return {file->second, offset, dtype, shape};
  return Constant(
      Tensor::wrap(dtype, shape, {}, static_cast<char*>(in_memory->data()) + offset, in_memory));
}

Constant Storage::constant(const DataEntries& entries, sw_dtype dtype, const Shape& shape) {
  if (entries.contains(own_offset_key) && files_.contains("")) {
    return range("", entry_number(entries, own_offset_key, 0),
                 entry_number(entries, own_length_key, 0), dtype, shape);
  }
  const auto entry = entries.find("location");
  const std::string location = entry != entries.end() ? entry->second : "";
  const bool is_open = !location.empty() && files_.contains(location);
  if (!is_open && model_path_.empty()) {
    unsupported("its elements are in another file, which only a model's file can name");
  }
  if (entry == entries.end()) invalid("its external data has no location");
  const uint64_t offset = entry_number(entries, "offset", 0);
  const uint64_t length = entry_number(entries, "length", checked_bytes(dtype, shape));
  return within("the weights file \"" + location + "\"", [&] {
    if (!is_open) open_external(location);
    return range(location, offset, length, dtype, shape);
  });
}

Constant Storage::bytes(const DataEntries& entries) {
  const uint64_t length =
      entry_number(entries, entries.contains(own_offset_key) ? own_length_key : "length", 0);
  return length > 0 ? constant(entries, SW_U8, {static_cast<int64_t>(length)}) : Constant();
}

void Storage::count_sparse_bytes(int64_t bytes) {
  constexpr int64_t most = int64_t{1} << 33;
  sparse_bytes_ = checked_add(sparse_bytes_, bytes);
  if (sparse_bytes_ > most) {
    unsupported("made dense, the sparse weights take at least {} bytes; the limit is {}",
                sparse_bytes_, most);
  }
}

}  // namespace samewise::onnx
