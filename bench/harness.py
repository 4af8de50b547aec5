"""What the GPU and CPU benchmarks share: their options, and the comparison of the two sides."""

import argparse
import statistics
from pathlib import Path

import numpy as np

from bench.accuracy import judge
from bench.data import Array
from bench.files import DEFAULT_PREPARED, ROOT, RowFiles
from bench.results import Figures
from bench.rows import ROWS


def known_row(name: str) -> str:
    if name not in ROWS:
        raise argparse.ArgumentTypeError(f"no row is called {name}; the rows are {', '.join(ROWS)}")
    return name


def absolute(path: str) -> Path:
    return Path(path).resolve()


def make_parser(description: str | None, rows: list[str], rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", type=known_row, metavar="ROW", default=rows, help=f"default: {' '.join(rows)}")
    add("--ferrule", type=absolute, default=ROOT / "build/bin/ferrule", help="the command to time")
    add("--prepared", type=absolute, default=DEFAULT_PREPARED, help="graphs; missing ones are exported")
    add("--work", type=absolute, default=ROOT / "build/bench/work", help="for gigabytes of weights")
    add("--out", type=absolute, default=ROOT / "build/bench", help="for the JSON, table and listings")
    add("--rounds", type=int, default=rounds, help="how often the two sides take turns")
    add("--timeout", type=float, default=120, help="seconds allowed to one run of Ferrule")
    return parser


def write_files(options: argparse.Namespace) -> list[RowFiles]:
    if not options.ferrule.exists():
        raise SystemExit(f"{options.ferrule} is missing: run `make build`")
    rows = [RowFiles(ROWS[name], options.prepared, options.work) for name in dict.fromkeys(options.rows)]
    for files in rows:
        files.write()
    return rows


def add_round(figures: Figures, side: str, samples_ms: list[float]) -> None:
    """`side` is "ferrule" or "peer". Its figure is the median of its rounds' medians."""
    rounds = figures.setdefault(f"{side}_rounds_ms", [])
    rounds.append(statistics.median(samples_ms))
    figures[f"{side}_ms"] = statistics.median(rounds)
    if "ferrule_ms" in figures and "peer_ms" in figures:
        figures["speed"] = figures["peer_ms"] / figures["ferrule_ms"]


def judge_against_pytorch(files: RowFiles, output: Array, bound: float) -> Figures:
    timed, other = (
        np.load(files.path(f"{name}.reference.npy"), mmap_mode="r") for name in ("timed", "other")
    )
    return judge(output, timed, other, bound)
