"""Developers' benchmarks, on top of this checkout's `ferrule_bench`."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "python"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports each import over the network.
