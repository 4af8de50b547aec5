"""Random weights and inputs that depend only on their name, so that any machine makes the same ones."""

import functools
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BATCH = -1  # Stands for the batch size in a shape.
PIECE = 1 << 18  # Elements that are worked on at once, to stay in the cache.

# "timed" has masks of all ones, and "padded" real ones. The outputs for "other" must fail every check.
InputSet = Literal["timed", "padded", "other"]


def random_words(name: str, count: int) -> Iterator[Array]:
    """16 bits each, in pieces. NumPy keeps its raw stream between releases, but not its distributions."""
    stream = np.random.PCG64(zlib.crc32(name.encode()))
    for start in range(0, count, PIECE):
        size = min(PIECE, count - start)
        yield stream.random_raw(-(-size // 4)).view(np.uint16)[:size]


@functools.cache
def normal_quantiles() -> Array:
    return np.array([NormalDist().inv_cdf((n + 0.5) / 2**16) for n in range(2**16)], np.float32)


def normal_pieces(name: str, count: int, mean: float, deviation: float, dtype: str) -> Iterator[Array]:
    table = (normal_quantiles() * np.float32(deviation) + np.float32(mean)).astype(dtype)
    return (table.take(words) for words in random_words(name, count))


def integers(name: str, count: int, limit: int) -> Array:
    words = np.concatenate([np.empty(0, np.uint16), *random_words(name, count)])
    return words.astype(np.int64) * limit >> 16


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    kind: Literal["normal", "ids", "mask", "positions"] = "normal"
    limit: int = 2  # Ids lie below it, and positions start at it.

    def shape_at(self, batch: int) -> tuple[int, ...]:
        return tuple(batch if size == BATCH else size for size in self.shape)

    def generate(self, batch: int, input_set: InputSet) -> Array:
        """The first item is the same at every batch size, and floats are exact in fp16."""
        shape = self.shape_at(batch)
        count, seed = math.prod(shape), f"{'other' if input_set == 'other' else 'timed'} {self.name}"
        if self.kind == "normal":
            values = np.concatenate([np.empty(0, np.float16), *normal_pieces(seed, count, 0, 1, "float16")])
        elif self.kind == "ids":
            values = integers(seed, count, self.limit)
        elif self.kind == "positions":
            values = self.limit + np.arange(count)
        elif input_set == "padded" and count:
            length = shape[-1]
            kept = 1 + length // 4 + integers(seed, count // length, length // 2)
            values = np.arange(length) < kept[:, None]
        else:
            values = np.ones(count)
        return values.astype(self.dtype).reshape(shape)
