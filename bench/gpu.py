"""Ferrule beside `torch.compile` with frozen channels-last weights, cuDNN search, TF32 and a CUDA graph.

Peers compile side by side; then everything is timed one at a time, the two sides taking turns.
Speed is the peer's time over Ferrule's. The error is against PyTorch in strict fp32.
Ferrule runs with an empty user database.
"""

import argparse
import contextlib
import sys
import tempfile

from bench.accuracy import FP16_BOUND
from bench.files import RowFiles
from bench.harness import add_round, judge_against_pytorch, judge_against_spots, make_parser, write_files
from bench.peer_process import PeerProcess
from bench.perf import Ferrule, Perf
from bench.results import Results
from bench.rows import GPU_ROWS

COLUMNS = {
    "Ferrule ms": "{ferrule_ms:.3f}",
    "Peer ms": "{peer_ms:.3f}",
    "Speed": "{speed:.2f}x",
    "Cold compile s": "{cold_compile_s:.2f}",
    "Warm compile s": "{warm_compile_s:.2f}",
    "Weights held MB": "{weight_mb:.0f}",
    "Parameters MB": "{parameter_mb:.0f}",
}


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.results = options, Results(options.out, "gpu")
        self.ferrule = Ferrule(options.ferrule, [f"--{options.device}"], options.timeout)
        self.rows = write_files(options)

    def run_ferrule(self, files: RowFiles, label: str, environment: dict[str, str], cold: bool) -> Perf:
        """A cold run that a warm one follows is there for its compile time alone."""
        timed = not cold or (self.options.no_peer and not self.options.warm)
        environment = environment | ({"CUDA_CACHE_DISABLE": "1"} if cold else {})
        perf = self.ferrule.perf(files, files.row.iterations if timed else 1, environment)
        figures = self.results.rows[label]
        figures["cold_compile_s" if cold else "warm_compile_s"] = perf.compile_s
        figures["parameter_bytes"] = files.parameter_bytes()
        if cold:
            figures["cold_setup_ms"] = perf.report["setup_ms"]
        if timed:
            add_round(figures, "ferrule", perf.report["samples_ms"])
        self.results.add_perf(label, perf)
        return perf

    def alone(self, files: RowFiles, variant: dict[str, str]) -> None:
        label = " ".join([files.row.name, *(f"{name}={value}" for name, value in variant.items())])
        with self.results.step(label, "Ferrule") as figures, tempfile.TemporaryDirectory() as cache:
            for cold in [True, False] if self.options.warm else [True]:
                perf = self.run_ferrule(files, label, {"FERRULE_CACHE_DIR": cache} | variant, cold)
            figures |= judge_against_spots(files, perf.output, FP16_BOUND)

    def compile_peers(self, peers: list[PeerProcess]) -> None:
        for stage, together in [("write_references", True), ("search", False), ("compile", True)]:
            started = {peer: peer.start(stage) for peer in peers if together}
            for peer in peers:
                with self.results.step(peer.files.row.name, f"peer {stage}") as figures:
                    seconds = (started[peer] if together else peer.start(stage)).result()
                    if stage == "compile":
                        figures["peer_compile_s"] = seconds

    def beside(self, peer: PeerProcess) -> None:
        files, name = peer.files, peer.files.row.name
        with self.results.step(name, "both sides") as figures, tempfile.TemporaryDirectory() as cache:
            environment = {"FERRULE_CACHE_DIR": cache}
            self.run_ferrule(files, name, environment, cold=True)
            for _ in range(self.options.rounds):
                perf = self.run_ferrule(files, name, environment, cold=False)
                figures |= judge_against_pytorch(files, perf.output, FP16_BOUND)
                add_round(figures, "peer", peer.start("time").result())
            figures["peer"] = peer.start("describe").result()

    def run(self) -> int:
        with contextlib.ExitStack() as stack:
            if self.options.no_peer:
                for files in self.rows:
                    for variant in self.options.variant:
                        self.alone(files, variant)
            else:
                device = {"gpu": "cuda", "cpu": "cpu"}[self.options.device]
                peers = [stack.enter_context(PeerProcess(files, device)) for files in self.rows]
                self.compile_peers(peers)
                for peer in peers:
                    self.beside(peer)
            return self.results.finish(COLUMNS)


def assignments(text: str) -> dict[str, str]:
    return dict(item.split("=", 1) for item in text.split())


def main() -> int:
    parser = make_parser(__doc__, GPU_ROWS, rounds=2)
    add = parser.add_argument
    add("--device", choices=["gpu", "cpu"], default="gpu", help="cpu tests this script without a GPU")
    add(
        "--no-peer",
        action="store_true",
        help="one cold run a row, checked against stored samples; no PyTorch",
    )
    add("--warm", action="store_true", help="with --no-peer, a warm run too")
    add(
        "--variant",
        type=assignments,
        action="append",
        default=[{}],
        metavar="'NAME=VALUE ...'",
        help="with --no-peer, each row again in this environment; repeatable",
    )
    options = parser.parse_args()
    if any(options.variant) and not options.no_peer:
        parser.error("--variant needs --no-peer")
    return Benchmark(options).run()


if __name__ == "__main__":
    sys.exit(main())
