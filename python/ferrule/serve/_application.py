"""The routes, and the status that each failure gets."""

import asyncio
import logging
import time
from collections.abc import Mapping

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ferrule import _core
from ferrule._errors import Error, InputError, OutOfMemoryError, RunError, unknown
from ferrule._program import Program
from ferrule.serve import _body, _protocol
from ferrule.serve._batcher import Batcher
from ferrule.serve._metrics import Metrics
from ferrule.serve._settings import Limits

log = logging.getLogger("ferrule.serve")


def application(
    programs: Mapping[str, Program],
    *,
    max_batch: int = Limits.max_batch,
    max_queue: int = Limits.max_queue,
    max_body: int = Limits.max_body,
) -> Starlette:
    """An ASGI application that serves the programs under their names.

    Args:
        max_batch: The most rows that requests are joined into. 1 turns batching off.
        max_queue: The most requests that wait for one model. Further ones get 503.
        max_body: In bytes. A larger body gets 413.
    """
    return Server(programs, Limits(max_batch, max_queue, max_body)).application()


class Model:
    def __init__(self, name: str, program: Program, max_batch: int, metrics: Metrics) -> None:
        if not name or "/" in name or not name.isprintable():
            raise InputError(f"{name!r} cannot be a model's name in a URL")
        self.name, self.program = name, program
        self.metadata = _protocol.metadata(name, program)
        self.batcher = Batcher(program, max_batch, metrics.runs.labels(name).observe)
        metrics.queued.labels(name).set_function(self.batcher.queued)
        rows = self.batcher.max_batch
        batching = f"in batches of up to {rows}" if rows > 1 else "not batched"
        log.info("%s: on the %s, %s", name, program.target, batching)


class Server:
    def __init__(self, programs: Mapping[str, Program], limits: Limits) -> None:
        self._limits, self._metrics = limits, Metrics(programs)
        self._models = {
            name: Model(name, program, limits.max_batch, self._metrics) for name, program in programs.items()
        }
        #: A fault of the GPU, from which only a new process recovers.
        self.fault: str | None = None

    def application(self) -> Starlette:
        routes = []
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                Route(f"{model}/infer", self._infer, methods=["POST"]),
                Route(f"{model}/ready", self._model_health),
                Route(f"{model}/config", self._model_configuration),
                Route(model, self._model_metadata),
            ]
        routes += [
            Route("/v2", self._metadata),
            Route("/v2/health/live", self._health),
            Route("/v2/health/ready", self._health),
            Route("/metrics", self._report_metrics),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})

    async def _metadata(self, request: Request) -> Response:
        return JSONResponse(
            {"name": "ferrule", "version": _core.version(), "extensions": ["binary_tensor_data"]}
        )

    async def _health(self, request: Request) -> Response:
        if self.fault:
            raise HTTPException(503, f"the GPU has failed: {self.fault}")
        return JSONResponse({"live": True, "ready": True})

    async def _model_health(self, request: Request) -> Response:
        name = self._model(request).name
        await self._health(request)
        return JSONResponse({"name": name, "ready": True})

    async def _model_metadata(self, request: Request) -> Response:
        return JSONResponse(self._model(request).metadata)

    async def _model_configuration(self, request: Request) -> Response:
        return JSONResponse(_protocol.configuration(self._model(request).metadata))

    async def _report_metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._metrics.registry), headers={"Content-Type": content_type})

    async def _infer(self, request: Request) -> Response:
        model, start = self._model(request), time.perf_counter()
        try:
            response = await self._answer(model, request)
            self._metrics.observe_latency(model.name, time.perf_counter() - start)
        except HTTPException as error:
            response = await _refusal(request, error)
        except Exception as error:
            response = JSONResponse({"error": str(error)}, await self._status_of(error, model))
        self._metrics.requests.labels(model.name, response.status_code).inc()
        return response

    async def _answer(self, model: Model, request: Request) -> Response:
        self._check_room(model)
        body = await _body.read(request, self._limits.max_body)
        self._check_room(model)  # Others may have come meanwhile.
        inference = _protocol.Request(model.program, body, request.headers.get(_protocol.HEADER_LENGTH))
        outputs = await asyncio.wrap_future(model.batcher.submit(inference.inputs))
        return inference.response(model.name, outputs)

    def _model(self, request: Request) -> Model:
        name, version = request.path_params["name"], request.path_params.get("version", _protocol.VERSION)
        if name not in self._models:
            raise HTTPException(404, str(unknown("model", name[:200], self._models)))
        if version != _protocol.VERSION:
            raise HTTPException(404, f"model {name!r} has only version {_protocol.VERSION}, not {version!r}")
        return self._models[name]

    def _check_room(self, model: Model) -> None:
        if model.batcher.queued() >= self._limits.max_queue:
            message = f"the queue of model {model.name!r} is full, with {self._limits.max_queue} requests"
            raise HTTPException(503, message, {"Retry-After": "1"})

    async def _status_of(self, error: Exception, model: Model) -> int:
        if isinstance(error, OutOfMemoryError):
            return 503
        if isinstance(error, RunError) and model.program.target == "gpu":
            try:
                await asyncio.to_thread(_core.synchronize)
            except Error as fault:
                self.fault = str(fault)
        # On a sound device it is the inputs' values that fail a run, as an index out of range does.
        if isinstance(error, InputError) or (isinstance(error, RunError) and not self.fault):
            return 400
        log.error("%s failed", model.name, exc_info=error)
        return 500


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    is_from_router = error.detail in ("Not Found", "Method Not Allowed")
    cause = f"there is no route {request.method} {request.scope['path']}" if is_from_router else error.detail
    return JSONResponse({"error": cause}, error.status_code, error.headers)
