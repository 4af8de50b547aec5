"""The command `ferrule-bench`."""

import argparse
import importlib
import io
import signal
import sys

import ferrule_bench
from ferrule_bench.errors import RowError, UsageError

SUBCOMMANDS = ("run", "accuracy", "compare", "rank", "prepare", "list")


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("ferrule-bench", description=ferrule_bench.__doc__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in SUBCOMMANDS:
        module = importlib.import_module(f"ferrule_bench.commands.{name}")
        # An abbreviation that works today could become ambiguous with the next flag.
        subparser = subparsers.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_flags(subparser)
        subparser.set_defaults(main=module.main, error=subparser.error)
        if words[:1] == [name]:
            return subparser.parse_intermixed_args(words[1:])  # Models may follow flags.
    return parser.parse_args(words)


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    # Children have process groups of their own, and only an exception ends them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    options = parse(sys.argv[1:])
    try:
        return int(options.main(options))
    except (UsageError, RowError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
