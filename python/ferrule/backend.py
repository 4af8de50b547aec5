"""Ferrule as a standard ONNX backend, as `onnx.backend.test` drives them. It needs the `onnx` package.

outputs = ferrule.backend.prepare(model, "CUDA").run([image])
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import onnx
from onnx.backend import base

import ferrule
from ferrule import _core, _options

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_TARGETS: dict[str, Literal["cpu", "gpu"]] = {"CPU": "cpu", "CPU:0": "cpu", "CUDA": "gpu", "CUDA:0": "gpu"}
_SEQUENCE_AXES = 8


class BackendRep(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, program: ferrule.Program) -> None:
        self.program = program
        self._ports = {port.name: port for port in program.inputs}
        self._inputs = {
            value.name: _kinds(value.type) for value in model.graph.input if value.name in self._ports
        }
        self._outputs = [(value.name, _kinds(value.type)) for value in model.graph.output]
        self._result = base.namedtupledict("Outputs", [name for name, _ in self._outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. A sequence is a list, and an optional may be None."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise ferrule.InputError(f"the inputs are {list(self._inputs)}, but {len(values)} were given")
            inputs = dict(zip(self._inputs, values, strict=True))
        tensors: dict[str, Any] = {}
        for name, value in inputs.items():
            tensors |= _flattened(name, self._inputs.get(name, []), value)
        results = dict(
            zip((port.name for port in self.program.outputs), self.program.run(tensors), strict=True)
        )
        return self._result(*(_gathered(name, kinds, results) for name, kinds in self._outputs))


def _kinds(declared: onnx.TypeProto) -> list[str]:
    """The containers around a tensor, from the outermost."""
    if declared.HasField("optional_type"):
        return ["optional", *_kinds(declared.optional_type.elem_type)]
    return ["sequence"] if declared.HasField("sequence_type") else []


def _flattened(name: str, kinds: list[str], value: Any) -> dict[str, Any]:
    """A sequence or an optional as the tensors that a program takes for it."""
    if not kinds:
        return {name: value}
    items = [
        np.asarray(item) for item in ([] if value is None else value if "sequence" in kinds else [value])
    ]
    rows = [[*item.shape, *[-1] * (_SEQUENCE_AXES - item.ndim)] for item in items]
    tensors: dict[str, Any] = {
        name: np.concatenate([item.ravel() for item in items]) if items else [],
        f"{name}.shapes": np.array(rows, np.int64).reshape(len(items), _SEQUENCE_AXES),
    }
    return tensors | ({f"{name}.present": value is not None} if "optional" in kinds else {})


def _gathered(name: str, kinds: list[str], results: dict[str, Any]) -> Any:
    if f"{name}.shapes" not in results:
        return results[name]
    if not results.get(f"{name}.present", True):
        return None
    items, start = [], 0
    for row in results[f"{name}.shapes"].tolist():
        shape = [size for size in row if size >= 0]
        items.append(results[name][start : start + math.prod(shape)].reshape(shape))
        start += math.prod(shape)
    return items[0] if kinds == ["optional"] else items


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        if device not in _TARGETS:
            return False
        _options.set_target(_core.Options(), _TARGETS[device])
        try:
            _core.describe_target(_options.TARGETS[_TARGETS[device]])
        except ferrule.Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes the keywords of `ferrule.compile`. Fast math is off, as ONNX's tests expect."""
        if device not in _TARGETS:
            raise ferrule.InputError(f"device must be one of {list(_TARGETS)}, not {device!r}")
        # ONNX's test runner passes its tolerances here too.
        options = {key: kwargs[key] for key in kwargs.keys() - {"rtol", "atol"}}
        options.setdefault("fast_math", False)
        return BackendRep(model, ferrule.compile(model, target=_TARGETS[device], **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in arrays.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", onnx.defs.onnx_opset_version())}
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", declared, outputs),
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
