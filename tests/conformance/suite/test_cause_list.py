"""`samewise causes`, and the page that it generates."""

import subprocess
from pathlib import Path

PAGE = Path(__file__).resolve().parents[3] / "docs" / "causes.md"


def causes(*arguments):
    return subprocess.run(["samewise", "causes", *arguments], capture_output=True, text=True)


def test_the_page_is_current():
    is_current = causes("--markdown").stdout == PAGE.read_text()
    assert is_current, "run `./dev run causes --markdown > docs/causes.md`"


def test_one_cause_is_described_and_an_unknown_one_refused():
    assert causes("nan-dropped").stdout == "nan-dropped  ignores NaN instead of passing it on\n"
    refused = causes("nan-lost")
    assert (refused.returncode, 'no cause "nan-lost"' in refused.stderr) == (2, True)
