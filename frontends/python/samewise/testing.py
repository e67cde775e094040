"""Assertions for pytest or unittest, which fail with the text of the findings."""

from typing import Any

from ._conformance import conform, diff
from ._model import Inputs, Model, Source
from ._options import Names
from ._programs import Program
from ._report import Report
from ._samples import Samples

__all__ = ["assert_agrees", "assert_conforms", "assert_passed"]

# pytest then shows the failure at the caller's line.
__tracebackhide__ = True


def assert_passed(report: Report) -> Report:
    """Fails unless the report's exit status is 0."""
    if not report.passed:
        new = [f for f in report.findings if not f.in_baseline]
        # pytest's summary shows only the first line.
        repair = report.conversion and report.conversion.repair
        is_backends = new and new[0].backend != "conversion" and new[0].verdict != "open"
        if repair and not repair.written:
            headline = f"{repair.path} was not written: {repair.obstacle}"
        elif report.summary and not is_backends:
            headline = " ".join(report.summary)
        elif new:
            headline = str(new[0]).splitlines()[0]
        else:
            lines = report.to_text().splitlines()
            headline = next((line for line in lines if " computed nothing" in line), lines[0])
        raise AssertionError(f"{headline}\n\n{report!r}")
    return report


def assert_conforms(backends: Names = None, **options: Any) -> Report:
    """Takes what `samewise.conform` takes."""
    return assert_passed(conform(backends, **options))


def assert_agrees(
    model: Source | Model | Program,
    inputs: Inputs | Samples | None = None,
    backends: Names = None,
    **options: Any,
) -> Report:
    """Takes what `samewise.diff` takes."""
    return assert_passed(diff(model, inputs, backends, **options))
