"""What `run` and `accuracy` share."""

import argparse
import math
import os
from pathlib import Path

from ferrule_bench import options as flags
from ferrule_bench.cases import Store
from ferrule_bench.command import Ferrule
from ferrule_bench.comparison import require_same_device
from ferrule_bench.errors import UsageError
from ferrule_bench.machine import Machine
from ferrule_bench.peers.process import PEERS
from ferrule_bench.results import Results, RowResult
from ferrule_bench.runner import Contender, Runner, Sheet
from ferrule_bench.trial import Method


def add_flags(parser: argparse.ArgumentParser, out: str | None) -> None:
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        metavar="MODEL",
        help="a row or a group, also with :int8, :fp8 or :int4; timm:MODEL:BATCH, or an .onnx or .pb file",
    )
    flags.add_build_flags(parser)
    flags.add_store_flags(parser)
    flags.add_model_flags(parser)
    add(
        "-o",
        "--out",
        type=flags.absolute,
        default=out,
        metavar="FILE",
        help=f"the JSON results ({out or 'none'})",
    )
    add("--update", action="store_true", help="keep the other rows that the file has")
    add("--commit", metavar="TEXT", help="to record, where the build lies in no checkout")
    add("--peer", choices=PEERS, default="usual", help="in place of each model's usual one")
    add(
        "--peer-timeout",
        type=flags.positive_number,
        default=900,
        metavar="S",
        help="for each of its stages (900)",
    )
    add("--deadline", type=flags.positive_number, default=math.inf, metavar="S", help="for the whole run")
    add("--jobs", type=flags.at_least(1), metavar="N", help="how many rows are made ready side by side")


def contender(ferrule: Ferrule, path: Path | None, update: bool, commit: str | None = None) -> Contender:
    results = Results(*ferrule.target_and_device())
    if path and path.exists():
        if not path.is_file():
            raise UsageError(f"{path} is not a file that results can be written to")
        if path.stat().st_size:
            earlier = Results.load(path)  # Which also keeps us from overwriting some other file.
            if update:
                require_same_device(earlier, results)
                results = earlier
    versions = ferrule.versions(results.target) | ({"commit": commit} if commit else {})
    return Contender(ferrule, versions, Sheet(results, path, keeps_listings=update))


def runner(
    options: argparse.Namespace, contenders: list[Contender], method: Method, machine: Machine
) -> Runner:
    # On the CPU the peers would only take turns on the cores.
    is_side_by_side = method.peer and method.target == "gpu"
    jobs = options.jobs or (max(1, min(len(os.sched_getaffinity(0)) - 2, 14)) if is_side_by_side else 1)
    return Runner(contenders, method, Store(options.prepared, options.work), machine, jobs)


def exit_status(rows: list[RowResult]) -> int:
    return int(any(row.status == "failed" for row in rows))
