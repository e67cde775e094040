// Packed weights, a cache that is updated in place, and the threads that stay together.
#include <omp.h>

#include <catch2/matchers/catch_matchers_string.hpp>

#include "harness.hpp"

using namespace samewise;
using namespace samewise::testing;

namespace {

struct PackedLayer {
  Constant codes{whole_numbers({40, 2, 16}, 1, SW_U8)};
  Constant scales{whole_numbers({40, 2}, 2)};

  Value operator()(const Value& x, int64_t activations) const {
    const Graph& g = x.graph();
    return apply(SW_OP_PACKED_MATMUL,
                 {x, g.constant(codes), g.constant(scales), full(g, SW_U8, {40, 2}, 8)},
                 {{"bits", 4}, {"activations", activations}});
  }
};

// Enough large steps for a team. Each layer permutes its rows' elements, so all stays exact.
Trial deep_network() {
  constexpr int64_t width = 256;
  Numbers shift(width * width);
  for (int64_t i = 0; i < width; ++i) shift[i * width + (i + 1) % width] = 1;
  Trial t;
  Value y = t.input({3, width});
  for (int layer = 0; layer < 6; ++layer) y = matmul(y, t.constant({width, width}, shift)) + layer;
  t.output(y);
  return t;
}

}  // namespace

TEST_CASE("codes and scales are packed once, for any number of rows and either arithmetic") {
  const PackedLayer layer;
  std::vector<Executable> programs;
  for (const int64_t rows : {1, 9, 200}) {
    Trial t;
    t.output(layer(t.input({rows, 64}), rows == 9 ? SW_ACTIVATIONS_INT8 : SW_ACTIVATIONS_AS_GIVEN));
    programs.push_back(t.compile());
    CHECK(notes().packings == (rows == 1 ? 2 : 0));
    if (rows != 9) CHECK(t.run(programs.back()) == t.expected());
  }
}

TEST_CASE("activations are rounded only if the node or the user allows it") {
  const auto steps_for = [](int64_t activations, sw_allow allow) {
    Trial t;
    t.output(PackedLayer()(t.input({1, 64}), activations));
    t.compile_on(onednn(), allow);
    return notes().steps;
  };
  CHECK(steps_for(SW_ACTIVATIONS_AS_GIVEN, SW_ALLOW_BF16) == Names{"packed_matmul"});
  CHECK(steps_for(SW_ACTIVATIONS_AS_GIVEN, SW_ALLOW_INT8) == Names{"packed_matmul int8"});
  CHECK(steps_for(SW_ACTIVATIONS_INT8, 0) == Names{"packed_matmul int16"});
}

TEST_CASE("activations that the node lets be rounded keep 16 bits, unless the user allows 8") {
  for (const int64_t rows : {1, 2, 7}) {
    Numbers x(rows * 64);
    for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<double>(i));
    Trial t;
    t.output(PackedLayer()(t.input({rows, 64}, x), SW_ACTIVATIONS_INT8));
    const Numbers expected = t.expected();
    const auto error_under = [&](sw_allow allow) {
      const Numbers found = t.run(t.compile_on(onednn(), allow));
      double worst = 0;
      for (size_t i = 0; i < found.size(); ++i)
        worst = std::max(worst, std::abs(found[i] - expected[i]));
      return worst / std::ranges::max(expected);
    };
    CHECK(error_under(0) < 2e-4);
    CHECK(error_under(SW_ALLOW_INT8) < 5e-2);
  }
}

TEST_CASE("the largest codes times the largest activations give exact sums, in any block") {
  for (const int64_t bits : {2, 4}) {
    for (const int64_t block : {16, 32, 48, 256}) {
      CAPTURE(bits, block);
      Trial t;
      const Graph& g = t.graph;
      Numbers x(block * 2 * 7, 127);
      std::fill_n(x.begin(), 3 * block, -127);
      t.output(apply(SW_OP_PACKED_MATMUL,
                     {t.input({7, 2 * block}, x), full(g, SW_U8, {9, 2, block * bits / 8}, 255),
                      t.constant({9, 2}), full(g, SW_U8, {9, 2}, 1)},
                     {{"bits", bits}, {"activations", int64_t{SW_ACTIVATIONS_INT8}}}));
      CHECK(t.run(t.compile_on(onednn(), SW_ALLOW_INT8)) == t.expected());
    }
  }
}

TEST_CASE("a 16-bit cache is widened only where it is in use") {
  for (const sw_dtype dtype : {SW_F16, SW_BF16}) {
    for (const int64_t queries : {1, 2, 5}) {
      CAPTURE(dtype, queries);
      Trial t;
      const auto operand = [&](const Shape& shape) {
        return t.input(whole_numbers(shape, static_cast<int>(t.inputs.size()), dtype));
      };
      const Value q = operand({2, 4, queries, 24}), k = operand({2, 2, 300, 24});
      const Value v = operand({2, 2, 300, 40}), lengths = t.input({2}, {193, 7}, SW_I64);
      t.output(
          apply(SW_OP_CACHE_ATTENTION, {q, k, v, lengths},
                {{"scale", 0.125}, {"causal", int64_t{SW_CAUSAL_BOTTOM_RIGHT}}, {"window", 100}}));
      CHECK(std::ranges::equal(t.run(t.compile()), t.expected(),
                               [](double a, double b) { return std::abs(a - b) < 0.02; }));
      // Of the queries and the result.
      CHECK(std::ranges::count(notes().steps, "cast") == 2);
      if (queries <= 2) CHECK(notes().buffer_bytes < element_count(k.shape()) * 4);
    }
  }
}

TEST_CASE("a team gives the same bits with any number of threads") {
  const Trial t = deep_network();
  const Executable executable = t.compile(5);
  const Numbers expected = t.expected();
  for (int turn = 0; turn < 20; ++turn) CHECK(t.run(executable, 1 + turn % 5) == expected);
}

TEST_CASE("a team's leader does all the work where it gets no helpers") {
  const Trial t = deep_network();
  const Executable executable = t.compile();
  Numbers found;
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) found = t.run(executable);
  CHECK(found == t.expected());
}

TEST_CASE("a team that is cancelled lets its helpers go, and serves the next run") {
  const Trial t = deep_network();
  const Executable executable = t.compile();
  int calls = 0;
  const Stream stream(2, [&](uint64_t, uint64_t) { return ++calls != 4; });
  CHECK_THROWS_WITH(executable.run(stream, t.inputs), "the work was cancelled");
  CHECK(executable.run(stream, t.inputs)[0].to_doubles() == t.expected());
}
