"""Frozen TensorFlow graphs. The expected outputs are TensorFlow's own; the tests do not need it."""

import re
from pathlib import Path

import numpy as np
import pytest
from cli_support import identity_model
from cli_support import refusal as command_refusal
from onnx_models import CPU, EMULATED, GPU, REF, refusal
from tf_cases import data_sets, run, wrong_outputs

CASES = Path(__file__).parents[1] / "tf/cases"
GRAPHS = sorted(CASES.glob("*.pb"))
each_graph = pytest.mark.parametrize("graph", GRAPHS, ids=lambda path: path.stem)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf's encoding of (number, value) pairs, each value an integer, text or bytes."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            contents = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(contents)) + contents
    return encoded


def node(name, op, *inputs, **attributes):
    """An attribute is its field in AttrValue, and its value."""
    entries = [(5, message((1, key), (2, message(value)))) for key, value in attributes.items()]
    return message((1, message((1, name), (2, op), *((3, source) for source in inputs), *entries)))


def shape(*sizes):
    return message(*((2, message((1, size))) for size in sizes))


def constant(name, sizes, *fields, dtype=1):
    return node(name, "Const", value=(8, message((1, dtype), (2, shape(*sizes)), *fields)))


def placeholder(*sizes, dtype=1):
    return node("x", "Placeholder", dtype=(6, dtype), shape=(7, shape(*sizes)))


def save(folder, *nodes, name="graph.pb"):
    (folder / name).write_bytes(b"".join(nodes))
    return folder / name


@each_graph
@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_outputs_are_tensorflows(ferrule, tmp_path, graph, target):
    flag, env = target
    for data in data_sets(graph)[-1:] if env else data_sets(graph):
        assert (
            wrong_outputs(run(ferrule, graph, data["input"], tmp_path, flag, env=env), data["output"]) == []
        )


@each_graph
def test_open_dimensions_stay_symbolic(ferrule, tmp_path, graph):
    for data in data_sets(graph):
        outputs = run(ferrule, graph, data["input"], tmp_path, "--cpu", "--default-dyn-dim", "{min:1,max:64}")
        assert wrong_outputs(outputs, data["output"]) == []


def test_each_listed_operator_has_a_case(ferrule):
    listed = ferrule("tf", "--list").stdout.split()
    assert listed == sorted(set(listed)) and "Conv2D" in listed
    graphs = b"".join(graph.read_bytes() for graph in GRAPHS)
    assert [name for name in listed if message((2, name)) not in graphs] == []


def test_passes_know_keras_layers(ferrule):
    text = ferrule(
        "compile",
        CASES / "keras_bert.pb",
        "--cpu",
        "--input-dim",
        "@ids",
        1,
        5,
        "@mask",
        1,
        5,
        "@segments",
        1,
        5,
    ).stdout
    assert "= matmul_add_gelu(" in text and "= attention(" in text
    plan = ferrule("compile", CASES / "keras_network.pb", "--cpu").stdout
    assert "= conv_add_relu_min(" in plan, "batch norm is folded, and ReLU6 is fused"


def test_output_names_choose_and_order_the_outputs(ferrule, tmp_path):
    graph = CASES / "movement.pb"
    data = data_sets(graph)[1]
    names = ["out/Pad:0", "SplitV:2", "x"]
    outputs = run(ferrule, graph, {"x": data["input"]["x"]}, tmp_path, "--cpu", "--output-names", *names)
    expected = data["output"]["out/Pad"], data["output"]["out/SplitV_2"], data["input"]["x"]
    assert wrong_outputs(outputs, dict(zip(names, expected, strict=True))) == []
    assert ferrule("params", graph).stdout == "x: f32[x_dim0, 4, 6, 3]\ni: i32[i_dim0, 2, 2]\n"
    assert ferrule("params", graph, "--output-names", "out/Pad").stdout == "x: f32[x_dim0, 4, 6, 3]\n"
    assert "did you mean out/Transpose?" in refusal(ferrule, graph, "--output-names", "out/Transposed")


def test_unsupported_operators_are_listed_at_once_and_can_be_left_out(ferrule, tmp_path):
    nodes = [node("y", "Relu", "x"), node("a", "Qr", "y"), node("b", "Cholesky", "a:1"), node("c", "Qr", "b")]
    graph = save(tmp_path, placeholder(2, 2), *nodes)
    assert "unsupported operators: Cholesky, Qr;" in refusal(ferrule, graph)
    assert "relu" in ferrule("read", graph, "--output-names", "y").stdout


@pytest.mark.parametrize(("flags", "axis"), [((), 3), (("--nhwc",), 3), (("--nchw",), 1)])
def test_layout_flag_holds_for_nodes_that_state_none(ferrule, tmp_path, flags, axis):
    bias = np.array([1, 2], np.float32)
    nodes = [node("y", "BiasAdd", "x", "b"), node("z", "BiasAdd", "x", "b", data_format=(2, "NHWC"))]
    graph = save(tmp_path, placeholder(1, 2, 2, 2), constant("b", [2], (4, bias.tobytes())), *nodes)
    y, z = run(ferrule, graph, {"x": np.zeros((1, 2, 2, 2), np.float32)}, tmp_path, "--cpu", *flags)
    assert (np.moveaxis(y, axis, -1) == bias).all() and (z == bias).all()


def test_format_is_known_by_contents(ferrule, tmp_path):
    graph = save(tmp_path, placeholder(2), node("y", "Relu", "x"), name="frozen")
    assert "relu" in ferrule("read", graph).stdout
    assert "relu" in ferrule("read", "--tf", graph).stdout
    assert "not an ONNX model" in refusal(ferrule, graph, "--onnx")
    model = identity_model(tmp_path, [2]).rename(tmp_path / "model.pb")
    assert "output y" in ferrule("read", model).stdout
    assert "not a TensorFlow GraphDef" in refusal(ferrule, model, "--tf")
    assert "for TensorFlow graphs" in command_refusal(ferrule, "read", model, "--output-names", "y")


def test_old_placeholder_with_no_axes_takes_any_shape(ferrule, tmp_path):
    nodes = placeholder(), node("y", "Relu", "x")
    assert ferrule("params", save(tmp_path, *nodes, message((4, message((1, 21)))))).stdout == "x: f32[...]\n"
    assert ferrule("params", save(tmp_path, *nodes, message((4, message((1, 22)))))).stdout == "x: f32[]\n"


def test_other_forms_get_their_recipe(ferrule, tmp_path):
    saved = save(tmp_path, message((1, 1), (2, message((2, placeholder())))), name="saved_model.pb")
    for path in (tmp_path, saved):
        assert re.search("is a SavedModel.*convert_variables_to_constants_v2", refusal(ferrule, path))
    text = save(tmp_path, b'# A comment.\nnode {\n  name: "x"\n}\n', name="graph.pbtxt")
    assert re.search("in text form.*text_format.Parse", refusal(ferrule, text))


BAD_GRAPHS = {
    "the file is empty": [],
    "Git LFS": [b"version https://git-lfs.github.com/spec/v1\n"],
    "not a TensorFlow GraphDef": [b"\xff" * 20],
    "truncated": [placeholder(2)[:-3]],
    "is not frozen": [node("w", "VariableV2"), node("y", "Relu", "w")],
    "no node looks like an output": [placeholder(2)],
    'there is no node "z"': [node("y", "Relu", "z")],
    'two nodes are named "x"': [placeholder(2), placeholder(2), node("y", "Relu", "x")],
    "depends on itself": [node("a", "Relu", "b"), node("b", "Relu", "a"), node("y", "Relu", "b")],
    "output 1": [placeholder(2), node("a", "Relu", "x"), node("y", "Relu", "a:1")],
    "parts, which is the limit": [placeholder(2), node("y", "Relu", "x:4000000000")],
    "32 axes, which is the limit": [placeholder(*[1] * 33), node("y", "Relu", "x")],
    "string is not supported": [placeholder(2, dtype=7), node("y", "Identity", "x")],
    "needs 8 bytes but the file holds 4": [constant("w", [2], (4, bytes(4))), node("y", "Relu", "w")],
    "lists 12 bytes": [constant("w", [2], (5, bytes(12))), node("y", "Relu", "w")],
    "too many elements": [constant("w", [2**32, 2**32]), node("y", "Relu", "w")],
    'node "y" (MatMul): cannot multiply': [placeholder(2, 3), node("y", "MatMul", "x", "x")],
}


@pytest.mark.parametrize("cause", BAD_GRAPHS)
def test_bad_graph(ferrule, tmp_path, cause):
    graph = save(tmp_path, *BAD_GRAPHS[cause])
    assert cause in refusal(ferrule, graph).replace(str(graph), "")
