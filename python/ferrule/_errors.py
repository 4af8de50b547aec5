import difflib
from collections.abc import Collection


class Error(RuntimeError):
    """The base of Ferrule's exceptions."""


class InputError(Error, ValueError):
    """The call, the model, a file or an input is wrong."""


class RunError(Error):
    """A valid call failed: an index out of range, a fault of the device."""


class OutOfMemoryError(RunError, MemoryError):
    """Of the host or the GPU. Everything still works, and the call may succeed once there is room."""


class InternalError(Error):
    """A bug in Ferrule."""


def unknown(kind: str, name: object, known: Collection[str]) -> InputError:
    """The error for a misspelt name."""
    nearest = difflib.get_close_matches(str(name), known, 1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"expected one of {list(known)}"
    return InputError(f"there is no {kind} {name!r}; {hint}")
