"""Exports models of scikit-learn, LightGBM and XGBoost, and compares Samewise with ONNX Runtime.

It needs `pip install scikit-learn skl2onnx lightgbm xgboost-cpu onnxmltools`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from runtimes import Job, open_onnxruntime, open_samewise

FEATURES = 20
NAMES = np.array(["setosa", "iris", "viola", "aster", "rosa", "lily"])


def estimators() -> dict[str, tuple[Any, str]]:
    """Each with the kind of target that it learns."""
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn import ensemble, linear_model, preprocessing, svm
    from sklearn.impute import SimpleImputer
    from sklearn.multioutput import MultiOutputClassifier
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from xgboost import XGBClassifier, XGBRegressor

    logistic, scaler = linear_model.LogisticRegression, preprocessing.StandardScaler
    return {
        "logistic": (make_pipeline(SimpleImputer(), scaler(), logistic()), "names"),
        "logistic_binary": (logistic(), "binary"),
        "ridge": (make_pipeline(preprocessing.Normalizer(), linear_model.Ridge()), "real"),
        "forest": (ensemble.RandomForestClassifier(random_state=0), "names"),
        "forest_binary": (ensemble.RandomForestClassifier(random_state=0), "binary"),
        "forest_regressor": (ensemble.RandomForestRegressor(30, random_state=0), "real"),
        "boosting": (ensemble.GradientBoostingClassifier(n_estimators=30), "binary"),
        "svc": (svm.SVC(probability=True, random_state=0), "names"),
        "svr": (svm.SVR(), "real"),
        "bayes": (GaussianNB(), "names"),
        "mlp": (MLPClassifier(max_iter=20, random_state=0), "names"),
        "two_outputs": (MultiOutputClassifier(logistic()), "pair"),
        "lightgbm": (LGBMClassifier(verbose=-1, n_jobs=1), "names"),
        "lightgbm_binary": (LGBMClassifier(verbose=-1, n_jobs=1), "binary"),
        "lightgbm_regressor": (LGBMRegressor(verbose=-1, n_jobs=1), "real"),
        "xgboost": (XGBClassifier(n_jobs=1), "binary"),
        "xgboost_regressor": (XGBRegressor(n_jobs=1), "real"),
    }


def export(name: str, estimator: Any, target: str, path: Path) -> None:
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, FEATURES), np.float32)
    scores = x @ rng.standard_normal((FEATURES, len(NAMES))) + rng.standard_normal((len(x), 1))
    targets = {
        "names": NAMES[scores.argmax(1)],
        "binary": (scores[:, 0] > 0).astype(int),
        "pair": (scores[:, :2] > 0).astype(int),
        "real": scores[:, 0],
    }
    estimator.fit(x, targets[target])
    if name.startswith(("lightgbm", "xgboost")):
        convert = getattr(onnxmltools, f"convert_{name.partition('_')[0]}")
        model = convert(estimator, initial_types=[("X", FloatTensorType([None, FEATURES]))])
    else:
        options = {"zipmap": False} if target == "pair" else None
        model = skl2onnx.to_onnx(estimator, x[:1], options=options)
    path.write_bytes(model.SerializeToString())


def error_between(ours: Any, theirs: Any) -> float:
    """Over the largest value. Labels must be equal."""
    if isinstance(theirs, list) and isinstance(theirs[0], dict):
        assert list(ours[0]) == list(theirs[0])
        ours, theirs = (np.array([list(row.values()) for row in maps]) for maps in (ours, theirs))
    if isinstance(theirs, list):
        return max(error_between(*pair) for pair in zip(ours, theirs, strict=True))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if theirs.dtype.kind != "f":
        return float((ours != theirs).any())
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def cpu_ms(run: Callable[[Any], Any], inputs: Any, runs: int) -> float:
    run(inputs)
    start = time.process_time()
    for _ in range(runs):
        run(inputs)
    return (time.process_time() - start) * 1000 / runs


def compare(name: str, path: Path, rows: int) -> bool:
    x = np.random.default_rng(1).standard_normal((rows, FEATURES), np.float32)
    job = Job(path, {"X": x}, threads=1, backends="onednn,reference")
    ours, theirs = open_samewise(job), open_onnxruntime(job)
    error = error_between(ours(job.inputs), theirs(job.inputs))
    np.save(path.with_suffix(".npy"), x[:32])
    command = ["samewise", "diff", str(path), "--input", str(path.with_suffix(".npy"))]
    status = subprocess.run([*command, "--backends", "onnxruntime"], capture_output=True).returncode
    times = [
        " / ".join(f"{cpu_ms(run, {'X': batch}, runs):.3g}" for run in (ours, theirs))
        for batch, runs in ((x[:1], 200), (x, 3))
    ]
    print(f"| {name} | {error:.0e} | {status} | {times[0]} | {times[1]} |", flush=True)
    return error < 1e-4 and status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the default is all")
    parser.add_argument("--folder", type=Path, help="keeps the exports")
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    print("Milliseconds of CPU time on one thread, as Samewise / ONNX Runtime.\n")
    print(f"| Model | Error | Status of `diff` | One row | {arguments.rows} rows |\n{'|---' * 5}|")
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name, (estimator, target) in estimators().items():
            if arguments.names and name not in arguments.names:
                continue
            path = (arguments.folder or Path(scratch)) / f"{name}.onnx"
            if not path.exists():
                export(name, estimator, target, path)
            passed &= compare(name, path, arguments.rows)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
