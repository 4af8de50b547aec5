"""A cold convolution find beside PyTorch's deterministic cuDNN search, on two layers of a video autoencoder.

Each find is a new process with nothing set, no database and no compiled kernel. Both sides then run bf16,
channels last, on random data, and report the mean of calls issued back to back, taking turns.
Speed is the peer's time over Ferrule's. The error is that of `ferrule convbfp16`'s own check.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from bench.figures import Figures, Record, add_round
from bench.harness import figures_parser
from ferrule_bench.command import Ferrule
from ferrule_bench.machine import Machine
from ferrule_bench.options import build_of

COLUMNS = {
    "Find s": "{find_s:.2f}",
    "Timed": "{timed}",
    "Solver": "{solver}",
    "Ferrule ms": "{ferrule_ms:.3f}",
    "Peer ms": "{peer_ms:.3f}",
    "Speed": "{speed:.2f}x",
    "Peer search s": "{peer_search_s:.2f}",
}
DIRECTIONS = {"forward": 1, "data": 2, "weights": 4}
FILTER = 3
CALLS = 40  # After one that is not timed.


@dataclass(frozen=True)
class Layer:
    """One item, no padding, and as many filters as channels."""

    channels: int
    size: tuple[int, int, int]

    def words(self, direction: str) -> list[str]:
        depth, height, width = self.size
        return (
            f"--spatial_dim 3 -n 1 -c {self.channels} -k {self.channels}"
            f" --in_d {depth} -H {height} -W {width}"
            f" --fil_d {FILTER} -y {FILTER} -x {FILTER} -I NDHWC -f NDHWC -O NDHWC"
            f" -F {DIRECTIONS[direction]} -t 1 -i {CALLS + 1}"
        ).split()


LAYERS = {"A": Layer(96, (6, 482, 834)), "B": Layer(384, (3, 122, 210)), "tiny": Layer(8, (4, 6, 7))}


def peer_call(layer: Layer, direction: str, device: str) -> Callable[[], object]:
    def random(count: int, size: tuple[int, ...]) -> torch.Tensor:
        options = {"dtype": torch.bfloat16, "device": device, "memory_format": torch.channels_last_3d}
        return torch.empty(count, layer.channels, *size, **options).uniform_(-1, 1)

    x, w = random(1, layer.size), random(layer.channels, (FILTER,) * 3)
    # No bias, then strides, padding, dilations, not transposed, output padding and groups.
    rest = (None, [1] * 3, [0] * 3, [1] * 3, False, [0] * 3, 1)
    if direction == "forward":
        return lambda: torch.ops.aten.convolution(x, w, *rest)
    dy = random(1, tuple(size - FILTER + 1 for size in layer.size))
    wanted = [direction == "data", direction == "weights", False]
    return lambda: torch.ops.aten.convolution_backward(dy, x, w, *rest, wanted)


def mean_ms(call: Callable[[], object], calls: int, device: str) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    synchronize()
    return (time.perf_counter() - start) * 1000 / calls


def found_in(listing: str, pattern: str) -> str:
    match = re.search(pattern, listing)
    if not match:
        raise ValueError(f"nothing matches {pattern} in\n{listing}")
    return match[1]


def cold_figures(listing: str) -> Figures:
    return {
        "device": found_in(listing, r"Target: \w+ \((.*)\)"),
        "find_s": float(found_in(listing, r"find: (\S+) s")),
        "timed": int(found_in(listing, r"(\d+) timed")),
        "solver": found_in(listing, r"Solution: \d+/(\w+)"),
        "choice": found_in(listing, r"chose (.*)"),
        "error": float(found_in(listing, r"Verifies OK .* \((\S+) <")),
        "accurate": True,
    }


def compare(name: str, direction: str, ferrule: Ferrule, device: str, rounds: int, record: Record) -> None:
    layer, label = LAYERS[name], f"{name} {direction}"
    with (
        record.step(label, "both sides") as figures,
        tempfile.TemporaryDirectory() as own,
        tempfile.TemporaryDirectory() as empty,
    ):
        environment = {"FERRULE_CACHE_DIR": own, "FERRULE_USER_DB_PATH": own, "FERRULE_SYSTEM_DB_PATH": empty}
        # The trace only prints.
        environment |= {"CUDA_CACHE_DISABLE": "1", "FERRULE_TRACE_BENCHMARKING": "1"}
        call = peer_call(layer, direction, device)
        figures["peer_search_s"] = mean_ms(call, 1, device) / 1000
        figures["peer"] = {"torch": str(torch.__version__), "cudnn": torch.backends.cudnn.version()}
        torch.cuda.empty_cache()
        for turn in range(rounds):
            words = [*layer.words(direction), "-V", "0" if turn else "1"]
            done = ferrule.with_variables(**environment).on_target("convbfp16", *words)
            listing = done.stderr + done.stdout
            if turn == 0:
                record.listings[label] = listing
                figures |= cold_figures(listing)
            add_round(figures, "ferrule", [float(found_in(listing, r"Elapsed: (\S+) ms"))])
            call()
            add_round(figures, "peer", [mean_ms(call, CALLS, device)])


def main() -> int:
    parser = figures_parser(__doc__, ["A", "B"], rounds=3)
    options = parser.parse_args()
    if unknown := set(options.rows) - LAYERS.keys():
        parser.error(f"no layer is called {min(unknown)}; the layers are {', '.join(LAYERS)}")
    ferrule = build_of(options, Machine())
    device = "cuda" if ferrule.target_and_device()[0] == "gpu" else "cpu"
    torch.backends.cudnn.benchmark = torch.backends.cudnn.deterministic = True
    record = Record(options.out, "conv")
    for name in dict.fromkeys(options.rows):
        for direction in DIRECTIONS:
            compare(name, direction, ferrule, device, options.rounds, record)
    return record.finish(COLUMNS)


if __name__ == "__main__":
    sys.exit(main())
