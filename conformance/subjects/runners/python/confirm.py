"""Runs the repro scripts of JSON reports, to confirm their findings without Samewise.

Make a report with `samewise conform --backends RUNTIME --json REPORT --repro FOLDER`, and run this
from the same folder, with the Python that has the runtime. Each finding with a script gets
"confirmed": whether the script fails as the finding says. It also gets "witness": whether
onnx.reference "agrees" with the expected values, "differs" or "fails".
"""

import argparse
import ast
import contextlib
import importlib
import json
import multiprocessing
import os
import re
import runpy
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import peer_telemetry

RAISED = 3
FORK = multiprocessing.get_context("fork")


def imports_of(script: Path) -> str:
    """With the settings that come between them."""
    statements = ast.parse(script.read_text()).body
    kinds = ast.Import | ast.ImportFrom
    last = max(i for i, statement in enumerate(statements) if isinstance(statement, kinds))
    return "\n".join(map(ast.unparse, statements[1 : last + 1]))


def run_script(script: Path, log: int) -> None:
    os.dup2(log, 1)
    os.dup2(log, 2)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception:
        sys.exit(RAISED)


def outcome_of(script: Path, seconds: float) -> tuple[str, str]:
    """How it ended, as a verdict, and what it said of onnx.reference."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = FORK.Process(target=run_script, args=(script, log.fileno()))
        child.start()
        child.join(seconds)
        status = child.exitcode
        child.kill()
        log.seek(0)
        printed = log.read()
    witness = "".join(re.findall(r"^onnx\.reference (\w+)$", printed, re.MULTILINE)[:1])
    if not re.search("^expected:", printed, re.MULTILINE):
        return "unable to start", witness
    if status is None or re.search(r"^Timeout \(", printed, re.MULTILINE):
        return "hang", witness
    if status == 1 and re.search("^actual:", printed, re.MULTILINE):
        return "drift", witness
    return {0: "right", RAISED: "error"}.get(status, "crash"), witness


def outcomes_of(imports: str, scripts: list[Path], seconds: float) -> list[tuple[str, str]]:
    """Each is forked after one import of the runtime, which is most of its time."""
    with contextlib.suppress(Exception):
        exec(imports, {})
    return [outcome_of(script, seconds) for script in scripts]


def confirm(findings: list[dict[str, Any]], seconds: float) -> None:
    importlib.import_module("onnx.reference")  # Every script needs it.
    groups = defaultdict(list)
    for finding in findings:
        groups[imports_of(script_of(finding))].append(finding)
    for imports, group in groups.items():
        with ProcessPoolExecutor(1, FORK) as process:
            scripts = list(map(script_of, group))
            outcomes = process.submit(outcomes_of, imports, scripts, seconds).result()
        for finding, (outcome, witness) in zip(group, outcomes, strict=True):
            wanted = finding["verdict"]
            if wanted == "open":
                wanted = "drift" if script_of(finding).with_name("actual.npz").exists() else "error"
            finding["confirmed"] = outcome == wanted
            if witness:
                finding["witness"] = witness
            if outcome != wanted:
                print(f"not confirmed: {script_of(finding)}: {outcome}, not {wanted}")


def script_of(finding: dict[str, Any]) -> Path:
    return Path(finding["repro_file"]).with_name("repro.py")


def main() -> int:
    peer_telemetry.disable()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", metavar="REPORT")
    parser.add_argument("--timeout", type=float, default=60, help="for each script, in seconds")
    arguments = parser.parse_args()
    try:
        reports = {path: json.loads(path.read_text()) for path in arguments.reports}
        findings = [f for report in reports.values() for f in report["findings"]]
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"a report cannot be read: {error}")
    scripted = [f for f in findings if f.get("repro_file") and script_of(f).exists()]
    if findings and not scripted:
        parser.error("no finding has a repro.py; run this where the report was made with --repro")
    confirm(scripted, arguments.timeout)
    for path, report in reports.items():
        draft = path.with_name(f"{path.name}.draft-{os.getpid()}")
        draft.write_text(json.dumps(report) + "\n")
        draft.replace(path)
    confirmed = sum(finding["confirmed"] for finding in scripted)
    print(
        f"confirmed {confirmed} of {len(scripted)}; {len(findings) - len(scripted)} have no script"
    )
    return 0 if confirmed == len(scripted) else 1


if __name__ == "__main__":
    sys.exit(main())
