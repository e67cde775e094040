"""What `conform` and `diff` found."""

import functools
import html
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._options import PathLike, existing_path, path_bytes
from ._text import joined_lines, printable
from .errors import InvalidArgumentError


@dataclass(frozen=True)
class Cause:
    id: str
    text: str


@dataclass(frozen=True)
class Subject:
    name: str
    version: str
    device: str


@dataclass(frozen=True)
class Result:
    """One case on one backend."""

    backend: str
    case: str
    op: str | None
    type: str | None
    verdict: str
    cause: Cause | None
    reason: str | None
    """Why it was declined, or how it failed to run."""
    nodes: tuple[str, ...]
    in_baseline: bool
    onnx_op: str | None = None
    harm: str | None = None


@dataclass(frozen=True)
class Finding:
    """The failing cases of one backend and op that have one cause. It prints as in the report."""

    backend: str
    verdict: str
    op: str | None
    types: tuple[str, ...]
    cause: Cause
    cases: tuple[str, ...] = field(repr=False)
    example: str
    nodes: tuple[str, ...]
    effect: float | None
    repro: str | None = field(repr=False)
    repro_file: str | None = field(repr=False)
    in_baseline: bool
    text: str = field(repr=False)
    onnx_op: str | None = None
    """ONNX's name for the op, which reports show in place of `op`."""
    harm: str | None = None
    """In `conform`: "severe", "special", "error", "small", "zero_sign" or "open"."""
    effect_rms: float | None = None
    """Of a conversion, whose findings it ranks: the outputs' relative root mean square error."""
    original_nodes: tuple[str, ...] = ()
    """Of a conversion: what the original has in place of `nodes`."""
    module: str | None = None
    source_line: str | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Comparison:
    """In `diff`: a backend's whole run against the reference's, or the conversion's outputs."""

    backend: str
    outputs: str
    """One of "agree", "differ", "no_outputs" and "not_compared"."""
    error: float | None
    text: str
    fault: Cause | None
    """Its id is "backend", "conversion", "model", "unknown", or another that is at fault."""
    nodes: int
    own_nodes: int
    in_baseline: bool


@dataclass(frozen=True)
class Overflow:
    """In `diff`: a result that the model's own type cannot hold, and that changes the outputs."""

    node: str
    op: str
    type: str
    value: float | None
    in_baseline: bool


@dataclass(frozen=True)
class Region:
    """A part of a converted model. An error is None if it is not finite."""

    node: str
    op: str
    own_error: float | None
    accumulated_error: float | None
    largest: float | None
    typical: float | None
    type: str
    type_largest: float | None
    type_smallest: float | None


@dataclass(frozen=True)
class Repair:
    """What `fix` did. The bytes are those of the weights."""

    path: str
    written: bool
    obstacle: str | None
    """If it was not written: why."""
    regions: int
    nodes: tuple[str, ...] = field(repr=False)
    bytes_before: int
    bytes_after: int
    narrow_bytes_after: int
    error: float | None
    cosine: float


@dataclass(frozen=True)
class Conversion:
    """In `diff` of two models."""

    converted: str
    cosine: float
    """Between the two models' outputs: the lowest of any output and sample."""
    regions: tuple[Region, ...] = field(repr=False)
    repair: Repair | None


def _record(kind: Any, given: Mapping[str, Any], **more: Any) -> Any:
    fields = {"nodes": (), "original_nodes": (), "in_baseline": False, **given, **more}
    for name in "cause", "fault":
        if fields.get(name):
            fields[name] = Cause(**fields[name])
    values = (fields.get(name) for name in kind.__dataclass_fields__)
    return kind(*(tuple(value) if isinstance(value, list) else value for value in values))


class Report:
    """Prints as the command does, renders in a notebook, and is true if the run passed."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @classmethod
    def load(cls, path: PathLike) -> "Report":
        """Reads a JSON report. Its page lacks the plots, and lists no smallest inputs."""
        return cls(_native.Report.read(existing_path(path)))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Report":
        content = text.encode() if isinstance(text, str) else text
        return cls(_native.Report.parse(content, b"the text"))

    @functools.cached_property
    def _fields(self) -> dict[str, Any]:
        return self.to_dict()

    @property
    def exit_status(self) -> int:
        """0 if all agree, 1 for a failure, 2 if some of what was asked could not be done."""
        return self._native.exit_status()

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    @property
    def interrupted(self) -> bool:
        return bool(self._fields["interrupted"])

    @functools.cached_property
    def subjects(self) -> tuple[Subject, ...]:
        return tuple(_record(Subject, fields) for fields in self._fields["subjects"])

    @functools.cached_property
    def results(self) -> tuple[Result, ...]:
        return tuple(_record(Result, fields) for fields in self._fields["results"])

    @functools.cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The one that matters most comes first."""
        return self._findings("findings")

    @functools.cached_property
    def fixed(self) -> tuple[Finding, ...]:
        """The baseline's findings that pass now, each with the cases that do."""
        return self._findings("fixed")

    def _findings(self, key: str) -> tuple[Finding, ...]:
        lines = self._native.finding_lines
        return tuple(
            _record(Finding, fields, text=joined_lines(lines(index, key == "fixed")))
            for index, fields in enumerate(self._fields.get(key, ()))
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._fields["notes"])

    @property
    def summary(self) -> tuple[str, ...]:
        """In `diff`: whether the outputs agree, and whose fault it is if not."""
        return tuple(map(printable, self._fields.get("summary", ())))

    @functools.cached_property
    def comparisons(self) -> tuple[Comparison, ...]:
        return tuple(_record(Comparison, fields) for fields in self._fields.get("comparisons", ()))

    @functools.cached_property
    def conversion(self) -> Conversion | None:
        """In `diff` of two models: the cosine, the regions and the repair."""
        if not (fields := self._fields.get("conversion")):
            return None
        regions = tuple(_record(Region, region) for region in self._fields["regions"])
        repair = _record(Repair, fields["repair"]) if fields["repair"] else None
        return Conversion(fields["converted"], fields["cosine"], regions, repair)

    @property
    def samples(self) -> int:
        """In `diff`: how many sets of inputs were run."""
        return int(self._fields.get("samples", 1))

    @property
    def worst_sample(self) -> str | None:
        """If there were several: the one that the report is of, such as "inputs[2]"."""
        return self._fields.get("worst_sample")

    @functools.cached_property
    def overflow(self) -> Overflow | None:
        fields = self._fields.get("overflow")
        return _record(Overflow, fields) if fields else None

    @property
    def amplified_at(self) -> str | None:
        """In `diff`: the node at which small, allowed differences grow large."""
        return self._fields.get("amplified_at")

    @property
    def first_non_finite(self) -> str | None:
        """In `diff`: the node that makes the NaN or the infinity that matters most."""
        return self._fields.get("first_non_finite")

    def to_dict(self) -> dict[str, Any]:
        """Every field of the JSON report."""
        return dict(json.loads(self.to_json()))

    def to_text(self) -> str:
        """Every finding in full, as with `--all`. The report itself prints as one screen."""
        return joined_lines(self._native.all_lines())

    def to_json(self) -> str:
        return self._native.json()

    def to_html(self) -> str:
        return self._native.html()

    def to_junit(self) -> str:
        return self._native.junit()

    def save(self, path: PathLike) -> None:
        """Writes .json, .html or JUnit's .xml, whole or not at all."""
        formats = {".json": self.to_json, ".html": self.to_html, ".xml": self.to_junit}
        extension = os.path.splitext(path)[1].lower()
        if extension not in formats:
            raise InvalidArgumentError(f"{os.fspath(path)} must end in .json, .html or .xml")
        _native.write_file(path_bytes(path), formats[extension]().encode())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return joined_lines(self._native.lines())

    def _repr_html_(self) -> str:
        # A frame keeps the page's style out of the notebook, and its sandbox forbids scripts.
        page = self.to_html().replace("<title>", '<base href="about:srcdoc"><title>', 1)
        style = "width: 100%; height: 36em; border: 0; resize: vertical"
        frame = f'<iframe sandbox title="report" style="{style}" srcdoc="{html.escape(page)}">'
        return f"<div>{frame}</iframe></div>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Report.from_json, (self.to_json(),)


def merge(
    reports: Iterable[Report | PathLike] | Report | PathLike,
    *,
    strict: bool = False,
    baseline: PathLike | None = None,
) -> Report:
    """One report from shards or machines. Missing, doubled and mismatched shards are refused."""
    if isinstance(reports, str | os.PathLike | Report):
        reports = [reports]
    labels, natives = [], []
    for number, report in enumerate(reports, 1):
        is_given = isinstance(report, Report)
        labels.append(f"report {number}" if is_given else printable(str(report)))
        natives.append((report if isinstance(report, Report) else Report.load(report))._native)
    known = b"" if baseline is None else existing_path(baseline)
    return Report(_native.merge(labels, natives, bool(strict), known))
