"""Runs clang-tidy on the named files, skipping those that have already passed with the same content.

A header is checked through the sources that include it. Passes are remembered in ~/.cache/ferrule-tidy
under a hash that does not depend on where the checkout lies.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from scripts.includes import ROOT, included_files

TIDY = "clang-tidy-22"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule-tidy"


@dataclass
class Unit:
    source: Path
    arguments: list[str]

    def files(self) -> set[Path]:
        """The source and every header of ours that it reaches."""
        search_path = tuple(Path(word[2:]) for word in self.arguments if word.startswith("-I"))
        seen, pending = set(), [self.source]
        while pending:
            if (file := pending.pop()) not in seen:
                seen.add(file)
                pending += included_files(file, search_path)
        return seen

    def key(self, tool_version: str) -> str:
        settings = [folder / ".clang-tidy" for folder in self.source.parents if folder.is_relative_to(ROOT)]
        contents = [file.read_text() for file in [*settings, *sorted(self.files())] if file.exists()]
        arguments = [word.replace(str(ROOT), "") for word in self.arguments]
        return hashlib.sha256(json.dumps([tool_version, arguments, contents]).encode()).hexdigest()


def units_for(paths: set[Path]) -> list[Unit]:
    """Each named source, and one source for each named header that those do not reach."""
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    units = [Unit(Path(entry["file"]).resolve(), shlex.split(entry["command"])) for entry in commands]
    units = [unit for unit in units if not unit.source.is_relative_to(ROOT / "build")]
    chosen = [unit for unit in units if unit.source in paths]
    unreached = paths.difference(*(unit.files() for unit in chosen))
    for unit in units:
        if unreached & unit.files():
            chosen.append(unit)
            unreached -= unit.files()
    return chosen


@functools.cache
def gcc_headers() -> str:
    """Where omp.h is. Debian's copy for clang would replace any other LLVM's OpenMP package."""
    return subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()


def passes(unit: Unit, record: Path) -> bool:
    start = time.perf_counter()
    command = [TIDY, "--quiet", "-p", str(ROOT / "build"), str(unit.source)]
    command.append(f"--extra-arg=-idirafter{gcc_headers()}")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    findings = f"\n{result.stdout}{result.stderr}" if result.returncode else ""
    print(f"{time.perf_counter() - start:5.1f} s  {unit.source.relative_to(ROOT)}{findings}", flush=True)
    if result.returncode == 0:
        record.touch()
    return result.returncode == 0


def main(names: list[str]) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"], text=True).splitlines()[0]
    units = units_for({Path(name).resolve() for name in names})
    records = [(unit, CACHE / unit.key(version)) for unit in units]
    pending = [(unit, record) for unit, record in records if not record.exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda job: passes(*job), pending)).count(False)
    print(f"{len(units)} files, {len(units) - len(pending)} of them cached; findings in {failures}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
