#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {
namespace {

// Whether values of these types, in braces, compile as a record.
template <class... Fields>
constexpr bool makes_a_record = requires(Fields... fields) { OpRecord{fields...}; };

static_assert(makes_a_record<sw_op, AddCases, Bound, Property, PoleTest, OpenInOnnx>);
static_assert(!makes_a_record<sw_op, AddCases, Bound, Property, PoleTest>);
static_assert(!makes_a_record<sw_op, AddCases, Bound, Property, OpenInOnnx>);
static_assert(!makes_a_record<sw_op, AddCases, Bound, PoleTest, OpenInOnnx>);
static_assert(!makes_a_record<sw_op, AddCases, Property, PoleTest, OpenInOnnx>);
static_assert(!makes_a_record<sw_op, Bound, Property, PoleTest, OpenInOnnx>);

std::vector<OpFamily> families_without(sw_op op) {
  std::vector<OpFamily> families = op_families();
  for (OpFamily& family : families) {
    std::erase_if(family.records, [&](const OpRecord& record) { return record.op == op; });
  }
  return families;
}

// What the record of the case's one node would allow, if its bound were the decomposition's.
Expectation by_decomposition(const Judge& judge, const Case& c) {
  return judge.expect(c, 0, [&](const Node& node, const Judge::Operands& operands) {
    return decomposition_bound({judge, node, operands, true});
  });
}

}  // namespace

TEST_CASE("an op without one complete record is an error that says where to add it") {
  using Catch::Matchers::ContainsSubstring;
  std::vector<OpFamily> families = families_without(SW_OP_GELU);
  CHECK_THROWS_WITH(check_records(families), ContainsSubstring("gelu has 0") &&
                                                 ContainsSubstring("conformance/ops/FAMILY.cpp") &&
                                                 ContainsSubstring("activation"));
  OpRecord& added = families[0].records.emplace_back(record_of(SW_OP_GELU));
  CHECK_NOTHROW(check_records(families));
  added.bound = nullptr;
  CHECK_THROWS_WITH(check_records(families), ContainsSubstring("gelu has 0"));
  families[0].records.back() = record_of(SW_OP_GELU);
  families[1].records.push_back(record_of(SW_OP_GELU));
  CHECK_THROWS_WITH(check_records(families), ContainsSubstring("gelu has 2"));
}

// A record that misses a jump or an extremum would raise false alarms in graphs.
TEST_CASE("an elementwise op's bands hold its results on any operands inside theirs") {
  const Judge judge{Context()};
  for (const Recipe& recipe : all_recipes(Level::quick)) {
    if (recipe.op == 0 || recipe.dtype != SW_F32 || !recipe.id.ends_with("/random") ||
        (sw_op_by_id(recipe.op)->traits & SW_TRAIT_ELEMENTWISE) == 0) {
      continue;
    }
    const Case c = recipe.build(0);
    if (c.nodes.size() != 1) continue;
    Random random(0, recipe.id);
    Judge::Results bands;
    Tensors moved;
    for (const Source& source : c.sources) {
      const Tensor x = source.tensor.plain();
      const Numbers centres = numbers_of(x);
      const auto move = [&](double centre) { return centre + random.uniform(-0.45, 0.45); };
      const bool is_exact = x.dtype() != SW_F32;
      bands.push_back(is_exact ? Expected{x}
                               : around(SW_F32, x.shape(), centres, Numbers(centres.size(), 0.5)));
      moved.push_back(is_exact ? x : tensor_of(SW_F32, x.shape(), mapped(centres, move)));
    }
    CAPTURE(recipe.id);
    CHECK(compare({judge.expect_body(c, bands)}, judge.compute(c.nodes[0], moved)).passed());
  }
}

TEST_CASE("the reference's norms and softmaxes meet the bounds of their decompositions") {
  const Judge judge{Context()};
  int judged = 0;
  for (const Recipe& recipe : all_recipes(Level::quick)) {
    if (recipe.op == 0 || recipe.for_runners_only || !recipe.id.ends_with("/random") ||
        sw_op_by_id(recipe.op)->group != std::string_view("normalisation")) {
      continue;
    }
    const Case c = recipe.build(0);
    if (c.sources[0].tensor.count() > 1000) continue;
    CAPTURE(recipe.id);
    CHECK(compare(by_decomposition(judge, c), judge.compute(c)).passed());
    ++judged;
  }
  CHECK(judged > 50);
}

TEST_CASE("the bound of a decomposition refuses a norm with another epsilon") {
  const Judge judge{Context()};
  Random random(0, "epsilon");
  const Tensors operands = {random_tensor(SW_F32, {5, 19}, random),
                            random_tensor(SW_F32, {19}, random)};
  const Node norm{SW_OP_RMS_NORM, {}, {{"axis", 1}, {"epsilon", 1e-5}}};
  const Expectation expectation = by_decomposition(judge, Case::of(norm, operands));
  CHECK(compare(expectation, judge.compute(norm, operands)).passed());
  CHECK_FALSE(compare(expectation, judge.compute(norm.with({"epsilon", 1e-4}), operands)).passed());
}

}  // namespace samewise::conformance
