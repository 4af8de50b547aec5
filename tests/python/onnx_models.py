"""Builds ONNX models and test folders, and runs them."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.python.verdicts import CPU, EMULATED, GPU, REF, failures

__all__ = ["CPU", "EMULATED", "GPU", "REF", "failures"]


def model(text, opset=18, **constants):
    """A model from a graph, and any functions after it, in ONNX's text syntax. Keywords are initialisers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    result = onnx.parser.parse_model(f"{header}\n{text}")
    for name, value in constants.items():
        result.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return result


def constant_model(tensor):
    """A model that returns one TensorProto, named "w"."""
    output = helper.make_tensor_value_info("y", tensor.data_type, tensor.dims)
    graph = helper.make_graph([helper.make_node("Identity", ["w"], ["y"])], "g", [], [output], [tensor])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def save(proto, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def random(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def message_of(value, kind):
    if kind == "sequence_type":
        return numpy_helper.from_list(value)
    if kind == "optional_type":
        return numpy_helper.from_optional(value)
    return value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))


def write_case(folder, proto, data_sets, **tolerance):
    """ONNX's test-data layout. Each data set is a list of inputs and a list of outputs."""
    save(proto, folder / "model.onnx")
    for number, (inputs, outputs) in enumerate(data_sets):
        for role, values in (("input", inputs), ("output", outputs)):
            declared = dict(enumerate(getattr(proto.graph, role)))
            for i, value in enumerate(values):
                kind = declared[i].type.WhichOneof("value") if i in declared else None
                save(message_of(value, kind), folder / f"test_data_set_{number}" / f"{role}_{i}.pb")
    if tolerance:
        (folder / "data.json").write_text(json.dumps(tolerance))
    return folder


def run(ferrule, path, inputs, *flags):
    """The outputs of `ferrule run` on the reference target, for arrays by name."""
    for name, value in inputs.items():
        np.save(path.parent / f"{name}.npy", value)
        flags += ("--input", f"{name}={path.parent / name}.npy")
    ferrule("run", path, "--ref", "--save-outputs", path.parent / "out", *flags)
    return [np.load(file) for file in sorted((path.parent / "out").iterdir())]


def refusal(ferrule, path, *flags):
    """The message of a command that must exit with status 2 and one error that names the file."""
    result = ferrule("read", path, *flags, check=False, timeout=60)
    errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert (result.returncode, len(errors)) == (2, 1), result.stderr
    assert str(path) in errors[0]
    return errors[0]


def peer_outputs(proto, inputs):
    """What ONNX Runtime computes, without its rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)
