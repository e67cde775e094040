#include <catch2/generators/catch_generators.hpp>

#include "nn_fixture.hpp"
#include "scratch_folder.hpp"

using namespace nn_test;

namespace {

// Its gradient is the input.
Values linear_loss(const nn::Scope& net, const Values& x) {
  return {total(net.parameter("w", x[0].dtype(), x[0].shape(), nn::init::constant(1)) * x[0])};
}

Values noisy_regression(const nn::Scope& net, const Values& x) {
  const Value hidden = dropout(net, batch_norm(net / "norm", dense(net / "a", x[0], 4)), 0.5);
  return {nn::mse_loss(dense(net / "b", hidden, 1), 1)};
}

}  // namespace

TEST_CASE_METHOD(OnReference, "two steps of each optimiser follow its formula") {
  const auto after_two_steps = [&](const nn::Optimiser& optimiser) {
    const nn::Weights fresh;
    const nn::Trainer trainer(context, fresh, linear_loss, optimiser, options);
    trainer.step({f64({}, {2})});
    trainer.step({f64({}, {-1})});
    return fresh.get("w");
  };
  const double rms_first = 2 / std::sqrt(2);
  const double rms_second = -1 / std::sqrt(1.5);
  const double adam_second = (0.9 * 0.2 - 0.1) / 0.19 / std::sqrt((0.999 * 4 + 1) / 1.999);
  const std::pair<nn::Optimiser, double> cases[] = {
      {nn::sgd({.rate = 0.1}), 0.9},
      {nn::sgd({.rate = 0.1, .momentum = 0.9}), 0.72},
      {nn::sgd({.rate = 0.1, .momentum = 0.9, .nesterov = true}), 0.648},
      {nn::sgd({.rate = 0.1, .weight_decay = 1}), 0.73},
      {nn::rmsprop({.rate = 1, .alpha = 0.5, .epsilon = 0}), 1 - rms_first - rms_second},
      {nn::rmsprop({.rate = 1, .alpha = 0.5, .epsilon = 0, .momentum = 0.5}),
       1 - 1.5 * rms_first - rms_second},
      {nn::adam({.rate = 0.1, .epsilon = 0}), 0.9 - 0.1 * adam_second},
      {nn::adam({.rate = 0.1, .epsilon = 0, .weight_decay = 1, .decoupled = true}),
       0.72 - 0.1 * adam_second}};
  for (const auto& [optimiser, expected] : cases) {
    CHECK(gap(after_two_steps(optimiser), {expected}) < 1e-14);
  }
  CHECK_THROWS_WITH(nn::adam({.beta2 = 1}), ContainsSubstring("beta2"));
}

TEST_CASE_METHOD(OnReference, "gradients are clipped together, and a new rate needs no compile") {
  nn::Trainer trainer(context, weights, linear_loss, nn::sgd({.rate = 1}), options,
                      {.max_gradient_norm = 1});
  const Tensor x = f64({2}, {3, 4});
  CHECK(gap(trainer.gradients({x}).at("w"), x) == 0);
  const Executable before = trainer.compile({x});
  trainer.set_rate(0.5);
  trainer.step({x});
  CHECK(gap(weights.get("w"), {0.7, 0.6}) < 1e-6);
  CHECK(trainer.compile({x}).get() == before.get());
}

TEST_CASE_METHOD(OnReference, "a step updates in place, but not a tensor that another holds") {
  const nn::Trainer trainer(context, weights, linear_loss, nn::sgd({.rate = 1}), options);
  const auto held = [&] {
    return weights.store().acquire({{weights.store().find("w"), false}}, {})[0];
  };
  const Tensor lent = f64({}, {5});
  weights.borrow("w", lent);
  trainer.step({f64({}, {1})});
  CHECK(lent.to_doubles()[0] == 5);
  const void* address = held().data();
  trainer.step({f64({}, {1})});
  const Tensor reader = held();
  CHECK(reader.data() == address);
  trainer.step({f64({}, {1})});
  CHECK(reader.to_doubles()[0] == 3);
  CHECK(weights.get("w").to_doubles()[0] == 2);
}

TEST_CASE_METHOD(OnReference, "a trainer changes only its scope, at any batch size") {
  const nn::Trainer trainer(context, weights, noisy_regression, nn::adam(), options, {.only = "a"});
  trainer.compile({noise({3, 2})});
  std::map<std::string, Tensor> before;
  for (const std::string& name : weights.names()) before[name] = weights.get(name);
  trainer.step({noise({3, 2})});
  trainer.step({noise({5, 2})});
  CHECK(gap(weights.get("a.weight"), before["a.weight"]) > 0);
  for (const char* name : {"b.weight", "norm.bias", "norm.running_mean"}) {
    CHECK(gap(weights.get(name), before[name]) == 0);
  }
  const nn::Trainer misspelt(context, weights, noisy_regression, nn::adam(), options,
                             {.only = "no"});
  CHECK_THROWS_WITH(misspelt.step({noise({3, 2})}),
                    ContainsSubstring("no parameter to train in \"no\"") &&
                        ContainsSubstring("trainer_test.cpp"));
}

TEST_CASE_METHOD(OnReference,
                 "training resumes exactly from a checkpoint, which must be complete") {
  const ScratchFolder folder;
  const std::string path = folder.path + "/checkpoint";
  const Tensors batch = {noise({6, 2})};
  const nn::Trainer trainer(context, weights, noisy_regression, nn::adam(), options);
  trainer.step(batch);
  weights.save(path);
  const nn::Weights loaded;
  loaded.load(path);
  const nn::Trainer resumed(context, loaded, noisy_regression, nn::adam(), options);
  for (int step = 0; step < 2; ++step)
    CHECK(gap(trainer.step(batch)[0], resumed.step(batch)[0]) == 0);

  weights.save_model(path);
  TensorMap model = load_safetensors(path);
  CHECK(model.size() == 8);
  model.erase("b.bias");
  save_safetensors(path, model);
  CHECK_THROWS_WITH(weights.load(path), ContainsSubstring("has no \"b.bias\""));
  weights.load_partly(path);
  const nn::Weights early;
  early.load(path);
  CHECK_THROWS_WITH(nn::Predictor(context, early, noisy_regression, options)(batch),
                    ContainsSubstring("has no \"b.bias\""));
  CHECK_THROWS_WITH(weights.set("b.bias", noise({2})), ContainsSubstring("cannot be f64 2"));
}

TEST_CASE_METHOD(OnReference, "a weight of a checkpoint that no model uses is an error") {
  const ScratchFolder folder;
  const std::string path = folder.path + "/checkpoint";
  const Tensors batch = {noise({6, 2})};
  nn::Trainer(context, weights, noisy_regression, nn::adam(), options).step(batch);
  weights.save(path);
  const auto predicted = [&](const nn::Weights& loaded) {
    return nn::Predictor(context, loaded, noisy_regression, options)(batch)[0];
  };
  const nn::Weights exact;
  exact.load(path);  // The optimiser's state does not count.
  const Tensor expected = predicted(exact);

  TensorMap larger = load_safetensors(path);
  larger["c.weight"] = larger["c.bias"] = noise({2});
  save_safetensors(path, larger);
  const auto names_them = ContainsSubstring("has \"c.bias\" and 1 more, which no model has used");
  CHECK_THROWS_WITH(weights.load(path), names_them);
  CHECK_FALSE(weights.contains("c.bias"));
  const nn::Weights early;
  early.load(path);
  CHECK_THROWS_WITH(predicted(early), names_them && ContainsSubstring("trainer_test.cpp"));
  early.load(path, {.allow_unused = true});
  CHECK(gap(predicted(early), expected) == 0);
  const nn::Weights partly;
  partly.load(path);
  partly.load_partly(path);
  CHECK(gap(predicted(partly), expected) == 0);
}

TEST_CASE_METHOD(OnReference, "an empty model, and one with no result, are named") {
  CHECK_THROWS_WITH(nn::Trainer(context, weights, {}, nn::adam(), options),
                    ContainsSubstring("nn::Model is empty") && ContainsSubstring("trainer_test"));
  const auto silent = [](const nn::Scope&, const Values&) { return Values(); };
  CHECK_THROWS_WITH(nn::Predictor(context, weights, silent, options)({}),
                    ContainsSubstring("gave no result"));
}

TEST_CASE_METHOD(OnReference, "16-bit weights keep their optimiser's state in f32") {
  const nn::Trainer trainer(context, weights, noisy_regression, nn::adam(), options);
  CHECK(std::isfinite(trainer.step({noise({4, 2}, 1, SW_BF16)})[0].to_doubles()[0]));
  CHECK(weights.get("a.weight").dtype() == SW_BF16);
  CHECK(weights.get("optimiser.a.weight.square").dtype() == SW_F32);
}

TEST_CASE_METHOD(OnReference, "small updates of 16-bit weights add up, also across checkpoints") {
  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F16, SW_BF16);
  const ScratchFolder folder;
  const std::string path = folder.path + "/checkpoint";
  const auto after_steps = [&](const nn::Weights& trained, int steps) {
    const nn::Trainer trainer(context, trained, linear_loss, nn::sgd({.rate = 0x1p-13}), options);
    while (steps-- > 0) trainer.step({Tensor::from_doubles(dtype, {}, {1})});
    return trained.get("w").to_doubles()[0];
  };
  CHECK(after_steps(weights, 1) == 1);
  weights.save(path);
  CHECK(after_steps(weights, 63) == 1 - 0x1p-7);

  const nn::Weights resumed;
  resumed.load(path);
  CHECK(after_steps(resumed, 63) == 1 - 0x1p-7);
  CHECK(resumed.get("optimiser.w.master").to_doubles()[0] == 1 - 0x1p-7);

  SECTION("a weight that is set wins over its master copy") {
    weights.set("w", Tensor::from_doubles(dtype, {}, {0.75}));
    CHECK(after_steps(weights, 64) == 0.75 - 0x1p-7);
  }
  SECTION("a checkpoint needs no master copy") {
    save_safetensors(path, {{"w", Tensor::from_doubles(dtype, {}, {0.75})},
                            {"optimiser.steps", Tensor::from_doubles(SW_I64, {}, {5})}});
    for (const nn::Weights& loaded : {nn::Weights(), weights}) {
      loaded.load(path);
      CHECK(after_steps(loaded, 64) == 0.75 - 0x1p-7);
      CHECK(loaded.get("optimiser.steps").to_doubles()[0] == 69);
    }
  }
}

TEST_CASE_METHOD(OnReference, "an f32 loss does not round f64 weights") {
  const auto model = [](const nn::Scope& net, const Values& x) -> Values {
    return {cast(linear_loss(net, x)[0], SW_F32)};
  };
  nn::Trainer(context, weights, model, nn::sgd({.rate = 1e-10}), options).step({f64({}, {1})});
  CHECK(weights.get("w").to_doubles()[0] == 1 - 1e-10);
}
