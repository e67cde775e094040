"""No test, and no process that a test starts, lets a runtime report to its maker."""

import runpy
from pathlib import Path

runpy.run_path(f"{Path(__file__).parent}/conformance/runners/python/peer_telemetry.py")["disable"]()
