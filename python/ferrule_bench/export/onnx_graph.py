"""Exports ONNX without folding, so that the weights keep their names and can stay in the weights file."""

import io
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ferrule_bench.networks.loading import first_names
from ferrule_bench.prepared import WEIGHTS_FILE, Prepared, Weight
from ferrule_bench.zoo import Network


def by_script(model: nn.Module, arguments: list[Tensor], **options: Any) -> onnx.ModelProto:
    file = io.BytesIO()
    options |= {"export_params": False, "do_constant_folding": False}
    torch.onnx.export(model, tuple(arguments), file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def by_dynamo(model: nn.Module, arguments: list[Tensor], **options: Any) -> onnx.ModelProto:
    program = torch.onnx.export(model, tuple(arguments), dynamo=True, optimize=False, **options)
    graph, names = program.model.graph, first_names(model)
    for name in [name for name in graph.initializers if name in names]:
        value = graph.initializers.pop(name)
        value.const_value = None
        graph.inputs.append(value)
    program.optimize()
    exported: onnx.ModelProto = program.model_proto
    return exported


def external_tensor(name: str, weight: Weight, element_type: int) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, dims=weight.shape, data_type=element_type)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in [("location", WEIGHTS_FILE), ("offset", weight.offset), ("length", weight.nbytes)]:
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def make_weights_constant(graph: onnx.GraphProto, first: int, model: nn.Module, prepared: Prepared) -> None:
    """Both exporters leave the weights and buffers as the inputs from number `first` on."""
    weights, names = {weight.name: weight for weight in prepared.weights}, first_names(model)
    for value in graph.input[first:]:
        if names[value.name] in weights:
            tensor = external_tensor(value.name, weights[names[value.name]], value.type.tensor_type.elem_type)
        else:
            tensor = onnx.numpy_helper.from_array(model.get_buffer(value.name).numpy(), value.name)
        graph.initializer.append(tensor)
    del graph.input[first:]


def export(network: Network, model: nn.Module, arguments: list[Tensor], prepared: Prepared) -> None:
    inputs = [spec.name for spec in network.inputs]
    outputs = [f"output_{number}" for number in range(len(prepared.samples["timed"]))]
    if network.pasts:
        outputs = ["logits", *(name.replace("past_key_values", "present") for name in network.pasts)]
    axes = {0: "batch", 1: "length"} if network.has_open_length else {0: "batch"}
    options: dict[str, Any] = {"input_names": inputs, "output_names": outputs, "opset_version": 18}
    if network.exporter == "script":
        open_axes = dict.fromkeys(inputs + outputs, axes) if network.has_open_batch else None
        exported = by_script(model, arguments, dynamic_axes=open_axes, **options)
    else:
        open_shapes: list[Any] | None = [axes] * len(inputs) if network.has_open_batch else None
        if network.pasts:
            open_shapes = [None, None, ({2: torch.export.Dim("past")},) * len(network.pasts)]
        exported = by_dynamo(model, arguments, dynamic_shapes=open_shapes, verbose=False, **options)
    graph = exported.graph
    make_weights_constant(graph, len(inputs), model, prepared)
    # Stack traces would be most of the file.
    del graph.value_info[:], graph.metadata_props[:]
    for node in graph.node:
        del node.metadata_props[:]
    prepared.graph = exported.SerializeToString()
