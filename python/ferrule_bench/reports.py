"""Results as text: the table of a run, the accuracy list, and the ranking by distance from the floor."""

import statistics
from collections.abc import Sequence

from ferrule_bench.markdown import escaped, milliseconds, number, one_line, table
from ferrule_bench.results import RowResult


def first_line(text: str) -> str:
    return text.partition("\n")[0]


def mean_speed(rows: Sequence[RowResult]) -> float | None:
    speeds = [row.speed for row in rows if row.speed and row.status == "ok"]
    return statistics.geometric_mean(speeds) if speeds else None


def run_table(rows: Sequence[RowResult]) -> str:
    def cells(row: RowResult) -> list[str]:
        check = row.worst_check
        return [
            row.name,
            str(row.batch),
            milliseconds(row.timing.median_ms if row.timing else None),
            number(row.timing.noise if row.timing else None, ".1%"),
            row.peer.name if row.peer else "",
            milliseconds(row.peer.timing.median_ms if row.peer else None),
            number(row.speed, ".2f", "x"),
            milliseconds(row.floor_ms),
            number(row.kernels, "d"),
            number(row.compile_s, ".2f"),
            number(check.error if check else None, ".1e"),
            number(check.bound if check else None, ".1e"),
            ("ok" if check else "unchecked")
            if row.status == "ok"
            else f"{row.status}: {first_line(row.reason)}",
        ]

    headings = ["Row", "Batch", "ms", "Noise", "Peer", "Peer ms", "Speed", "Floor ms", "Kernels", "Compile s"]
    text = table([*headings, "Error", "Bound", "Status"], map(cells, rows))
    mean = mean_speed(rows)
    return f"{text}\n\nGeometric mean of the speeds: {mean:.2f}x" if mean else text


def accuracy_line(row: RowResult) -> str:
    if row.status == "missing":
        return one_line(f"⚪ {row.name}: MISSING: {row.reason}")
    if row.status == "failed":
        return one_line(f"🔴 {row.name}: FAILED: {first_line(row.reason)}")
    if not row.checks:
        return one_line(f"⚪ {row.name}: NOT CHECKED: it was run without a peer")
    return one_line(f"✅ {row.name}: PASSED: Ferrule meets tolerance: {row.worst_check}")


def ranking(rows: Sequence[RowResult]) -> str:
    """Farthest first. Rows whose floor is not known come last."""
    timed = [(row, row.timing.median_ms) for row in rows if row.timing]
    timed.sort(key=lambda pair: -pair[1] / pair[0].floor_ms if pair[0].floor_ms else 0)
    lines = []
    for place, (row, ms) in enumerate(timed, 1):
        distance = "no floor is known"
        if row.floor_ms:
            distance = f"{ms / row.floor_ms:.1f} times its floor of {row.floor_ms:.3g} ms"
        lines.append(f"{place}. {escaped(row.name)}: {milliseconds(ms)} ms, {distance}")
        for step in row.costliest_steps:
            floor = f" (floor {step.floor_ms:.3g})" if step.floor_ms else ""
            lines.append(f"    - {step.ms:.3g} ms{floor}, {escaped(step.solver)}: {code(step.text)}")
    return "\n".join(lines)


def code(text: str, longest: int = 160) -> str:
    text = one_line(text).replace("`", "'")
    return f"`{text if len(text) <= longest else text[: longest - 3] + '...'}`"
