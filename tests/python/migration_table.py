"""The rows of docs/migrating.md, as cases for the tests that try them."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[2] / "docs/migrating.md"


@dataclass
class Row:
    section: str
    names: list[str]
    status: str
    counterparts: list[str]

    @property
    def link(self):
        return "MIOpenDriver" if "MIOpen" in self.section else "migraphx-driver"

    def cases(self):
        """Each name, under the link and under `ferrule` in turns. A variable cannot depend on that."""
        if self.section.startswith("Variables"):
            return [(self.link, name) for name in self.names]
        names = self.names * 2 if len(self.names) == 1 else self.names
        return [("ferrule" if i % 2 else self.link, name) for i, name in enumerate(names)]


def read_rows():
    """By their first names."""
    rows = {}
    for part in PAGE.read_text().split("\n## ")[1:]:
        for line in re.findall(r"^\| (`.*)\|$", part, re.M):
            names, status, note = line.split("|")
            row = Row(
                part.split("\n")[0], re.findall("`(.*?)`", names), status.strip(), re.findall("`(.*?)`", note)
            )
            assert rows.setdefault(row.names[0], row) is row, row.names[0]
    return rows


ROWS = read_rows()
TRIED = set()


def works(*first_names):
    """Marks a test as the one that shows these rows' effect. It gets `drive`, and each `name` in turn."""
    TRIED.update(first_names)
    cases = [(program, name.split()[0]) for first in first_names for program, name in ROWS[first].cases()]
    return pytest.mark.parametrize(("drive", "name"), cases, indirect=["drive"])
