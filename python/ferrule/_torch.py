"""`torch.compile(model, backend="ferrule")`, for inference. PyTorch finds this by an entry point.

Each graph that Dynamo captures is exported to ONNX at its first call. Parameters and buffers become
constants, so that they are folded and packed; a change to one compiles the graph again.
"""

import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

import ferrule
from ferrule._errors import unknown

OPTIONS = ("precision", "threads", "fast_math", "exhaustive_tune")
# PyTorch's exporter keeps global state.
EXPORTING = threading.RLock()


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
) -> Callable[..., Any]:
    for name in set(options or {}).difference(OPTIONS):
        raise unknown("option", name, OPTIONS)
    tuning = {"exhaustive_tune": mode.startswith("max-autotune")}
    return CompiledGraph(graph, example_inputs, {**tuning, **(options or {})})


def _symbol(size: Any) -> Any:
    """None if Dynamo has fixed the size."""
    return size.node.expr if isinstance(size, torch.SymInt) and not size.node.expr.is_number else None


def _is_weight(node: torch.fx.Node, value: Any) -> bool:
    is_static = isinstance(value, torch.nn.Parameter) or "_dynamo_static_input_type" in node.meta.get(
        "tensor_dict", {}
    )
    # An inference tensor does not count its changes.
    return is_static and not value.is_inference() and not any(map(_symbol, node.meta["example_value"].shape))


def _is_tensor(node: torch.fx.Node) -> bool:
    """Dynamo passes a float as a tensor that the graph only reads with `item`."""
    value = node.meta["example_value"]
    if not isinstance(value, torch.Tensor):
        return False
    return not (
        value.ndim == 0 and value.is_cpu and node.users and all(u.target == "item" for u in node.users)
    )


class CompiledGraph:
    """Sorts a graph's arguments into weights, tensors, the tensors' open sizes, and other numbers."""

    def __init__(
        self, graph: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        self.graph, self.options = graph, options
        nodes = graph.graph.find_nodes(op="placeholder")
        traced = [node.meta["example_value"] for node in nodes]
        tensors = [n for n, node in enumerate(nodes) if _is_tensor(node)]
        self.weights = [n for n in tensors if _is_weight(nodes[n], examples[n])]
        self.tensors = sorted(set(tensors).difference(self.weights))
        axes = {_symbol(size): (n, axis) for n in self.tensors for axis, size in enumerate(traced[n].shape)}
        self.sizes = {
            n: axes[symbol] for n, value in enumerate(traced) if (symbol := _symbol(value)) and symbol in axes
        }
        self.numbers = sorted(set(range(len(traced))).difference(tensors, self.sizes))
        self.open_axes = [
            [axis for axis, size in enumerate(traced[n].shape) if _symbol(size)] for n in self.tensors
        ]
        results = [node.meta["example_value"] for node in graph.graph.find_nodes(op="output")[0].args[0]]
        #: A tensor's device and type, or None for a number.
        self.results = [(r.device, r.dtype) if isinstance(r, torch.Tensor) else None for r in results]
        # Dynamo serves all the instances of a class with one graph. Their first weight tells them apart.
        self._versions: Any = WeakIdKeyDictionary()

    def __call__(self, *args: Any) -> Any:
        weights = [args[n] for n in self.weights]
        owner = weights[0] if weights else self
        version = self._versions.get(owner)
        if version is None or not version.holds(weights):
            version = self._versions[owner] = Version(weights)
        numbers = tuple(args[n].item() if torch.is_tensor(args[n]) else args[n] for n in self.numbers)
        if numbers not in version.programs:
            with EXPORTING:
                version.programs[numbers] = self._compile(args)
        program = version.programs[numbers]
        if program is None:
            return self.graph(*args)
        if torch.is_grad_enabled() and any(getattr(arg, "requires_grad", False) for arg in args):
            return NoGradient.apply(lambda: self._run(program, args), *args)
        return self._run(program, args)

    def _compile(self, args: Sequence[Any]) -> ferrule.Program | None:
        # The exporter would take a tensor that is passed twice for one input.
        tensors = tuple(args[n].detach().clone() for n in self.tensors)
        shapes = tuple({axis: torch.export.Dim.DYNAMIC for axis in axes} for axes in self.open_axes)
        with torch.no_grad():
            exported = torch.export.export(
                Exportable(self, args), tensors, dynamic_shapes=(shapes,) if tensors else None, strict=False
            ).run_decompositions({})
        if any(spec.kind.name.endswith("MUTATION") for spec in exported.graph_signature.output_specs):
            warnings.warn(
                "Ferrule leaves a graph that writes into its inputs or buffers to PyTorch", stacklevel=1
            )
            return None
        is_on_gpu = any(result and result[0].type == "cuda" for result in self.results)
        names = [f"input_{n}" for n in self.tensors]
        with tempfile.TemporaryDirectory(prefix="ferrule-") as folder:
            path = Path(folder, "graph.onnx")
            torch.onnx.export(
                exported, (), path, input_names=names, dynamo=True, external_data=True, verbose=False
            )
            return ferrule.compile(path, target="gpu" if is_on_gpu else "cpu", **self.options)

    def _run(self, program: ferrule.Program, args: Sequence[Any]) -> tuple[Any, ...]:
        inputs = {port.name: args[int(port.name.removeprefix("input_"))] for port in program.inputs}
        stream = torch.cuda.current_stream() if program.target == "gpu" else None
        outputs = [torch.from_dlpack(output) for output in program.run(inputs, stream=stream)]
        return tuple(
            x.to(*result) if result else x.item() for x, result in zip(outputs, self.results, strict=True)
        )


class Version:
    """The programs for one state of the weights, by the values of the arguments that are numbers."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._stamps = [(weakref.ref(weight), weight.data_ptr(), weight._version) for weight in weights]
        self.programs: dict[tuple[Any, ...], ferrule.Program | None] = {}

    def holds(self, weights: Sequence[torch.Tensor]) -> bool:
        return all(
            address == weight.data_ptr() and changes == weight._version and same() is weight
            for (same, address, changes), weight in zip(self._stamps, weights, strict=True)
        )


class Exportable(torch.nn.Module):
    """The graph as a function of its tensors alone."""

    def __init__(self, owner: CompiledGraph, args: Sequence[Any]) -> None:
        super().__init__()
        self.graph, self.tensors, self.sizes = owner.graph, owner.tensors, owner.sizes
        self.weights = owner.weights
        # NumPy's scalars have `item` too, which the exporter sees as a constant.
        self.numbers = {
            n: args[n].numpy()[()] if torch.is_tensor(args[n]) else args[n] for n in owner.numbers
        }
        for n in self.weights:
            self.register_buffer(f"weight_{n}", args[n].detach())

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        args = self.numbers | {n: getattr(self, f"weight_{n}") for n in self.weights}
        args |= zip(self.tensors, tensors, strict=True)
        args |= {n: args[tensor].shape[axis] for n, (tensor, axis) in self.sizes.items()}
        results = self.graph(*(args[n] for n in sorted(args)))
        return tuple(r if isinstance(r, torch.Tensor) else torch.full((), r) for r in results)


class NoGradient(torch.autograd.Function):
    """Makes a backward pass fail. Detached results would lose part of a gradient in silence."""

    @staticmethod
    def forward(context: Any, run: Callable[[], tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        return run()

    @staticmethod
    def backward(context: Any, *gradients: Any) -> None:
        raise ferrule.InputError('the backend "ferrule" is for inference, and computes no gradients')
