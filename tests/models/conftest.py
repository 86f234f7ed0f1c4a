"""These tests use the package as those in tests/python do, so they have the same setting up."""

import os
import runpy
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
runpy.run_path(str(Path(__file__).resolve().parents[1] / "python/conftest.py"))
