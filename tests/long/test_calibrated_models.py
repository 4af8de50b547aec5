"""Trained models that Ferrule calibrates itself. `pytest -s` prints the figures of docs/quantization.md."""

import functools
import pydoc_data.topics

import numpy as np
import onnxruntime
import pytest

import ferrule
from ferrule_bench.quantize import quantize
from tests.long.photographs import crops

CALIBRATION, TEST = functools.partial(crops, 60, seed=1), functools.partial(crops, 500, seed=2)


def top_1(run):
    return np.array([run(inputs)[0].argmax() for inputs in TEST()])


def peer_top_1(path):
    return top_1(functools.partial(onnxruntime.InferenceSession(path).run, None))


def test_int8_resnet50_agrees_with_fp32_as_often_as_onnx_runtimes(model_file, tmp_path):
    path = model_file("resnet50")
    quantize(path, CALIBRATION(), tmp_path / "int8.onnx")
    program = ferrule.compile(path, target="cpu", quantize="int8", calibration=CALIBRATION())
    expected = peer_top_1(path)
    ours, peers = (
        100 * np.mean(found == expected) for found in (top_1(program.run), peer_top_1(tmp_path / "int8.onnx"))
    )
    print(f"Ferrule {ours:.1f}%, ONNX Runtime {peers:.1f}%, {len(set(expected))} classes")
    assert len(set(expected)) > 50
    assert peers - 1 <= ours < 100  # Rounding changes some answer, if there is any rounding.


def passages(first, count):
    """Of Python's manual, of differing lengths, as T5's encoder takes them."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-small")
    texts = [text for _, text in sorted(pydoc_data.topics.topics.items())][first : first + count]
    for number, text in enumerate(texts):
        tokens = tokenizer(
            f"summarize: {text}", truncation=True, max_length=24 + 8 * number, return_tensors="np"
        )
        yield {name: tokens[name] for name in ("input_ids", "attention_mask")}


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_t5_overflows_in_fp16_unless_it_is_calibrated(model_file, target):
    path = model_file("flan-t5-encoder")
    peer = onnxruntime.InferenceSession(path)

    def error_of(program):
        pairs = [(program.run(inputs)[0], peer.run(None, inputs)[0]) for inputs in passages(20, 6)]
        return np.max([np.linalg.norm(ours - wanted) / np.linalg.norm(wanted) for ours, wanted in pairs])

    plain = error_of(ferrule.compile(path, target=target, precision="fp16"))
    program = ferrule.compile(path, target=target, precision="fp16", calibration=passages(0, 4))
    print(f"error {plain:.2g}, and {error_of(program):.2g} with these wide:", *program.wide_nodes, sep="\n")
    assert not plain < 0.1 and error_of(program) < 0.01
    products = [name for name in program.wide_nodes if "MatMul" in name]
    assert products and all("/wo/" in name for name in products)  # The ends of feed-forward layers alone.
