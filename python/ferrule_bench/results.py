"""The results file. docs/benchmarks.md describes it; every later release must read what this one writes."""

import dataclasses
import json
import math
import types
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ferrule_bench.accuracy import Check
from ferrule_bench.errors import UsageError
from ferrule_bench.files import replacing
from ferrule_bench.timing import Timing

FORMAT_KEY, FORMAT = "ferrule_bench_results", 1


@dataclass
class Step:
    text: str
    solver: str
    ms: float
    floor_ms: float | None = None


@dataclass
class PeerResult:
    name: str
    versions: dict[str, str]
    compile_cpu_s: float
    error: float | None  # Of the first output of what was timed.
    timing: Timing


@dataclass
class RowResult:
    name: str
    batch: int
    precision: str
    status: Literal["ok", "failed", "missing"] = "ok"
    reason: str = ""
    note: str = ""
    date: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    timing: Timing | None = None
    peer: PeerResult | None = None
    other_peers: list[PeerResult] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    compile_s: float | None = None
    warm_compile_s: float | None = None
    peak_host_bytes: int | None = None
    weight_bytes: int | None = None
    scratch_bytes: int | None = None
    kernels: int | None = None
    operations: float | None = None
    bytes_moved: float | None = None
    floor_ms: float | None = None
    costliest_steps: list[Step] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, int, str]:
        return self.name, self.batch, self.precision

    @property
    def speed(self) -> float | None:
        """The peer's time over Ferrule's."""
        return self.peer.timing.median_ms / self.timing.median_ms if self.peer and self.timing else None

    @property
    def worst_check(self) -> Check | None:
        return max(self.checks, key=lambda check: (not check.passed, check.share_of_bound), default=None)

    def fail(self, reason: str) -> None:
        if self.status != "failed":
            self.status, self.reason = "failed", reason


@dataclass
class Results:
    target: str
    device: str
    rows: list[RowResult] = field(default_factory=list)

    def put(self, row: RowResult) -> None:
        """Replaces an earlier result of the same row in its place."""
        self.rows = list(({old.key: old for old in self.rows} | {row.key: row}).values())

    def save(self, path: Path) -> None:
        text = json.dumps({FORMAT_KEY: FORMAT} | rounded(dataclasses.asdict(self)), indent=1, allow_nan=False)
        with replacing(path) as draft:
            draft.write_text(text + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            document = json.loads(path.read_bytes())
            if not isinstance(document, dict) or FORMAT_KEY not in document:
                raise UsageError(f"{path} is not a file that `ferrule-bench run` wrote")
            if document[FORMAT_KEY] != FORMAT:
                raise UsageError(
                    f"{path} has format {document[FORMAT_KEY]}, which needs a newer ferrule-bench"
                )
            results: Results = parsed(Results, document, "the file")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is damaged: {error}") from error
        if any(row.timing and min(row.timing.median_ms, row.timing.rate) <= 0 for row in results.rows):
            raise UsageError(f"{path} is damaged: a time or a rate is not positive")
        return results


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def parsed(kind: Any, value: Any, where: str) -> Any:
    """Checks JSON against a type of this file. Fields that it does not know are passed over."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else parsed(arguments[0], value, where)
    if origin is list and isinstance(value, list):
        return [parsed(arguments[0], item, where) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: parsed(arguments[1], item, where) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        known = [each for each in dataclasses.fields(kind) if each.name in value]
        try:
            return kind(**{each.name: parsed(each.type, value[each.name], each.name) for each in known})
        except TypeError as error:
            raise ValueError(f"{where} lacks {str(error).rpartition(': ')[2]}") from error
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if (origin is Literal and value in arguments) or (kind is not float and type(value) is kind):
        return value
    raise ValueError(f"{where} cannot be {json.dumps(value)[:40]}")
