// The tests of the command line check these formats against NumPy itself.
#include <samewise/onnx/files.hpp>

#include "fixtures.hpp"

namespace samewise::onnx {
namespace {

std::string bytes_in(const std::string& path) {
  const File file(path);
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

// Gives how many damaged copies of the file `read` refused. Anything but an Error fails the test.
template <class Read>
size_t refusals_of_damage(const std::string& path, size_t first_bytes, const Read& read) {
  const std::string whole = bytes_in(path);
  size_t refused = 0;
  for (size_t at = 0; at < std::min(first_bytes, whole.size()); ++at) {
    for (const char byte : {'\0', '\x7f', '\xff'}) {
      std::string damaged = byte == '\0' ? whole.substr(0, at) : whole;
      if (byte != '\0') damaged[at] = byte;
      // Not write_file, which waits for the disk.
      std::FILE* file = std::fopen(path.c_str(), "wb");
      std::fwrite(damaged.data(), 1, damaged.size(), file);
      std::fclose(file);
      try {
        read(path);
      } catch (const Error& error) {
        refused += error.message().starts_with(path) ? 1 : 0;
      }
    }
  }
  return refused;
}

TEST_CASE("each format gives back the tensor that was written") {
  const ScratchFolder folder;
  for (const std::string name : {"t.npy", "t.npz", "t.pb"}) {
    for (const Tensor& tensor : {counting({2, 3}), counting({}), counting({0, 3}),
                                 Tensor::from_doubles(SW_BOOL, {2}, {1, 0}), vector_of({-5})}) {
      write_tensors(folder / name, {{"a/b", tensor}});
      const NamedTensors read = read_tensors(folder / name);
      REQUIRE(read.size() == 1);
      CHECK(read[0].name == (name == "t.npy" ? "" : "a/b"));
      CHECK(read[0].tensor.dtype() == tensor.dtype());
      CHECK(read[0].tensor.shape() == tensor.shape());
      CHECK(read[0].tensor.to_doubles() == tensor.to_doubles());
    }
  }
}

TEST_CASE("an .npz may be empty, is the same each time, and has checksums") {
  const ScratchFolder folder;
  write_tensors(folder / "none.npz", {});
  CHECK(read_tensors(folder / "none.npz").empty());
  write_tensors(folder / "t.npz", {{"/t", counting({2, 3})}, {"u", counting({2})}});
  const std::string sound = bytes_in(folder / "t.npz");
  CHECK(sound.substr(10, 4) == std::string("\0\0\x21\0", 4));  // The time and the date.
  // In the type, which would else have the entry skipped, and in the elements.
  for (const size_t at : {sound.find("<f4") + 1, sound.find("NUMPY") + 130}) {
    std::string damaged = sound;
    ++damaged[at];
    write_file(folder / "t.npz", damaged);
    CHECK_THROWS_WITH(read_tensors(folder / "t.npz"), ContainsSubstring("/t.npy: it is damaged"));
  }
}

TEST_CASE("a tensor file that is cut or damaged anywhere is refused by name, or read") {
  const ScratchFolder folder;
  for (const std::string name : {"t.npy", "t.npz", "t.pb"}) {
    write_tensors(folder / name, {{"t", counting({2, 3})}});
    const size_t size = bytes_in(folder / name).size();
    const auto read = [](const std::string& path) { return read_tensors(path); };
    CHECK(refusals_of_damage(folder / name, size, read) >= size);
  }
}

TEST_CASE("a model that is cut or damaged is refused by name, or traced") {
  const ScratchFolder folder;
  write_file(folder / "m.onnx",
             serialize({17,
                        {Port::fixed("x", SW_F32, {1, 8, 5, 5})},
                        {{"y"}},
                        {{"w", Weight::of(counting({4, 8, 3, 3}))}},
                        {{"Conv", {"x", "w"}, {"c"}, {{"pads", Ints(4, 1)}, {"group", 1}}},
                         {"MaxPool", {"c"}, {"y"}, {{"kernel_shape", Ints{2, 2}}}}}}));
  CHECK(refusals_of_damage(folder / "m.onnx", 200, [](const std::string& path) {
          Model::load(path).trace({counting({1, 8, 5, 5})});
        }) >= 200);
}

TEST_CASE("the manual lists every imported op") {
  const std::string page = bytes_in(ONNX_DOCS);
  for (const std::string& op : imported_ops()) {
    CHECK_THAT(page, ContainsSubstring(" " + op.substr(op.rfind('.') + 1) + " "));
  }
}

TEST_CASE("writing through a link replaces its target, and a failure leaves nothing behind") {
  const ScratchFolder folder;
  write_file(folder / "target", "old");
  std::filesystem::create_symlink("target", folder / "link");
  write_file(folder / "link", "new");
  CHECK(bytes_in(folder / "target") == "new");
  CHECK_THROWS_WITH(write_file(folder / "absent/file", "x"),
                    ContainsSubstring("absent/file: cannot"));
  CHECK_THROWS_AS(write_file(folder / std::string(300, 'n'), "x"), Error);
  CHECK(std::distance(std::filesystem::directory_iterator(folder / ""), {}) == 2);
}

}  // namespace
}  // namespace samewise::onnx
