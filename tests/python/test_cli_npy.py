"""NumPy files, in and out, with NumPy itself as the witness."""

import io
import pickle

import numpy as np
import pytest
from cli_support import given, identity_model, outputs_of, refusal
from onnx import TensorProto, helper

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def encoded(array, save=np.save, **options):
    buffer = io.BytesIO()
    save(buffer, array, **options)
    return buffer.getvalue()


def assert_round_trip(ferrule, folder, array, contents):
    native = array.astype(array.dtype.newbyteorder("="), order="C")
    model = identity_model(folder, array.shape, helper.np_dtype_to_tensor_dtype(native.dtype))
    (folder / "x.npy").write_bytes(contents)
    (output,) = outputs_of(ferrule, model, "--input", folder / "x.npy")
    np.testing.assert_array_equal(output, native, strict=True)


@pytest.mark.parametrize("code", TYPES)
@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), (">", "F")])
def test_types_and_orders(ferrule, tmp_path, code, byte_order, order):
    values = np.random.default_rng(1).integers(-3, 100, (2, 3, 4)) * (np.arange(4) > 0)
    array = values.astype(byte_order + code, order=order)
    assert_round_trip(ferrule, tmp_path, array, encoded(array))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (0,), (2, 0, 3)])
def test_versions_and_shapes(ferrule, tmp_path, version, shape):
    array = np.asarray(np.random.default_rng(2).normal(size=shape), np.float32)
    assert_round_trip(ferrule, tmp_path, array, encoded(array, np.lib.format.write_array, version=version))


def test_header_of_another_writer(ferrule, tmp_path):
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    header = b'{"shape":(2L,3L),"descr":"=i4","fortran_order":False}\n'
    contents = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + array.tobytes()
    assert_round_trip(ferrule, tmp_path, array, contents)


def test_bf16_travels_as_f32(ferrule, tmp_path):
    model = identity_model(tmp_path, [2], TensorProto.BFLOAT16)
    flags = given(tmp_path, x=np.array([1.001, 3], np.float32))
    assert (
        "as f32, since NumPy has no bf16" in ferrule("run", model, *flags, "--save-outputs", tmp_path).stderr
    )
    np.testing.assert_array_equal(
        np.load(tmp_path / "output_0.npy"), np.array([1, 3], np.float32), strict=True
    )


GOOD = encoded(np.zeros(4, np.float32))
BAD_FILES = {
    "the file is empty": b"",
    "it has 3 of the 4 elements": GOOD[:-1],
    "ends inside its header": GOOD[:40],
    "header is damaged": GOOD.replace(b"shape", b"shope"),
    "version 9": GOOD.replace(b"NUMPY\1", b"NUMPY\x09"),
    "of the 4000000000000 elements": GOOD.replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }"),
    "Python objects": encoded(np.array([{}, 1], dtype=object)),
    "strings": encoded(np.array(["a"])),
    "complex": encoded(np.zeros(4, np.complex64)),
    "named fields": encoded(np.zeros(4, [("a", "f4")])),
    "zip archive": encoded(np.zeros(4), np.savez),
    "pickle": pickle.dumps([1.0]),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "not a NumPy": b"1,2,3,4\n",
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file(ferrule, tmp_path, cause):
    path = tmp_path / "x.npy"
    path.write_bytes(BAD_FILES[cause])
    message = refusal(ferrule, "run", identity_model(tmp_path, [4]), "--input", f"x={path}")
    assert message.startswith(f"error: {path}: ") and cause in message.replace(str(path), "")
