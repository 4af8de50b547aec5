"""`ferrule tune`, with the problems dealt out among workers."""

import tempfile
from pathlib import Path
from typing import Any

import ray

from ferrule import _options
from ferrule._errors import InputError
from ferrule.ray import _command, _start, _store


def tune(model: _options.Path, *flags: str, workers: int, **options: Any) -> list[str]:
    """Tunes a model on the cluster, and merges what is found into this machine's database.

    Args:
        flags: Those of `ferrule tune`. Each worker gets the whole `--budget`.
        workers: How many tasks share the problems.
        options: Ray's for each task, such as `num_gpus=1` or `num_cpus=8`.

    Returns:
        What the command printed on each worker.
    """
    if not isinstance(workers, int) or workers < 1:
        raise InputError(f"workers must be a whole number above 0, not {workers!r}")
    saved, known = _store.ModelFile.checked(model).read(), _command.export_records()
    _start.init()
    task, shared = ray.remote(_tune_shard).options(**options), ray.put(saved)
    shards = [task.remote(shared, known, *flags, "--shard", f"{k + 1}/{workers}") for k in range(workers)]

    # Each is merged as it ends, so that neither a failure nor Ctrl-C loses the others' work.
    pending, reports, failure = shards, {}, None
    try:
        while pending:
            (shard,), pending = ray.wait(pending)
            try:
                reports[shard], records = ray.get(shard)
            except ray.exceptions.RayError as error:
                failure = getattr(error, "cause", error)  # Without the worker's traceback.
            else:
                _command.import_records(records)
    finally:
        for shard in pending:
            ray.cancel(shard)
    if failure:
        raise failure
    return [reports[shard] for shard in shards]


def _tune_shard(saved: bytes, known: str, *flags: str) -> tuple[str, str]:
    device = _store.Worker.here().device
    with tempfile.TemporaryDirectory(prefix="ferrule-tune-") as name:
        folder = Path(name)
        (program := folder / "model.ferrule").write_bytes(saved)
        _command.import_records(known, folder)
        placement = f"--{device.target}", "--threads", str(device.threads)
        report = _command.run("tune", program, *placement, *flags, database=folder)
        return report, _command.export_records(folder)
