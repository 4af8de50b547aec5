"""Serves programs over the Open Inference Protocol. `ferrule-serve` is this under uvicorn."""

from ferrule import _extras

with _extras.needed("serve"):
    from ferrule.serve._application import application

__all__ = ["application"]
