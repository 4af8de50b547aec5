"""Reports the line coverage of an instrumented build: python -m scripts.coverage_report BUILD BASE"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TARGET_PERCENT = 93
# Without a card, these get no further than finding that there is none.
GPU_ONLY = [
    "src/target/cuda/driver/card.cpp",
    "src/target/cuda/driver/stream.*",
    "src/target/cuda/solvers/cublaslt*",
    "src/target/cuda/solvers/cudnn*",
]


@dataclass
class File:
    name: str
    covered: int
    total: int

    @property
    def needs_gpu(self) -> bool:
        return any(Path(self.name).match(pattern) for pattern in GPU_ONLY)


def files_of(report: Path) -> list[File]:
    """Reads gcovr's JSON. A template's line counts once, and is covered if any instance of it is."""
    files = []
    for entry in json.loads(report.read_text())["files"]:
        lines = {line["line_number"] for line in entry["lines"]}
        covered = {line["line_number"] for line in entry["lines"] if line["count"]}
        files.append(File(entry["file"], len(covered), len(lines)))
    return [file for file in files if file.total]


def share(covered: int, total: int) -> str:
    """Rounded down, so that a miss never looks like the target."""
    return f"{1000 * covered // total / 10}% ({covered:,} of {total:,} lines)" if total else "no lines"


def listing(title: str, files: list[File]) -> list[str]:
    rows = [f"| `{file.name}` | {share(file.covered, file.total)} |" for file in files]
    return ["", f"| {title} | Covered |", "|---|---|", *rows]


def summarise(files: list[File], changed: File) -> tuple[str, bool]:
    """Returns Markdown, and whether the target is met."""
    host = sorted((file for file in files if not file.needs_gpu), key=lambda file: file.covered - file.total)
    covered, total = sum(file.covered for file in host), sum(file.total for file in host)
    is_met = 100 * covered >= TARGET_PERCENT * total > 0
    verdict = "at or above" if is_met else "below"
    lines = [
        f"- Host code: **{share(covered, total)}**, {verdict} the target of {TARGET_PERCENT}%",
        f"- Changed since {changed.name}: **{share(changed.covered, changed.total)}**",
        *listing("Largest gaps", host[:10]),
        *listing("Only a GPU can run these", [file for file in files if file.needs_gpu]),
    ]
    return "\n".join(lines) + "\n", is_met


def run(module: str, *words: object) -> None:
    subprocess.run([sys.executable, "-m", module, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def main(build: Path, base: str) -> int:
    folder = build / "report"
    folder.mkdir(exist_ok=True)
    lines, xml, changes = folder / "lines.json", folder / "lines.xml", folder / "changed.json"
    # Threads race on the counters, which spoils a count but not whether the line ran.
    races = [
        f"--gcov-ignore-parse-errors={kind}_hits.warn_once_per_file" for kind in ("negative", "suspicious")
    ]
    outputs = [f"--json={lines}", f"--cobertura={xml}", f"--html-details={folder}/index.html"]
    options = ["--root=.", r"--filter=src/.*\.[ch]pp$", "--merge-lines", "--no-html-syntax-highlighting"]
    run("gcovr", build, f"-j{os.cpu_count()}", *options, *races, *outputs)
    apart = [f"*/{pattern}" for pattern in GPU_ONLY]
    run(
        "diff_cover.diff_cover_tool",
        xml,
        f"--compare-branch={base}",
        f"--format=json:{changes}",
        "--exclude",
        *apart,
    )
    counts = json.loads(changes.read_text())
    total = counts["total_num_lines"]
    text, is_met = summarise(files_of(lines), File(base[:12], total - counts["total_num_violations"], total))
    (folder / "summary.md").write_text(text)
    print(text, end="")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2]))
