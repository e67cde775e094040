// NumPy's .npz: a ZIP archive with an .npy for each tensor.
#include <dlfcn.h>
#include <zip.h>

#include <list>
#include <map>
#include <memory>
#include <set>

#include "files/formats.hpp"
#include "plugins/backend.hpp"

namespace samewise::core {
namespace {

// libzip needs OpenSSL. Linked into core, that would slow each start, and could take the place of
// a program's own OpenSSL. So an empty module links it, which is loaded privately at the first use.
void* libzip_symbol(const char* name) {
  static void* const module = [] {
    void* opened = dlopen((library_folder() + "/samewise/samewise-zip").c_str(), RTLD_NOW);
    if (opened == nullptr) fail(SW_UNAVAILABLE, "libzip did not load: ", dlerror());
    return opened;
  }();
  void* symbol = dlsym(module, name);
  if (symbol == nullptr) fail(SW_UNAVAILABLE, "libzip has no ", name);
  return symbol;
}
#define LIBZIP(name) reinterpret_cast<decltype(&(name))>(libzip_symbol(#name))

template <class T, class Result>
auto zip_owned(T* object, Result (*release)(T*)) {
  return std::unique_ptr<T, decltype(release)>(object, release);
}

[[noreturn]] void fail_with_zip(std::string_view what, int code) {
  if (code == ZIP_ER_MEMORY) throw std::bad_alloc();
  zip_error_t error{.zip_err = code};
  const auto cleanup = zip_owned(&error, LIBZIP(zip_error_fini));
  invalid(what, " (", LIBZIP(zip_error_strerror)(&error), ")");
}

void check_zip(bool is_done, zip_t* archive, std::string_view what) {
  if (!is_done) fail_with_zip(what, LIBZIP(zip_get_error)(archive)->zip_err);
}

// NumPy's key is the tensor's name, slashes and all. But with "../" it would climb out of the
// folder that the archive is unpacked in, and Python cannot read a NUL or broken UTF-8.
std::string npz_key(std::string_view name) {
  const bool climbs = name.find("../") != name.npos || name.find("..\\") != name.npos;
  if (!climbs && name.find('\0') == name.npos && decode_utf8(name)) return std::string(name);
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

// A small archive can be huge when it is unpacked, the more so if members share their bytes.
std::vector<zip_stat_t> checked_members(zip_t* archive, uint64_t archive_size) {
  constexpr uint64_t most_bytes = uint64_t{1} << 35U;
  std::vector<zip_stat_t> members(LIBZIP(zip_get_num_entries)(archive, 0));
  uint64_t packed = 0;
  uint64_t unpacked = 0;
  const auto add = [](uint64_t& sum, uint64_t size) { sum += std::min(size, ~sum); };
  for (size_t index = 0; index < members.size(); ++index) {
    zip_stat_t& member = members[index];
    check_zip(LIBZIP(zip_stat_index)(archive, index, ZIP_FL_ENC_RAW, &member) == 0, archive,
              "the archive is damaged");
    if (member.encryption_method != ZIP_EM_NONE)
      fail(SW_DECLINED, member.name, ": it is encrypted");
    if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE) {
      fail(SW_DECLINED, member.name, ": compression ", member.comp_method, " is not supported");
    }
    add(packed, member.comp_size);
    if (member.comp_method == ZIP_CM_DEFLATE) add(unpacked, member.size);
  }
  if (packed > archive_size) {
    invalid("its entries overlap: they have ", packed, " bytes; the limit is the archive's own ",
            archive_size);
  }
  if (unpacked > most_bytes) {
    fail(SW_DECLINED, "its compressed entries unpack to ", unpacked, " bytes; the limit is ",
         most_bytes);
  }
  return members;
}

Ref<Tensor> read_member(zip_t* archive, const zip_stat_t& member) {
  // A false size must not decide how much memory is taken.
  const uint64_t best_ratio = member.comp_method == ZIP_CM_DEFLATE ? 1032 : 1;
  if (member.size > member.comp_size * best_ratio) invalid("its size is damaged");
  const auto file =
      zip_owned(LIBZIP(zip_fopen_index)(archive, member.index, 0), LIBZIP(zip_fclose));
  check_zip(file != nullptr, archive, "it is damaged");
  const auto read_some = [&](char* to, size_t most) {
    const int64_t got = LIBZIP(zip_fread)(file.get(), to, most);
    if (got < 0) fail_with_zip("it is damaged", LIBZIP(zip_file_get_error)(file.get())->zip_err);
    return got;
  };
  Reader reader{member.size, read_some};
  // libzip checks the checksum when it meets the end, and damage can look like an unknown type.
  const auto read_to_end = [&] {
    std::vector<char> rest(std::min<uint64_t>(reader.left + 1, 1 << 16));
    while (const uint64_t got = read_some(rest.data(), rest.size())) {
      if (got > reader.left) invalid("its size is damaged");
      reader.left -= got;
    }
  };
  Ref<Tensor> tensor;
  try {
    tensor = read_npy(reader);
  } catch (const Error& error) {
    if (error.status() == SW_DECLINED) read_to_end();
    throw;
  }
  read_to_end();
  return tensor;
}

void add_member(zip_t* archive, const std::string& name, const std::string& content) {
  constexpr uint16_t start_of_1980 = 0x21;  // A fixed date, so equal tensors give equal files.
  if (name.size() > UINT16_MAX) invalid("a name is too long");
  zip_source_t* source = LIBZIP(zip_source_buffer)(archive, content.data(), content.size(), 0);
  const int64_t index = LIBZIP(zip_file_add)(archive, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) LIBZIP(zip_source_free)(source);
  check_zip(index >= 0 && LIBZIP(zip_set_file_compression)(archive, index, ZIP_CM_STORE, 0) == 0 &&
                LIBZIP(zip_file_set_dostime)(archive, index, 0, start_of_1980, 0) == 0,
            archive, "cannot add " + name);
}

}  // namespace

void read_npz(const char* path, uint64_t file_size, FileEntries needed, const VisitEntry& visit) {
  int code = 0;
  const auto archive = zip_owned(LIBZIP(zip_open)(path, ZIP_RDONLY, &code), LIBZIP(zip_discard));
  if (!archive) fail_with_zip("the archive is damaged or cut short", code);
  std::map<std::string, std::string_view, std::less<>> needed_by_key;
  for (const FileEntry& entry : needed) needed_by_key[npz_key(entry.name)] = entry.name;
  std::optional<Error> skipped;
  bool has_tensor = false;
  for (const zip_stat_t& member : checked_members(archive.get(), file_size)) {
    std::string_view key = member.name;
    if (key.ends_with(".npy")) key.remove_suffix(4);
    const auto found = needed_by_key.find(key);
    const bool is_needed = found != needed_by_key.end();
    try {
      visit({is_needed ? found->second : key, read_member(archive.get(), member).get()});
      has_tensor = true;
    } catch (const Error& error) {
      skipped.emplace(error.status(), join(member.name, ": ", error.what()));
      if (error.status() != SW_DECLINED || is_needed) throw Error(*skipped);
    }
  }
  if (!has_tensor && skipped) throw Error(*skipped);
}

// libzip seeks as it writes, which a pipe does not allow, so the archive is made in memory.
void write_npz(const sw_output_file& file, FileEntries entries) {
  std::list<std::string> contents;
  const auto memory =
      zip_owned(LIBZIP(zip_source_buffer_create)(nullptr, 0, 0, nullptr), LIBZIP(zip_source_free));
  auto archive = zip_owned(LIBZIP(zip_open_from_source)(memory.get(), ZIP_TRUNCATE, nullptr),
                           LIBZIP(zip_discard));
  if (!archive) throw std::bad_alloc();
  LIBZIP(zip_source_keep)(memory.get());
  LIBZIP(zip_set_archive_flag)(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  std::set<std::string_view> seen;  // A model may list one tensor as an output twice.
  for (const FileEntry& entry : entries) {
    if (!seen.insert(entry.name).second) continue;
    add_member(archive.get(), npz_key(entry.name) + ".npy",
               contents.emplace_back(format_npy(entry)));
  }
  check_zip(LIBZIP(zip_close)(archive.get()) == 0, archive.get(), "cannot make the archive");
  archive.release();  // NOLINT(bugprone-unused-return-value): zip_close has freed it.

  if (LIBZIP(zip_source_open)(memory.get()) != 0) throw std::bad_alloc();
  std::vector<char> block(1 << 20);
  while (const int64_t got = LIBZIP(zip_source_read)(memory.get(), block.data(), block.size())) {
    if (got < 0) fail(SW_IO_ERROR, "cannot read back the archive");
    file.append({block.data(), static_cast<size_t>(got)});
  }
}

#undef LIBZIP

}  // namespace samewise::core
