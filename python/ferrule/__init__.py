"""Ferrule, a compiler and inference engine for neural networks.

program = ferrule.compile("model.onnx")
outputs = program.run({"input_ids": ids})
"""

from ferrule import _core
from ferrule._compile import compile, load
from ferrule._errors import Error, InputError, InternalError, OutOfMemoryError, RunError
from ferrule._generate import Generator, generate
from ferrule._operators import register_operator, unregister_operator
from ferrule._program import Port, Program
from ferrule._tensor import Tensor

__all__ = [
    "Error",
    "Generator",
    "InputError",
    "InternalError",
    "OutOfMemoryError",
    "Port",
    "Program",
    "RunError",
    "Tensor",
    "compile",
    "generate",
    "load",
    "register_operator",
    "unregister_operator",
]
__version__ = _core.version()

# Tracebacks and pickles then hold the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
