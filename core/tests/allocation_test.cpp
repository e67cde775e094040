// Replaces operator new for the whole process, so it is a program of its own.
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <samewise/cpp/control.hpp>
#include <samewise/samewise.hpp>

using namespace samewise;

namespace {
std::atomic<int64_t> allocations = 0;
}

SW_EXPORT void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size + 1)) return memory;
  throw std::bad_alloc();
}
SW_EXPORT void operator delete(void* memory) noexcept { std::free(memory); }
SW_EXPORT void operator delete(void* memory, size_t) noexcept { std::free(memory); }

TEST_CASE("core allocates nothing in a warm run") {
  const Context context;
  const Graph g;
  const Value x = g.input("x", SW_F32, {3, 3});
  g.output("y", (transpose(x, {1, 0}) + 1) * x);
  const Executable executable(context, g, {.devices = {context.open("legacy")}});
  const Stream stream;
  float cell = 2;
  const Tensor input = Tensor::wrap(SW_F32, {3, 3}, {0, 0}, &cell);
  const Tensor output = Tensor::empty(SW_F32, {3, 3});
  const auto allocations_of_a_run = [&] {
    sw_tensor* in = input.get();
    sw_tensor* out = output.get();
    const int64_t before = allocations;
    check(sw_run(executable.get(), stream.get(), &in, 1, &out, 1));
    return allocations - before;
  };
  CHECK(allocations_of_a_run() > 0);
  CHECK(allocations_of_a_run() == 0);
  CHECK(output.elements<float>()[8] == 6);
}

TEST_CASE("a warm run of a loop on a donated input allocates nothing") {
  const Context context;
  const Graph g;
  const Value x = g.input("x", SW_F32, {3});
  const auto step = [](const Values& carried, const Values&) { return Scanned{{carried[0] + 1}}; };
  g.output("y", scan({x}, {}, step, {.length = 5}).carried[0]);
  const Executable executable(context, g, {.devices = {context.open("legacy")}, .donations = {0}});
  const Stream stream;
  const Tensor state = Tensor::of<float>({3}, {0, 1, 2});
  int64_t before = 0;
  for (int run = 0; run < 2; ++run) {
    sw_tensor* in = state.get();
    sw_tensor* out = nullptr;
    before = allocations;
    check(sw_run(executable.get(), stream.get(), &in, 1, &out, 1));
    sw_tensor_release(out);
  }
  CHECK(allocations == before);
  CHECK(state.elements<float>()[2] == 12);
}
