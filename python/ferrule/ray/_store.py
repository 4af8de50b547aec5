"""Brings models from the driver's machine to the workers, compiled once for each kind of device."""

import asyncio
import functools
import logging
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import ferrule
from ferrule import _core, _options
from ferrule.ray import _command

log = logging.getLogger("ray.ferrule")  # Under Ray's, which shows it in the driver.
SAVED_MAGIC = b"\x89FERRULE"


@dataclass(frozen=True)
class ModelFile:
    path: Path
    #: While a deployment is updated, its new replicas may reach the old store.
    modified: int

    @staticmethod
    def checked(model: _options.Path) -> "ModelFile":
        """Says in the driver what is wrong with a file, before workers fail on it again and again."""
        path = Path(os.fsdecode(_options.encoded_path(model))).absolute()
        _command.run("params", path)
        return ModelFile(path, path.stat().st_mtime_ns)

    def read(self) -> bytes:
        """As a saved program, which holds the weights files too."""
        with self.path.open("rb") as file:
            is_saved = file.read(len(SAVED_MAGIC)) == SAVED_MAGIC
        return (
            self.path.read_bytes()
            if is_saved
            else ferrule.compile(self.path, target="ref")._native.save_bytes()
        )


@dataclass(frozen=True)
class Device:
    """A kind of device. Workers whose kinds are equal can share a saved program."""

    target: Literal["gpu", "cpu"]
    name: str
    threads: int


@dataclass(frozen=True)
class Worker:
    device: Device
    node: str
    visible_gpus: str

    @staticmethod
    def here() -> "Worker":
        """With what Ray has assigned to this process."""
        context = ray.get_runtime_context()
        target: Literal["gpu", "cpu"] = "gpu" if ray.get_gpu_ids() else "cpu"
        _options.set_target(_core.Options(), target)  # Finds NVIDIA's libraries.
        name = _core.describe_target(_options.TARGETS[target])
        device = Device(target, name, max(1, int(context.get_assigned_resources().get("CPU", 1))))
        return Worker(device, context.get_node_id(), os.environ.get("CUDA_VISIBLE_DEVICES", ""))


@dataclass(frozen=True)
class Delivery:
    """A saved program, and the driver's tuning records for the sizes that it has not met."""

    saved: bytes
    records: str

    def load(self, device: Device) -> ferrule.Program:
        try:
            _command.import_records(self.records)
        except ferrule.Error as error:
            log.warning("This worker goes without the driver's tuning records: %s", error)
        return ferrule.load(self.saved, target=device.target, threads=device.threads)


class Store:
    """The class of an actor on the driver's node, which is the only one that needs the files."""

    def __init__(self, records: str) -> None:
        self._source = functools.cache(lambda model: Delivery(model.read(), records))
        self._deliveries: dict[tuple[ModelFile, Device], Delivery] = {}
        self._locks: defaultdict[tuple[ModelFile, Device], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def fetch(self, model: ModelFile, worker: Worker) -> Delivery:
        """The first of a kind has it compiled on its own device. If that fails, the next one does."""
        key = model, worker.device
        async with self._locks[key]:
            if key not in self._deliveries:
                source = await asyncio.to_thread(self._source, model)
                task = _compile.options(
                    scheduling_strategy=NodeAffinitySchedulingStrategy(worker.node, soft=False)
                )
                self._deliveries[key] = await task.remote(source, worker)
                log.info("Compiled %s for %s", model.path.name, worker.device)
        return self._deliveries[key]


def placement() -> dict[str, Any]:
    """Of a store. If this node is lost, another may have the files under the same paths."""
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return {"num_cpus": 0, "label_selector": here, "fallback_strategy": [{"label_selector": {}}]}


def own_records() -> str:
    try:
        return _command.export_records()
    except ferrule.Error as error:
        log.warning("The workers get no tuning records: %s", error)
        return ""


def _compile_here(source: Delivery, worker: Worker) -> Delivery:
    os.environ["CUDA_VISIBLE_DEVICES"] = worker.visible_gpus
    # That the cache is stale is why we are here. The worker's own load repeats any other warning.
    os.environ["FERRULE_LOG_LEVEL"] = "error"
    return Delivery(source.load(worker.device)._native.save_bytes(), source.records)


# It borrows the resources of the worker that waits for it, and its process ends to give them back.
_compile = ray.remote(num_cpus=0, max_calls=1)(_compile_here)
