#include <dlpack/dlpack.h>

#include <cfenv>
#include <random>

#include "mock.hpp"
#include "scratch_folder.hpp"

TEST_CASE("a strided copy reads each element from where its strides say") {
  std::mt19937 random(7);
  std::vector<uint8_t> memory(1 << 22);
  for (uint8_t& byte : memory) byte = random();
  for (int round = 0; round < 60; ++round) {
    const sw_dtype dtype = std::vector<sw_dtype>{SW_U8, SW_U16, SW_U32, SW_U64}[round % 4];
    const int64_t size = element_size(dtype);
    Shape shape = round == 0 ? Shape{300, 300} : Shape(random() % 4);
    Ints strides;
    for (int64_t& extent : shape) {
      if (extent == 0) extent = 1 + random() % (round % 3 == 0 ? 40 : 4);
      strides.push_back(Ints{0, 1, 1, -1, 3, 40, -77, 1600}[random() % 8]);
    }
    uint8_t* origin = memory.data() + memory.size() / 2 + round % 3;
    const Tensor copy = Tensor::wrap(dtype, shape, strides, origin).copy();
    int64_t wrong = 0;
    for (int64_t i = 0, count = copy.count(); i < count; ++i) {
      int64_t offset = 0;
      int64_t rest = i;
      for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
        offset += rest % shape[axis] * strides[axis];
      }
      wrong +=
          memcmp(static_cast<uint8_t*>(copy.data()) + i * size, origin + offset * size, size) != 0;
    }
    REQUIRE(wrong == 0);
  }
}

TEST_CASE("an input's strides reach only a backend that asks for them, and never misaligned") {
  const bool strided = GENERATE(false, true);
  Mock mock(strided ? SW_CAN_STRIDES : 0);
  const Graph g;
  g.output("y", -g.input("x", SW_F32, {3}));
  const Executable executable(mock.context, g, {.devices = {mock.open()}});
  Floats x = {1, 2, 3};
  alignas(4) char odd[13];
  memcpy(odd + 1, x.data(), 12);
  CHECK(run_floats(executable, {Tensor::wrap(SW_F32, {3}, {-1}, &x[2])}) == Floats{-3, -2, -1});
  CHECK(run_floats(executable, {Tensor::wrap(SW_F32, {3}, {-1}, odd + 9)}) == Floats{-3, -2, -1});
  CHECK(mock.strides_seen == std::vector<Ints>{{strided ? -1 : 1}, {1}});
}

TEST_CASE("arguments that do not fit are named, and the stream stays usable") {
  Mock mock;
  const Graph g;
  g.output("y", -g.input("x", SW_F32, {2}));
  const Executable executable(mock.context, g, {.devices = {mock.open()}});
  const Stream stream;
  const Tensor x = floats({1, 2});
  CHECK_THROWS_WITH(executable.run(stream, {}), "the graph has 1 input, but the run got 0");
  CHECK_THROWS_WITH(executable.run(stream, {Tensor()}), "input \"x\" is null");
  CHECK_THROWS_WITH(executable.run(stream, {Tensor::of<double>({2}, {1, 2})}),
                    "input \"x\" is f64 2, but the graph has f32 2");
  Tensors outputs = {x};
  CHECK_THROWS_WITH(executable.run(stream, {x}, outputs), "output \"y\" overlaps input \"x\"");
  float cell = 0;
  outputs = {Tensor::wrap(SW_F32, {2}, {0}, &cell)};
  CHECK_THROWS_WITH(executable.run(stream, {x}, outputs), ContainsSubstring("must be dense"));
  mock.run_error = "it broke";
  CHECK_THROWS_WITH(executable.run(stream, {x}), "backend \"mock\" could not run neg: it broke");
  mock.run_error = "";
  CHECK(executable.run(stream, {x})[0].to_vector<float>() == Floats{-1, -2});
}

TEST_CASE("a run neither depends on the caller's floating-point mode nor changes it") {
  const Context context;
  const Graph g;
  g.output("y", g.input("x", SW_F32, {1}) + 0x1p-30);
  const Executable executable(context, g, {.devices = {context.open("reference")}});
  const Tensor x = floats({1});
  std::fesetround(FE_UPWARD);
  const Floats y = run_floats(executable, {x});
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(y == Floats{1});
  CHECK(mode == FE_UPWARD);
}

TEST_CASE("progress is reported, and can cancel") {
  Mock mock;
  const Graph g;
  g.output("y", -(-g.input("x", SW_F32, {1})));
  const Progress stop_at_one = [](uint64_t done, uint64_t total) { return total == 2 && done < 1; };
  CHECK_THROWS_WITH(
      Executable(mock.context, g, {.devices = {mock.open()}, .progress = stop_at_one}),
      "the work was cancelled");
  const Executable executable(mock.context, g, {.devices = {mock.open()}});
  CHECK_THROWS_WITH(executable.run(Stream(1, stop_at_one), {floats({1})}),
                    "the work was cancelled");
  CHECK(mock.strides_seen.size() == 1);
}

TEST_CASE("out of memory is said with the sizes") {
  CHECK_THROWS_WITH(Tensor::empty(SW_U8, {int64_t{1} << 55}),
                    ContainsSubstring("34359738368 MiB were asked for"));
}

TEST_CASE("a constant is read from any offset of a file, within the file") {
  const ScratchFolder folder;
  const Floats numbers = {1.5, -2};
  const File file(
      folder.write("w", "x" + std::string(reinterpret_cast<const char*>(numbers.data()), 8)));
  const Constant constant(file, 1, SW_F32, {2});
  for (int i = 0; i < 2; ++i) CHECK(constant.read().elements<const float>()[1] == -2);
  CHECK_THROWS_WITH(constant.read().elements<float>(), ContainsSubstring("read-only"));
  CHECK_THROWS_WITH(Constant(file, 2, SW_F32, {2}), ContainsSubstring("has 9 bytes"));
  CHECK_THROWS_WITH(Constant(file, ~uint64_t{0}, SW_F32, {2}), ContainsSubstring("cut short"));
}

TEST_CASE("a backend that has packed a weight no longer holds the original") {
  Mock mock(SW_CAN_CONSTANTS);
  auto owner = std::make_shared<Floats>(Floats{5, 6});
  const std::weak_ptr<Floats> original = owner;
  Executable executable;
  {
    const Graph g;
    g.output("y", g.input("x", SW_F32, {2}) +
                      g.constant(Tensor::wrap(SW_F32, {2}, {}, owner->data(), owner)));
    owner.reset();
    executable = Executable(mock.context, g, {.devices = {mock.open()}});
  }
  CHECK(original.expired());
  CHECK(run_floats(executable, {floats({1, 2})}) == Floats{6, 8});
}

TEST_CASE("DLPack shares a tensor's memory in both directions") {
  Floats x = {1, 2, 3};
  DLManagedTensorVersioned* managed = nullptr;
  check(sw_tensor_to_dlpack(Tensor::wrap(SW_F32, {3}, {-1}, &x[2]).get(), &managed));
  CHECK(managed->dl_tensor.dtype.code == kDLFloat);
  sw_tensor* raw = nullptr;
  managed->dl_tensor.device.device_type = kDLCUDA;
  CHECK(sw_tensor_from_dlpack(managed, nullptr, &raw) == SW_INVALID_ARGUMENT);
  managed->dl_tensor.device.device_type = kDLCPU;
  check(sw_tensor_from_dlpack(managed, nullptr, &raw));
  x[0] = 9;
  CHECK(Tensor::adopt(raw).to_vector<float>() == Floats{3, 2, 9});
}

TEST_CASE("a constant's elements are read-only, also through DLPack") {
  DLManagedTensorVersioned* managed = nullptr;
  check(sw_tensor_to_dlpack(Constant(floats({1})).read().get(), &managed));
  CHECK(managed->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  sw_tensor* raw = nullptr;
  check(sw_tensor_from_dlpack(managed, nullptr, &raw));
  Tensors outputs = {Tensor::adopt(raw)};
  CHECK(sw_tensor_copy(floats({2}).get(), raw) == SW_INVALID_ARGUMENT);
  const Graph g;
  g.output("y", -g.input("x", SW_F32, {1}));
  CHECK_THROWS_WITH(Executable(Context(), g).run(Stream(), {floats({2})}, outputs),
                    "output \"y\" is read-only");
}

TEST_CASE("a newer frontend's struct is taken unless it sets a field that core does not know") {
  struct {
    sw_stream_options known;
    uint64_t later;
  } options{{.struct_size = sizeof options}, 1};
  sw_stream* stream = nullptr;
  CHECK(sw_stream_create(&options.known, &stream) == SW_INVALID_ARGUMENT);
  options.later = 0;
  CHECK(sw_stream_create(&options.known, &stream) == SW_OK);
  sw_stream_release(stream);
}
