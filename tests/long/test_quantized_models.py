"""Models that ONNX Runtime's tools quantised or fused, on the CPU target, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from ferrule_bench.metric import rms_error
from tests.long.inputs import (
    CAT_CLASSES,
    STRICT_BOUND,
    assert_matches_onnx_runtime,
    cat_photograph,
    sentences,
)
from tests.long.quantized_exports import RECIPES, derived_file

RANGES = ["--dim-param", "@batch_size", "{min:1, max:8}", "@sequence_length", "{min:1, max:256}"]
ROUNDING = [name for name in RECIPES if name not in ("minilm-4bit", "minilm-fused")]


def inputs_of(name):
    return sentences(2, 11) if name.startswith("minilm") else cat_photograph()


def peer_outputs(model, inputs):
    """Of the graph as it is written: ONNX Runtime's rewrites round in other places."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


@pytest.mark.parametrize("flags", [[], RANGES], ids=["static", "open"])
@pytest.mark.parametrize("name", ["minilm-4bit", "minilm-fused"])
def test_float_activations(model_file, run_model, name, flags):
    path, inputs = derived_file(name, model_file), sentences(3, 37)
    assert_matches_onnx_runtime(run_model(path, inputs, "--cpu", *flags), path, inputs, STRICT_BOUND)


@pytest.mark.parametrize("name", ROUNDING)
def test_whole_model(model_file, run_model, name):
    """One value that rounds the other way changes many after it, so the yardstick is quantisation itself."""
    path, inputs = derived_file(name, model_file), inputs_of(name)
    output = run_model(path, inputs, "--cpu", *(RANGES if name.startswith("minilm") else []))
    expected, unquantized = (peer_outputs(file, inputs)[0] for file in (path, model_file(RECIPES[name][0])))
    assert rms_error(output, expected) < rms_error(expected, unquantized)
    if name.startswith("resnet"):
        assert output.argmax() == expected.argmax() in CAT_CLASSES


def cut_at_quantizers(path, inputs):
    """Makes each quantised tensor an output, and gives its readers ONNX Runtime's value as an input."""
    model = onnx.load(path)
    nodes = model.graph.node
    names = [
        n
        for node in nodes
        if "Linear" in node.op_type and "Dequantize" not in node.op_type
        for n in node.output
    ]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    expected = peer_outputs(model.SerializeToString(), inputs)
    given = {name: f"given{i}" for i, name in enumerate(names)}
    for node in nodes:
        node.input[:] = [given.get(name, name) for name in node.input]
    for name, x in zip(given.values(), expected[1:], strict=True):
        model.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        )
        inputs[name] = x
    return model, expected


@pytest.mark.parametrize("name", ROUNDING)
def test_layer_by_layer(model_file, run_model, tmp_path, name):
    """From the same integers, only a value that lies on a tie may round the other way."""
    inputs = inputs_of(name)
    model, expected = cut_at_quantizers(derived_file(name, model_file), inputs)
    onnx.save(model, tmp_path / "cut.onnx")
    run_model(tmp_path / "cut.onnx", inputs, "--cpu")
    steps = []
    for i, wanted in enumerate(expected):
        actual = np.load(tmp_path / f"outputs/output_{i}.npy")
        if wanted.dtype == np.float32:
            assert rms_error(actual, wanted) <= STRICT_BOUND
        else:
            steps.append(np.abs(np.int32(actual) - wanted).ravel())
    assert len(steps) > 20
    assert np.concatenate(steps).max() <= 1
    assert np.concatenate(steps).mean() < 1e-4
