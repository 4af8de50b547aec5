"""Models of one node, with what ONNX Runtime or a formula says they give."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_models import failures, peer_outputs, save, write_case

# An input's axes of these sizes are open dimensions. No case uses them for anything else.
BATCH, LENGTH, PAST = 3, 5, 7
OPEN = {BATCH: "batch", LENGTH: "length", PAST: "past", PAST + LENGTH: "total"}


@dataclass
class Weight:
    """An operand that is stored in the model."""

    value: np.ndarray


@dataclass
class Case:
    model: onnx.ModelProto
    inputs: dict
    formula: list | None = None

    @property
    def operator(self):
        node = self.model.graph.node[-1]
        return f"{node.domain}.{node.op_type}" if node.domain else node.op_type

    def gives(self, *outputs):
        """For what ONNX Runtime has no CPU kernel."""
        return Case(self.model, self.inputs, list(outputs))

    def expected(self):
        return self.formula or peer_outputs(self.model, self.inputs)


def node(operator, /, *operands, outputs=("y",), version=21, **attributes):
    """An operand is an array, a Weight or None. The operator may have a domain before it."""
    domain, _, name = operator.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    named = [(n, x) for n, x in zip(names, operands, strict=True) if n]
    inputs = {n: np.asarray(x) for n, x in named if not isinstance(x, Weight)}
    graph = helper.make_graph(
        [helper.make_node(name, names, outputs, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(
                n, helper.np_dtype_to_tensor_dtype(x.dtype), [OPEN.get(size, size) for size in x.shape]
            )
            for n, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(n) for n in outputs if n],
        [numpy_helper.from_array(np.asarray(x.value), n) for n, x in named if isinstance(x, Weight)],
    )
    opsets = [helper.make_opsetid(*pair) for pair in {domain: 1, "": version}.items()]
    return Case(helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs)


class Draw:
    """Seeded arrays."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def reals(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def scales(self, *shape):
        return np.asarray(self.rng.uniform(0.01, 0.05, shape), np.float32)

    def codes(self, dtype, *shape, low=None, high=None):
        limits = np.iinfo(dtype)
        low, high = limits.min if low is None else low, limits.max if high is None else high
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True), dtype)


def assert_all_pass(ferrule, root, cases, target, **tolerance):
    """Integers must be equal. The emulator, which compiles slowly, takes the last case of each operator."""
    if target[1]:
        cases = {case.operator: case for case in cases}.values()
    folders = [
        write_case(
            root / f"{case.operator}-{i}",
            case.model,
            [(case.inputs.values(), case.expected())],
            **(tolerance or {"rtol": 1e-5, "atol": 1e-5}),
        )
        for i, case in enumerate(cases)
    ]
    assert failures(ferrule, folders, target) == {}


def run_with_open_sizes(ferrule, folder, model, inputs, *flags):
    """The outputs on the CPU, of a program that is compiled for a range of each open dimension."""
    sizes = [size for value in model.graph.input for size in value.type.tensor_type.shape.dim]
    for name in {size.dim_param for size in sizes} - {""}:
        flags += ("--dim-param", f"@{name}", "{min:1, max:64}")
    path = save(model, folder / "model.onnx")
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
        flags += ("--input", f"{name}={folder / name}.npy")
    ferrule("run", path, "--cpu", "--save-outputs", folder / "out", *flags)
    return [np.load(file) for file in sorted((folder / "out").iterdir())]


def assert_all_pass_with_open_sizes(ferrule, root, cases):
    for i, case in enumerate(cases):
        outputs = run_with_open_sizes(ferrule, root / str(i), case.model, case.inputs)
        for actual, expected in zip(outputs, case.expected(), strict=True):
            np.testing.assert_allclose(
                actual, expected, 1e-5, 1e-5, err_msg=f"{case.operator}-{i}", strict=True
            )
