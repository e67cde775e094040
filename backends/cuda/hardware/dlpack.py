"""Passes PyTorch's tensors through Samewise on a side stream.

usage: dlpack.py, with a Python that imports samewise and PyTorch for CUDA
It exits with 1 if a check fails, and with 2 if there is no GPU.
"""

import sys
from collections.abc import Callable
from typing import Any

import samewise as sw
import torch

SHAPE = (2048, 2048)
doubled = sw.function(lambda x: x + x, backends="cuda")
stepped = sw.function(lambda w, x: w + x, backends="cuda", donate="w")


def keep_busy() -> None:
    """For some 50 ms, so that work which does not wait for the current stream runs too early."""
    torch.cuda._sleep(100_000_000)


def late(number: float) -> Any:
    x = torch.zeros(SHAPE, device="cuda")
    torch.cuda.current_stream().synchronize()
    keep_busy()
    return x.fill_(number)


def is_all(array: Any, number: float) -> bool:
    return bool((torch.from_dlpack(array) == number).all())


def follows_both_streams() -> bool:
    y = doubled(late(3))
    with torch.cuda.stream(torch.cuda.Stream()):
        return is_all(y, 6)


def follows_the_default_stream() -> bool:
    y = doubled(late(4))
    with torch.cuda.stream(torch.cuda.default_stream()):
        return is_all(y, 8) and is_all(doubled(late(5)), 10)


def does_not_block() -> bool:
    x = late(1)
    torch.from_dlpack(doubled(x))
    return not torch.cuda.current_stream().query()


def shares_memory() -> bool:
    x = late(1)
    return bool(torch.from_dlpack(sw.from_dlpack(x)).data_ptr() == x.data_ptr())


def reads_views() -> bool:
    x = torch.randn(SHAPE, device="cuda")
    views = x.T, x[1:, 3::2], x[5].expand(7, -1), x.bfloat16()
    return all(torch.equal(torch.from_dlpack(doubled(view)), view + view) for view in views)


def reuses_donated_memory() -> bool:
    w = late(1)
    y = torch.from_dlpack(stepped(w, late(2)))
    return y.data_ptr() == w.data_ptr() and is_all(y, 3)


def keeps_a_result_for_its_consumer() -> bool:
    one, two = (sw.from_dlpack(late(number)).wait() for number in (1, 2))
    y = torch.from_dlpack(doubled(one))
    keep_busy()
    copy = y.clone()
    del y
    later = [doubled(two) for _ in range(4)]
    return is_all(copy, 2) and all(is_all(each, 4) for each in later)


CHECKS: list[Callable[[], bool]] = [
    follows_both_streams,
    follows_the_default_stream,
    does_not_block,
    shares_memory,
    reads_views,
    reuses_donated_memory,
    keeps_a_result_for_its_consumer,
]


def main() -> int:
    if not torch.cuda.is_available():
        print("PyTorch finds no GPU")
        return 2
    passed = []
    with torch.cuda.stream(torch.cuda.Stream()):
        # Compiling and loading kernels wait for the card, which would hide a missing wait.
        for check in CHECKS:
            check()
        for check in CHECKS:
            torch.cuda.synchronize()
            doubled(late(-1)).wait()
            passed.append(check())
            print("ok    " if passed[-1] else "FAILED", check.__name__.replace("_", " "))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
