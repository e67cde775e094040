// Views against a list of their elements' offsets, and liveness against a search for overlaps.
#include <catch2/catch_test_macros.hpp>
#include <random>
#include <samewise/sdk/plan.hpp>

namespace samewise::sdk {
namespace {

using Offsets = std::vector<int64_t>;

View dense_view(const Ints& shape, const Ints& order) {
  return {0, SW_F32, shape, strides_in_order(shape, order)};
}
View dense_view(const Ints& shape) { return dense_view(shape, row_major(std::ssize(shape))); }

// In row-major order.
Offsets offsets_of(const View& view) {
  Offsets offsets(view.count(), view.offset);
  for (int64_t i = 0; i < view.count(); ++i) {
    for (int64_t axis = view.rank() - 1, rest = i; axis >= 0; rest /= view.shape[axis--]) {
      offsets[i] += rest % view.shape[axis] * view.strides[axis];
    }
  }
  return offsets;
}

// Permuted, and perhaps reversed, stepped and broadcast.
View random_view(std::minstd_rand& random) {
  Ints shape(random() % 5);
  for (int64_t& size : shape) size = 1 + random() % 4;
  Ints order = row_major(std::ssize(shape));
  if (random() % 2 == 0) std::shuffle(order.begin(), order.end(), random);
  View view = dense_view(shape, order);
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    switch (random() % 8) {
      case 0: view = view.reversed({axis}); break;
      case 1: view = view.narrowed(axis, 0, (shape[axis] + 1) / 2, 2); break;
      case 2: view.strides[axis] = 0; break;
    }
  }
  return view;
}

Ints random_factors(std::minstd_rand& random, int64_t count) {
  Ints shape;
  for (int i = 0; i < 3; ++i) {
    const int64_t size = 1 + random() % 6;
    if (count % size != 0) continue;
    shape.push_back(size);
    count /= size;
  }
  shape.push_back(count);
  return shape;
}

// Whether some strides give these offsets in that shape.
bool has_strides(const Offsets& offsets, const Ints& shape) {
  View view = dense_view(shape);
  view.offset = offsets[0];
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (shape[axis] > 1) view.strides[axis] = offsets[view.strides[axis]] - offsets[0];
  }
  return offsets_of(view) == offsets;
}

}  // namespace

TEST_CASE("a list of axes refuses to grow past its capacity") {
  Ints full(Ints::capacity, 7);
  CHECK_THROWS_AS(full.push_back(1), std::length_error);
  Ints list = {4, 6};
  list.insert(1, 5);
  CHECK(list == axis_range(4, 7));
  CHECK(Ints{1} != Ints{1, 0});
  CHECK(moved_last({0, 1, 2, 3}, {2, 1}) == Ints{0, 3, 2, 1});
  CHECK(picked({2, 0, 1}, inverse({2, 0, 1})) == row_major(3));
}

TEST_CASE("a transpose, a broadcast and a slice address the right elements") {
  const View x = dense_view({2, 3});
  CHECK(offsets_of(x.transposed()) == Offsets{0, 3, 1, 4, 2, 5});
  CHECK(offsets_of(x.sliced({1, 2}, {1, 2}, {INT64_MAX, -2})) == Offsets{5, 3});
  CHECK(offsets_of(x.reversed({1})) == Offsets{2, 1, 0, 5, 4, 3});
  CHECK(offsets_of(dense_view({2, 1}).broadcast({2, 2, 2})) == Offsets{0, 0, 1, 1, 0, 0, 1, 1});
  const View columns = dense_view({2}).broadcast_along({0}, {2, 3});
  CHECK(offsets_of(columns) == Offsets{0, 0, 0, 1, 1, 1});
  CHECK(columns.distinct_count() == 2);
  CHECK(columns.varies_only_along({0}));
  CHECK(!columns.varies_only_along({1}));
}

TEST_CASE("a view's order is that of its strides, and other axes keep their places") {
  const View x = dense_view({2, 3, 4, 5}, {0, 2, 3, 1});
  CHECK(x.order() == Ints{0, 2, 3, 1});
  CHECK(x.reversed({2}).order() == Ints{0, 2, 3, 1});
  CHECK(x.is_dense(x.order()));
  CHECK(!x.is_dense());
  CHECK(dense_view({3, 1, 2}).permuted({2, 1, 0}).order() == Ints{2, 1, 0});
  CHECK(dense_view({3}).broadcast_along({1}, {4, 3, 2}).order() == row_major(3));
  CHECK(dense_view({0, int64_t{1} << 40, int64_t{1} << 40}).is_dense({2, 1, 0}));
}

TEST_CASE("a reshape keeps the elements, and fails only if no strides can express it") {
  std::minstd_rand random(1);
  int failures = 0;
  for (int i = 0; i < 2000; ++i) {
    const View x = random_view(random);
    const Ints to = random_factors(random, x.count());
    const std::optional<View> y = x.reshaped(to);
    REQUIRE(y.has_value() == has_strides(offsets_of(x), to));
    if (y) REQUIRE(offsets_of(*y) == offsets_of(x));
    failures += y ? 0 : 1;
  }
  CHECK(failures > 100);
}

TEST_CASE("merging axes keeps the elements of each view") {
  std::minstd_rand random(2);
  for (int i = 0; i < 500; ++i) {
    const View x = random_view(random);
    std::array views = {x, dense_view(x.shape)};
    merge_axes(views);
    REQUIRE(offsets_of(views[0]) == offsets_of(x));
    REQUIRE(offsets_of(views[1]) == offsets_of(dense_view(x.shape)));
  }
  View dense = dense_view({2, 1, 3, 4});
  merge_axes({&dense, 1});
  CHECK(dense == dense_view({24}));
}

TEST_CASE("a buffer becomes an output only if the view is all of a temporary") {
  std::vector<Buffer> buffers;
  const View x = add_buffer(buffers, SW_F16, {2, 3}, {0, 1});
  CHECK(buffers[0].bytes == 12);
  CHECK(!make_output(buffers[0], x.transposed(), 0));
  CHECK(!make_output(buffers[0], x.narrowed(0, 0, 1), 0));
  CHECK(make_output(buffers[0], x, 4));
  CHECK(buffers[0].position == 4);
  CHECK(!make_output(buffers[0], x, 5));
  CHECK_THROWS_AS(add_buffer(buffers, SW_F32, {int64_t{1} << 30, int64_t{1} << 30}, {0, 1}), Error);
}

TEST_CASE("temporaries that are live together never overlap, and others share memory") {
  std::minstd_rand random(3);
  std::vector<Buffer> buffers(200);
  for (Buffer& buffer : buffers) buffer.bytes = 1 + random() % 1000;
  buffers[7] = {Buffer::input, 3, 8};
  Liveness liveness(buffers.size());
  for (int step = 0; step < 200; ++step) {
    liveness.use(step, step);
    liveness.use(std::max<int>(step - static_cast<int>(random() % 6), 0), step);
    liveness.use(View::no_buffer, step);
  }
  const int64_t size = liveness.place(buffers, 256);
  CHECK(size < 10 * 1024);
  CHECK(buffers[7].position == 3);
  for (int a = 8; a < 200; ++a) {
    REQUIRE(buffers[a].position % 256 == 0);
    REQUIRE(buffers[a].position + buffers[a].bytes <= size);
    for (int b = a + 1; b < 200 && liveness.first_use(b) <= liveness.last_use(a); ++b) {
      REQUIRE((buffers[a].position + buffers[a].bytes <= buffers[b].position ||
               buffers[b].position + buffers[b].bytes <= buffers[a].position));
    }
  }
}

TEST_CASE("a step in place passes its operand's memory on, until the result dies") {
  std::vector<Buffer> buffers(4, {.bytes = 64});
  Liveness liveness(buffers.size());
  for (int step = 0; step < 4; ++step) {
    liveness.use(std::max(step - 1, 0), step);
    liveness.use(step, step);
  }
  liveness.overwrite(0, 1);
  CHECK(liveness.place(buffers) == 128);
  CHECK(buffers[1].position == buffers[0].position);
  CHECK(buffers[2].position != buffers[1].position);
  CHECK(buffers[3].position == buffers[1].position);
}

}  // namespace samewise::sdk
