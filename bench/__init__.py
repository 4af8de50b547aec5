"""Ferrule beside its peers. `python -m bench.gpu` and `python -m bench.cpu` produce the figures."""
