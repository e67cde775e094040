"""Opens a model on each runtime, with the best settings that its makers document for latency."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
from workloads import Arrays, Run


@dataclass(frozen=True)
class Job:
    model: Path
    inputs: Arrays
    threads: int
    has_fixed_shapes: bool = True
    backends: str = "onednn"  # For Samewise.


def open_samewise(job: Job, allow: tuple[str, ...] = ()) -> Run:
    import samewise

    backends = job.backends.split(",")
    model = samewise.load(job.model, backends=backends, threads=job.threads, allow=allow)
    return lambda inputs: list(model.run(inputs).values())


def open_onnxruntime(job: Job) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = job.threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None)


def open_openvino(job: Job, hold_to_f32: bool = True) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(job.model)
    if job.has_fixed_shapes:
        model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # Otherwise it leaves some of the given CPUs idle.
    }
    if hold_to_f32:
        settings |= {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    # A decoder feeds its outputs back, so they must not be the request's own buffers.
    share = {"share_inputs": True, "share_outputs": job.has_fixed_shapes}
    return lambda inputs: list(request.infer(inputs, **share).to_tuple())


def open_pytorch(job: Job, mode: str) -> Run:
    """PyTorch cannot run ONNX, so it gets the network that the file was exported from."""
    import torch

    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    layout = torch.channels_last
    if mode == "compiled":
        from architectures import build

        torch._inductor.config.freezing = True
        network = build(job.model.with_suffix(".source").read_text()).module
        module = torch.compile(network.to(memory_format=layout), dynamic=not job.has_fixed_shapes)
    elif mode == "optimised":
        module = torch.jit.optimize_for_inference(torch.jit.load(job.model.with_suffix(".pt")))
    else:
        network = torch.jit.load(job.model.with_suffix(".pt"))
        module = torch.jit.freeze(network.eval().to(memory_format=layout))

    def run(inputs: Arrays) -> list[Any]:
        outputs = module(*map(torch.from_numpy, inputs.values()))
        return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


@dataclass(frozen=True)
class Runtime:
    package: str
    open: Callable[[Job], Run]


RUNTIMES = {
    "samewise": Runtime("samewise", open_samewise),
    "samewise_bf16": Runtime("samewise", partial(open_samewise, allow=("bf16",))),
    "samewise_transforms": Runtime("samewise", partial(open_samewise, allow=("transforms",))),
    "onnxruntime": Runtime("onnxruntime", open_onnxruntime),
    "openvino": Runtime("openvino", open_openvino),
    "openvino_default": Runtime("openvino", partial(open_openvino, hold_to_f32=False)),
    "pytorch_frozen": Runtime("torch", partial(open_pytorch, mode="frozen")),
    "pytorch_optimised": Runtime("torch", partial(open_pytorch, mode="optimised")),
    "pytorch_compiled": Runtime("torch", partial(open_pytorch, mode="compiled")),
}
