"""Removes each of the backend's guards in turn, and checks that its test then fails.

It edits the checkout and rebuilds, which takes minutes, so CI does not run it. Each file is put
back afterwards. Usage: python3 backends/cuda/tests/remove_guards.py [REGEX OF GUARDS]
"""

import re
import subprocess
import sys
from pathlib import Path

BACKEND = Path(__file__).resolve().parents[1]
ROOT = BACKEND.parents[1]

# The guard, its file, its text, the text without it, and the test that must notice.
GUARDS = [
    (
        "the TF32 filter",
        "libraries/conv_selector.cpp",
        "return problem.dtype != SW_F32 || allows(SW_ALLOW_TF32);",
        "return true;",
        "*use TF32 only when*",
    ),
    (
        "the correlation flag",
        "libraries/conv_graph.cpp",
        "CUDNN_CROSS_CORRELATION",
        "cudnnConvolutionMode_t{}",
        "*flips its kernel only when*",
    ),
    (
        "the row-major swap",
        "libraries/blas.cpp",
        "std::pair(b, a)",
        "std::pair(a, b)",
        "*has its factors in order",
    ),
    (
        "the stream's sync",
        "device/stream.cpp",
        "status = cudaStreamSynchronize(stream_);",
        "status = cudaSuccess;",
        "results reach the host*",
    ),
    (
        "the device guard",
        "device/program.cpp",
        "const DeviceGuard guard(card_.index());\n  auto& stream",
        "auto& stream",
        "a graph for the second card*",
    ),
    (
        "the NaN test in a cast",
        "kernels/chain.hpp",
        "if (x != x) return 0;",
        "",
        "a cast to an integer*",
    ),
    (
        "the barrier after a row's partial sums",
        "kernels/rows.hpp",
        "block_barrier();\n",
        "",
        "a softmax and a norm*",
    ),
    (
        "the barrier before the next ones",
        "kernels/rows.hpp",
        "block_barrier();  //",
        "//",
        "a softmax and a norm*",
    ),
    (
        "the barrier before a product of tiles",
        "kernels/tiled_attention.hpp",
        "block_barrier();  // The tiles are whole.",
        "",
        "unfused attention in f32*",
    ),
    (
        "the barrier after it",
        "kernels/tiled_attention.hpp",
        "block_barrier();  // The next",
        "//",
        "unfused attention in f32*",
    ),
    (
        "the barrier before a query's teams are joined",
        "kernels/token_attention.hpp",
        "block_barrier();\n",
        "",
        "a block that takes one query*",
    ),
    (
        "the barrier before the next query",
        "kernels/token_attention.hpp",
        "block_barrier();  //",
        "//",
        "a block that takes one query*",
    ),
    (
        "the wait for a pinned buffer",
        "device/transfers.cpp",
        "SW_CHECKED(cudaEventSynchronize, buffer.done.get());",
        "",
        "inputs and outputs of any size*",
    ),
    (
        "the test for a later reader of what is updated",
        "plan/placement.cpp",
        "liveness.last_use(source) == index",
        "true",
        "a temporary is updated*",
    ),
    (
        "the test of a donated tensor's strides",
        "plan/builder.cpp",
        "both[0].strides == both[1].strides",
        "true",
        "a donated tensor is not written*",
    ),
    (
        "an engine's trial",
        "device/trial.cpp",
        "return passes;",
        "return passes || true;",
        "an engine that fails its trial*",
    ),
    (
        "the weight's lower part in attention",
        "kernels/attention.hpp",
        "std::fmax(rest, weight * 0x1p-25F)",
        "rest",
        "attention keeps an infinite*",
    ),
    (
        "the limit on a product's wait",
        "plan/builder.cpp",
        "max_wait = 16",
        "max_wait = 9999",
        "a product that is read late*",
    ),
    (
        "the trial of rounding",
        "device/trial.cpp",
        "return x > 0;",
        "return x >= 0;",
        "a library that would round*",
    ),
]


def passes(test: str) -> bool:
    subprocess.run([ROOT / "dev", "build", "cuda_tests"], check=True, capture_output=True)
    program = ROOT / "build/release/tests/cuda_tests"
    return subprocess.run([program, test], check=False, capture_output=True).returncode == 0


def main() -> int:
    chosen = [guard for guard in GUARDS if re.search("|".join(sys.argv[1:]), guard[0])]
    if not all(passes(test) for *_, test in chosen):
        sys.exit("a test fails, or is missing, with every guard in place")
    unnoticed = 0
    for guard, file, text, without, test in chosen:
        path = BACKEND / file
        source = path.read_text()
        if source.count(text) != 1:
            sys.exit(f"{file} no longer has {guard} in this form")
        try:
            path.write_text(source.replace(text, without))
            noticed = not passes(test)
        finally:
            path.write_text(source)
        print(f"without {guard}: {'the test fails' if noticed else 'NOTHING FAILS'}", flush=True)
        unnoticed += not noticed
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())
