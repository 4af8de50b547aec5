"""Hands calibration samples to the library."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from ferrule import _arguments, _core, _options
from ferrule._errors import InputError

Samples: TypeAlias = _options.Path | Iterable[Mapping[str, Any]]


def add_samples(options: _core.Options, samples: Samples) -> None:
    if isinstance(samples, str | bytes | os.PathLike):
        options.set_calibration_folder(_options.encoded_path(samples))
        return
    if isinstance(samples, Mapping) or not isinstance(samples, Iterable):
        raise InputError(f"calibration must be a folder or a list of dicts, not a {type(samples).__name__}")
    count = 0
    for count, sample in enumerate(samples, 1):
        try:
            views = views_of(sample)
        except InputError as error:
            raise InputError(f"calibration sample {count - 1}: {error}") from error.__cause__
        options.add_calibration_sample(list(views), list(views.values()))
    if count == 0:
        raise InputError("calibration holds no samples")


def views_of(sample: object) -> dict[str, _core.View]:
    if not isinstance(sample, Mapping) or not all(isinstance(name, str) for name in sample):
        raise InputError(f"it is a {type(sample).__name__}, not a dict by the names of the inputs")
    views = {}
    for name, value in sample.items():
        try:
            views[name] = _arguments.input_view(value, _arguments.ANY_TYPE)
        except InputError as error:
            raise InputError(f'input "{name}": {error}') from error.__cause__
    return views
