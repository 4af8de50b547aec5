"""Rank the rows of a results file by distance from their floor, each with its three costliest steps."""

import argparse
from pathlib import Path

from ferrule_bench.errors import UsageError
from ferrule_bench.reports import ranking
from ferrule_bench.results import Results


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, nargs="?", default="results.json", metavar="RESULTS.json")


def main(options: argparse.Namespace) -> int:
    text = ranking(Results.load(options.results).rows)
    if not text:
        raise UsageError(f"{options.results} has no timed row")
    print(text)
    return 0
