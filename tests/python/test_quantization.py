"""The standard's quantised operators, beyond ONNX's own cases."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest
from one_node import (
    BATCH,
    LENGTH,
    Draw,
    Weight,
    assert_all_pass,
    assert_all_pass_with_open_sizes,
    node,
    run_with_open_sizes,
)
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnx_models import CPU, EMULATED, GPU, REF, model, refusal, save

TARGETS = [REF, CPU, EMULATED, GPU]
CODEBOOK_FORMATS = ["iq1_m", "iq1_s", "iq2_s", "iq2_xs", "iq2_xxs", "iq3_s", "iq3_xxs"]


def by_reference(case):
    with np.errstate(all="ignore"):
        return case.gives(*ReferenceEvaluator(case.model).run(None, case.inputs))


def granularities(draw):
    x = draw.reals(BATCH, 10, LENGTH)
    for dtype, (shape, attributes) in itertools.product(
        [np.int16, np.uint8],
        [
            ((), {}),
            ((1,), {}),
            ((LENGTH,), {"axis": -1}),
            ((10,), {}),
            ((BATCH, 2, LENGTH), {"block_size": 8}),
        ],
    ):
        scaling = draw.scales(*shape), draw.codes(dtype, *shape, low=0, high=200)
        yield node("QuantizeLinear", x, *scaling, **attributes)
        yield node("DequantizeLinear", draw.codes(dtype, *x.shape), *scaling, **attributes)
    for values in (-np.abs(x), np.abs(x), x):
        yield node("DynamicQuantizeLinear", values, outputs=("y", "scale", "zero"))


def products(draw):
    for dtype in (np.int8, np.uint8):
        zero = draw.codes(dtype)
        a, w = draw.codes(dtype, BATCH, LENGTH, 600), Weight(draw.codes(dtype, 600, 8))
        columns, output = Weight(draw.codes(dtype, 8)), [Weight(np.float32(7.3)), Weight(dtype(31))]
        image, filters = draw.codes(dtype, BATCH, 4, 6, 6), Weight(draw.codes(dtype, 8, 2, 3, 3))
        window = {"group": 2, "pads": [1, 2, 1, 0], "strides": [1, 2]}
        # ONNX's reference is exact, where ONNX Runtime's sums may saturate.
        yield by_reference(node("MatMulInteger", a, w))
        yield by_reference(node("MatMulInteger", a, w, zero, columns))
        yield by_reference(node("ConvInteger", image, filters, zero, columns, **window))
        scalings = [draw.scales(), zero], [Weight(draw.scales(8)), columns]
        yield by_reference(node("QLinearMatMul", a, *scalings[0], w, *scalings[1], *output))
        bias = Weight(draw.codes(np.int32, 8, low=-9999, high=9999))
        yield by_reference(
            node("QLinearConv", image, *scalings[0], filters, *scalings[1], *output, bias, **window)
        )
    rows = draw.codes(np.uint8, LENGTH)
    yield node("MatMulInteger", a[0], w, rows).gives((np.int32(a[0]) - rows[:, None]) @ np.int32(w.value))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", [granularities, products])
def test_exact_results(ferrule, tmp_path, family, target):
    assert_all_pass(ferrule, tmp_path, list(family(Draw())), target, rtol=0, atol=0)


@pytest.mark.parametrize("family", [granularities, products])
def test_open_sizes(ferrule, tmp_path, family):
    assert_all_pass_with_open_sizes(ferrule, tmp_path, family(Draw()))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", [np.float32, np.float16])
@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.float8_e4m3fn])
def test_ties_are_decided_by_a_true_division(ferrule, tmp_path, dtype, precision, target):
    levels = np.unique(np.arange(127, dtype=np.uint8).view(dtype).astype(np.float32))
    scale = precision(0.0437)
    near = ((levels[1:] + levels[:-1]) / 2 * scale).astype(precision)
    x = np.concatenate([np.nextafter(near, 0), near, np.nextafter(near, 999)])
    case = by_reference(node("QuantizeLinear", x, Weight(scale), Weight(dtype(0))))
    by_product = node("QuantizeLinear", x * (1 / scale), precision(1), dtype(0))
    assert (by_reference(by_product).formula[0] != case.formula[0]).any()
    assert_all_pass(ferrule, tmp_path, [case], target, rtol=0, atol=0)


def test_scales_stay_wide_in_sixteen_bits(ferrule, tmp_path):
    """The product of these two scales has almost no digits in fp16."""
    w = Draw().codes(np.int8, 16, 8)
    proto = model(
        """g (float[2, 16] x) => (y) {
            q, s, z = DynamicQuantizeLinear(x)
            sum = MatMulInteger(q, w, z)
            real = Cast<to = 1>(sum)
            unit = Mul(s, step)
            y = Mul(real, unit)
        }""",
        w=w,
        step=np.float32(1e-4),
    )
    inputs = {"x": (Draw().reals(2, 16) / 16).astype(np.float16).astype(np.float32)}
    y = run_with_open_sizes(ferrule, tmp_path, proto, inputs, "--fp16")[0]
    np.testing.assert_allclose(y, ReferenceEvaluator(proto).run(None, inputs)[0], rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [(np.int8, "i8[128, 128]"), (ml_dtypes.int4, "u8[128, 64]"), (ml_dtypes.float8_e5m2, "f8e5m2[128, 128]")],
)
def test_weights_stay_as_they_are_stored(ferrule, tmp_path, dtype, stored):
    proto = model(
        """g (float[2, 128] x) => (y) {
            w = DequantizeLinear<axis = 0, block_size = 32>(q, s)
            y = MatMul(x, w)
        }""",
        21,
        q=Draw().codes(np.int8, 128, 128).astype(dtype),
        s=Draw().scales(4, 128),
    )
    text = ferrule("read", save(proto, tmp_path / "model.onnx"), "-O").stdout
    constants = re.findall(r"constant\[value=(\w+\[[\d, ]*\])", text)
    assert [c for c in constants if np.prod([int(n) for n in re.findall(r"(?<=[\[ ])\d+", c)]) > 512] == [
        stored
    ]


def packed_case(name, blocks):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = Draw().codes(np.uint8, blocks * size)
    return node(
        "DequantizePacked",
        Weight(x) if blocks > 8 else x,
        format=name,
        shape=[blocks, elements],
        output_dtype=TensorProto.FLOAT,
        version=29,
    )


@pytest.mark.parametrize("target", TARGETS)
def test_gguf_formats(ferrule, tmp_path, target):
    names = [name for name in GGUF_FORMATS if name.removeprefix("gguf:") not in CODEBOOK_FORMATS]
    cases = [by_reference(packed_case(name, blocks)) for name in names for blocks in (8, 130)]
    # A code times a scale is exact in f32, so a fused multiply-add changes nothing.
    assert_all_pass(ferrule, tmp_path, cases, target, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        *(
            (packed_case(f"gguf:{name}", 1), f'the format "gguf:{name}" is not supported')
            for name in CODEBOOK_FORMATS
        ),
        (
            node("QuantizeLinear", np.ones((2, 8), "f"), np.ones((2, 4), "f"), block_size=4),
            "in blocks of 4 along axis 1",
        ),
        (node("QuantizeLinear", np.ones((2, 8), "f"), np.ones(4, "f")), "cannot broadcast"),
        (
            node("DequantizeLinear", np.int8(1), np.float32(1), np.uint8(0)),
            "the zero point is u8 but must be i8",
        ),
        (node("MatMulInteger", np.ones((2, 2), "f"), np.ones((2, 2), "f")), "must hold integers"),
    ],
    ids=lambda value: getattr(value, "operator", ""),
)
def test_refusals(ferrule, tmp_path, case, message):
    assert message in refusal(ferrule, save(case.model, tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    ("operand", "tolerance"), [("x", "0.001\n"), ("computed", "0.05 (the default is that of i8")]
)
def test_verify_allows_for_a_computed_value_on_a_tie(ferrule, tmp_path, operand, tolerance):
    text = f"g (float[64] x) => (uint8[64] y) {{ computed = Exp(x)  y = QuantizeLinear({operand}, scale) }}"
    path = save(model(text, scale=np.float32(0.02)), tmp_path / "model.onnx")
    assert f"Tolerance: rms {tolerance}" in ferrule("verify", path, "--cpu").stdout
