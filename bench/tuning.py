"""Each row with no database beside the same row after `ferrule tune`, the two taking turns. No PyTorch.

Speed is the untuned time over the tuned. Both outputs are checked against stored samples, and the worse error
is shown. The shipped database is left out, so OUT/tuning-db ends up with all that the rows need, ready for
`ferrule db export`. A database that is already there is added to.
"""

import argparse
import dataclasses
import re
import sys
import tempfile
import time

from bench.accuracy import FP16_BOUND, FP32_BOUND
from bench.files import RowFiles
from bench.harness import add_round, judge_against_spots, make_parser, write_files
from bench.perf import Ferrule, model_words
from bench.results import Results
from bench.rows import GPU_ROWS

COLUMNS = {
    "Untuned ms": "{peer_ms:.3f}",
    "Tuned ms": "{ferrule_ms:.3f}",
    "Speed": "{speed:.3f}x",
    "Tuning s": "{tuning_s:.1f}",
    "Timed": "{timed}",
}


def compare(files: RowFiles, options: argparse.Namespace, results: Results) -> None:
    row = files.row
    ferrule = Ferrule(options.ferrule, [f"--{options.device}"], options.timeout)
    bound = FP16_BOUND if row.half or options.device == "gpu" else FP32_BOUND
    with results.step(row.name, "untuned and tuned") as figures, tempfile.TemporaryDirectory() as empty:
        tuned = {"FERRULE_USER_DB_PATH": str(options.out / "tuning-db"), "FERRULE_SYSTEM_DB_PATH": empty}
        tuner = dataclasses.replace(ferrule, timeout_s=options.timeout + options.budget)
        words = [*model_words(files), "--budget", str(options.budget)]
        start = time.perf_counter()
        listing = tuner.run("tune", words, tuned | {"FERRULE_TRACE_BENCHMARKING": "1"}).listing
        figures["tuning_s"] = time.perf_counter() - start
        figures["timed"] = sum(map(int, re.findall(r"(\d+) timed in", listing)))
        results.listings[f"{row.name}: tune"] = listing

        verdicts = []
        for _ in range(options.rounds):
            untuned = ferrule.perf(files, row.iterations, {"FERRULE_DISABLE_FIND_DB": "1"})
            verdicts.append(judge_against_spots(files, untuned.output, bound))
            add_round(figures, "peer", untuned.report["samples_ms"])
            results.listings[f"{row.name}: untuned"] = untuned.listing
            perf = ferrule.perf(files, row.iterations, tuned)
            verdicts.append(judge_against_spots(files, perf.output, bound))
            add_round(figures, "ferrule", perf.report["samples_ms"])
            results.add_perf(row.name, perf)
        figures |= max(verdicts, key=lambda verdict: (not verdict["accurate"], verdict["error"]))


def main() -> int:
    parser = make_parser(__doc__, GPU_ROWS, rounds=2)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--budget", type=float, default=20, help="seconds of tuning for each row")
    options = parser.parse_args()
    results = Results(options.out, "tuning")
    for files in write_files(options):
        compare(files, options, results)
    return results.finish(COLUMNS)


if __name__ == "__main__":
    sys.exit(main())
