"""What the benchmarks share: their options, and the comparison of the two sides."""

import argparse
import statistics
from collections.abc import Collection
from pathlib import Path

import numpy as np

from bench.accuracy import judge, spot_sample
from bench.data import Array
from bench.files import DEFAULT_PREPARED, ROOT, RowFiles
from bench.results import Figures
from bench.rows import ROWS


def absolute(path: str) -> Path:
    return Path(path).resolve()


def built_command(path: str) -> Path:
    if not Path(path).exists():
        raise argparse.ArgumentTypeError(f"{path} is missing: run `make build`")
    return absolute(path)


def base_parser(
    description: str | None, known: Collection[str], rows: list[str], rounds: int
) -> argparse.ArgumentParser:
    def known_row(name: str) -> str:
        if name not in known:
            raise argparse.ArgumentTypeError(f"no row is called {name}; the rows are {', '.join(known)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", type=known_row, metavar="ROW", default=rows, help=f"default: {' '.join(rows)}")
    add("--ferrule", type=built_command, default=str(ROOT / "build/bin/ferrule"), help="the command to time")
    add("--out", type=absolute, default=ROOT / "build/bench", help="for the JSON, table and listings")
    add("--rounds", type=int, default=rounds, help="how often the two sides take turns")
    add("--timeout", type=float, default=120, help="seconds allowed to one run of Ferrule")
    return parser


def make_parser(description: str | None, rows: list[str], rounds: int) -> argparse.ArgumentParser:
    """For a benchmark whose rows are networks."""
    parser = base_parser(description, ROWS, rows, rounds)
    add = parser.add_argument
    add("--prepared", type=absolute, default=DEFAULT_PREPARED, help="graphs; missing ones are exported")
    add("--work", type=absolute, default=ROOT / "build/bench/work", help="for gigabytes of weights")
    return parser


def write_files(options: argparse.Namespace) -> list[RowFiles]:
    rows = [RowFiles(ROWS[name], options.prepared, options.work) for name in dict.fromkeys(options.rows)]
    for files in rows:
        files.write()
    return rows


def add_round(figures: Figures, side: str, samples_ms: list[float]) -> None:
    """A side's figure is the median of its rounds' medians."""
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


def judge_against_spots(files: RowFiles, output: Array, bound: float) -> Figures:
    """Needs no PyTorch: the samples were stored with the prepared graph."""
    spots = np.load(files.prepared / "spots.npz")
    return judge(spot_sample(output), spots["timed"], spots["other"], bound)
