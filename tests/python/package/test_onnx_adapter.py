"""`ferrule.backend` under ONNX's own runner. `make test-long` runs all the node cases."""

import unittest
import warnings

import numpy as np
import onnx.backend.test
import pytest

import ferrule
from ferrule import backend
from tests.python.onnx_models import model

# A family for each thing that the adapter must convert or pass on.
FAMILIES = (
    "add|basic_conv|cast_FLOAT_to_BFLOAT16|cast_FLOAT_to_INT4|identity|if|loop1[13]|optional_|reduce_sum_keepdims|"
    "reshape_negative|sequence_insert|slice_neg|split_to_sequence|top_k|unique_sorted_with_axis"
)


def run_node_cases(pattern):
    """How many cases ran, and the traceback of each that failed."""
    result = unittest.TestResult()
    with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose.
        runner = onnx.backend.test.BackendTest(backend, __name__).include(pattern)
        unittest.defaultTestLoader.loadTestsFromTestCase(runner.test_cases["OnnxBackendNodeModelTest"]).run(
            result
        )
    failed = {test.id().rpartition(".")[2]: text for test, text in result.failures + result.errors}
    return result.testsRun - len(result.skipped), failed


def test_node_cases():
    count, failed = run_node_cases(f"^test_({FAMILIES})")
    assert not failed
    assert count > 40


def test_forms_of_inputs_and_outputs():
    prepared = backend.prepare(
        model("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.float32([1, 2]))
    )
    x = np.float32([3, 5])
    for inputs in (x, [x], {"x": x}):
        assert prepared.run(inputs)["y"].tolist() == [4, 7]
    with pytest.raises(ferrule.InputError, match="2 were given"):
        prepared.run([x, x])


def test_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "max"], ["y"])
    assert backend.run_node(node, [np.float32([1, 3]), np.float32(2)])[0].tolist() == [1, 2]


@pytest.mark.no_gpu
def test_devices():
    assert [backend.supports_device(name) for name in ("CPU", "CUDA", "TPU")] == [True, False, False]
