// Part of the threading tests, which CI also runs under ThreadSanitizer.
#include <catch2/catch_test_macros.hpp>
#include <samewise/cpp/nn/trainer.hpp>
#include <thread>

using namespace samewise;

TEST_CASE("threads predict from whole steps while others train the same weights") {
  const Context context;
  const nn::Weights weights;
  // Each step takes 1 from every element of both, so they differ only in a torn state.
  const auto model = [](const nn::Scope& net, const Values& /*inputs*/) -> Values {
    const Value a = net.parameter("a", SW_F32, {20000}, {});
    const Value b = net.parameter("b", SW_F32, {20000}, {});
    const Value both = concat({a, b}, 0);
    return {sum(both, {0}), reduce(both, SW_REDUCE_MIN, {0}), reduce(both, SW_REDUCE_MAX, {0})};
  };
  const nn::Options options{.threads = 1};
  const nn::Trainer trainer(context, weights, model, nn::sgd({.rate = 1}), options);
  const nn::Predictor predict(context, weights, model, options);
  constexpr int steps = 100;
  std::atomic<int> torn = 0;
  const auto train = [&] {
    for (int step = 0; step < steps; ++step) trainer.step({});
  };
  const auto watch = [&] {
    for (int call = 0; call < steps; ++call) {
      const Tensors results = predict({});
      torn += results[1].to_doubles() != results[2].to_doubles() ? 1 : 0;
    }
  };
  std::thread threads[] = {std::thread(train), std::thread(watch), std::thread(train),
                           std::thread(watch)};
  for (std::thread& thread : threads) thread.join();
  CHECK(torn == 0);
  CHECK(weights.get("b").to_doubles() == std::vector<double>(20000, -2 * steps));
}
