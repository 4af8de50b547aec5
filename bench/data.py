"""Random weights and inputs that depend only on their name, so that any machine can make the same ones."""

import functools
import zlib
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.rows import Network

Array = NDArray[Any]


def random_words(name: str, count: int) -> Array:
    """16 bits each. Only the raw stream is stable between NumPy's releases; its distributions are not."""
    return np.random.PCG64(zlib.crc32(name.encode())).random_raw(-(-count // 4)).view(np.uint16)[:count]


@functools.cache
def normal_quantiles() -> Array:
    return np.array([NormalDist().inv_cdf((n + 0.5) / 2**16) for n in range(2**16)], np.float32)


def normal(name: str, count: int, deviation: float = 1.0) -> Array:
    table: Array = normal_quantiles() * np.float32(deviation)
    return table.take(random_words(name, count))


def inputs_for(network: Network, batch: int, name: str = "timed") -> dict[str, Array]:
    """The first item is the same at every batch size. Pixels are exact in fp16."""
    if network.family == "torchvision":
        pixels = normal(name, batch * 3 * network.size**2).astype(np.float16).astype(np.float32)
        return {"image": pixels.reshape(batch, 3, network.size, network.size)}
    vocabulary = {"bert": 30_000, "gpt2": 50_000}[network.family]
    ids = (random_words(name, batch * network.size).astype(np.int64) * vocabulary >> 16).reshape(batch, -1)
    return {"ids": ids, "mask": np.ones_like(ids)} if network.family == "bert" else {"ids": ids}
