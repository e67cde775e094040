
#include <samewise/cpp/control.hpp>

#include "mock.hpp"

namespace {

// "mock add 0 1": the device, the kernel and the nodes.
Lines profile_of(const Executable& executable, const Tensors& inputs) {
  Lines lines;
  uint64_t latest = 0;
  bool is_in_order = true;
  const Stream stream(1, {}, [&](const sw_timing& timing) {
    std::string& line = lines.emplace_back(std::string(timing.device) + " " + timing.kernel);
    for (uint64_t i = 0; i < timing.origin_count; ++i)
      line += " " + std::to_string(timing.origins[i]);
    is_in_order &= latest <= timing.begin_ns && timing.begin_ns <= timing.end_ns;
    latest = timing.end_ns;
  });
  executable.run(stream, inputs);
  CHECK(is_in_order);
  return lines;
}

}  // namespace

TEST_CASE("a profile has each part and copy, and each trip of a loop") {
  Mock mock(SW_CAN_SUBGRAPHS);
  mock.give_own_memory();
  mock.reuses = true;
  const Graph g;
  const Value x = g.input("x", SW_F32, {2});
  const auto step = [](const Values& v, const Values&) { return Scanned{{-v[0]}}; };
  g.output("y", scan({-x + x}, {}, step, {.length = 2}).carried[0]);
  CHECK(profile_of(Executable(mock.context, g, mock.before_reference()), {floats({1, 2})}) ==
        Lines{" copy", "mock subgraph 0 1", "mock neg 4", "mock neg 4", " copy"});
}

TEST_CASE("a backend may tell its kernels apart, and is asked to only in a profile") {
  Mock mock(SW_CAN_SUBGRAPHS);
  mock.table.run = [](const sw_run_args* args) -> sw_status {
    if (args->note_kernel == nullptr) return SW_BACKEND_ERROR;
    args->note_kernel(args, "reorder", nullptr, 0);
    args->note_kernel(args, "fused", args->subgraph->nodes, 2);
    args->note_kernel(args, "again", args->subgraph->nodes, 1);
    return SW_OK;
  };
  const Graph g;
  const Value x = abs(g.input("x", SW_F32, {2}));
  g.output("y", -(-x + x));
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(profile_of(executable, {floats({1, 2})}) == Lines{"reference abs 0", "mock reorder",
                                                          "mock fused 1 2", "mock again",
                                                          "mock unclaimed 3"});
  CHECK_THROWS(executable.run(Stream(), {floats({1, 2})}));
}

TEST_CASE("a kernel's work counts its products, and the tensors that enter and leave it") {
  Mock mock(SW_CAN_SUBGRAPHS);
  mock.ops = {"conv", "add", "broadcast"};
  mock.table.run = [](const sw_run_args*) -> sw_status { return SW_OK; };
  const Graph g;
  const Value x = g.input("x", SW_F32, {1, 2, 5});
  const Value y = conv(x, g.input("w", SW_F32, {7, 2, 3}));
  g.output("y", y + y + g.input("bias", SW_F32, {3}));
  sw_timing work{};
  const Stream stream(1, {}, [&](const sw_timing& timing) { work = timing; });
  Executable(mock.context, g, mock.before_reference())
      .run(stream,
           {Tensor::empty(SW_F32, {1, 2, 5}), Tensor::empty(SW_F32, {7, 2, 3}), floats({1, 2, 3})});
  CHECK(work.node_count == 4);
  CHECK(work.flops == 2 * 7 * 3 * 2 * 3);
  CHECK(work.bytes == 4 * (10 + 42 + 3 + 21));
}
