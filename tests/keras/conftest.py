"""The Keras backend. .ci/test-pytorch runs these, and PyTorch is the other backend."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

os.environ["KERAS_BACKEND"] = "samewise"
os.environ["KERAS_ALLOW_UNOFFICIAL_BACKEND"] = "1"
os.environ["KERAS_HOME"] = tempfile.mkdtemp()
atexit.register(shutil.rmtree, os.environ["KERAS_HOME"])


@pytest.fixture(scope="session")
def results_of():
    """What a script of this folder prints as JSON, with other variables in its environment."""

    def run(script, **variables):
        command = [sys.executable, "-B", Path(__file__).parent / script]
        return json.loads(subprocess.check_output(command, env=os.environ | variables))

    return run
