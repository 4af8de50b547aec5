"""What users pass to `run`, and what they get."""

import collections
import gc

import ml_dtypes
import numpy as np
import pytest

import ferrule
from tests.python.onnx_models import model, random

X = random(3, 4)


def identity(kind, axes="[a, b]"):
    return ferrule.compile(
        model(f"g ({kind}{axes} x) => ({kind}{axes} y) {{ y = Identity(x) }}", 25), target="cpu"
    )


@pytest.fixture(scope="module")
def negate():
    return ferrule.compile(
        model("g (float[a, b] pixels) => (float[a, b] y) { y = Neg(pixels) }"), target="cpu"
    )


class Foreign:
    """A tensor that speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def in_records(array):
    records = np.zeros(array.shape, [("tag", np.uint8), ("value", np.float32)])
    records["value"] = array
    return records["value"]


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "transposed": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "with gaps": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "big-endian": lambda x: x.astype(">f4"),
    "big-endian doubles": lambda x: x.astype(">f8"),
    "doubles": lambda x: x.astype(np.float64),
    "long doubles": lambda x: x.astype(np.longdouble),
    "field of records": in_records,
    "unaligned": unaligned,
    "lists": lambda x: x.tolist(),
    "memoryview": memoryview,
    "subclass": np.ma.array,
    "DLPack": Foreign,
    "read-only DLPack": lambda x: Foreign(read_only(x)),
    "strided DLPack doubles": lambda x: Foreign(np.asfortranarray(x, np.float64)),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_an_input(negate, form):
    (y,) = negate.run({"pixels": FORMS[form](X)})
    np.testing.assert_array_equal(y, -X, strict=True)


def test_a_broadcast_input_in_any_mapping(negate):
    x = np.broadcast_to(X[0], (3, 4))
    np.testing.assert_array_equal(negate.run(collections.UserDict(pixels=x))[0], -x)


@pytest.mark.parametrize("value", [7, 7.0, np.int32(7), np.array(7, np.uint8)])
def test_scalars(value):
    np.testing.assert_array_equal(identity("int64", "").run({"x": value})[0], np.array(7), strict=True)


def test_empty_tensors():
    program = ferrule.compile(model("g (float[0, 2] x) => (float[0, 2] y) { y = Neg(x) }"), target="cpu")
    assert program.run({"x": np.empty((0, 2))})[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        ("int64", [[0.5]], "fractions"),
        ("int64", [[np.nan]], "NaN"),
        ("int64", [[np.inf]], "cannot hold inf"),
        ("int32", [[2**31]], "cannot hold 2147483648"),
        ("uint8", [[-1]], "cannot hold -1"),
        ("int4", [[8]], "cannot hold 8"),
        ("bool", [[2]], "cannot hold 2"),
        ("float", [[1j]], "complex128"),
        ("float", [["1"]], "not real numbers"),
        ("float", None, "NoneType"),
        ("float", [[1], [1, 2]], "inhomogeneous"),
        ("float", Foreign(np.ones((1, 1), np.complex64)), "no such type"),
        ("float", [1.0], r"\[1\]"),
    ],
)
def test_wrong_values_name_their_input(kind, value, cause):
    with pytest.raises(ferrule.InputError, match=f'"x".*{cause}'):
        identity(kind).run({"x": value})


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"pixel": X}, "no input 'pixel'; did you mean 'pixels'"),
        ({"pixels": X, "mask": X}, "no input 'mask'"),
        ({}, r"missing: \['pixels'\]"),
        (X, r"dict with the keys \['pixels'\]"),
        ([X], "not a list"),
    ],
)
def test_wrong_names(negate, inputs, cause):
    with pytest.raises(ferrule.InputError, match=cause):
        negate.run(inputs)


def test_results_outlive_later_runs_and_the_program():
    program = identity("float")
    x = X.copy()
    (first,) = program.run({"x": x})
    x[:] = 0
    program.run({"x": x})
    del program
    gc.collect()
    np.testing.assert_array_equal(first, X)
    assert first.flags.writeable


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
def test_outputs_of_the_callers_own(negate, wrap):
    wide = np.zeros((3, 8), np.float32)
    out = wrap(wide[:, ::2])
    assert negate.run({"pixels": X}, out=[out])[0] is out
    np.testing.assert_array_equal(wide[:, ::2], -X)
    assert not wide[:, 1::2].any()


def test_an_output_may_be_an_input():
    program = ferrule.compile(
        model("g (float[4, 4] x) => (float[4, 4] y) { y = Transpose(x) }"), target="cpu"
    )
    x = random(4, 4)
    program.run({"x": x}, out=[x])
    np.testing.assert_array_equal(x, random(4, 4).T)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (np.zeros_like(X), "must be a list"),
        ([], "must be a list"),
        ([read_only(X)], "read-only"),
        ([Foreign(read_only(X))], "read-only"),
        ([X.astype(">f4")], "byte order"),
        ([X.tolist()], "list is neither"),
        ([np.zeros((3, 4))], "f64"),
        ([np.zeros((4, 3), np.float32)], r"\[4, 3\]"),
    ],
)
def test_wrong_outputs(negate, out, cause):
    with pytest.raises(ferrule.InputError, match=cause):
        negate.run({"pixels": X}, out=out)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("bfloat16", ml_dtypes.bfloat16), ("float8e4m3fn", ml_dtypes.float8_e4m3fn), ("int4", ml_dtypes.int4)],
)
def test_types_of_ml_dtypes(kind, dtype):
    x = np.array([[-3, 0], [2, 6]]).astype(dtype).T
    program = identity(kind)
    assert program.inputs[0].dtype == dtype
    for given in (x, x.astype(np.float64)):
        np.testing.assert_array_equal(program.run({"x": given})[0], x, strict=True)
    np.testing.assert_array_equal(identity("float").run({"x": x})[0], [[-3, 2], [0, 6]])


def test_bf16_without_ml_dtypes(python):
    script = """
        import sys
        sys.modules["ml_dtypes"] = None
        import ferrule
        from ferrule import _onnx

        def cast(source, result):
            g = _onnx.Graph()
            g.add_output("y", g.node("Cast", g.add_input("x", source, [2]), to=result))
            return ferrule.compile(g.model(), target="cpu")

        class Foreign:
            def __init__(self, tensor):
                self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

        (y,) = cast(16, 16).run({"x": [1.001, -2]})
        print(y, cast(16, 1).run({"x": Foreign(y)})[0].tolist())
    """
    assert python(script) == "<ferrule.Tensor bfloat16[2] on the cpu> [1.0, -2.0]\n"


def test_a_failed_run_leaves_the_program_working():
    text = "g (int64[1] at) => (float[1] y) { y = Gather(table, at) }"
    program = ferrule.compile(model(text, table=np.float32([5, 6])), target="cpu")
    with pytest.raises(ferrule.RunError, match="index"):
        program.run({"at": [2]})
    assert program.run({"at": [1]})[0] == 6


def test_running_out_of_memory_is_an_exception():
    text = "g (float[1] x, int64[1] n) => (float[?] y) { y = Expand(x, n) }"
    program = ferrule.compile(model(text), target="cpu")
    with pytest.raises(ferrule.OutOfMemoryError):
        program.run({"x": [1], "n": [2**46]})
    assert program.run({"x": [1], "n": [2]})[0].tolist() == [1, 1]


@pytest.mark.emulator
def test_tensors_on_the_gpu(python):
    script = """
        import numpy as np
        import ferrule
        from ferrule import migraphx
        from tests.python.onnx_models import model

        class Foreign:
            def __init__(self, tensor):
                self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

        program = ferrule.compile(model("g (float[2] x) => (float[2] y) { y = Add(x, x) }"), target="gpu")
        (y,) = program.run({"x": migraphx.to_gpu(np.float32([1, 2]))})
        (z,) = program.run({"x": Foreign(y)}, stream=0)
        program.run({"x": z}, out=[Foreign(y)], stream=0)
        program.wait()
        print(y, y.__dlpack_device__(), np.asarray(z), np.from_dlpack(y, device="cpu"))
    """
    assert (
        python(script, FERRULE_GPU_EMULATE="1")
        == "<ferrule.Tensor float32[2] on the gpu> (2, 0) [4. 8.] [ 8. 16.]\n"
    )
