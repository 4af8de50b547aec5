"""Shows what 8 or 4 bits cost a network, by rounding the operands of its layers and computing in fp32."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

LAYERS = (functional.linear, functional.conv1d, functional.conv2d)
GROUP = 32


def in_four_bits(w: Tensor) -> Tensor:
    groups = functional.pad(w, (0, -w.shape[1] % GROUP)).unflatten(1, (-1, GROUP))
    low, high = groups.amin(2, keepdim=True).clamp(max=0), groups.amax(2, keepdim=True).clamp(min=0)
    step = ((high - low) / 15).clamp(min=1e-30)
    zero = (-low / step).round()
    return ((((groups / step).round() + zero).clamp(0, 15) - zero) * step).flatten(1)[:, : w.shape[1]]


class RoundOperands(TorchFunctionMode):
    """In 8 bits, activations get the range that they have, and weights a scale for each output channel.

    In 4 bits only the weights of products are rounded, to the nearest step of their group's range.
    """

    def __init__(self, precision: str) -> None:
        super().__init__()
        self.is_int8, self.is_int4 = precision == "int8", precision == "int4"

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function in LAYERS:
            args = (self.activations(args[0]), self.weights(args[1]), *args[2:])
        elif function is torch.addmm:  # GPT-2's layers, whose weights lie the other way.
            args = (args[0], self.activations(args[1]), self.weights(args[2].T).T)
        return function(*args, **(kwargs or {}))

    def activations(self, x: Tensor) -> Tensor:
        if self.is_int4:
            return x
        span = x.max().clamp(min=0) - x.min().clamp(max=0)
        return self.rounded(x, span / 255 if self.is_int8 else x.abs().max() / 448)

    def weights(self, w: Tensor) -> Tensor:
        if self.is_int4:
            return in_four_bits(w) if w.dim() == 2 else w
        largest = w.abs().amax(tuple(range(1, w.dim())), keepdim=True)
        return self.rounded(w, largest / (127 if self.is_int8 else 448))

    def rounded(self, x: Tensor, scale: Tensor) -> Tensor:
        scaled = x / scale.clamp(min=1e-30)
        return (scaled.round() if self.is_int8 else scaled.to(torch.float8_e4m3fn).float()) * scale
