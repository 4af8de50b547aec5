"""Serving, batch scoring and tuning on a Ray cluster."""

from ferrule import _extras

with _extras.needed("ray"):
    from ferrule.ray._deployment import deployment
    from ferrule.ray._predictor import predictor
    from ferrule.ray._start import init
    from ferrule.ray._tune import tune

__all__ = ["deployment", "init", "predictor", "tune"]
