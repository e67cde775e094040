// The real cuDNN plans convolutions through the backend's own lowering and selection, for cards
// that are only described to it. Nothing runs, so this shows that engines exist, not what they do.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdio>
#include <samewise/cpp/executable.hpp>
#include <samewise/onnx/inputs.hpp>
#include <samewise/sdk.hpp>

#include "conformance/cases/recipe.hpp"
#include "libraries/conv_planner.hpp"
#include "plan/plan.hpp"

using namespace samewise;

namespace {

struct Profile {
  const char* name;
  int version, multiprocessors, shared_memory, l2_cache;

  // cuDNN does not document the keys, and the values were not read from real cards.
  std::string json() const {
    using std::to_string;
    return R"({"deviceName": ")" + std::string(name) + R"(", "deviceVer": )" + to_string(version) +
           R"(, "multiProcessorCount": )" + to_string(multiprocessors) +
           R"(, "maxSharedMemoryPerBlockOptin": )" + to_string(shared_memory) +
           R"(, "l2CacheSize": )" + to_string(l2_cache) + R"(,
      "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
      "supportCoopLaunch": 1, "warpSize": 32, "maxCtasPerSM": 32,
      "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
      "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "regsPerBlock": 65536,
      "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
      "reservedSharedMemoryPerBlock": 1024, "smClockRateKHz": 1980000,
      "memClockRateKHz": 2619000, "totalGlobalMem": 85000000000})";
  }
};

constexpr Profile h100{"NVIDIA H100 80GB HBM3", 900, 132, 232448, 52428800};
constexpr Profile a100{"NVIDIA A100-SXM4-80GB", 800, 108, 166912, 41943040};

bool is_convolution(sw_op op) {
  return op == SW_OP_CONV || op == SW_OP_CONV_TRANSPOSE || op == SW_OP_CONV_WEIGHT_GRAD;
}

struct Tally {
  int wanted = 0;  // Convolutions of floats that have something to sum.
  int planned = 0;
  int fused = 0;
  int on_tensor_cores = 0;
};

// Makes plans and counts them.
class PlanningDevice final : public sdk::Device {
 public:
  static inline cuda::ConvPlanner* planner;
  static inline Tally tally;

  sdk::Refusal refuse(const sdk::Node& node, sw_allow) const override {
    return cuda::why_not(node);
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    for (const sdk::Node node : sdk::nodes(subgraph)) {
      tally.wanted += is_convolution(node.op()) && is_float(node.output().dtype) &&
                      sdk::element_count(node.input(0)) > 0 &&
                      sdk::element_count(node.input(1)) > 0 &&
                      sdk::element_count(node.output()) > 0;
    }
    for (const cuda::Step& step : cuda::make_plan(subgraph, *planner).steps) {
      const auto* call = std::get_if<cuda::ConvCall>(&step.call);
      if (call == nullptr) continue;
      ++tally.planned;
      tally.fused += step.operands[cuda::conv_bias].buffer != cuda::View::no_buffer;
      tally.on_tensor_cores += call->engine->has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    }
    return std::make_unique<NeverRun>();
  }

 private:
  struct NeverRun : sdk::Program {
    void run(const sw_run_args&) const override { FAIL("a plan was run"); }
  };
};

Tally plan(cuda::ConvPlanner& planner, const Graph& graph, sw_allow allow = 0) {
  const Context context;
  context.add_plugin([](const sw_host* host) {
    return sdk::export_backend<PlanningDevice>(
        host, {"planning", "0", 1, 0, SW_CAN_SUBGRAPHS | SW_CAN_STRIDES | SW_CAN_CONSTANTS});
  });
  PlanningDevice::planner = &planner;
  PlanningDevice::tally = {};
  const Executable executable(
      context, graph,
      {.devices = {context.open("planning")}, .allow = allow, .flags = SW_COMPILE_VERBATIM});
  return PlanningDevice::tally;
}

Graph resnet50() {
  const char* chosen = std::getenv("SAMEWISE_RESNET50");
  const auto model = onnx::Model::load(chosen != nullptr ? chosen : LIGHT_RESNET50);
  Tensors inputs(model.inputs().size());
  onnx::make_missing_inputs(model, {}, 0, inputs);
  return model.trace(inputs).graph;
}

void report(const Profile& profile, const char* what, const Tally& tally) {
  std::printf("%s, %s: %d of %d convolutions planned, %d fused\n", profile.name, what,
              tally.planned, tally.wanted, tally.fused);
}

}  // namespace

TEST_CASE("cuDNN has a strict engine for every convolution of the suite") {
  const Profile profile = GENERATE(h100, a100);
  cuda::ConvPlanner planner(profile.json());
  Tally total;
  for (const auto& recipe : conformance::all_recipes(conformance::Level::full)) {
    if (recipe.for_runners_only || (recipe.op != 0 && !is_convolution(recipe.op))) continue;
    const conformance::Case c = recipe.build(0);
    if (std::ranges::none_of(c.nodes, is_convolution, &conformance::Node::op)) continue;
    const Tally tally = plan(planner, c.graph());
    CAPTURE(profile.name, recipe.id);
    CHECK(tally.planned == tally.wanted);
    total = {total.wanted + tally.wanted, total.planned + tally.planned, total.fused + tally.fused};
  }
  report(profile, "the suite", total);
  CHECK(total.planned > 1000);
  CHECK(total.fused > 0);
}

TEST_CASE("cuDNN plans ResNet-50, on tensor cores only if TF32 is allowed") {
  const Profile profile = GENERATE(h100, a100);
  cuda::ConvPlanner planner(profile.json());
  const Graph graph = resnet50();
  const Tally strict = plan(planner, graph);
  report(profile, "ResNet-50", strict);
  CHECK((strict.wanted == 53 && strict.planned == 53));
  CHECK(strict.on_tensor_cores == 0);
  const Tally loose = plan(planner, graph, SW_ALLOW_TF32);
  report(profile, "ResNet-50 with TF32", loose);
  CHECK(loose.planned == 53);
  CHECK(loose.on_tensor_cores > 0);
}
