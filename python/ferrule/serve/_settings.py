"""What a server is started with, whether by the command, in Python or on Ray."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ferrule._errors import InputError


@dataclass(frozen=True)
class Limits:
    # A program keeps 16 bindings, so at one length none of these batch sizes is bound twice.
    max_batch: int = 16
    max_queue: int = 256
    max_body: int = 64 << 20

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int) or not 0 < value < 2**62:
                raise InputError(f"{name} must be a whole number above 0, not {value!r}")


def by_name(models: Iterable[str | os.PathLike[str]]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in map(Path, models):
        if path.stem in named:
            raise InputError(
                f'{named[path.stem]} and {path} would both be named "{path.stem}"; rename or link one'
            )
        named[path.stem] = path
    return named
