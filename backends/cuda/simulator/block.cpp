// Running the threads of a block whose kernel uses kernels/cooperation.hpp.
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "kernels/cooperation.hpp"
#include "simulator/arithmetic.hpp"

namespace samewise::cuda {
namespace simulator {
namespace {

// What a thread waits for.
enum class Stop { none, shuffle, tiles, barrier, end };

// Where a context goes on, for __builtin_longjmp. swapcontext would call the system each time.
using Place = std::array<void*, 5>;

struct Fiber {
  Place place;  // Zeros until it first runs. From then on it takes one block after another.
  std::array<char, 64 << 10> stack;
  Stop stop;
  float value;  // Of a shuffle: what it gives, and then what it gets.
  int lane_bits;
  sw_dtype type;
  const uint32_t *left, *right;
  float* sums;
};

// The machine's lock lets one block run at a time.
struct Block {
  std::array<Fiber, threads_per_block> fibers;
  std::vector<float> shared;
  Place scheduler;
  const void* scheduler_stack;
  size_t scheduler_stack_size;
  const std::function<void(int)>* body;
  int running;
};
Block block;

// ASan must be told of each change of stack. It keeps some of a context's locals elsewhere:
// `locals` holds those until the context goes on.
void leave([[maybe_unused]] void** locals, [[maybe_unused]] const void* stack,
           [[maybe_unused]] size_t size) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(locals, stack, size);
#endif
}
void arrive([[maybe_unused]] void* locals, [[maybe_unused]] const void** from,
            [[maybe_unused]] size_t* size) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(locals, from, size);
#endif
}

Fiber& own_fiber() { return block.fibers[block.running]; }

void run_fiber();

// ASan would take these jumps for exceptions, and forget what is on the stack.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(Place& to) {
  if (to[1] != nullptr) __builtin_longjmp(to.data(), 1);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = own_fiber().stack.data(), .ss_size = own_fiber().stack.size()};
  makecontext(&start, run_fiber, 0);
  setcontext(&start);
}

[[gnu::noinline, gnu::no_sanitize_address]] void change(Place& from, Place& to) {
  if (__builtin_setjmp(from.data()) == 0) jump(to);
}

void wait_for(Stop stop) {
  void* locals = nullptr;
  own_fiber().stop = stop;
  leave(&locals, block.scheduler_stack, block.scheduler_stack_size);
  change(own_fiber().place, block.scheduler);
  arrive(locals, &block.scheduler_stack, &block.scheduler_stack_size);
}

void run_fiber() {
  arrive(nullptr, &block.scheduler_stack, &block.scheduler_stack_size);
  for (;;) {
    (*block.body)(block.running);
    wait_for(Stop::end);
  }
}

void resume(int thread) {
  void* locals = nullptr;
  block.running = thread;
  leave(&locals, own_fiber().stack.data(), own_fiber().stack.size());
  change(block.scheduler, own_fiber().place);
  arrive(locals, nullptr, nullptr);
}

void shuffle(std::span<Fiber> warp) {
  float given[warp_size];
  for (int lane = 0; lane < warp_size; ++lane) given[lane] = warp[lane].value;
  for (int lane = 0; lane < warp_size; ++lane)
    warp[lane].value = given[lane ^ warp[lane].lane_bits];
}

// The lanes hold the matrices as the PTX manual lays out the fragments of mma.sync.
void multiply(std::span<Fiber> warp) {
  const sw_dtype type = warp[0].type;
  const int per_word = type == SW_F32 ? 1 : 2;
  const auto element = [&](uint32_t word, int half) -> double {
    if (type == SW_F32) return std::bit_cast<float>(word & 0xFFFFE000U);
    const auto bits = static_cast<uint16_t>(word >> (16 * half));
    return type == SW_F16 ? std::bit_cast<_Float16>(bits)
                          : std::bit_cast<float>(uint32_t{bits} << 16U);
  };
  double left[16][16];
  double right[8][16];
  for (int k = 0; k < 8 * per_word; ++k) {
    const int word = k / per_word;
    for (int i = 0; i < 16; ++i) {
      left[i][k] = element(warp[i % 8 * 4 + word % 4].left[word / 4 * 2 + i / 8], k % per_word);
      if (i < 8) right[i][k] = element(warp[i * 4 + word % 4].right[word / 4], k % per_word);
    }
  }
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < 8; ++column) {
      float& sum = warp[row % 8 * 4 + column / 2].sums[row / 8 * 2 + column % 2];
      double exact = sum;
      for (int k = 0; k < 8 * per_word; ++k) exact += left[row][k] * right[column][k];
      sum = truncated(exact);
    }
  }
}

Stop run_warp(int first, bool last_first) {
  const std::span warp = std::span(block.fibers).subspan(first, warp_size);
  while (warp[0].stop != Stop::end) {
    for (int lane = 0; lane < warp_size; ++lane)
      resume(first + (last_first ? warp_size - 1 - lane : lane));
    const Stop stop = warp[0].stop;
    require(std::ranges::count(warp, stop, &Fiber::stop) == warp_size,
            "the lanes of a warp have parted");
    if (stop == Stop::barrier) break;
    if (stop == Stop::shuffle) shuffle(warp);
    if (stop == Stop::tiles) multiply(warp);
  }
  return warp[0].stop;
}

}  // namespace

void run_block(int threads, bool last_first, const std::function<void(int)>& body) {
  require(threads % warp_size == 0 && threads <= threads_per_block, "the block has the wrong size");
  block.body = &body;
  block.shared = std::vector<float>();
  for (Fiber& fiber : std::span(block.fibers).first(threads)) {
    // After a fault, a fiber may be in the middle of another block.
    if (std::exchange(fiber.stop, Stop::none) != Stop::end) fiber.place = {};
  }
  for (int ended = 0; ended < threads;) {
    require(ended == 0, "some warps wait at a barrier that others have passed by");
    for (int first = 0; first < threads; first += warp_size) {
      const Stop stop = run_warp(last_first ? threads - warp_size - first : first, last_first);
      ended += stop == Stop::end ? warp_size : 0;
    }
  }
}

}  // namespace simulator

float shuffle_xor(float x, int bits) {
  simulator::own_fiber().value = x;
  simulator::own_fiber().lane_bits = bits;
  simulator::wait_for(simulator::Stop::shuffle);
  return simulator::own_fiber().value;
}

void block_barrier() { simulator::wait_for(simulator::Stop::barrier); }

float* shared_memory(int floats) {
  simulator::block.shared.resize(floats, NAN);
  return simulator::block.shared.data();
}

void multiply_tiles(sw_dtype type, SumTile& sums, const LeftTile& a, const RightTile& b) {
  simulator::Fiber& fiber = simulator::own_fiber();
  fiber.type = type;
  fiber.left = a;
  fiber.right = b;
  fiber.sums = sums;
  simulator::wait_for(simulator::Stop::tiles);
}

}  // namespace samewise::cuda
