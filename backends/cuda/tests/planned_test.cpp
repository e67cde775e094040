// The real cuDNN plans convolutions through the backend's own lowering and selection, for cards
// that are only described to it. Nothing runs, so this shows that engines exist, not what they do.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <samewise/cpp/array.hpp>
#include <samewise/cpp/executable.hpp>
#include <samewise/onnx/inputs.hpp>
#include <samewise/sdk.hpp>

#include "conformance/cases/recipe.hpp"
#include "libraries/conv_selector.hpp"
#include "plan/plan.hpp"

using namespace samewise;

namespace {

using Profile = nlohmann::json;

// As cuDNN described a real one; the hardware check saves such a file.
Profile h100() {
  const char* chosen = std::getenv("SAMEWISE_CARD");
  return Profile::parse(std::ifstream(chosen != nullptr ? chosen : H100_PROFILE));
}

// From the data sheet, and not from a card.
Profile a100() {
  Profile profile = h100();
  profile.update({{"deviceName", "NVIDIA A100-SXM4-80GB"},
                  {"deviceVer", 800},
                  {"multiProcessorCount", 108},
                  {"maxSharedMemoryPerBlockOptin", 166912},
                  {"l2CacheSize", 41943040}});
  return profile;
}

bool is_convolution(sw_op op) {
  return op == SW_OP_CONV || op == SW_OP_CONV_TRANSPOSE || op == SW_OP_CONV_WEIGHT_GRAD;
}

struct Tally {
  int wanted = 0;  // Convolutions of floats that have something to sum.
  int planned = 0;
  int fused = 0;
  int on_tensor_cores = 0;
  std::vector<int> ranks = {};  // Of the engines, in the order of the plan.
};

// Makes plans and counts them.
class PlanningDevice final : public sdk::Device {
 public:
  static inline cuda::ConvSelector* selector;
  static inline Tally tally;

  sdk::Refusal refuse(const sdk::Node& node, sw_allow allow) const override {
    return cuda::refusal_of(node, allow);
  }

  std::unique_ptr<sdk::Program> compile(const sw_subgraph& subgraph) override {
    for (const sdk::Node node : sdk::nodes(subgraph)) {
      tally.wanted += is_convolution(node.op()) && is_float(node.output().dtype) &&
                      sdk::element_count(node.input(0)) > 0 &&
                      sdk::element_count(node.input(1)) > 0 &&
                      sdk::element_count(node.output()) > 0;
    }
    for (const cuda::Step& step : cuda::make_plan(subgraph, {*selector, nullptr}).steps) {
      const auto* call = std::get_if<cuda::ConvCall>(&step.call);
      if (call == nullptr) continue;
      ++tally.planned;
      tally.ranks.push_back(call->engine->rank());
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

Tally plan(cuda::ConvSelector& selector, const Graph& graph, sw_allow allow = 0) {
  const Context context;
  context.add_plugin([](const sw_host* host) {
    return sdk::export_backend<PlanningDevice>(
        host, {"planning", "0", 1, 0, SW_CAN_SUBGRAPHS | SW_CAN_STRIDES | SW_CAN_CONSTANTS});
  });
  PlanningDevice::selector = &selector;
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

// Its convolutions as exporters write them: with the batch norm as a bias, and then relu.
Graph resnet50_layers(sw_dtype dtype, int64_t batch, bool has_epilogues) {
  const Graph g;
  int count = 0;
  const auto input = [&](const Shape& shape) {
    return g.input(std::to_string(++count), dtype, shape);
  };
  const auto layer = [&](int64_t in, int64_t out, int64_t size, int64_t taps, int64_t stride,
                         bool adds) {
    const Ints pads(2, taps / 2);
    Value y = conv(input({batch, in, size, size}), input({out, in, taps, taps}),
                   {.strides = {stride, stride}, .pad_low = pads, .pad_high = pads});
    if (has_epilogues) {
      y = y + input({out, 1, 1});
      y = relu(adds ? y + input(y.shape()) : y);
    }
    g.output(std::to_string(++count), y);
  };
  layer(3, 64, 224, 7, 2, false);
  int64_t channels = 64;
  int64_t size = 56;
  for (const auto& [width, blocks] :
       {std::pair<int64_t, int>(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t stride = block == 0 && width > 64 ? 2 : 1;
      if (block == 0) layer(channels, 4 * width, size, 1, stride, false);
      layer(channels, width, size, 1, 1, false);
      layer(width, width, size, 3, stride, false);
      channels = 4 * width;
      size /= stride;
      layer(width, channels, size, 1, 1, true);
    }
  }
  return g;
}

void report(const Profile& profile, const char* what, const Tally& tally) {
  std::printf("%s, %s: %d of %d convolutions planned, %d fused\n",
              profile["deviceName"].dump().c_str(), what, tally.planned, tally.wanted, tally.fused);
}

}  // namespace

TEST_CASE("cuDNN has a strict engine for every convolution of the suite") {
  const Profile profile = GENERATE(true, false) ? h100() : a100();
  cuda::ConvSelector selector(profile.dump());
  Tally total;
  for (const auto& recipe : conformance::all_recipes(conformance::Level::full)) {
    if (recipe.for_runners_only || (recipe.op != 0 && !is_convolution(recipe.op))) continue;
    const conformance::Case c = recipe.build(0);
    if (std::ranges::none_of(c.nodes, is_convolution, &conformance::Node::op)) continue;
    const Tally tally = plan(selector, c.graph());
    CAPTURE(profile["deviceName"], recipe.id);
    CHECK(tally.planned == tally.wanted);
    total = {total.wanted + tally.wanted, total.planned + tally.planned, total.fused + tally.fused};
  }
  report(profile, "the suite", total);
  CHECK(total.planned > 1000);
  CHECK(total.fused > 0);
}

TEST_CASE("cuDNN plans ResNet-50, on tensor cores only if TF32 is allowed") {
  const Profile profile = GENERATE(true, false) ? h100() : a100();
  cuda::ConvSelector selector(profile.dump());
  const Graph graph = resnet50();
  const Tally strict = plan(selector, graph);
  report(profile, "ResNet-50", strict);
  CHECK((strict.wanted == 53 && strict.planned == 53));
  CHECK(strict.on_tensor_cores == 0);
  const Tally loose = plan(selector, graph, SW_ALLOW_TF32);
  report(profile, "ResNet-50 with TF32", loose);
  CHECK(loose.planned == 53);
  CHECK(loose.on_tensor_cores > 0);
}

TEST_CASE("fusion gives no convolution of ResNet-50 a worse-ranked engine") {
  const Profile profile = GENERATE(true, false) ? h100() : a100();
  cuda::ConvSelector selector(profile.dump());
  const auto [dtype, allow] =
      GENERATE(table<sw_dtype, sw_allow>({{SW_F32, 0}, {SW_F32, SW_ALLOW_TF32}, {SW_F16, 0}}));
  const int64_t batch = GENERATE(1, 64);
  CAPTURE(profile["deviceName"], dtype, allow, batch);
  const Tally plain = plan(selector, resnet50_layers(dtype, batch, false), allow);
  const Tally fused = plan(selector, resnet50_layers(dtype, batch, true), allow);
  CHECK(plain.planned == 53);
  CHECK(std::ranges::equal(fused.ranks, plain.ranks, std::less_equal()));
  CHECK(fused.on_tensor_cores >= plain.on_tensor_cores);
  CHECK(fused.fused >= 40);
}
