"""ONNX Runtime. runner_options.py says what a runner's module gives."""

import ctypes
import mmap
import os
import re
import sys
import tempfile
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from runner_options import OptionError, Options, Run, check_choice, check_keys, with_prefix

VERSION: str = onnxruntime.__version__
READS_FILES = True  # Its external data may be more than a protobuf can hold.


def prepare(model: onnx.ModelProto, options: Options) -> Run:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options["threads"]
    arguments = dict(providers=["CPUExecutionProvider"], enable_fallback=0)
    if "shares_cores" in options:
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if "level" in options:
        levels = onnxruntime.GraphOptimizationLevel
        settings.graph_optimization_level = getattr(levels, options["level"])
    if "disable" in options:
        arguments["disabled_optimizers"] = options["disable"]
    if "config" in options:
        for key, value in options["config"].items():
            settings.add_session_config_entry(key, value)
    if "provider" in options:
        arguments["providers"] = [(options["provider"], options["provider_options"])]
    if "library" in options:
        arguments["providers"] = None
        settings.add_provider_for_devices(plugin_devices(options), options["provider_options"])
    source = options.get("path") or model.SerializeToString()
    session = onnxruntime.InferenceSession(source, settings, **arguments)
    if "needs_a_node" in options and not session.get_provider_graph_assignment_info():
        raise NotImplementedError("its optimiser leaves the provider nothing to compute")
    names = [port.name for port in session.get_inputs()]
    if may_have_narrow_floats(model):
        return lambda inputs: run_on_bits(session, dict(zip(names, inputs, strict=True)))
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def plugin_devices(options: Options) -> list[Any]:
    if not any(device.ep_name == options["provider"] for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(options["provider"], options["library"])
    return [d for d in onnxruntime.get_ep_devices() if d.ep_name == options["provider"]][:1]


def may_have_narrow_floats(model: onnx.ModelProto) -> bool:
    """A part that is cut from a model may declare no types."""
    types = [port.type.tensor_type.elem_type for port in (*model.graph.input, *model.graph.output)]
    return any(not 0 < code < onnx.TensorProto.BFLOAT16 for code in types)


def run_on_bits(session: Any, feed: dict[str, NDArray[Any]]) -> list[Any]:
    """The Python binding knows no narrow float but f16, so the others travel as their bits."""
    ports = [*session.get_inputs(), *session.get_outputs()]
    if any(re.search("string|seq|map", port.type) for port in ports):
        return list(session.run(None, feed))
    values = {}
    for name, x in feed.items():
        bits, code = x.view(f"u{x.itemsize}"), onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        values[name] = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, code)
    outputs = []
    for value in session.run_with_ort_values(None, values):
        y = np.empty(value.shape(), onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
        if y.size > 0:
            ctypes.memmove(y.ctypes.data, value.data_ptr(), y.nbytes)
        outputs.append(y)
    return outputs


# Some kernels say only when they run that they lack a type or a form.
REFUSAL = re.compile(
    r"not (yet )?(implemented|supported)|unsupported|only supports?", re.IGNORECASE
)
# The place in its own source that a message names: a path, a C++ signature and an assertion.
SOURCE = re.compile(r"/\S+\.(cc|h):\d+ .* was false\. ")


def verdict_on(
    error: Exception, model: onnx.ModelProto, options: Options, is_loading: bool
) -> Exception:
    message = SOURCE.sub("", str(error).split(" : ", 3)[-1])
    if not is_loading:
        return (NotImplementedError if REFUSAL.search(message) else RuntimeError)(message)
    if "fallback to CPU EP" in message:
        return NotImplementedError("the provider leaves a node to the CPU provider")
    if isinstance(error, NotImplementedError):
        return NotImplementedError(message)
    try:
        prepare(model, options | {"level": LEVELS["off"]})
    except Exception:
        return NotImplementedError(message)
    return RuntimeError(f"it loads only with optimisations off: {message}")


LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
LEVEL_BELOW = {
    "ORT_ENABLE_BASIC": "ORT_DISABLE_ALL",
    "ORT_ENABLE_EXTENDED": "ORT_ENABLE_BASIC",
    "ORT_ENABLE_ALL": "ORT_ENABLE_EXTENDED",
}
# Its log names each transformer, but not the rules inside these two. A rule that is missing here is
# reported as its transformer.
RULES = {
    "Level1_RuleBasedTransformer": """EliminateIdentity EliminateSlice UnsqueezeElimination
        EliminateDropout ExpandElimination CastElimination CastChainElimination
        PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
        GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
        MatMul_BatchNormalization_Fusion LabelEncoderFusion""",
    "Level2_RuleBasedTransformer": "ClipQuantRewrite ReluQuantRewrite",
}
PROBE = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'


def probe_session(options: Options, level: str, log_severity: int) -> Any:
    """A session for a model that any provider may leave to the CPU."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = log_severity
    settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    for key, value in options.get("config", {}).items():
        if key != "session.disable_cpu_ep_fallback":
            settings.add_session_config_entry(key, value)
    providers = [
        (options.get("provider", "CPUExecutionProvider"), options.get("provider_options", {}))
    ]
    if "library" in options:
        settings.add_provider_for_devices(plugin_devices(options), providers.pop()[1])
    model = onnx.parser.parse_model(PROBE).SerializeToString()
    return onnxruntime.InferenceSession(model, settings, providers or None, enable_fallback=0)


def transformers_at(level: str, options: Options) -> list[str]:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            probe_session(options, level, log_severity=0)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        return re.findall(r"GraphTransformer (\S+) modified", log.read())


def passes(options: Options) -> list[str]:
    """Each level counts as a pass before its own, for what it does that has no name."""
    always = transformers_at(LEVELS["off"], options)
    names = []
    for level, below in LEVEL_BELOW.items():
        if below == options.get("level"):
            break
        names.append(level)
        for name in transformers_at(level, options):
            names += [] if name in always else [name, *RULES.get(name, "").split()]
    return list(dict.fromkeys(names))


def without(options: Options, names: list[str]) -> Options:
    """To disable a level is to stop at the one before."""
    lower = [{"level": below} for level, below in LEVEL_BELOW.items() if level in names]
    return options | {"disable": options.get("disable", []) + names} | (lower[0] if lower else {})


def switch_off(names: list[str]) -> str:
    for level, below in LEVEL_BELOW.items():
        if level in names:
            return f"options.graph_optimization_level = GraphOptimizationLevel.{below}"
    return f"InferenceSession(model, disabled_optimizers={names})"


def is_in_library(name: str) -> bool:
    """ONNX Runtime ignores a config key or a pass that it does not know, and lists neither."""
    path = sys.modules["onnxruntime.capi.onnxruntime_pybind11_state"].__file__
    with open(str(path), "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
        return text.find(name.encode() + b"\0") >= 0


def provider_options(given: dict[str, str]) -> Options:
    options: Options = {"provider_options": with_prefix(given, "provider.")}
    names = onnxruntime.get_available_providers()
    if "library" in given:
        options["library"] = os.path.abspath(given["library"])
        # A plugin may take the name that it is registered under as its own.
        asked = given.get("provider", "PluginExecutionProvider")
        onnxruntime.register_execution_provider_library(asked, options["library"])
        names = [d.ep_name for d in onnxruntime.get_ep_devices() if d.ep_name not in names]
        if not names:
            raise OptionError("that library adds no provider with a device on this machine")
    spellings = {n.lower().removesuffix("executionprovider"): n for n in names}
    asked = given.get("provider", names[0] if "library" in given else "cpu")
    options["provider"] = check_choice("provider", spellings.get(asked.lower(), asked), names)
    if options["provider"] != "CPUExecutionProvider":
        return options
    if options["provider_options"]:
        raise OptionError("the CPU provider takes no provider.KEY")
    return {}


def start(given: dict[str, str], threads: int) -> Options:
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    check_keys(given, "level", "disable", "config.KEY", "provider", "provider.KEY", "library")
    options: Options = {"threads": threads}
    if "level" in given:
        options["level"] = LEVELS[check_choice("level", given["level"], LEVELS)]
    if config := with_prefix(given, "config."):
        options["config"] = config
    for key in config:
        # A provider's keys are put together as it runs.
        if not key.startswith("ep.") and not ("." in key and is_in_library(key)):
            raise OptionError(f'this ONNX Runtime has no config key "{key}"')
    if any(key.startswith(("provider", "library")) for key in given):
        options |= provider_options(given)
    if "provider" in options:
        # One whose libraries are missing is dropped with only a warning.
        if options["provider"] not in probe_session(options, LEVELS["off"], 4).get_providers():
            raise OptionError(f"{options['provider']} does not load; its libraries may be missing")
        options["config"] = {"session.disable_cpu_ep_fallback": "1"} | config
        if hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info"):
            options["config"]["session.record_ep_graph_assignment_info"] = "1"
            options["needs_a_node"] = True
    if "disable" in given:
        known = passes({k: v for k, v in options.items() if k != "level"})
        names = given["disable"].split("+")
        for name in names:
            is_newer_rule = re.search("Fus(e|ion)|Eliminat|Rewrite", name) and is_in_library(name)
            if not is_newer_rule:
                check_choice("disable", name, [name for name in known if name not in LEVEL_BELOW])
        options["disable"] = names
    return options
