"""ONNX's own node tests, for every case whose operators and element types we claim."""

import fnmatch
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, defs, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx_models import CPU, REF, failures, save, write_case

EXPECTED_FAILURES = Path(__file__).parents[1] / "onnx/expected_failures.txt"
NOT_NUMBERS = {TensorProto.UNDEFINED, TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128}
TYPES = set(TensorProto.DataType.values()) - NOT_NUMBERS


def operators_of(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def has_our_types(graph):
    return all(value.type.tensor_type.elem_type in TYPES for value in [*graph.input, *graph.output])


def tolerance(case):
    """The case's own, and the two units in the last place that ONNX's runner allows for bfloat16."""
    types = {output.type.tensor_type.elem_type for output in case.model.graph.output}
    return {"rtol": max(case.rtol, 2**-6) if TensorProto.BFLOAT16 in types else case.rtol, "atol": case.atol}


def expected_failures(target, names):
    """A part of each one's message, by the case's name."""
    expected = {}
    for line in EXPECTED_FAILURES.read_text().splitlines():
        if line and not line.startswith("#"):
            targets, pattern, message = line.split(maxsplit=2)
            matches = fnmatch.filter(names, pattern)
            assert matches, f"no case is named {pattern}"
            if target in targets.split(","):
                expected |= dict.fromkeys(matches, message)
    return expected


@pytest.fixture(scope="module")
def operators(ferrule):
    return set(filter(defs.has, ferrule("onnx", "--list").stdout.split()))


@pytest.fixture(scope="module")
def cases(operators):
    with warnings.catch_warnings(action="ignore"):  # The cases overflow and divide by zero on purpose.
        everything = collect_testcases()
    return [
        case
        for case in everything
        if set(operators_of(case.model.graph)) <= operators and has_our_types(case.model.graph)
    ]


@pytest.fixture(scope="module")
def folders(cases, tmp_path_factory):
    root = tmp_path_factory.mktemp("node")
    return [write_case(root / case.name, case.model, case.data_sets, **tolerance(case)) for case in cases]


def test_every_operator_has_a_case(operators, cases):
    assert {name for case in cases for name in operators_of(case.model.graph)} == operators


@pytest.mark.parametrize("target", [REF, CPU])
def test_node_cases(ferrule, folders, target):
    failed = failures(ferrule, folders, target)
    expected = expected_failures(target[0].removeprefix("--"), [folder.name for folder in folders])
    assert {name: why for name, why in failed.items() if expected.get(name, "\n") not in why} == {}
    assert expected.keys() - failed.keys() == set(), "these pass now"


EXTREMES = [0, 1, -1, 2, 3, -4, 33, 2**31, 2**62, 2**63 - 1, -(2**63)]


def damaged_array(rng, array):
    match rng.randrange(3):
        case 0 if array.size:
            array = array.copy()
            array.flat[rng.randrange(array.size)] = np.array(rng.choice(EXTREMES)).astype(array.dtype)
            return array
        case 1:
            return array.astype(rng.choice([bool, np.uint8, np.int64, np.float16]))
        case _:
            return np.ones(rng.choices([0, 1, 2, 3], k=rng.randrange(5)), array.dtype)


def damaged_model(rng, case):
    """The case with constants for inputs, and one thing wrong. A last, invalid node keeps it from running."""
    proto = type(case.model)()
    proto.CopyFrom(case.model)
    graph, inputs = proto.graph, case.data_sets[0][0]
    arrays = [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in inputs]
    node = rng.choice(graph.node)
    match rng.randrange(6):
        case 0 if node.input:
            del node.input[rng.randrange(len(node.input))]
        case 1 | 2 if node.attribute:
            attribute = rng.choice(node.attribute)
            attribute.i = rng.choice(EXTREMES)
            attribute.ints[:] = [rng.choice([x, x, rng.choice(EXTREMES)]) for x in attribute.ints]
            if attribute.ints:
                attribute.ClearField("i")
        case _ if arrays:
            i = rng.randrange(len(arrays))
            arrays[i] = damaged_array(rng, arrays[i])
    graph.initializer.extend(map(numpy_helper.from_array, arrays, [value.name for value in graph.input]))
    graph.node.append(helper.make_node("Relu", ["absent"], ["last"]))
    return proto


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damaged_cases_are_input_errors(ferrule, cases, tmp_path):
    rng = random.Random(0)
    single = [case for case in cases if len(case.model.graph.node) == 1]
    folders = [tmp_path / f"{case.name}-{i}" for case in single for i in range(3)]
    for i, folder in enumerate(folders):
        save(damaged_model(rng, single[i // 3]), folder / "model.onnx")
        (folder / "test_data_set_0").mkdir()
    # Only an InputError gets the file's name put before it.
    messages = failures(ferrule, folders)
    assert {name: why for name, why in messages.items() if "model.onnx: node " not in why} == {}
