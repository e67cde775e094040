#include "nn_fixture.hpp"

using namespace nn_test;

namespace {

using Layers = std::function<Value(const nn::Scope&, const Value&)>;

struct SplitCase {
  const char* name;
  Layers layers;
  const char* shared_op;  // Each device must get one. Null where the batch cannot be split.
};

Value resized(const Value& x, int64_t stretch_of_batch) {
  const std::vector<double> scales = {static_cast<double>(stretch_of_batch), 1, 1.5, 0.5};
  return apply(SW_OP_RESIZE, {x},
               {{"sizes", Ints{x.shape()[0] * stretch_of_batch, 2, 6, 2}},
                {"scales", scales},
                {"interpolation", SW_INTERPOLATE_LINEAR},
                {"mapping", SW_MAP_HALF_PIXEL},
                {"rounding", SW_ROUND_HALF_TO_EVEN},
                {"antialias", false}});
}

// On [batch, 2, 4, 4].
std::vector<SplitCase> split_cases() {
  using Net = const nn::Scope&;
  using X = const Value&;
  const auto rows = [](X x) { return reshape(x, {x.shape()[0], 4, 8}); };
  return {
      {"images",
       [](Net net, X x) {
         const Value y = batch_norm(net / "norm", conv(net / "a", x, 3, 3, {.same = true}));
         return conv_transpose(net / "b", nn::max_pool(y, 2) + nn::avg_pool(y, 2), 2, 2);
       },
       "conv_weight_grad"},
      {"dropout", [](Net net, X x) { return dropout(net, x, 0.5); }, "dropout"},
      {"rrelu", [](Net net, X x) { return rrelu(net, x); }, "uniform"},
      {"noise", [](Net net, X x) { return x + net.normal(x.dtype(), x.shape()); }, "normal"},
      {"batch not first",
       [](Net net, X x) {
         const Value y = pad(transpose(x, {1, 3, 0, 2}), {1, 0, 0, 0}, {0, 0, 0, 1});
         return dropout(net, softmax(concat({slice(y, 1, 1, 2), y}, 1), 0), 0.5);
       },
       "softmax"},
      {"products",
       [=](Net net, X x) {
         const Value w = net.parameter("w", x.dtype(), {3, 32}, nn::init::he_uniform());
         return matmul(w, transpose(nn::flatten(x), {1, 0})) *
                mean(matmul(rows(x), transpose(rows(x), {0, 2, 1})), {1, 2});
       },
       "matmul"},
      {"embedding",
       [](Net net, X x) {
         const Value table = net.parameter("w", x.dtype(), {4, 5}, nn::init::he_uniform());
         const Value scale = net.parameter("s", x.dtype(), {5}, nn::init::constant(1));
         return rms_norm(gather(table, arg_reduce(x, SW_REDUCE_MAX, 3), 0), scale);
       },
       "gather"},
      {"attention",
       [](Net net, X x) {
         const Value bias = net.parameter("b", x.dtype(), {4, 4}, nn::init::he_uniform());
         return apply(SW_OP_ATTENTION, {x, tanh(x), -x, broadcast(bias, x.shape())},
                      {{"scale", 0.5}, {"causal", SW_CAUSAL_TOP_LEFT}});
       },
       "matmul"},
      {"resize", [](Net /*net*/, X x) { return exp(resized(x, 1)); }, "exp"},
      {"norms",
       [](Net net, X x) {
         const Value w = net.parameter("w", x.dtype(), {4, 4}, nn::init::he_uniform());
         const Value v = net.parameter("v", x.dtype(), {2}, nn::init::he_uniform());
         return tanh(apply(SW_OP_GROUP_NORM, {rms_norm(layer_norm(x, w, -w), w), v, -v},
                           {{"layout", "NCHW"}, {"groups", 1}, {"epsilon", 1e-5}}));
       },
       "tanh"},
      {"random trips",
       [](Net net, X x) {
         const auto step = [](Net trip, const Values& state, const Values& row) {
           return Scanned{{tanh(dropout(trip, state[0] + rrelu(trip, row[0]), 0.5))}};
         };
         return nn::scan(net, {sum(x, {1})}, {transpose(x, {1, 0, 2, 3})}, step).carried[0];
       },
       "tanh"},
      {"lstm", [=](Net net, X x) { return lstm(net, rows(x), 3).outputs; }, "matmul"},
      {"gru", [=](Net net, X x) { return gru(net, rows(x), 3).hidden; }, "matmul"},
      {"conv_lstm", [](Net net, X x) { return conv_lstm(net, x, 2, 3).outputs; }, "tanh"},
      {"a loop that mixes samples",
       [](Net /*net*/, X x) {
         const auto step = [](const Values& state, const Values& row) {
           return Scanned{{row[0] - mean(state[0], {0}, true)}, {}};
         };
         return scan({sum(x, {1})}, {transpose(x, {1, 0, 2, 3})}, step).carried[0];
       },
       nullptr},
      {"pairs of samples",
       [](Net /*net*/, X x) { return matmul(nn::flatten(x), transpose(nn::flatten(x), {1, 0})); },
       nullptr},
      {"attention, resize and norms across samples",
       [=](Net net, X x) {
         const Value y = transpose(x, {1, 2, 0, 3});
         const Value w = net.parameter("w", x.dtype(), x.shape(), nn::init::uniform(1, 2));
         const Value mixed =
             apply(SW_OP_ATTENTION, {y, y, y}, {{"scale", 0.5}, {"causal", SW_CAUSAL_NONE}});
         return resized(transpose(mixed, {2, 0, 1, 3}), 2) +
                resized(layer_norm(x, w, w) * rms_norm(x, w), 2);
       },
       nullptr},
      {"other mixtures",
       [](Net /*net*/, X x) {
         const int64_t batch = x.shape()[0];
         return softmax(x, 0) * slice(x, 0, batch - 1, batch, -1) + reduce(x, SW_REDUCE_MAX, {0}) +
                reshape(reshape(x, {32, batch}) * 2, x.shape());
       },
       nullptr}};
}

nn::Model with_loss(const Layers& layers) {
  return [layers](const nn::Scope& net, const Values& x) -> Values {
    const Value gain = net.parameter("gain", x[0].dtype(), {4}, nn::init::uniform(1, 2));
    const Value y = layers(net, x[0] * gain);
    return {nn::mse_loss(y, 0.5), y};
  };
}

// The largest difference in any result or weight, over two steps.
double gap_between(const Context& context, const nn::Model& model, const Tensors& batch,
                   const nn::Options& a, const nn::Options& b) {
  const nn::Weights weights[] = {nn::Weights(), nn::Weights()};
  const nn::Trainer first(context, weights[0], model, nn::sgd({.rate = 0.01}), a);
  const nn::Trainer second(context, weights[1], model, nn::sgd({.rate = 0.01}), b);
  Doubles gaps;
  for (int step = 0; step < 2; ++step) {
    const Tensors results[] = {first.step(batch), second.step(batch)};
    for (size_t i = 0; i < results[0].size(); ++i)
      gaps.push_back(gap(results[0][i], results[1][i]));
  }
  for (const std::string& name : weights[0].names()) {
    gaps.push_back(gap(weights[0].get(name), weights[1].get(name)));
  }
  return gap(f64({std::ssize(gaps)}, gaps), Doubles(gaps.size()));
}

}  // namespace

TEST_CASE_METHOD(OnReference, "a batch that is split three ways, unevenly, trains as a whole one") {
  const nn::Options three{.devices = std::vector(3, options.devices[0]), .split = 3};
  for (const SplitCase& test : split_cases()) {
    for (const int64_t batch : {1, 2, 4, 5}) {
      CAPTURE(test.name, batch);
      CHECK(gap_between(context, with_loss(test.layers), {noise({batch, 2, 4, 4})}, options,
                        three) < 1e-12);
    }
  }
}

TEST_CASE_METHOD(OnReference, "a split or a preference needs its devices") {
  options.split = 2;
  const nn::Model same = [](const nn::Scope&, const Values& inputs) { return inputs; };
  CHECK_THROWS_WITH(nn::Predictor(context, weights, same, options), ContainsSubstring("2 ways"));
  const Graph graph;
  prefer_device(graph, 1);
  graph.output("", -graph.input("", SW_F32, {}));
  CHECK_THROWS_WITH(Executable(context, graph, {.devices = options.devices}),
                    ContainsSubstring("prefers device 1"));
}

#ifdef SIMULATED_GPU
TEST_CASE_METHOD(OnReference, "two cards each do their share, and train as the reference does") {
  const nn::Options cards{
      .devices = {context.open(SIMULATED_GPU), context.open(SIMULATED_GPU ":1")}, .split = 2};
  const Tensors batch = {noise({5, 2, 4, 4})};
  for (const SplitCase& test : split_cases()) {
    CAPTURE(test.name);
    const nn::Model model = with_loss(test.layers);
    CHECK(gap_between(context, model, batch, options, cards) < 1e-11);
    if (test.shared_op == nullptr) continue;
    const Placement placement =
        nn::Trainer(context, nn::Weights(), model, nn::sgd(), cards).compile(batch).placement();
    std::map<std::string, int> shares;
    for (const sw_place* place : placement.entries()) {
      const std::string_view op = place->op_name;
      const bool draws = op == "random_bits" &&
                         std::string_view("dropout uniform normal").find(test.shared_op) != op.npos;
      if (op == test.shared_op || draws) ++shares[place->device];
    }
    CHECK(shares[cards.devices[0].name()] > 0);
    CHECK(shares[cards.devices[0].name()] == shares[cards.devices[1].name()]);
  }
}

TEST_CASE_METHOD(OnReference, "weights and statistics pass between cards, but no activation") {
  const nn::Options cards{
      .devices = {context.open(SIMULATED_GPU), context.open(SIMULATED_GPU ":1")}, .split = 2};
  const auto model = [](const nn::Scope& net, const Values& x) -> Values {
    const Value y = rrelu(net, batch_norm(net / "norm", conv(net / "conv", x[0], 3, 3)));
    return {nn::mse_loss(dense(net / "dense", nn::flatten(y), 2), 1)};
  };
  const nn::Trainer trainer(context, weights, model, nn::adam(), cards);
  const auto bytes_between_cards = [&](int64_t batch) {
    const Placement placement = trainer.compile({noise({batch, 2, 4, 4})}).placement();
    uint64_t bytes = 0;
    for (const sw_place* place : placement.entries()) {
      const bool with_host =
          place->source == std::string("host") || place->device == std::string("host");
      bytes += place->kind == SW_PLACE_COPY && !with_host ? place->bytes : 0;
    }
    return bytes;
  };
  CHECK(bytes_between_cards(4) > 0);
  CHECK(bytes_between_cards(4) == bytes_between_cards(40));
}
#endif

TEST_CASE_METHOD(OnReference, "every backend draws Philox's published words, and the same masks") {
  std::vector<std::string> backends = {"reference"};
  for (const sw_backend_info* info : context.backends()) {
    if (info->reason == nullptr && info->name == std::string("onednn"))
      backends.emplace_back(info->name);
  }
#ifdef SIMULATED_GPU
  backends.emplace_back(SIMULATED_GPU);
#endif
  const auto model = [](const nn::Scope& net, const Values& x) -> Values {
    const nn::Scope training = net.in_training(true);
    return {apply(SW_OP_RANDOM_BITS, {x[0], x[1]}, {{"shape", Ints{4}}, {"offset", 0}}),
            rrelu(training, dropout(training, x[2], 0.3))};
  };
  // The third of Random123's known answers, made of the digits of pi.
  const Tensors inputs = {
      Tensor::of<uint32_t>({2}, {0xa4093822, 0x299f31d0}),
      Tensor::of<uint32_t>({4}, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}),
      noise({1001}, 1, SW_F32)};
  const Tensor expected = predict(model, inputs)[1];
  for (const std::string& backend : backends) {
    CAPTURE(backend);
    options.devices = {context.open(backend)};
    const Tensors y = predict(model, inputs);
    CHECK(y[0].to_doubles() == Doubles{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
    CHECK(gap(y[1], expected) == 0);
  }
}
