#include <sys/resource.h>
#include <sys/stat.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>
#include <random>
#include <samewise/cpp/safetensors.hpp>

#include "scratch_folder.hpp"

using namespace samewise;
using Catch::Matchers::ContainsSubstring;

namespace {

std::string file_of(const std::string& header, size_t data_size) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header + std::string(data_size, 2);
}

std::string entry_of(const std::string& name, const char* dtype, const char* shape,
                     const char* offsets) {
  return "\"" + name + "\":{\"dtype\":\"" + dtype + "\",\"shape\":[" + shape +
         "],\"data_offsets\":[" + offsets + "]}";
}

}  // namespace

TEST_CASE("safetensors keep names, strided elements and metadata") {
  const ScratchFolder folder;
  const std::string path = folder.path + "/a.safetensors";
  std::vector<float> numbers = {1, 2, 3, 4, 5, 6};
  const std::string odd = "a \"b\"\\\n\xF0\x9F\x99\x82{";
  save_safetensors(path,
                   {{odd, Tensor::wrap(SW_F32, {3, 2}, {1, -3}, &numbers[3])},
                    {"", Tensor::empty(SW_I8, {0, 5})}},
                   {{"note", odd}});
  Metadata metadata;
  const TensorMap loaded = load_safetensors(path, &metadata);
  CHECK(loaded.at(odd).to_vector<float>() == std::vector<float>{4, 1, 5, 2, 6, 3});
  CHECK(loaded.at("").shape() == Shape{0, 5});
  CHECK(metadata == Metadata{{"note", odd}});
  CHECK_THROWS_WITH(save_safetensors(path, {{"\xFF", loaded.at("")}}), ContainsSubstring("UTF-8"));
}

TEST_CASE("escapes in a header are decoded, and any byte of a bool is 0 or 1") {
  const ScratchFolder folder;
  const std::string header = "{ \"__metadata__\" : null,\n" +
                             entry_of(R"(\u0041\u00e9\u20ac\ud83d\ude42\/\t)", "BOOL", "", "0,1") +
                             "}";
  const TensorMap loaded = load_safetensors(folder.write("a", file_of(header, 1)));
  CHECK(*static_cast<uint8_t*>(loaded.at("A\xC3\xA9\xE2\x82\xAC\xF0\x9F\x99\x82/\t").data()) == 1);
}

TEST_CASE("a malformed safetensors file is refused with its name and its fault") {
  const ScratchFolder folder;
  const std::string a = "{" + entry_of("a", "F32", "1", "0,4");
  const auto one = [](const char* dtype, const char* shape, const char* offsets) {
    return file_of("{" + entry_of("a", dtype, shape, offsets) + "}", 4);
  };
  const std::pair<std::string, const char*> files[] = {
      {"", "is empty"},
      {"abc", "cut short"},
      {"version https://git-lfs", "Git LFS"},
      {"PK\3\4 and more", "PyTorch checkpoint"},
      {file_of(a + "}", 4).substr(0, 20), "inside its header"},
      {file_of(a + "}", 3), "inside tensor \"a\""},
      {file_of(a + "}", 5), "after the last"},
      {file_of(a + "}x", 4), "expected end of input"},
      {file_of(a + std::string("}\0x", 3), 4), "no NUL"},
      {file_of(R"({"a":{"dtype":{}}})", 0), "a string or a list"},
      {file_of(R"({"a":{"more":1}})", 0), "unknown field \"more\""},
      {file_of(R"({"a":null})", 0), "expected '{'"},
      {file_of(R"({"__metadata__":{"k":1}})", 0), "a string"},
      {file_of(R"({"__metadata__":{"k":"","k":""}})", 0), "twice"},
      {file_of(std::string(100000, '['), 0), "expected '{'"},
      {file_of(a + "," + entry_of("a", "F32", "1", "4,8") + "}", 8), "twice"},
      {file_of(a + "," + entry_of("b", "F32", "1", "2,6") + "}", 6), "overlaps"},
      {file_of(a + "," + entry_of("b", "F32", "1", "8,12") + "}", 12), "gap"},
      {file_of(R"({"a":{"dtype":"F32"}})", 0), "lacks"},
      {file_of(R"({"\ud83d":1})", 0), "surrogate"},
      {file_of("{\"\xC0\x80\":1}", 0), "UTF-8"},
      {one("C64", "1", "0,4"), "unsupported type \"C64\""},
      {one("F32", "2", "0,4"), "takes 8 bytes"},
      {one("F32", "1", "4,0"), "give -4"},
      {one("F32", "-1", "0,4"), "a size from 0"},
      {one("F32", "99999999999999999999", "0,4"), "a size from 0"},
      {one("F32", "4294967296,4294967296", "0,0"), "overflows"},
      {one("U8", "1099511627776", "0,1099511627776"), "cut short"}};
  for (const auto& [content, fault] : files) {
    CHECK_THROWS_WITH(load_safetensors(folder.write("bad", content)),
                      ContainsSubstring("/bad: ") && ContainsSubstring(fault));
  }
  const std::string pipe = folder.path + "/pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  CHECK_THROWS_WITH(load_safetensors(pipe), ContainsSubstring("not a regular file"));
}

TEST_CASE("a damaged safetensors file gives an error, or tensors within its size") {
  const ScratchFolder folder;
  const std::string sound =
      file_of(R"({"__metadata__":{"\u00e9":"\n"},)" + entry_of("a", "F32", "1,2", "0,8") + "," +
                  entry_of("b", "I8", "3", "8,11") + "}",
              11);
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string damaged = sound;
    damaged[random() % sound.size()] = trial % 2 == 0 ? sound[random() % sound.size()] : random();
    try {
      int64_t bytes = 0;
      for (const auto& [name, tensor] : load_safetensors(folder.write("a", damaged))) {
        bytes += tensor.bytes();
      }
      REQUIRE(bytes == 11);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 700);
}

TEST_CASE("the C calls for files refuse bad arguments, and then write nothing") {
  const ScratchFolder folder;
  const std::string path = folder.path + "/a";
  const Tensor indices = Tensor::of<int64_t>({1}, {1});
  const uint64_t offsets[] = {0, 1, 3};
  const auto refuses = [&](sw_file_format format, const sw_file_entry& entry, const char* words) {
    CHECK_THROWS_WITH(detail::write_entries(path, format, {entry, entry}),
                      ContainsSubstring(words));
  };
  constexpr uint64_t size = sizeof(sw_file_entry);
  refuses(0, {size, "a", 1, indices.get()}, "format 0 is unknown");
  refuses(SW_FORMAT_NPY, {size, "a", 1, indices.get()}, "holds one tensor");
  refuses(SW_FORMAT_NPZ, {size, nullptr, 1, indices.get()}, "name is null");
  refuses(SW_FORMAT_NPZ, {size, "a", 1}, "no metadata");
  refuses(SW_FORMAT_NPZ, {size, "a", 1, indices.get(), "ab", 2, offsets, 2}, "within its text");
  refuses(SW_FORMAT_NPZ, {size, "a", 1, indices.get(), "ab", 2, offsets, 1}, "no string 1");
  refuses(SW_FORMAT_SAFETENSORS, {size, "a", 1, indices.get()}, "given twice");
  CHECK(std::filesystem::is_empty(folder.path));

  save_safetensors(path, {{"a", indices}});
  const auto stop = [](void*, const sw_file_entry*) -> int32_t { return 1; };
  CHECK(sw_read_tensors(path.c_str(), SW_FORMAT_SAFETENSORS, nullptr, 0, stop, nullptr) ==
        SW_CANCELLED);
  CHECK(sw_read_tensors(path.c_str(), SW_FORMAT_SAFETENSORS, nullptr, 0, nullptr, nullptr) ==
        SW_INVALID_ARGUMENT);
}

TEST_CASE("a save that runs out of room leaves the old file whole, and nothing beside it") {
  const ScratchFolder folder;
  const std::string path = folder.path + "/a";
  save_safetensors(path, {{"old", Tensor::of<float>({1}, {7})}});
  REQUIRE(chmod(path.c_str(), 0600) == 0);
  const TensorMap large = {{"new", Tensor::of({4096}, std::vector<float>(4096))}};

  // Past this limit a write fails, as on a full disk.
  rlimit before{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0);
  const rlimit small{1000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  std::string message;
  try {
    save_safetensors(path, large);
  } catch (const Error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  CHECK_THAT(message, ContainsSubstring(path + ": cannot write it"));
  CHECK(load_safetensors(path).at("old").to_doubles()[0] == 7);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path), {}) == 1);
  save_safetensors(path, large);
  CHECK(std::filesystem::status(path).permissions() == std::filesystem::perms(0600));
}
