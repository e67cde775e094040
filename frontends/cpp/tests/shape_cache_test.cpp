#include <catch2/catch_test_macros.hpp>
#include <latch>
#include <samewise/cpp/shape_cache.hpp>
#include <samewise/cpp/stream_pool.hpp>
#include <thread>

using samewise::Stream;
using samewise::detail::ShapeCache;
using samewise::detail::StreamPool;

TEST_CASE("the shape cache evicts the least recently used entry, once the new one is made") {
  ShapeCache<int> cache(2);
  cache.find_or_make({1}, [] { return 1; });
  const std::weak_ptr<const int> second = cache.find_or_make({2}, [] { return 2; });
  CHECK(*cache.find_or_make({1}, [] { return -1; }) == 1);
  CHECK_THROWS(cache.find_or_make({3}, []() -> int { throw std::runtime_error("no"); }));
  CHECK(*cache.find_or_make({3}, [&] { return second.expired() ? -1 : 3; }) == 3);
  CHECK(second.expired());
  CHECK(*cache.find_or_make({1}, [] { return -1; }) == 1);
}

TEST_CASE("threads make a key's first entry once, and entries for other guards side by side") {
  ShapeCache<int> cache(8);
  std::atomic<int> made = 0;
  std::latch started(2);
  std::latch both_making(2);
  const auto work = [&](int own) {
    started.arrive_and_wait();
    cache.find_or_make({}, [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      return ++made;
    });
    const auto make = [&] { return both_making.arrive_and_wait(), own; };
    cache.find_or_make({}, make, [&](int entry) { return entry == own; });
  };
  std::thread other(work, 10);
  work(20);
  other.join();
  CHECK(made == 1);
  CHECK(cache.entries().size() == 3);
}

TEST_CASE("a pool lends a stream to one call at a time, and drops it after a failure") {
  StreamPool pool(1);
  Stream first;
  pool.with_stream([&](const Stream& outer) {
    first = outer;
    pool.with_stream([&](const Stream& inner) { CHECK(inner.get() != outer.get()); });
  });
  CHECK_THROWS(pool.with_stream([&](const Stream& again) {
    CHECK(again.get() == first.get());
    throw std::runtime_error("no");
  }));
  pool.with_stream([&](const Stream& next) { CHECK(next.get() != first.get()); });
}
