"""Prints what each small example prints, as JSON."""

import contextlib
import io
import json
import runpy
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "examples/keras"
sys.path.insert(0, str(FOLDER))
sys.argv[1:] = ["--small"]
printed = {}
for name in ("siamese_resnet", "conv_lstm", "threaded_gan", "layout_mixup"):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    printed[name] = text.getvalue()
print(json.dumps(printed))
