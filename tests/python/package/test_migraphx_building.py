"""Programs that are built from MIGraphX's operators, against NumPy's formulas."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import ferrule.migraphx as migraphx
from ferrule.migraphx import _macros, _op
from tests.python.onnx_models import random

X, Y, IMAGE, KERNEL = random(3, 4), random(4, 3).T, random(1, 2, 5, 5), random(3, 2, 2, 2)
SMALL, LARGE = np.tanh(X), 1 + abs(X)
FLAGS, OTHER_FLAGS, ROW = (X > 0).astype(np.float32), (Y > 0).astype(np.float32), random(4)
BYTES, AT = (10 * X).astype(np.int8), np.array([[2, 0, 1, 0]])
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def windows(x, size, pad=0, fill=0, step=1):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::step, ::step]


def convolved(x, w, **options):
    return np.einsum("nchwij,kcij->nkhw", windows(x, w.shape[-1], **options), w)


def scattered(combine, at):
    result = X.copy()
    result[at] = combine(X[at], ROW)
    return result


COMBINE = {"none": lambda a, b: b, "add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
# A name, its attributes, the operands and the result.
OPERATORS = [
    *(
        (f, {}, [X], getattr(np, f)(X))
        for f in ["abs", "ceil", "cos", "cosh", "exp", "floor", "sign", "sin", "sinh", "tan", "tanh"]
    ),
    *((f, {}, [LARGE], getattr(np, f)(LARGE)) for f in ["acosh", "asinh", "atan", "log", "log2", "sqrt"]),
    *((f, {}, [SMALL], getattr(np, f)(SMALL)) for f in ["acos", "asin", "atanh"]),
    *((f, {}, [X, Y], getattr(np, f)(X, Y)) for f in ["add", "mod", "fmod", "equal", "greater", "less"]),
    *(
        (f"logical_{f}", {}, [FLAGS, OTHER_FLAGS], getattr(np, f"logical_{f}")(X > 0, Y > 0))
        for f in ("and", "or", "xor")
    ),
    *(
        (f"reduce_{f}", {"axes": [-1]}, [X], getattr(np, f)(X, -1, keepdims=True))
        for f in ["max", "mean", "min", "prod", "sum"]
    ),
    *(
        (f"reduce_{f}", {"axes": [0]}, [FLAGS], getattr(np, f)(FLAGS, 0, keepdims=True))
        for f in ("all", "any")
    ),
    *((f, {"axis": 1}, [X], getattr(np, f)(X, 1, keepdims=True)) for f in ("argmax", "argmin")),
    *((f, {}, [X], X) for f in ("identity", "contiguous", "layout")),
    *((f, {"dims": [0, 2, -1]}, [X], X.reshape(3, 2, 2)) for f in ("reshape", "reshape_lazy")),
    *((f"scatter_{k}", {}, [X, AT, ROW[None]], scattered(f, (AT[0], range(4)))) for k, f in COMBINE.items()),
    *((f"scatternd_{k}", {}, [X, AT[:, :1], ROW[None]], scattered(f, 2)) for k, f in COMBINE.items()),
    ("sub", {}, [X, Y], X - Y),
    ("mul", {}, [X, Y], X * Y),
    ("div", {}, [X, Y], X / Y),
    ("mod", {}, [BYTES, np.full_like(BYTES, -3)], BYTES % -3),
    ("pow", {}, [LARGE, Y], LARGE**Y),
    ("max", {}, [X, Y], np.maximum(X, Y)),
    ("min", {}, [X, Y], np.minimum(X, Y)),
    ("sqdiff", {}, [X, Y], (X - Y) ** 2),
    ("prelu", {}, [X, Y], np.where(X > 0, X, X * Y)),
    ("bitwise_and", {}, [BYTES, BYTES[::-1]], BYTES & BYTES[::-1]),
    ("not", {}, [FLAGS], 1 - FLAGS),
    ("neg", {}, [X], -X),
    ("erf", {}, [X], erf(X)),
    ("relu", {}, [X], np.maximum(X, 0)),
    ("sigmoid", {}, [X], sigmoid(X)),
    ("recip", {}, [X], 1 / X),
    ("rsqrt", {}, [LARGE], LARGE**-0.5),
    ("nearbyint", {}, [np.float32([0.5, 1.5, -2.6])], [0, 2, -3]),
    ("isnan", {}, [np.float32([np.nan, np.inf])], [True, False]),
    ("isinf", {}, [np.float32([np.nan, np.inf])], [False, True]),
    ("elu", {"alpha": 2}, [X], np.where(X > 0, X, 2 * np.expm1(X))),
    ("leaky_relu", {}, [X], np.where(X > 0, X, X / 100)),
    ("clip", {}, [X, -abs(Y), abs(Y)], np.clip(X, -abs(Y), abs(Y))),
    ("where", {}, [FLAGS, X, Y], np.where(FLAGS, X, Y)),
    ("convert", {"target_type": 8}, [10 * X], BYTES),
    ("quantizelinear", {}, [np.float32([-1, 1.3, 999]), np.float32([0.5] * 3)], [0, 3, 255]),
    ("quantizelinear", {}, [np.float32([-99, 1.3]), np.float32([0.5] * 2), np.int8([1, 1])], [-128, 4]),
    ("dequantizelinear", {}, [BYTES, Y, BYTES[::-1]], (BYTES - BYTES[::-1]) * Y),
    ("transpose", {"permutation": [0, 2, 3, 1]}, [IMAGE], IMAGE.transpose(0, 2, 3, 1)),
    ("flatten", {"axis": 2}, [IMAGE], IMAGE.reshape(2, 25)),
    ("squeeze", {"axes": [0]}, [IMAGE], IMAGE[0]),
    ("squeeze", {}, [X[:1, :1]], X[0, :1]),
    ("unsqueeze", {"axes": [0, -1]}, [X], X[None, ..., None]),
    ("unsqueeze", {"axes": [1, 3], "steps": [2]}, [X], X.reshape(3, 2, 2, 1)),
    ("multibroadcast", {"out_lens": [3, 4]}, [ROW], [ROW] * 3),
    ("multibroadcast", {}, [ROW, X], [ROW] * 3),
    ("broadcast", {"axis": 0, "out_lens": [4, 2]}, [ROW], np.transpose([ROW] * 2)),
    ("scalar", {"scalar_bcst_dims": [2, 2]}, [np.float32(3)], [[3, 3]] * 2),
    ("slice", {"axes": [1], "starts": [-3], "ends": [99]}, [X], X[:, 1:]),
    ("step", {"axes": [0, 1], "steps": [2, 3]}, [X], X[::2, ::3]),
    ("reverse", {"axes": [1]}, [X], X[:, ::-1]),
    ("concat", {"axis": 1}, [X, Y], np.hstack([X, Y])),
    ("pad", {"pads": [1, 0, 0, 2], "value": 7}, [X], np.pad(X, [(1, 0), (0, 2)], constant_values=7)),
    ("pad", {"pads": [0, 2, 0, 0], "mode": 1}, [X], np.pad(X, [(0, 0), (2, 0)], "reflect")),
    ("gather", {"axis": 1}, [X, AT], X[:, AT]),
    ("gather", {}, [X, np.int64(1)], X[1]),
    ("gathernd", {}, [X, AT[:, :2]], X[2, :1]),
    ("resize", {"scales": [1, 2], "coordinate_transformation_mode": "asymmetric"}, [X], X.repeat(2, 1)),
    ("softmax", {}, [IMAGE], np.exp(IMAGE) / np.exp(IMAGE).sum(1)),
    ("logsoftmax", {"axis": 0}, [X], X - np.log(np.exp(X).sum(0))),
    ("prefix_scan_sum", {"axis": 1, "exclusive": True}, [X], X.cumsum(1) - X),
    ("lrn", {"alpha": 1}, [IMAGE], IMAGE / (1 + IMAGE**2) ** 0.75),
    ("dot", {}, [X, Y.T], X @ Y.T),
    ("quant_dot", {}, [BYTES, BYTES.T], BYTES.astype(int) @ BYTES.T),
    (
        "convolution",
        {"padding": [1, 1], "stride": [2, 2]},
        [IMAGE, KERNEL],
        convolved(IMAGE, KERNEL, pad=1, step=2),
    ),
    ("convolution", {"padding_mode": 2}, [IMAGE, KERNEL], convolved(IMAGE, KERNEL, pad=1)[..., 1:, 1:]),
    ("quant_convolution", {}, [BYTES[None, None], np.int8([[[[100]]]])], 100 * BYTES[None, None].astype(int)),
    (
        "convolution_backwards",
        {"stride": [2, 2]},
        [X[None, None], KERNEL[:1, :1]],
        np.kron(X, KERNEL[:1, :1]),
    ),
    (
        "pooling",
        {"mode": migraphx.op.pooling_mode.max, "lengths": [2, 2]},
        [IMAGE],
        windows(IMAGE, 2).max((4, 5)),
    ),
    (
        "pooling",
        {"lengths": [3, 3], "padding": [1, 1]},
        [IMAGE],
        np.nanmean(windows(IMAGE, 3, 1, np.nan), (4, 5)),
    ),
    ("pooling", {"mode": 2, "dyn_global": True}, [IMAGE], np.sqrt((IMAGE**2).sum((2, 3), keepdims=True))),
]
BROADCASTING = [
    (name, attributes, *rest) for name, attributes, *rest in OPERATORS if name in _macros.BROADCASTING
]
MACROS = [
    *BROADCASTING,
    ("add", {}, [X, ROW], X + ROW),
    (
        "batchnorm",
        {"epsilon": 0.5},
        [X, ROW, Y[0], Y[1], LARGE[0]],
        (X - Y[1]) / np.sqrt(LARGE[0] + 0.5) * ROW + Y[0],
    ),
    ("celu", {"alpha": 2}, [X], np.where(X > 0, X, 2 * np.expm1(X / 2))),
    (
        "convolution",
        {"paddings": [1, 1]},
        [IMAGE, KERNEL, ROW[:3]],
        convolved(IMAGE, KERNEL, pad=1) + ROW[:3, None, None],
    ),
    ("dot", {}, [X, ROW], X @ ROW),
    ("einsum", {"equation": "ij,ij->"}, [X, Y], [(X * Y).sum()]),
    ("gelu_erf", {}, [X], X * (1 + erf(X / 2**0.5)) / 2),
    ("gelu_quick", {"alpha": 1.702}, [X], X * sigmoid(1.702 * X)),
    ("gelu_tanh", {}, [X], X * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3))) / 2),
    ("gemm", {"alpha": 2, "transA": True}, [X, Y, ROW], 2 * X.T @ Y + ROW),
    ("mean_variance_normalization", {"axes": [0]}, [X], (X - X.mean(0)) / X.std(0)),
    ("tile", {"repeats": [2, 1]}, [X], np.tile(X, (2, 1))),
]


def new_program():
    p = migraphx.program()
    return p, p.get_main_module()


def results(p, **params):
    """Also checks that the program's Python source builds it again."""
    rebuilt = {"migraphx": migraphx}
    exec(p.to_py(), rebuilt)
    assert rebuilt["p"] == p
    p.compile(migraphx.get_target("cpu"), fast_math=False)
    return [np.array(result) for result in p.run(params)]


def check(add, operands, expected):
    p, mm = new_program()
    first = mm.add_parameter("x", migraphx.argument(operands[0]).get_shape())
    result = add(mm, [first, *map(mm.add_literal, operands[1:])])
    assert result.shape().lens() == list(np.shape(expected))
    (actual,) = results(p, x=operands[0])
    assert migraphx.argument(actual).get_shape().type() == result.shape().type()
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "attributes", "operands", "expected"), OPERATORS, ids=[c[0] for c in OPERATORS]
)
def test_operator(name, attributes, operands, expected):
    check(lambda mm, args: mm.add_instruction(migraphx.op(name, **attributes), args), operands, expected)


@pytest.mark.parametrize(("name", "options", "operands", "expected"), MACROS, ids=[c[0] for c in MACROS])
def test_macro(name, options, operands, expected):
    check(lambda mm, args: mm.add_macro(migraphx.macro(name, **options), args)[-1], operands, expected)


def test_everything_has_a_case():
    assert set(_op.LOWERINGS) - {case[0] for case in OPERATORS} == {"topk", "rnn", "gru", "lstm"}
    assert set(_macros.MACROS) == {case[0] for case in MACROS}


def test_a_tuple():
    p, mm = new_program()
    best = mm.add_instruction(migraphx.op("topk", k=2, axis=1), [mm.add_literal(X)])
    mm.add_return([mm.add_instruction(migraphx.op("get_tuple_elem", index=n), [best]) for n in (0, 1)])
    values, indices = results(p)
    np.testing.assert_array_equal(indices, np.argsort(-X)[:, :2])
    np.testing.assert_array_equal(values, -np.sort(-X)[:, :2])


@pytest.mark.parametrize(
    ("name", "gates", "formula"),
    [
        ("rnn", 1, np.tanh),
        ("gru", 3, lambda a: (1 - sigmoid(a)) * np.tanh(a)),
        ("lstm", 4, lambda a: sigmoid(a) * np.tanh(sigmoid(a) * np.tanh(a))),
    ],
)
def test_one_step_of_a_recurrence(name, gates, formula):
    p, mm = new_program()
    operands = [X[None], np.tile(ROW, (1, gates, 1)), np.zeros((1, gates, 1), np.float32)]
    no_bias = mm.add_instruction(migraphx.op("undefined"), [])
    states = mm.add_instruction(migraphx.op(name, hidden_size=1), [*map(mm.add_literal, operands), no_bias])
    mm.add_instruction(migraphx.op("rnn_last_hs_output"), [states])
    np.testing.assert_allclose(results(p)[0].ravel(), formula(X @ ROW), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("condition", [False, True])
def test_branches(condition):
    p, mm = new_program()
    flag = mm.add_parameter("flag", migraphx.shape(type="bool", lens=[1], strides=[0]))
    x = mm.add_literal(X)
    branches = [p.create_module(name) for name in ("neg", "abs")]
    for branch, name in zip(branches, ("neg", "abs"), strict=True):
        branch.add_return([branch.add_instruction(migraphx.op(name), [x])])
    chosen = mm.add_instruction(migraphx.op("if"), [flag], branches)
    mm.add_return([mm.add_instruction(migraphx.op("get_tuple_elem", index=0), [chosen])])
    np.testing.assert_array_equal(results(p, flag=np.array(condition))[0], -X if condition else abs(X))


def test_a_dynamic_batch():
    p, mm = new_program()
    axes = [migraphx.shape.dynamic_dimension(1, 8), migraphx.shape.dynamic_dimension(4, 4)]
    x = mm.add_parameter("x", migraphx.shape(dyn_dims=axes))
    bias = mm.add_instruction(migraphx.op("multibroadcast"), [mm.add_literal(ROW), x])
    assert mm.add_instruction(migraphx.op("add"), [x, bias]).shape().dyn_dims() == axes
    np.testing.assert_array_equal(results(p, x=X)[0], X + ROW)


def test_fp8_arithmetic_with_a_float_interface():
    p, mm = new_program()
    x = mm.add_parameter("x", migraphx.shape(type="fp8e4m3fn_type", lens=[2]))
    mm.add_return([mm.add_instruction(migraphx.op("mul"), [x, x])])
    migraphx.autocast_fp8(p)
    assert p.get_output_shapes() == [*p.get_parameter_shapes().values()] == [migraphx.shape(lens=[2])]
    assert results(p, x=np.float32([1.01, 5]))[0].tolist() == [1, 24]


def test_walking_and_changing_a_module():
    p, mm = new_program()
    x, w = mm.add_parameter("x", migraphx.shape(lens=[2])), mm.add_literal(np.float32([1, 2.5]))
    flipped = mm.add_instruction(migraphx.op("reverse", axes=np.array([0])), [x])
    mm.add_return([flipped])
    (total,) = mm.insert_macro(flipped, migraphx.macro("add"), [x, w])
    end = mm.replace_return([total])
    assert list(mm) == [x, w, total, flipped, end]
    assert (x.outputs(), total.inputs(), flipped.outputs()) == ([flipped, total], [x, w], [])
    assert (flipped.op().values(), w.get_literal().tolist()) == ({"axes": [0]}, [1, 2.5])
    assert str(mm).splitlines()[1:3] == [
        "@1 = @literal{1, 2.5} -> float_type, {2}, {1}",
        "@2 = add(x,@1) -> float_type, {2}, {1}",
    ]
    assert results(p.sort(), x=[1, 1])[0].tolist() == [2, 3.5]


def test_mistakes_are_found_at_once():
    _, mm = new_program()
    x, stranger = mm.add_literal(X), new_program()[1].add_literal(X)
    for call, cause in [
        (lambda: migraphx.op("roialign"), "no operator .*'roialign'"),
        (lambda: migraphx.op("convolution", strides=[1, 1]), "did you mean 'stride'"),
        (lambda: migraphx.macro("gem"), "did you mean 'gemm'"),
        (lambda: mm.add_instruction(migraphx.op("dot"), [x, x]), r"dot cannot take \[float_type, \{3, 4\}"),
        (lambda: mm.add_instruction(migraphx.op("sqdiff"), [x]), "sqdiff cannot take"),
        (lambda: mm.add_instruction(migraphx.op("neg"), [stranger]), "no instruction of this program"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            call()
    assert list(mm) == [x]


def test_log2_of_a_power_of_two_is_whole():
    p, mm = new_program()
    mm.add_instruction(migraphx.op("log2"), [mm.add_literal(2 ** np.arange(30, dtype=np.float32))])
    np.testing.assert_array_equal(results(p)[0], np.arange(30))
