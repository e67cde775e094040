// These tests move parts of the first op set into the second.
#include <samewise/plugin.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <samewise/cpp/executable.hpp>

#include "ops/op.hpp"

using namespace samewise;
using Names = std::vector<std::string>;

namespace {

class Postponed {
 public:
  explicit Postponed(const uint32_t& since) : since_(const_cast<uint32_t&>(since)) { since_ = 2; }
  Postponed(const Postponed&) = delete;
  ~Postponed() { since_ = 1; }

 private:
  uint32_t& since_;
};

Names offered;

template <uint32_t Opset>
const sw_plugin* accepts_all(const sw_host*) {
  static const sw_plugin table{.struct_size = sizeof table,
                               .abi_major = SW_ABI_MAJOR,
                               .opset = Opset,
                               .name = "eager",
                               .version = "1",
                               .accept = [](void*, const sw_node* node, sw_allow) -> sw_status {
                                 offered.emplace_back(node->op_name);
                                 return SW_OK;
                               },
                               .run = [](const sw_run_args*) -> sw_status { return SW_OK; }};
  return &table;
}

template <uint32_t Opset>
Names offers_of(sw_op op, const Attributes& attributes = {}) {
  const Context context;
  context.add_plugin(accepts_all<Opset>);
  const Graph g;
  g.output("y", g.add(op, {g.input("x", SW_F32, {3})}, attributes)[0]);
  offered.clear();
  const Executable executable(context, g, {.devices = {context.open("eager")}});
  return offered;
}

const auto too_old =
    Catch::Matchers::ContainsSubstring("written for op set 1, but this node needs 2");

}  // namespace

TEST_CASE("a plugin is never offered a later primitive") {
  const Postponed later(core::find_op(SW_OP_NEG)->id.since);
  CHECK_THROWS_WITH(offers_of<1>(SW_OP_NEG), too_old);
  CHECK(offered.empty());
  CHECK(offers_of<1>(SW_OP_ABS) == Names{"abs"});
  CHECK(offers_of<2>(SW_OP_NEG) == Names{"neg"});
}

TEST_CASE("a plugin gets a later composite as its pieces") {
  const Postponed later(core::find_op(SW_OP_RELU)->id.since);
  CHECK(offers_of<1>(SW_OP_RELU) == Names{"maximum"});
  CHECK(offers_of<2>(SW_OP_RELU) == Names{"relu"});
}

TEST_CASE("a plugin is never offered a later value of an attribute") {
  const auto& choices = core::find_op(SW_OP_ROUND)->attributes[0].choices;
  const Postponed later(std::ranges::find(choices, SW_ROUND_CEIL, &core::Choice::value)->since);
  CHECK_THROWS_WITH(offers_of<1>(SW_OP_ROUND, {{"rounding", SW_ROUND_CEIL}}), too_old);
  CHECK(offered.empty());
  CHECK(offers_of<1>(SW_OP_ROUND, {{"rounding", SW_ROUND_FLOOR}}) == Names{"round"});
}
