#include <catch2/catch_test_macros.hpp>
#include <samewise/onnx/export.hpp>
#include <samewise/onnx/model.hpp>
#include <set>

#include "conformance/cases/recipe.hpp"
#include "conformance/judge/bands.hpp"
#include "conformance/subjects/runners/runner.hpp"

namespace samewise::conformance {
namespace {

// The large cases differ from the small ones only in their data.
bool is_large(const Recipe& recipe) {
  return std::ranges::any_of(
      std::array{"/large", "long", "/many", "/tall", "/deep", "/blocks", "/range", "/length"},
      [&](const char* word) { return recipe.id.find(word) != std::string::npos; });
}

// The one place where an export means something else: a query that sees no key gives 0, not NaN.
Expectation in_onnx(const Case& c, Expectation expectation) {
  if (c.op != SW_OP_ATTENTION || c.id.find("mask") == std::string::npos) return expectation;
  Expected& e = expectation.outputs[0];
  e.any_zero_sign = true;
  for (size_t i = 0; i < e.truth.size(); ++i) {
    if (std::isnan(e.truth[i])) pin(e, i, e.truth[i] = 0);
  }
  return expectation;
}

// The suite's own export; or else a user's, which decomposes composites that ONNX lacks.
std::string model_or_its_pieces(const Case& c, bool& is_whole) {
  try {
    return onnx_model_of(c);
  } catch (const Error& refusal) {
    if (refusal.status() != SW_DECLINED) throw;
    is_whole = false;
    return onnx::serialize(onnx::export_graph(c.graph(), c.inputs()));
  }
}

TEST_CASE("each case that is exported and imported again gives the same results") {
  const Context context;
  const Judge judge(context, 0, 1);
  std::set<std::string> never_exported;
  for (uint64_t i = 0; const sw_op_info* op = sw_op_at(i); ++i) {
    // A later op is exported whole only if someone has written that.
    if (op->since == 1) never_exported.insert(op->name);
  }

  for (const Recipe& recipe : all_recipes(Level::quick)) {
    if (is_large(recipe)) continue;
    INFO(recipe.id);
    const Case c = recipe.build(0);
    std::string bytes;
    bool is_whole = true;
    try {
      bytes = model_or_its_pieces(c, is_whole);
    } catch (const Error& refusal) {
      CHECK(refusal.status() == SW_DECLINED);
      continue;
    }
    const onnx::Trace trace =
        onnx::Model::parse(bytes, c.id).trace(c.inputs(), {.guard_indices = false});
    const Tensors results = judge.compute(Case::from(trace.graph, c.inputs()));
    CHECK(compare(in_onnx(c, judge.expect(c)), results).passed());
    if (is_whole) never_exported.erase(op_name(c.op));
  }
  CHECK(never_exported ==
        std::set<std::string>{
            "atan2",         "bitcast",        "cond",         "constant",         "gru",
            "lstm",          "scan",           "while",        "conv_weight_grad", "dropout",
            "expm1",         "iota",           "log1p",        "normal",           "random_bits",
            "rsqrt",         "uniform",        "update_slice", "stop_gradient",    "max_pool_grad",
            "avg_pool_grad", "batch_norm_grad"});
}

}  // namespace
}  // namespace samewise::conformance
