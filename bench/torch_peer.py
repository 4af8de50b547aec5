"""A row in PyTorch: the strict fp32 reference, then `torch.compile` replayed as a CUDA graph."""

import functools
import time
from collections.abc import Callable

import numpy as np
import torch
import torch._inductor.config
from torch import Tensor

from bench import networks
from bench.accuracy import rms_error
from bench.data import inputs_for
from bench.files import RowFiles
from bench.timing import samples_ms


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


class TorchPeer:
    """Its methods are the stages of a run, in order."""

    def __init__(self, files: RowFiles, device: str) -> None:
        torch.set_grad_enabled(False)
        torch.set_num_threads(2)
        self.files, self.device = files, device
        with torch.device(device):
            self.model = networks.build(files.row.network)
        weights = files.weights()
        for name, tensor in networks.float_tensors(self.model).items():
            tensor.copy_(torch.from_numpy(weights[name]).view(tensor.shape))

    def load_inputs(self, name: str) -> list[Tensor]:
        arrays = inputs_for(self.files.row.network, self.files.row.batch, name)
        return [torch.from_numpy(array).to(self.device) for array in arrays.values()]

    def write_references(self) -> None:
        allow_tf32(False)
        for name in ("timed", "other"):
            np.save(
                self.files.path(f"{name}.reference.npy"), self.model(*self.load_inputs(name)).cpu().numpy()
            )

    def search(self) -> None:
        """Runs eagerly, so that cuDNN's search happens while this process has the device to itself."""
        allow_tf32(True)
        torch.backends.cudnn.benchmark = True
        self.inputs = self.load_inputs("timed")
        if self.files.row.half:
            self.model.half()
            self.inputs = [x.half() if x.is_floating_point() else x for x in self.inputs]
        if self.files.row.network.family == "torchvision":
            self.model.to(memory_format=torch.channels_last)
        self.model(*self.inputs).cpu()
        torch.cuda.empty_cache()

    def compile(self) -> float:
        torch._inductor.config.freezing = True
        start = time.perf_counter()
        self.compiled = torch.compile(self.model, dynamic=False)
        self.run()
        return time.perf_counter() - start

    def run(self) -> None:
        self.output = self.compiled(*self.inputs)

    @functools.cached_property
    def replay(self) -> Callable[[], None]:
        if self.device == "cpu":
            return self.run
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                self.run()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.run()

        def replay() -> None:
            graph.replay()
            torch.cuda.synchronize()

        return replay

    def time(self) -> list[float]:
        return samples_ms(self.replay, self.files.row.iterations)

    def describe(self) -> dict[str, object]:
        reference = np.load(self.files.path("timed.reference.npy"), mmap_mode="r")
        error = rms_error(self.output.cpu().numpy(), reference)
        return {"error": error, "torch": str(torch.__version__), "cudnn": torch.backends.cudnn.version()}
