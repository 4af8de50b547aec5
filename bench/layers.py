"""One fp16 layer as a model of its own, timed beside a peer and checked against PyTorch in fp32."""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import torch

from bench.figures import Record, add_round
from bench.harness import figures_parser
from ferrule_bench.command import Ferrule
from ferrule_bench.machine import Machine
from ferrule_bench.options import build_of

BOUND = 2e-3
CALLS = 50


@dataclass(frozen=True)
class Layer:
    """`nodes` and `compute` make y from x, and from constants of the shapes in `weights`."""

    shape: tuple[int, ...]
    nodes: str
    compute: Callable[..., torch.Tensor]
    weights: dict[str, tuple[int, ...]] = field(default_factory=dict)


# Samples of the peer's time in milliseconds, for a layer, its operands and its result.
Peer = Callable[[Layer, list[torch.Tensor], torch.Tensor], list[float]]


def write_model(path: Path, layer: Layer, weights: list[torch.Tensor], result: torch.Size) -> None:
    ports = f"(float16{list(layer.shape)} x) => (float16{list(result)} y)"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {ports} {{ {layer.nodes} }}')
    for name, weight in zip(layer.weights, weights, strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.cpu().numpy(), name))
    onnx.save(model, path)


def compare(name: str, layer: Layer, peer: Peer, ferrule: Ferrule, rounds: int, record: Record) -> None:
    device = "cuda" if ferrule.target_and_device()[0] == "gpu" else "cpu"
    with record.step(name, "both sides") as figures, tempfile.TemporaryDirectory() as folder:
        model, given, report = (Path(folder, file) for file in ("model.onnx", "x.npy", "report.json"))
        operands = [torch.randn(s, device=device).half() for s in (layer.shape, *layer.weights.values())]
        expected = layer.compute(*(operand.float() for operand in operands))
        write_model(model, layer, operands[1:], expected.shape)
        np.save(given, operands[0].cpu().numpy())
        words = ["--input", str(given), "-n", str(CALLS), "--report", str(report), "--save-outputs", folder]
        for _ in range(rounds):
            record.listings[name] = ferrule.on_target("perf", str(model), *words).stdout
            profile = json.loads(report.read_bytes())
            add_round(figures, "ferrule", profile["samples_ms"])
            add_round(figures, "peer", peer(layer, operands, expected))
        actual = torch.from_numpy(np.load(Path(folder, "output_0.npy"))).to(device)
        error = float((actual - expected).abs().max() / expected.abs().max())
        figures |= {"device": profile["device"], "error": error, "accurate": error <= BOUND}
        figures["solvers"] = ", ".join(step["solver"] for step in profile["steps"])


def main(description: str | None, layers: dict[str, Layer], peer: Peer, columns: dict[str, str]) -> int:
    """The layer called tiny is for tests, and runs only when it is named."""
    parser = figures_parser(description, [name for name in layers if name != "tiny"], rounds=1)
    options = parser.parse_args()
    if unknown := set(options.rows) - layers.keys():
        parser.error(f"no layer is called {min(unknown)}; the layers are {', '.join(layers)}")
    ferrule = build_of(options, Machine())
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    record = Record(options.out, Path(sys.argv[0]).stem)
    for name in dict.fromkeys(options.rows):
        compare(name, layers[name], peer, ferrule, max(options.rounds, 1), record)
    return record.finish({"Solver": "{solvers}", "Ferrule ms": "{ferrule_ms:.4f}", **columns})
