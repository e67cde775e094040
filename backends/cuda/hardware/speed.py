"""Times networks on the CUDA backend and in PyTorch, eager and compiled, at equal precision.

Each contestant gets ready in a process of its own, all at once. Then they are timed one at a time.
It exits with 1 if one fails, or if the backend's outputs are not PyTorch's.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networks
import numpy as np
import torch

DTYPES = {"f32": torch.float32, "f16": torch.float16}
# Of the largest output; as `samewise diff` has them.
TOLERANCES = {"f32": 1e-3, "f16": 5e-2}
COLUMNS = ("samewise", "eager", "compiled")


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(23):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[3:])


def time_pytorch(network: Any, x: Any) -> dict[str, float]:
    resident = x.cuda()
    return {
        "resident": median_ms(lambda: network(resident)),
        "from_host": median_ms(lambda: network(x.cuda()).cpu()),
    }


def samewise(*words: str | Path) -> str:
    command = ["samewise", *words, "--backends", "cuda"]
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def contest(case: str, arguments: argparse.Namespace) -> None:
    """Prints `ready`, waits for a line, and prints the case's figures."""
    name, dtype, batch = case.split("-")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    network, x = networks.network_and_input(name, DTYPES[dtype], int(batch))
    model, given, result = (arguments.scratch / f"{case}.{end}" for end in ("onnx", "npy", "y.npy"))
    torch.onnx.export(network, (x,), model, opset_version=23, dynamo=True, verbose=False)
    np.save(given, x.numpy())
    samewise("run", model, "--input", given, "--output", result)
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    probe = subprocess.Popen(["cuda-probe", "time", model], **pipes)

    if name == "resnet50" and dtype == "f16":
        network = network.to(memory_format=torch.channels_last)
    network = network.cuda()
    peers = {"eager": network, "compiled": torch.compile(network, mode="reduce-overhead")}
    for peer in peers.values():
        for _ in range(3):
            peer(x.cuda())
    expected = network(x.cuda()).float().cpu().numpy()
    figures: dict[str, Any] = {
        "error": float(np.abs(np.load(result) - expected).max() / np.abs(expected).max())
    }
    assert probe.stdout is not None
    probe.stdout.readline()
    print("ready", flush=True)
    input()
    figures["samewise"] = json.loads(probe.communicate("\n")[0])
    figures |= {column: time_pytorch(peer, x) for column, peer in peers.items()}
    print(json.dumps(figures), flush=True)
    input()  # Freeing its memory now would disturb the next one.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("out", type=Path, help="gets profiles.txt")
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    parser.add_argument("--contest", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.contest:
        contest(arguments.contest, arguments)
        return 0

    cases = map("-".join, itertools.product(networks.NAMES, DTYPES, ("1", "64")))
    processes: dict[str, Any] = {}
    for case in (case for case in cases if arguments.only in case):
        with (arguments.scratch / f"{case}.log").open("w") as log:
            command = [sys.executable, *sys.argv, "--contest", case]
            processes[case] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
    ready = [case for case, process in processes.items() if "ready\n" in process.stdout]
    print(f"PyTorch {torch.__version__}. Median ms: on the card / from host to host")
    print(f"{'':16}{'graphs=on':>9}{''.join(f'{column:>18}' for column in COLUMNS)}   difference")
    passed = 0
    for case, process in processes.items():
        if case in ready:
            print(file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            print(case, "FAILED:", (arguments.scratch / f"{case}.log").read_text()[-600:])
            continue
        figures = json.loads(line)
        cells = ["{resident:.2f} / {from_host:.2f}".format(**figures[column]) for column in COLUMNS]
        row = f"{figures['samewise']['graphs']:9.2f}" + "".join(f"{cell:>18}" for cell in cells)
        print(f"{case:16}{row}   {figures['error']:.1e}")
        passed += figures["error"] <= TOLERANCES[case.split("-")[1]]
    for process in processes.values():
        process.kill()
    with (arguments.out / "profiles.txt").open("w") as profiles:
        for case in (case for case in ready if case.endswith("f16-64")):
            model = arguments.scratch / f"{case}.onnx"
            print(case, samewise("bench", model, "--runs", "5", "--profile"), file=profiles)
    return 0 if passed == len(processes) else 1


if __name__ == "__main__":
    sys.exit(main())
