"""ONNX Runtime with every graph optimisation, spinning workers, and inputs and outputs bound beforehand."""

import os
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime as ort

from ferrule_bench.errors import RowError
from ferrule_bench.generate import Array, InputSet
from ferrule_bench.metric import rms_error
from ferrule_bench.peers.peer import Job, Peer
from ferrule_bench.timing import samples_ms

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class Engine(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        has_cuda = PROVIDERS["cuda"] in ort.get_available_providers()
        self.device = "cuda" if job.target == "gpu" and has_cuda else "cpu"
        self.on_cpu = self._session("cpu")
        self.exact = self._session("cpu", path=self.case.model) if self.case.quantized else self.on_cpu

    def _session(
        self, device: str, is_pinned: bool = False, path: Path | None = None
    ) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = self.job.threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "1")
        if self.case.network:  # So that it compiles for one shape, as Ferrule does.
            options.add_free_dimension_override_by_name("batch", self.case.batch)
        if is_pinned:
            # It counts cores from 1, and leaves the calling thread alone.
            workers = sorted(os.sched_getaffinity(0))[1 : self.job.threads]
            affinities = ";".join(str(core + 1) for core in workers)
            options.add_session_config_entry("session.intra_op_thread_affinities", affinities)
        return ort.InferenceSession(path or self.case.timed_model, options, providers=[PROVIDERS[device]])

    def _reference(self, inputs: dict[str, Array]) -> list[Array]:
        outputs: list[Array] = self.exact.run(None, inputs)
        if not all(isinstance(output, np.ndarray) for output in outputs):
            raise RowError("only tensors can be compared, and an output of this model is not one")
        return outputs

    def own_errors(self) -> dict[InputSet, list[float]]:
        errors = {}
        for input_set in self.case.input_sets if self.case.quantized else []:
            outputs = self.on_cpu.run(None, self.case.generate(input_set))
            errors[input_set] = list(map(rms_error, outputs, self.job.references(input_set)))
        return errors

    def _bound(self, session: ort.InferenceSession) -> Callable[[], list[ort.OrtValue]]:
        binding, inputs = session.io_binding(), self.case.generate("timed")
        arrays = [*inputs.values(), *map(np.zeros_like, self.job.references("timed"))]
        values = [ort.OrtValue.ortvalue_from_numpy(np.asarray(x, order="C"), self.device) for x in arrays]
        for name, value in zip(inputs, values, strict=False):
            binding.bind_ortvalue_input(name, value)
        for output, value in zip(session.get_outputs(), values[len(inputs) :], strict=True):
            binding.bind_ortvalue_output(output.name, value)

        def run() -> list[ort.OrtValue]:
            session.run_with_iobinding(binding)
            return values[len(inputs) :]  # This also keeps them alive, which the binding does not.

        return run

    def _compiled(self) -> Callable[[], object]:
        if self.device == "cuda":
            self.best = self._bound(self._session("cuda"))
        elif 1 < self.job.threads <= len(os.sched_getaffinity(0)):
            rivals = [self._bound(self.on_cpu), self._bound(self._session("cpu", is_pinned=True))]
            self.best = min(rivals, key=lambda run: statistics.median(samples_ms(run, 3)))
        else:
            self.best = self._bound(self.on_cpu)
        del self.on_cpu, self.exact
        return self.best

    def _timed_output(self) -> Array:
        return np.asarray(self.best()[0].numpy())

    def _name_and_versions(self) -> tuple[str, dict[str, str]]:
        return "ONNX Runtime" + self._differences(self.device), {"onnxruntime": ort.__version__}
