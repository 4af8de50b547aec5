"""Writes docs/performance.md and its chart from bench/results: python -m bench.page"""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench import ROOT, chart
from ferrule_bench.markdown import escaped, milliseconds, number, table
from ferrule_bench.reports import first_line, mean_speed
from ferrule_bench.results import Results, RowResult
from ferrule_bench.zoo import GROUPS, QUANTIZED, STAND_IN

OPENING = """\
<!-- `python -m bench.page` writes this page from bench/results. Edit bench/page.py instead. -->
# Performance

Speed is the peer's time over Ferrule's, in the same run, on the same model, shapes and precision, with
default flags and the shipped database. A time is the median from launch to synchronisation. A row counts only
if it passed its accuracy checks in that run. [Benchmarks](benchmarks.md) has the method, the rows and the
meaning of each figure. Other pages measure [tuning](tuning.md#what-it-gains),
[the convolution search](conv.md#speed), [open shapes](shapes.md#speed) and
[single layers](profiling.md#memory-bound-layers).

![The speed of each row over its peer's](performance.svg)"""
UNSEEN = {row.name for row in GROUPS["unseen"] + GROUPS["cpu-unseen"]}


@dataclass(frozen=True)
class Section:
    file: str
    title: str
    command: str
    peers: str
    how: str
    is_charted: bool = True


SECTIONS = [
    Section(
        "h100.json",
        "H100",
        "ferrule-bench run --gpu table unseen",
        "torch.compile",
        "The peer is `torch.compile` with frozen channels-last weights, cuDNN's search and TF32, "
        "replayed as a CUDA graph.",
    ),
    Section(
        "cpu.json",
        "CPU",
        "ferrule-bench run --cpu cpu-table cpu-unseen",
        "the faster peer",
        "Each fp32 network runs once, at batch 1. The peer is the faster of OpenVINO and ONNX Runtime, "
        "or of OpenVINO and TensorFlow for a frozen graph.",
    ),
    Section(
        "cpu-1.json",
        "CPU, one thread",
        "ferrule-bench run --cpu --threads 1 --rounds 2 cpu-table",
        "the faster peer",
        "The rows and the peers are those above.",
        is_charted=False,
    ),
    Section(
        "cpu-16.json",
        "CPU, 16 threads",
        "ferrule-bench run --cpu --threads 16 --peer onnxruntime --batch 1 --rounds 2 -n 12 ROW...",
        "ONNX Runtime",
        "This is the H100's host, a virtual machine, and the peer is ONNX Runtime alone. The frozen graphs "
        "are left out, since it does not read them.",
        is_charted=False,
    ),
]


def paragraph(*sentences: str) -> str:
    return textwrap.fill(
        " ".join(filter(None, sentences)), 120, break_long_words=False, break_on_hyphens=False
    )


def versions(of_rows: Iterable[dict[str, str]]) -> str:
    found: dict[str, set[str]] = {}
    for some in of_rows:
        for name, version in some.items():
            found.setdefault(name, set()).add(version)
    return escaped(", ".join(f"{name} {' and '.join(sorted(each))}" for name, each in found.items()))


def megabytes(count: int | None) -> str:
    return number(None if count is None else count / 1e6, ".0f")


def figures(rows: list[RowResult]) -> str:
    def cells(row: RowResult) -> list[str]:
        check, counts = row.worst_check, row.status == "ok"
        return [
            row.name,
            str(row.batch),
            milliseconds(row.timing.median_ms if row.timing else None),
            milliseconds(row.peer.timing.median_ms if row.peer else None),
            number(row.speed, ".2f", "x") if counts else row.status,
            milliseconds(row.floor_ms),
            number(row.kernels, "d"),
            number(row.compile_s, ".2f"),
            megabytes(row.weight_bytes),
            megabytes(row.peak_host_bytes),
            number(check.error if check else None, ".1e"),
            number(check.bound if check else None, ".1e"),
        ]

    headings = ["Row", "Batch", "Ferrule ms", "Peer ms", "Speed", "Floor ms", "Kernels", "Compile s"]
    return table([*headings, "Weights MB", "Peak host MB", "Error", "Bound"], map(cells, rows))


def speeds(rows: list[RowResult]) -> dict[str, float]:
    return {row.name: row.speed for row in rows if row.speed and row.status == "ok"}


def summary(rows: list[RowResult]) -> str:
    counted, noise = speeds(rows), max((row.timing.noise for row in rows if row.timing), default=0)
    wins = sum(speed > 1 for speed in counted.values())
    return (
        f"Ferrule is faster on {wins} of {len(counted)} rows, and the geometric mean of the speeds is "
        f"**{number(mean_speed(rows), '.2f', 'x')}**. Noise is at most {noise:.0%}."
    )


def remarks(rows: list[RowResult]) -> str:
    lines = [f"{row.name}: {row.status}: {first_line(row.reason)}." for row in rows if row.status != "ok"]
    if stand_ins := [row.name for row in rows if row.note == STAND_IN]:
        lines.append(
            f"{' and '.join(stand_ins)} are stand-ins, since the originals have no public definition."
        )
    return "\n".join(f"- {escaped(line)}" for line in lines)


def is_requantized(row: RowResult) -> bool:
    return row.name.rpartition(":")[2] in QUANTIZED


def section_parts(section: Section, results: Results) -> list[str]:
    zoo = [row for row in results.rows if row.name not in UNSEEN and not is_requantized(row)]
    unseen = [row for row in results.rows if row.name in UNSEEN]
    peers = [peer for row in zoo if row.peer for peer in [row.peer, *row.other_peers]]
    setting = paragraph(
        f"`{section.command}`, on {escaped(results.device)}.",
        section.how,
        f"Versions: {versions(row.versions for row in zoo)}.",
        f"The peers': {versions(peer.versions for peer in peers)}.",
    )
    parts = [f"## {section.title}", setting, summary(zoo), figures(zoo), remarks(zoo)]
    if quantized := list(filter(is_requantized, results.rows)):
        opening = "These are rows of the zoo in fewer bits, beside the peer in fp16. No mean counts them."
        parts += [opening, figures(quantized), remarks(quantized)]
    if unseen:
        opening = "These models are outside the zoo, and their problems are not in the shipped database."
        parts += [paragraph(opening, summary(unseen)), figures(unseen), remarks(unseen)]
    return list(filter(None, parts))


def generate(folder: Path) -> dict[str, str]:
    """Returns the text of each file, by its name in docs/."""
    parts, panels = [OPENING], {}
    for section in SECTIONS:
        if (folder / section.file).exists():
            results = Results.load(folder / section.file)
            parts += section_parts(section, results)
            if section.is_charted:
                panels[f"{section.title}: speed over {section.peers}"] = speeds(results.rows)
    return {"performance.md": "\n\n".join(parts) + "\n", "performance.svg": chart.draw(panels)}


if __name__ == "__main__":
    for name, text in generate(ROOT / "bench/results").items():
        (ROOT / "docs" / name).write_text(text, encoding="utf-8")
