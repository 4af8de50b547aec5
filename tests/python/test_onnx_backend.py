"""All of ONNX's node tests, against the list of those that are expected to fail."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.python.node_suite import expected_failures, open_suite
from tests.python.verdicts import CPU, EMULATED, GPU, REF, failures

# Each process opens the GPU and its libraries, which takes about a gigabyte of its memory.
MOST_PROCESSES = 16


@pytest.fixture(scope="module")
def suite():
    return open_suite()


def assert_only_the_listed_fail(ferrule, suite, names, target):
    root, operators = suite
    flag, env = target
    count = min(len(os.sched_getaffinity(0)), MOST_PROCESSES)

    def run_shard(first):
        return failures(
            ferrule, [root / name for name in names[first::count]], (flag, env | {"OMP_NUM_THREADS": "1"})
        )

    with ThreadPoolExecutor(count) as pool:
        failed = {name: why for shard in pool.map(run_shard, range(count)) for name, why in shard.items()}
    expected = {
        name: failure.message
        for failure in expected_failures(operators)
        for name in failure.cases
        if flag.removeprefix("--") in failure.targets and name in names
    }
    assert {name: why for name, why in failed.items() if expected.get(name, "\n") not in why} == {}
    assert expected.keys() - failed.keys() == set(), "these pass now"


@pytest.mark.parametrize("target", [REF, CPU, GPU])
def test_all_cases(ferrule, suite, target):
    assert_only_the_listed_fail(ferrule, suite, list(suite[1]), target)


@pytest.mark.parametrize("target", [EMULATED])
def test_a_case_of_each_operator(ferrule, suite, target):
    firsts = {operator: name for name, operator in reversed(suite[1].items())}
    assert_only_the_listed_fail(ferrule, suite, list(firsts.values()), target)


def test_all_cases_with_every_size_open(ferrule, suite, tmp_path):
    """Each operator says which sizes it cannot leave open, and so gets its variant."""
    onnx = pytest.importorskip("onnx")
    root, operators = suite
    listed = {name for failure in expected_failures(operators) for name in failure.cases}
    folders = [tmp_path / name for name in operators if name not in listed]
    for folder in folders:
        proto = onnx.load(root / folder.name / "model.onnx")
        for port in proto.graph.input:
            for axis, size in enumerate(port.type.tensor_type.shape.dim):
                size.dim_param = f"{port.name}_{axis}"
        folder.mkdir()
        (folder / "model.onnx").write_bytes(proto.SerializeToString())
        for name in ("data.json", "test_data_set_0"):
            (folder / name).symlink_to(root / folder.name / name)
    assert failures(ferrule, folders, CPU.values[0], "--compile-once", "--threads", 1) == {}


def stored(suite, name):
    """A case's model, inputs and first output."""
    import onnx

    def arrays(role):
        paths = sorted((suite[0] / name).glob(f"test_data_set_0/{role}_*.pb"))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    return onnx.load(suite[0] / name / "model.onnx"), arrays("input"), arrays("output")[0]


def test_the_listed_reasons_hold(suite):
    """Without Ferrule: what the standard defines fails these cases."""
    pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    def passes(actual, expected):
        return np.allclose(actual.astype(float), expected.astype(float), rtol=1e-3, atol=1e-7)

    def evaluated(proto, inputs, **options):
        names = [value.name for value in proto.graph.input]
        return ReferenceEvaluator(proto, **options).run(None, dict(zip(names, inputs, strict=True)))[0]

    proto, inputs, expected = stored(suite, "test_bernoulli_seed")
    assert not passes(evaluated(proto, inputs), expected)

    _, (x, _), expected = stored(suite, "test_dft_inverse")
    exact = np.fft.ifft(x.astype(float) @ [1, 1j], axis=1)
    assert not passes(exact.imag, expected[..., 1]) and np.allclose(exact.imag, expected[..., 1], atol=1e-5)

    class Softmax(OpRun):
        op_domain = ""

        def _run(self, x, axis=-1):
            weights = np.exp(x.astype(float))
            return ((weights / weights.sum(axis, keepdims=True)).astype(x.dtype),)

    proto, inputs, expected = stored(suite, "test_attention_4d_causal_fp16_expanded")
    assert passes(evaluated(proto, inputs), expected)
    assert not passes(evaluated(proto, inputs, new_ops=[Softmax]), expected)
