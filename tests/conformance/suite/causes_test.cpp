#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "conformance/cases/data.hpp"
#include "conformance/causes/cause_search.hpp"
#include "conformance/causes/registry.hpp"
#include "conformance/driver/suite.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/writers.hpp"

namespace samewise::conformance {
namespace {

using Catch::Matchers::ContainsSubstring;

// The reference, with each element of its first output passed through `slip`. The search also runs
// a composite's pieces on it, so a fault of the composite alone must test the op.
class Slipping final : public Subject {
 public:
  struct Element {
    const Case& c;
    double x, y;  // x is the first source's, if that has the output's size.
    int64_t index, count;
  };
  using Slip = std::function<double(const Element&)>;

  explicit Slipping(Slip slip) : Subject({"it's mine", "1", "cpu"}), slip_(std::move(slip)) {}

  Outcome run(const Case& c) override {
    Tensors outputs = judge_.compute(c);
    if (outputs[0].dtype() != SW_F32) return {Outcome::Status::declined};
    Numbers y = numbers_of(outputs[0]);
    Numbers x = numbers_of(c.sources[0].tensor);
    x.resize(y.size(), x.empty() ? 0 : x[0]);
    for (int64_t i = 0; i < std::ssize(y); ++i) y[i] = slip_({c, x[i], y[i], i, std::ssize(y)});
    outputs[0] = tensor_of(SW_F32, outputs[0].shape(), y);
    return {.outputs = outputs};
  }

 private:
  Judge judge_{Context()};
  Slip slip_;
};
using E = const Slipping::Element&;

Finding only_finding(const std::string& cases, Slipping::Slip slip) {
  const std::unique_ptr<Subject> subject = std::make_unique<Slipping>(std::move(slip));
  Report report{.seed = 3};
  run_suite(Judge(Context()), {&subject, 1}, select_recipes({.case_id = cases}), report);
  std::string all;
  for (const Finding& finding : report.findings) all += cause_text(finding.cause) + "\n";
  INFO(all);
  REQUIRE(report.findings.size() == 1);
  CHECK(report.exit_status() == 1);
  for (const Result& result : report.results) {
    if (result.verdict == Verdict::drift) CHECK(result.cause.id() == report.findings[0].cause.id());
  }
  return report.findings[0];
}

// The reference on a node whose operands were changed.
class Misreading final : public Subject {
 public:
  using Change = std::function<void(const Node&, Tensors&)>;

  explicit Misreading(Change change)
      : Subject({"misreading", "1", "cpu"}), change_(std::move(change)) {}

  Outcome run(const Case& c) override {
    if (c.nodes.size() != 1) return {Outcome::Status::declined};
    if (c.nodes[0].info().since != 2) return {.outputs = judge_.compute(c)};
    Tensors operands =
        list_of(c.nodes[0].inputs, [&](Ref ref) { return c.sources[ref.index].tensor; });
    change_(c.nodes[0], operands);
    return {.outputs = judge_.compute(c.nodes[0], operands)};
  }

 private:
  Judge judge_{Context()};
  Change change_;
};

std::string causes_of(const std::string& cases, Misreading::Change change) {
  const std::unique_ptr<Subject> subject = std::make_unique<Misreading>(std::move(change));
  Report report;
  run_suite(Judge(Context()), {&subject, 1}, select_recipes({.case_id = cases}), report);
  std::string all;
  for (const Finding& finding : report.findings) all += std::string(finding.cause.id()) + " ";
  return all;
}

}  // namespace

TEST_CASE("misread codes and caches are named") {
  const std::string packed = "packed_matmul/f32/as_given/4_bits/blocks";
  CHECK(causes_of(packed, [](const Node&, Tensors& x) {
          x[1] = mapped_words(x[1], [](int64_t byte) { return byte % 16 * 16 + byte / 16; });
        }) == "codes-reversed ");
  CHECK(causes_of(packed, [](const Node&, Tensors& x) {
          x[1] = mapped_words(x[1], [](int64_t byte) { return byte ^ 0x88; });
          x[3] = mapped(x[3], [](double zero) { return zero + 8; });
        }) == "codes-signed ");
  CHECK(causes_of(packed, [](const Node&, Tensors& x) {
          x[3] = mapped(x[3], [](double) { return 8; });
        }) == "zero-point-assumed ");
  const std::string cached = "cache_attention/f32/bottom_right/token/";
  CHECK(causes_of(cached + "random", [](const Node&, Tensors& x) {
          x[3] = mapped(x[3], [](double) { return 1000; });
        }) == "cache-length-ignored ");
  CHECK(causes_of(cached + "random", [](const Node&, Tensors& x) {
          for (Tensor& cache : std::span(x).subspan(1, 2)) {
            Shape shape = cache.shape();
            const int64_t sample = cache.count() / shape[0];
            const int64_t repeats = x[0].shape()[1] / std::exchange(shape[1], x[0].shape()[1]);
            const Numbers given = numbers_of(cache);
            cache = generated(SW_F32, shape, [&](int64_t i) {
              return given[i / (repeats * sample) * sample + i % sample];
            });
          }
        }) == "heads-interleaved ");
}

TEST_CASE("failing cases with one cause form one finding, shrunk to one element") {
  const Finding finding =
      only_finding("round/f32/half_to_even", [](E e) { return std::round(e.x); });
  CHECK(finding.cause.id() == "ties-away-from-zero");
  CHECK(cause_text(finding.cause) == "rounds ties away from zero; half to even was asked");
  CHECK(finding.example == "round(2.5) gave 3, expected 2");
  CHECK(finding.case_ids.size() > 3);
  CHECK(finding.repro_command ==
        "samewise conform --backends 'it'\\''s mine' --case round/f32/half_to_even/ties --seed 3");
}

TEST_CASE("a fault in the tail alone is named, with its place") {
  const Finding finding = only_finding("round/f32/half_to_even", [](E e) {
    return e.index >= e.count / 8 * 8 ? std::round(e.x) : e.y;
  });
  CHECK(finding.cause.id() == "ties-away-from-zero");
  CHECK_THAT(cause_text(finding.cause),
             ContainsSubstring("only in the tail, past the last multiple of 8"));
}

TEST_CASE("a fault above a size is named, with that size") {
  const Finding finding =
      only_finding("relu/f32", [](E e) { return e.count > 4096 && std::isnan(e.y) ? 0 : e.y; });
  CHECK(finding.cause.id() == "nan-dropped");
  CHECK_THAT(cause_text(finding.cause), ContainsSubstring("only above a size, such as 4097"));
}

TEST_CASE("a fault with a scalar operand is named as such") {
  const Finding finding = only_finding("maximum/f32", [](E e) {
    const bool has_scalar = e.c.nodes.size() == 2 && e.c.sources[1].tensor.rank() == 0;
    return has_scalar && std::isnan(e.x) ? 3 : e.y;
  });
  CHECK(finding.cause.id() == "nan-dropped");
  CHECK_THAT(cause_text(finding.cause), ContainsSubstring("only with a scalar operand"));
}

TEST_CASE("a fault of fusion is told from a fault of one node") {
  const Finding fused = only_finding("fusion/f32/matmul_bias_relu", [](E e) {
    return e.c.nodes.size() > 1 && e.c.nodes.back().op == SW_OP_RELU && std::isnan(e.y) ? 0 : e.y;
  });
  CHECK(fused.op.empty());
  CHECK(fused.cause.id() == "nan-dropped");
  CHECK_THAT(cause_text(fused.cause), ContainsSubstring("only when add + relu are fused"));

  const Finding alone = only_finding("fusion/f32/matmul_bias_relu", [](E e) {
    return e.c.nodes.back().op == SW_OP_RELU && std::isnan(e.y) ? 0 : e.y;
  });
  CHECK(alone.op == "relu");
  CHECK(alone.example == "relu(NaN) gave 0, expected NaN");
}

TEST_CASE("what no rival explains is unknown, with its pattern") {
  const Finding finding =
      only_finding("abs/f32/random", [](E e) { return e.x < 0 ? 3 * e.y : e.y; });
  CHECK(finding.cause.id() == "unknown");
  CHECK_THAT(cause_text(finding.cause),
             ContainsSubstring("only for negative inputs, each of them is 3 times the true value"));
}

TEST_CASE("a coarse function gets its worst error, and samples to plot") {
  const Finding finding =
      only_finding("exp/f32/random", [](E e) { return e.y * (1 + 1e-5 * std::sin(e.x)); });
  CHECK(finding.cause.id() == "approximation-too-coarse");
  CHECK_THAT(cause_text(finding.cause), ContainsSubstring("ULP near x = "));
  CHECK(std::ranges::any_of(finding.samples,
                            [](const ErrorSample& s) { return s.ulps > 10 * s.bound_ulps; }));
}

TEST_CASE("the worst error of a finding is no less than its example's") {
  const Finding finding = only_finding("erf/f32", [](E e) {
    return std::isnormal(e.y) ? e.y + (std::abs(e.x) < 1e-3 ? 0.01 : 2e-5) * e.y : e.y;
  });
  const double expected = numbers_of(finding.expected[0])[0];
  const double ulps =
      std::abs(numbers_of(finding.actual[0])[0] - expected) / Format::of(SW_F32).spacing(expected);
  const std::string& text = cause_text(finding.cause);
  CAPTURE(text, finding.example);
  const double worst = std::stod(text.substr(text.find("worst ") + 6));
  CHECK(worst >= 0.99 * ulps);
  CHECK(worst > 80000);
}

TEST_CASE("an example shows the shape and the attributes that its result depends on") {
  const Finding finding = only_finding("softmax/f32/first/random", [](E e) { return e.y / 2; });
  CHECK_THAT(finding.example, ContainsSubstring("]], axis=0) gave "));
}

TEST_CASE("a result that is all lost, or ends in infinities, is not called unwritten") {
  const Judge judge{Context()};
  const Case c = Case::of({SW_OP_NEG}, {tensor_of(SW_F32, {7}, {1, 2, 3, 4, 5, 6, 7})});
  const auto cause = [&](const Slipping::Slip& slip) {
    Slipping subject(slip);
    return diagnose(judge, subject, c, subject.run(c)).cause.id();
  };
  CHECK(cause([](E) { return 0; }) == "gives-zeros");
  CHECK(cause([](E e) { return e.index < 4 ? e.y : infinity; }) == "only-first-right");
  CHECK(cause([](E e) { return e.index < 4 ? e.y : 0; }) == "output-not-written");
}

TEST_CASE("a description that fits one input by chance is refuted by fresh ones") {
  const Judge judge{Context()};
  Slipping subject([](E e) { return e.x > 0 ? 0 : e.y; });
  const Case c = Case::of({SW_OP_NEG}, {tensor_of(SW_F32, {7}, {1, 2, 3, 4, 5, 6, 7})});
  CHECK(diagnose(judge, subject, c, subject.run(c)).cause.id() != "gives-zeros");
}

TEST_CASE("the op table gives rivals for any attribute and operand") {
  const Finding slope = only_finding("leaky_relu/f32/random", [](E e) {
    const bool is_scaled = e.c.nodes.back().op == SW_OP_LEAKY_RELU && e.x < 0;
    return is_scaled ? 0.37F * static_cast<float>(e.x) : e.y;
  });
  CHECK_THAT(cause_text(slope.cause), ContainsSubstring("takes `alpha` as another number"));
}

TEST_CASE("an unwritten tail also explains the cases that are all tail") {
  const Finding finding =
      only_finding("neg/f32", [](E e) { return e.index < e.count / 8 * 8 ? e.y : 0; });
  CHECK(finding.cause.id() == "output-not-written");
}

TEST_CASE("a rival that fits one input by chance is refuted by fresh ones") {
  const Judge judge{Context()};
  Slipping subject([](E e) { return e.y + 1; });
  const Case c = Case::of({SW_OP_ROUND, {}, {{"rounding", SW_ROUND_HALF_TO_EVEN}}},
                          {tensor_of(SW_F32, {1}, {2.5})});
  CHECK(diagnose(judge, subject, c, subject.run(c)).cause.id() == "unknown");
}

TEST_CASE("rivals that a tiny case cannot tell apart are tried on a longer one") {
  const Judge judge{Context()};
  Slipping subject([](E e) { return std::round(e.x); });
  const Node round{SW_OP_ROUND, {}, {{"rounding", SW_ROUND_HALF_TO_EVEN}}};
  const Case c = Case::of(round, {tensor_of(SW_F32, {3}, {7.25, 2.5, 9.75})});
  for (uint64_t seed = 0; seed < 8; ++seed) {
    CHECK(diagnose(judge, subject, c, subject.run(c), seed).cause.id() == "ties-away-from-zero");
  }
}

TEST_CASE("rivals that no input of this form tells apart are all listed") {
  const Judge judge{Context()};
  Slipping subject([](E e) { return e.c.op == SW_OP_RESIZE ? e.x : e.y; });
  const Node resize{SW_OP_RESIZE,
                    {},
                    {{"sizes", Ints{1}},
                     {"scales", Numbers{0.5}},
                     {"interpolation", SW_INTERPOLATE_LINEAR},
                     {"mapping", SW_MAP_HALF_PIXEL},
                     {"rounding", SW_ROUND_HALF_TO_EVEN},
                     {"antialias", false}}};
  const Case c = Case::of(resize, {tensor_of(SW_F32, {2}, {0.3, 4.1})});
  const Cause cause = diagnose(judge, subject, c, subject.run(c)).cause;
  CHECK(cause.id() == "several");
  CHECK_THAT(cause_text(cause),
             ContainsSubstring("aligning the corners") && ContainsSubstring("asymmetrically"));
}

TEST_CASE("a gradient with another kink is named for that") {
  // The reference, on graphs in which one relation gives way to another, or never holds.
  struct Kinked final : Subject {
    int64_t from = 0, to = 0;

    Judge judge{Context()};

    Outcome run(const Case& c) override {
      Case changed = c;
      for (Node& node : changed.nodes) {
        if (c.nodes.size() > 3 && node.has("comparison") && node.integer("comparison") == from) {
          node = to != 0 ? node.with({"comparison", to})
                         : Node{node.op,
                                {node.inputs[0], node.inputs[0]},
                                {{"comparison", SW_COMPARE_NE}}};
        }
      }
      return {.outputs = judge.compute(changed)};
    }
  } subject;
  const auto cause = [&](const char* id, int64_t from, int64_t to) {
    subject.from = from;
    subject.to = to;
    const Case c = select_recipes({.case_id = id}).at(0).build(0);
    return diagnose(subject.judge, subject, c, subject.run(c)).cause.id();
  };
  CHECK(cause("gradient/f32/abs/kinks", SW_COMPARE_GT, SW_COMPARE_GE) == "abs-gradient-at-zero");
  CHECK(cause("gradient/f32/abs/kinks", SW_COMPARE_LT, SW_COMPARE_LE) == "abs-gradient-at-zero");
  CHECK(cause("gradient/f32/maximum/kinks", SW_COMPARE_EQ, 0) == "tie-gradient-not-split");
}

TEST_CASE("the registry refuses a second entry for a key, and rivals for an unknown one") {
  Registry registry = Registry::get();
  CHECK_THROWS_WITH(registry.cause("nan-dropped", "again"), ContainsSubstring("registered twice"));
  CHECK_THROWS_WITH(registry.cause("no-such-cause"), ContainsSubstring("has no sentence"));
  for (const Registry::Family& family : registry.families()) {
    for (const CauseEntry* entry : family.entries) {
      CAPTURE(entry->key);
      CHECK(find_cause(entry->key) == entry);
      CHECK_FALSE(cause_text({entry, {"its words"}}).empty());
    }
  }
}

TEST_CASE("a redacted cause gives no number of the data, with or without a pattern") {
  Cause coarse{.entry = find_cause("approximation-too-coarse"), .worst = {73198, 46812}};
  Cause several{.entry = "several", .parts = {coarse, Cause{.message = "91736 is odd"}}};
  coarse.pattern = ErrorPattern{.constant = "91736"};
  for (Cause cause : {several.parts[0], coarse, several}) {
    for (const bool is_redacted : {false, true}) {
      cause.is_redacted = is_redacted;
      const std::string written = cause_text(cause) + details_json(cause);
      CAPTURE(written);
      CHECK((written.find_first_of("123456789") == written.npos) == is_redacted);
    }
  }
}

}  // namespace samewise::conformance
