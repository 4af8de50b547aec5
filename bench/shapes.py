"""One program for every sequence length, beside a program compiled for just one.

The open program binds 50 lengths that it has not seen, in no order; a bind lasts from new inputs until they
can be launched. Then both programs run at the row's own length, taking turns. Cost is the open program's
time over the static one's. The error is the open program's, against stored samples of PyTorch's output.
"""

import argparse
import random
import statistics
import sys

from bench.figures import Record, add_check, add_round
from bench.harness import figures_parser, start_on_zoo
from ferrule_bench.accuracy import judge_by_samples
from ferrule_bench.cases import Case
from ferrule_bench.command import Ferrule

LONGEST = 512
COLUMNS = {
    "Median bind ms": "{median_bind_ms:.2f}",
    "Slowest bind ms": "{slowest_bind_ms:.2f}",
    "Open ms": "{open_ms:.3f}",
    "Static ms": "{static_ms:.3f}",
    "Cost": "{cost:.2f}x",
}


def measure(case: Case, static: Ferrule, target: str, options: argparse.Namespace, record: Record) -> None:
    own_length, iterations = case.inputs[0].shape[1], case.iterations_on(target, options.threads)
    lengths = random.Random(0).sample([n for n in range(1, LONGEST + 1) if n != own_length], 50)
    flags = ["--dim-param", "@length", f"{{min:1,max:{LONGEST}}}", "--bind-at", "@length", *map(str, lengths)]
    with record.step(case.name, "both programs") as figures:
        binds = figures["binds_ms"] = []
        for _ in range(options.rounds):
            add_round(figures, "static", static.perf(case, iterations).report["samples_ms"])
            perf = static.with_flags(*flags).perf(case, iterations)
            add_round(figures, "open", perf.report["samples_ms"])
            add_check(figures, judge_by_samples(case, perf.outputs, case.is_strict_on(target)))
            binds += [bind["ms"] for bind in perf.report["binds"]]
            record.add_perf(case.name, perf)
        figures["median_bind_ms"], figures["slowest_bind_ms"] = statistics.median(binds), max(binds)
        figures["cost"] = figures["open_ms"] / figures["static_ms"]


def main() -> int:
    parser = figures_parser(__doc__, ["bert-base-open_1_fp16", "bert-base-open_16_fp16"], rounds=2)
    options, ferrule, target, cases = start_on_zoo(parser)
    record = Record(options.out, "shapes")
    for case in cases:
        measure(case, ferrule, target, options, record)
    return record.finish(COLUMNS)


if __name__ == "__main__":
    sys.exit(main())
