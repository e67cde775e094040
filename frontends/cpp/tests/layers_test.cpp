#include <set>

#include "nn_fixture.hpp"

using namespace nn_test;

TEST_CASE_METHOD(OnReference, "dense takes PyTorch's layout, and a scope used twice is shared") {
  weights.set("a.0.weight", f64({2, 2}, {1, 2, 3, 4}));
  weights.set("a.0.bias", f64({2}, {10, 20}));
  const Tensors y = predict(
      [](const nn::Scope& net, const Values& x) -> Values {
        return {dense(net / "a" / 0, dense(net / "a" / 0, x[0], 2), 2)};
      },
      {f64({1, 2}, {1, 0})});
  CHECK(y[0].to_doubles() == Doubles{67, 145});
  CHECK(weights.names().size() == 2);
}

TEST_CASE_METHOD(OnReference, "convolutions and pools pad, flip and stride as their options say") {
  weights.set("k.weight", f64({1, 1, 2}, {1, 10}));
  weights.set("k.bias", f64({1}, {100}));
  const Tensors y = predict(
      [](const nn::Scope& net, const Values& in) -> Values {
        const nn::Scope k = net / "k";
        const Value& x = in[0];
        return {conv(k, x, 1, 2, {.same = true}),
                conv(k, reshape(x, {1, 3, 1}), 1, 2, {.flip = true, .channels_last = true}),
                conv_transpose(k, x, 1, 2, {.stride = 2, .padding = 1, .output_padding = 1}),
                conv_transpose(k, x, 1, 2, {.stride = 2, .same = true, .bias = false}),
                nn::max_pool(x, 2, {.ceil_mode = true}),
                nn::avg_pool(x, 2, {.padding = 1}),
                nn::flatten(nn::avg_pool(x, 2, {.padding = 1, .count_padding = false}))};
      },
      {f64({1, 1, 3}, {1, 2, 3})});
  CHECK(y[0].to_doubles() == Doubles{121, 132, 103});
  CHECK(gap(y[1], f64({1, 2, 1}, {112, 123})) == 0);
  CHECK(y[2].to_doubles() == Doubles{110, 102, 120, 103, 130});
  CHECK(y[3].to_doubles() == Doubles{1, 10, 2, 20, 3, 30});
  CHECK(y[4].to_doubles() == Doubles{2, 3});
  CHECK(y[5].to_doubles() == Doubles{0.5, 2.5});
  CHECK(gap(y[6], f64({1, 2}, {1, 2.5})) == 0);
}

TEST_CASE_METHOD(OnReference, "batch norm trains on the batch, and predicts from running figures") {
  const auto model = [](const nn::Scope& net, const Values& x) -> Values {
    const Value y = batch_norm(net, x[0], {.momentum = 0.5, .epsilon = 0});
    return {total(y), y};
  };
  const Tensor x = f64({2, 1}, {1, 5});
  const nn::Trainer trainer(context, weights, model, nn::sgd({.rate = 0}), options);
  CHECK(gap(trainer.step({x})[1], {-1, 1}) < 1e-15);
  CHECK(weights.get("running_mean").to_doubles()[0] == 1.5);
  CHECK(weights.get("running_var").to_doubles()[0] == 4.5);
  CHECK(gap(predict(model, {x})[1], {-0.5 / std::sqrt(4.5), 3.5 / std::sqrt(4.5)}) < 1e-15);
  CHECK_THROWS_WITH(trainer.step({f64({1, 1}, {1})}), ContainsSubstring("two values"));
}

TEST_CASE_METHOD(OnReference, "each random layer draws afresh at each step, and only in training") {
  const auto model = [](const nn::Scope& net, const Values& x) -> Values {
    return {net.parameter("w", SW_F64, {}, {}), dropout(net, x[0], 0.25), dropout(net, x[0], 0.25),
            rrelu(net, x[0], 0.2, 0.4)};
  };
  const Tensor x = f64({2000}, Doubles(2000, -3));
  const nn::Trainer trainer(context, weights, model, nn::sgd(), options);
  const Tensors first = trainer.step({x});
  CHECK(std::abs(std::ranges::count(first[1].to_doubles(), -4) - 1500) < 80);
  CHECK(gap(first[1], first[2]) == 4);
  CHECK(gap(first[1], trainer.step({x})[1]) == 4);
  const auto [low, high] = std::ranges::minmax(first[3].to_doubles());
  CHECK((low >= -1.2 && low < -1.19 && high <= -0.6 && high > -0.61));
  const Tensors predicted = predict(model, {x});
  CHECK(gap(predicted[1], x) == 0);
  CHECK(gap(predicted[3], Doubles(2000, -0.9)) < 1e-15);
}

TEST_CASE_METHOD(OnReference, "each trip of nested scans has its own mask, also in the gradient") {
  const auto model = [](const nn::Scope& net, const Values& x) -> Values {
    const auto drop = [](const nn::Scope& trip, const Values& /*carried*/, const Values& row) {
      return Scanned{{}, {dropout(trip, row[0], 0.5)}};
    };
    const auto inner = [&](const nn::Scope& trip, const Values& /*carried*/, const Values& rows) {
      return nn::scan(trip, {}, rows, drop, {.reverse = true});
    };
    const Value w = net.parameter("w", SW_F64, x[0].shape(), nn::init::constant(1));
    const Value y = nn::scan(net, {}, {w}, inner).outputs[0];
    return {total(y), y, dropout(net, slice(w, 0, 0, 1), 0.5)};
  };
  const Tensors batch = {noise({2, 3, 64})};
  const nn::Trainer trainer(context, weights, model, nn::sgd({.rate = 0}), options);
  std::set<Doubles> masks;
  for (int step = 0; step < 2; ++step) {
    const Tensor gradient = trainer.gradients(batch).at("w");
    const Tensors y = trainer.step(batch);
    CHECK(gap(gradient, y[1]) == 0);
    for (const Doubles& rows : {y[1].to_doubles(), y[2].to_doubles()}) {
      for (auto row = rows.begin(); row != rows.end(); row += 64) masks.emplace(row, row + 64);
    }
  }
  CHECK(masks.size() == 18);
}

TEST_CASE_METHOD(OnReference, "a loop's body cannot repeat a draw, or assign state") {
  using Body = std::function<Value(const nn::Scope&, const Value&)>;
  const auto in_scan = [&](const Body& body) {
    const auto model = [&](const nn::Scope& net, const Values& x) {
      const auto step = [&](const Values& /*carried*/, const Values& row) {
        return Scanned{{}, {body(net.in_training(true), row[0])}};
      };
      return scan({}, x, step).outputs;
    };
    predict(model, {noise({2, 3, 4})});
  };
  const Body drops = [](const nn::Scope& net, const Value& x) { return dropout(net, x, 0.5); };
  const auto nested = [](const Body& body) -> Body {
    return [body](const nn::Scope& net, const Value& x) {
      const auto step = [&](const nn::Scope& trip, const Values& /*carried*/, const Values& row) {
        return Scanned{{}, {body(trip, row[0])}};
      };
      return nn::scan(net, {}, {x}, step).outputs[0];
    };
  };
  const auto repeats = ContainsSubstring("the same random numbers");
  CHECK_THROWS_WITH(in_scan(drops), repeats && ContainsSubstring("layers_test.cpp"));
  CHECK_THROWS_WITH(in_scan(nested(drops)), repeats);
  CHECK_NOTHROW(in_scan(nested([](const nn::Scope& /*net*/, const Value& x) { return -x; })));
  CHECK_THROWS_WITH(
      in_scan([](const nn::Scope& net, const Value& x) { return batch_norm(net, x); }),
      ContainsSubstring("\"running_mean\" cannot be assigned in a loop's body"));
  const auto in_branch = [](const nn::Scope& net, const Value& x) {
    const Value flag = full(x.graph(), SW_BOOL, {}, 0);
    return cond(flag, [&] { return Values{batch_norm(net, x)}; }, [&] { return Values{x}; })[0];
  };
  const auto norms_in_branch = [&](const nn::Scope& net, const Values& x) -> Values {
    return {in_branch(net.in_training(true), x[0])};
  };
  CHECK_THROWS_WITH(predict(norms_in_branch, {noise({3, 4})}), ContainsSubstring("or a branch"));

  const auto after_a_while = [&](const nn::Scope& net, const Values& x) -> Values {
    const Values y = while_loop(
        x, [](const Values& v) { return v[0] < 2; },
        [](const Values& v) { return Values{v[0] + 1}; });
    return {drops(net.in_training(true), y[0])};
  };
  CHECK_NOTHROW(predict(after_a_while, {noise({})}));
}

TEST_CASE_METHOD(OnReference, "an option or a name that would go wrong silently is refused") {
  const auto on_image = [&](const std::function<Value(const nn::Scope&, const Value&)>& layer) {
    predict([&](const nn::Scope& net, const Values& x) { return Values{layer(net, x[0])}; },
            {noise({2, 1, 3})});
  };
  using Net = const nn::Scope&;
  using X = const Value&;
  CHECK_THROWS_WITH(
      on_image([](Net net, X x) { return conv(net, x, 1, 1, {.output_padding = 1}); }),
      ContainsSubstring("conv takes no `output_padding`"));
  CHECK_THROWS_WITH(on_image([](Net net, X x) {
                      return conv_transpose(net, x, 1, 1, {.same = true, .output_padding = 1});
                    }),
                    ContainsSubstring("`same` takes no `output_padding`"));
  CHECK_THROWS_WITH(on_image([](Net net, X x) { return batch_norm(net, x, {.momentum = 9}); }),
                    ContainsSubstring("from 0 to 1"));
  CHECK_THROWS_WITH(on_image([](Net net, X x) { return dense(net / "optimiser", x, 1); }),
                    ContainsSubstring("the optimiser's state"));
}

TEST_CASE_METHOD(OnReference, "cross entropy in f16 takes the mean of more than 65504 labels") {
  const auto model = [](const nn::Scope& net, const Values& /*x*/) -> Values {
    return {nn::cross_entropy(full(net.graph(), SW_F16, {70000, 2}, 0),
                              full(net.graph(), SW_I32, {70000}, 1))};
  };
  CHECK(gap(predict(model, {})[0], {std::log(2)}) < 1e-3);
}

TEST_CASE_METHOD(OnReference, "a ConvLSTM of one pixel is an LSTM, in both directions") {
  const Tensor x = noise({2, 4, 3});
  Doubles bias = noise({8}, 2).to_doubles();
  weights.set("c.input.weight", noise({8, 3, 1}, 3));
  weights.set("c.hidden.weight", noise({8, 2, 1}, 4));
  weights.set("c.input.bias", f64({8}, bias));
  weights.set("weight_ih_l0", noise({8, 3}, 3));
  weights.set("weight_hh_l0", noise({8, 2}, 4));
  weights.set("bias_ih_l0", f64({8}, bias));
  weights.set("bias_hh_l0", f64({8}, {0, 0, 1, 1, 0, 0, 0, 0}));
  for (const bool reverse : {false, true}) {
    const Tensors y = predict(
        [&](const nn::Scope& net, const Values& in) -> Values {
          const nn::Sequence plain = lstm(net, in[0], 2, {.reverse = reverse});
          const nn::Sequence pixel = conv_lstm(net / "c", reshape(in[0], {2, 4, 3, 1}), 2, 1,
                                               {.run = {.reverse = reverse}});
          return {plain.outputs, pixel.outputs, plain.cell, pixel.cell};
        },
        {x});
    CHECK(y[0].shape() == Shape{2, 4, 2});
    CHECK(gap(y[0], y[1].to_doubles()) < 1e-14);
    CHECK(gap(y[2], y[3].to_doubles()) < 1e-14);
  }
}

TEST_CASE_METHOD(OnReference, "a GRU resets after its recurrent product, as PyTorch's does") {
  weights.set("weight_ih_l0", f64({3, 1}, {1, -1, 0.5}));
  weights.set("weight_hh_l0", f64({3, 1}, {0, 0, 0.25}));
  weights.set("bias_ih_l0", f64({3}, {0, 0, 0}));
  weights.set("bias_hh_l0", f64({3}, {0, 0, -1}));
  const Tensors y = predict(
      [](const nn::Scope& net, const Values& x) -> Values {
        return {gru(net, x[0], 1, {.hidden = x[1]}).hidden};
      },
      {f64({1, 1, 1}, {1}), f64({1, 1}, {2})});
  const double reset = 1 / (1 + std::exp(-1));
  CHECK(gap(y[0], {reset * std::tanh(0.5 - 0.5 * reset) + (1 - reset) * 2}) < 1e-15);
}

TEST_CASE_METHOD(OnReference, "losses have their defined values, also at the extremes") {
  const Tensors y = predict(
      [](const nn::Scope& /*net*/, const Values& x) -> Values {
        const auto each = nn::Reduction::none;
        return {nn::mse_loss(x[0], 1),
                nn::l1_loss(x[0], 1, nn::Reduction::sum),
                nn::huber_loss(x[0], 1, each),
                nn::binary_cross_entropy_with_logits(x[0], 1, each),
                nn::binary_cross_entropy(x[1], 1, each),
                grad(nn::binary_cross_entropy(x[1], 0.5), {x[1]})[0],
                nn::cross_entropy(x[2], x[3]),
                nn::cross_entropy(x[2], x[3] + 1, each),
                nn::cross_entropy(x[2], softmax(x[2]), each)};
      },
      {f64({2}, {0.5, -999}), f64({2}, {0, 1}), f64({2, 2}, {0, std::log(3), 5, 5}),
       Tensor::of<int32_t>({2}, {1, -1})});
  CHECK(gap(y[0], {500000.125}) == 0);
  CHECK(gap(y[1], {1000.5}) == 0);
  CHECK(gap(y[2], {0.125, 999.5}) == 0);
  CHECK(gap(y[3], {std::log1p(std::exp(-0.5)), 999}) < 1e-15);
  CHECK(gap(y[4], {100, 0}) == 0);
  CHECK(std::isfinite(gap(y[5], {0, 0})));
  CHECK(gap(y[6], {-std::log(0.75)}) < 1e-15);
  CHECK(std::isnan(y[7].to_doubles()[0]));
  CHECK(gap(y[8], {std::log(4) - 0.75 * std::log(3), std::log(2)}) < 1e-15);
}

TEST_CASE_METHOD(OnReference,
                 "a layer's error has its name and the user's line, and keeps nothing") {
  int line = 0;
  const auto message_of = [&](const std::function<Value(const nn::Scope&, const Value&)>& layer) {
    try {
      predict(
          [&](const nn::Scope& net, const Values& x) { return Values{layer(net / "stem", x[0])}; },
          {noise({1, 2, 3, 3})});
    } catch (const Error& error) {
      CHECK(std::string(error.where().file_name()).ends_with("layers_test.cpp"));
      CHECK(static_cast<int>(error.where().line()) == line);
      return std::string(error.what());
    }
    return std::string();
  };
  const auto too_wide = [&](const nn::Scope& net, const Value& x) {
    return line = __LINE__, conv(net, x, 4, 5);
  };
  const auto reused = [&](const nn::Scope& net, const Value& x) {
    return line = __LINE__, dense(net, dense(net, x, 4), 4);
  };
  const auto broadcasting = [&](const nn::Scope& /*net*/, const Value& x) {
    return line = __LINE__, nn::mse_loss(x, sum(x, {3}, true));
  };
  CHECK_THAT(message_of(too_wide), ContainsSubstring("conv \"stem\""));
  CHECK_THAT(message_of(reused), ContainsSubstring("\"stem.weight\" is f64 4x3, so it cannot be"));
  CHECK_THAT(message_of(broadcasting), ContainsSubstring("the target is 1x2x3x1"));
  CHECK(weights.names().empty());
}
