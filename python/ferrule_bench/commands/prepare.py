"""Export rows as graphs without their weights, for a machine that should not spend its time on that."""

import argparse
import sys

from ferrule_bench import options as flags
from ferrule_bench.cases import Store
from ferrule_bench.errors import RowError
from ferrule_bench.machine import Machine
from ferrule_bench.zoo import rows_called


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rows", nargs="*", default=["table"], metavar="ROW", help="or a group; default: table"
    )
    flags.add_store_flags(parser)
    parser.add_argument("--whole", action="store_true", help="write the models with their weights too")


def main(options: argparse.Namespace) -> int:
    store, machine, status = Store(options.prepared, options.work), Machine(), 0
    cases = [store.case(row) for name in options.rows for row in rows_called(name)]
    for case in {case.model: case for case in cases}.values():
        try:
            path = store.prepare(case, machine)
            if options.whole:
                store.write(case, machine)
            print(case.model if options.whole else path, flush=True)
        except RowError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
    return status
