"""A TorchPeer in a process of its own, so that peers compile side by side and we import no PyTorch."""

import functools
import multiprocessing
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

from bench.files import RowFiles


@functools.cache
def this_process_peer(files: RowFiles, device: str) -> object:
    from bench.torch_peer import TorchPeer

    return TorchPeer(files, device)


def run_stage(files: RowFiles, device: str, stage: str) -> Any:
    return getattr(this_process_peer(files, device), stage)()


class PeerProcess(ProcessPoolExecutor):
    def __init__(self, files: RowFiles, device: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.files, self.device = files, device

    def start(self, stage: str) -> Future[Any]:
        """Calls the TorchPeer's method of that name."""
        return self.submit(run_stage, self.files, self.device, stage)
