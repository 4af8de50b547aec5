"""One program for every sequence length, beside a program compiled for just one.

The open program binds 50 lengths that it has not seen, in no order; a bind lasts from new inputs until they
can be launched. Then both programs run at the row's own length, taking turns. Cost is the open program's
time over the static one's. The error is the open program's, against stored samples of PyTorch's output.
"""

import argparse
import dataclasses
import random
import statistics
import sys

from bench.accuracy import FP16_BOUND
from bench.files import RowFiles
from bench.harness import add_round, judge_against_spots, make_parser, write_files
from bench.perf import Ferrule
from bench.results import Results
from bench.rows import SHAPE_ROWS

LONGEST = 512
COLUMNS = {
    "Median bind ms": "{median_bind_ms:.2f}",
    "Slowest bind ms": "{slowest_bind_ms:.2f}",
    "Open ms": "{open_ms:.3f}",
    "Static ms": "{static_ms:.3f}",
    "Cost": "{cost:.2f}x",
}


def measure(files: RowFiles, options: argparse.Namespace, results: Results) -> None:
    row = files.row
    lengths = random.Random(0).sample([n for n in range(1, LONGEST + 1) if n != row.network.size], 50)
    static = Ferrule(options.ferrule, [f"--{options.device}"], options.timeout)
    flags = ["--dim-param", "@length", f"{{min:1,max:{LONGEST}}}", "--bind-at", "@length", *map(str, lengths)]
    for_any_length = dataclasses.replace(static, flags=static.flags + flags)
    with results.step(row.name, "both programs") as figures:
        binds = figures["binds_ms"] = []
        for _ in range(options.rounds):
            add_round(figures, "static", static.perf(files, row.iterations, {}).report["samples_ms"])
            perf = for_any_length.perf(files, row.iterations, {})
            add_round(figures, "open", perf.report["samples_ms"])
            binds += [bind["ms"] for bind in perf.report["binds"]]
        results.add_perf(row.name, perf)
        figures |= judge_against_spots(files, perf.output, FP16_BOUND)
        figures["median_bind_ms"], figures["slowest_bind_ms"] = statistics.median(binds), max(binds)
        figures["cost"] = figures["open_ms"] / figures["static_ms"]


def main() -> int:
    parser = make_parser(__doc__, SHAPE_ROWS, rounds=2)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    options = parser.parse_args()
    results = Results(options.out, "shapes")
    for files in write_files(options):
        measure(files, options, results)
    return results.finish(COLUMNS)


if __name__ == "__main__":
    sys.exit(main())
