"""The options that the benchmarks share."""

import argparse
from concurrent.futures import ThreadPoolExecutor

from bench import ROOT
from ferrule_bench import options as flags
from ferrule_bench.cases import Case, Store
from ferrule_bench.command import Ferrule
from ferrule_bench.errors import UsageError
from ferrule_bench.machine import Machine
from ferrule_bench.zoo import rows_called


def base_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_build_flags(parser, default=str(ROOT))
    return parser


def figures_parser(description: str | None, rows: list[str], rounds: int) -> argparse.ArgumentParser:
    parser = base_parser(description)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", default=rows, help=f"default: {' '.join(rows)}")
    add("--out", type=flags.absolute, default=ROOT / "build/bench", help="for the JSON, table and listings")
    add("--rounds", type=flags.at_least(0), default=rounds, help="how often the two sides take turns")
    return parser


def start_on_zoo(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Ferrule, str, list[Case]]:
    """Parses the command line and writes the rows' models. The text is the target."""
    flags.add_store_flags(parser)
    options, machine = parser.parse_args(), Machine()
    store = Store(options.prepared, options.work)
    try:
        ferrule = flags.build_of(options, machine)
        target, _ = ferrule.target_and_device()
        cases = [store.case(row).on(target) for name in options.rows for row in rows_called(name)]
    except UsageError as error:
        parser.error(str(error))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda case: store.write(case, machine), cases))
    return options, ferrule, target, cases
