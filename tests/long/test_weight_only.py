"""What 4- and 8-bit weights cost a trained language model, beside ONNX Runtime's round-to-nearest."""

import functools
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

WINDOWS, LENGTH = 8, 512


@functools.cache
def windows():
    """Evenly spaced through the text."""
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    ids = np.int64(tokenizer.encode("\n".join(topics[name] for name in sorted(topics))).ids)
    return [
        ids[None, first : first + LENGTH] for first in np.linspace(0, len(ids) - LENGTH, WINDOWS, dtype=int)
    ]


def perplexity(logits_of):
    losses = []
    for ids in windows():
        logits = logits_of({"input_ids": ids, "attention_mask": np.ones_like(ids)})[0, :-1]
        logits = logits - logits.max(-1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(-1)) - logits[np.arange(LENGTH - 1), ids[0, 1:]])
    return float(np.exp(np.mean(losses)))


def peer_perplexity(path):
    session = onnxruntime.InferenceSession(path)
    return perplexity(lambda inputs: session.run(None, inputs)[0])


def rounded_to_nearest(source, path, group_size):
    """With zero points and float activations, which is its most accurate form."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=group_size, is_symmetric=False)
    quantizer.process()
    model = quantizer.model.model
    # Seven matrices in each of 30 layers and the head, so both sides round the same weights.
    assert [node.op_type for node in model.graph.node].count("MatMulNBits") == 211
    onnx.save(model, path)
    return path


@pytest.fixture
def own_perplexity(ferrule, run_model, tmp_path):
    def measure(path, *flags):
        program = tmp_path / "model.ferrule"
        ferrule("compile", path, "--cpu", *flags, "-o", program)
        return perplexity(lambda inputs: run_model(program, inputs))

    return measure


@pytest.mark.parametrize("group_size", [32, 128])
def test_int4_is_as_good_as_round_to_nearest(model_file, own_perplexity, tmp_path, group_size):
    source = model_file("smollm2-without-cache")
    rounded = rounded_to_nearest(source, tmp_path / "rounded.onnx", group_size)
    own, peer = own_perplexity(source, "--int4-weights", "--group-size", group_size), peer_perplexity(rounded)
    print(f"groups of {group_size}: Ferrule {own:.3f}, ONNX Runtime {peer:.3f}")
    assert own <= 1.01 * peer
    assert own_perplexity(rounded) == pytest.approx(peer, rel=1e-3)


def test_int8_is_as_good_as_fp32(model_file, own_perplexity):
    source = model_file("smollm2-without-cache")
    own, exact = own_perplexity(source, "--int8-weights"), peer_perplexity(source)
    print(f"int8 {own:.3f}, fp32 {exact:.3f}")
    assert own == pytest.approx(exact, rel=0.01)
