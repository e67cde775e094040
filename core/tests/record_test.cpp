// A record with a field missing does not compile, or is refused when the table is made.
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

// The first has all these fields, and each other one lacks something.
#define ID .id = {SW_OP_NEG, "neg", Since{1}}
#define SIGNATURE .signature = unary()
#define ACCURACY .accuracy = exact
#define KIND .kind = primitive
#define GRADIENT .gradient = no_gradient
#define AXES .axes = no_axis_passes
template <class Def>
constexpr std::array compiles = {
    requires { Def{ID, SIGNATURE, ACCURACY, KIND, GRADIENT, AXES}; },
    requires { Def{SIGNATURE, ACCURACY, KIND, GRADIENT, AXES}; },
    requires { Def{.id = {SW_OP_NEG, "neg"}, SIGNATURE, ACCURACY, KIND, GRADIENT, AXES}; },
    requires { Def{ID, ACCURACY, KIND, GRADIENT, AXES}; },
    requires { Def{ID, .signature = {"(x) -> y"}, ACCURACY, KIND, GRADIENT, AXES}; },
    requires { Def{ID, SIGNATURE, KIND, GRADIENT, AXES}; },
    requires { Def{ID, SIGNATURE, ACCURACY, GRADIENT, AXES}; },
    requires { Def{ID, SIGNATURE, ACCURACY, KIND, AXES}; },
    requires { Def{ID, SIGNATURE, ACCURACY, KIND, GRADIENT}; }};

TEST_CASE("a record does not compile without its op set, arity, accuracy, kind, gradient or axes") {
  CHECK(compiles<OpDef> ==
        std::array{true, false, false, false, false, false, false, false, false});
}

TEST_CASE("a record that has an empty field, or contradicts itself, is refused") {
  const auto refuses = [](sw_op op, void (*spoil)(OpDef&), const char* words) {
    OpDef def = *find_op(op);
    check_record(def);
    spoil(def);
    CHECK_THROWS_WITH(check_record(def), Catch::Matchers::ContainsSubstring(words));
  };
  refuses(SW_OP_NEG, [](OpDef& def) { def.meaning = nullptr; }, "record of neg needs a meaning");
  refuses(SW_OP_NEG, [](OpDef& def) { def.dtypes = {}; }, "its types");
  refuses(SW_OP_NEG, [](OpDef& def) { def.check = nullptr; }, "a check");
  refuses(SW_OP_NEG, [](OpDef& def) { def.gradient = Gradient{}; }, "a gradient");
  refuses(SW_OP_NEG, [](OpDef& def) { def.axes = Axes{}; }, "an axis rule");
  refuses(SW_OP_NEG, [](OpDef& def) { def.id.since = SW_OPSET + 1; }, "SW_OPSET; raise that");
  refuses(SW_OP_NEG, [](OpDef& def) { def.gradient = decomposition_gradient; }, "a decomposition");
  refuses(SW_OP_RELU, [](OpDef& def) { def.axes = decomposition_axes; }, "axis rule of its own");
}

}  // namespace
}  // namespace samewise::core
