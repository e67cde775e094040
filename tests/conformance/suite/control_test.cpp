#include <catch2/catch_test_macros.hpp>

#include "conformance/causes/cause_search.hpp"
#include "conformance/causes/isolation.hpp"
#include "conformance/driver/suite.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

Case control_case(const std::string& id) { return select_recipes({.case_id = id}).at(0).build(0); }

// The reference, but that no convolution flips its kernel.
class NeverFlips final : public Subject {
 public:
  explicit NeverFlips(const Judge& judge) : judge_(judge) {}
  Outcome run(const Case& c) override { return {.outputs = judge_.compute(unflipped(c))}; }

 private:
  static Case unflipped(Case c) {
    for (Node& node : c.nodes) {
      if (node.op == SW_OP_CONV) node = node.with({"flip", false});
      for (auto& body : node.bodies) body = std::make_shared<Case>(unflipped(*body));
    }
    return c;
  }

  const Judge& judge_;
};

}  // namespace

TEST_CASE(
    "control ops give what their trips give when written out, which is what the judge allows") {
  const Judge judge{Context()};
  for (const Recipe& recipe : select_recipes({.ops = {"cond", "while", "scan"}})) {
    CAPTURE(recipe.id);
    const Case c = recipe.build(0);
    const Tensors results = judge.compute(c);
    CHECK(compare(judge.expect(c), results).passed());
    const Tensors flat = judge.compute(unrolled(judge, c).value());
    for (size_t i = 0; i < results.size(); ++i) CHECK(words_of(results[i]) == words_of(flat[i]));
  }
}

TEST_CASE("a fault inside a scan is put down to the op that has it") {
  const Judge judge{Context()};
  NeverFlips subject(judge);
  const Case c = control_case("scan/f32/flipped_conv");
  const Outcome outcome = subject.run(c);
  REQUIRE_FALSE(compare(judge.expect(c), outcome.outputs).passed());
  const Finding finding = diagnose(judge, subject, c, outcome, 0);
  CHECK(finding.op == "conv");
  CHECK(finding.cause.id() == "kernel-not-flipped");
}

TEST_CASE("the bands of a long recurrence stay narrow enough to show a state kept in 16 bits") {
  const Judge judge{Context()};
  for (const char* id : {"lstm/f32/long/random", "gru/f32/long/random"}) {
    const Case c = control_case(id);
    const Expectation expectation = judge.expect(c);
    CHECK(compare(expectation, judge.compute(c)).passed());
    const Expected& last = expectation.outputs[1];
    const Tensor narrow = tensor_of(SW_F16, last.value.shape(), last.truth);
    CHECK(std::ranges::count(outside(last, tensor_of(SW_F32, narrow.shape(), numbers_of(narrow))),
                             1) > 0);
    for (size_t i = 0; i < last.low.size(); ++i) CHECK(last.high[i] - last.low[i] < 1e-3);
  }
}

}  // namespace samewise::conformance
