"""Print the regression table of two results files, and whether to merge."""

import argparse
from pathlib import Path

from ferrule_bench.comparison import compare
from ferrule_bench.results import Results


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD.json")
    parser.add_argument("new", type=Path, metavar="NEW.json")


def main(options: argparse.Namespace) -> int:
    text, status = compare(Results.load(options.old), Results.load(options.new))
    print(text)
    return status
