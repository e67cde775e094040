// A random graph gives the same results however it is computed.
#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <set>

#include "tests/robustness/properties/harness.hpp"
#include "tests/robustness/properties/random_graph.hpp"
#include "tests/robustness/seeds.hpp"

namespace samewise::conformance {
namespace {

constexpr uint64_t usual_seeds = sizeof(SANITIZERS) > 1 ? 30 : 200;

// Exact graphs may be deep. The others are short, since their bounds widen with each node.
Case case_for(uint64_t seed) {
  const auto turn = static_cast<int>(seed / 3 % 8);
  return random_case(seed,
                     seed % 3 == 0 ? GraphOptions{3 + 3 * turn, true} : GraphOptions{1 + turn});
}

void report(const std::string& fault, uint64_t seed, const Case& c, const std::string& how) {
  if (fault.empty()) return;
  FAIL_CHECK(fmt::format("SAMEWISE_SEEDS={}+1, {}:\n{}\n{}", seed, how, fault, graph_text(c)));
}

// How much the judge asks of the elements of the outputs.
struct Strictness {
  int64_t all = 0;
  int64_t pinned = 0;
  int64_t narrow = 0;  // Within a hundredth of the value.

  void count(const Expectation& expectation) {
    for (const Expected& e : expectation.outputs) {
      all += e.value.count();
      if (e.is_exact()) pinned += e.value.count();
      for (size_t i = 0; i < e.low.size(); ++i) {
        const bool is_pinned = e.low[i] == e.high[i] || std::isnan(e.low[i]);
        pinned += is_pinned ? 1 : 0;
        narrow += !is_pinned && e.high[i] - e.low[i] < std::abs(e.truth[i]) / 100 ? 1 : 0;
      }
    }
  }
};

void note_ops(const Case& c, std::set<std::string>& missing) {
  for (const Node& node : c.nodes) {
    missing.erase(op_name(node.op));
    for (const auto& body : node.bodies) note_ops(*body, missing);
  }
}

TEST_CASE("a random graph gives the same on each backend, split, expanded, and through ONNX") {
  Harness harness;
  Strictness strictness;
  int64_t nodes = 0;
  for (const uint64_t seed : seeds(usual_seeds)) {
    CAPTURE(seed);
    const Case c = case_for(seed);
    const Expectation expected = harness.judge().expect(c);
    strictness.count(expected);
    nodes += std::ssize(c.nodes);

    Random random(seed, "ways");
    std::vector<RunOptions> ways;
    for (const std::string& backend : harness.backends()) {
      if (backend == "gpu:1") continue;
      ways.push_back({{backend}});
      ways.push_back({.devices = {backend}, .flags = SW_COMPILE_EXPAND_COMPOSITES});
    }
    for (int i = 0; i < 4; ++i) ways.push_back(harness.random_way(c, random));
    for (const RunOptions& way : ways) {
      const std::string fault = harness.check(c, expected, way);
      report(fault, seed, c, way.text());
      if (!fault.empty()) break;
    }
    const std::string backend = random.pick(harness.backends());
    report(harness.check_round_trip(c, backend), seed, c, "through ONNX, on " + backend);
  }
  fmt::print("{} nodes, {} exported; {} runs; of {} elements, {} pinned and {} more within 1%\n",
             nodes, harness.exported_nodes, harness.runs, strictness.all, strictness.pinned,
             strictness.narrow);
}

TEST_CASE("a small graph gives the same under every split between the backends") {
  Harness harness;
  std::vector<std::string> devices = harness.backends();
  std::erase(devices, "onednn/library");
  for (const uint64_t seed : seeds(usual_seeds)) {
    if (seed % 16 != 0) continue;
    const Case c = random_case(seed, {3, seed % 32 == 0});
    if (c.nodes.size() > 4) continue;
    const Expectation expected = harness.judge().expect(c);
    RunOptions way{
        .devices = devices, .preferences = Ints(c.nodes.size()), .donates = seed % 3 == 0};
    // Counts through the preferences, as the digits of a number.
    for (size_t digit = 0; digit < way.preferences.size();) {
      const std::string fault = harness.check(c, expected, way);
      report(fault, seed, c, way.text());
      if (!fault.empty()) break;
      for (digit = 0;
           digit < way.preferences.size() && ++way.preferences[digit] == std::ssize(devices);) {
        way.preferences[digit++] = 0;
      }
    }
  }
  fmt::print("{} splits\n", harness.runs / 2);
}

TEST_CASE("the random graphs have every op, and the judge's bounds on them say something") {
  const Harness harness;
  std::set<std::string> missing;
  for (uint64_t i = 0; sw_op_at(i) != nullptr; ++i) missing.insert(sw_op_at(i)->name);
  Strictness strictness;
  for (uint64_t seed = 0; seed < 2000 && missing.size() > 1; ++seed) {
    const Case c = case_for(seed);
    note_ops(c, missing);
    if (seed < 60 && seed % 3 != 0) strictness.count(harness.judge().expect(c));
  }
  CHECK(missing == std::set<std::string>{"constant"});
  CHECK(strictness.pinned + strictness.narrow > strictness.all / 2);
}

TEST_CASE("random graphs expose mutants, and not their twins") {
  if (!std::filesystem::exists(TEST_PLUGIN_DIR "/mutants")) SKIP("this build has no mutants");
  Harness harness;
  for (const char* name : {"fused_multiply_add", "add_drops_stride_sign", "matmul_tf32"}) {
    const std::string stem = fmt::format("{}/mutants/libsamewise_{}", TEST_PLUGIN_DIR, name);
    uint64_t seed = 0;
    for (; seed < 2000; ++seed) {
      const Case c = case_for(seed);
      const Expectation expected = harness.judge().expect(c);
      if (harness.check(c, expected, {{stem + ".so"}}).empty()) continue;
      CHECK(harness.check(c, expected, {{stem + "_twin.so"}}).empty());
      break;
    }
    fmt::print("{} is exposed by seed {}\n", name, seed);
    CHECK(seed < 2000);
  }
}

}  // namespace
}  // namespace samewise::conformance
