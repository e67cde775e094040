"""Importing this, before any peer, keeps their telemetry from starting."""

import runpy
from pathlib import Path

SWITCHES = Path(__file__).parents[1] / "conformance/subjects/runners/python/peer_telemetry.py"
runpy.run_path(str(SWITCHES))["disable"]()
