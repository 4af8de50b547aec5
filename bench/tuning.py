"""Each row with no database beside the same row after `ferrule tune`, the two taking turns. No PyTorch.

Speed is the untuned time over the tuned. Both outputs are checked against stored samples, and the worse error
is shown. `--rounds 0` only tunes. The shipped database is left out, so OUT/tuning.tsv ends up with all that
the rows need, ready for data/tuning. A database that is already in OUT/tuning-db is added to.
"""

import argparse
import dataclasses
import re
import sys
import tempfile
import time
from pathlib import Path

from bench.figures import Record, add_check, add_round
from bench.harness import figures_parser, start_on_zoo
from ferrule_bench.accuracy import judge_by_samples
from ferrule_bench.cases import Case
from ferrule_bench.command import Ferrule

COLUMNS = {
    "Untuned ms": "{peer_ms:.3f}",
    "Tuned ms": "{ferrule_ms:.3f}",
    "Speed": "{speed:.3f}x",
    "Tuning s": "{tuning_s:.1f}",
    "Timed": "{timed}",
}


def compare(case: Case, ferrule: Ferrule, target: str, options: argparse.Namespace, record: Record) -> None:
    with record.step(case.name, "tuned") as figures, tempfile.TemporaryDirectory() as folder:
        tuner = dataclasses.replace(ferrule, timeout_s=options.timeout + options.budget)
        words = [*case.words("timed", Path(folder)), "--budget", str(options.budget)]
        start = time.perf_counter()
        done = tuner.with_variables(FERRULE_TRACE_BENCHMARKING="1").on_target("tune", *words)
        figures["tuning_s"] = time.perf_counter() - start
        listing = record.listings[f"{case.name}: tune"] = done.stderr + done.stdout
        figures["timed"] = sum(map(int, re.findall(r"(\d+) timed in", listing)))

        sides = {"peer": ferrule.with_variables(FERRULE_DISABLE_FIND_DB="1"), "ferrule": ferrule}
        for _ in range(options.rounds):
            for side, build in sides.items():
                perf = build.perf(case, case.iterations_on(target, options.threads))
                add_check(figures, judge_by_samples(case, perf.outputs, case.is_strict_on(target)))
                add_round(figures, side, perf.report["samples_ms"])
                record.listings[f"{case.name}: {'untuned' if side == 'peer' else 'tuned'}"] = perf.listing
                figures |= {"device": perf.report["device"], "search_ms": perf.report["setup_ms"]["search"]}


def main() -> int:
    parser = figures_parser(__doc__, ["table"], rounds=2)
    parser.add_argument("--budget", type=float, default=20, help="seconds of tuning for each row")
    options, ferrule, target, cases = start_on_zoo(parser)
    record = Record(options.out, "tuning")
    with tempfile.TemporaryDirectory() as empty:
        database = str(options.out / "tuning-db")
        ferrule = ferrule.with_variables(FERRULE_USER_DB_PATH=database, FERRULE_SYSTEM_DB_PATH=empty)
        for case in cases:
            compare(case, ferrule, target, options, record)
            ferrule.call("db", "export", str(options.out / "tuning.tsv"))
    return record.finish(COLUMNS)


if __name__ == "__main__":
    sys.exit(main())
