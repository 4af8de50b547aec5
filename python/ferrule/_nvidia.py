"""Loads NVIDIA's libraries from their Python packages, wherever on the path those are installed.

PyTorch loads the same files. Were the system's copies loaded first, it would get their versions.
"""

import contextlib
import ctypes
import functools
import importlib.util
import os
from pathlib import Path

LIBRARIES = ["cu13/lib/libnvrtc.so.13", "cu13/lib/libcublasLt.so.13", "cudnn/lib/libcudnn.so.9"]


def loaded(name: str) -> ctypes.CDLL | None:
    """The library, if the process has loaded it already."""
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return None


@functools.cache
def load_libraries() -> None:
    try:
        ctypes.CDLL("libcuda.so.1")
        package = importlib.util.find_spec("nvidia")
    except (OSError, ValueError):
        return
    for folder in (package and package.submodule_search_locations) or []:
        if Path(folder).parent == Path(__file__).parents[1]:
            return  # The library finds those beside it by itself, once it needs them.
        for path in (Path(folder, library) for library in LIBRARIES):
            if not loaded(path.name):
                # The library's own search comes next, and says what is missing.
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(path))
