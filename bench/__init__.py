"""Developers' benchmarks, on top of this checkout's `ferrule_bench`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "python"))
