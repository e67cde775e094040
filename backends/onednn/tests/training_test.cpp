// The steps of a training graph.
#include <samewise/cpp/grad.hpp>

#include "harness.hpp"

namespace samewise::testing {
namespace {

Values normalised(Trial& t, const Value& x) {
  const Shape channels = {x.shape()[3]};
  const Value scale = t.input(channels);
  return t.graph.add(SW_OP_BATCH_NORM, {x, scale, t.input(channels)},
                     {{"layout", std::string("NHWC")}, {"epsilon", 0.25}, {"training", true}});
}

Values all_inputs(const Trial& t) {
  Values inputs;
  const sw_graph_info& info = t.graph.info();
  for (const sw_value* x : std::span(info.inputs, info.input_count))
    inputs.emplace_back(t.graph, x);
  return inputs;
}

bool is_close(const Numbers& a, const Numbers& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return std::abs(x - y) <= 1e-3; });
}

}  // namespace

TEST_CASE("batch norm takes its add and relu in two passes, and so does its gradient") {
  Trial t;
  const Value x = t.input({3, 7, 5, 19});
  const Values norm = normalised(t, x);
  // A running average reads the statistics before the relu is reached.
  t.output(-norm[1]);
  const Value y = relu(norm[0] + t.input(x.shape()));
  const Values inputs = all_inputs(t);
  const Values seeds = {t.input(x.shape()), t.input(x.shape())};
  for (const Value& gradient : grad({y, y}, seeds, inputs)) t.output(gradient);
  const Executable executable = t.compile();
  CHECK(notes().steps == Names{"batch_norm statistics", "batch_norm", "neg", "batch_norm_grad sums",
                               "batch_norm_grad"});
  CHECK(is_close(t.run(executable, 1), t.expected()));
  CHECK(is_close(t.run(executable, 2), t.expected()));
}

TEST_CASE("what others read is not absorbed into a batch norm or its gradient") {
  Trial t;
  const Value x = t.input({2, 3, 3, 5});
  const Value norm = normalised(t, x)[0];
  const Value y = relu(norm + abs(x));  // The addend comes after the norm.
  const Values inputs = all_inputs(t);
  const Value seed = t.input(x.shape());
  t.output(norm);
  for (const Value& gradient : grad({y, y}, {seed, seed}, {inputs[0], inputs[1], y, norm})) {
    t.output(gradient);
  }
  CHECK(is_close(t.run(t.compile()), t.expected()));
}

TEST_CASE("channels stay last through a backward pass, on tuned kernels") {
  Trial t;
  const Value x = t.input({2, 9, 9, 16});
  const ConvOptions strided{"NHWC", "OHWI", {2, 2}, {}, {1, 1}, {1, 1}};
  const Value pooled = max_pool(conv(x, t.input({16, 3, 3, 16}), strided), {2, 2}, {"NHWC"});
  const Value y = conv(pooled, t.input({32, 1, 1, 16}), {"NHWC", "OHWI"});
  const Values inputs = all_inputs(t);
  const Values gradients = grad({y}, {t.input(y.shape())}, inputs);
  t.check(gradients[0]);
  CHECK(std::ranges::count(notes().steps, "copy") == 0);
  for (const std::string& name : notes().implementations) {
    CAPTURE(name);
    CHECK((kernel_target() == "SSE2" || name.starts_with("jit") || name.starts_with("br")));
  }
}

TEST_CASE("a weight gradient is right in each block, panel, chunk and share") {
  // Channels, filters, taps, the side of the image, and the stride.
  for (const auto& [channels, filters, taps, side, stride] :
       {std::array<int64_t, 5>{16, 4, 1, 23, 1},
        {48, 260, 3, 5, 1},
        {32, 12, 3, 27, 2},
        {304, 8, 1, 15, 1}}) {
    CAPTURE(channels, filters);
    Trial t;
    const Value x = t.input({2, channels, side, side});
    const Value w = t.input({filters, channels, taps, taps});
    const Value y =
        conv(x, w,
             {.strides = {stride, 1}, .dilations = {1, 2}, .pad_low = {1, 2}, .flip = stride == 2});
    t.check(grad({y}, {t.input(y.shape())}, {w})[0]);
  }
}

}  // namespace samewise::testing
