"""`samewise diff` on small models with planted faults."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

RUNNER = str(Path(__file__).with_name("faulty_runner.py"))


def node(op, inputs, name, **attributes):
    return helper.make_node(op, inputs, [name], name=name, **attributes)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.fixture
def diff(tmp_path):
    def run(nodes, x, backend, weights=None, outputs=None, fault="", flags=(), external=False):
        graph = helper.make_graph(
            nodes,
            "the user's file",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
            [helper.make_empty_tensor_value_info(name) for name in outputs or [nodes[-1].name]],
            [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        model = onnx.shape_inference.infer_shapes(model)
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external, size_threshold=64)
        np.save(tmp_path / "x.npy", x)
        command = ["samewise", "diff", "m.onnx", "--input", "x=x.npy", "--json", "report.json"]
        done = subprocess.run(
            [*command, "--backends", backend, *flags],
            cwd=tmp_path,
            env=os.environ | {"FAULT": fault},
            capture_output=True,
            text=True,
        )
        assert (tmp_path / "report.json").exists(), done.stderr
        return done, json.loads((tmp_path / "report.json").read_text())

    return run


def blamed(report):
    """The nodes of each result that failed, without the whole model."""
    failing = ("drift", "error", "crash", "hang")
    return [r["nodes"] for r in report["results"] if r["verdict"] in failing and r["nodes"]]


def whole(report):
    return next(r for r in report["results"] if r["nodes"] == [])


def residual_network():
    nodes = [
        node("Conv", ["x", "w1"], "wide1", pads=[1, 1, 1, 1]),
        node("Relu", ["wide1"], "act1"),
        node("Conv", ["act1", "w2", "b"], "point"),
        node("Sigmoid", ["x"], "side"),
        node("Add", ["point", "x"], "skip"),
        node("Neg", ["side"], "other"),
        node("Relu", ["skip"], "act2"),
        node("Conv", ["act2", "w3"], "wide2", pads=[1, 1, 1, 1]),
        node("Mul", ["wide2", "other"], "gate"),
    ]
    weights = {"w1": noise(4, 4, 3, 3), "w2": noise(4, 4, 1, 1), "w3": noise(4, 4, 3, 3)}
    return {"nodes": nodes, "x": noise(1, 4, 8, 8), "weights": weights | {"b": noise(4)}}


def test_right_backends_are_cleared_also_with_external_weights(diff):
    done, report = diff(**residual_network(), backend=f"onednn,{RUNNER}", external=True)
    assert done.returncode == 0
    assert blamed(report) == []
    assert report["amplified_at"] is None
    assert len(report["results"]) == 2 * (9 + 1)
    assert {r["op"] for r in report["results"] if r["nodes"] == ["point"]} == {"conv"}


def test_a_fault_is_laid_on_its_own_nodes_and_not_on_those_after_them(diff):
    done, report = diff(**residual_network(), backend=RUNNER, fault="flip-3x3")
    assert done.returncode == 1
    assert sorted(blamed(report)) == [["wide1"], ["wide2"]]
    assert report["findings"][0]["cause"]["id"] == "kernel-flipped"
    assert sorted(report["findings"][0]["nodes"]) == ["wide1", "wide2"]
    assert whole(report)["verdict"] == "drift"


@pytest.mark.parametrize(("fault", "verdict"), [("fused-relu", "drift"), ("fused-crash", "crash")])
def test_a_fault_of_two_fused_nodes_is_laid_on_that_pair(diff, fault, verdict):
    done, report = diff(**residual_network(), backend=RUNNER, fault=fault)
    assert done.returncode == 1
    assert blamed(report) == [["skip", "act2"]]
    failures = [f for f in report["findings"] if f["verdict"] != "open"]
    assert [(f["verdict"], f["op"]) for f in failures] == [(verdict, None)]
    assert report["amplified_at"] is None


@pytest.mark.parametrize(("mean", "width"), [(4096, 2), (4096, 64), (10000, 64), (1000, 768)])
def test_a_right_layer_norm_that_is_fused_into_a_wrong_one_is_found(diff, mean, width):
    nodes = [
        node("ReduceMean", ["x", "axes"], "mean"),
        node("Sub", ["x", "mean"], "centred"),
        node("Pow", ["centred", "two"], "square"),
        node("ReduceMean", ["square", "axes"], "variance"),
        node("Add", ["variance", "epsilon"], "padded"),
        node("Sqrt", ["padded"], "spread"),
        node("Div", ["centred", "spread"], "standard"),
        node("Mul", ["standard", "scale"], "scaled"),
        node("Add", ["scaled", "bias"], "shifted"),
        node("Neg", ["shifted"], "after"),
    ]
    weights = {"axes": np.array([-1]), "two": np.array(2, "f"), "epsilon": np.array(1e-5, "f")}
    weights |= {"scale": 1 + noise(width) / 8, "bias": noise(width)}
    done, report = diff(nodes, mean + noise(4, width), RUNNER, weights, fault="one-pass")
    assert done.returncode == 1
    assert blamed(report) == [[n.name for n in nodes[:-1]]]


@pytest.mark.parametrize("last", ["Round", "ArgMax"])
def test_a_model_that_amplifies_rounding_blames_no_backend(diff, last):
    # Every column holds the same terms in another order, and each row's sum is almost a tie.
    terms = noise(256)
    w = np.stack([np.random.default_rng(i).permutation(terms) for i in range(64)], axis=1)
    # With one row, a backend's order of summing may pick as the reference does by luck.
    x = np.tile((np.arange(32)[:, None] + 0.5) / terms.astype("d").sum(), 256).astype("f")
    w[0, :] += np.arange(64, dtype="f") % 2 * np.float32(1e-7)
    attributes = {"axis": 1} if last == "ArgMax" else {}
    nodes = [node("MatMul", ["x", "w"], "sums"), node(last, ["sums"], "pick", **attributes)]
    done, report = diff(nodes, x, "onednn", {"w": w})
    assert (done.returncode, report["comparisons"][0]["fault"]["id"]) == (1, "model")
    assert report["amplified_at"] == "pick"
    assert report["findings"] == []
    assert "amplifies allowed rounding" in done.stdout


def test_a_scale_that_a_sum_absorbs_may_overflow_its_terms(diff):
    nodes = [node("MatMul", ["x", "w"], "sums"), node("Mul", ["sums", "scale"], "scaled")]
    weights = {"w": np.array([[1, 2], [1, 2]], "f"), "scale": np.array(1e20, "f")}
    _, report = diff(nodes, np.array([[1e20, -1e20]], "f"), "onednn", weights)
    assert blamed(report) == []
    assert whole(report)["verdict"] != "drift"


def test_the_finding_that_changes_the_answer_comes_first(diff):
    nodes = [
        node("Gelu", ["x"], "smooth"),
        node("Floor", ["x"], "steps"),
        node("Mul", ["steps", "signs"], "signed"),
        node("Add", ["smooth", "signed"], "scores"),
    ]
    x = np.array([[-2.75, 0.5, 1.0]], "f")
    weights = {"signs": np.array([1, 5, 1], "f")}
    _, report = diff(nodes, x, RUNNER, weights, fault="gelu-and-floor", flags=["--strict"])
    first, second = report["findings"]
    assert (first["nodes"], second["nodes"]) == (["steps"], ["smooth"])
    assert first["changes_answer"]
    assert not second["changes_answer"]
    assert first["effect"] > 1000 * second["effect"] > 0


@pytest.mark.parametrize(("fault", "verdict"), [("file-wrong", "drift"), ("file-crash", "crash")])
def test_a_small_finding_does_not_excuse_a_fault_of_the_whole_file(diff, fault, verdict):
    nodes = [node("Sigmoid", ["x"], "squashed"), node("Neg", ["squashed"], "y")]
    done, report = diff(nodes, noise(4, 64) - 8, RUNNER, fault=fault)
    assert done.returncode == 1
    assert [(f["verdict"], f["nodes"]) for f in report["findings"]] == [
        (verdict, []),
        ("open", ["squashed"]),
    ]


def test_the_first_node_that_makes_a_nan_is_named(diff):
    nodes = [
        node("Max", ["x", "bound"], "masked"),
        node("Neg", ["x"], "minus"),
        node("Sqrt", ["minus"], "root"),
        node("Abs", ["root"], "y"),
    ]
    bound = {"bound": np.array([np.inf, 0], "f")}
    done, report = diff(nodes, np.array([1, -4], "f"), "onednn", bound, ["masked", "y"])
    assert done.returncode == 0
    assert report["first_non_finite"] == "root"


def test_a_partial_plugin_is_judged_on_its_nodes_and_its_repro_runs(diff, tmp_path):
    nodes = [node("Abs", ["x"], "size"), node("Round", ["size"], "<b>whole</b>")]
    x = np.array([7.25, -2.5, 9.75], "f")
    done, report = diff(nodes, x, "legacy", flags=["--repro", "my repros", "--html", "r.html"])
    assert done.returncode == 1
    assert blamed(report) == [["<b>whole</b>"]]
    assert whole(report)["verdict"] == "drift"
    assert "<b>whole" not in (tmp_path / "r.html").read_text()
    (finding,) = report["findings"]
    assert finding["cause"]["id"] == "ties-away-from-zero"
    (small,) = np.load(tmp_path / Path(finding["repro_file"]).with_name("inputs.npz")).values()
    assert small.size == 1
    assert subprocess.run(shlex.split(finding["repro"]), cwd=tmp_path).returncode == 1


def through_strings():
    """Makes text of numbers and reads it back, which only a runner can do."""
    return [
        node("Floor", ["x"], "before"),
        node("Cast", ["before"], "text", to=TensorProto.STRING),
        node("StringConcat", ["text", "digit"], "longer"),
        node("Cast", ["longer"], "number", to=TensorProto.FLOAT),
        node("Div", ["number", "ten"], "tenth"),
        node("Round", ["tenth"], "after"),
    ]


STRING_WEIGHTS = {"digit": np.array("5", object), "ten": np.array(10, "f")}


def test_a_node_that_cannot_be_imported_is_not_judged_and_the_rest_is(diff, tmp_path):
    flags = ["--junit", "r.xml", "--html", "r.html"]
    x = np.array([2.5, 3.5], "f")
    done, report = diff(through_strings(), x, f"legacy,{RUNNER}", STRING_WEIGHTS, flags=flags)
    assert done.returncode == 1
    # 2.5 is only a tie if the runner's "25" reached the later nodes.
    assert blamed(report) == [["after"]]
    unjudged = [r for r in report["results"] if r.get("cause", {}).get("id") == "not-judged"]
    unjudged = [r for r in unjudged if r["nodes"]]
    assert [r["nodes"] for r in unjudged] == 2 * [["text"], ["longer"], ["number"]]
    assert {r["verdict"] for r in unjudged} == {"declined"}
    for text in (done.stdout, (tmp_path / "r.html").read_text()):
        assert "3 not judged" in text
    assert "StringConcat is not judged" in (tmp_path / "r.xml").read_text()


def test_a_baseline_does_not_pass_a_run_with_nodes_that_were_not_judged(diff, tmp_path):
    nodes = [*through_strings(), node("Floor", ["x"], "low"), node("Add", ["after", "low"], "sum")]
    job = nodes, np.array([2.5, 3.5], "f"), RUNNER, STRING_WEIGHTS
    first, report = diff(*job, fault="gelu-and-floor")
    assert first.returncode == 1
    (tmp_path / "known.json").write_text(json.dumps(report))
    again, _ = diff(*job, fault="gelu-and-floor", flags=["--baseline", "known.json"])
    assert again.returncode == 2


def test_a_node_that_cannot_be_imported_needs_a_runner(diff):
    with pytest.raises(AssertionError, match=r"(?s)op StringConcat.*With a runner"):
        diff(through_strings(), noise(2), "onednn", STRING_WEIGHTS)


def test_a_fault_inside_a_branch_is_laid_on_its_own_node(diff):
    def branch(*nodes):
        result = helper.make_tensor_value_info(nodes[-1].name, TensorProto.FLOAT, None)
        return helper.make_graph(nodes, "branch", [], [result])

    taken = branch(node("Floor", ["x"], "steps"), node("Neg", ["steps"], "minus"))
    nodes = [
        node("ReduceMax", ["x"], "most", keepdims=0),
        node("Cast", ["most"], "any", to=TensorProto.BOOL),
        node("If", ["any"], "y", then_branch=taken, else_branch=branch(node("Abs", ["x"], "size"))),
    ]
    _, report = diff(nodes, noise(4), RUNNER, fault="gelu-and-floor")
    assert blamed(report) == [["steps"]]


def test_a_fault_before_a_shape_that_depends_on_data_is_found(diff):
    nodes = [node("Floor", ["x"], "steps"), node("NonZero", ["steps"], "at")]
    _, report = diff(nodes, np.array([0.5, 1.5], "f"), RUNNER, fault="gelu-and-floor")
    assert blamed(report) == [["steps"]]
    assert report["findings"][0]["changes_answer"]


def test_a_runner_is_judged_on_what_it_selects(diff):
    nodes = [node("Abs", ["x"], "size"), node("Unique", ["size"], "kinds", sorted=1)]
    _, report = diff(nodes, np.array([3, -1, 1], "f"), RUNNER, fault="unsorted")
    assert blamed(report) == [["kinds"]]


def test_a_runner_is_not_blamed_for_its_random_numbers(diff):
    nodes = [node("RandomNormalLike", ["x"], "noise"), node("Add", ["x", "noise"], "y")]
    done, report = diff(nodes, noise(8), "onnxruntime")
    assert done.returncode == 2
    assert whole(report)["cause"]["id"] == "not-judged"


def test_a_repro_has_made_up_weights_if_those_show_the_fault(diff, tmp_path):
    w = noise(4, 4, 3, 3)
    nodes = [node("Conv", ["x", "w"], "wide", pads=[1, 1, 1, 1])]
    flags = ["--repro", "repros"]
    _, report = diff(nodes, noise(1, 4, 8, 8), RUNNER, {"w": w}, fault="trained-only", flags=flags)
    (finding,) = report["findings"]
    weights = onnx.load(tmp_path / finding["repro_file"]).graph.initializer
    assert weights
    assert not any(np.isin(numpy_helper.to_array(weight), w).any() for weight in weights)
