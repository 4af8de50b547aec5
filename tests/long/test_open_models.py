"""Trained models of speech, images and text with open shapes: three sizes each, from one compile."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.long.inputs import STRICT_BOUND, padded_tokens
from tests.python.onnx_models import write_case
from tests.python.verdicts import CPU, GPU, failures


def waveforms():
    for batch, samples in [(1, 4000), (2, 9001), (1, 32_000)]:
        yield {"input_values": np.random.default_rng(samples).standard_normal((batch, samples), np.float32)}


def photographs():
    import skimage

    for size in [(224, 320), (333, 251), (480, 640)]:
        pixels = (skimage.transform.resize(skimage.data.chelsea(), size) - 0.45) / 0.225
        yield {"pixel_values": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def sources():
    for batch, length in [(1, 1), (3, 37), (2, 200)]:
        yield padded_tokens(batch, length, vocabulary=32_000)


def translations():
    for source, length in zip(sources(), [5, 1, 40], strict=True):
        mask = source["attention_mask"]
        encoded = 0.2 * np.random.default_rng(length).standard_normal((*mask.shape, 512), np.float32)
        target = padded_tokens(len(mask), length, vocabulary=32_000)["input_ids"]
        yield {"input_ids": target, "encoder_hidden_states": encoded, "encoder_attention_mask": mask}


INPUTS = {"wav2vec2": waveforms, "detr": photographs, "t5-encoder": sources, "t5-decoder": translations}


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize("name", INPUTS)
def test_matches_onnx_runtime(ferrule, model_file, tmp_path, name, target):
    path = model_file(name)
    peer = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    data_sets = [(inputs.values(), peer.run(None, inputs)) for inputs in INPUTS[name]()]
    largest = max(np.abs(outputs[0]).max() for _, outputs in data_sets)
    write_case(tmp_path, onnx.load(path), data_sets, rtol=0, atol=10 * STRICT_BOUND * float(largest))
    assert failures(ferrule, [tmp_path], target, "--compile-once") == {}
