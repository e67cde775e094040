"""Runs single ONNX nodes on Samewise's CPU backends, and compares them with other runtimes."""

import zlib

import numpy as np
import onnxruntime
import pytest
import samewise
from onnx import ValueInfoProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from samewise import onnx_backend

FOUND = {backend.name for backend in samewise.backends()}
CHAINS = [chain for chain in (["reference"], ["onednn", "reference"]) if chain[0] in FOUND]


class Node:
    """A model of one node. An operand that is None is left out, and a list is a constant.

    An attribute that is called as one of the options takes a trailing underscore.
    """

    def __init__(self, op, *operands, outputs=1, opset=22, **attributes):
        domain, _, op_type = op.rpartition(".")
        self.label = f"{op} {attributes} in opset {opset}"
        self.feed, weights, names = {}, [], []
        for i, operand in enumerate(operands):
            names.append("" if operand is None else f"x{i}")
            if isinstance(operand, list):
                array = np.array(operand)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                weights.append(numpy_helper.from_array(array, names[i]))
            elif operand is not None:
                self.feed[names[i]] = np.asarray(operand)
        wanted = range(outputs) if isinstance(outputs, int) else outputs
        results = [f"y{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        attributes = {name.removesuffix("_"): value for name, value in attributes.items()}
        node = helper.make_node(op_type, names, results, domain=domain, **attributes)
        ends = [ValueInfoProto(name=name) for name in results if name]
        self.model = helper.make_model(
            helper.make_graph([node], op_type, ports, ends, weights),
            opset_imports=[helper.make_opsetid(*o) for o in {domain: 1, "": opset}.items()],
            ir_version=10,
        )

    def run(self, chain=("reference",)):
        return list(onnx_backend.run_model(self.model, self.feed, backends=chain, threads=1))

    def gives(self, *expected, tolerance=2e-5):
        """The tolerance is a count of steps for integers, and relative to the largest float."""
        for chain in CHAINS:
            for ours, theirs in zip(self.run(chain), map(np.asarray, expected), strict=True):
                place = f"{self.label}, on {chain[0]}"
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), place
                if ours.dtype.kind in "biu" and tolerance < 1:
                    np.testing.assert_array_equal(ours, theirs, place)
                    continue
                largest = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
                slack = tolerance if ours.dtype.kind in "iu" else tolerance * largest
                np.testing.assert_allclose(
                    ours.astype(float), theirs.astype(float), 0, slack, err_msg=place
                )

    def runtime_outputs(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        return session.run(None, self.feed)

    def matches_runtime(self, **options):
        self.gives(*self.runtime_outputs(), **options)

    def matches_reference(self, **options):
        self.gives(*ReferenceEvaluator(self.model).run(None, self.feed), **options)

    def is_refused(self, message):
        with pytest.raises(samewise.errors.Error, match=message):
            self.run()


class Draw:
    """Seeded arrays."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *shape, dtype=np.float32):
        return self.rng.standard_normal(shape).astype(dtype)

    def ints(self, low, high, *shape, dtype=np.int64):
        return np.asarray(self.rng.integers(low, high, shape), dtype)

    def scales(self, *shape):
        return np.asarray(self.rng.uniform(0.01, 0.05, shape), np.float32)

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]


@pytest.fixture
def node():
    return Node


@pytest.fixture
def draw(request):
    return Draw(zlib.crc32(request.node.name.encode()))
