"""Scores the rows of a Ray Data set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import ray

from ferrule import _options, _rows
from ferrule._errors import InputError
from ferrule._program import Program
from ferrule._rows import Array
from ferrule.ray import _start, _store


def predictor(model: _options.Path) -> type:
    """A class for `Dataset.map_batches`. It reads the inputs' columns, and adds one for each output."""
    file = _store.ModelFile.checked(model)
    _start.init()
    store = ray.remote(_store.Store).options(max_restarts=-1, max_task_retries=-1, **_store.placement())
    handle = store.remote(_store.own_records())

    class Predictor:
        def __init__(self) -> None:
            worker = _store.Worker.here()
            self._program = ray.get(handle.fetch.remote(file, worker)).load(worker.device)
            self._most_rows = _rows.most_rows(self._program)

        def __call__(self, batch: Mapping[str, Array]) -> dict[str, Any]:
            return _scored(batch, self._program, self._most_rows)

    return Predictor


def _scored(batch: Mapping[str, Array], program: Program, most_rows: int) -> dict[str, Any]:
    if missing := [port.name for port in program.inputs if port.name not in batch]:
        raise InputError(f"the data set lacks the columns {missing}; it has {list(batch)}")
    if taken := [port.name for port in program.outputs if port.name in batch]:
        raise InputError(f"the outputs would replace the columns {taken}; rename or drop those")
    inputs = {port.name: _stacked(batch[port.name]) for port in program.inputs}
    # Rows of different shapes run one by one.
    step = 1 if any(column.dtype == object for column in inputs.values()) else most_rows
    count, runs = len(next(iter(batch.values()))), []
    for start in range(0, count, step):
        outputs = program.run(
            {name: _stacked(column[start : start + step]) for name, column in inputs.items()}
        )
        for port, output in zip(program.outputs, outputs, strict=True):
            if output.shape[:1] != (min(step, count - start),):
                raise InputError(
                    f'output "{port.name}" is {list(output.shape)}, whose first axis is not the rows'
                )
        runs.append(outputs)
    columns = zip(program.outputs, zip(*runs, strict=True), strict=False)
    return {**batch, **{port.name: _joined(parts) for port, parts in columns}}


def _stacked(column: Array) -> Array:
    """Ray gives a column of lists, as Parquet and JSON have, as an array of arrays."""
    if column.dtype != object:
        return column
    rows = [_stacked(np.asarray(row)) if np.ndim(row) else np.asarray(row) for row in column]
    return np.stack(rows) if len({row.shape for row in rows}) == 1 else column


def _joined(parts: tuple[Array, ...]) -> Array | list[Array]:
    if len({part.shape[1:] for part in parts}) > 1:
        return [row for part in parts for row in part]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
