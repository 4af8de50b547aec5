"""Exports networks without their matrices, so that a few megabytes describe all the rows.

Usage: python -m bench.prepare [ROW...] [--prepared FOLDER]

For each network, FOLDER/NETWORK/ holds
  graph.onnx    unfolded, so that initialisers keep their names; open batch; weights in a file not yet written
  weights.json  each tensor's place in that file, and the deviation from which a matrix is generated
  vectors.npz   biases, scales and batch-norm statistics
  spots.npz     a sample of PyTorch's fp32 output for the timed input, and for another
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from bench import networks
from bench.accuracy import spot_sample
from bench.data import inputs_for, normal
from bench.files import DEFAULT_PREPARED, WEIGHTS_FILE
from bench.rows import CPU_ROWS, GPU_ROWS, ROWS, SHAPE_ROWS, Network


def torch_inputs(network: Network, batch: int, name: str) -> dict[str, Tensor]:
    return {key: torch.from_numpy(array) for key, array in inputs_for(network, batch, name).items()}


def randomise(model: nn.Module, network: Network) -> dict[str, float]:
    """Gives the model the benchmark's weights. Returns the deviations of the generated ones."""
    deviations = {}
    for name, tensor in model.named_parameters():
        if tensor.dim() > 1:
            deviations[name] = tensor.std().item()
            tensor.view(-1).copy_(torch.from_numpy(normal(name, tensor.numel(), deviations[name])))
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.weight.uniform_(0.4, 0.8)
        norm.bias.uniform_(0.5, 1.0)  # Around zero, depth would amplify rounding.
    if norms:
        model.train()(*torch_inputs(network, 4, "calibration").values())
        model.eval()
    for tensor in model.parameters():
        if tensor.dim() == 1:
            tensor.add_(
                torch.randn_like(tensor), alpha=0.02
            )  # Exact zeros and ones would hide a dropped one.
    return deviations


def export_graph(model: nn.Module, network: Network) -> onnx.ModelProto:
    inputs = torch_inputs(network, 2, "timed")  # Exporters take a size of 1 to be fixed.
    options: dict[str, Any] = {"dynamo": True, "dynamic_shapes": [{0: "batch"} for _ in inputs]}
    if network.exporter == "script":
        axes = {0: "batch", 1: "length"} if network.has_open_length else {0: "batch"}
        open_axes = {name: axes for name in [*inputs, "output"]}
        options = {"dynamo": False, "do_constant_folding": False, "dynamic_axes": open_axes}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        options |= {"input_names": list(inputs), "output_names": ["output"], "opset_version": 18}
        torch.onnx.export(model, tuple(inputs.values()), path, verbose=False, **options)
        return onnx.load(path)


def move_weights_out(graph: onnx.GraphProto, model: nn.Module) -> dict[str, dict[str, Any]]:
    """Points the initialisers at the weights file, and returns that file's layout."""
    tensors, state = networks.float_tensors(model), model.state_dict()
    first_name = {tensor.data_ptr(): name for name, tensor in tensors.items()}
    layout, end = {}, 0
    for name, tensor in tensors.items():
        layout[name] = {"offset": end, "count": tensor.numel(), "used": False}
        end += -(-tensor.nbytes // 4096) * 4096
    for initializer in graph.initializer:
        if initializer.name in state and state[initializer.name].is_floating_point():
            place = layout[first_name[state[initializer.name].data_ptr()]]
            place["used"] = True
            onnx.external_data_helper.set_external_data(
                initializer, WEIGHTS_FILE, place["offset"], 4 * place["count"]
            )
            initializer.ClearField("raw_data")
    return layout


def prepare(network: Network, prepared: Path) -> None:
    print(f"Exporting {network.name}", flush=True)
    folder = prepared / network.name
    folder.mkdir(parents=True, exist_ok=True)
    model = networks.build(network)
    deviations = randomise(model, network)
    outputs = {name: model(*torch_inputs(network, 1, name).values()) for name in ("timed", "other")}
    spots: dict[str, Any] = {name: spot_sample(output.numpy()) for name, output in outputs.items()}
    np.savez(folder / "spots.npz", **spots)
    tensors = networks.float_tensors(model)
    np.savez(folder / "vectors.npz", **{name: tensors[name].numpy() for name in tensors.keys() - deviations})

    exported = export_graph(model, network)
    layout = move_weights_out(exported.graph, model)
    for node in exported.graph.node:
        del node.metadata_props[:]  # Stack traces would be most of the file.
    (folder / "graph.onnx").write_bytes(exported.SerializeToString())
    for name, deviation in deviations.items():
        layout[name]["deviation"] = deviation
    (folder / "weights.json").write_text(json.dumps(layout))  # Last, since it marks the folder as whole.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", default=GPU_ROWS + CPU_ROWS + SHAPE_ROWS)
    parser.add_argument("--prepared", type=Path, default=DEFAULT_PREPARED)
    arguments = parser.parse_args()
    for wanted in dict.fromkeys(ROWS[name].network for name in arguments.rows):
        prepare(wanted, arguments.prepared)
