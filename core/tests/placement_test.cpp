#include <random>

#include "mock.hpp"

TEST_CASE("each node goes to the first backend that takes it, and refusals are kept") {
  Mock mock;
  const Graph g;
  const Value x = g.input("x", SW_F32, {2});
  exp(x);  // No output needs it.
  g.output("y", abs(-x) + x);
  const Executable executable(mock.context, g, mock.before_reference());
  const Placement placement = executable.placement();
  CHECK(describe(placement) == Lines{"neg mock", "abs reference", "add mock"});
  REQUIRE(placement.entries()[1]->refusal_count == 1);
  CHECK(placement.entries()[1]->refusals[0]->reason == std::string("not mine"));
  CHECK(run_floats(executable, {floats({-1, 2})}) == Floats{0, 4});
}

TEST_CASE("a node that no backend takes is an error with each reason, but is still explained") {
  Mock mock;
  const Graph g;
  g.name_nodes("act");
  g.output("y", -relu(g.input("x", SW_F32, {2})));
  const CompileOptions options{.devices = {mock.open()}};
  CHECK_THROWS_WITH(Executable(mock.context, g, options),
                    "no backend takes relu \"act\" on f32 2\n  mock: not mine");
  CHECK(describe(Placement(mock.context, g, options)) == Lines{"relu nowhere", "neg mock"});
}

TEST_CASE("a backend gets a decomposition only if it takes every piece") {
  Mock mock;
  mock.ops.insert("maximum");
  const Graph g;
  g.output("y", clip(relu(g.input("x", SW_F32, {2})), 0, 1));
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(mock.compiled == Lines{"maximum"});
  CHECK(describe(executable.placement()).back() == "clip reference");
  CHECK(run_floats(executable, {floats({-1, 2})}) == Floats{0, 1});
}

TEST_CASE("a custom composite goes whole to a backend that knows its name") {
  Mock mock;
  const Graph definition;
  definition.output("", -abs(definition.input("", SW_F32, {2})));
  const Graph g;
  g.output("y", g.add_custom("acme.fold", 3, definition, {g.input("x", SW_F32, {2})})[0]);
  const bool is_known = GENERATE(false, true);
  if (is_known) mock.ops.insert("acme.fold");
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(run_floats(executable, {floats({-1, 2})}) == (is_known ? Floats{42, 42} : Floats{-1, -2}));
  CHECK_THROWS_WITH(g.add_custom("fold", 1, definition, {}), ContainsSubstring("vendor.name"));
}

TEST_CASE("parts are as large as they can be without a cycle") {
  Mock mock(SW_CAN_SUBGRAPHS);
  const Graph g;
  const Value x = g.input("x", SW_F32, {2});
  const Value a = -x;
  const Value b = abs(a);
  const Value c = a + a;
  g.output("y", -(b + c));
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(mock.compiled == Lines{"neg add", "add neg"});
  CHECK(run_floats(executable, {floats({1, -2})}) == Floats{1, -6});
}

TEST_CASE("a broadcast is repeated in each part that reads it") {
  Mock mock(SW_CAN_SUBGRAPHS | SW_CAN_CONSTANTS);
  mock.ops.insert("broadcast");
  const Graph g;
  const Value one = full(g, SW_F32, {2}, 1);
  g.output("y", abs(g.input("x", SW_F32, {2}) + one) + one);
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(mock.compiled == Lines{"broadcast add", "broadcast add"});
  CHECK(run_floats(executable, {floats({-4, 2})}) == Floats{4, 4});
}

TEST_CASE("a view is copied only for a backend that takes no strides") {
  const bool strided = GENERATE(false, true);
  Mock mock(strided ? SW_CAN_STRIDES : 0);
  const Graph g;
  g.output("y", -transpose(reshape(g.input("x", SW_F32, {6}), {2, 3}), {1, 0}));
  const Executable executable(mock.context, g, {.devices = {mock.open()}});
  CHECK(describe(executable.placement()) == Lines{"reshape view", "transpose view", "neg mock"});
  CHECK(run_floats(executable, {floats({1, 2, 3, 4, 5, 6})}) == Floats{-1, -4, -2, -5, -3, -6});
  CHECK(mock.strides_seen.at(0) == (strided ? Ints{1, 3} : Ints{2, 1}));
}

TEST_CASE("a verbatim graph of views alone is the backend's work") {
  Mock mock;
  const Graph g;
  g.output("y", reshape(g.input("x", SW_F32, {6}), {2, 3}));
  CHECK(describe(
            Placement(mock.context, g, {.devices = {mock.open()}, .flags = SW_COMPILE_VERBATIM})) ==
        Lines{"reshape nowhere"});
}

TEST_CASE("constants are folded once, and keep their ids from graph to graph") {
  Mock mock(SW_CAN_CONSTANTS);
  mock.ops = {"add"};
  Floats numbers(40, 1);
  numbers[1] = 5;
  const Constant weight(Tensor::of({2, 20}, numbers));
  const auto compile_one = [&](double factor) {
    const Graph g;
    g.output("y", g.input("x", SW_F32, {20, 2}) + transpose(g.constant(weight), {1, 0}) * factor);
    return Executable(mock.context, g, mock.before_reference());
  };
  const Executable first = compile_one(2);
  CHECK(describe(first.placement()) ==
        Lines{"transpose folded", "broadcast folded", "mul folded reference", "add mock"});
  CHECK(run_floats(first, {Tensor::of({20, 2}, Floats(40))})[2] == 10);
  compile_one(2);
  compile_one(3);
  REQUIRE(mock.constant_ids.size() == 3);
  CHECK(mock.constant_ids[0] == mock.constant_ids[1]);
  CHECK(mock.constant_ids[0] != mock.constant_ids[2]);
}

TEST_CASE("a backend that can be re-entered folds a large constant only when it is read") {
  const bool reenters = GENERATE(false, true);
  Mock mock(SW_CAN_CONSTANTS | (reenters ? SW_CAN_REENTER : 0));
  constexpr int64_t parts = 10;
  constexpr int64_t each = 4096;
  const Graph g;
  const Value negated = -g.constant(floats(Floats(parts * each, 1)));
  Value y = g.input("x", SW_F32, {each});
  for (int64_t i = 0; i < parts; ++i) y = y + slice(negated, 0, i * each, each);
  g.output("y", y);
  const CompileOptions options{.devices = {mock.open()}};
  const Placement placement(mock.context, g, options);
  CHECK(mock.strides_seen.size() == (reenters ? 0 : 1));

  mock.strides_seen.clear();
  const Executable executable(mock.context, g, options);
  CHECK(mock.strides_seen.size() < parts / 2);
  CHECK(run_floats(executable, {floats(Floats(each))}) == Floats(each, -parts));
}

TEST_CASE("a small result of a large constant is computed once, though no executable holds it") {
  Mock mock(SW_CAN_CONSTANTS);
  mock.ops = {"add"};
  const Constant weight(floats(Floats(1 << 15, 1)));
  const auto folds_to_compile = [&] {
    const Graph g;
    g.output("y", g.input("x", SW_F32, {}) + -reduce(g.constant(weight), SW_REDUCE_SUM, {0}));
    int folds = 0;
    CompileOptions options = mock.before_reference();
    // Each fold reports progress with no total.
    options.progress = [&](uint64_t, uint64_t total) { return (folds += total == 0 ? 1 : 0) >= 0; };
    const Executable executable(mock.context, g, options);
    return folds;
  };
  CHECK(folds_to_compile() == 2);
  CHECK(folds_to_compile() == 1);
}

TEST_CASE("a large broadcast of a constant is not written out by folding") {
  const Context context;
  const Graph g;
  g.output("y", -full(g, SW_F32, {1 << 20}, 1));
  CHECK(describe(Placement(context, g, {.devices = {context.open("reference")}})) ==
        Lines{"broadcast view", "neg reference"});
}

TEST_CASE("nor is a large broadcast folded into a small result") {
  const Context context;
  const Graph g;
  g.output("y", sum(full(g, SW_F32, {int64_t{1} << 40}, 1), {0}));
  CHECK(describe(Placement(context, g, {.devices = {context.open("reference")}})) ==
        Lines{"broadcast view", "reduce reference"});
}

TEST_CASE(
    "a program may write over an input that nothing reads afterwards, but never the caller's") {
  Mock mock;
  mock.reuses = true;
  const Graph g;
  const Value a = -g.input("x", SW_F32, {2});
  g.output("y", -(a + -(-a)));
  const Tensor x = floats({1, 2});
  CHECK(run_floats(Executable(mock.context, g, {.devices = {mock.open()}}), {x}) == Floats{2, 4});
  CHECK(mock.runs_in_place == 2);
  CHECK(x.to_vector<float>() == Floats{1, 2});
}

TEST_CASE("random graphs give the same results however they are split, viewed and planned") {
  std::mt19937 random(GENERATE(1, 2, 3, 4));
  const auto below = [&](size_t count) { return static_cast<int64_t>(random() % count); };
  for (int round = 0; round < 25; ++round) {
    Mock mock(below(8));
    mock.reuses = below(2) == 0;
    if (below(2) == 0) mock.give_own_memory();
    // The oracle: each node alone on the reference, so that core does no view and no planning.
    const CompileOptions alone{.devices = {mock.context.open("reference")},
                               .flags = SW_COMPILE_VERBATIM};
    Floats numbers(24);
    std::iota(numbers.begin(), numbers.end(), -9.0F);
    const Graph g;
    Tensors known = {Tensor::of({2, 3, 4}, numbers), Tensor::of({4, 6}, numbers)};
    Values values = {g.input("x", SW_F32, {2, 3, 4}), g.constant(known[1])};
    for (int step = 0; step < 20; ++step) {
      const int64_t chosen = below(values.size());
      const int64_t kind = below(7);
      Shape shape = values[chosen].shape();
      const int64_t axis = below(shape.size());
      Ints order = all_axes(values[chosen]);
      std::swap(order[axis], order[below(order.size())]);
      const int64_t size = shape[axis];
      const auto apply_op = [&](const Value& v) {
        Shape changed = shape;
        switch (kind) {
          case 0: return -v;
          case 1: return v + abs(v);
          case 2: return transpose(v, order);
          case 3:
            return size % 3 == 0 ? slice(v, axis, size - 1, size, -1)
                                 : slice(v, axis, 0, (size + 1) / 2, 2);
          case 4:
            changed.insert(changed.begin(), 2);
            return shape.size() < 4 ? broadcast(v, changed) : -v;
          case 5:
            return apply(SW_OP_RESHAPE, {v}, {{"shape", Shape{element_count(shape) / size, size}}});
          default:
            changed[axis] /= size % 2 == 0 ? 2 : 1;
            changed.insert(changed.begin() + axis, size / changed[axis]);
            return reshape(v, changed);
        }
      };
      values.push_back(apply_op(values[chosen]));
      const Graph one;
      one.output("", apply_op(one.input("", SW_F32, shape)));
      known.push_back(Executable(mock.context, one, alone).run(Stream(), {known[chosen]})[0]);
    }
    Ints wanted = {std::ssize(values) - 1};
    for (int i = 0; i < 5; ++i) wanted.push_back(below(values.size()));
    for (const int64_t index : wanted) g.output("", values[index]);
    const Tensors outputs =
        Executable(mock.context, g, mock.before_reference()).run(Stream(), {known[0]});
    for (size_t i = 0; i < wanted.size(); ++i) {
      REQUIRE(outputs[i].to_vector<float>() == known[wanted[i]].to_vector<float>());
    }
  }
}

TEST_CASE("a backend that packs a product's weights reads transposed ones where they lie") {
  Mock mock(SW_CAN_SUBGRAPHS | SW_CAN_CONSTANTS);
  mock.ops = {"matmul"};
  const bool takes_transpose = GENERATE(false, true);
  if (takes_transpose) mock.ops.insert("transpose");
  const Graph g;
  const Value w = g.constant(Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6}));
  g.output("y", apply(SW_OP_MATMUL, {g.input("x", SW_F32, {1, 3}), transpose(w, {1, 0})},
                      {{"result_type", SW_F32}}));
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(mock.compiled == Lines{takes_transpose ? "transpose matmul" : "matmul"});
}

TEST_CASE("nor is a transposed table written out to pick a few of its rows") {
  Mock mock(SW_CAN_SUBGRAPHS | SW_CAN_CONSTANTS);
  mock.ops = {"gather", "transpose"};
  const int64_t picks = GENERATE(2, 3);
  const Graph g;
  const Value table = transpose(g.constant(Tensor::of({2, 32}, Floats(64))), {1, 0});
  g.output("y", gather(table, g.input("ids", SW_I64, {picks}), 0, SW_INDEX_CLAMP));
  const Executable executable(mock.context, g, mock.before_reference());
  CHECK(mock.compiled == Lines{picks == 2 ? "transpose gather" : "gather"});
}
