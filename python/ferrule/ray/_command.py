"""Calls the `ferrule` command, for the tuning database and for tuning."""

import os
import subprocess
import tempfile
from pathlib import Path

from ferrule import _core
from ferrule._errors import InputError, RunError


def run(*words: str | Path, database: Path | None = None) -> str:
    """Returns what it prints. `database` is a folder that stands for the user's."""
    result = subprocess.run(
        [Path(_core.__file__).with_name("bin") / "ferrule", *words],
        env=os.environ | ({"FERRULE_USER_DB_PATH": str(database)} if database else {}),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        cause = result.stderr.rpartition("error: ")[2].strip() or f"ferrule ended with {result.returncode}"
        raise (InputError if result.returncode == 2 else RunError)(cause)
    return result.stdout


def export_records(database: Path | None = None) -> str:
    return run("db", "export", database=database)


def import_records(records: str, database: Path | None = None) -> None:
    if not records:
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(records)
        file.flush()
        run("db", "import", file.name, database=database)
