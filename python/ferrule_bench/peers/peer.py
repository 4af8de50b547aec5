"""What every peer does. Its public methods are the stages of a row, in order."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ferrule_bench.accuracy import finite_or_none
from ferrule_bench.cases import Case
from ferrule_bench.command import map_arrays
from ferrule_bench.generate import Array, InputSet
from ferrule_bench.metric import rms_error
from ferrule_bench.results import PeerResult
from ferrule_bench.timing import Timing, samples_ms


@dataclass(frozen=True)
class Job:
    case: Case
    target: str
    threads: int
    is_timed: bool
    folder: Path  # For the reference's outputs.
    device_lock: Path

    def references(self, input_set: InputSet) -> list[Array]:
        return map_arrays(self.folder, input_set)


class Peer(ABC):
    def __init__(self, job: Job) -> None:
        self.job, self.case = job, job.case

    def save_references(self) -> None:
        input_sets: list[InputSet] = [*self.case.input_sets, "other"]
        for input_set in input_sets:
            for number, output in enumerate(self._reference(self.case.generate(input_set))):
                np.save(self.job.folder / f"{input_set}_{number}.npy", output)

    def own_errors(self) -> dict[InputSet, list[float]]:
        """Each output's error at the case's precision, if the peer can compute in that precision."""
        return {}

    def compile(self) -> None:
        start = time.process_time()
        self.run = self._compiled()
        self.compile_cpu_s = time.process_time() - start

    def time(self, iterations: int) -> list[float]:
        return samples_ms(self.run, iterations)

    def result(self, timing: Timing) -> PeerResult:
        error = finite_or_none(rms_error(self._timed_output(), self.job.references("timed")[0]))
        return PeerResult(*self._name_and_versions(), self.compile_cpu_s, error, timing)

    def _differences(self, device: str) -> str:
        """For the name of a peer that runs the file as it is, where that is not what Ferrule does."""
        is_wider = "--fp16" in self.case.flags or (self.case.is_quantized and not self.case.quantized)
        return (" on the CPU" if device == "cpu" != self.job.target else "") + (
            " in fp32" if is_wider else ""
        )

    @abstractmethod
    def _reference(self, inputs: dict[str, Array]) -> list[Array]:
        """In strict fp32."""

    @abstractmethod
    def _compiled(self) -> Callable[[], object]:
        """A function that runs the timed inputs, which are on the device already, to completion."""

    @abstractmethod
    def _timed_output(self) -> Array: ...

    @abstractmethod
    def _name_and_versions(self) -> tuple[str, dict[str, str]]: ...
