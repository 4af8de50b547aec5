"""Repeats a PyTorch classifier's operators in TensorFlow, channels last, as TF-Slim would write them."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Literal

import tensorflow as tf
import torch
from timm.layers import Conv2dSame
from timm.layers.pool2d_same import MaxPool2dSame
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from ferrule_bench.networks.vision import SameAveragePool

Pair = Sequence[int]
Padding = Pair | Literal["SAME"]


def padded(x: tf.Tensor, size: Pair, stride: Pair, padding: Padding) -> tuple[tf.Tensor, str]:
    """Returns the operand and the `padding` attribute that amount to PyTorch's even padding."""
    if isinstance(padding, str):
        return x, padding
    if not any(padding):
        return x, "VALID"
    same = [(-(-n // s) - 1) * s + k - n for n, k, s in zip(x.shape[1:3], size, stride, strict=True)]
    if same == [2 * amount for amount in padding]:
        return x, "SAME"
    return tf.pad(x, [[0, 0], [padding[0]] * 2, [padding[1]] * 2, [0, 0]]), "VALID"


class Translator(TorchDispatchMode):
    """Each ATen operator has a method of its name, which takes the operator's arguments in their order."""

    def __init__(self, variable: Callable[..., tf.Tensor]) -> None:
        super().__init__()
        self.variable = variable
        self.twins: dict[Tensor, tf.Tensor] = {}
        self.is_inside_layer = False

    def enter_layer(self, *_: Any) -> None:
        self.is_inside_layer = True

    def leave_layer(self, layer: nn.Module, inputs: tuple[Tensor], result: Tensor) -> None:
        """timm spells out TensorFlow's SAME padding, which is one attribute here."""
        x = self.twins[inputs[0]]
        if isinstance(layer, Conv2dSame):
            self.twins[result] = self.conv2d(
                x, layer.weight, layer.bias, layer.stride, "SAME", 1, layer.groups
            )
        else:
            pool = self.max_pool2d if isinstance(layer, MaxPool2dSame) else self.avg_pool2d
            self.twins[result] = pool(x, layer.kernel_size, layer.stride, "SAME")
        self.is_inside_layer = False

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Tensor:
        result = operator(*args, **kwargs or {})
        if self.is_inside_layer:
            return result
        defaults = [argument.default_value for argument in operator._schema.arguments[len(args) :]]
        first = [self.twins[x] for x in args[0]] if isinstance(args[0], list) else self.twins[args[0]]
        method = getattr(self, operator.overloadpacket.__name__.rstrip("_"))
        with torch._C._DisableTorchDispatch():
            self.twins[result] = method(first, *args[1:], *defaults)
        return result

    def conv2d(
        self, x: tf.Tensor, weight: Tensor, bias: Tensor | None, stride: Pair, padding: Padding, *rest: Any
    ) -> tf.Tensor:
        x, mode = padded(x, weight.shape[2:], stride, padding)
        _, groups = rest
        if groups == 1:
            y = tf.nn.conv2d(x, self.variable(weight, 2, 3, 1, 0), stride, mode)
        else:
            y = tf.nn.depthwise_conv2d(x, self.variable(weight, 2, 3, 0, 1), [1, *stride, 1], mode)
        return y if bias is None else tf.nn.bias_add(y, self.variable(bias))

    def batch_norm(self, x: tf.Tensor, *rest: Any) -> tf.Tensor:
        *vectors, _training, _momentum, epsilon, _cudnn = rest
        operands = map(self.variable, vectors)
        return tf.compat.v1.nn.fused_batch_norm(x, *operands, epsilon=epsilon, is_training=False)[0]

    def max_pool2d(self, x: tf.Tensor, size: Pair, stride: Pair, padding: Padding, *_: Any) -> tf.Tensor:
        x, mode = padded(x, size, stride, padding)
        return tf.nn.max_pool2d(x, size, stride, mode)

    def avg_pool2d(self, x: tf.Tensor, size: Pair, stride: Pair, padding: Padding, *_: Any) -> tf.Tensor:
        x, mode = padded(x, size, stride, padding)
        return tf.nn.avg_pool2d(x, size, stride, mode)

    def adaptive_avg_pool2d(self, x: tf.Tensor, _size: Pair) -> tf.Tensor:
        return tf.reduce_mean(x, [1, 2], keepdims=True)

    def pad(self, x: tf.Tensor, amounts: Sequence[int], _mode: str, value: float | None) -> tf.Tensor:
        left, right, top, bottom = amounts
        x = tf.pad(
            x, [[0, 0], [max(top, 0), bottom], [max(left, 0), right], [0, 0]], constant_values=value or 0
        )
        return x[:, max(-top, 0) :, max(-left, 0) :] if min(top, left) < 0 else x

    def linear(self, x: tf.Tensor, weight: Tensor, bias: Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, self.variable(weight, 1, 0)), self.variable(bias))

    def add(self, x: tf.Tensor, y: Tensor, _alpha: float) -> tf.Tensor:
        return x + self.twins[y]

    def cat(self, parts: list[tf.Tensor], _axis: int) -> tf.Tensor:
        return tf.concat(parts, 3)

    def relu(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(x)

    def hardtanh(self, x: tf.Tensor, *_: float) -> tf.Tensor:
        return tf.nn.relu6(x)

    def flatten(self, x: tf.Tensor, *_: int) -> tf.Tensor:
        return tf.squeeze(x, [1, 2])

    def dropout(self, x: tf.Tensor, *_: Any) -> tf.Tensor:
        return x


def translate(
    model: nn.Module, example: Tensor, image: tf.Tensor, variable: Callable[..., tf.Tensor]
) -> tf.Tensor:
    """It covers what the zoo's classifiers use, and the accuracy check shows that the twins agree."""
    translator = Translator(variable)
    translator.twins[example] = image
    with contextlib.ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, Conv2dSame | MaxPool2dSame | SameAveragePool):
                hooks.enter_context(layer.register_forward_pre_hook(translator.enter_layer))
                hooks.enter_context(layer.register_forward_hook(translator.leave_layer))
        with torch.inference_mode(), translator:  # In this mode operators arrive whole.
            return translator.twins[model(example)]
