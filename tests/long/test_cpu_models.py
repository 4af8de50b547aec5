"""Exported models on the CPU target, against ONNX Runtime."""

import numpy as np
import pytest

from tests.long.inputs import (
    CAT_CLASSES,
    STRICT_BOUND,
    assert_matches_onnx_runtime,
    cat_photograph,
    padded_tokens,
    sentences,
)


@pytest.fixture
def check(model_file, run_model):
    def check(name, inputs, *flags):
        output = run_model(model_file(name), inputs, "--cpu", *flags)
        assert_matches_onnx_runtime(output, model_file(name), inputs, STRICT_BOUND)
        return output

    return check


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 9), (3, 37), (8, 128), (2, 512)])
def test_minilm(check, batch, length):
    check("minilm", sentences(batch, length))


@pytest.mark.parametrize(("batch", "length"), [(1, 5), (4, 70)])
def test_minilm_compiled_for_ranges(check, batch, length):
    ranges = ["@batch_size", "{min:1, max:8}", "@sequence_length", "{min:1, max:256}"]
    check("minilm", sentences(batch, length), "--dim-param", *ranges)


def test_minilm_with_fp16_weights(check):
    check("minilm-fp16-weights", sentences(3, 37))


@pytest.mark.parametrize("name", ["resnet50", "resnet18-fp16-weights"])
def test_resnet_sees_a_cat(check, name):
    assert check(name, cat_photograph()).argmax() in CAT_CLASSES


@pytest.mark.parametrize(("batch", "length"), [(1, 7), (3, 50)])
def test_distilgpt2(check, batch, length):
    check("distilgpt2", padded_tokens(batch, length, vocabulary=50_257))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize(("shapes", "batch", "length"), [("static", 2, 16), ("open", 1, 5), ("open", 3, 41)])
@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_tiny_transformer(check, family, exporter, shapes, batch, length, attention):
    check(f"tiny-{family}-{exporter}-{shapes}-{attention}", padded_tokens(batch, length, vocabulary=100))


@pytest.mark.parametrize(("shapes", "batch"), [("static", 2), ("open", 3)])
@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize("family", ["densenet", "mobilenet"])
def test_tiny_cnn(check, family, exporter, shapes, batch):
    images = np.random.default_rng(0).standard_normal((batch, 3, 64, 64), np.float32)
    check(f"tiny-{family}-{exporter}-{shapes}", {"image": images})
