"""Prepares one row's network, in a process of its own: python -m ferrule_bench.export ROW FILE SCRATCH"""

import sys
import tempfile
from pathlib import Path

import torch
from torch import Tensor

from ferrule_bench import metric
from ferrule_bench.export import weights
from ferrule_bench.generate import InputSet
from ferrule_bench.networks import loading
from ferrule_bench.prepared import Prepared
from ferrule_bench.zoo import Network, rows_called


def prepare(network: Network, scratch: Path) -> Prepared:
    def arguments(batch: int, input_set: InputSet) -> list[Tensor]:
        return loading.as_arguments(network, (spec.generate(batch, input_set) for spec in network.inputs))

    model = loading.build_empty(network)
    prepared = Prepared(weights.lay_out(network, model))
    prepared.write_weights(scratch)
    loading.attach(model, prepared.map_weights(scratch))
    prepared.statistics = weights.calibrate(model, arguments(4, "other"))
    input_sets: list[InputSet] = ["timed", "other"]
    for input_set in input_sets:
        outputs = loading.run_in_fp32(model, arguments(1, input_set))
        prepared.samples[input_set] = metric.sample(outputs, network.has_open_batch)

    example = arguments(2 if network.exporter == "dynamo" else 1, "timed")  # Dynamo takes a 1 to be fixed.
    if network.is_stored_in_fp16:
        model, example = model.half(), loading.narrowed(example)
    if network.exporter == "tensorflow":
        from ferrule_bench.export.tf_graph import export
    else:
        from ferrule_bench.export.onnx_graph import export
    export(network, model, example, prepared)
    return prepared


if __name__ == "__main__":
    name, path, parent = sys.argv[1:]
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        prepare(rows_called(name)[0].network, Path(folder)).save(Path(path))
