"""Reads the quoted #include lines of C++ files."""

import functools
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@functools.cache
def included_files(file: Path, search_path: tuple[Path, ...]) -> list[Path]:
    """The files that `file` includes directly, found as the compiler does. Libraries are left out."""
    names = re.findall(r'^\s*#\s*include\s*"([^"]+)"', file.read_text(), re.MULTILINE)
    choices = ([folder / name for folder in (file.parent, *search_path)] for name in names)
    found = (next(filter(Path.is_file, paths), None) for paths in choices)
    return [path.resolve() for path in found if path]
