"""The application of `ferrule-serve`, as replicas of Ray Serve."""

import asyncio
from typing import Any

from ray import serve
from starlette.applications import Starlette

from ferrule import _options
from ferrule._errors import InputError, RunError
from ferrule.ray import _start, _store
from ferrule.serve._application import Server
from ferrule.serve._settings import Limits, by_name


def deployment(
    *models: _options.Path,
    max_batch: int = Limits.max_batch,
    max_queue: int = Limits.max_queue,
    max_body: int = Limits.max_body,
    **options: Any,
) -> Any:
    """An application for `ray.serve.run`, in which each replica serves all the models.

    The limits are those of `ferrule.serve.application`. The options are those of `ray.serve.deployment`:
    `num_replicas=4, ray_actor_options={"num_gpus": 1}` puts each of four replicas on a GPU.
    """
    if not models:
        raise InputError("a deployment needs at least one model")
    limits = Limits(max_batch, max_queue, max_body)
    files = {name: _store.ModelFile.checked(path) for name, path in by_name(models).items()}
    _start.init()
    store = serve.deployment(ray_actor_options=_store.placement())(ModelStore).bind(_store.own_records())
    # A replica holds the batch that runs and the next. The rest wait in the proxy, for whichever has room.
    defaults = {"max_ongoing_requests": 2 * max_batch, "max_queued_requests": max_queue}
    return serve.deployment(**defaults | options)(serve.ingress()(Replica)).bind(store, files, limits)


class ModelStore(_store.Store):
    def __init__(self, records: str) -> None:
        _start.keep_replica_on_loopback()
        super().__init__(records)


class Replica:
    async def __init__(self, store: Any, files: dict[str, _store.ModelFile], limits: Limits) -> None:  # type: ignore[misc]
        _start.keep_replica_on_loopback()
        worker, programs = _store.Worker.here(), {}
        for name, file in files.items():
            delivery = await store.fetch.remote(file, worker)
            programs[name] = await asyncio.to_thread(delivery.load, worker.device)
        self._server = await asyncio.to_thread(Server, programs, limits)

    def __serve_build_asgi_app__(self) -> Starlette:
        return self._server.application()

    async def check_health(self) -> None:
        """Ray replaces a replica for which this raises."""
        if self._server.fault:
            raise RunError(self._server.fault)
