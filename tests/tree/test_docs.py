"""The docs' links lead somewhere, and what they promise covers what they show."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PROMISES = (ROOT / "docs/compatibility.md").read_text()


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_has_its_target():
    dead = []
    for page in PAGES:
        for link in re.findall(r"(?<!\\\[)\]\((?!https?:)([^)\s]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name}: {link}")
    assert dead == []


@pytest.mark.parametrize(
    "pattern",
    # PyTorch names some tensors "onnx::MatMul_1", which reports show in quotes.
    [r"<(samewise/[\w/.]+)>", r'(?<!samewise)(?<!")\bonnx::(\w+)|samewise::onnx::(\w+)'],
)
def test_each_header_and_onnx_name_that_is_shown_is_promised(pattern):
    promised = set(re.findall(r"[\w/.]+", " ".join(re.findall(r"`([^`]+)`", PROMISES))))
    shown = [*PAGES, *ROOT.glob("examples/**/*.c"), *ROOT.glob("examples/**/*.[ch]pp")]
    used = {
        found[found.lastindex] for file in shown for found in re.finditer(pattern, file.read_text())
    }
    assert used and used - promised == set()


def test_each_promised_name_is_in_the_headers():
    section = PROMISES.split("## The C++ names")[1].split("\n## ")[0]
    rows = " ".join(line.split("|", 2)[2] for line in section.splitlines() if line[:3] == "| `")
    names = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", rows))))
    folders = [*ROOT.glob("frontends/*/include"), ROOT / "plugins/sdk/include"]
    code = "".join(file.read_text() for folder in folders for file in folder.rglob("*.hpp"))
    assert names and names - set(re.findall(r"\w+", re.sub(r"//.*", "", code))) == set()
