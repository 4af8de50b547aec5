"""OpenVINO on the CPU, tuned for latency, in the file's types, with inputs and outputs bound beforehand."""

import functools
import importlib
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ferrule_bench.generate import Array
from ferrule_bench.peers.peer import Job, Peer
from ferrule_bench.timing import samples_ms


def openvino_without_telemetry() -> Any:
    """Its converter, which is optional, reports each import over the network."""
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


class Engine(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.ov = openvino_without_telemetry()
        self.core = self.ov.Core()

    def _request(self, path: Path, inputs: dict[str, Array], is_pinned: bool = False) -> Any:
        model = self.core.read_model(path)
        names = {name.removesuffix(":0"): name for port in model.inputs for name in port.names}
        model.reshape({names[name]: list(x.shape) for name, x in inputs.items() if name in names})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # By itself it takes bf16 where the processor has it.
            "INFERENCE_NUM_THREADS": self.job.threads,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": is_pinned,
        }
        request = self.core.compile_model(model, "CPU", settings).create_infer_request()
        for name in inputs.keys() & names.keys():
            request.set_tensor(names[name], self.ov.Tensor(np.asarray(inputs[name], order="C")))
        return request

    def _reference(self, inputs: dict[str, Array]) -> list[Array]:
        return list(self._request(self.case.model, inputs).infer().values())

    def _compiled(self) -> Callable[[], object]:
        inputs = self.case.generate("timed")
        requests = [self._request(self.case.timed_model, inputs, is_pinned) for is_pinned in (False, True)]
        runs = [functools.partial(request.infer, share_outputs=True) for request in requests]
        self.best = min(runs, key=lambda run: statistics.median(samples_ms(run, 3)))
        return self.best

    def _timed_output(self) -> Array:
        return np.asarray(self.best()[0])

    def _name_and_versions(self) -> tuple[str, dict[str, str]]:
        version = self.ov.get_version().partition("-")[0]
        return "OpenVINO" + self._differences("cpu"), {"openvino": version}
