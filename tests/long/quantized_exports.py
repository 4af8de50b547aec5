"""Quantises and optimises the long tests' models with ONNX Runtime's own tools, as a user would."""

import numpy as np
import onnx
from onnx import version_converter
from onnxruntime import quantization

from tests.long.inputs import cat_photograph


def dynamic(source, path):
    # With 8-bit weights, ONNX Runtime's own sums saturate on processors without VNNI.
    quantization.quantize_dynamic(source, path, per_channel=True, reduce_range=True)


def four_bit(source, path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # The quantiser would raise the opset to int4's without converting the nodes.
    model = version_converter.convert_version(onnx.load(source), 21)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def fused(source, path):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", num_heads=12, hidden_size=384, opt_level=0).save_model_to_file(
        str(path)
    )


class Photographs(quantization.CalibrationDataReader):
    def __init__(self):
        image = cat_photograph()["image"]
        self.images = iter([np.flip(image, axis).copy() for axis in (1, 2, 3)])

    def get_next(self):
        return next(({"image": image} for image in self.images), None)


def static(form, source, path):
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(source, path, Photographs(), quantization.QuantFormat[form], **options)


# The model that each starts from, and what is done to it.
RECIPES = {
    "minilm-dynamic": ("minilm", dynamic),
    "minilm-4bit": ("minilm", four_bit),
    "minilm-fused": ("minilm", fused),
    "resnet18-qdq": ("resnet18", lambda *paths: static("QDQ", *paths)),
    "resnet18-qlinear": ("resnet18", lambda *paths: static("QOperator", *paths)),
}


def derived_file(name, model_file):
    """The file is made beside its source if it is missing, and appears only once it is whole."""
    origin, make = RECIPES[name]
    source = model_file(origin)
    path = source.with_name(f"{name}.onnx")
    if not path.exists():
        staged = source.with_name(f".{name}.onnx")
        make(source, staged)
        staged.replace(path)
    return path
