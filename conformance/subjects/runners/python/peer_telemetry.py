"""Keeps the runtimes that Samewise starts from reporting to their makers."""

import os
import sys


def disable() -> None:
    """Call it before a runtime is imported, since the import is what starts the reporting."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # A module that is None here fails to import, and OpenVINO goes on without this one.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
