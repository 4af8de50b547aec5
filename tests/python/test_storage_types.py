"""The 2- to 8-bit types, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from one_node import Weight, assert_all_pass, node
from onnx import TensorProto, helper, numpy_helper
from onnx_models import CPU, EMULATED, GPU, REF, constant_model, failures, refusal, run, save, write_case

FLOATS = [
    "FLOAT4E2M1",
    "FLOAT6E2M3",
    "FLOAT6E3M2",
    "FLOAT8E4M3FN",
    "FLOAT8E4M3FNUZ",
    "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ",
]
TYPES = [*FLOATS, "FLOAT8E8M0", "INT2", "INT4", "UINT2", "UINT4"]
EXACT = {"rtol": 0, "atol": 0}


def every_value(name):
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))
    bits = (ml_dtypes.iinfo if "INT" in name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def around_every_tie(name):
    levels = np.unique(every_value(name).astype(np.float64))
    levels = levels[np.isfinite(levels)]
    ties = np.float32([*(levels[1:] + levels[:-1]) / 2, levels[-1] + (levels[-1] - levels[-2]) / 2])
    return np.concatenate([np.float32(levels), ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])


def cast(x, name, **attributes):
    return node("Cast", x, to=TensorProto.DataType.Value(name), version=28, **attributes)


def casts():
    for name in TYPES:
        yield cast(every_value(name), "DOUBLE").gives(every_value(name).astype(np.float64))
    for name in FLOATS:
        x, dtype = (
            np.float32([*around_every_tie(name), 1e-40, 1e30, np.inf, -np.inf, np.nan]),
            every_value(name).dtype,
        )
        yield cast(x, name).gives(numpy_helper.saturate_cast(x, dtype))
        yield cast(x, name, saturate=0).gives(x.astype(dtype))
    x = np.float32([*around_every_tie("FLOAT8E8M0"), 0, 1e-44, 3e38, np.inf, np.nan])
    held = np.clip(x, 2.0**-127, 2.0**127)
    for mode in ("up", "down", "nearest"):
        yield cast(x, "FLOAT8E8M0", round_mode=mode).gives(numpy_helper.to_float8e8m0(held, True, mode))
        overflowed = numpy_helper.to_float8e8m0(np.where(held == x, x, np.nan), True, mode)
        yield cast(x, "FLOAT8E8M0", round_mode=mode, saturate=0).gives(overflowed)
    for name in TYPES[-4:]:
        whole, dtype = np.arange(-20, 20), every_value(name).dtype
        yield cast(whole, name).gives(whole.astype(dtype))
        yield cast(np.float32(whole / 4), name).gives(np.rint(whole / 4).astype(dtype))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", [REF, CPU, GPU])
def test_casts(ferrule, tmp_path, target):
    assert_all_pass(ferrule, tmp_path, list(casts()), target, **EXACT)


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_movement(ferrule, tmp_path, target):
    cases = []
    for name in TYPES:
        x = np.resize(every_value(name), (9, 31))
        padded = np.full((10, 33), x[0, 1])
        padded[1:, :31] = x
        cases += [
            node("Transpose", x).gives(x.T),
            node("Reshape", x, Weight(np.int64([31, 9]))).gives(x.reshape(31, 9)),
            node("Pad", x, Weight(np.int64([1, 0, 0, 2])), Weight(x[0, 1])).gives(padded),
        ]
    x = every_value("FLOAT8E5M2")
    cases += [node("IsNaN", x).gives(np.isnan(x)), node("IsInf", x).gives(np.isinf(x))]
    cases.append(node("BitCast", x.view(np.uint8), to=TensorProto.FLOAT8E5M2).gives(x))
    assert_all_pass(ferrule, tmp_path, cases, target, **EXACT)


def typed_field(x):
    """The tensor as protobuf's repeated integers, which hold packed bytes, or one 6-bit float each."""
    tensor = numpy_helper.from_array(x, "w")
    tensor.int32_data.extend(x.view(np.uint8).flat if "float6" in x.dtype.name else tensor.raw_data)
    tensor.ClearField("raw_data")
    return tensor


@pytest.mark.parametrize("target", [REF, CPU])
@pytest.mark.parametrize("form", ["raw", "field", "external"])
def test_weights(ferrule, tmp_path, form, target):
    folders = []
    for name in TYPES:
        for shape in [(), (0,), (3, 3), (67, 67), (67, 68)]:
            x = np.random.default_rng(0).choice(every_value(name), shape)
            proto = constant_model(typed_field(x) if form == "field" else numpy_helper.from_array(x, "w"))
            proto.graph.node[0].CopyFrom(helper.make_node("Cast", ["w"], ["y"], to=TensorProto.FLOAT))
            proto.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
            folder = write_case(tmp_path / f"{name}{shape}", proto, [([], [x.astype(np.float32)])], **EXACT)
            if form == "external":
                onnx.save(proto, folder / "model.onnx", save_as_external_data=True, size_threshold=0)
            folders.append(folder)
    assert failures(ferrule, folders, target) == {}


def identity(name):
    return node("Identity", every_value(name)[:2]).model


@pytest.mark.parametrize(
    ("name", "x"),
    [("INT4", np.int8([-8, 7])), ("UINT2", np.uint8([0, 3])), ("FLOAT8E4M3FN", np.float32([-448, np.nan]))],
)
def test_numpy_files_hold_a_wider_type(ferrule, tmp_path, name, x):
    np.testing.assert_array_equal(
        run(ferrule, save(identity(name), tmp_path / "model.onnx"), {"x0": x})[0], x, strict=True
    )


@pytest.mark.parametrize(
    ("name", "x", "message"),
    [
        ("INT4", np.int8([0, 8]), "is i4, which cannot hold 8"),
        ("FLOAT4E2M1", np.float32([0, np.nan]), "is f4e2m1, which cannot hold nan"),
        ("FLOAT8E4M3FN", np.float32([0, 500]), "is f8e4m3fn, which cannot hold 500"),
        ("UINT4", np.int64([0, 1]), '.astype("uint8")'),
        ("FLOAT8E4M3FN", np.zeros(2, ml_dtypes.float8_e4m3fn), "save small floats as float32"),
    ],
)
def test_unfit_numpy_files(ferrule, tmp_path, name, x, message):
    np.save(tmp_path / "x.npy", x)
    path = save(identity(name), tmp_path / "model.onnx")
    result = ferrule("run", path, "--ref", "--input", tmp_path / "x.npy", check=False)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize("operator", ["Add", "MatMul"])
def test_there_is_no_arithmetic(ferrule, tmp_path, operator):
    x = every_value("INT4").reshape(4, 4)
    assert " i4" in refusal(ferrule, save(node(operator, x, x).model, tmp_path / "model.onnx"))
