// Failed allocations while the shipped backends compile and run.
#include <catch2/catch_test_macros.hpp>
#include <samewise/onnx/session.hpp>

#include "conformance/cases/case_builder.hpp"
#include "conformance/judge/judge.hpp"
#include "core/tests/scratch_folder.hpp"
#include "tests/robustness/faults/made.hpp"
#include "tests/robustness/properties/random_graph.hpp"
#include "tests/robustness/seeds.hpp"

#ifdef HAS_SIMULATED_GPU
#include <samewise/plugin.h>

#include "simulator/simulator.hpp"
#endif

namespace samewise::conformance {
namespace {

struct Setting {
  std::string backend;
  Context::Options options = {};

  std::string name() const { return options.empty() ? backend : backend + " " + options[0].second; }
};

std::vector<Setting> settings() {
  std::vector<Setting> list = {{"reference"}};
  const Context context;
  for (const sw_backend_info* info : context.backends()) {
    if (info->name == std::string("openblas")) list.push_back({"openblas"});
    if (info->name != std::string("onednn")) continue;
    for (const char* whose : {"own", "library"}) list.push_back({"onednn", {{"products", whose}}});
  }
#ifdef HAS_SIMULATED_GPU
  list.push_back({"simulated-gpu"});
#endif
  return list;
}

// A context of its own, so that no cache of an earlier turn hides an allocation or a leak.
struct Opened {
  explicit Opened(const Setting& setting, bool opening_may_fail = false) {
    const auto call = [&](const std::function<void()>& work) {
      opening_may_fail ? may_fail(work) : work();
    };
#ifdef HAS_SIMULATED_GPU
    if (setting.backend == "simulated-gpu") call([&] { context.add_plugin(sw_plugin_entry); });
#endif
    call([&] {
      devices = {context.open(setting.backend, setting.options), context.open("reference")};
    });
  }

  Context context;
  std::vector<Device> devices;
};

// The simulated GPU's memory, streams and events are on the heap, so a leak of those shows there.
void fail_each_on(const Setting& setting, const std::string& name,
                  const std::function<void()>& work) {
  fail_each_allocation(name + " on " + setting.name(), work);
#ifdef HAS_SIMULATED_GPU
  CHECK(cuda::simulator::faults().empty());
#endif
}

// A weight to fold and one to pack, a fused chain, a view, a composite and a strided input.
Case small_network() {
  Random random(0, "faults");
  CaseBuilder s{SW_F32, random};
  const Value x =
      s.input(with_storage(random_tensor(SW_F32, {1, 2, 3, 3}, random), Storage::reversed));
  const Value features = reshape(relu(conv(x, s.weight({2, 2, 2, 2}))), {2, 4});
  s.graph.output("", matmul(features, -s.weight({4, 3})));
  s.graph.output("", features);
  return Case::from(s.graph, s.inputs);
}

Case small_loop() {
  Random random(0, "faults");
  CaseBuilder s{SW_F32, random};
  const auto step = [](const Values& v, const Values& row) { return Scanned{{v[0] + row[0]}}; };
  const Value start = s.input({2});
  s.graph.output("", scan({start}, {s.input({3, 2})}, step).carried[0]);
  return Case::from(s.graph, s.inputs);
}

void run_and_check(const sw_executable* executable, sw_stream* stream, const Tensors& inputs,
                   const Expectation& expected, bool run_may_fail) {
  const std::vector<sw_tensor*> given = detail::handles(inputs);
  std::vector<sw_tensor*> results(expected.outputs.size());
  const auto run = [&] {
    return sw_run(executable, stream, given.data(), given.size(), results.data(), results.size());
  };
  const auto are_null = [&] { return std::ranges::count(results, nullptr) == std::ssize(results); };
  run_may_fail ? may_fail(run, are_null) : check(run());
  Tensors outputs;
  for (sw_tensor* result : results) outputs.push_back(Tensor::adopt(result));
  require(compare(expected, outputs).passed(), "the results are wrong");
}

void fail_compiling_and_running(const Setting& setting, const std::string& name, const Case& c) {
  const Expectation expected = Judge(Context(), 0, 1).expect(c);
  const Graph graph = c.graph();
  const Tensors inputs = c.inputs();
  fail_each_on(setting, "compiling " + name, [&] {
    const Opened opened(setting, true);
    const std::vector<sw_device*> devices = detail::handles(opened.devices);
    const sw_compile_options options{sizeof options, devices.data(), devices.size(), 0, 0, 2};
    const auto executable =
        made(sw_executable_release, sw_compile, opened.context.get(), graph.get(), &options);
    run_and_check(executable.get(), Stream(1).get(), inputs, expected, false);
  });

  const Opened opened(setting);
  const Executable executable(opened.context, graph, {.devices = opened.devices, .max_threads = 2});
  fail_each_on(setting, "running " + name, [&] {
    const sw_stream_options options{.struct_size = sizeof options, .threads = 2};
    const auto stream = made(sw_stream_release, sw_stream_create, &options);
    // A GPU records its second run.
    for (int run = 0; run < 3; ++run) {
      run_and_check(executable.get(), stream.get(), inputs, expected, true);
    }
  });
}

TEST_CASE("each backend compiles and runs after a failed allocation") {
  for (const Setting& setting : settings()) {
    fail_compiling_and_running(setting, "a network", small_network());
  }
  fail_compiling_and_running(settings().back(), "a loop", small_loop());
}

TEST_CASE("so it does for random graphs", "[.seeds]") {
  for (const uint64_t seed : seeds(10)) {
    const Case c = random_case(seed, {2, false});
    INFO(graph_text(c));
    const std::vector<Setting> all = settings();
    fail_compiling_and_running(all[seed % all.size()], "seed " + std::to_string(seed), c);
  }
}

TEST_CASE("a run on several threads, with a profiler, goes on after a failed allocation") {
  Random random(0, "faults");
  CaseBuilder s{SW_F32, random};
  const Value x =
      s.input(with_storage(random_tensor(SW_F32, {256, 160}, random), Storage::reversed));
  s.graph.output("", reduce(matmul(x, s.weight({160, 4})), SW_REDUCE_MAX, {0}));
  const Expectation expected = Judge(Context(), 0, 1).expect(Case::from(s.graph, s.inputs));
  for (const Setting& setting : settings()) {
    const Opened opened(setting);
    const Executable executable(opened.context, s.graph, {.devices = opened.devices});
    fail_each_on(setting, "two threads", [&] {
      const Stream stream(2, {}, [](const sw_timing&) {});
      run_and_check(executable.get(), stream.get(), s.inputs, expected, true);
    });
  }
}

TEST_CASE("a function traces again after a failed allocation") {
  const Context context;
  const CompileOptions options{.devices = {context.open("reference")}};
  fail_each_allocation("a function", [&] {
    const Function function(context, [](const Values& x) { return Values{-x[0]}; }, options, 1);
    const Stream stream(1);
    for (const int64_t size : {1, 2}) {
      const Tensors x = {Tensor::of({size}, Ints(size, 3))};
      Tensors y;
      may_fail([&] { y = function(stream, x); });
      require(y[0].to_vector<int64_t>() == Ints(size, -3), "the result is wrong");
    }
  });
}

TEST_CASE("the C++ frontend leaks no output if it cannot hold another") {
  const Case c = small_network();
  const Opened opened({"reference"});
  const Executable executable(opened.context, c.graph(), {.devices = opened.devices});
  const Tensors inputs = c.inputs();
  fail_each_allocation("two outputs",
                       [&] { may_fail([&] { executable.run(Stream(1), inputs); }); });
}

// A weight, a body, and a shape that depends on data, so that it has two stages.
onnx::Definition small_model() {
  const auto branch = [](const char* op) {
    return std::make_shared<const onnx::Definition>(
        onnx::Definition{.outputs = {{"r"}}, .nodes = {{op, {"p"}, {"r"}}}});
  };
  return {.opset = 20,
          .inputs = {onnx::Port::fixed("x", SW_F32, {3}), onnx::Port::fixed("flag", SW_BOOL, {})},
          .outputs = {{"y"}},
          .weights = {{"w", onnx::Weight::of(Tensor::of<float>({3}, {1, 0, 2}))}},
          .nodes = {{"Mul", {"x", "w"}, {"p"}},
                    {"If",
                     {"flag"},
                     {"q"},
                     {{"then_branch", branch("Neg")}, {"else_branch", branch("Identity")}}},
                    {"NonZero", {"q"}, {"places"}},
                    {"Cast", {"places"}, {"y"}, {{"to", onnx::element_type_of(SW_F32)}}}}};
}

TEST_CASE("a model loads and runs after a failed allocation") {
  const ScratchFolder folder;
  const std::string path = folder.write("model.onnx", onnx::serialize(small_model()));
  const Tensors inputs = {Tensor::of<float>({3}, {5, 6, 7}), Tensor::of<bool>({}, {true})};
  const Stream stream(1);
  const auto require_right = [](const Tensors& y) {
    require(y[0].to_vector<float>() == std::vector<float>{0, 2}, "the result is wrong");
  };
  const Opened opened({"reference"});
  fail_each_allocation("loading a model", [&] {
    std::optional<onnx::Session> session;
    may_fail([&] {
      session.emplace(opened.context, onnx::Model::load(path),
                      CompileOptions{.devices = opened.devices});
    });
    require_right(session->run(stream, inputs));
  });

  const onnx::Model model = onnx::Model::load(path);
  fail_each_allocation("a session's runs", [&] {
    const onnx::Session session(opened.context, model, {.devices = opened.devices});
    for (int run = 0; run < 2; ++run) {
      Tensors outputs;
      may_fail([&] { outputs = session.run(stream, inputs); });
      require_right(outputs);
    }
  });
}

}  // namespace
}  // namespace samewise::conformance
