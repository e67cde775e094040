#include <samewise/cpp/control.hpp>
#include <samewise/cpp/grad.hpp>

#include "mock.hpp"

namespace {

Tensor flag_of(bool value) { return Tensor::from_doubles(SW_BOOL, {}, {value ? 1.0 : 0.0}); }

Value is_below(const Value& x, double limit) {
  return apply(SW_OP_COMPARE, {x, x * 0 + limit}, {{"comparison", SW_COMPARE_LT}});
}

// Running sums of the rows, each plus `shift`.
Scanned running_sums(const Value& start, const Value& rows, const Value& shift,
                     bool reverse = false) {
  const auto step = [&](const Values& carried, const Values& row) {
    const Value sum = carried[0] + row[0] + shift;
    return Scanned{{sum}, {-sum}};
  };
  return scan({start}, {rows}, step, {.reverse = reverse});
}

Graph running_sums_graph(int64_t length, int64_t width, bool reverse = false) {
  Graph g;
  const Value start = g.input("start", SW_F32, {width});
  const Value rows = g.input("rows", SW_F32, {length, width});
  const Scanned sums = running_sums(start, rows, g.input("shift", SW_F32, {width}), reverse);
  g.output("last", sums.carried[0]);
  g.output("all", sums.outputs[0]);
  return g;
}

}  // namespace

TEST_CASE("a scan gives the same on every kind of backend, in both directions") {
  Mock mock(GENERATE(0, SW_CAN_SUBGRAPHS | SW_CAN_STRIDES | SW_CAN_CONSTANTS));
  if (GENERATE(false, true)) mock.give_own_memory();
  if (GENERATE(false, true)) mock.ops.erase("neg");
  mock.reuses = GENERATE(false, true);
  const bool reverse = GENERATE(false, true);
  const Executable executable(mock.context, running_sums_graph(3, 2, reverse),
                              mock.before_reference());
  const Tensor start = floats({100, 200});
  const Tensors results = executable.run(
      Stream(), {start, Tensor::of<float>({3, 2}, {1, 2, 3, 4, 5, 6}), floats({10, 20})});
  CHECK(results[0].to_vector<float>() == Floats{139, 272});
  CHECK(results[1].to_vector<float>() == (reverse ? Floats{-139, -272, -128, -250, -115, -226}
                                                  : Floats{-111, -222, -124, -246, -139, -272}));
  CHECK(start.to_vector<float>() == Floats{100, 200});
}

TEST_CASE("a scan may make no trip, and may carry nothing but empty tensors") {
  Mock mock;
  const Executable none(mock.context, running_sums_graph(0, 2), mock.before_reference());
  const Tensors results =
      none.run(Stream(), {floats({1, 2}), Tensor::empty(SW_F32, {0, 2}), floats({3, 4})});
  CHECK(results[0].to_vector<float>() == Floats{1, 2});
  CHECK(results[1].shape() == Shape{0, 2});
  const Executable empty(mock.context, running_sums_graph(3, 0), mock.before_reference());
  CHECK(empty.run(Stream(), {floats({}), Tensor::empty(SW_F32, {3, 0}), floats({})})[1].shape() ==
        Shape{3, 0});
}

TEST_CASE("carried values stay on a device, and a scan does not wait for it") {
  Mock mock(SW_CAN_SUBGRAPHS);
  mock.give_own_memory();
  const Executable executable(mock.context, running_sums_graph(50, 1), mock.before_reference());
  CHECK(describe(executable.placement()) ==
        Lines{"scan control", "  add mock", "  add mock", "  neg mock", "copy host mock",
              "copy host mock", "copy host mock", "copy mock host", "copy mock host"});
  const Stream stream;
  executable.run(stream, {floats({0}), Tensor::of<float>({50, 1}, Floats(50, 1)), floats({0})});
  CHECK(mock.waits == 1);
}

TEST_CASE("a constant that a loop uses is packed once, when its body is compiled") {
  Mock mock(SW_CAN_SUBGRAPHS | SW_CAN_CONSTANTS);
  Graph body;
  const Value x = body.input("x", SW_F32, {2});
  body.output("", x + -body.input("w", SW_F32, {2}));
  const Graph g;
  g.output("y", g.add_control(
                    SW_OP_SCAN, {body}, {g.input("x", SW_F32, {2}), g.constant(floats({1, 2}))},
                    {{"carried", 1}, {"sequences", 0}, {"length", 4}, {"reverse", 0}})[0]);
  CHECK(sw_graph_describe(sw_node_body(g.nodes()[0], 0))->node_count == 2);
  CHECK(sw_node_body(g.nodes()[0], 1) == nullptr);
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(describe(executable.placement()) ==
        Lines{"scan control", "  neg folded mock", "  add mock"});
  CHECK(run_floats(executable, {floats({0, 0})}) == Floats{-4, -8});
  CHECK(mock.compiled == Lines{"neg", "add"});
}

TEST_CASE(
    "work that is the same at each trip is done before the loop, but a branch keeps its own") {
  Mock mock;
  const Graph g;
  const Value x = g.input("x", SW_F32, {1});
  const auto step = [&](const Values& carried, const Values&) {
    return Scanned{{carried[0] + -x}};
  };
  const Value looped = scan({x}, {}, step, {.length = 3}).carried[0];
  g.output("y", cond(
                    g.input("flag", SW_BOOL, {}), [&] { return Values{-looped}; },
                    [&] { return Values{x}; })[0]);
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(describe(executable.placement()) ==
        Lines{"neg mock", "scan control", "  add mock", "cond control", "  neg mock"});
  CHECK(run_floats(executable, {floats({5}), flag_of(true)}) == Floats{10});
  CHECK(run_floats(executable, {floats({5}), flag_of(false)}) == Floats{5});
}

TEST_CASE("a while loop may exchange its values, and asks its condition first") {
  Mock mock;
  if (GENERATE(false, true)) mock.give_own_memory();
  mock.reuses = GENERATE(false, true);
  const Graph g;
  const Value a = g.input("a", SW_F32, {1});
  const Values pair = while_loop(
      {a, a}, [](const Values& v) { return is_below(v[1], 50); },
      [](const Values& v) { return Values{v[1], v[0] + v[1]}; });
  g.output("y", concat(pair, 0));
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(run_floats(executable, {floats({1})}) == Floats{34, 55});
  CHECK(run_floats(executable, {floats({70})}) == Floats{70, 70});
}

TEST_CASE("an endless loop can be cancelled, and the stream runs on") {
  const Context context;
  const Graph g;
  const Value flag = g.input("flag", SW_BOOL, {});
  g.output("y",
           while_loop(
               {flag}, [](const Values& v) { return v[0]; }, [](const Values& v) { return v; })[0]);
  const Executable executable(context, g, {.devices = {context.open("reference")}});
  int calls = 0;
  const Stream stream(1, [&](uint64_t, uint64_t) { return ++calls != 1000; });
  CHECK_THROWS_WITH(executable.run(stream, {flag_of(true)}), "the work was cancelled");
  CHECK(executable.run(stream, {flag_of(false)})[0].to_doubles() == std::vector<double>{0});
}

TEST_CASE("control ops nest, in each other and in a custom composite") {
  Mock mock;
  if (GENERATE(false, true)) mock.give_own_memory();
  const Graph definition;
  const Value rows = definition.input("rows", SW_F32, {2, 2, 1});
  const Value shift = definition.input("shift", SW_F32, {1});
  const auto outer = [&](const Values& carried, const Values& block) {
    return Scanned{cond(
        is_below(carried[0], 20), [&] { return running_sums(carried[0], block[0], shift).carried; },
        [&] { return Values{-carried[0]}; })};
  };
  definition.output("", scan({shift}, {rows}, outer).carried[0]);
  const Graph g;
  const Value x = g.input("rows", SW_F32, {2, 2, 1});
  g.output("y", g.add_custom("test.loops", 1, definition, {x, g.input("shift", SW_F32, {1})})[0]);
  const Executable executable(mock.context, g, mock.before_reference());
  const Tensor numbers = Tensor::of<float>({2, 2, 1}, {1, 2, 3, 4});
  CHECK(run_floats(executable, {numbers, floats({1})}) == Floats{15});
  CHECK(run_floats(executable, {numbers, floats({10})}) == Floats{-33});
  CHECK_THROWS_WITH(Executable(mock.context, g, {.devices = {mock.open()}}),
                    ContainsSubstring("no backend takes test.loops"));
}

TEST_CASE("bodies nest no deeper than the limit") {
  const Graph g;
  const std::function<Value(const Value&, int)> nest = [&](const Value& x, int depth) {
    if (depth == 0) return -x;
    const auto step = [&](const Values& v, const Values&) {
      return Scanned{{nest(v[0], depth - 1)}};
    };
    return scan({x}, {}, step, {.length = 1}).carried[0];
  };
  const Value x = g.input("x", SW_F32, {1});
  g.output("y", nest(x, 32));
  Mock mock;
  CHECK(run_floats(Executable(mock.context, g, mock.before_reference()), {floats({3})}) ==
        Floats{-3});
  CHECK_THROWS_WITH(nest(x, 33), ContainsSubstring("it nests 33 deep"));
}

TEST_CASE("training runs a scan once forward and once back, and repeats no product") {
  const Context context;
  const Graph g;
  const Value w = g.input("w", SW_F32, {2, 2});
  const auto step = [&](const Values& v, const Values&) {
    return Scanned{{tanh(matmul(v[0], w))}};
  };
  const Value y = scan({g.input("x", SW_F32, {1, 2})}, {}, step, {.length = 5}).carried[0];
  g.output("y", y);
  g.output("gradient", grad(y * y, {w})[0]);
  const Lines lines = describe(Placement(context, g, {.devices = {context.open("reference")}}));
  CHECK(std::ranges::count(lines, "scan control") == 2);
  CHECK(std::ranges::count(lines, "  matmul reference") == 3);
}

TEST_CASE("a while loop has no gradient, but may stand beside what has one") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {1});
  const auto doubled = [](const Value& start) {
    return while_loop(
        {start}, [](const Values& v) { return is_below(v[0], 50); },
        [](const Values& v) { return Values{v[0] + v[0]}; })[0];
  };
  CHECK_THROWS_WITH(grad(doubled(x), {x}), ContainsSubstring("while: it has no gradient"));
  const auto step = [&](const Values& v, const Values&) {
    return Scanned{{v[0] * x, doubled(v[1])}};
  };
  CHECK_NOTHROW(grad(scan({x, x}, {}, step, {.length = 2}).carried[0], {x}));
}

TEST_CASE("mistakes with control ops are named") {
  Mock mock;
  const Graph g;
  const Value x = g.input("x", SW_F32, {2});
  const auto same = [&] { return Values{x}; };
  CHECK_THROWS_WITH(cond(x, same, same),
                    ContainsSubstring("the predicate is f32 2, but must be a bool with one"));
  CHECK_THROWS_WITH(cond(g.input("flag", SW_BOOL, {1}), same, [&] { return Values{x, x}; }),
                    ContainsSubstring("the false branch has 2 outputs, but needs 1"));
  const auto grows = [](const Values& v, const Values&) {
    return Scanned{{concat({v[0], v[0]}, 0)}};
  };
  CHECK_THROWS_WITH(scan({x}, {x}, grows),
                    ContainsSubstring("output 0 of the step is f32 4, but must be f32 2"));
  Value escaped;
  const auto leaks = [&](const Values& v, const Values&) {
    return Scanned{{escaped = v[0] * v[0]}};
  };
  CHECK_THROWS_WITH(scan({x}, {x}, leaks, {.length = 3}), ContainsSubstring("length, 3"));
  CHECK_THROWS_WITH(g.add(SW_OP_COND, {x}), ContainsSubstring("it got 0 bodies"));
  CHECK_THROWS_WITH(g.add_control(SW_OP_NEG, {Graph()}, {x}), ContainsSubstring("takes no body"));

  g.name_nodes("square");
  g.output("y", scan({x}, {x}, leaks).carried[0]);
  CHECK_THROWS_WITH(
      Executable(mock.context, g, {.devices = {mock.open()}}),
      "no backend takes mul \"square\" on f32 2 in scan \"square\"\n  mock: not mine");
  g.output("escaped", escaped);
  CHECK_THROWS_WITH(Executable(mock.context, g), ContainsSubstring("outside that loop"));
}
