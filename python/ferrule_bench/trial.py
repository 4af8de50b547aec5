"""One case on its way through a run: references, checks, the peer's compilation, and timing in turns."""

import contextlib
import datetime
import tempfile
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ferrule_bench.accuracy import Check, Outputs, fixed_bounds, judge, judge_by_samples
from ferrule_bench.cases import Case
from ferrule_bench.command import Ferrule, Perf
from ferrule_bench.errors import RowError
from ferrule_bench.generate import InputSet
from ferrule_bench.machine import Machine
from ferrule_bench.metric import bound_from
from ferrule_bench.peers.peer import Job
from ferrule_bench.peers.process import PeerProcess, rival_of, start_peer, usual_peer
from ferrule_bench.results import PeerResult, RowResult, Step
from ferrule_bench.timing import NOISE_LIMIT, Timing, iterations_for

RERUNS = 2
#: A rival that is further from the reference, and twice as far as the peer, computes something else.
#: Its time does not count.
RIVAL_BOUND = 1e-3


@dataclass(frozen=True)
class Method:
    target: str
    threads: int
    peer: str | None  # A key of `PEERS`, or "usual".
    peer_timeout_s: float
    rounds: int = 1
    iterations: int | None = None
    tolerance: float | None = None  # Only for the user's own models.

    def peer_of(self, case: Case) -> str | None:
        return usual_peer(case, self.target) if self.peer == "usual" else self.peer


@dataclass
class Side:
    """One build of Ferrule with one set of variables, and what it has done on this case."""

    ferrule: Ferrule
    result: RowResult
    rounds: list[list[float]] = field(default_factory=list)
    last: Perf | None = None

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.result.fail(describe(error))

    def add_check(self, check: Check) -> None:
        self.result.checks.append(check)
        if not check.passed:
            self.result.fail(str(check))

    def add_round(self, perf: Perf) -> None:
        result, report = self.result, perf.report
        if self.rounds:
            result.warm_compile_s = perf.compile_s
        else:
            result.compile_s = perf.compile_s
        self.rounds.append(report["samples_ms"])
        self.last, result.timing = perf, Timing.of(self.rounds, result.batch)
        result.peak_host_bytes = max(perf.peak_bytes, result.peak_host_bytes or 0)
        result.weight_bytes, result.scratch_bytes = report["weight_bytes"], report["scratch_bytes"]
        result.kernels, result.floor_ms = report.get("kernels"), report.get("floor_ms")
        result.operations, result.bytes_moved = report.get("operations"), report.get("bytes")
        steps = sorted(report["steps"], key=lambda step: -step["ms"])[:3]
        result.costliest_steps = [Step(s["text"], s["solver"], s["ms"], s.get("floor_ms")) for s in steps]


def describe(error: Exception) -> str:
    if isinstance(error, RowError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_tb(error.__traceback__))}"


def fastest_first(results: list[PeerResult]) -> list[PeerResult]:
    """The first of `results` is the reference's own."""

    bound = max(RIVAL_BOUND, 2 * (results[0].error or 0))

    def is_wrong(result: PeerResult) -> bool:
        return result is not results[0] and (result.error is None or result.error > bound)

    return sorted(results, key=lambda result: (is_wrong(result), result.timing.median_ms))


def blank_result(name: str, batch: int, precision: str) -> RowResult:
    return RowResult(name, batch, precision, date=datetime.datetime.now(datetime.UTC).date().isoformat())


@dataclass
class Trial:
    case: Case
    sides: list[Side]
    method: Method
    machine: Machine
    is_timed: bool
    note_progress: Callable[[str], None]
    peer: PeerProcess | None = None
    #: The peer and its rival, once they have compiled.
    timed_peers: list[PeerProcess] = field(default_factory=list)
    peer_errors: dict[InputSet, list[float]] = field(default_factory=dict)

    @property
    def is_strict(self) -> bool:
        return self.case.is_strict_on(self.method.target)

    def run(self) -> None:
        with contextlib.ExitStack() as stack:
            if self.method.peer:
                self.start_peer(stack)
                self.check_untimed_runs()
            if not self.is_timed:
                return
            if self.peer:
                self.peer.call("compile")
                self.timed_peers.append(self.peer)
                self.start_rival(stack, self.peer.job)
                self.note_progress("the peer has compiled")
            with self.machine.alone(*(peer.process for peer in self.timed_peers)):
                self.note_progress("timing")
                timings = self.time_in_turns()
            results = [peer.call("result", t) for peer, t in zip(self.timed_peers, timings, strict=True)]
            for side in self.sides:
                if results:
                    side.result.peer, *side.result.other_peers = fastest_first(results)
                with side.catching():
                    self.check_timed_run(side)

    def start_peer(self, stack: contextlib.ExitStack) -> None:
        method, folder = self.method, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        job = Job(self.case, method.target, method.threads, self.is_timed, folder, self.machine.device_lock)
        module = method.peer_of(self.case)
        self.peer = stack.enter_context(start_peer(str(module), job, self.machine, method.peer_timeout_s))
        self.peer.call("save_references")
        self.peer_errors = self.peer.call("own_errors")
        self.note_progress("the references are ready")

    def start_rival(self, stack: contextlib.ExitStack, job: Job) -> None:
        module = rival_of(self.case, self.method.target) if self.method.peer == "usual" else None
        if not module:
            return
        try:
            rival = stack.enter_context(start_peer(module, job, self.machine, self.method.peer_timeout_s))
            rival.call("compile")
            self.timed_peers.append(rival)
        except RowError as error:
            for side in self.sides:
                side.result.note = "; ".join(filter(None, [side.result.note, str(error).partition("\n")[0]]))

    def judge(self, name: str, outputs: Outputs, input_set: InputSet, is_strict: bool) -> Check:
        assert self.peer
        expected = self.peer.job.references(input_set)
        # For padded inputs the wrong answer that matters is the one that ignores the mask. That is no
        # further off than 8 bits are.
        tests_mask = input_set == "padded" and self.case.network and not self.case.is_quantized
        other = self.peer.job.references("timed" if tests_mask else "other")
        if self.method.tolerance and not self.case.network:
            bounds = [self.method.tolerance] * len(expected)
        elif self.peer_errors and not is_strict:
            bounds = [bound_from(error) for error in self.peer_errors[input_set]]
        else:
            bounds = fixed_bounds(is_strict, expected, other, self.case.is_quantized)
        return judge(name, self.peer.name, outputs, expected, other, bounds)

    def check_untimed_runs(self) -> None:
        input_sets = self.case.input_sets
        for side in self.sides:
            with side.catching(), tempfile.TemporaryDirectory() as cache:
                ferrule = side.ferrule.with_variables(FERRULE_CACHE_DIR=cache)
                for input_set in input_sets[1:] if self.is_timed else input_sets:
                    outputs = ferrule.run(self.case, input_set)
                    side.add_check(self.judge(f"{input_set} inputs", outputs, input_set, self.is_strict))
                if self.case.precision == "fp32" and not self.is_strict:
                    outputs = ferrule.with_flags("--disable-fast-math").run(self.case, input_sets[-1])
                    side.add_check(self.judge("--disable-fast-math", outputs, input_sets[-1], is_strict=True))

    def check_timed_run(self, side: Side) -> None:
        if side.last and self.peer:
            side.add_check(self.judge("timed inputs", side.last.outputs, "timed", self.is_strict))
        elif side.last and self.case.network:
            side.add_check(judge_by_samples(self.case, side.last.outputs, self.is_strict))

    def choose_iterations(self) -> int:
        if self.method.iterations:
            return self.method.iterations
        if not self.case.network:
            with tempfile.TemporaryDirectory() as cache:
                probe = self.sides[0].ferrule.with_variables(FERRULE_CACHE_DIR=cache).perf(self.case, 3)
            return iterations_for(probe.report["median_ms"] + 0.01)
        return self.case.iterations_on(self.method.target, self.method.threads)

    def time_in_turns(self) -> list[Timing]:
        """Returns the peers' timings. Each side starts with no compiled kernels."""
        iterations = self.choose_iterations()
        peer_rounds: list[list[list[float]]] = [[] for _ in self.timed_peers]
        with tempfile.TemporaryDirectory() as caches:
            for turn in range(self.method.rounds + RERUNS):
                working = [(n, side) for n, side in enumerate(self.sides) if len(side.rounds) == turn]
                timings = [side.result.timing for _, side in working if side.result.timing]
                if turn >= self.method.rounds and all(timing.noise <= NOISE_LIMIT for timing in timings):
                    break
                for number, side in reversed(working) if turn % 2 else working:
                    cold = {} if turn else {"CUDA_CACHE_DISABLE": "1"}
                    ferrule = side.ferrule.with_variables(FERRULE_CACHE_DIR=f"{caches}/{number}", **cold)
                    with side.catching():
                        side.add_round(ferrule.perf(self.case, iterations))
                for peer, rounds in zip(self.timed_peers, peer_rounds, strict=True):
                    rounds.append(peer.call("time", iterations))
        return [Timing.of(rounds, self.case.batch) for rounds in peer_rounds]
