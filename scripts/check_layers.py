"""Checks that each folder under src/ includes only from those before it in src/CMakeLists.txt."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from scripts.includes import ROOT, included_files


def violations(src: Path) -> Iterator[str]:
    listing = (src / "CMakeLists.txt").read_text()
    layers = re.findall(r"^\s*(?:ferrule_layer|add_subdirectory)\(([\w/]+)", listing, re.MULTILINE)

    def rank(file: Path) -> int | None:
        return next((n for n, layer in enumerate(layers) if file.is_relative_to(src / layer)), None)

    for file in sorted(path for path in src.rglob("*") if path.suffix in {".cpp", ".hpp", ".h", ".cuh"}):
        name, own = file.relative_to(src.parent), rank(file)
        if own is None:
            yield f"{name}: its folder is not a layer of src/CMakeLists.txt"
            continue
        for header in included_files(file, (src,)):
            other = rank(header)
            if other is None or other > own:
                yield f"{name}: includes {header.name}, which is not in {layers[own]} or an earlier layer"


if __name__ == "__main__":
    sys.exit("\n".join(violations(ROOT / "src")) or None)
