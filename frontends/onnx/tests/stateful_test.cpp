// Padded runs and states. The Python package's tests compare many more models with exact traces.
#include <samewise/onnx/stateful.hpp>
#include <thread>

#include "fixtures.hpp"

namespace samewise::onnx {
namespace {

// Appends rows of a table to a cache of two heads, and gives the mean of each head.
Model running_mean() {
  return model_of(
      {17,
       {{"ids", SW_I64, {{{2}, {-1, "new"}}}}, {"past", SW_F32, {{{2}, {-1, "old"}, {1}}}}},
       {{"mean"}, {"present"}},
       {{"table", Weight::of(counting({1000, 1}))}},
       {{"Gather", {"table", "ids"}, {"rows"}},
        {"Concat", {"past", "rows"}, {"present"}, {{"axis", int64_t{1}}}},
        {"ReduceMean", {"present"}, {"mean"}, {{"axes", Ints{1}}}}}});
}

Tensor next_ids(int64_t step) { return Tensor::of({2, 1}, Ints{step, 2 * step}); }

Floats means_after(int64_t step) {
  return {static_cast<float>(step) / 2, static_cast<float>(step)};
}

TEST_CASE("a state's capacity doubles, and an error leaves it as it was") {
  const Session session = on_reference(running_mean());
  const Stream stream(1);
  Stateful state(session);
  for (int64_t step = 0; step < 300; ++step) {
    REQUIRE(state.run(stream, {next_ids(step)})[0].to_vector<float>() == means_after(step));
    if (step % 128 != 127) continue;
    CHECK_THROWS_WITH(state.run(stream, {next_ids(500)}), ContainsSubstring("the index 1000"));
  }
  CHECK(state.length() == 300);
  CHECK(state.cache().at("past").to_vector<float>().back() == 598);
  // The first call, two capacities, and the exact traces that worded the errors.
  CHECK(session.executables().size() == 1 + 2 + 2);
  CHECK_THROWS_WITH(state.run(stream, {}), ContainsSubstring("1 inputs beside its cache"));
}

TEST_CASE("a copy of a state goes on by itself") {
  const Stream stream(1);
  Stateful state(on_reference(running_mean()));
  for (int64_t step = 0; step < 4; ++step) {
    Stateful fork = state;
    REQUIRE(state.run(stream, {next_ids(step)})[0].to_vector<float>() == means_after(step));
    fork.run(stream, {next_ids(400)});
    CHECK(fork.length() == step + 1);
    fork = state;
    CHECK(fork.run(stream, {next_ids(step + 1)})[0].to_vector<float>() == means_after(step + 1));
  }
}

TEST_CASE("a state survives a call that is cancelled at any step") {
  Stateful state(on_reference(running_mean()));
  for (int64_t step = 0; step < 12; ++step) {
    int64_t calls = 0;
    const Stream impatient(1, [&](uint64_t, uint64_t) { return ++calls < step; });
    try {
      state.run(impatient, {next_ids(step)});
    } catch (const Error& error) {
      CHECK(error.status() == SW_CANCELLED);
      CHECK(state.length() == step);
      state.run(Stream(1), {next_ids(step)});
    }
  }
  CHECK(state.run(Stream(1), {next_ids(12)})[0].to_vector<float>() == means_after(12));
}

TEST_CASE("threads that feed a cache back share its capacities") {
  const Session session = on_reference(running_mean());
  std::array<Floats, 3> last;
  {
    std::vector<std::jthread> threads;
    for (Floats& means : last) {
      threads.emplace_back([&] {
        const Stream stream(1);
        Tensors outputs = {{}, Tensor::empty(SW_F32, {2, 0, 1})};
        for (int64_t step = 0; step < 100; ++step)
          outputs = session.run(stream, {next_ids(step), outputs[1]});
        means = outputs[0].to_vector<float>();
      });
    }
  }
  for (const Floats& means : last) CHECK(means == means_after(99));
  CHECK(session.executables().size() < 10);
}

TEST_CASE("a padded run fills the tensors that it is given") {
  const Session session = on_reference(running_mean());
  for (int64_t length = 1; length < 8; ++length) {
    const Tensor given = Tensor::empty(SW_F32, {2, length + 1, 1});
    Tensors outputs = {{}, given};
    session.run(Stream(1), {next_ids(7), counting({2, length, 1})}, outputs);
    CHECK(outputs[1].get() == given.get());
    CHECK(given.to_vector<float>().back() == 14);
    CHECK_THROWS_WITH(session.run(Stream(1), {next_ids(7), counting({2, length + 1, 1})}, outputs),
                      ContainsSubstring("but the graph has"));
  }
}

}  // namespace
}  // namespace samewise::onnx
