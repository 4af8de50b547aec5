"""Says how to get what an optional part of the package lacks."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needed(extra: str, part: str | None = None) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{part or f'ferrule.{extra}'} needs {error.name}: install Ferrule with its extra [{extra}]"
        raise ModuleNotFoundError(message, name=error.name) from None


def serve_command() -> int | str:
    """`ferrule-serve`, which pip installs with or without its extra."""
    try:
        with needed("serve"):
            from ferrule.serve.__main__ import main
    except ModuleNotFoundError as error:
        return f"error: {error}"
    return main()


def generate_command() -> int | str:
    """`ferrule-generate`, likewise."""
    try:
        with needed("generate", "ferrule-generate"):
            from ferrule._text.__main__ import main
    except ModuleNotFoundError as error:
        return f"error: {error}"
    return main()
