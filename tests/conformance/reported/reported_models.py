"""For each fault of reported_runner.py: a model that has its trigger among other nodes."""

from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto, helper, numpy_helper, parser


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@dataclass
class Example:
    text: str
    inputs: dict
    nodes: set  # At fault.
    weights: dict = field(default_factory=dict)
    opset: int = 17

    def model(self):
        imports = f'"": {self.opset}, "com.microsoft": 1, "ai.onnx.ml": 3'
        model = parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {self.text}")
        for node in model.graph.node:
            node.name = node.output[0]
        for name, weight in self.weights.items():
            is_array = isinstance(weight, np.ndarray)
            model.graph.initializer.append(
                numpy_helper.from_array(weight, name) if is_array else weight
            )
        return model


EXAMPLES = {
    "norm_over_last_axis": Example(
        """(float[1,8,8,8] x) => (float[1,8,8,8] y) <float two = {2}, float eps = {1e-6}> {
          h = Tanh(x)  mean = ReduceMean<axes = [1]>(h)  centred = Sub(h, mean)
          square = Pow(centred, two)  variance = ReduceMean<axes = [1]>(square)
          padded = Add(variance, eps)  spread = Sqrt(padded)  normal = Div(centred, spread)
          y = Relu(normal) }""",
        {"x": noise(1, 8, 8, 8)},
        {"mean", "centred", "square", "variance", "padded", "spread", "normal"},
    ),
    "default_attention_scale": Example(
        """(float[2,6,16] q, float[2,16,6] k, float[2,6,16] v) => (float[2,6,16] y)
          <float ten = {10}> { scores = MatMul(q, k)  scaled = Div(scores, ten)
          shares = Softmax(scaled)  mixed = MatMul(shares, v)  y = Add(mixed, q) }""",
        {"q": noise(2, 6, 16), "k": noise(2, 16, 6), "v": noise(2, 6, 16)[::-1].copy()},
        {"scores", "scaled", "shares", "mixed"},
    ),
    "relu_dropped": Example(
        """(float[2] x) => (float[2] y) <float half = {0.5}, int8 zero = {0}> {
          positive = Relu(x)  q = QuantizeLinear(positive, half, zero)
          y = DequantizeLinear(q, half, zero) }""",
        {"x": np.float32([-3, 1.1])},
        {"positive", "q"},
    ),
    "int4_unsigned": Example(
        """(float[3,2] x) => (float[3,2] y) <float half = {0.5}> {
          wide = DequantizeLinear(w, half)  y = Mul(x, wide) }""",
        {"x": noise(3, 2)},
        {"wide"},
        {"w": helper.make_tensor("w", TensorProto.INT4, [2], [-2, 7])},
        21,
    ),
    "large_blocks_give_zeros": Example(
        """(float[2,512] x) => (float[2,4] y) { h = Tanh(x)
          p = com.microsoft.MatMulNBits<K = 512, N = 4, bits = 4, block_size = 512>(h, w, scales)
          y = Sigmoid(p) }""",
        {"x": noise(2, 512)},
        {"p"},
        {
            "w": np.random.default_rng(0).integers(0, 256, (4, 1, 256), np.uint8),
            "scales": np.float32([0.01, 0.02, 0.03, 0.01]),
        },
    ),
    "mask_inverted": Example(
        """(float[1,2,4,8] x, bool[4,4] mask) => (float[1,2,4,8] y) { k = Tanh(x)  v = Neg(x)
          mixed = Attention(x, k, v, mask)  y = Add(mixed, x) }""",
        {"x": noise(1, 2, 4, 8), "mask": np.eye(4, dtype=bool) | np.eye(4, k=1, dtype=bool)},
        {"mixed"},
        opset=23,
    ),
    "squares_in_f16": Example(
        """(float16[2,16] x) => (float16[2,16] y) { n = RMSNormalization(x, gain)  y = Neg(n) }""",
        {
            "x": np.where(
                np.arange(32).reshape(2, 16) == 3, np.float16(2000), noise(2, 16, dtype="e")
            )
        },
        {"n"},
        {"gain": noise(16, dtype="e")},
        23,
    ),
    "state_kept": Example(
        """(float[3,2,4] x) => (float[3,1,2,5] y) { h = Tanh(x)
          states = GRU<hidden_size = 5>(h, w, r)  y = Neg(states) }""",
        {"x": noise(3, 2, 4)},
        {"states"},
        {"w": noise(1, 15, 4), "r": noise(1, 15, 5)},
    ),
    "backward_slice_early": Example(
        """(float[12] x) => (float[11] y) <int64[1] from = {11}, int64[1] to = {0},
          int64[1] axes = {0}, int64[1] by = {-1}> {
          h = Exp(x)  back = Slice(h, from, to, axes, by)  y = Sqrt(back) }""",
        {"x": noise(12)},
        {"back"},
    ),
    "missing_goes_false": Example(
        """(float[4,2] x) => (float[4,1] y) { h = Neg(x)
          leaf = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0],
            nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0], nodes_values = [0.5, 0.0, 0.0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0],
            nodes_falsenodeids = [2, 0, 0], nodes_missing_value_tracks_true = [1, 0, 0],
            target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0],
            target_weights = [1.0, 5.0]>(h)
          y = Sqrt(leaf) }""",
        {"x": np.float32([[0, 1], [0, "nan"], [2, -1], [1, "nan"]])},
        {"leaf"},
    ),
}
