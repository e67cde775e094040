"""Arrays go in and out without copies, and live as long as they are needed."""

import gc
import sys
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import samewise as sw

DTYPES = [
    *map(np.dtype, ["?", "b", "h", "i", "l", "q", "B", "H", "I", "L", "e", "f", "d"]),
    *map(np.dtype, [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]),
]
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
VIEWS = {
    "transposed": GRID.T,
    "reversed": GRID[::-1, ::-2],
    "broadcast and read-only": np.broadcast_to(GRID[0], (4, 6)),
    "misaligned": np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(4, 6),
    "scalar": GRID[1, 2, ...],
}


class Foreign:
    """Another library's tensor: all that it has is DLPack, in its present or its first form."""

    def __init__(self, array, is_old=False):
        self.array, self.is_old = array, is_old

    def __dlpack__(self, **options):
        if self.is_old and options.keys() - {"stream"}:
            raise TypeError("unexpected keyword")
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


transposed = sw.function(lambda x: x.T)
doubled = sw.function(lambda x: x + x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_type_comes_back_as_it_went(dtype):
    x = (GRID % 4).astype(dtype)
    y = transposed(x)
    assert (y.dtype, y.tobytes()) == (dtype, x.T.tobytes())
    assert sw.Tensor(Foreign(sw.Tensor(x))).numpy().dtype == dtype


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_view_is_shared_and_read_rightly(view):
    for shared in sw.Tensor(view).numpy(), np.from_dlpack(sw.Tensor(Foreign(view))):
        assert shared.__array_interface__ == view.__array_interface__
    assert np.array_equal(doubled(view), view * 2)
    assert np.array_equal(doubled(Foreign(view)), view * 2)


def test_what_no_tensor_can_express_is_copied():
    records = np.zeros(6, [("flag", "u1"), ("value", "f4")])
    records["value"] = GRID[1]
    for odd in records["value"], GRID[1].astype(">f4"):
        assert doubled(odd).tolist() == (GRID[1] * 2).tolist()


def test_a_call_makes_no_copy_in_numpy():
    x = np.ones(1 << 20, np.float32)
    doubled(x)
    tracemalloc.start()
    y = doubled(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert y.flags.writeable


def test_the_first_dlpack_works_both_ways_but_not_for_read_only_memory():
    assert np.shares_memory(sw.Tensor(Foreign(GRID, is_old=True)).numpy(), GRID)
    assert np.shares_memory(np.from_dlpack(Foreign(sw.Tensor(GRID), is_old=True)), GRID)
    assert not np.shares_memory(np.from_dlpack(sw.Tensor(GRID), copy=True), GRID)
    with pytest.raises(BufferError, match="read-only"):
        sw.Tensor(VIEWS["broadcast and read-only"]).__dlpack__()


@pytest.mark.parametrize(
    "hold",
    [
        sw.Tensor,
        lambda x: sw.Tensor(x).numpy()[1:],
        lambda x: sw.Tensor(Foreign(x)),
        lambda x: sw.Tensor(x).__dlpack__(),
        lambda x: np.from_dlpack(sw.Tensor(x)),
    ],
)
def test_an_array_lives_exactly_as_long_as_its_holder(hold):
    x = GRID.copy()
    watcher, holder = weakref.ref(x), hold(x)
    del x
    assert watcher() is not None
    del holder
    assert watcher() is None


def test_a_call_keeps_no_input_and_a_result_outlives_its_function():
    x = GRID.copy()
    references = sys.getrefcount(x)
    y = sw.function(lambda x: x * 2)(x)
    gc.collect()
    assert sys.getrefcount(x) == references
    doubled(x + 1)
    assert np.array_equal(y, GRID * 2)


@pytest.mark.parametrize("bad", [np.array(["a"]), np.array([1j]), np.zeros((1,) * 17)])
def test_an_array_that_is_no_tensor_is_refused(bad):
    with pytest.raises(sw.InvalidArgumentError, match=r"element type|rank"):
        doubled(bad)


def test_a_masked_array_is_refused_wherever_it_enters(model_of, tmp_path):
    masked = np.ma.array(GRID[0], mask=GRID[0] > 2)
    indices = np.ma.array([0, 1], mask=[False, True])
    model = sw.load(model_of("(float[] x) => (float[] y) { y = Neg(x) }"))
    for use in (
        lambda: doubled(masked),
        lambda: model(masked),
        lambda: model([masked, masked]),
        lambda: sw.Constant(masked),
        lambda: sw.Constant([[1.0, np.ma.masked]]),
        lambda: sw.function(lambda x: x + masked)(GRID),
        lambda: sw.function(lambda x: x[indices])(GRID),
        lambda: sw.function(lambda x: np.take(x, indices))(GRID),
        lambda: sw.save_safetensors(tmp_path / "file", {"x": masked}),
    ):
        with pytest.raises(sw.InvalidArgumentError, match="would lose its mask"):
            use()


@pytest.mark.parametrize("zeros", [0, 8, 21])
@pytest.mark.parametrize("wrap", [np.asarray, np.flip, Foreign, sw.Tensor])
def test_any_byte_but_zero_is_a_true_bool(model_of, wrap, zeros):
    raw = np.uint8([0] * zeros + [2, 0, 255] + [0] * zeros)
    x, expected = wrap(raw.view(bool)), (raw != 0).view(np.uint8).tolist()
    model = sw.load(model_of("(bool[N] x) => (uint8[N] y) { y = Cast<to=2>(x) }"))
    assert model(x)[0].tolist() == expected
    assert transposed(x).view(np.uint8).tolist() == expected
    assert sw.function(lambda: sw.asarray(x).astype("uint8"))().tolist() == expected
    assert raw[zeros] == 2


def test_bools_that_are_0_or_1_are_shared():
    for x in GRID > 5, (GRID > 5).T, np.broadcast_to(True, (4, 6)):
        assert np.shares_memory(sw.Tensor(x).numpy(), x)


def test_safetensors_files_are_those_of_the_safetensors_package(tmp_path):
    path = tmp_path / "poids é.safetensors"
    sw.save_safetensors(path, {"w": GRID.T, "step": np.int64(7)}, {"epoch": "3"})
    assert np.array_equal(safetensors.numpy.load_file(path)["w"], GRID.T)
    arrays, metadata = sw.load_safetensors(path, with_metadata=True)
    assert (arrays["step"], metadata) == (7, {"epoch": "3"})
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(sw.Error, match="poids é"):
        sw.load_safetensors(path)
