"""The cases of nodes.py: single ONNX nodes, at the sizes that real models have."""

from . import elementwise, layers, movement, others, quantised, reductions

CASES = [
    case
    for family in (elementwise, movement, reductions, layers, quantised, others)
    for case in family.cases()
]

# These are computed once, while the model is traced, or only name tensors.
NOTHING_TO_TIME = {
    *("Constant", "Shape", "Size"),
    *("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"),
    *("Optional", "OptionalGetElement", "OptionalHasElement"),
    *("SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert"),
    *("SequenceLength", "SequenceMap", "SplitToSequence", "ConcatFromSequence"),
    "ai.onnx.ml.ZipMap",
}
