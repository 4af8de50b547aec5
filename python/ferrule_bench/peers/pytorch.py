"""`torch.compile` with frozen channels-last weights, cuDNN's search and TF32, replayed as a CUDA graph."""

import contextlib
from collections.abc import Callable

import torch
import torch._inductor.config
from torch import Tensor, nn

from ferrule_bench.errors import RowError
from ferrule_bench.files import locked
from ferrule_bench.generate import Array, InputSet
from ferrule_bench.metric import rms_error
from ferrule_bench.networks import loading
from ferrule_bench.networks.llama import CacheInPlace, Llama
from ferrule_bench.networks.rounding import RoundOperands
from ferrule_bench.peers.peer import Job, Peer
from ferrule_bench.prepared import Prepared


def as_cuda_graph(run: Callable[[], None]) -> Callable[[], None]:
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


class Engine(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if not (self.case.network and self.case.prepared):
            raise RowError("PyTorch cannot be the peer of a model file")
        torch.set_grad_enabled(False)
        self.network, self.device = self.case.network, "cuda" if job.target == "gpu" else "cpu"
        torch.set_num_threads(2 if self.device == "cuda" else job.threads)
        self.model = loading.build_empty(self.network)
        loading.attach(self.model, Prepared.load(self.case.prepared).map_weights(self.case.model.parent))
        self.model.to(self.device)

    def _reference(self, inputs: dict[str, Array]) -> list[Array]:
        outputs = loading.run_in_fp32(
            self.model, loading.as_arguments(self.network, inputs.values(), self.device)
        )
        torch.cuda.empty_cache()  # Many peers share the card.
        return outputs

    def _arguments(self, input_set: InputSet) -> list[Tensor]:
        arguments = loading.as_arguments(self.network, self.case.generate(input_set).values(), self.device)
        return arguments if self.case.precision == "fp32" else loading.narrowed(arguments)

    def own_errors(self) -> dict[InputSet, list[float]]:
        """For a quantised row they are simulated, and what is timed is fp16."""
        simulated = {}
        for input_set in self.case.input_sets if self.case.is_quantized else []:
            with RoundOperands(self.case.precision):
                simulated[input_set] = self._reference(self.case.generate(input_set))
        loading.allow_tf32(True)
        arguments = self._arguments("timed")
        if self.case.precision != "fp32":
            self.model.half()
        if arguments[0].dim() == 4:
            self.model.to(memory_format=torch.channels_last)
        if self.job.is_timed and any(isinstance(m, nn.Conv1d | nn.Conv2d) for m in self.model.modules()):
            # The first call of each convolution searches, and all later ones keep its choice.
            torch.backends.cudnn.benchmark = True
            with locked(self.job.device_lock):
                loading.as_arrays(self.model(*arguments))
                torch.cuda.empty_cache()
        errors = {}
        for input_set in self.case.input_sets:
            outputs = simulated.get(input_set) or loading.as_arrays(self.model(*self._arguments(input_set)))
            torch.cuda.empty_cache()
            errors[input_set] = list(map(rms_error, outputs, self.job.references(input_set)))
        return errors

    def _compiled(self) -> Callable[[], object]:
        model, arguments = self.model, self._arguments("timed")
        if isinstance(model, Llama) and len(arguments) > 2:
            model, arguments = CacheInPlace(model, arguments[2:]), arguments[:2]
        torch._inductor.config.freezing = not isinstance(model, CacheInPlace)  # It would freeze the cache.
        compiled = torch.compile(model, dynamic=False)

        def run() -> None:
            self.outputs = compiled(*arguments)

        with contextlib.ExitStack() as turn:
            # Compiling needs only the host, but the first run goes on to time each kernel's configurations.
            torch._dynamo.on_compile_end(
                lambda _: turn.enter_context(locked(self.job.device_lock, shared=True))
            )
            run()
            torch._dynamo.callback_handler.clear()
            return as_cuda_graph(run) if self.device == "cuda" else run

    def _timed_output(self) -> Array:
        return loading.as_arrays(self.outputs)[0]

    def _name_and_versions(self) -> tuple[str, dict[str, str]]:
        versions = {"torch": str(torch.__version__)}
        if self.device == "cuda":
            number = torch.backends.cudnn.version()
            versions["cuDNN"] = f"{number // 10_000}.{number // 100 % 100}.{number % 100}"
        return "torch.compile" + (" in fp16" if self.case.is_quantized else ""), versions
