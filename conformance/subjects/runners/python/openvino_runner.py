"""OpenVINO. runner_options.py says what a runner's module gives."""

import sys
from typing import Any

# Its model converter reports to its maker, and it imports without that.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
import numpy as np  # noqa: E402
import onnx  # noqa: E402
import openvino  # noqa: E402
from runner_options import OptionError, Options, Run, check_choice, check_keys  # noqa: E402

VERSION: str = openvino.get_version().partition("-")[0]
CORE = openvino.Core()


def prepare(model: onnx.ModelProto, options: Options) -> Run:
    source = CORE.read_model(model.SerializeToString())
    compiled = CORE.compile_model(source, options["device"], options["config"])
    request = compiled.create_infer_request()
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]

    def run(inputs: list[Any]) -> list[Any]:
        if len(compiled.inputs) != len(inputs):  # It drops an input that nothing reads.
            inputs = [inputs[names.index(min(p.names & set(names)))] for p in compiled.inputs]
        for port, x in zip(compiled.inputs, inputs, strict=True):
            tensor = openvino.Tensor(port.get_element_type(), list(x.shape))
            if x.size > 0:
                tensor.data.reshape(-1).view(np.uint8)[:] = x.reshape(-1).view(np.uint8)
            request.set_tensor(port, tensor)
        request.start_async()
        request.wait()
        return [array_of(tensor) for tensor in request.output_tensors]

    return run


def array_of(tensor: Any) -> Any:
    """Its tensors show a narrow float as some other type of that width."""
    narrow = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
    array = np.array(tensor.data)
    return array.view(narrow.get(tensor.element_type.get_type_name(), array.dtype))


def verdict_on(
    error: Exception, model: onnx.ModelProto, options: Options, is_loading: bool
) -> Exception:
    return NotImplementedError(error) if is_loading else error


PROBE = """<ir_version: 8, opset_import: ["": 17]>
    g (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }"""


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given, "device", "precision")
    # Left to itself, it computes in bf16 on the processors that have it.
    precision = check_choice("precision", given.get("precision", "f32"), ["f32", "f16", "bf16"])
    device = given.get("device", "CPU")
    config: Options = {"INFERENCE_PRECISION_HINT": precision}
    if device == "CPU":
        config["INFERENCE_NUM_THREADS"] = threads
    if given:
        # AUTO and HETERO are not among these. They would fall back to the CPU.
        devices = CORE.available_devices
        check_choice("device", device, sorted({*devices, *(d.partition(".")[0] for d in devices)}))
        probe = CORE.read_model(onnx.parser.parse_model(PROBE).SerializeToString())
        used = CORE.compile_model(probe, device, config).get_property("INFERENCE_PRECISION_HINT")
        if used.get_type_name() != precision:
            raise OptionError(f"this {device} computes in {used.get_type_name()}, not {precision}")
    return {"device": device, "config": config}
