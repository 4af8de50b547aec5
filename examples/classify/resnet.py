"""Writes ResNet-50 as ONNX from its published weights, so that the example needs no PyTorch to export it."""

from typing import Any

import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file


def resnet(weights_file: str) -> onnx.ModelProto:
    weights = load_file(weights_file)
    nodes: list[onnx.NodeProto] = []

    def node(op_type: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [f"{op_type}_{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def convolve(x: str, layer: str, stride: int = 1) -> str:
        kernel = f"{layer}.convolution.weight"
        x = node("Conv", x, kernel, strides=[stride] * 2, pads=[weights[kernel].shape[-1] // 2] * 4)
        statistics = [
            f"{layer}.normalization.{name}" for name in ("weight", "bias", "running_mean", "running_var")
        ]
        return node("BatchNormalization", x, *statistics)

    x = node("Relu", convolve("pixels", "resnet.embedder.embedder", stride=2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate([3, 4, 6, 3]):
        for index in range(depth):
            block, stride = f"resnet.encoder.stages.{stage}.layers.{index}", 2 if stage and not index else 1
            y = node("Relu", convolve(x, f"{block}.layer.0"))
            y = node("Relu", convolve(y, f"{block}.layer.1", stride))
            shortcut = x if index else convolve(x, f"{block}.shortcut", stride)
            x = node("Relu", node("Add", convolve(y, f"{block}.layer.2"), shortcut))
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Softmax", node("Gemm", x, "classifier.1.weight", "classifier.1.bias", transB=1))

    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
