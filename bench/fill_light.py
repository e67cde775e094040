"""Gives seeded random weights to the nine architectures that ship in the onnx package.

As shipped, each weight is a ConstantOfShape, so every class gets the same score and a wrong kernel
can still give the right output.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
ARCHITECTURES = sorted(path.stem.removeprefix("light_") for path in LIGHT.glob("*.onnx"))


def reader_of(graph: onnx.GraphProto, name: str) -> tuple[onnx.NodeProto, int]:
    """The first node that computes with a tensor, and the tensor's place among its operands."""
    node = next(node for node in graph.node if name in node.input)
    if node.op_type in ("Reshape", "Unsqueeze"):
        return reader_of(graph, node.output[0])
    return node, list(node.input).index(name)


def range_for(graph: onnx.GraphProto, name: str, shape: list[int]) -> tuple[float, float]:
    """Uniform weights in this range keep the size of the activations about as it is."""
    node, place = reader_of(graph, name)
    match node.op_type, place:
        case ("Conv" | "Gemm", 1):
            # He's variance, which a ReLU halves again. Each Gemm here has its weights transposed.
            terms = shape[-1] if node.op_type == "Gemm" else math.prod(shape[1:])
            is_depthwise = node.op_type == "Conv" and shape[1] == 1  # No ReLU follows those.
            limit = math.sqrt((3 if is_depthwise else 6) / terms)
            return -limit, limit
        case ("BatchNormalization", 1) if reader_of(graph, node.output[0])[0].op_type == "Sum":
            return 0.2, 0.6  # Each residual branch adds to the variance.
        case ("BatchNormalization", 1 | 4) | ("Mul", 1):
            return 0.7, 1.3
        case _:
            return -0.1, 0.1


def filled(architecture: str, seed: int) -> onnx.ModelProto:
    model = onnx.load(LIGHT / f"light_{architecture}.onnx")
    graph = model.graph
    known = {tensor.name: tensor for tensor in graph.initializer}
    # The few small weights that are real would not suit the random ones around them.
    shapes = {t.name: list(t.dims) for t in known.values() if t.data_type == onnx.TensorProto.FLOAT}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shapes[node.output[0]] = numpy_helper.to_array(known[node.input[0]]).tolist()
        graph.node.remove(node)
        # These files have IR version 3, in which each weight is also an input.
        graph.input.append(
            helper.make_tensor_value_info(
                node.output[0], onnx.TensorProto.FLOAT, shapes[node.output[0]]
            )
        )
    random = np.random.default_rng(seed)
    used = {name for node in graph.node for name in node.input}
    for name, shape in shapes.items():
        low, high = range_for(graph, name, shape) if name in used else (0.0, 0.0)
        weight = numpy_helper.from_array(
            random.random(shape, np.float32) * (high - low) + low, name
        )
        (known[name] if name in known else graph.initializer.add()).CopyFrom(weight)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(ARCHITECTURES)}")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "models")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(ARCHITECTURES):
        parser.error(f"there is no architecture {name}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or ARCHITECTURES:
        path = arguments.folder / f"light_{name}.onnx"
        partial = path.with_suffix(".partial")
        partial.write_bytes(filled(name, arguments.seed).SerializeToString())
        print(partial.replace(path))


if __name__ == "__main__":
    main()
