"""The keywords of `ferrule.compile` for quantisation."""

import numpy as np
import pytest

import ferrule
from tests.python.conftest import ROOT
from tests.python.onnx_models import model, random
from tests.python.saved_quantization import saved_quantization

DENSE = model("g (float[n, 64] x) => (float[n, 32] y) { y = MatMul(x, w) }", w=random(64, 32))


def test_the_keywords_reach_the_program(tmp_path):
    buffer = np.zeros((2, 128), np.float32)

    def samples():
        for value in (-2, 5):
            buffer[:, ::2] = value
            yield {"x": buffer[:, ::2]}
        yield {"x": [[1] * 64]}

    options = {"quantize": "int8", "weights": "int8", "group_size": 64, "calibration_method": "max"}
    ferrule.compile(DENSE, target="cpu", calibration=samples(), **options).save(tmp_path / "saved")
    saved = saved_quantization((tmp_path / "saved").read_bytes())
    assert (saved.contractions, saved.weights, saved.group_size, saved.ranges) == (1, 2, 64, {"y": (-2, 5)})


def test_a_calibration_of_format_1_still_applies():
    """y = x @ diag(1, -2) in int8, for x up to 2.55; and z = sqrt(40,000 x) in fp16, kept from overflow."""
    program = ferrule.load(ROOT / "tests/model/format1/calibrated.ferrule", target="cpu")
    y, z = program.run({"x": [[1.004, 4]]})
    np.testing.assert_allclose(y, [[1, -5.1]], rtol=1e-3)
    np.testing.assert_allclose(z, [[200.4, 400]], rtol=1e-3)
    assert program.wide_nodes == ("large", "z")


def test_generated_data_comes_with_a_warning(capfd):
    ferrule.compile(DENSE, target="cpu", quantize="fp8")
    assert "the ranges come from generated data" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quantize": "int4"}, r"quantize must be one of \['int8', 'fp8'\]"),
        ({"weights": "fp8"}, r"weights must be one of \['int4', 'int8'\]"),
        ({"group_size": 32}, "group_size needs weights"),
        ({"weights": "int4", "group_size": 7}, "128 weights, not 7"),
        ({"quantize": "int8", "calibration_method": "kl"}, "calibration_method must be one of"),
        ({"quantize": "int8", "calibration": []}, "holds no samples"),
        ({"quantize": "int8", "calibration": {"x": 1}}, "a folder or a list of dicts, not a dict"),
        ({"quantize": "int8", "calibration": [random(1, 64)]}, "sample 0: it is a ndarray, not a dict"),
        ({"quantize": "int8", "calibration": [{"x": "text"}]}, 'sample 0: input "x": it is a str'),
        ({"quantize": "int8", "calibration": [{"x": random(64)}]}, r'sample 0: input "x" is f32\[n, 64\]'),
        ({"calibration": [{"x": random(1, 64)}]}, "none of them is asked for"),
    ],
)
def test_wrong_keywords(options, cause):
    with pytest.raises(ferrule.InputError, match=cause):
        ferrule.compile(DENSE, target="cpu", **options)
