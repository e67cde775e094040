"""Ids of ops follow no order: a range of them would silently take in the next new op."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ["core", "plugins", "backends", "frontends", "conformance", "examples", "bench", "tests"]
# clang-format puts spaces around an operator, and none around a template's brackets.
RANGE = re.compile(r"\s(?:[<>]=?|[-+])\s+SW_OP_[A-Z]|\bSW_OP_[A-Z0-9_]+\s(?:[<>]=?|[-+])\s")


def test_no_source_compares_ids_by_size_or_counts_with_them():
    sources = [
        path
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh"}
    ]
    assert sources
    assert [str(path.relative_to(ROOT)) for path in sources if RANGE.search(path.read_text())] == []
