"""Small models, and checks that the command's tests share."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

F32, I64 = TensorProto.FLOAT, TensorProto.INT64
TABLE = np.arange(150, dtype=np.float32).reshape(50, 3)


def node(op, inputs, output, name=None, **attributes):
    return helper.make_node(op, inputs.split(), [output], name=name or output, **attributes)


def save_model(path, nodes, inputs, outputs, **constants):
    """`inputs` maps names to (type, shape), and `outputs` maps names to types."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, *declared) for name, declared in inputs.items()],
        [helper.make_tensor_value_info(name, dtype, None) for name, dtype in outputs.items()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def identity_model(folder, shape, dtype=F32):
    return save_model(
        folder / "model.onnx", [node("Identity", "x", "y")], {"x": (dtype, shape)}, {"y": dtype}
    )


def lookup_model(folder):
    """y = TABLE[ids] * mask, with an open batch and length. It returns its two inputs too."""
    nodes = [
        node("Gather", "table ids", "rows", "embed"),
        node("Cast", "mask", "weights", to=F32),
        node("Unsqueeze", "weights last", "column"),
        node("Mul", "rows column", "y"),
        node("Identity", "ids", "same_ids"),
        node("Identity", "mask", "same_mask"),
    ]
    inputs = {"ids": (I64, ["batch", "seq"]), "mask": (I64, ["batch", "seq"])}
    outputs = {"y": F32, "same_ids": I64, "same_mask": I64}
    return save_model(folder / "model.onnx", nodes, inputs, outputs, table=TABLE, last=np.array([-1]))


def layers_model(folder, first_name="fc1"):
    """Three products of x[batch, 16] with activations between them, and the same function in NumPy."""
    w = np.random.default_rng(0).normal(size=(3, 16, 16)).astype(np.float32) / 4
    nodes = [
        node("MatMul", "x w0", "a", first_name),
        node("Relu", "a", "b"),
        node("MatMul", "b w1", "c", "fc2"),
        node("Relu", "c", "d"),
        node("MatMul", "d w2", "y", "fc3"),
    ]
    path = folder / "model.onnx"
    save_model(path, nodes, {"x": (F32, ["batch", 16])}, {"y": F32}, w0=w[0], w1=w[1], w2=w[2])
    return path, lambda x: np.maximum(np.maximum(x @ w[0], 0) @ w[1], 0) @ w[2]


def given(folder, **arrays):
    """Saves the arrays, and returns the flags that pass them."""
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return [word for name in arrays for word in ("--input", f"{name}={folder / name}.npy")]


def outputs_of(ferrule, model, *flags, command="run"):
    folder = model.parent / "outputs"
    ferrule(command, model, "--cpu", "--save-outputs", folder, *flags)
    return [np.load(path) for path in sorted(folder.glob("output_*.npy"))]


def refusal(ferrule, *args, status=2, **options):
    """The command's only error line, which is also the last thing that it says."""
    result = ferrule(*args, check=False, **options)
    assert result.returncode == status, result.stdout + result.stderr
    lines = result.stderr.splitlines()
    assert [line for line in lines if line.startswith("error: ")] == lines[-1:] != []
    return lines[-1]
