"""A benchmark's own figures: saved as JSON after each step, and shown at the end as a Markdown table."""

import contextlib
import json
import statistics
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ferrule_bench.accuracy import Check
from ferrule_bench.command import Perf
from ferrule_bench.markdown import table

Figures = dict[str, Any]


def add_round(figures: Figures, side: str, samples_ms: list[float]) -> None:
    """A side's figure is the median of its rounds' medians."""
    rounds = figures.setdefault(f"{side}_rounds_ms", [])
    rounds.append(statistics.median(samples_ms))
    figures[f"{side}_ms"] = statistics.median(rounds)
    if "ferrule_ms" in figures and "peer_ms" in figures:
        figures["speed"] = figures["peer_ms"] / figures["ferrule_ms"]


def add_check(figures: Figures, check: Check) -> None:
    figures["accurate"] = check.passed and figures.get("accurate", True)
    figures["error"] = max(check.error or 0, figures.get("error", 0))


class Record:
    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.stem, self.start = folder / name, time.perf_counter()
        self.rows: dict[str, Figures] = {}
        self.listings: dict[str, str] = {}

    @contextlib.contextmanager
    def step(self, row: str, what: str) -> Iterator[Figures]:
        """Yields the row's figures to add to. A failure is recorded there, and the run goes on."""
        figures = self.rows.setdefault(row, {"row": row})
        try:
            yield figures
        except Exception:
            traceback.print_exc()
            figures.setdefault("failures", {})[what] = traceback.format_exc(limit=0)
        print(f"{time.perf_counter() - self.start:6.1f} s  {row}: {what}", flush=True)
        self.stem.with_suffix(".json").write_text(json.dumps(list(self.rows.values()), indent=1))
        listings = "".join(f"==== {name}\n{text}\n\n" for name, text in self.listings.items())
        self.stem.with_suffix(".listings.txt").write_text(listings)

    def add_perf(self, row: str, perf: Perf) -> None:
        self.listings[row] = perf.listing
        self.rows[row] |= {key: perf.report[key] for key in ("device", "setup_ms")}

    def finish(self, columns: dict[str, str]) -> int:
        """`columns` maps a heading to a format over a row's figures. Returns the exit status."""
        rows = self.rows.values()
        for figures in rows:
            verdicts = {True: "ok", False: "WRONG", None: ""}
            figures["verdict"] = "FAILED" if "failures" in figures else verdicts[figures.get("accurate")]
        columns = {"Row": "{row}", **columns, "Error": "{error:.1e}", "Check": "{verdict}"}
        text = table(list(columns), ([cell(form, figures) for form in columns.values()] for figures in rows))
        devices = sorted({figures["device"] for figures in rows if "device" in figures})
        self.stem.with_suffix(".md").write_text(text + "\n")
        print(f"\n{', '.join(devices)}\n\n{text}", flush=True)
        return int(any(figures["verdict"] in ("FAILED", "WRONG") for figures in rows))


def cell(form: str, figures: Figures) -> str:
    try:
        return form.format_map(figures)
    except KeyError:
        return ""
