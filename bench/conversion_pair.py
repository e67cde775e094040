"""A model and one conversion of it, with the means to run and to compare them."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from runtimes import Job, open_onnxruntime
from workloads import Arrays, Run

USES = ("given", "held_out")


@dataclass(frozen=True)
class Figure:
    text: str
    passes: bool


Figures = Iterator[Figure]


class CheckError(Exception):
    """A figure cannot be measured."""


@dataclass(frozen=True)
class Pair:
    name: str  # MODEL.CONVERSION
    folder: Path
    scratch: Path

    @property
    def original(self) -> Path:
        return self.folder / f"{self.name.partition('.')[0]}.onnx"

    @property
    def converted(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def fixed(self) -> Path:
        return self.scratch / f"{self.name}.fixed.onnx"

    def sample_files(self, use: str) -> list[Path]:
        paths = sorted(self.folder.glob(f"inputs/{self.original.stem}.{use}.*.npz"))
        if not paths:
            raise CheckError(f"{self.folder / 'inputs'} has no {use} sample")
        return paths

    def samples(self, use: str) -> list[Arrays]:
        return [dict(np.load(path)) for path in self.sample_files(use)]

    def outputs(
        self, model: Path, runtime: Callable[[Job], Run] = open_onnxruntime
    ) -> dict[str, list[NDArray[Any]]]:
        """For each use, the first output on each sample, in f64."""
        run = runtime(Job(model, {}, len(os.sched_getaffinity(0))))
        return {use: [run(x)[0].astype(np.float64) for x in self.samples(use)] for use in USES}

    def diff(self, *flags: str | Path) -> tuple[int, dict[str, Any]]:
        """The exit status and the report of `samewise diff` on the given samples."""
        report = self.scratch / f"{self.name}.json"
        report.unlink(missing_ok=True)
        command = ["samewise", "diff", self.original, self.converted, "--json", report, *flags]
        for path in self.sample_files("given"):
            command += ["--input", path]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode not in (0, 1) or not report.exists():
            raise CheckError(f"diff exits {done.returncode}: {done.stdout}{done.stderr}")
        return done.returncode, json.loads(report.read_text())

    def diff_and_fix(self) -> dict[str, Any]:
        self.fixed.unlink(missing_ok=True)
        return self.diff("--fix", self.fixed)[1]
