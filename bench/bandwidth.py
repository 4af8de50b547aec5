"""Memory-bound layers on large fp16 tensors, beside PyTorch's plain copy of as many bytes.

Speed is the copy's time over the layer's: the share of the copy's bandwidth that the layer reaches. Its bytes
are those of its input and output. Images are channels last. Outputs are checked against PyTorch's in fp32.
"""

import sys
from collections.abc import Callable

import torch
from torch.nn import functional

from bench import layers
from bench.conv import mean_ms
from bench.layers import Layer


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


def copy(_: Layer, operands: list[torch.Tensor], result: torch.Tensor) -> list[float]:
    source, destination = operands[0].new_zeros(2, (operands[0].numel() + result.numel()) // 2)
    return [mean_ms(lambda: destination.copy_(source), layers.CALLS, result.device.type) for _ in range(3)]


if __name__ == "__main__":
    sys.exit(layers.main(__doc__, LAYERS, copy, {"Copy ms": "{peer_ms:.4f}", "Speed": "{speed:.0%}"}))
