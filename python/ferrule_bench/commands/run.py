"""Time models beside their peers, and check their outputs."""

import argparse
import dataclasses
import shlex

from ferrule_bench import options as flags
from ferrule_bench.commands import measuring
from ferrule_bench.comparison import compare, require_same_device
from ferrule_bench.machine import Machine
from ferrule_bench.markdown import escaped
from ferrule_bench.reports import run_table
from ferrule_bench.results import Results
from ferrule_bench.runner import Contender
from ferrule_bench.timing import BLOCKS_IN_A_ROUND
from ferrule_bench.trial import Method


def variables(text: str) -> dict[str, str]:
    if not text.strip():
        raise argparse.ArgumentTypeError("it names no variable")
    return dict(map(flags.assignment, shlex.split(text)))


def add_flags(parser: argparse.ArgumentParser) -> None:
    measuring.add_flags(parser, out="results.json")
    add = parser.add_argument
    add("--no-peer", action="store_true", help="time Ferrule alone, and check rows against stored samples")
    add(
        "--against",
        type=flags.command_of_build,
        metavar="BUILD",
        help="take turns with it, in place of peers",
    )
    add(
        "--variant",
        type=variables,
        action="append",
        default=[],
        metavar="'NAME=VALUE ...'",
        help="also with these variables",
    )
    add("--check-only", nargs="+", default=[], metavar="MODEL", help="check these too, without timing them")
    add(
        "--rounds",
        type=flags.at_least(1),
        metavar="N",
        help="turns for each side (GPU 1, CPU 3, --against 5)",
    )
    add(
        "-n",
        "--iterations",
        type=flags.at_least(BLOCKS_IN_A_ROUND),
        metavar="N",
        help="timed runs in a round",
    )


def variant_of(plain: Contender, settings: dict[str, str]) -> Contender:
    suffix = "".join(f" {name}={value}" for name, value in settings.items())
    return dataclasses.replace(
        plain, ferrule=plain.ferrule.with_variables(**settings), suffix=suffix, rows={}
    )


def main(options: argparse.Namespace) -> int:
    peer = None if options.no_peer or options.against else options.peer
    if options.check_only and not peer:
        options.error("--check-only needs the peers")
    machine = Machine(options.deadline)
    ferrule = flags.build_of(options, machine)
    new = measuring.contender(ferrule, options.out, options.update, options.commit)
    contenders = [new, *(variant_of(new, settings) for settings in options.variant)]
    target, device = new.sheet.results.target, new.sheet.results.device
    rows_of_ours = [contender.rows for contender in contenders]
    if options.against:
        other = dataclasses.replace(ferrule, binary=options.against)
        contenders.append(
            measuring.contender(other, options.out.with_suffix(".against.json"), options.update)
        )
        require_same_device(contenders[-1].sheet.results, new.sheet.results)

    names = options.models or ["table" if target == "gpu" else "cpu-table"]
    timed, checked = (flags.cases_called(some, options, ferrule) for some in (names, options.check_only))
    rounds = options.rounds or (5 if options.against else 1 if target == "gpu" else 3)
    method = Method(
        target, options.threads, peer, options.peer_timeout, rounds, options.iterations, options.tolerance
    )
    measuring.runner(options, contenders, method, machine).run(timed, checked)

    rows = [some[case] for case in new.rows for some in rows_of_ours]
    if not options.against:
        print(f"On {escaped(device)}:\n\n{run_table(rows)}")
        return measuring.exit_status(rows)
    old, ours = (Results(target, device, list(side.rows.values())) for side in (contenders[-1], new))
    text, status = compare(old, ours)
    print(text)
    return measuring.exit_status(rows) or status
