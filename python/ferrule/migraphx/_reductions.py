"""Operators that combine elements: reductions, windows, products and recurrences."""

import enum
from collections.abc import Sequence
from typing import Any

from ferrule._errors import InputError
from ferrule._onnx import Graph
from ferrule.migraphx._lowering import BOOL, Lowering, Value, cast, plain

Ints = Sequence[int]


class pooling_mode(enum.IntEnum):
    average = 0
    max = 1
    lpnorm = 2


class rnn_direction(enum.IntEnum):
    forward = 0
    reverse = 1
    bidirectional = 2


def reduction(op_type: str) -> Lowering:
    return lambda g, x, *, axes=(): g.node(op_type, x.name, g.constant(axes))


def truth_reduction(op_type: str) -> Lowering:
    return lambda g, x, *, axes=(): cast(g, g.node(op_type, cast(g, x.name, BOOL), g.constant(axes)), x.code)


def arg_reduction(op_type: str) -> Lowering:
    return lambda g, x, *, axis=0, select_last_index=False: g.node(
        op_type, x.name, axis=axis, select_last_index=select_last_index
    )


def window(x: Value, padding: Ints, stride: Ints, dilation: Ints, padding_mode: int) -> dict[str, Any]:
    """The defaults are for two axes, and serve any number."""
    axes = x.shape.ndim() - 2
    modes = {0: None, 1: "SAME_LOWER", 2: "SAME_UPPER"}
    if padding_mode not in modes:
        raise InputError(f"padding_mode must be one of {list(modes)}")
    return {
        "auto_pad": modes[padding_mode],
        "pads": list(padding) * (2 if len(padding) == axes else 1)
        if any(padding) and not padding_mode
        else None,
        "strides": list(stride) if set(stride) != {1} else None,
        "dilations": list(dilation) if set(dilation) != {1} else None,
    }


def convolution(op_type: str) -> Lowering:
    def lowering(
        g: Graph,
        x: Value,
        w: Value,
        *,
        padding: Ints = (0, 0),
        stride: Ints = (1, 1),
        dilation: Ints = (1, 1),
        group: int = 1,
        padding_mode: int = 0,
    ) -> str:
        return g.node(
            op_type, x.name, w.name, group=group, **window(x, padding, stride, dilation, padding_mode)
        )

    return lowering


def pooling(
    g: Graph,
    x: Value,
    *,
    mode: int = pooling_mode.average,
    padding: Ints = (0, 0),
    padding_mode: int = 0,
    stride: Ints = (1, 1),
    lengths: Ints = (1, 1),
    dilations: Ints = (1, 1),
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    lp_order: int = 2,
    dyn_global: bool = False,
) -> str:
    kind = ("AveragePool", "MaxPool", "LpPool")[pooling_mode(mode)]
    order = lp_order if mode == pooling_mode.lpnorm else None
    if dyn_global:
        return g.node(f"Global{kind}", x.name, p=order)
    return g.node(
        kind,
        x.name,
        kernel_shape=list(lengths),
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad if mode == pooling_mode.average else None,
        p=order,
        **window(x, padding, stride, dilations, padding_mode),
    )


def recurrence(op_type: str, results: int) -> Lowering:
    """The results are all the hidden states, the last one, and an LSTM's last cell."""

    def lowering(
        g: Graph,
        *operands: Value,
        hidden_size: int = 1,
        actv_func: Sequence[Any] = (),
        direction: int = rnn_direction.forward,
        clip: float = 0.0,
        linear_before_reset: int = 0,
        input_forget: int = 0,
    ) -> list[str]:
        functions = [function.name().capitalize() for function in actv_func]
        # One direction's functions serve both.
        if (
            direction == rnn_direction.bidirectional
            and len(functions) == {"RNN": 1, "GRU": 2, "LSTM": 3}[op_type]
        ):
            functions *= 2
        return g.nodes(
            results,
            op_type,
            *(x.name for x in operands),
            hidden_size=hidden_size,
            activations=functions,
            direction=rnn_direction(direction).name,
            clip=float(clip) or None,
            linear_before_reset=linear_before_reset or None,
            input_forget=input_forget or None,
        )

    return lowering


OPERATORS: dict[str, Lowering] = {
    **{
        f"reduce_{kind.lower()}": reduction(f"Reduce{kind}") for kind in ("Max", "Mean", "Min", "Prod", "Sum")
    },
    "reduce_all": truth_reduction("ReduceMin"),
    "reduce_any": truth_reduction("ReduceMax"),
    "argmax": arg_reduction("ArgMax"),
    "argmin": arg_reduction("ArgMin"),
    "softmax": lambda g, x, *, axis=1: g.node("Softmax", x.name, axis=axis),
    "logsoftmax": lambda g, x, *, axis=1: g.node("LogSoftmax", x.name, axis=axis),
    "prefix_scan_sum": lambda g, x, *, axis=0, exclusive=False, reverse=False: g.node(
        "CumSum", x.name, g.constant(axis), exclusive=exclusive, reverse=reverse
    ),
    "topk": lambda g, x, *, k=1, axis=0, largest=True: g.nodes(
        2, "TopK", x.name, g.constant([k]), axis=axis, largest=largest
    ),
    "lrn": lambda g, x, *, alpha=0.0001, beta=0.75, bias=1.0, size=1: g.node(
        "LRN", x.name, alpha=float(alpha), beta=float(beta), bias=float(bias), size=size
    ),
    "pooling": pooling,
    "dot": plain("MatMul"),
    "quant_dot": plain("MatMulInteger"),
    "convolution": convolution("Conv"),
    "convolution_backwards": convolution("ConvTranspose"),
    "quant_convolution": convolution("ConvInteger"),
    "rnn": recurrence("RNN", 2),
    "gru": recurrence("GRU", 2),
    "lstm": recurrence("LSTM", 3),
}
