"""torch.compile with Samewise against Inductor, on timm's and transformers' architectures.

The weights are random. `--check` compares outputs and gradients with eager's, at small sizes.
Otherwise each backend times inference in turns, each in a fresh process with empty caches.
Run it with a Python that has Samewise, PyTorch, timm and transformers.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import no_telemetry  # noqa: F401
import torch
from torch.utils._pytree import tree_leaves

TIMM = """resnet50 resnext50_32x4d mobilenetv2_100 mobilenetv3_large_100 efficientnet_b0
    regnety_008 densenet121 convnext_tiny vit_small_patch16_224 swin_tiny_patch4_window7_224
    mixer_s16_224 poolformer_s12""".split()  # noqa: SIM905
_SMOL = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 8,
}
# What differs from each configuration's defaults.
TRANSFORMERS: dict[str, dict[str, Any]] = {
    "bert": {},
    "distilbert": {},
    "albert": {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072},
    "gpt2": {"n_layer": 6},
    "llama": _SMOL,
    "qwen3": _SMOL | {"head_dim": 64},
    "t5": {},
    "whisper": {"max_source_positions": 250},
}
TOLERANCE = 1e-3  # Of the largest error over the largest value, as in `samewise diff`.
WARM_UP_RUNS = 3


def timm_model(name: str, is_small: bool) -> tuple[Any, dict[str, Any]]:
    import timm

    side = 64 if is_small else 224
    model = timm.create_model(name, **({"img_size": side} if name.endswith("224") else {}))
    with torch.no_grad():
        # Some layers start at zero, and with their first statistics the norms let the signal fade.
        for weight in model.parameters():
            weight += 0.02 * torch.randn_like(weight)
        torch.optim.swa_utils.update_bn([torch.randn(2 + 6 * is_small, 3, side, side)], model)
    return model, {"x": torch.randn(4 if is_small else 1, 3, side, side)}


def transformers_model(name: str, is_small: bool) -> tuple[Any, dict[str, Any]]:
    from transformers import AutoConfig, AutoModel

    config = AutoConfig.for_model(name, use_cache=False, **TRANSFORMERS[name])
    if name != "whisper":
        config.vocab_size = 1000
    if is_small:
        config.num_hidden_layers = config.num_decoder_layers = config.decoder_layers = 2
    batch, length = (2, 16) if is_small else (1, 128)
    tokens = torch.randint(3, 1000, (batch, length))
    mask = torch.ones_like(tokens)
    mask[1:, -3:] = 0
    inputs = {"input_ids": tokens, "attention_mask": mask}
    if name == "whisper":
        inputs = {"input_features": torch.randn(batch, 80, 500)}
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens[:, : length // 4].clone()
    return AutoModel.from_config(config), inputs


def build(name: str, is_small: bool) -> tuple[Any, dict[str, Any]]:
    torch.manual_seed(0)
    model, inputs = (transformers_model if name in TRANSFORMERS else timm_model)(name, is_small)
    return model.eval(), inputs


def compiled(model: Any, backend: str) -> Any:
    options = {
        "samewise": {"fallback": False},
        "inductor": None,
        "inductor_frozen": {"freezing": True},
    }
    if backend == "eager":
        return model
    name = backend.removesuffix("_frozen")
    return torch.compile(model, backend=name, fullgraph=True, options=options[backend])


def distance(found: list[Any], right: list[Any]) -> float:
    pairs = zip(found, right, strict=True)
    errors = torch.stack([(a - b).abs().max() / b.abs().max() for a, b in pairs])
    return float(errors.detach().max())


def training_step(model: Any, call: Callable[..., Any], inputs: dict[str, Any]) -> list[list[Any]]:
    """The outputs with the buffers, and all gradients as one vector."""
    torch.manual_seed(1)
    outputs = tree_leaves(call(**inputs))
    torch.autograd.backward(outputs, [torch.randn(y.shape).to(y.dtype) for y in outputs])
    gradients = [w.grad.flatten() for w in model.parameters() if w.grad is not None]
    buffers = [b for b in model.buffers() if b.is_floating_point() and b.any()]
    return [outputs + buffers, [torch.cat(gradients)]]


def training_errors(model: Any, inputs: dict[str, Any]) -> list[float]:
    ours, eager = (copy.deepcopy(model).train() for _ in range(2))
    found = training_step(ours, compiled(ours, "samewise"), inputs)
    return list(map(distance, found, training_step(eager, eager, inputs)))


def check(name: str) -> bool:
    torch._dynamo.reset()
    model, inputs = build(name, is_small=True)
    with torch.no_grad():
        found, right = (tree_leaves(f(**inputs)) for f in (compiled(model, "samewise"), model))
    errors = [distance(found, right), *training_errors(model, inputs)]
    cells = [f"{error:.1e}" for error in errors]
    if errors[-1] > TOLERANCE:
        # A relu's operand near 0 may round to either side, and its gradient jumps there.
        doubled = {key: x.double() if x.is_floating_point() else x for key, x in inputs.items()}
        errors[-1] = training_errors(model.double(), doubled)[-1]
        cells[-1] += f", and {errors[-1]:.1e} in f64"
    print(f"| {name} |", " | ".join(cells), "|", flush=True)
    return all(error <= TOLERANCE for error in errors)


def turn(name: str, backend: str, seconds: float, clock: Callable[[], float]) -> dict[str, float]:
    torch.set_grad_enabled(False)
    model, inputs = build(name, is_small=False)
    right = tree_leaves(model(**inputs))
    start = clock()
    call = compiled(model, backend)
    found = tree_leaves(call(**inputs))
    compile_s = clock() - start
    times: list[float] = []
    while len(times) < 2 * WARM_UP_RUNS or sum(times[WARM_UP_RUNS:]) < seconds:
        start = clock()
        call(**inputs)
        times.append(clock() - start)
    run_ms = 1000 * statistics.median(times[WARM_UP_RUNS:])
    return {"compile_s": compile_s, "run_ms": run_ms, "error": distance(found, right)}


def cpu_time() -> float:
    """With that of the compilers that Inductor has started."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def fresh_turn(name: str, backend: str, given: argparse.Namespace) -> Any:
    command = [sys.executable, __file__, name, "--turn", backend, "--seconds", str(given.seconds)]
    variables = {"OMP_NUM_THREADS": str(given.threads)}
    if given.cpu_time:
        command.append("--cpu-time")
        variables["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as cache:
        # Inductor keeps its precompiled headers under TMPDIR, whatever its cache folder is.
        variables |= {"TORCHINDUCTOR_CACHE_DIR": cache, "TMPDIR": cache}
        printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    figures = json.loads(printed.splitlines()[-1])
    if not figures["error"] <= TOLERANCE:
        sys.exit(f"{name} on {backend} is {figures['error']:.1e} from eager")
    return figures


def compare(given: argparse.Namespace) -> None:
    backends = given.backends.split(",")
    columns = [(key, backend) for key in ("run_ms", "compile_s") for backend in backends]
    print(
        "| Model |",
        " | ".join(f"{backend}, {key.replace('_', ' ')}" for key, backend in columns),
        "|",
    )
    print("|---" * (len(columns) + 1) + "|")
    rows = []
    for name in given.models:
        turns = [{b: fresh_turn(name, b, given) for b in backends} for _ in range(given.turns)]
        rows.append({(k, b): statistics.median(t[b][k] for t in turns) for k, b in columns})
        print(f"| {name} |", " | ".join(f"{x:.1f}" for x in rows[-1].values()), "|", flush=True)
    means = [
        statistics.geometric_mean(row[key, backend] / row[key, backends[0]] for row in rows)
        for key, backend in columns
    ]
    print(f"| Over {backends[0]}, geometric mean |", " | ".join(f"{x:.2f}" for x in means), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=[*TIMM, *TRANSFORMERS], help="or any of timm's"
    )
    parser.add_argument("--check", action="store_true")
    parser.add_argument(
        "--backends", default="samewise,inductor", help="also eager, inductor_frozen"
    )
    parser.add_argument("--turns", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="of runs in each turn")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--turn", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.turn:
        clock = cpu_time if given.cpu_time else time.perf_counter
        print(json.dumps(turn(given.models[0], given.turn, given.seconds, clock)))
    elif given.check:
        print("| Model | Inference | Training | Gradients |\n" + "|---" * 4 + "|")
        if failed := [name for name in given.models if not check(name)]:
            sys.exit(f"these differ from eager: {', '.join(failed)}")
    else:
        compare(given)


if __name__ == "__main__":
    main()
