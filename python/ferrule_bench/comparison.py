"""Judges a build by its results beside an older one's, in the form of MIGraphX's regression table."""

import math
from dataclasses import dataclass

from ferrule_bench.errors import UsageError
from ferrule_bench.markdown import escaped, number, table
from ferrule_bench.reports import first_line
from ferrule_bench.results import Results, RowResult
from ferrule_bench.timing import NOISE_LIMIT

FASTER, SLOWER = 0.03, -0.05
SAME, BETTER, WORSE, INCONCLUSIVE, NOT_COMPARED = "✅", "🔆", "🔴", "❔", "⚪"
HEADINGS = ["Test", "Batch", "Rate new", "Rate old", "Diff", "Compare"]


@dataclass
class Line:
    old: RowResult | None
    new: RowResult | None

    @property
    def rates(self) -> list[float | None]:
        """New, then old. A row that failed has none, however fast it was."""
        rows = (self.new, self.old)
        return [row.timing.rate if row and row.timing and row.status == "ok" else None for row in rows]

    @property
    def difference(self) -> float | None:
        new, old = self.rates
        return round(new / old - 1, 4) if new and old else None  # Judged as it is shown.

    def mark_and_remark(self) -> tuple[str, str]:
        old, new, difference = self.old, self.new, self.difference
        if not new:
            return INCONCLUSIVE, "not run"
        if old and old.status == "ok" and new.status != "ok":
            return WORSE, f"broke: {first_line(new.reason)}"
        if new.status == "failed":
            is_known = old and old.status == "failed"
            return INCONCLUSIVE if is_known else WORSE, f"fails: {first_line(new.reason)}"
        if new.status == "missing":
            return NOT_COMPARED, "missing"
        if not old or old.status != "ok":
            return BETTER, "mended" if old and old.status == "failed" else "new"
        if difference is None or not (old.timing and new.timing):
            return NOT_COMPARED if not (old.timing or new.timing) else INCONCLUSIVE, "not timed"
        # Noise does not excuse a change that is larger than it.
        is_noisy = max(old.timing.noise, new.timing.noise) > NOISE_LIMIT
        doubt = math.hypot(old.timing.noise, new.timing.noise) if is_noisy else 0
        if (1 + difference) * (1 + doubt) <= 1 + SLOWER:
            return WORSE, ""
        if (1 + difference) / (1 + doubt) >= 1 + FASTER:
            return BETTER, ""
        return (INCONCLUSIVE, f"inconclusive: noise of {doubt:.0%}") if is_noisy else (SAME, "")

    def cells(self) -> list[str]:
        row = self.new or self.old
        assert row
        rates = [number(rate, ",.2f") for rate in self.rates]
        verdict = " ".join(self.mark_and_remark()).strip()
        return [row.name, str(row.batch), *rates, number(self.difference, "+.2%"), verdict]


def require_same_device(old: Results, new: Results) -> None:
    if (old.target, old.device) != (new.target, new.device):
        raise UsageError(f"results from different devices do not go together: {old.device} and {new.device}")


def compare(old: Results, new: Results) -> tuple[str, int]:
    """Returns Markdown and the exit status."""
    require_same_device(old, new)
    old_rows, new_rows = ({row.key: row for row in results.rows} for results in (old, new))
    if not old_rows.keys() & new_rows.keys():
        raise UsageError("the two files have no row in common, at the same batch size and precision")
    lines = [Line(old_rows.get(key), new_rows.get(key)) for key in new_rows | old_rows]
    marks = {line.mark_and_remark()[0] for line in lines}
    if WORSE in marks:
        verdict, status = "This build is not recommended to merge 🔴", 1
    elif marks & {BETTER, INCONCLUSIVE}:
        verdict, status = "Check results before merge 🔆", 3
    else:
        verdict, status = "OK to merge", 0
    cells = [line.cells() for line in lines]
    return f"On {escaped(new.device)}:\n\n{table(HEADINGS, cells, keep_empty=True)}\n\n{verdict}", status
