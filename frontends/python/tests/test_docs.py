import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", ["python.md", "eager.md", "gradients.md"])
def test_the_examples_of_the_manual_run(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    exec(compile("".join(examples), page, "exec"), {})
