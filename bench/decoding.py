"""Times greedy decoding of SmolLM2-135M beside onnxruntime-genai, on the files of its builder.

The runtimes take turns, each in a fresh process. It exits 1 if their tokens differ in f32.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import workloads
from tables import print_table
from turn import memory_mib

PEER_PYTHON = Path(__file__).parent / ".env/bin/python"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# "The history of the printing press begins in"
OPENING = [504, 1463, 282, 260, 7510, 1757, 5634, 281]
NEW_TOKENS = 128

# From a prompt to the tokens that follow it.
Decoder = Callable[[list[int]], Iterator[int]]


def open_samewise(folder: Path, threads: int, allow: tuple[str, ...] = ()) -> Decoder:
    import samewise

    model = samewise.load(folder / "model.onnx", backends=["onednn"], threads=threads, allow=allow)

    def decode(prompt: list[int]) -> Iterator[int]:
        state = model.stateful()
        mask = np.ones((1, len(prompt) + NEW_TOKENS + 1), np.int64)
        tokens, length = prompt, 0
        while True:
            length += len(tokens)
            inputs = {"input_ids": np.array([tokens]), "attention_mask": mask[:, :length]}
            tokens = [int(state.run(inputs)["logits"][0, -1].argmax())]
            yield tokens[0]

    return decode


def open_genai(folder: Path, threads: int) -> Decoder:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": threads}}
    # No token ends the text, so that each runtime makes as many.
    config.overlay(json.dumps({"model": {"decoder": options, "eos_token_id": 0}}))
    model = genai.Model(config)

    def decode(prompt: list[int]) -> Iterator[int]:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(max_length=len(prompt) + NEW_TOKENS + 2, do_sample=False)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return decode


RUNTIMES: dict[str, Callable[[Path, int], Decoder]] = {
    "samewise": open_samewise,
    "samewise_int8": partial(open_samewise, allow=("int8",)),
    "onnxruntime-genai": open_genai,
}


def take_turn(runtime: str, folder: Path, prompt_length: int, threads: int) -> dict[str, Any]:
    """A short text first has the weights read and packed. The timed one has lengths of its own."""
    base_mib = memory_mib("VmRSS:")
    decode = RUNTIMES[runtime](folder, threads)
    list(zip(range(2), decode(OPENING[:3]), strict=False))
    start = time.perf_counter()
    tokens = decode((OPENING * prompt_length)[:prompt_length])
    text = [next(tokens)]
    middle = time.perf_counter()
    text += [next(tokens) for _ in range(NEW_TOKENS)]
    return {
        "tokens_a_second": NEW_TOKENS / (time.perf_counter() - middle),
        "prompt_ms": 1000 * (middle - start),
        "peak_mib": memory_mib("VmHWM:") - base_mib,
        "text": text,
    }


def turn_in_a_process(runtime: str, folder: Path, prompt_length: int, threads: int) -> Any:
    python = sys.executable if runtime.startswith("samewise") else PEER_PYTHON
    job = json.dumps([runtime, str(folder), prompt_length, threads])
    command = [str(python), "-B", __file__, "--turn", job]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def build_model(folder: Path, precision: str) -> None:
    subprocess.run([Path(__file__).parent / "export", "--help"], check=True, capture_output=True)
    # Its onnx needs the environment's libstdc++, which the runtime's wheel does not look for.
    environment = os.environ | {"LD_LIBRARY_PATH": str(PEER_PYTHON.parents[1] / "lib")}
    builder = [str(PEER_PYTHON), "-m", "onnxruntime_genai.models.builder", "-m", MODEL, "-e", "cpu"]
    paths = ["-o", str(folder), "-c", str(folder.with_suffix(".cache"))]
    command = [*builder, *paths, "-p", precision, "--extra_options", "hf_token=false"]
    subprocess.run(command, check=True, env=environment, stdout=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", nargs="+", default=["int4", "fp32"])
    parser.add_argument("--prompts", nargs="+", type=int, default=[8, 1000], help="their lengths")
    parser.add_argument("--int8", action="store_true", help="run Samewise with --allow int8")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--folder", type=Path, default=workloads.MODELS)
    parser.add_argument("--turn", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.turn:
        runtime, folder, *sizes = arguments.turn
        print(json.dumps(take_turn(runtime, Path(folder), *sizes)))
        return 0

    names = ["samewise_int8" if arguments.int8 else "samewise", "onnxruntime-genai"]
    rows, agrees = [], True
    for precision in arguments.precisions:
        folder = arguments.folder / f"smol.{precision}"
        if not (folder / "genai_config.json").exists():
            build_model(folder, precision)
        for length in arguments.prompts:
            turns = [
                [turn_in_a_process(name, folder, length, arguments.threads) for name in names]
                for _ in range(arguments.turns)
            ]
            row = [precision, str(length)]
            for key in ("tokens_a_second", "prompt_ms", "peak_mib"):
                ours, theirs = (statistics.median(t[i][key] for t in turns) for i in (0, 1))
                row.append(f"{ours:.0f} / {theirs:.0f} = {ours / theirs:.2f}")
            same = len(os.path.commonprefix([turn["text"] for turn in turns[0]]))
            agrees &= precision != "fp32" or same > NEW_TOKENS
            rows.append([*row, str(same)])
    head = ["Weights", "Prompt", "Tokens a second", "Prompt, ms", "Peak MiB", "First tokens alike"]
    print_table("Samewise / onnxruntime-genai, as medians of the turns", head, rows)
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
