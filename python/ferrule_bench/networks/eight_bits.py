"""Shows what 8 bits cost a network, by rounding the operands of its layers and computing in fp32."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

LAYERS = (functional.linear, functional.conv1d, functional.conv2d)


class RoundOperands(TorchFunctionMode):
    """Activations get the range that they have, and weights a scale for each output channel."""

    def __init__(self, precision: str) -> None:
        super().__init__()
        self.is_int8 = precision == "int8"

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function in LAYERS:
            args = (self.activations(args[0]), self.weights(args[1]), *args[2:])
        elif function is torch.addmm:  # GPT-2's layers, whose weights lie the other way.
            args = (args[0], self.activations(args[1]), self.weights(args[2].T).T)
        return function(*args, **(kwargs or {}))

    def activations(self, x: Tensor) -> Tensor:
        span = x.max().clamp(min=0) - x.min().clamp(max=0)
        return self.rounded(x, span / 255 if self.is_int8 else x.abs().max() / 448)

    def weights(self, w: Tensor) -> Tensor:
        largest = w.abs().amax(tuple(range(1, w.dim())), keepdim=True)
        return self.rounded(w, largest / (127 if self.is_int8 else 448))

    def rounded(self, x: Tensor, scale: Tensor) -> Tensor:
        scaled = x / scale.clamp(min=1e-30)
        return (scaled.round() if self.is_int8 else scaled.to(torch.float8_e4m3fn).float()) * scale
