// .npy and .npz files.
#include <zip.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "archives.hpp"
#include "files.hpp"
#include "scratch.hpp"
#include "target.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {
namespace {

using namespace std::string_literals;

bool is_same_number(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// NumPy has no bf16 or 8-bit floats, so those are written as the same numbers in f32.
bool is_widened(sw_dtype dtype) { return dtype == SW_BF16 || dtype_name(dtype).starts_with("f8"); }

bool is_kept(const Tensor& tensor, const Tensor& again) {
  if (again.shape() != tensor.shape()) return false;
  if (is_widened(tensor.dtype())) {
    return again.dtype() == SW_F32 &&
           std::ranges::equal(tensor.to_doubles(), again.to_doubles(), is_same_number);
  }
  return again.dtype() == tensor.dtype() && onnx::content_of(again) == onnx::content_of(tensor);
}

void check_numpy_tensor(const Tensor& tensor) {
  const Tensor plain = tensor.plain();
  const std::string path = scratch_file("again.npy", "");
  const std::string no_name;
  const auto write = [&] {
    detail::write_entries(path, SW_FORMAT_NPY, {detail::file_entry(no_name, tensor)});
  };
  // The sizes of an empty tensor may be within the limit of bytes in its own type, but not in f32.
  if (is_widened(tensor.dtype()) && !succeeds([&] { Tensor::empty(SW_F32, tensor.shape()); })) {
    expect(!succeeds(write), "an unreadable file was written");
    return;
  }
  write();
  expect(is_kept(plain, onnx::read_tensors(path).at(0).tensor),
         "a tensor changed when it was written and read again");
  expect(tensor.dtype() != SW_BOOL || onnx::content_of(plain).find_first_not_of("\0\1"s) == ~0UL,
         "a bool is neither 0 nor 1");
}

void read_numpy_file(const std::string& name, std::string_view content) {
  const std::string path = scratch_file(name, content);
  onnx::NamedTensors tensors;
  succeeds([&] { tensors = onnx::read_tensors(path, {"x"}); });
  for (const auto& [_, tensor] : tensors) check_numpy_tensor(tensor);
}

int test_npy(const uint8_t* data, size_t size) {
  const MemoryCap cap;
  read_numpy_file("tensor", text_of(data, size));
  return 0;
}

int test_npz(const uint8_t* data, size_t size) {
  const MemoryCap cap;
  read_numpy_file("tensors.npz", text_of(data, size));
  return 0;
}

std::string npy_file(char version, const std::string& type, const std::string& order,
                     const std::string& shape, size_t bytes) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': " + order + ", 'shape': (" + shape + "), }\n";
  std::string file = "\x93NUMPY"s + version + '\0';
  file += little_endian(header.size(), version == 1 ? 2 : 4) + header;
  for (size_t i = 0; i < bytes; ++i) file += static_cast<char>(i);
  return file;
}

Inputs npy_seeds() {
  Inputs seeds;
  for (const char* type : {"|b1", "|i1", "<u2", ">i4", "<f2", "<f4", ">f8", "<u8", "<U1", "<c8"}) {
    const size_t size = type[2] - '0';
    seeds.push_back(npy_file(1, type, "False", "2, 3", 6 * size));
    seeds.push_back(npy_file(2, type, "True", "2, 1, 4", 8 * size));
    seeds.push_back(npy_file(3, type, "True", "3L, 0L, 2L", 0));
    seeds.push_back(npy_file(1, type, "False", "", size));
  }
  // Files in .pb: of u8, of bf16, and with a text whose false length must take no memory, also
  // where it lies in a message of a false length.
  seeds.insert(seeds.end(),
               {"\x08\x02\x10\x02\x4A\x02xy", "\x28\x21\x10\x10", "\x32\xFF\xFF\xFF\x20",
                "\x6A\xFF\xFF\xFF\x7F\x0A\xFF\xFF\xFF\x20" + std::string(32, 'x')});
  return seeds;
}

bool reshape_npy(std::string& input, const std::string&, Choices& choices) {
  return choices.one_in(3) && change_a_number(input, choices);
}

// The header ends with its line.
void repair_npy(std::string& input) {
  if (input.size() < 12) return;
  const size_t width = input[6] == 1 ? 2 : 4;
  const size_t end = input.find('\n', 8 + width);
  if (end != input.npos) input.replace(8, width, little_endian(end - 7 - width, width));
}

// Those that can be unpacked, and are small.
std::vector<ZipEntry> entries_of(const std::string& input) {
  std::vector<ZipEntry> entries;
  zip_t* archive = zip_open(scratch_file("reshaped.npz", input).c_str(), ZIP_RDONLY, nullptr);
  if (archive == nullptr) return entries;
  for (int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_file_t* file = zip_fopen_index(archive, i, 0);
    if (file == nullptr) continue;
    std::string content(1 << 14, '\0');
    content.resize(std::max<int64_t>(zip_fread(file, content.data(), content.size()), 0));
    if (!content.empty()) entries.push_back({zip_get_name(archive, i, ZIP_FL_ENC_RAW), content});
    zip_fclose(file);
  }
  zip_discard(archive);
  return entries;
}

Inputs npz_seeds() {
  const Inputs arrays = npy_seeds();
  Inputs seeds;
  for (size_t i = 0; i + 5 < arrays.size(); i += 3) {
    const std::vector<ZipEntry> entries = {{"x.npy", arrays[i]}, {"a/b", arrays[i + 5]}};
    seeds.insert(seeds.end(), {zip_of(entries, false, true), zip_of(entries, false, false),
                               zip_of(entries, true, false)});
  }
  return seeds;
}

// Changes an array inside, and packs the archive again.
bool reshape_npz(std::string& input, const std::string&, Choices& choices) {
  if (!choices.one_in(3)) return false;
  std::vector<ZipEntry> entries = entries_of(input);
  if (entries.empty()) return false;
  if (choices.one_in(4)) entries.push_back(ZipEntry(choices.among(entries)));
  std::string& content = choices.among(entries).content;
  if (choices.one_in(2)) {
    change_a_number(content, choices);
  } else {
    content.replace(choices.below(content.size()), choices.below(2), choices.below(2),
                    static_cast<char>(choices.byte()));
  }
  repair_npy(content);
  const bool is_wide = choices.one_in(3);
  input = zip_of(entries, choices.one_in(2), is_wide);
  return true;
}

// Gives each stored entry of a narrow archive the checksum of the bytes that its fields point at.
void repair_npz(std::string& input) {
  const auto field = [&](size_t at, size_t width) {
    uint64_t number = 0;
    if (at + width <= input.size()) std::memcpy(&number, &input[at], width);
    return number;
  };
  for (size_t at = 0; (at = input.find("PK\1\2", at)) != input.npos; ++at) {
    const size_t local = field(at + 42, 4);
    const size_t start = local + 30 + field(local + 26, 2) + field(local + 28, 2);
    if (at + 46 > input.size() || start > input.size() || field(at + 10, 2) != 0) continue;
    input.replace(at + 16, 4, crc_field(input.substr(start, field(at + 20, 4))));
  }
}

std::vector<std::string> npy_words() {
  return {"\x93NUMPY", "'descr': ",    "'fortran_order': ",
          "'shape': ", "True",         "False",
          "'<f4'",     "'>i8'",        "'|O'",
          "'|V2'",     "[('a', ",      "(",
          "),",        "1, ",          "0, ",
          "-1",        "4294967296, ", "L",
          "\""};
}

}  // namespace

Target npy_target() { return {"npy", test_npy, npy_seeds, npy_words(), reshape_npy, repair_npy}; }

Target npz_target() {
  std::vector<std::string> words = npy_words();
  words.insert(words.end(), {"PK\1\2", "PK\3\4", "PK\5\6", "PK\6\6", "PK\6\7", "\xFF\xFF\xFF\xFF",
                             "\1\0\x18\0"s, ".npy", "data.pkl"});
  return {"npz", test_npz, npz_seeds, words, reshape_npz, repair_npz};
}

}  // namespace samewise::fuzz
