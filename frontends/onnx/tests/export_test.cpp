// The runners' tests put every case of the suite through export and import.
#include <samewise/cpp/array.hpp>
#include <samewise/onnx/cut.hpp>
#include <samewise/onnx/export.hpp>

#include "fixtures.hpp"

namespace samewise::onnx {
namespace {

Names op_types_of(const Definition& definition) {
  Names types;
  for (const Node& node : definition.nodes) types.push_back(node.op_type);
  return types;
}

Definition exported(const Value& y, const Tensors& inputs = {}) {
  y.graph().output("y", y);
  return export_graph(y.graph(), inputs);
}

Value image_input(sw_dtype dtype = SW_F32) { return Graph().input("x", dtype, {1, 2, 2, 2}); }

TEST_CASE("a broadcast operand is exported as it was before the broadcast") {
  const Definition definition = exported(maximum(image_input(), 4));
  CHECK(op_types_of(definition) == Names{"Max"});
  CHECK(definition.weights.at(definition.nodes[0].inputs[1]).shape.empty());
}

TEST_CASE("a convolution takes its bias, unless its own result is needed too") {
  for (const bool is_shared : {false, true}) {
    const Value x = image_input();
    const Value sum = conv(x, x.graph().constant(counting({3, 2, 1, 1})));
    if (is_shared) x.graph().output("sum", sum);
    const Definition definition = exported(sum + x.graph().constant(counting({3, 1, 1})));
    CHECK(op_types_of(definition) == (is_shared ? Names{"Conv", "Add"} : Names{"Conv"}));
    CHECK(results_of(definition, {counting({1, 2, 2, 2})}).back().to_vector<float>() ==
          Floats{4, 5, 6, 7, 13, 18, 23, 28, 22, 31, 40, 49});
  }
}

TEST_CASE("the opset is the oldest that has the ops for their types") {
  CHECK(exported(exp(image_input())).opset == 18);
  CHECK(exported(gelu(image_input())).opset == 20);
  CHECK(exported(sin(image_input(SW_BF16))).opset == 22);
}

TEST_CASE("what ONNX cannot say is refused with the reason") {
  CHECK_THROWS_WITH(exported(expm1(image_input())), "expm1: ONNX has no such op");
  CHECK_THROWS_WITH(exported(round(image_input(), SW_ROUND_HALF_UP)),
                    ContainsSubstring("rounding"));
  CHECK_THROWS_WITH(exported(-image_input(SW_U8)), "ONNX's Neg does not take u8");
  CHECK_THROWS_WITH(exported(max_pool(image_input(), {2, 2}, {.layout = "NHWC"})),
                    ContainsSubstring("no layout NHWC"));
  const Value x = image_input();
  CHECK_THROWS_WITH(exported(gather(x, x.graph().constant(vector_of({-1})), 1)),
                    ContainsSubstring("negative index"));
}

TEST_CASE("a composite that ONNX lacks is exported as its pieces, unless that is refused") {
  const Value x = Graph().input("x", SW_F32, {2});
  const Graph inner;
  inner.output("", apply(SW_OP_RSQRT, {inner.input("", SW_F32, {2})}));
  const Definition definition = exported(-x.graph().add_custom("my.op", 1, inner, {x})[0]);
  CHECK(results_of(definition, {Tensor::of<float>({2}, {4, 16})})[0].to_vector<float>() ==
        Floats{-0.5, -0.25});
  CHECK_THROWS_WITH(export_graph(inner, {}, Composites::refuse), "rsqrt: ONNX has no such op");
}

TEST_CASE("an output that is an input, or is listed twice, gets a name of its own") {
  const Value x = image_input();
  const Value y = -x;
  x.graph().output("x", x);
  x.graph().output("y", y);
  const Tensors results = results_of(exported(y), {counting(x.shape())});
  REQUIRE(results.size() == 3);
  CHECK(results[0].to_vector<float>()[1] == 1);
  CHECK(results[2].to_vector<float>()[1] == -1);
}

TEST_CASE("a cut keeps its nodes, takes shapes as weights, and shows what the rest needs") {
  const Model model = model_of({13,
                                {{"x", SW_F32}},
                                {{"y"}},
                                {{"w", Weight::of(counting({3}))}},
                                {{"Shape", {"x"}, {"s"}, {}, "shape"},
                                 {"Neg", {"x"}, {"a"}, {}, "neg"},
                                 {"Reshape", {"a", "s"}, {"b"}, {}, "reshape"},
                                 {"Mul", {"b", "w"}, {"c"}, {}, "mul"},
                                 {"Abs", {"c"}, {"d"}, {}, "abs"},
                                 {"Add", {"b", "d"}, {"y"}, {}, "add"}}});
  const Trace trace = model.trace({counting({2, 3})});
  const Cutter cutter(model, trace);
  const Definition part = cutter.cut({4, 3, 2});
  CHECK(op_types_of(part) == Names{"Reshape", "Mul", "Abs"});
  REQUIRE(part.inputs.size() == 1);
  CHECK(part.inputs[0].name + " " + part.inputs[0].type_text() == "a f32 [2, 3]");
  const Tensors results = results_of(part, {counting({2, 3})});
  REQUIRE(results.size() == 2);
  CHECK(results[1].to_vector<float>() == Floats{0, 1, 4, 0, 4, 10});
  CHECK_THROWS_WITH(cutter.cut({6}), ContainsSubstring("no node 6"));
  CHECK_THROWS_WITH(cutter.cut({4}, {"y"}), ContainsSubstring("do not make \"y\""));
}

TEST_CASE("every weight is replaced, but for one that decides a shape") {
  const Definition real{13,
                        {},
                        {},
                        {{"w", Weight::of(counting({9}))},
                         {"epsilon", Weight::of(Tensor::of({}, Floats{0.5}))},
                         {"scales", Weight::of(Tensor::of({2}, Floats{1, 2}))}},
                        {{"Resize", {"w", "", "scales"}, {"y"}}}};
  const Definition fake = with_other_weights(real, [](const Tensor& weight) {
                            return Tensor::of(weight.shape(), Floats(weight.count(), 7));
                          }).value();
  const auto elements = [&](const char* name) {
    return fake.weights.at(name).constant.read().to_vector<float>();
  };
  CHECK(elements("w") == Floats(9, 7));
  CHECK(elements("epsilon") == Floats{7});
  CHECK(elements("scales") == Floats{1, 2});
}

}  // namespace
}  // namespace samewise::onnx
