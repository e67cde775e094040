// What an op's record in core says is true of the suite's cases of that op.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <samewise/cpp/batch_split.hpp>
#include <samewise/cpp/node_copy.hpp>

#include "conformance/judge/judge.hpp"
#include "tests/robustness/properties/random_builder.hpp"
#include "tests/robustness/properties/sample_nodes.hpp"

namespace samewise::conformance {
namespace {

struct OnTheJudge {
  Context context;
  Judge judge{context, 0, 1};
};

// Adds the sample's node to the graph of `x`, with x as one operand and the others as constants.
Values with_operand(const Case& sample, size_t operand, const Value& x) {
  const Graph& graph = x.graph();
  std::vector<const sw_value*> operands;
  for (const Tensor& tensor : sample.inputs()) operands.push_back(graph.constant(tensor).get());
  operands[operand] = x.get();
  const sw_node& node = detail::add_copy(graph, *sample.graph().nodes()[0], operands);
  Values results;
  for (uint64_t i = 0; i < node.output_count; ++i) results.emplace_back(graph, node.outputs[i]);
  return results;
}

// The sample as a graph in which that axis of that operand is a batch, split two ways.
Case split_along(const Judge& judge, const Case& sample, size_t operand, int64_t axis) {
  const Tensor given = sample.inputs()[operand];
  Ints swapped(given.shape().size());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[0], swapped[axis]);
  const Node swap{.op = SW_OP_TRANSPOSE, .attributes = {{"permutation", swapped}}};
  const Tensor batch = judge.compute(swap, {given})[0];
  const Graph graph;
  const Value x = graph.input("x", batch.dtype(), batch.shape());
  const Values results = with_operand(sample, operand, transpose(x, swapped));
  for (const Value& result : split_batch({x}, results, 2)) graph.output("", result);
  return Case::from(graph, {batch});
}

// The slope of sum(results * weights) along a random direction in one operand, from the gradient
// and from central differences. All float operands get f64 numbers between `low` and `high`.
std::pair<double, double> slopes(const Judge& judge, Case sample, size_t operand, double low,
                                 double high) {
  Random random(0, "slopes");
  for (Source& source : sample.sources) {
    if (!is_float(source.tensor.dtype())) continue;
    source.tensor = uniformly(low, high)(SW_F64, source.tensor.shape(), 0, random);
  }
  Node& node = sample.nodes[0];
  if (node.has("result_type")) node = node.with({"result_type", SW_F64});
  const Graph graph;
  const auto noise = [&](const Shape& shape) {
    return graph.constant(uniformly(-1, 1)(SW_F64, shape, 0, random));
  };
  const Tensor centre = sample.inputs()[operand];
  const Value step = graph.input("step", SW_F64, {});
  const Value x = graph.constant(centre) + step * noise(centre.shape());
  Value total = step * 0;
  for (const Value& y : with_operand(sample, operand, x)) {
    if (y.dtype() == SW_F64) total = total + sum(y * noise(y.shape()), all_axes(y));
  }
  graph.output("", total);
  graph.output("", grad(total, {step})[0]);
  const auto at = [&](double distance, size_t output) {
    const Tensor input = Tensor::from_doubles(SW_F64, {}, {distance});
    return judge.compute(Case::from(graph, {input}))[output].to_doubles()[0];
  };
  constexpr double h = 0x1p-24;
  return {at(0, 1), (at(h, 0) - at(-h, 0)) / (2 * h)};
}

TEST_CASE_METHOD(OnTheJudge, "each op gives the same when any axis of any operand is split") {
  for (const sw_op_info* op : node_ops()) {
    CAPTURE(op->name);
    CHECK(!sample_nodes(op->op).empty());
    for (const Case& sample : sample_nodes(op->op)) {
      const Expectation expected = judge.expect(sample);
      for (size_t operand = 0; const Tensor& x : sample.inputs()) {
        for (int64_t axis = 0; axis < std::ssize(x.shape()); ++axis) {
          if (x.shape()[axis] < 2) continue;
          CAPTURE(operand, axis, x.shape());
          const Case split = split_along(judge, sample, operand, axis);
          CHECK(compare(expected, judge.compute(split)).passed());
        }
        ++operand;
      }
    }
  }
}

// core/tests has chosen points for the ops with rules of their own, and second gradients.
TEST_CASE_METHOD(OnTheJudge, "each differentiable op's gradient agrees with finite differences") {
  for (const sw_op_info* op : node_ops()) {
    if ((op->traits & SW_TRAIT_DIFFERENTIABLE) == 0) continue;
    // Their bodies and results have types of their own, which are not f64; core/tests has them.
    if ((op->traits & SW_TRAIT_CONTROL) != 0 || op->op == SW_OP_CAST) continue;
    CAPTURE(op->name);
    int compared = 0;
    for (const Case& sample : sample_nodes(op->op)) {
      for (size_t operand = 0; operand < sample.sources.size(); ++operand) {
        if (!is_float(sample.inputs()[operand].dtype())) continue;
        for (const auto& [low, high] : {std::pair{-0.9, -0.2}, {0.2, 0.9}, {1.2, 2.0}}) {
          const auto [gradient, difference] = slopes(judge, sample, operand, low, high);
          if (!std::isfinite(difference)) continue;  // Outside the op's domain.
          CAPTURE(operand, low, gradient, difference);
          CHECK(std::abs(gradient - difference) < 1e-4 * (1 + std::abs(difference)));
          ++compared;
        }
      }
    }
    CHECK(compared > 0);
  }
}

TEST_CASE("any op can be a step of a random graph, with no entry of its own") {
  Random random(0, "steps");
  for (const sw_op_info* op : node_ops()) {
    RandomBuilder d{{SW_F32, random}};
    CAPTURE(op->name);
    CHECK(!draw_like_sample(d, op->op).empty());
    CHECK(d.graph.nodes().back()->op == op->op);
  }
}

}  // namespace
}  // namespace samewise::conformance
