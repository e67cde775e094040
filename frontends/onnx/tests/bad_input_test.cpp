// Models that are out to do harm, and what the fuzzer found. tests/fuzz has the limits.
#include <samewise/onnx/files.hpp>

#include "fixtures.hpp"

namespace samewise::onnx {
namespace {

namespace fs = std::filesystem;

// A model that gives its weight "w", which is one byte in the file at `location`.
std::string model_with_weight_at(const std::string& location) {
  const auto field = [](int number, const std::string& payload) {
    std::string bytes(1, static_cast<char>(number << 3 | 2));
    size_t size = payload.size();
    for (; size >= 0x80; size >>= 7U) bytes += static_cast<char>(size | 0x80U);
    return bytes + static_cast<char>(size) + payload;
  };
  const std::string external_u8 = "\x10\x02\x70\x01";
  const std::string weight =
      external_u8 + field(8, "w") + field(13, field(1, "location") + field(2, location));
  return field(7, field(5, weight) + field(12, field(1, "w")));
}

TEST_CASE("external weights may be linked as in a hub's cache, but no path or link leads out") {
  const ScratchFolder root;
  for (const char* folder : {"blobs", "blobs2", "snapshot/onnx/sub"}) {
    fs::create_directories(root / folder);
  }
  for (const char* file : {"blobs/1", "blobs2/1", "secret", "snapshot/onnx/sub/w"}) {
    write_file(root / file, "\7");
  }
  const std::string beside = root / "snapshot/onnx/";
  fs::create_symlink("../../blobs/0", beside + "model.onnx");
  fs::create_symlink("../../blobs/1", beside + "blob");
  fs::create_symlink("../../blobs2/1", beside + "namesake");
  fs::create_symlink(root / "secret", beside + "absolute");
  fs::create_symlink("absolute", beside + "chain");
  fs::create_directory_symlink("../..", beside + "up");
  fs::create_directory_symlink("../../blobs", beside + "blobs");
  const auto load = [&](const std::string& location) {
    write_file(root / "blobs/0", model_with_weight_at(location));
    return Model::load(beside + "model.onnx").definition().weights.at("w").constant.read();
  };
  for (const char* location : {"blob", "blobs/1", "sub/w", "./sub/../sub/w"}) {
    CHECK(load(location).to_doubles()[0] == 7);
  }
  for (const std::string& location :
       Names{"../../secret", "sub/../../../secret", root / "secret", beside + "sub/w", "absolute",
             "chain", "up/secret", "blobs/../secret", "namesake",

             ""}) {
    INFO(location);
    CHECK_THROWS_WITH(load(location), ContainsSubstring("outside the model's folder"));
  }
  CHECK_THROWS_AS(load({"blob\0", 5}), Error);
}

TEST_CASE("a loop that only works on the host can be cancelled at each trip") {
  const Node unique{"Unique", {"x"}, {"row"}};
  const auto body = [&](const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
    return std::make_shared<const Definition>(Definition{17, inputs, outputs, {}, {unique}});
  };
  const Node loop{"Loop", {"n", ""}, {"y"}, {{"body", body({{"i"}, {"go"}}, {{"go"}, {"row"}})}}};
  const Node scan{
      "Scan", {"x"}, {"y"}, {{"body", body({{"r"}}, {{"row"}})}, {"num_scan_inputs", 1}}};
  for (const Node& node : {loop, scan}) {
    const Model model = model_of({17,
                                  {Port::fixed("x", SW_F32, {100})},
                                  {{"y"}},
                                  {{"n", Weight::of(Tensor::of({}, Ints{100}))}},
                                  {node}});
    const Context context;
    int calls = 0;
    const Session session(context, model,
                          {.devices = {context.open("reference")},
                           .progress = [&](uint64_t, uint64_t) { return ++calls < 50; }});
    CHECK_THROWS_WITH(session.run(Stream(1), {counting({100})}), ContainsSubstring("cancelled"));
  }
}

TEST_CASE("the length of a Range cannot overflow") {
  const auto scalar = [](int64_t number) { return Weight::of(Tensor::of({}, Ints{number})); };
  const Definition range{17,
                         {},
                         {{"y"}},
                         {{"a", scalar(0)}, {"b", scalar(INT64_MIN)}, {"c", scalar(-1)}},
                         {{"Range", {"a", "b", "c"}, {"y"}}}};
  CHECK_THROWS_WITH(results_of(range, {}),
                    ContainsSubstring("9223372036854775807 + 1 is too large"));
}

}  // namespace
}  // namespace samewise::onnx
