"""Compare every output with that of ONNX Runtime, TensorFlow or PyTorch in fp32."""

import argparse

from ferrule_bench import options as flags
from ferrule_bench.commands import measuring
from ferrule_bench.machine import Machine
from ferrule_bench.reports import accuracy_line
from ferrule_bench.results import Results
from ferrule_bench.trial import Method


def add_flags(parser: argparse.ArgumentParser) -> None:
    measuring.add_flags(parser, out=None)
    parser.add_argument(
        "--from", dest="source", type=flags.absolute, metavar="FILE", help="print a run's checks"
    )


def main(options: argparse.Namespace) -> int:
    if options.source:
        if options.models:
            options.error("--from takes no models")
        rows = Results.load(options.source).rows
    else:
        machine = Machine(options.deadline)
        ferrule = flags.build_of(options, machine)
        ours = measuring.contender(ferrule, options.out, options.update, options.commit)
        target = ours.sheet.results.target
        names = options.models or ["accuracy" if target == "gpu" else "cpu-table"]
        method = Method(
            target, options.threads, options.peer, options.peer_timeout, tolerance=options.tolerance
        )
        measuring.runner(options, [ours], method, machine).run(
            [], flags.cases_called(names, options, ferrule)
        )
        rows = list(ours.rows.values())
    print(*map(accuracy_line, rows), sep="\n")
    return measuring.exit_status(rows)
