"""--load-arg, on arguments as MIGraphX saves them."""

import random

import numpy as np
import pytest
from cli_support import identity_model, outputs_of, refusal
from onnx import helper
from saved_arguments import packed, saved_argument

X = np.arange(6, dtype="f4").reshape(2, 3)


@pytest.fixture
def words(tmp_path):
    def for_file(content, array=X):
        (tmp_path / "x.bin").write_bytes(content)
        model = identity_model(
            tmp_path, ["n"] + ["m"] * (array.ndim - 1), helper.np_dtype_to_tensor_dtype(array.dtype)
        )
        return model, "--load-arg", "@x", tmp_path / "x.bin"

    return for_file


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "u2", "i4", "i8", "?"])
def test_types(ferrule, words, dtype):
    x = X.astype(dtype)
    np.testing.assert_array_equal(outputs_of(ferrule, *words(saved_argument(x), x))[0], x, strict=True)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (saved_argument(np.asfortranarray(X)), X),
        (saved_argument(X, data=X.tobytes()), X),
        (saved_argument(X, data=[X[0].tobytes(), X[1].tobytes()]), X),
        (saved_argument(X, data=[X[0].tobytes()], strides=[0, 1]), X[[0, 0]]),
    ],
    ids=["transposed", "one part", "two parts", "broadcast"],
)
def test_layouts(ferrule, words, content, expected):
    np.testing.assert_array_equal(outputs_of(ferrule, *words(content))[0], expected)


def test_numpy_file(ferrule, words, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.testing.assert_array_equal(outputs_of(ferrule, *words((tmp_path / "x.npy").read_bytes()))[0], X)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved_argument(X)[:-1], "cut short"),
        (saved_argument(X, lens=[3, 3]), "24 bytes are too few for f32[3, 3]"),
        (saved_argument(X, strides=[2**62, 1]), "too few"),
        (saved_argument(X, strides=[-3, 1]), "damaged"),
        (saved_argument(X, strides=[1]), "no stride for each axis"),
        (saved_argument(X, type="tuple_type"), '"tuple_type"'),
        (b"\x82" + packed("shape") + b"\x91" * 1_000_000, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(ferrule, words, content, cause):
    message = refusal(ferrule, "run", *words(content), "--cpu")
    assert "x.bin: " in message and cause in message


def test_damage_never_crashes(ferrule, words):
    dice = random.Random(0)
    for _ in range(25):
        content = bytearray(saved_argument(X))
        content[dice.randrange(7, len(content) - 24)] = dice.randrange(256)
        assert ferrule("run", *words(content), "--ref", check=False).returncode in (0, 2)
