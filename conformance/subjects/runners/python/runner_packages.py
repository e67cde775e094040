"""The packages of the built-in runners. As a worker, it lists them without importing any."""

import importlib.metadata
import importlib.util
import shlex
import sys
from typing import NamedTuple

from worker_channel import Channel


class Package(NamedTuple):
    kind: str
    module: str
    pip_arguments: str


PACKAGES = {
    "onnxruntime": Package("runner", "onnxruntime", "onnxruntime"),
    # Its only other dependency is the package that reports to its maker.
    "openvino": Package("runner", "openvino", "--no-deps openvino"),
    "tract": Package("runner", "tract", "tract"),
    "opencv": Package("runner", "cv2", "opencv-python-headless"),
    "tvm": Package("runner", "tvm", "apache-tvm"),
    "onnxslim": Package("optimiser", "onnxslim", "onnxslim"),
    "onnxsim": Package("optimiser", "onnxsim", "onnxsim"),
    "onnxoptimizer": Package("optimiser", "onnxoptimizer", "onnxoptimizer"),
    "onnxscript": Package("optimiser", "onnxscript", "onnxscript"),
}


def install_command(module: str) -> str:
    known = {package.module: package.pip_arguments for package in PACKAGES.values()}
    return f"{shlex.quote(sys.executable)} -m pip install {known.get(module, module)}"


def version_of(package: Package) -> str:
    try:
        return importlib.metadata.version(package.pip_arguments.split()[-1])
    except importlib.metadata.PackageNotFoundError:
        # Another build, such as onnxruntime-gpu. To find it reads every package's list of files.
        others = importlib.metadata.packages_distributions().get(package.module)
        return importlib.metadata.version(others[0]) if others else "unknown"


def row_of(name: str, package: Package) -> list[str]:
    for module in package.module, "onnx":
        if importlib.util.find_spec(module) is None:
            return [name, package.kind, "", f"needs `{install_command(module)}`"]
    return [name, package.kind, version_of(package), ""]


if __name__ == "__main__":
    rows = [field for entry in PACKAGES.items() for field in row_of(*entry)]
    Channel().send("ready", "", "", "", *rows)
