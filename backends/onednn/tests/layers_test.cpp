// Layers with kernels of their own: recurrences, depthwise windows, and norms on channels last.
#include "harness.hpp"

namespace samewise::testing {
namespace {

bool ran(const std::string& step) { return std::ranges::count(notes().steps, step) != 0; }

// For results that are not whole numbers.
void check_near(const Trial& t, double tolerance) {
  const Executable executable = t.compile();
  const Numbers actual = t.run(executable);
  CHECK(std::ranges::equal(actual, t.expected(), [=](double a, double b) {
    return std::abs(a - b) < tolerance || (std::isnan(a) && std::isnan(b));
  }));
  CHECK(same(actual, t.run(executable, 1)));
}

Value channels_last(const Value& nhwc) { return transpose(nhwc, {0, 3, 1, 2}); }

}  // namespace

TEST_CASE("a recurrence is one step, whether threads divide its units or its rows") {
  struct Size {
    int64_t batch, units;
  };
  for (const auto [batch, units] : {Size{1, 3}, Size{27, 37}, Size{7, 150}, Size{51, 70}}) {
    for (const int form : {0, 1, 2}) {
      CAPTURE(batch, form);
      Trial t;
      const int64_t rows = (form == 0 ? 4 : 3) * units;
      const Value x = t.input({3, batch, 5}) / 4.0, h = t.input({batch, units}) / 4.0;
      const Value w = t.constant({rows, 5}), bias = t.constant({rows});
      const Value r = (batch == 7 ? t.constant({rows, units}) : t.input({rows, units})) / 32.0;
      const Attribute reverse("reverse", (batch == 7) == (form == 1));
      const Values results =
          form == 0 ? t.graph.add(SW_OP_LSTM, {x, h, t.input(h.shape()), w, r, bias}, {reverse})
                    : t.graph.add(SW_OP_GRU, {x, h, w, r, bias, t.input({rows})},
                                  {reverse, {"linear_before_reset", form == 1}});
      for (const Value& result : results) t.output(result);
      check_near(t, 1e-5);
      CHECK(ran(form == 0 ? "lstm" : "gru"));
    }
  }
}

TEST_CASE("a long recurrence can be cancelled midway, and its pieces join up") {
  Trial t;
  const Value x = t.input({200, 8, 2}) / 4.0, h = t.input({8, 128}) / 4.0;
  const Value r = t.input({384, 128}) / 256.0, bias = t.constant({384});
  t.output(t.graph.add(SW_OP_GRU, {x, h, t.constant({384, 2}), r, bias, bias},
                       {{"reverse", true}, {"linear_before_reset", true}})[1]);
  check_near(t, 1e-4);
  const Executable executable = t.compile();
  REQUIRE(ran("gru"));
  // Core asks before the part, and the plugin before each step up to the gru.
  const auto before = std::ranges::find(notes().steps, "gru") - notes().steps.begin() + 2;
  int calls = 0;
  executable.run(Stream(2, [&](uint64_t, uint64_t) { return ++calls > 0; }), t.inputs);
  CHECK(calls > 2 + std::ssize(notes().steps));
  calls = 0;
  const Stream stream(2, [&](uint64_t, uint64_t) { return ++calls <= before; });
  CHECK_THROWS_AS(executable.run(stream, t.inputs), Error);
}

TEST_CASE("a depthwise convolution of an input's planes changes no layout") {
  for (const int64_t stride : {1, 2}) {
    CAPTURE(stride);
    Trial t;
    const ConvOptions options{.strides = {stride, 3 - stride},
                              .dilations = {2, stride},
                              .pad_low = {3, 1},
                              .pad_high = {0, 4},
                              .groups = 19};
    const Value x = t.input({2, 19, 23, 37});
    t.output(conv(x, t.input({19, 1, 2, 5}), options));
    t.check(conv(x, t.constant({19, 1, 3, 3}), options) + t.constant({19, 1, 1}));
    CHECK(notes().steps == Names{"conv", "conv+add"});
  }
}

TEST_CASE("a depthwise window slides past both borders, and takes its epilogue along") {
  for (const int64_t taps : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      CAPTURE(taps, stride);
      Trial t;
      const ConvOptions options{.strides = {3 - stride, stride},
                                .pad_low = {4, taps / 2},
                                .pad_high = {3, taps + 1},
                                .groups = 21};
      const Value x = t.input({2, 21, 4, 43});
      const auto layer = [&] { return conv(x, t.constant({21, 1, 3, taps}), options); };
      const Value y = layer() + t.constant({21, 1, 1});
      t.output(clip(y + abs(t.input(y.shape())), -9.0, 9.0));
      t.output(abs(layer()) * channels_last(t.input({2, y.shape()[2], y.shape()[3], 21})));
      t.check(concat({abs(layer()), layer()}, 1));
    }
  }
  Trial t;
  const Value row = t.input({1, 300, 40});
  t.output(
      abs(conv(row, t.constant({300, 1, 5}), {.pad_low = {4}, .pad_high = {0}, .groups = 300})));
  t.check(conv(abs(t.input({1, 64, 50, 45})), t.constant({64, 1, 3, 3}),
               {.strides = {2, 2}, .groups = 64}));
}

TEST_CASE("a convolution that is mostly border has its padding written out") {
  for (const int64_t taps : {3, 32}) {
    Trial t;
    const ConvOptions options{.pad_low = {taps / 2}, .pad_high = {taps / 2}, .groups = 2};
    t.check(conv(t.input({1, 12, 30}), t.constant({80, 6, taps}), options));
    const auto is_copy = [](const std::string& step) { return step == "copy"; };
    // Two are of the layouts.
    if (has_own_products())
      CHECK((std::ranges::count_if(notes().steps, is_copy) > 2) == (taps > 3));
  }
}

TEST_CASE("a transposed convolution absorbs its epilogue") {
  for (const int64_t groups : {1, 2}) {
    Trial t;
    const Value y = conv_transpose(t.input({1, 8, 3, 4}), t.constant({8, 18 / groups, 2, 2}),
                                   {6, 8}, {.strides = {2, 2}, .groups = groups});
    t.check(relu(y * t.constant({18, 1, 1}) + t.constant({18, 1, 1}) + t.input(y.shape())));
    const auto is_fused = [](const std::string& step) {
      return step.starts_with("conv_transpose+mul+add+add+relu");
    };
    CHECK(std::ranges::any_of(notes().steps, is_fused) == has_own_products());
  }
}

TEST_CASE("narrow tiles share a run of their chain") {
  for (const int64_t filters : {16, 23, 40}) {
    Trial t;
    const Value x = t.input({1, 3, 17, 11});
    const auto layer = [&] {
      return abs(conv(x, t.constant({filters, 3, 3, 3}), {.pad_low = {1, 1}, .pad_high = {1, 1}}));
    };
    t.output(layer() - 1.0);
    const Value beside = channels_last(t.input({1, 17, 11, filters}));
    t.check(concat({layer() * t.input({filters, 1, 1}) - beside, layer() * t.input({17, 1})}, 1));
  }
}

TEST_CASE("a group norm keeps the channels last, also in the spelling of PyTorch's exporter") {
  for (const bool is_reshaped : {false, true}) {
    Trial t;
    Numbers x = whole_numbers({3, 23, 25, 18}).to_doubles();
    for (size_t i = 0; i < x.size(); ++i) x[i] += 1e5 + static_cast<double>(i % 18);
    x[1000] = NAN;
    const Value image = channels_last(abs(t.input({3, 23, 25, 18}, x)));
    const int64_t entries = is_reshaped ? 3 : 18;
    const Value y = apply(
        SW_OP_GROUP_NORM,
        {is_reshaped ? reshape(image, {3, 3, -1}) : image, t.constant({entries}),
         t.input({entries})},
        {{"groups", 3}, {"epsilon", 1e-5}, {"layout", std::string(is_reshaped ? "NCW" : "NCHW")}});
    t.output(-(is_reshaped ? reshape(y, image.shape()) : y));
    check_near(t, 1e-5);
    CHECK(ran("group_norm"));
  }
}

TEST_CASE("a group norm with no scale of its own absorbs the one that follows, in any layout") {
  for (const bool is_last : {false, true}) {
    Trial t;
    const Value x = is_last ? channels_last(abs(t.input({2, 5, 7, 18}))) : t.input({2, 18, 5, 7});
    const auto standardised = [&](double scale) {
      const Value y = apply(
          SW_OP_GROUP_NORM,
          {reshape(x, {2, 3, -1}), t.constant({3}, {1, scale, 1}), t.constant({3}, {0, 0, 0})},
          {{"groups", 3}, {"epsilon", 1e-5}, {"layout", std::string("NCW")}});
      return reshape(y, x.shape());
    };
    const auto by_channel = [&] { return t.constant({18, 1, 1}); };
    t.output(relu(standardised(1) * by_channel() + by_channel()));
    t.output((standardised(1) + by_channel()) * by_channel());
    t.output(standardised(1) * t.constant({7}));
    t.output(standardised(2) * by_channel() + by_channel());
    check_near(t, 1e-5);
    CHECK(!ran("mul+add+relu"));
    CHECK(ran("mul+add"));
  }
}

TEST_CASE("a leaky relu is applied in a product's registers, however narrow that is") {
  for (const int64_t filters : {4, 24, 150}) {
    for (const int64_t groups : {1, 2}) {
      CAPTURE(filters, groups);
      Trial t;
      Numbers numbers = whole_numbers({1, 100, 5, 7}).to_doubles();
      numbers[3] = NAN;
      const Value x = t.input({1, 100, 5, 7}, numbers);
      const auto layer = [&] {
        return conv(x, t.constant({filters * groups, 100 / groups, 3, 3}), {.groups = groups});
      };
      const auto prelu = [](const Value& y, const Value& slope) {
        return select(y < 0.0, y * slope, y);
      };
      const Shape channels = {filters * groups, 1, 1};
      // An output of the chain itself would have its channels first.
      t.output(sum(leaky_relu(layer(), 0.25), {2}));
      t.check(sum(prelu(layer(), t.constant(channels)), {2}));
      const auto is_apart = [](const std::string& step) {
        return (step.ends_with("relu") || step.ends_with("select")) && !step.starts_with("conv");
      };
      if (has_own_products()) CHECK(std::ranges::none_of(notes().steps, is_apart));
      t.output(sum(prelu(layer(), t.input(channels)), {2}));
      t.check(sum(prelu(layer(), t.constant({5})), {2}));
    }
  }
}

TEST_CASE("narrow groups share their panels") {
  for (const int64_t filters : {8, 16, 32}) {
    for (const int64_t channels : {5, 48}) {
      CAPTURE(filters, channels);
      Trial t;
      const ConvOptions options{.pad_low = {1, 1}, .pad_high = {1, 1}, .groups = 8};
      const int64_t side = channels == 5 ? 25 : 4;
      t.check(conv(t.input({1, 8 * channels, side, side}),
                   t.constant({8 * filters, channels, 3, 3}), options) *
              t.constant({8 * filters, 1, 1}));
    }
  }
}

TEST_CASE("a few filters for each channel run as a depthwise convolution") {
  for (const int64_t times : {2, 3}) {
    Trial t;
    const Value x = channels_last(abs(t.input({2, 6, 40, 11})));
    const ConvOptions options{.pad_low = {1, 1}, .pad_high = {1, 1}, .groups = 11};
    t.check(
        relu(conv(x, t.constant({11 * times, 1, 3, 3}), options) + t.constant({11 * times, 1, 1})));
    CHECK(ran("conv+add+relu") == has_own_products());
  }
}

TEST_CASE("a concat's part is written in its place, also if it has other readers") {
  Trial t;
  const Value a = relu(conv(t.input({2, 4, 6, 7}), t.constant({20, 4, 1, 1})));
  const ConvOptions depthwise{.pad_low = {1, 1}, .pad_high = {1, 1}, .groups = 20};
  const Value b = abs(conv(a, t.constant({20, 1, 3, 3}), depthwise));
  const Value c = conv(b, t.constant({5, 20, 1, 1}));
  t.check(sum(concat({b, a, c}, 1), {2}));
  const auto copies = std::ranges::count(notes().steps, "copy");
  if (has_own_products()) CHECK(copies == 2);  // Of the input and the output.
  t.output(a);
  t.output(max_pool(b, {2, 2}));
  t.check(concat({c, b, c}, 1) + concat({c, c, a}, 1));
}

TEST_CASE("a few rows meet the columns of a variable matrix where they lie") {
  Trial t;
  const Value b = transpose(abs(t.input({2, 131, 37})), {0, 2, 1});
  t.check(matmul(t.input({2, 3, 37}), b));
  CHECK(notes().steps == Names{"abs", "matmul"});
  t.check(relu(matmul(transpose(abs(t.input({2, 37, 4})), {0, 2, 1}), b)));
}

TEST_CASE("a layer norm takes short rows several at a time") {
  Trial t;
  t.output(apply(SW_OP_LAYER_NORM, {t.input({37, 19}), t.constant({19}), t.constant({19})},
                 {{"axis", 1}, {"epsilon", 1e-5}}));
  check_near(t, 1e-5);
}

}  // namespace samewise::testing
