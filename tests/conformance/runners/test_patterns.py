"""The family `pattern`: an optimiser does rewrite its cases, and a wrong result does not pass."""

import json
import pickle
import subprocess

import onnx
import onnxruntime
import pytest

# Each pass of ONNX Runtime, a case, and an op that the pass brings in (+) or takes out (-).
REWRITES = """
AttentionFusion                  f32/bert_attention/base                  +Attention
BiasGeluFusion                   f32/bias_gelu/base                       +BiasGelu
BiasSkipLayerNormFusion          f32/bias_then_skip_layer_norm/base       -Add
CastElimination                  f32/same_shape/op=cast                   -Cast
ClipQuantRewrite                 u8/activation_then_quantise/relu6_full_range -Clip
CommonSubexpressionElimination   f32/near_twins/base                      -Softmax
ConstantFolding                  f32/inlined_branch/base                  -If
ConstantSharing                  f32/near_constants/base                  -Mul
ConvActivationFusion             f32/layer_called_again/base              +FusedConv
ConvAddActivationFusion          f32/conv_residual/w_is=input             +FusedConv
ConvAddFusion                    f32/conv_then_constant/base              -Add
ConvBNFusion                     f32/conv_batch_norm/conv=1d              -BatchNormalization
ConvMulFusion                    f32/conv_then_constant/scale_1d          -Mul
DivMulFusion                     f32/reciprocal_times/base                -Mul
DoubleQDQPairsRemover            u8/two_qdq_pairs/second=coarser          -QuantizeLinear
DynamicQuantizeMatMulFusion      f32/integer_matmul_to_float/base         +DynamicQuantizeMatMul
EliminateDropout                 f32/dropout/base                         -Dropout
EliminateIdentity                f32/same_shape/base                      -Identity
EliminateSlice                   f32/whole_slice/base                     -Slice
EmbedLayerNormFusion             f32/bert_attention/source=embeddings     +EmbedLayerNormalization
ExpandElimination                f32/expand_to_same/base                  -Expand
FastGeluFusion                   f32/tanh_gelu/base                       +FastGelu
FuseReluClip                     f32/relu_and_clip/base                   -Relu
GatherSliceToSplitFusion         f32/gathers_of_each_index/base           +Split
GatherToSliceFusion              f32/gather_of_range/limit=input          +Slice
GeluFusionL2                     f32/gelu/base                            +Gelu
GemmActivationFusion             f32/gemm_activation/base                 +FusedGemm
GemmSumFusion                    f32/gemm_then/base                       -Sum
GemmTransposeFusion              f32/transpose_gemm/base                  -Transpose
LabelEncoderFusion               f32/two_label_encoders/base              -LabelEncoder
LayerNormFusionL2                f32/layer_norm/opset=12                  +LayerNormalization
MatMulAddFusion                  f32/matmul_add/base                      +Gemm
MatMulIntegerToFloatFusion       f32/integer_matmul_to_float/source=given +MatMulIntegerToFloat
MatMulNBitsFusion                f32/n_bit_matmul_then/base               -Add
MatMulScaleFusion                f32/matmul_scale/base                    +FusedMatMul
MatMul_BatchNormalization_Fusion f32/matmul_batch_norm/base               +Gemm
MatmulTransposeFusion            f32/transpose_matmul/base                +FusedMatMul
NchwcTransformer                 f32/blocked_channels/base                +ReorderOutput
NhwcTransformer                  u8/qdq_conv/base                         +Transpose
NoopElimination                  f32/neutral_constant/base                -Add
NotWhereFusion                   f32/not_where/base                       -Not
Pad_Fusion                       f32/pad_conv/base                        -Pad
PreShapeNodeElimination          f32/shape_after/base                     -Cast
QDQFinalCleanupTransformer       u8/qdq_movement/op=identity              -QuantizeLinear
QDQPropagationTransformer        u8/qdq_matmul/bias=float                 +QGemm
QDQS8ToU8Transformer             i8/qdq_conv/source=floats                +QLinearConv
QDQSelectorActionTransformer     u8/qdq_binary/base                       +QLinearAdd
QuickGeluFusion                  f32/silu/base                            +QuickGelu
ReluQuantRewrite                 u8/activation_then_quantise/base         -Relu
ReshapeFusion                    f32/computed_reshape/base                -Concat
SimplifiedLayerNormFusion        f32/rms_norm/base                        -Pow
SkipLayerNormFusion              f32/skip_layer_norm/base                 +SkipLayerNormalization
SliceConcatToSpaceToDepthFusion  f32/space_to_depth_by_slices/base        +SpaceToDepth
TransposeOptimizer_CPUExecutionProvider f32/transpose_through/op=resize          -Transpose
WeightBiasQuantization           u8/qdq_conv/bias=float                   +QLinearConv
WhereDummyDq                     u8/qdq_binary/where_scalar               +QLinearWhere
"""

RECORDER = """
import pickle

def prepare(model, device="CPU"):
    with open("models", "ab") as file:
        pickle.dump(model.SerializeToString(), file)
    raise NotImplementedError
"""

# It takes only the first model, so that the search for a cause ends soon.
SLIGHTLY_WRONG = """
import onnx.reference

models = []

class Prepared:
    def __init__(self, model):
        self.evaluator = onnx.reference.ReferenceEvaluator(model)
        self.names = [port.name for port in model.graph.input]

    def run(self, inputs):
        return [y * 1.01 for y in self.evaluator.run(None, dict(zip(self.names, inputs)))]

def prepare(model, device="CPU"):
    models.append(model)
    if model != models[0]:
        raise NotImplementedError
    return Prepared(model)
"""


def results_of(runner, folder, *selection):
    (folder / "runner.py").write_text(runner)
    flags = "--backends", "./runner.py", "--threads", "1", "--json", "report.json"
    subprocess.run(["samewise", "conform", *selection, *flags], cwd=folder, capture_output=True)
    return json.loads((folder / "report.json").read_text())["results"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """What a runner gets, by the id of its case."""
    folder = tmp_path_factory.mktemp("patterns")
    results = results_of(RECORDER, folder, "--ops", "pattern")
    with open(folder / "models", "rb") as file:
        found = {result["case"]: pickle.load(file) for result in results}
        assert not file.read()
    return found


def optimised_ops(model, path, disabled):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model, options, disabled_optimizers=disabled)
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("row", REWRITES.strip().splitlines(), ids=lambda row: row.split()[0])
def test_a_pass_of_onnxruntime_rewrites_its_pattern(row, models, tmp_path):
    name, case, change = row.split()
    model, path = models[f"pattern/{case}"], tmp_path / "optimised.onnx"
    with_it, without = optimised_ops(model, path, []), optimised_ops(model, path, [name])
    gained = with_it.count(change[1:]) - without.count(change[1:])
    assert gained > 0 if change[0] == "+" else gained < 0, (with_it, without)


@pytest.mark.parametrize("name", ["bert_attention", "grouped_attention", "lstm_cell"])
def test_the_deepest_patterns_admit_no_error_of_a_hundredth(name, tmp_path):
    (result,) = results_of(SLIGHTLY_WRONG, tmp_path, "--case", f"pattern/f32/{name}/base")
    assert result["verdict"] == "drift"
