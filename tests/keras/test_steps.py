"""Steps, their state, and what is refused."""

import subprocess
import sys
import threading

import keras
import numpy as np
import pytest
import samewise as sw
from keras import layers, ops

X = np.random.default_rng(0).standard_normal((8, 4), "f")
Y = X.sum(1, keepdims=True)


def small(*middle, optimizer="sgd", **options):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), layers.Dense(3), *middle, layers.Dense(1)])
    model.compile(optimizer, "mse", **options)
    return model


def address(variable):
    return variable.value.numpy().ctypes.data


def test_importing_samewise_imports_no_framework():
    code = "import samewise, sys; assert not {'keras', 'torch', 'jax'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_step_is_traced_once_and_updates_the_weights_in_place():
    calls = []
    model = small(layers.Lambda(lambda x: calls.append(1) or x), optimizer="adam")
    model.fit(X, Y, verbose=0)
    traces, before = len(calls), list(map(address, model.weights))
    losses = model.fit(X, Y, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0] and len(calls) == traces
    assert list(map(address, model.weights)) == before


@pytest.mark.parametrize("hold", [lambda x: x, np.asarray, keras.Variable, np.from_dlpack])
def test_a_value_that_is_held_never_changes(hold):
    model = small()
    model.train_on_batch(X, Y)
    held, before = hold(model.weights[0].value), model.weights[0].numpy()
    model.train_on_batch(X, Y)
    assert np.array_equal(held, before) and not np.array_equal(model.weights[0], before)


def test_predict_on_another_thread_sees_whole_steps():
    class Counter(keras.Model):
        """Its step is long enough to be caught half done."""

        def build(self, shape):
            self.counts = self.add_weight((1 << 20,), "zeros")

        def call(self, x):
            return x * (ops.max(self.counts) - ops.min(self.counts))

        def train_step(self, data):
            self.counts.assign_add(1 + ops.sin(self.counts) * 0)
            return {}

    model = Counter()
    model.compile(loss="mse")
    model.train_on_batch(X, Y)
    options = {"epochs": 30, "verbose": 0}
    training = threading.Thread(target=model.fit, args=(X, Y), kwargs=options)
    training.start()
    seen = [model.predict(X, verbose=0)]
    while training.is_alive():
        seen.append(model.predict(X, verbose=0))
    assert not np.any(seen) and np.all(model.counts.numpy() == 31)


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: keras.optimizers.Adam(0.1, gradient_accumulation_steps=2),
        lambda: keras.optimizers.SGD(use_ema=True, ema_overwrite_frequency=2),
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), 2.0**127, 2),
    ],
)
def test_assignments_in_branches_act_as_in_an_eager_run(optimizer):
    found = []
    for is_eager in (False, True):
        middle = layers.BatchNormalization(), layers.Dropout(0.3, seed=1)
        model = small(*middle, optimizer=optimizer(), run_eagerly=is_eager)
        model.fit(X, Y, epochs=9, verbose=0, shuffle=False)
        found.append(model.predict_on_batch(X))
    np.testing.assert_allclose(*found, rtol=1e-3)


def test_each_step_and_each_trip_draws_new_numbers_without_a_seed():
    noise = layers.Lambda(lambda x: ops.map(lambda row: keras.random.normal(row.shape), x))
    model = keras.Sequential([keras.Input((4,)), noise])
    drawn = np.concatenate([model.predict_on_batch(X) for _ in range(2)])
    assert len(np.unique(drawn)) == drawn.size


def test_a_custom_step_may_use_variables_that_the_model_does_not_own():
    outside = keras.Variable(0.0)
    optimizer = keras.optimizers.SGD(0.25)

    class Custom(keras.Sequential):
        def train_step(self, data):
            (loss, _), found = self.value_and_grad(lambda: ((outside - 4) ** 2, None), [outside])
            optimizer.apply(found, [outside])
            return {"distance": loss}

    model = Custom([layers.Dense(1)])
    model.compile(loss="mse")
    assert model.fit(X, Y, epochs=3, verbose=0).history["distance"] == [16, 4, 1]


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_trains_f32_weights(policy):
    keras.config.set_dtype_policy(policy)
    try:
        model = small(layers.BatchNormalization(), layers.Reshape((3, 1)), layers.LSTM(2))
    finally:
        keras.config.set_dtype_policy("float32")
    losses = model.fit(X, Y, epochs=30, verbose=0).history["loss"]
    assert losses[-1] < losses[0] and model.weights[0].dtype == "float32"
    assert model(X).dtype.name == policy.removeprefix("mixed_")


def test_a_checkpoint_resumes_training_exactly(tmp_path):
    model, path = small(layers.BatchNormalization(), optimizer="adam"), tmp_path / "m.keras"
    callbacks = [keras.callbacks.ModelCheckpoint(path), keras.callbacks.ReduceLROnPlateau()]
    model.fit(X, Y, epochs=2, verbose=0, validation_split=0.25, callbacks=callbacks)
    loaded = keras.saving.load_model(path)
    assert [loaded.train_on_batch(X, Y) for _ in "12"] == [model.train_on_batch(X, Y) for _ in "12"]


def test_a_query_that_sees_no_key_takes_the_mean_and_gets_no_gradient():
    q = X.reshape(1, 8, 1, 4)
    mask = (np.arange(8) > 0)[None, None, :, None] & np.ones(8, bool)
    attend = lambda x: ops.dot_product_attention(x, q, q, mask=mask)  # noqa: E731
    np.testing.assert_allclose(attend(q)[0, 0, 0], X.mean(0), atol=1e-6)
    assert not np.asarray(ops.grad(attend)(q))[0, 0].any()


def test_an_einsum_of_bytes_does_not_wrap():
    x = np.full((2, 4), 100, np.int8)
    assert ops.einsum("ab,cb->ac", x, x).tolist() == [[40000] * 2] * 2


def test_what_is_not_supported_is_named():
    with pytest.raises(sw.UnsupportedError, match="does not support eig"):
        ops.eig(np.eye(2))
    model = keras.Sequential([layers.Lambda(ops.nonzero, output_shape=(4,))])
    with pytest.raises(NotImplementedError, match="nonzero on a traced value"):
        model.predict_on_batch(X)


def test_an_id_out_of_range_is_an_error():
    with pytest.raises(IndexError, match="index 5"):
        keras.Sequential([layers.Embedding(5, 2)]).predict_on_batch(np.array([[1, 5]]))


def test_diff_judges_the_gradients_of_a_model_and_leaves_it_alone():
    middle = layers.Reshape((3, 1)), layers.Conv1D(2, 2), layers.BatchNormalization(), layers.GRU(2)
    model = small(*middle)
    before = model.get_weights()
    for inputs in (X, (X, Y)):
        report = sw.diff(model, inputs, "onednn")
        assert report.passed and "conv_weight_grad" in str(report.to_dict())
    assert all(map(np.array_equal, model.get_weights(), before))


def test_diff_says_why_a_metric_differs_on_legacy():
    def accuracy(wanted, distance):
        return ops.mean(ops.equal(wanted, ops.round(distance)), -1)

    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, kernel_initializer="ones")])
    model.compile(loss="mse", metrics=[accuracy])
    report = sw.diff(model, (np.float32([[0.5], [2.5]]), np.float32([[0], [2]])), "legacy")
    assert report.findings[0].cause.id == "ties-away-from-zero"
    assert "metrics.accuracy" in str(report)


@pytest.mark.parametrize("where", ["after", "between", "loop"])
def test_a_weight_gets_the_gradient_of_each_value_that_it_had(where):
    """As when a spectrally normalised discriminator sees real and fake images."""
    weight, found = keras.Variable(2.0), keras.Variable(0.0)

    def use(total):
        total += weight**2
        weight.assign(weight + 1)
        return total

    losses = {
        "after": lambda: use(0.0),
        "between": lambda: use(0.0) + weight**2,
        "loop": lambda: ops.fori_loop(0, 2, lambda _, total: use(total), 0.0),
    }

    class Custom(keras.Sequential):
        def train_step(self, data):
            found.assign(self.value_and_grad(lambda: (losses[where](), None), [weight])[1][0])
            return {}

    model = Custom([layers.Dense(1)])
    model.compile(loss="mse")
    model.train_on_batch(X, Y)
    assert float(found) == (4 if where == "after" else 4 + 6)
    assert float(weight) == (4 if where == "loop" else 3)


def test_integers_that_need_64_bits_keep_them():
    ids = keras.Input((1,), dtype="int64")
    model = keras.Model(ids, ids % 1000)
    assert model.predict(np.array([[2**40 + 7], [5]]), verbose=0).tolist() == [[783], [5]]
    assert ops.one_hot(np.array([2**32 + 1, 1]), 2).tolist() == [[0, 0], [0, 1]]
    assert ops.convert_to_tensor([-(2**40)]).tolist() == [-(2**40)]
    assert ops.convert_to_tensor(np.array([2**31 - 1])).dtype == "int32"
