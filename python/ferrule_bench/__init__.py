"""Measures Ferrule's speed and accuracy beside its peers. The interface is the command `ferrule-bench`."""
