"""A model that was parsed or loaded, and the means to compile it later."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from ferrule import _core, _options
from ferrule._compile import open_model

Configure = Callable[[_core.Options], None]


def _stamp(model: Path | bytes) -> object:
    with contextlib.suppress(OSError):
        if isinstance(model, Path):
            status = model.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


class Source:
    def __init__(self, model: Path | bytes, format: str, configure: Configure = lambda options: None) -> None:
        self.model, self.format, self.configure = model, format, configure
        self._stamp = _stamp(model)
        options = _core.Options()
        _options.set_target(options, None if format == "saved" else "ref")
        #: As it was saved, or else merely imported.
        self.opened = self._open(options)

    def compile(self, options: _core.Options) -> _core.Program:
        if _stamp(self.model) != self._stamp:  # Scripts parse temporary files, and compile afterwards.
            return _core.compile_bytes(self.opened.save_bytes(), options)
        return self._open(options)

    def _open(self, options: _core.Options) -> _core.Program:
        options.set_format(_options.FORMATS[self.format])
        self.configure(options)
        return open_model(self.model, options)
