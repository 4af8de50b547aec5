from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ferrule import _dtypes
from ferrule._errors import InputError, unknown
from ferrule._options import UNBOUNDED, whole_number


class type_t(enum.IntEnum):
    """With MIGraphX's numbers, which scripts pass to `convert`."""

    bool_type = 0
    half_type = 1
    float_type = 2
    double_type = 3
    uint8_type = 4
    int8_type = 5
    uint16_type = 6
    int16_type = 7
    int32_type = 8
    int64_type = 9
    uint32_type = 10
    uint64_type = 11
    fp8e4m3fnuz_type = 12
    fp8e4m3fn_type = 13
    fp8e5m2_type = 14
    bf16_type = 15
    fp8e5m2fnuz_type = 16
    tuple_type = 17


_OUR_NAMES = {"half": "float16", "float": "float32", "double": "float64", "bf16": "bfloat16"}
_STEMS: dict[type_t, str] = {
    kind: kind.name.removesuffix("_type") for kind in type_t if kind != type_t.tuple_type
}
CODES = {
    kind: _dtypes.CODES[_OUR_NAMES.get(stem, stem.replace("fp8", "float8_"))] for kind, stem in _STEMS.items()
}
FP8_CODES = {code for kind, code in CODES.items() if kind.name.startswith("fp8")}
_TYPES = {code: kind for kind, code in CODES.items()}
_SPELLINGS = {name: kind for kind, stem in _STEMS.items() for name in (stem, f"{stem}_t", kind.name)}


def parse_type(name: str | int) -> type_t:
    if isinstance(name, int) and name in _STEMS:
        return type_t(name)
    if name not in _SPELLINGS:
        raise unknown("type", name, [kind.name for kind in _STEMS])
    return _SPELLINGS[str(name)]


def type_of(code: int) -> type_t:
    if code not in _TYPES:
        raise InputError(f"MIGraphX has no type for {_dtypes.NAMES[code]}")
    return _TYPES[code]


@dataclass
class dynamic_dimension:
    min: int = 0
    max: int = 0
    optimals: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.optimals = set(self.optimals)

    def is_fixed(self) -> bool:
        return self.min == self.max

    def __str__(self) -> str:
        return f"[ {self.min}, {self.max}, {_braced(sorted(self.optimals))} ]"


def _braced(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _dense_strides(lens: Sequence[int], order: Sequence[int]) -> list[int]:
    """`order` lists the axes from the slowest to the quickest."""
    return [math.prod(lens[a] for a in order[order.index(axis) + 1 :]) for axis in range(len(lens))]


# Within the class, these two names are its members.
_Type = type_t
_Range = dynamic_dimension


class shape:
    """An element type with either lengths and strides, or a range for each axis. Strides count elements."""

    type_t = _Type
    dynamic_dimension = _Range

    def __init__(
        self,
        *,
        type: str | int = "float",
        lens: Iterable[int] = (1,),
        strides: Iterable[int] | None = None,
        permutation: Iterable[int] | None = None,
        dyn_dims: Iterable[_Range] = (),
    ) -> None:
        self._type = parse_type(type)
        self._ranges = list(dyn_dims)
        self._parts: list[shape] = []
        self._lens = [] if self._ranges else [whole_number(length, "a length") for length in lens]
        order = list(range(len(self._lens)) if permutation is None else permutation)
        if sorted(order) != list(range(len(self._lens))):
            raise InputError(f"{order} is no permutation of {len(self._lens)} axes")
        self._strides = _dense_strides(self._lens, order) if strides is None else [int(s) for s in strides]
        if len(self._strides) != len(self._lens):
            raise InputError(f"the lengths {self._lens} and the strides {self._strides} differ in number")
        if not self._lens and not self._ranges:  # MIGraphX has no rank 0.
            self._lens, self._strides = [1], [0]

    def type(self) -> _Type:
        return self._type

    def type_string(self) -> str:
        return self._type.name

    def type_size(self) -> int:
        return _dtypes.size_of(CODES[self._type])

    def lens(self) -> list[int]:
        if self._ranges:
            raise InputError(f"the shape {self} has no lengths; see dyn_dims()")
        return list(self._lens)

    def strides(self) -> list[int]:
        self.lens()
        return list(self._strides)

    def dyn_dims(self) -> list[_Range]:
        return list(self._ranges)

    def sub_shapes(self) -> list[shape]:
        return list(self._parts)

    def ndim(self) -> int:
        return len(self._ranges or self._lens)

    def elements(self) -> int:
        return math.prod(self.lens())

    def bytes(self) -> int:
        """From the first element to the last. For a dynamic shape, at its largest."""
        return sum(part.bytes() for part in self._parts) if self._parts else self._span() * self.type_size()

    def _span(self) -> int:
        if self._ranges or 0 in self._lens:
            return math.prod([r.max for r in self._ranges] or self._lens)
        return 1 + sum((length - 1) * abs(stride) for length, stride in self._axes())

    def _axes(self) -> list[tuple[int, int]]:
        return list(zip(self._lens, self._strides, strict=True))

    def dynamic(self) -> bool:
        return bool(self._ranges)

    def packed(self) -> bool:
        return not self._ranges and self.elements() == self._span()

    def transposed(self) -> bool:
        strides = [stride for stride in self._strides if stride != 0]
        return strides != sorted(strides, reverse=True)

    def broadcasted(self) -> bool:
        return 0 in self._strides

    def standard(self) -> bool:
        strides = [stride for length, stride in self._axes() if length != 1]
        return self.packed() and strides == sorted(strides, reverse=True)

    def scalar(self) -> bool:
        return bool(self._strides) and not any(self._strides)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, shape) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        if self._parts:
            return str(self._parts)
        if self._ranges:
            return f"dynamic, {self._type.name}, {_braced(self._ranges)}"
        return f"{self._type.name}, {_braced(self._lens)}, {_braced(self._strides)}"


def tuple_shape(parts: Sequence[shape]) -> shape:
    result = shape()
    result._type, result._parts, result._lens, result._strides = type_t.tuple_type, list(parts), [], []
    return result


def shape_of_port(code: int, dims: Sequence[tuple[int, int, str]] | None) -> shape:
    if dims is None or code not in _dtypes.NAMES:  # Only a run can tell.
        return shape(type=_TYPES.get(code, type_t.float_type), dyn_dims=[dynamic_dimension(0, UNBOUNDED)])
    if all(least == greatest for least, greatest, _ in dims):
        return shape(type=type_of(code), lens=[size for size, _, _ in dims])
    return shape(
        type=type_of(code), dyn_dims=[dynamic_dimension(least, greatest) for least, greatest, _ in dims]
    )


def dims_of(of: shape) -> list[tuple[int, int, str]]:
    return [(r.min, r.max, "") for r in of.dyn_dims()] or [(size, size, "") for size in of.lens()]
