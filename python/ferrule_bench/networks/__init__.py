"""The zoo's networks in PyTorch. They are exported for Ferrule, and serve as its reference and its peer."""
