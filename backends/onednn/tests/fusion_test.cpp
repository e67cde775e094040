// What runs as one step, and what must not.
#include "harness.hpp"

namespace samewise::testing {
namespace {

const ConvOptions same_size{.pad_low = {1, 1}, .pad_high = {1, 1}};

// With a variance of 4 and no epsilon, the result is exact.
Value exact_batch_norm(Trial& t, const Value& x) {
  const Shape channels = {x.shape()[1]};
  return batch_norm(x, t.constant(channels), t.constant(channels), t.constant(channels),
                    t.constant(channels, Numbers(channels[0], 4)), 0);
}

}  // namespace

TEST_CASE("a residual block is two steps, and its layout changes only at its edges") {
  Trial t;
  const Value x = t.input({2, 12, 9, 9});
  const auto layer = [&](const Value& from) {
    const Value biased = conv(from, t.constant({12, 12, 3, 3}), same_size) + t.constant({12, 1, 1});
    return exact_batch_norm(t, biased);
  };
  t.check(relu(layer(relu(layer(x))) + x));
  CHECK(notes().steps ==
        Names{"copy", "conv+add+batch_norm+relu", "conv+add+batch_norm+add+relu", "copy"});
}

TEST_CASE("channels stay last through pools, concats, chains and a channel shuffle") {
  Trial t;
  const Value a = conv(t.input({1, 4, 8, 8}), t.constant({6, 4, 1, 1}));
  const Value joined = concat({max_pool(a, {2, 2}), abs(avg_pool(a, {2, 2}))}, 1);
  const Value shuffled =
      reshape(transpose(reshape(joined, {1, 3, 4, 4, 4}), {0, 2, 1, 3, 4}), {1, 12, 4, 4});
  t.check(sum(conv(shuffled, t.constant({5, 12, 1, 1})), {2, 3}));
  // The input, the part of the concat that no chain writes, and the shuffle.
  CHECK(std::ranges::count(notes().steps, "copy") == 3);
}

TEST_CASE("a dense layer absorbs scale, bias and clip through a reshape") {
  Trial t;
  const Value product = matmul(t.input({2, 3, 8}), t.constant({8, 5}));
  t.check(clip((product * t.constant({5}) - t.constant({5})) / 2.0, -4.0, 6.0));
  CHECK(notes().steps == Names{"matmul+reshape+mul+sub+div+clip"});
}

TEST_CASE("a sum that is read twice keeps its own value") {
  Trial t;
  const Value product = matmul(t.input({3, 8}), t.constant({8, 5}));
  t.output(product);
  t.check(relu(product));
  CHECK(notes().steps == Names{"matmul", "relu"});
}

TEST_CASE("an addend that is read later is not overwritten") {
  Trial t;
  const Value skip = abs(t.input({3, 5}));
  const Value y = matmul(t.input({3, 8}), t.constant({8, 5})) + skip;
  t.check(y * skip);
  CHECK(notes().steps == Names{"abs", "matmul+add", "mul"});
}

TEST_CASE("a scale stays out of the weights where it would change the result") {
  const auto scaled = [](const Numbers& x, const Numbers& w, double scale) {
    Trial t;
    return t.check(matmul(t.input({1, 2}, x), t.constant({2, 1}, w)) * scale)[0];
  };
  CHECK(scaled({1, 1}, {1, 0}, INFINITY) == INFINITY);
  CHECK(scaled({0x1p-100, 0}, {0x1p100, 1}, 0x1p100) == 0x1p100);
  CHECK(scaled({INFINITY, 0}, {0x1p-100, 1}, 0x1p-100) == INFINITY);
  CHECK(notes().steps == Names{"matmul", "mul"});
}

TEST_CASE("elementwise nodes with broadcast operands are one step") {
  Trial t;
  const Value x = t.input({37, 19}) + t.input({19});
  t.check(select(x > 0.0, x * t.input({37, 1}), -x));
  CHECK(notes().steps.size() == 1);
}

TEST_CASE("a chain with more operands than one step takes is split") {
  Trial t;
  Value total = t.input({70});
  for (int i = 0; i < 40; ++i) total = total + t.input({70});
  t.check(total);
  CHECK(notes().steps.size() == 3);
}

TEST_CASE("each node of a chain rounds to its type") {
  Trial halves;
  const Value big = halves.input({1}, {2048}, SW_F16);
  CHECK(halves.check(big + 1.0 - big) == Numbers{0});
  Trial floats;
  const Value x = floats.input({1}, {4097});
  CHECK(floats.check(x * x - 16785408.0) == Numbers{0});
  CHECK(notes().steps == Names{"mul+sub"});
}

TEST_CASE("buffers are used again, so a deep network needs no more than a shallow one") {
  Trial t;
  Value x = t.input({16, 16});
  for (int i = 0; i < 20; ++i) x = sign(matmul(x, t.constant({16, 16})));
  t.check(x);
  CHECK(notes().buffer_bytes == int64_t{2 * 16 * 16 * sizeof(float)});
}

}  // namespace samewise::testing
