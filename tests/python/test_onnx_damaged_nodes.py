"""ONNX's node tests with one thing wrong: the importer must say so, and never crash."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import failures, save

from tests.python.node_suite import expected_failures, generate_cases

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


def is_one_node_on_tensors(case):
    graph = case.model.graph
    return len(graph.node) == 1 and all(value.type.HasField("tensor_type") for value in graph.input)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damaged_cases_are_input_errors(ferrule, tmp_path):
    rng = random.Random(0)
    cases = {case.name: case for case in generate_cases()}
    refused = {name for failure in expected_failures(cases) for name in failure.cases}
    single = [case for name, case in cases.items() if name not in refused and is_one_node_on_tensors(case)]
    folders = [tmp_path / f"{case.name}-{i}" for case in single for i in range(3)]
    for i, folder in enumerate(folders):
        save(damaged_model(rng, single[i // 3]), folder / "model.onnx")
        (folder / "test_data_set_0").mkdir()
    # Only an InputError gets the file's name put before it.
    messages = failures(ferrule, folders)
    assert {name: why for name, why in messages.items() if "model.onnx: node " not in why} == {}
