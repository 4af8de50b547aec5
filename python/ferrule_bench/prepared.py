"""A network without its weights: a few hundred kilobytes from which any machine writes the whole model."""

import dataclasses
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ferrule_bench.errors import RowError
from ferrule_bench.files import replacing
from ferrule_bench.generate import Array, normal_pieces

FORMAT = 1
WEIGHTS_FILE = "weights.bin"


@dataclass(frozen=True)
class Weight:
    name: str
    shape: list[int]
    dtype: str
    offset: int  # In the weights file.
    mean: float
    deviation: float

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Gap:
    """Where a weight was cut out of a TensorFlow graph, which cannot refer to another file."""

    position: int
    weight: str
    axes: list[int]  # TensorFlow's order of PyTorch's axes.


@dataclass
class Prepared:
    weights: list[Weight]
    graph: bytes = b""
    gaps: list[Gap] = field(default_factory=list)
    # Batch-norm statistics by name. They are measured, so they cannot be generated.
    statistics: dict[str, Array] = field(default_factory=dict)
    # For "timed" and "other", a sample of each of PyTorch's fp32 outputs.
    samples: dict[str, Array] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        manifest = {
            "format": FORMAT,
            "weights": [dataclasses.astuple(weight) for weight in self.weights],
            "gaps": [dataclasses.astuple(gap) for gap in self.gaps],
            "statistics": {name: values.size for name, values in self.statistics.items()},
        }
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(
                file,
                manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8),
                graph=np.frombuffer(self.graph, np.uint8),
                statistics=np.concatenate([np.empty(0, np.float16), *self.statistics.values()]),
                timed=self.samples["timed"],
                other=self.samples["other"],
            )

    @staticmethod
    def load(path: Path) -> "Prepared":
        try:
            with np.load(path) as arrays:
                manifest = json.loads(arrays["manifest"].tobytes())
                if manifest["format"] != FORMAT:
                    raise RowError(f"{path} was prepared by a newer release; delete it to prepare it again")
                sizes = manifest["statistics"]
                statistics = np.split(arrays["statistics"], np.cumsum(list(sizes.values()), dtype=int))
                return Prepared(
                    [Weight(*fields) for fields in manifest["weights"]],
                    arrays["graph"].tobytes(),
                    [Gap(*fields) for fields in manifest["gaps"]],
                    dict(zip(sizes, statistics, strict=False)),
                    {name: arrays[name] for name in ("timed", "other")},
                )
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise RowError(f"{path} is damaged ({error}); delete it to prepare it again") from error

    def values_of(self, weight: Weight) -> Iterator[Array]:
        if weight.name in self.statistics:
            return iter([self.statistics[weight.name].astype(weight.dtype)])
        return normal_pieces(weight.name, weight.count, weight.mean, weight.deviation, weight.dtype)

    def write_weights(self, folder: Path) -> None:
        with replacing(folder / WEIGHTS_FILE) as draft, draft.open("wb") as file:

            def write(weight: Weight) -> None:
                offset = weight.offset
                for piece in self.values_of(weight):
                    if os.pwrite(file.fileno(), piece.data, offset) != piece.nbytes:
                        raise RowError(f"{folder}: the disk is full")
                    offset += piece.nbytes

            with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
                list(pool.map(write, self.weights))

    def map_weights(self, folder: Path) -> dict[str, Array]:
        """Views of the very file that Ferrule reads. Writing to them does not change it."""
        mapped = np.memmap(folder / WEIGHTS_FILE, np.uint8, mode="c")
        return {w.name: mapped[w.offset :][: w.nbytes].view(w.dtype).reshape(w.shape) for w in self.weights}

    def write_model(self, path: Path) -> None:
        """The weights file must lie beside `path`."""
        weights, written = self.map_weights(path.parent), 0
        with replacing(path) as draft, draft.open("wb") as file:
            for gap in self.gaps:
                file.write(self.graph[written : gap.position])
                file.write(weights[gap.weight].transpose(gap.axes).tobytes())
                written = gap.position
            file.write(self.graph[written:])
