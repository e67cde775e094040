"""A traced index that is out of range is an error, wherever it is used."""

import numpy as np
import pytest
import samewise as sw

X = np.float32([1, 2, 3])


def in_scan(x, i):
    return sw.scan(lambda total, j: (total + x[j], None), 0.0, sw.stack([i, i * 0]))[0]


def in_step(x, i):
    def step(state):
        return state[0] + 1, state[1] + x[sw.where(state[0] == 0, i, 0)]

    return sw.while_loop(lambda state: state[0] < 2, step, (0, 0.0))[1]


# With what each gives for i = -1.
USES = {
    "item": (lambda x, i: x[i], 3),
    "one of several": (lambda x, i: x[sw.stack([i * 0, i])], [1, 3]),
    "one of two axes": (lambda x, i: sw.stack([x, -x])[0, i], 3),
    "set": (lambda x, i: x.at[i].set(9), [1, 2, 9]),
    "add": (lambda x, i: x.at[i].add(9), [1, 2, 12]),
    "take": (lambda x, i: np.take(x, i), 3),
    "take_along_axis": (lambda x, i: np.take_along_axis(x, i[None], 0), [3]),
    "first branch": (lambda x, i: sw.cond(x[0] > 0, lambda: x[i], lambda: x[i * 99]), 3),
    "second branch": (lambda x, i: sw.cond(x[0] < 0, lambda: x[0], lambda: x[i]), 3),
    "scan": (in_scan, 4),
    "step": (in_step, 4),
    "nested": (lambda x, i: sw.cond(x[0] > 0, in_step, in_scan, x, i), 4),
    "gradient": (sw.grad(in_scan), [1, 0, 1]),
}


@pytest.mark.parametrize("backend", ["reference", "onednn,reference"])
@pytest.mark.parametrize("use", USES)
def test_an_index_out_of_range_is_named_with_its_line(use, backend):
    body, expected = USES[use]
    function = sw.function(body, backends=backend)
    for index in 3, 7, -4, -(2**63):
        cause = rf"test_bounds.py:\d+: the index {index} is out of range for an axis of size 3"
        with pytest.raises(IndexError, match=cause):
            function(X, np.int64(index))
    assert function(X, np.int64(-1)).tolist() == expected


@pytest.mark.parametrize("index", [np.uint64(2**64 - 1), np.uint8(255), np.int32(3)])
def test_any_type_of_index_is_checked(index):
    with pytest.raises(sw.InvalidArgumentError, match="out of range"):
        sw.function(lambda x, i: x[i])(X, index)


def test_a_search_stops_at_the_end():
    find = sw.function(lambda x, y: sw.while_loop(lambda i: x[i] != y, lambda i: i + 1, 0))
    assert find(X, np.float32(3)) == 2
    with pytest.raises(IndexError, match="the index 3 is"):
        find(X, np.float32(4))


def test_a_body_that_does_not_run_has_no_bad_index():
    def body(x, i):
        looped = sw.while_loop(lambda y: y > 0, lambda y: x[i], 0.0)
        scanned = sw.scan(lambda y, _: (x[i], None), 0.0, length=0)[0]
        return looped + scanned + sw.cond(i < 3, lambda: x[i], lambda: 5) + x[i[None][:0]].sum()

    assert sw.function(body)(X, np.int64(7)) == 5


def test_a_refused_update_leaves_a_donated_array_as_it_was():
    x = X.copy()
    with pytest.raises(IndexError):
        sw.function(lambda x, i: x.at[i].set(9), donate="x")(x, np.int64([0, 7]))
    assert x.tolist() == X.tolist()


@pytest.mark.parametrize("starts", [(7, 0), (-1, 0), (0, 2)])
def test_an_update_that_does_not_fit_leaves_a_donated_array_as_it_was(starts):
    update = sw.function(lambda x, at: sw.update_slice(x, [[8, 9]], at), donate="x")
    x = np.float32([[0, 1, 2], [3, 4, 5]])
    with pytest.raises(IndexError):
        update(x, np.int64(starts))
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]
    update(x, np.int64([1, 1]))
    assert x.tolist() == [[0, 1, 2], [3, 8, 9]]


def test_an_update_must_fit():
    update = sw.function(lambda x, at, **options: sw.update_slice(x, [8, 9], [at], **options))
    assert update(X, np.int64(1)).tolist() == [1, 8, 9]
    for start in 2, -1:
        with pytest.raises(IndexError, match=f"size 2 at {start} does not fit an axis of size 3"):
            update(X, np.int64(start))
    assert update(X, np.int64(2), out_of_range="clamp").tolist() == [1, 8, 9]


def test_take_clamps_or_fills_if_it_is_asked_to():
    take = sw.function(sw.take)
    assert take(X, np.int64([7, -9]), out_of_range="clamp").tolist() == [3, 1]
    assert take(X, np.int64([7, -1]), out_of_range="fill").tolist() == [0, 3]
