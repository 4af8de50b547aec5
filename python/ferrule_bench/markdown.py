"""Markdown tables in which names and messages stay text."""

import re
from collections.abc import Iterable, Sequence

# An underscore inside a word is no markup. A mention or a reference would be, in a pull request.
MARKUP = re.compile(r"[\\`*\[\]<>|~&$#@!]|(?<![^\W_])_|_(?![^\W_])")


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def escaped(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", one_line(text))


def number(value: float | None, form: str, unit: str = "") -> str:
    return "" if value is None else format(value, form) + unit


def milliseconds(value: float | None) -> str:
    return number(value, ".3f" if value is None or value < 10 else ".2f" if value < 100 else ".1f")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], keep_empty: bool = False) -> str:
    """Leaves out the columns that are empty."""
    lines = [headings, ["---"] * len(headings), *([escaped(cell) for cell in row] for row in rows)]
    kept = [n for n in range(len(headings)) if keep_empty or any(line[n] for line in lines[2:])]
    return "\n".join(f"| {' | '.join(line[n] for n in kept)} |" for line in lines)
