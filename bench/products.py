"""Large fp16 products beside cuBLASLt, as PyTorch calls it.

Under an epilogue the peer adds the bias inside cuBLASLt, and runs one more kernel for the GELU.
Both sides replay a CUDA graph, and wait for each call. Speed is the peer's time over Ferrule's.
"""

import sys

import torch
from torch.nn import functional

from bench import layers
from bench.conv import mean_ms
from bench.layers import Layer


def plain(rows: int, depth: int, columns: int) -> Layer:
    return Layer((rows, depth), "y = Gemm<transB=1>(x, w)", functional.linear, {"w": (columns, depth)})


def with_gelu(rows: int, depth: int, columns: int) -> Layer:
    return Layer(
        (rows, depth),
        "a = Gemm<transB=1>(x, w, b) y = Gelu(a)",
        lambda x, w, b: functional.gelu(functional.linear(x, w, b)),
        {"w": (columns, depth), "b": (columns,)},
    )


LAYERS = {
    "4096x4096x4096": plain(4096, 4096, 4096),
    "8192x8192x8192": plain(8192, 8192, 8192),
    "24576x1024x4096": plain(24576, 1024, 4096),
    "8192x8192x8192-gelu": with_gelu(8192, 8192, 8192),
    "24576x1024x4096-gelu": with_gelu(24576, 1024, 4096),
    "tiny": with_gelu(24, 16, 40),
}


def library(layer: Layer, operands: list[torch.Tensor], result: torch.Tensor) -> list[float]:
    def call() -> None:
        layer.compute(*operands)

    if not result.is_cuda:
        return [mean_ms(call, layers.CALLS, "cpu")]
    torch.backends.cuda.preferred_blas_library("cublaslt")
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    return [mean_ms(graph.replay, 1, "cuda") for _ in range(layers.CALLS)]


if __name__ == "__main__":
    sys.exit(layers.main(__doc__, LAYERS, library, {"Peer ms": "{peer_ms:.4f}", "Speed": "{speed:.2f}x"}))
