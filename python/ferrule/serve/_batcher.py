"""Runs a program's requests in a thread, each with those that came while the last run went on."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from ferrule import _rows
from ferrule._program import Program
from ferrule._rows import Array


@dataclass(eq=False)
class Job:
    inputs: dict[str, Array]
    result: Future[list[Array]] = field(default_factory=Future)

    def __post_init__(self) -> None:
        counts = {array.shape[0] if array.ndim else 0 for array in self.inputs.values()}
        self.rows = max(counts, default=0)
        #: Equal for jobs that can be joined. Inputs that differ in their rows may still broadcast, alone.
        self.kind: Hashable = object()
        if len(counts) == 1 and self.rows:
            self.kind = tuple((array.dtype, array.shape[1:]) for array in self.inputs.values())


class Batcher:
    """Nothing waits for a batch to fill, so an idle server answers as soon as it would without one."""

    def __init__(self, program: Program, max_batch: int, on_run: Callable[[int], None]) -> None:
        """`on_run` is told how many requests shared each run."""
        self.max_batch = 1 if max_batch == 1 else min(max_batch, _rows.most_rows(program))
        self._program, self._on_run = program, on_run
        self._waiting: list[Job] = []
        self._is_draining = False
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "ferrule-batcher")

    def queued(self) -> int:
        return len(self._waiting)

    def submit(self, inputs: dict[str, Array]) -> Future[list[Array]]:
        job = Job(inputs)
        with self._lock:
            self._waiting.append(job)
            if not self._is_draining:
                self._is_draining = True
                self._thread.submit(self._drain)
        return job.result

    def _drain(self) -> None:
        while batch := self._take():
            self._run(batch)

    def _take(self) -> list[Job]:
        """The oldest job, and the later ones that fit with it."""
        batch: list[Job] = []
        with self._lock:
            room, left = self.max_batch, []
            for job in self._waiting:
                if batch and (job.kind != batch[0].kind or job.rows > room):
                    left.append(job)
                elif job.result.set_running_or_notify_cancel():
                    batch.append(job)
                    room -= job.rows
            self._waiting, self._is_draining = left, bool(batch)
        return batch

    def _run(self, batch: list[Job]) -> None:
        if len(batch) > 1 and self._try(batch) is None:
            return
        # Alone, a bad request fails no other, and its error tells of its own shapes and values.
        for job in batch:
            if error := self._try([job]):
                # The traceback would hold the job in a cycle, and with it the tensors.
                job.result.set_exception(error.with_traceback(None))

    def _try(self, batch: list[Job]) -> Exception | None:
        try:
            results = _rows.run_together(self._program, [job.inputs for job in batch])
        except Exception as error:
            return error
        self._on_run(len(batch))
        for job, result in zip(batch, results, strict=True):
            job.result.set_result(result)
        return None
