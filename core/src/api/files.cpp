#include <memory>

#include "api/entry.hpp"
#include "files/formats.hpp"

using namespace samewise::core;

namespace {

std::string_view need_text(const char* text, uint64_t size, std::string_view what) {
  return {need_list(text, size, what).data(), size};
}

std::vector<FileEntry> read_file_entries(const sw_file_entry* const* list, uint64_t count) {
  std::vector<FileEntry> entries;
  for (const sw_file_entry* given : need_list(list, count, "the list of entries")) {
    const sw_file_entry entry = read_struct(given, "an entry");
    const std::span offsets(entry.string_offsets,
                            entry.string_offsets != nullptr ? entry.string_count + 1 : 0);
    if (!std::ranges::is_sorted(offsets) ||
        (!offsets.empty() && offsets.back() > entry.text_size)) {
      invalid("the offsets of an entry's strings must rise, and stay within its text");
    }
    entries.push_back({need_text(entry.name, entry.name_size, "an entry's name"), entry.tensor,
                       need_text(entry.text, entry.text_size, "an entry's text"), offsets});
  }
  return entries;
}

void write_kind(sw_file_kind* out_kind, std::string_view start) {
  read_known_fields(out_kind, "out_kind");
  write_struct(out_kind, identify(start));
}

}  // namespace

sw_status sw_identify_bytes(const char* start, uint64_t size, sw_file_kind* out_kind) {
  return api_call([&] { write_kind(out_kind, need_text(start, size, "start")); });
}

sw_status sw_identify_file(const char* path, sw_file_kind* out_kind) {
  return api_call([&] { write_kind(out_kind, InputFile(&need(path, "path")).start()); });
}

sw_status sw_read_tensors(const char* path, sw_file_format format,
                          const sw_file_entry* const* needed, uint64_t needed_count,
                          sw_file_visitor visit, void* user) {
  const auto pass_on = [&](const FileEntry& entry) {
    const sw_file_entry exposed{sizeof exposed, entry.name.data(), entry.name.size(),
                                entry.tensor,   entry.text.data(), entry.text.size()};
    if (visit(user, &exposed) != 0) fail(SW_CANCELLED, "cancelled");
  };
  return api_call([&] {
    if (visit == nullptr) invalid("visit is null");
    const InputFile file(&need(path, "path"));
    Reader reader = file.reader();
    switch (format) {
      case SW_FORMAT_NPY: pass_on({"", read_npy(reader).get()}); break;
      case SW_FORMAT_NPZ:
        read_npz(path, reader.left, read_file_entries(needed, needed_count), pass_on);
        break;
      case SW_FORMAT_SAFETENSORS: read_safetensors(file, pass_on); break;
      default: invalid("the format ", format, " is unknown");
    }
    file.check_unchanged();
  });
}

sw_status sw_write_tensors(const char* path, sw_file_format format,
                           const sw_file_entry* const* entries, uint64_t count) {
  return api_call([&] {
    const std::vector<FileEntry> given = read_file_entries(entries, count);
    if (format == SW_FORMAT_NPY && count != 1) invalid("an .npy holds one tensor, not ", count);
    sw_output_file file(&need(path, "path"));
    switch (format) {
      case SW_FORMAT_NPY: file.append(format_npy(given[0])); break;
      case SW_FORMAT_NPZ: write_npz(file, given); break;
      case SW_FORMAT_SAFETENSORS: write_safetensors(file, given); break;
      default: invalid("the format ", format, " is unknown");
    }
    file.commit();
  });
}

sw_status sw_output_file_open(const char* path, sw_output_file** out_file) {
  return api_make(out_file, "out_file",
                  [&] { return std::make_unique<sw_output_file>(&need(path, "path")); });
}

sw_status sw_output_file_append(sw_output_file* file, const char* bytes, uint64_t size) {
  return api_call([&] { need(file, "file").append(need_text(bytes, size, "bytes")); });
}

sw_status sw_output_file_commit(sw_output_file* file) {
  return api_call([&] { need(file, "file").commit(); });
}

void sw_output_file_release(sw_output_file* file) { delete file; }
