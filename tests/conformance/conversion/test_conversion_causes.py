"""Each cause of a conversion, planted in a tiny model whose tensors are then renamed."""

import json
import subprocess
from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

RANDOM = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (scale * RANDOM.standard_normal(shape)).astype(np.float32)


X = normal(8, 32)
IMAGE = normal(1, 4, 8, 8)
W, V, B, G = normal(32, 32, scale=0.2), normal(32, 32, scale=0.2), normal(32), normal(32)
KERNEL, QKV = normal(4, 4, 3, 3, scale=0.2), normal(3, 32, 32, scale=0.3)
MEAN, SHIFT, VARIANCE = normal(4), normal(4), np.float32([1e-3, 0.5, 2e-3, 1])
CONSTANTS = {
    **{"w": W, "v": V, "b": B, "g": G, "kernel": KERNEL},
    **{"gain": np.ones(4, np.float32), "shift": SHIFT, "mean": MEAN, "variance": VARIANCE},
    **{"wq": QKV[0], "wk": QKV[1], "wv": QKV[2], "qkv": np.hstack(QKV)},
    **{"zeros": np.zeros(96, np.float32), "heads": np.int64([1, 8, 4, 8])},
    **{"merged": np.int64([1, 8, 32]), "root8": 8**0.5, "root2": 2**0.5},
    **{"one": 1.0, "half": 0.5, "two": 2.0, "eps": 1e-5, "last": np.int64([-1])},
}


def model(text, x, constants):
    """Each node is named after its result."""
    header = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
    text = text.replace(";", "\n").replace("ms.", "com.microsoft.")
    made = parser.parse_model(f"{header} g (float{list(x.shape)} x) => (float[] y) {{ {text} }}")
    read = {name for node in made.graph.node for name in node.input}
    for name, value in (CONSTANTS | constants).items():
        array = np.float32(value) if isinstance(value, float) else value
        if name in read:
            made.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    for node in made.graph.node:
        node.name = node.output[0]
    return made


def renamed(made):
    def other(name):
        return name if name in ("x", "y", "") else f"{name}'"

    for node in made.graph.node:
        node.input[:], node.output[:] = map(other, node.input), map(other, node.output)
    for weight in made.graph.initializer:
        weight.name = other(weight.name)
    return made


@dataclass
class Fault:
    original: str
    converted: str
    cause: str = ""
    node: str = ""
    words: str = ""
    constants: dict = field(default_factory=dict)  # The converted model's.
    x: np.ndarray = field(default_factory=lambda: X)
    shared: dict = field(default_factory=dict)

    def findings(self, folder):
        onnx.save(model(self.original, self.x, self.shared), folder / "a.onnx")
        converted = model(self.converted, self.x, self.shared | self.constants)
        onnx.save(renamed(converted), folder / "b.onnx")
        np.save(folder / "x.npy", self.x)
        command = "samewise diff a.onnx b.onnx --input x=x.npy --tolerance 1e-5 --threads 1"
        run = subprocess.run(
            [*command.split(), "--json", "r.json"], cwd=folder, capture_output=True, text=True
        )
        assert run.returncode == 1, run.stdout + run.stderr
        return json.loads((folder / "r.json").read_text())["findings"]


def edited(text, old, new, *rest, **more):
    assert old in text
    return Fault(text, text.replace(old, new), *rest, **more)


def int8(weight, axis=None, largest=None):
    largest = largest or np.abs(weight).max(axis=axis)
    scale = np.float32(largest / 127)
    return {"q": np.clip(np.round(weight / scale), -127, 127).astype(np.int8), "s": scale}


def grid(low, high, suffix=""):
    scale = np.float32((high - low) / 255)
    return {f"ys{suffix}": scale, f"yz{suffix}": np.uint8(round(-low / scale))}


def with_element(weight, index, value):
    changed = weight.copy()
    changed[index] = value
    return changed


def folded(epsilon):
    factor = 1 / np.sqrt(VARIANCE + np.float32(epsilon))
    return {"kernel": KERNEL * factor[:, None, None, None], "shift": SHIFT - MEAN * factor}


def four_bits(weight):
    scales = np.abs(weight.T).max(axis=1, keepdims=True) / 7
    codes = (np.round(weight.T / scales) + 8).astype(np.uint8)
    return {"q": (codes[:, ::2] | codes[:, 1::2] << 4)[:, None], "s": scales.ravel()}


LAYER = "m = MatMul(x, w); a = Add(m, b); r = Relu(a); y = MatMul(r, v)"
PRODUCT = "y = MatMul(x, w)"
CONV = "c = Conv<pads = [1, 1, 1, 1]>(x, kernel); y = Tanh(c)"
CONV_NORM = "c = Conv(x, kernel); y = BatchNormalization(c, gain, shift, mean, variance)"
FOLDED = "y = Conv(x, kernel, shift)"
NORM = """u = ReduceMean(x, last); d = Sub(x, u); p = Mul(d, d); s2 = ReduceMean(p, last)
    e = Add(s2, eps); r = Sqrt(e); n = Div(d, r); k = Mul(n, g); y = Add(k, b)"""
GELU = "d = Div(x, root2); e = Erf(d); a = Add(e, one); m = Mul(x, a); y = Mul(m, half)"
TANH_GELU = """p = Pow(x, three); q = Mul(p, c1); s = Add(x, q); u = Mul(s, c2); t = Tanh(u)
    a = Add(t, one); m = Mul(x, a); y = Mul(m, half)"""
TANH_CONSTANTS = {"three": 3.0, "c1": 0.044715, "c2": 0.7978845608}
RESIDUAL = "m = MatMul(x, w); t = Tanh(m); n = MatMul(t, v); a = Add(n, x); y = Softmax(a)"
ATTENTION = """q0 = MatMul(x, wq); k0 = MatMul(x, wk); v0 = MatMul(x, wv)
    q1 = Reshape(q0, heads); k1 = Reshape(k0, heads); v1 = Reshape(v0, heads)
    q2 = Transpose<perm = [0, 2, 1, 3]>(q1); k2 = Transpose<perm = [0, 2, 3, 1]>(k1)
    v2 = Transpose<perm = [0, 2, 1, 3]>(v1); l = MatMul(q2, k2); d = Div(l, root8); p = Softmax(d)
    o = MatMul(p, v2); t = Transpose<perm = [0, 2, 1, 3]>(o); y = Reshape(t, merged)"""
FUSED = "y = ms.Attention<num_heads = 4>(x, qkv, zeros)"
WEIGHT_ONLY = "d = DequantizeLinear<axis = 1>(q, s); y = MatMul(x, d)"
DYNAMIC = """c, cs, cz = DynamicQuantizeLinear(x); i = MatMulInteger(c, q, cz)
    f = Cast<to = 1>(i); k = Mul(cs, s); y = Mul(f, k)"""
RELU = "m = MatMul(x, w); y = Relu(m)"
QDQ = """d = DequantizeLinear(q, s); m = MatMul(x, d); c = QuantizeLinear(m, ys, yz)
    y = DequantizeLinear(c, ys, yz)"""
QOPERATOR = """c = QuantizeLinear(x, ysx, yzx)
    o = QLinearConv<pads = [1, 1, 1, 1]>(c, ysx, yzx, q, s, z, ys, yz)
    f = DequantizeLinear(o, ys, yz); y = Tanh(f)"""
QCONV = int8(KERNEL) | grid(-4, 4, "x") | grid(-4, 4) | {"z": np.int8(0)}
NBITS = "y = ms.MatMulNBits<K = 32, N = 32, bits = 4, block_size = 32>(x, q, s)"
RMS = "p = Mul(x, x); m = ReduceMean(p, last); e = Add(m, eps); r = Sqrt(e); y = Div(x, r)"
RMS16 = """h = Cast<to = 10>(x); p = Mul(h, h); m = ReduceMean(p, last); e = Add(m, eps)
    r = Sqrt(e); o = Div(h, r); y = Cast<to = 1>(o)"""
SIBLINGS = "m = MatMul(x, w); n = MatMul(x, v); a = Add(m, b); t = Tanh(n); y = Mul(a, t)"
SCALE = "y = Mul(x, k)"
SCALE16 = "h = Cast<to = 10>(x); m = Mul(h, k); y = Cast<to = 1>(m)"
SUM = "n = Neg(x); y = Sum(x, x, n)"
SUM16 = SCALE16.replace("m = Mul(h, k)", "n = Neg(h); m = Sum(h, h, n)")
LOG = "a = Abs(x); e = Add(a, eps); y = Log(e)"
LOG16 = "h = Cast<to = 10>(x); a = Abs(h); e = Add(a, eps); l = Log(e); y = Cast<to = 1>(l)"
EPS16 = {"eps": np.float16(1e-5)}
HALF_PRODUCT = "h = Cast<to = 10>(x); m = MatMul(h, w); y = Cast<to = 1>(m)"
LARGE = normal(32, 512, scale=0.2)
OUTLIER = with_element(W, (3, 5), 40)

FAULTS = {
    "overflow": Fault(RMS, RMS16, "overflow", "p", "f16 ends at 65504", EPS16, x=300 * X),
    "underflow": Fault(
        RMS, RMS16, "underflow", "m", "f16", {"eps": np.float16(0)}, x=X / 8000, shared={"eps": 0.0}
    ),
    "clamped tiny constant": Fault(
        SCALE,
        SCALE16,
        "underflow",
        "m",
        "the original has 1e-09",
        {"k": np.float16(1e-7)},
        x=1e4 * X,
        shared={"k": 1e-9},
    ),
    "clamped large constant": Fault(
        SCALE,
        SCALE16,
        "overflow",
        "m",
        "it is 10000",
        {"k": np.float16(1e4)},
        x=X / 1e3,
        shared={"k": 1e6},
    ),
    "overflow inside": Fault(SUM, SUM16, "overflow", "m", "inside", x=15000 * X),
    "added outlier": Fault(
        PRODUCT,
        WEIGHT_ONLY,
        "coarse-step",
        "y",
        "set the scale",
        int8(with_element(LARGE, (3, 5), 40)),
        shared={"w": LARGE},
    ),
    "few integers": Fault(
        PRODUCT,
        WEIGHT_ONLY,
        "coarse-step",
        "y",
        "levels",
        int8(W) | {"q": int8(W)["q"] // 16 * 16 + 8},
    ),
    "zero point for Relu": Fault(
        RELU.replace("(x", "(p").replace("m =", "p = Relu(x); m ="),
        "a = QuantizeLinear(x, ysx, yzx); p = DequantizeLinear(a, ysx, yzx);"
        + QDQ.replace("(x", "(p"),
        "changed-operand",
        "c",
        "zero point",
        int8(W) | grid(-1, 3) | grid(0, 4, "x"),
    ),
    "siblings' weights": Fault(
        SIBLINGS, SIBLINGS, "changed-weight", "n", "swapped", {"w": V, "v": W}
    ),
    "layout": Fault(
        "y = Relu(x)",
        "t = Transpose<perm = [0, 2, 3, 1]>(x); y = Elu(t)",
        "changed-op",
        "y",
        "computes Elu",
        x=IMAGE,
    ),
    "clamped epsilon": Fault(
        LOG,
        LOG16,
        "underflow",
        "e",
        "has 1e-12",
        {"eps": np.float16(1e-7)},
        x=with_element(X, 0, 0),
        shared={"eps": 1e-12},
    ),
    "swapped readers": Fault(
        SIBLINGS,
        SIBLINGS.replace("Add(m", "Add(n").replace("Tanh(n", "Tanh(m"),
        "changed-operand",
        "t",
        "wrong operand",
    ),
    "divisor of one": Fault(
        ATTENTION, ATTENTION, "changed-operand", "d", "is 1,", {"root8": 1.0}, x=X[None]
    ),
    "rounding": Fault(
        PRODUCT, HALF_PRODUCT, "narrow-rounding", "m", "f16", {"w": W.astype(np.float16)}
    ),
    "weight in f16": Fault(
        PRODUCT,
        HALF_PRODUCT,
        "changed-weight",
        "m",
        "1.02 times",
        {"w": (1.02 * W).astype(np.float16)},
    ),
    "absorbed Relu": Fault(
        RELU, QDQ, "quantisation-noise", "m", "has to lose", int8(W) | grid(0, 4)
    ),
    "clipped range": Fault(RELU, QDQ, "clipped-range", "c", "[0, 1]", int8(W) | grid(0, 1)),
    "wide range": Fault(RELU, QDQ, "coarse-step", "c", "covers [0, 100]", int8(W) | grid(0, 100)),
    "Relu not absorbed": Fault(RELU, QDQ, "dropped-node", "m", "(Relu)", int8(W) | grid(-4, 4)),
    "scales disagree": Fault(
        RELU,
        QDQ.replace("(c, ys,", "(c, ys2,"),
        "changed-operand",
        "y",
        "wrong scale",
        int8(W) | grid(0, 4) | grid(0, 6, "2"),
    ),
    "added Clip": edited(
        LAYER, "r = Relu(a)", "t = Relu(a); r = Min(t, one)", "clipped-range", "r", "[-inf, 1]"
    ),
    "dynamic": Fault(PRODUCT, DYNAMIC, "quantisation-noise", "i", "has to lose", int8(W)),
    "weight outlier": Fault(
        PRODUCT,
        DYNAMIC,
        "coarse-step",
        "i",
        "for each channel would make",
        int8(OUTLIER),
        shared={"w": OUTLIER},
    ),
    "activation outlier": Fault(
        PRODUCT, DYNAMIC, "coarse-step", "c", "reach 200", int8(W), x=with_element(X, (0, 0), 200)
    ),
    "lost zero point": Fault(
        PRODUCT, DYNAMIC.replace(", cz)", ")"), "changed-operand", "i", "zero point", int8(W)
    ),
    "weight's scale": Fault(
        PRODUCT, DYNAMIC, "changed-operand", "i", "1.5 times", int8(W) | {"s": 1.5 * int8(W)["s"]}
    ),
    "clipped weight": Fault(
        PRODUCT, WEIGHT_ONLY, "clipped-range", "y", "[-0.2, 0.2]", int8(W, largest=0.2)
    ),
    "axis of scales": Fault(
        PRODUCT,
        WEIGHT_ONLY.replace("= 1>", "= 0>"),
        "changed-attribute",
        "d",
        "`axis` is 0",
        int8(W, axis=0),
    ),
    "quantised transpose": Fault(
        PRODUCT, WEIGHT_ONLY, "changed-weight", "y", "transposed", int8(W.T)
    ),
    "four bits": Fault(PRODUCT, NBITS, "quantisation-noise", "y", "weights", four_bits(W)),
    "four flipped bits": Fault(
        PRODUCT, NBITS, "changed-weight", "y", "flipped", four_bits(W[::-1])
    ),
    "quantised pads": Fault(
        CONV,
        QOPERATOR.replace("1, 1, 1, 1", "2, 2, 0, 0"),
        "changed-attribute",
        "o",
        "[2, 2, 0, 0]",
        QCONV,
        x=IMAGE,
    ),
    "axis": edited(
        RESIDUAL,
        "Softmax",
        "Softmax<axis = 0>",
        "changed-attribute",
        "y",
        "`axis` is 0, where the original has -1",
    ),
    "fused epsilon": Fault(
        NORM,
        "y = LayerNormalization<epsilon = 0.1>(x, g, b)",
        "changed-attribute",
        "y",
        "the original has 1e-05",
    ),
    "approximate": Fault(
        GELU, 'y = Gelu<approximate = "tanh">(x)', "changed-attribute", "y", '"none"'
    ),
    "heads": Fault(
        ATTENTION,
        FUSED.replace("= 4", "= 2"),
        "changed-attribute",
        "y",
        "the original has 4",
        x=X[None],
    ),
    "fused scale": Fault(
        ATTENTION,
        FUSED.replace("= 4", "= 4, scale = 1.0"),
        "changed-attribute",
        "y",
        "0.35",
        x=X[None],
    ),
    "fused weights": Fault(
        ATTENTION,
        FUSED,
        "changed-weight",
        "y",
        "another order",
        {"qkv": np.hstack(QKV[[1, 0, 2]])},
        x=X[None],
    ),
    "divisor": Fault(
        ATTENTION, ATTENTION, "changed-operand", "d", "is 8", {"root8": 8.0}, x=X[None]
    ),
    "written-out epsilon": Fault(
        "y = LayerNormalization(x, g, b)", NORM, "changed-operand", "e", "1e-05", {"eps": 0.1}
    ),
    "swapped": edited(NORM, "Sub(x, u)", "Sub(u, x)", "changed-operand", "d", "swaps"),
    "wrong residual": edited(RESIDUAL, "Add(n, x)", "Add(n, t)", "changed-operand", "a", '"x"'),
    "missing bias": Fault(
        "m = MatMul(x, w); y = Add(m, b)",
        "y = Gemm(x, w)",
        "changed-operand",
        "y",
        "leaves out the operand `C`",
    ),
    "zeroed rows": Fault(
        LAYER,
        LAYER,
        "changed-weight",
        "m",
        "at 3 along axis 0, where it is zero",
        {"w": with_element(W, 3, 0)},
    ),
    "one element": Fault(
        LAYER, LAYER, "changed-weight", "m", "in 1 of its 1024", {"w": with_element(W, (3, 4), 2)}
    ),
    "zeroed bias": Fault(LAYER, LAYER, "changed-weight", "a", "all zeros", {"b": 0 * B}),
    "coarse weight": Fault(
        LAYER, LAYER, "changed-weight", "m", "rounded", {"w": np.round(W * 10) / 10}
    ),
    "another's weight": Fault(LAYER, LAYER, "changed-weight", "m", '"v"', {"w": V}),
    "flipped kernel": Fault(
        CONV,
        CONV,
        "changed-weight",
        "c",
        "axes [2, 3]",
        {"kernel": KERNEL[..., ::-1, ::-1]},
        x=IMAGE,
    ),
    "lost epsilon": Fault(
        CONV_NORM, FOLDED, "changed-weight", "y", "`epsilon` of 0", folded(0), x=IMAGE
    ),
    "folded bias": Fault(
        CONV_NORM,
        FOLDED,
        "changed-weight",
        "y",
        "without its `input_mean`",
        folded(1e-5) | {"shift": SHIFT},
        x=IMAGE,
    ),
    "dropped Relu": edited(
        LAYER, "r = Relu(a); y = MatMul(r", "y = MatMul(a", "dropped-node", "y", '"r" (Relu)'
    ),
    "dropped bias": edited(
        LAYER, "a = Add(m, b); r = Relu(a)", "r = Relu(m)", "dropped-node", "r", '"a" (Add)'
    ),
    "dropped residual": edited(
        RESIDUAL,
        "a = Add(n, x); y = Softmax(a)",
        "y = Softmax(n)",
        "dropped-node",
        "y",
        '"a" (Add)',
    ),
    "added node": edited(
        LAYER, "r = Relu(a)", "t = Relu(a); r = Mul(t, two)", "added-node", "r", "(Mul)"
    ),
    "Relu for Gelu": Fault(GELU, "y = Relu(x)", "changed-op", "y", "the exact Gelu"),
    "pool": edited(
        "y = MaxPool<kernel_shape = [2, 2]>(x)",
        "Max",
        "Average",
        "changed-op",
        "y",
        "has MaxPool",
        x=IMAGE,
    ),
    "computed constant": edited(
        "t = Trilu<upper = 0>(w); y = MatMul(x, t)",
        "= 0",
        "= 1",
        "changed-attribute",
        "t",
        "`upper` is 1",
    ),
    "written-out tanh Gelu": Fault(GELU, TANH_GELU, "changed-op", "t", "tanh form", TANH_CONSTANTS),
    "constant in a formula": Fault(
        "y = Gelu(x)", GELU, "changed-operand", "d", "is 2", {"root2": 2.0}
    ),
    "dropped step": Fault(
        "y = LayerNormalization(x, g, b)",
        NORM.replace("r = Sqrt(e); n = Div(d, r)", "n = Div(d, e)"),
        "dropped-node",
        "n",
        "a Sqrt",
    ),
    "dropped last step": Fault(
        "y = Gelu(x)",
        GELU.replace("m = Mul(x, a); y = Mul(m, half)", "y = Mul(x, a)"),
        "dropped-node",
        "d",
        "a Mul",
    ),
    "folded Pad": Fault(
        "p = Pad(x, pads); y = Conv(p, kernel)",
        "y = Conv<pads = [2, 2, 0, 0]>(x, kernel)",
        "changed-attribute",
        "y",
        "has [1, 1, 1, 1]",
        x=IMAGE,
        shared={"pads": np.int64([0, 0, 1, 1] * 2)},
    ),
    "sibling's weight": edited(
        ATTENTION, "(x, wk)", "(x, wq)", "changed-operand", "k0", '"wk"', x=X[None]
    ),
    "bias added twice": edited(
        LAYER, "r = Relu(a)", "t = Add(a, b); r = Relu(t)", "added-node", "t", "(Add)"
    ),
    "keys for values": edited(
        ATTENTION,
        "(k0, heads); v1 = Reshape(v0",
        "(v0, heads); v1 = Reshape(k0",
        "changed-operand",
        "k2",
        "wrong operand",
        x=X[None],
    ),
    "two faults": Fault(
        "y = Gemm(x, w, b)",
        "y = Gemm<alpha = 2.0>(x, w, b)",
        "unknown",
        "y",
        "no single change",
        {"b": G},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_first_finding_names_the_cause(name, tmp_path):
    fault = FAULTS[name]
    first = fault.findings(tmp_path)[0]
    cause = first["cause"]
    assert (cause["id"], first["nodes"][0]) == (fault.cause, fault.node), cause["text"]
    assert fault.words in cause["text"]


def test_a_fault_with_two_readers_is_one_finding(tmp_path):
    text = "m = MatMul(x, w); a = Add(m, b); t = Tanh(a); n = MatMul(a, v); y = Mul(t, n)"
    fault = edited(text, "a = Add(m, b); t = Tanh(a); n = MatMul(a", "t = Tanh(m); n = MatMul(m")
    assert [finding["cause"]["id"] for finding in fault.findings(tmp_path)] == ["dropped-node"]


def test_a_report_has_only_the_first_digit_of_a_constant(tmp_path):
    Fault(SCALE, SCALE, constants={"k": 7.3125}, shared={"k": 1.6875}).findings(tmp_path)
    report = (tmp_path / "r.json").read_text()
    assert ("about 7" in report, "7.31" in report, "1.68" in report) == (True, False, False)
