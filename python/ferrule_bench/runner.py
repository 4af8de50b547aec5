"""Takes many cases through their trials, side by side, and saves the results as they come."""

import contextlib
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from ferrule_bench.cases import Case, Store
from ferrule_bench.command import Ferrule
from ferrule_bench.errors import RowError
from ferrule_bench.machine import Machine
from ferrule_bench.prepared import Prepared
from ferrule_bench.results import Results, RowResult
from ferrule_bench.trial import Method, Side, Trial, blank_result, describe

NOT_REACHED = "the run ended before this row"


@dataclass
class Sheet:
    """A results file, and beside it the listing of each row's steps."""

    results: Results
    path: Path | None
    keeps_listings: bool = False

    def reserve(self, row: RowResult) -> None:
        """Keeps the rows in their order, and shows those that a killed run lacks."""
        if all(old.key != row.key for old in self.results.rows):
            self.results.put(row)

    def save(self, heading: str = "", listing: str = "") -> None:
        if self.path:
            self.results.save(self.path)
        if self.path and listing:
            path = self.path.with_suffix(".listings.txt")
            with path.open("a" if self.keeps_listings else "w", encoding="utf-8", errors="replace") as file:
                file.write(f"==== {heading}\n{listing}\n")
            self.keeps_listings = True


@dataclass
class Contender:
    ferrule: Ferrule
    versions: dict[str, str]
    sheet: Sheet
    suffix: str = ""  # Tells a variant's rows from the plain ones.
    rows: dict[Case, RowResult] = field(default_factory=dict)  # Those of this run.

    def blank(self, case: Case) -> RowResult:
        result = blank_result(case.name + self.suffix, case.batch, case.precision)
        result.versions, result.note = self.versions, case.note
        return result


def effort_for(case: Case) -> float:
    """Of a peer's compiler, which makes a kernel for each distinct layer and traces the repeated ones."""
    with contextlib.suppress(RowError, OSError):
        weights = Prepared.load(case.prepared).weights if case.prepared else []
        return len({tuple(weight.shape) for weight in weights}) + len(weights) / 10
    return 0


@dataclass
class Runner:
    contenders: list[Contender]
    method: Method
    store: Store
    machine: Machine
    jobs: int
    saving: threading.Lock = field(default_factory=threading.Lock)

    def note(self, case: Case, text: str) -> None:
        sys.stderr.write(f"{time.monotonic() - self.machine.started:6.1f} s  {case.name}: {text}\n")

    def try_case(self, case: Case, is_timed: bool) -> None:
        if self.machine.is_out_of_time:
            return
        sides = [Side(contender.ferrule, contender.blank(case)) for contender in self.contenders]
        try:
            if case.problem:
                raise RowError(case.problem)
            settled = case.on(self.method.target, self.method.peer_of(case))
            self.store.write(settled, self.machine)
            Trial(
                settled, sides, self.method, self.machine, is_timed, lambda text: self.note(case, text)
            ).run()
        except Exception as error:
            for side in sides:
                side.result.fail(describe(error))
        for contender, side in zip(self.contenders, sides, strict=True):
            self.record(case, contender, side)

    def record(self, case: Case, contender: Contender, side: Side) -> None:
        result = contender.rows[case] = side.result
        took = f"{result.timing.median_ms:.4g} ms" if result.timing else ""
        speed = f"{result.speed:.2f}x" if result.speed else ""
        self.note(
            case, "  ".join(filter(None, [contender.suffix, result.status, took, speed, result.reason]))
        )
        with self.saving:
            if result.status == "failed" and self.machine.is_out_of_time:
                earlier = next(row for row in contender.sheet.results.rows if row.key == result.key)
                if earlier.reason != NOT_REACHED:
                    return  # Running out of time says nothing against it.
            contender.sheet.results.put(result)
            contender.sheet.save(result.name, side.last.listing if side.last else "")

    def write_quietly(self, case: Case) -> None:
        with contextlib.suppress(RowError, OSError):  # The row's own turn will meet the same failure.
            if not self.machine.is_out_of_time:
                self.store.write(case, self.machine)

    def run(self, timed: list[Case], checked: list[Case]) -> None:
        cases = list(dict.fromkeys(timed + checked))
        for contender in self.contenders:
            for case in cases:
                contender.rows[case] = contender.blank(case)
                contender.rows[case].fail(NOT_REACHED)
                contender.sheet.reserve(contender.rows[case])
            contender.sheet.save()
        if self.jobs > 1:  # The peers that will compile for longest start first.
            cases.sort(key=lambda case: -effort_for(case) if case in timed else 0)
        with ThreadPoolExecutor(8) as writers, ThreadPoolExecutor(self.jobs) as pool:
            try:
                written = writers.map(self.write_quietly, {case.model: case for case in cases}.values())
                if self.jobs == 1:
                    list(written)
                list(pool.map(lambda case: self.try_case(case, case in timed), cases))
            except BaseException:
                self.machine.cancel()
                raise
