"""Writes ONNX models. The numbers are those of the fields in onnx.proto."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from ferrule import _dtypes
from ferrule._protobuf import field

IR_VERSION, OPSET = 13, 25


def node(op_type: str, inputs: Sequence[str], outputs: Sequence[str], name: str, **attributes: Any) -> bytes:
    """An attribute that is None or an empty list is left out."""
    given = [_attribute(key, value) for key, value in attributes.items() if value is not None and value != []]
    return field(1, *inputs) + field(2, *outputs) + field(3, name) + field(4, op_type) + field(5, *given)


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, Graph):
        return field(1, name) + field(6, value.encoded()) + field(20, 5)
    is_list = isinstance(value, list | tuple)
    items = list(value) if is_list else [value]
    if all(isinstance(item, numbers.Integral) for item in items):
        number, kind, items = 3, 2, [int(item) for item in items]
    elif all(isinstance(item, str) for item in items):
        number, kind = 4, 3
    else:
        number, kind, items = 2, 1, [float(item) for item in items]
    # A list's field and kind are both 5 past those of one item.
    return field(1, name) + field(number + 5 * is_list, *items) + field(20, kind + 5 * is_list)


class Graph:
    def __init__(self, outer: "Graph | None" = None) -> None:
        self._fields: list[bytes] = []
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()
        #: The name that errors and profiles give the nodes that are added next.
        self.label = ""

    def _new_name(self) -> str:
        return f"\x01{next(self._numbers)}"  # No user's name begins so.

    def add_input(self, name: str, code: int, shape: Sequence[int | None]) -> str:
        dims = field(1, *(b"" if size is None else field(1, size) for size in shape))
        self._fields.append(field(11, field(1, name) + field(2, field(1, field(1, code) + field(2, dims)))))
        return name

    def add_output(self, name: str | None, value: str) -> None:
        name = name or self._new_name()
        self._fields += [field(1, node("Identity", [value], [name], self.label)), field(12, field(1, name))]

    def add_tensor(self, code: int, shape: Sequence[int], data: bytes) -> str:
        name = self._new_name()
        self._fields.append(field(5, field(1, *shape) + field(2, code) + field(8, name) + field(9, data)))
        return name

    def constant(self, values: Any, dtype: str = "int64") -> str:
        array = np.asarray(values, dtype)
        return self.add_tensor(_dtypes.CODES[dtype], array.shape, array.tobytes())

    def nodes(self, count: int, op_type: str, /, *inputs: str, **attributes: Any) -> list[str]:
        """Adds a node with so many outputs, and returns their names."""
        outputs = [self._new_name() for _ in range(count)]
        self._fields.append(field(1, node(op_type, inputs, outputs, self.label, **attributes)))
        return outputs

    def node(self, op_type: str, /, *inputs: str, **attributes: Any) -> str:
        return self.nodes(1, op_type, *inputs, **attributes)[0]

    def encoded(self) -> bytes:
        return b"".join([field(2, "graph"), *self._fields])

    def model(self) -> bytes:
        return field(1, IR_VERSION) + field(8, field(2, OPSET)) + field(7, self.encoded())
