"""A run's figures: saved as JSON after each step, and shown at the end as a Markdown table."""

import contextlib
import json
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.perf import Perf

Figures = dict[str, Any]


class Results:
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
        self.rows[row] |= {
            key: perf.report[key] for key in ("device", "setup_ms", "weight_bytes", "scratch_bytes")
        }

    def finish(self, columns: dict[str, str]) -> int:
        """`columns` maps a heading to a format over a row's figures. Returns the exit status."""
        for figures in self.rows.values():
            figures["verdict"] = (
                "FAILED" if "failures" in figures else "ok" if figures["accurate"] else "WRONG"
            )
            figures |= {f"{key[:-6]}_mb": n / 1e6 for key, n in figures.items() if key.endswith("_bytes")}
        columns = {"Row": "{row}", **columns, "Error": "{error:.1e}", "Other input": "{other_error:.1e}"}
        columns["Check"] = "{verdict}"
        cells = {head: [cell(form, row) for row in self.rows.values()] for head, form in columns.items()}
        shown = [[head, "---", *column] for head, column in cells.items() if any(column)]
        table = "".join(f"| {' | '.join(line)} |\n" for line in zip(*shown, strict=True))
        devices = sorted({figures["device"] for figures in self.rows.values() if "device" in figures})
        self.stem.with_suffix(".md").write_text(table)
        print(f"\n{', '.join(devices)}\n\n{table}", flush=True)
        return 0 if all(figures["verdict"] == "ok" for figures in self.rows.values()) else 1


def cell(form: str, figures: Figures) -> str:
    try:
        return form.format_map(figures)
    except KeyError:
        return ""
