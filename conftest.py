"""No test, and no process that a test starts, lets a runtime report to its maker."""

import runpy
from pathlib import Path

SWITCHES = Path(__file__).parent / "conformance/subjects/runners/python/peer_telemetry.py"
runpy.run_path(str(SWITCHES))["disable"]()
