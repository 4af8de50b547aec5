"""Memory-bound layers on large fp16 tensors, beside PyTorch's plain copy of as many bytes.

Speed is the copy's time over the layer's: the share of the copy's bandwidth that the layer reaches. Its bytes
are those of its input and output. Images are channels last. Outputs are checked against PyTorch's in fp32.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import torch
from torch.nn import functional

from bench.conv import mean_ms
from bench.figures import Record, add_round
from bench.harness import figures_parser
from ferrule_bench.command import Ferrule
from ferrule_bench.machine import Machine
from ferrule_bench.options import build_of

COLUMNS = {"Ferrule ms": "{ferrule_ms:.4f}", "Copy ms": "{peer_ms:.4f}", "Speed": "{speed:.0%}"}
BOUND = 2e-3
CALLS = 50


@dataclass(frozen=True)
class Layer:
    """`nodes` and `compute` make y from x, and from constants of the shapes in `weights`."""

    shape: tuple[int, ...]
    nodes: str
    compute: Callable[..., torch.Tensor]
    weights: dict[str, tuple[int, ...]] = field(default_factory=dict)


def on_image(
    shape: tuple[int, ...], node: str, compute: Callable[..., torch.Tensor], **weights: tuple[int, ...]
) -> Layer:
    nodes = f"a = Transpose<perm=[0,3,1,2]>(x) b = {node} y = Transpose<perm=[0,2,3,1]>(b)"
    return Layer(shape, nodes, lambda x, *w: compute(x.permute(0, 3, 1, 2), *w).permute(0, 2, 3, 1), weights)


def grouped(channels_in_group: int, taps: int = 3, stride: int = 1) -> Layer:
    groups, pad = 256 // channels_in_group, taps // 2
    return on_image(
        (80, 56, 56, 256),
        f"Conv<group={groups}, pads={[pad] * 4}, strides={[stride] * 2}>(a, w)",
        lambda x, w: functional.conv2d(x, w, None, stride, pad, 1, groups),
        w=(256, channels_in_group, taps, taps),
    )


def transpose(shape: tuple[int, ...], *order: int) -> Layer:
    return Layer(shape, f"y = Transpose<perm={list(order)}>(x)", lambda x: x.permute(order))


LAYERS = {
    "layer-norm": Layer(
        (65536, 1024),
        "y = LayerNormalization(x, w, b)",
        lambda x, w, b: functional.layer_norm(x, (1024,), w, b),
        {"w": (1024,), "b": (1024,)},
    ),
    "group-norm": on_image(
        (48, 64, 64, 320),
        "GroupNormalization<num_groups=32>(a, w, c)",
        lambda x, w, c: functional.group_norm(x, 32, w, c),
        w=(320,),
        c=(320,),
    ),
    "softmax": Layer((131072, 512), "y = Softmax(x)", lambda x: x.softmax(-1)),
    "softmax-vocabulary": Layer((2048, 32000), "y = Softmax(x)", lambda x: x.softmax(-1)),
    "max-pool": on_image(
        (128, 112, 112, 64),
        "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)",
        lambda x: functional.max_pool2d(x, 3, 2, 1),
    ),
    "average-pool": on_image(
        (192, 35, 35, 288),
        "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(a)",
        lambda x: functional.avg_pool2d(x, 3, 1, 1),
    ),
    "global-pool": on_image((160, 56, 56, 256), "GlobalAveragePool(a)", lambda x: x.mean((2, 3), True)),
    "depthwise": grouped(1),
    "depthwise-stride-2": grouped(1, stride=2),
    "depthwise-5x5": grouped(1, taps=5),
    "groups-of-4": grouped(4),
    "transpose": transpose((8192, 8192), 1, 0),
    "to-channels-first": transpose((80, 56, 56, 256), 0, 3, 1, 2),
    "gather": Layer(
        (65536, 1024),
        "i = Constant<value_ints=" + str([n * 40503 % 65536 for n in range(65536)]) + ">() y = Gather(x, i)",
        lambda x: x[torch.arange(65536) * 40503 % 65536],
    ),
    "tiny": transpose((40, 48), 1, 0),
}


def write_model(path: Path, layer: Layer, weights: list[torch.Tensor], result: torch.Size) -> None:
    ports = f"(float16{list(layer.shape)} x) => (float16{list(result)} y)"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {ports} {{ {layer.nodes} }}')
    for name, weight in zip(layer.weights, weights, strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.cpu().numpy(), name))
    onnx.save(model, path)


def compare(name: str, ferrule: Ferrule, device: str, rounds: int, record: Record) -> None:
    layer = LAYERS[name]
    with record.step(name, "both sides") as figures, tempfile.TemporaryDirectory() as folder:
        model, given, report = (Path(folder, file) for file in ("model.onnx", "x.npy", "report.json"))
        x, *weights = (torch.randn(s, device=device).half() for s in (layer.shape, *layer.weights.values()))
        expected = layer.compute(x.float(), *(weight.float() for weight in weights))
        write_model(model, layer, weights, expected.shape)
        np.save(given, x.cpu().numpy())
        source, destination = x.new_zeros(2, (x.numel() + expected.numel()) // 2)
        for _ in range(rounds):
            words = [
                "--input",
                str(given),
                "-n",
                str(CALLS),
                "--report",
                str(report),
                "--save-outputs",
                folder,
            ]
            record.listings[name] = ferrule.on_target("perf", str(model), *words).stdout
            profile = json.loads(report.read_bytes())
            add_round(figures, "ferrule", [sum(step["ms"] for step in profile["steps"])])
            copies = [mean_ms(lambda: destination.copy_(source), CALLS, device) for _ in range(3)]
            add_round(figures, "peer", copies)
        actual = torch.from_numpy(np.load(Path(folder, "output_0.npy"))).to(device)
        error = float((actual - expected).abs().max() / expected.abs().max())
        figures |= {"device": profile["device"], "error": error, "accurate": error <= BOUND}


def main() -> int:
    parser = figures_parser(__doc__, [name for name in LAYERS if name != "tiny"], rounds=1)
    options = parser.parse_args()
    if unknown := set(options.rows) - LAYERS.keys():
        parser.error(f"no layer is called {min(unknown)}; the layers are {', '.join(LAYERS)}")
    ferrule = build_of(options, Machine())
    device = "cuda" if ferrule.target_and_device()[0] == "gpu" else "cpu"
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    record = Record(options.out, "bandwidth")
    for name in dict.fromkeys(options.rows):
        compare(name, ferrule, device, max(options.rounds, 1), record)
    return record.finish(COLUMNS)


if __name__ == "__main__":
    sys.exit(main())
