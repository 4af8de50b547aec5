"""Inputs of the kind that the models meet in use, and ONNX Runtime's answers to them."""

import numpy as np
import onnxruntime

from ferrule_bench.metric import rms_error

STRICT_BOUND = 1e-5  # For fp32 on both sides, where only the order of sums differs.
CAT_CLASSES = range(281, 286)  # ImageNet's tabby, tiger, Persian, Siamese and Egyptian cats.


def cat_photograph():
    """The middle of scikit-image's cat, prepared as ImageNet models expect."""
    import skimage

    square = skimage.data.chelsea()[:, 75:375]
    pixels = (skimage.transform.resize(square, (224, 224)) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def padded_tokens(batch, length, vocabulary):
    """The first sequence is full; the others end in padding of different lengths."""
    random = np.random.default_rng([batch, length])
    lengths = np.array([length, *random.integers(1, max(length, 2), batch - 1)])
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {"input_ids": random.integers(1, vocabulary, (batch, length)) * mask, "attention_mask": mask}


def sentences(batch, length):
    tokens = padded_tokens(batch, length, vocabulary=30_522)
    return tokens | {"token_type_ids": np.zeros_like(tokens["input_ids"])}


def assert_matches_onnx_runtime(output, model, inputs, bound):
    expected = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)[0]
    assert output.dtype == expected.dtype
    assert rms_error(output, expected) <= bound
    # A mean over many values would hide a few wrong ones.
    np.testing.assert_allclose(output, expected, rtol=0, atol=10 * bound * np.abs(expected).max())
