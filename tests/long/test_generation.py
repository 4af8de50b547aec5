"""Trained models write what transformers writes."""

import json
import os
import runpy
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download

import ferrule
from tests.python.conftest import ROOT

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRANSCRIBE = ROOT / "examples/transcribe/transcribe.py"
PROMPTS = [
    "The history of the compiler begins",
    "Rain",
    "In a small village by the sea, an old fisherman once",
]


def greedy(model, tokens, count, **options):
    ids = torch.tensor([tokens])
    written = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False, **options
    )
    return written[0, len(tokens) :].tolist()


def trained(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def printed(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(ferrule.__path__[0]).parent)}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("file", "name"), [("distilgpt2", "distilbert/distilgpt2"), ("smollm2", CHAT_MODEL)])
def test_greedy_tokens_are_those_of_transformers(model_file, file, name, target):
    model, tokenizer = trained(name)
    prompts = [tokenizer.encode(text) for text in PROMPTS]
    expected = [greedy(model, prompt, 64, eos_token_id=None) for prompt in prompts]
    assert all(len(tokens) == 64 for tokens in expected) and len(set(expected[0])) > 10
    generator = ferrule.Generator(model_file(f"{file}-with-past"), target=target, fast_math=target == "cpu")
    assert list(ferrule.generate(generator, prompts[0], max_tokens=64)) == expected[0]
    assert np.transpose(list(ferrule.generate(generator, prompts, max_tokens=64))).tolist() == expected


def test_the_command_answers_by_the_chat_template(model_file, tmp_path):
    model, tokenizer = trained(CHAT_MODEL)
    tokenizer.save_pretrained(tmp_path), model.config.save_pretrained(tmp_path)
    (tmp_path / "model.onnx").symlink_to(model_file("smollm2-with-past"))
    question = "What is the capital of France?"
    chat = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
    expected = tokenizer.decode(greedy(model, chat["input_ids"], 64), skip_special_tokens=True)
    command = ["-m", "ferrule._text", tmp_path, question, "--cpu", "--max-tokens", "64"]
    assert printed(*command) == expected.strip()
    assert "Paris" in printed(*command, "--int4-weights")


def spoken(phonemes, path):
    """By a Piper voice, without its noise."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    settings = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{voice}.json")).read_bytes())
    ids = [code for sound in "_".join(f"^{phonemes}$") for code in settings["phoneme_id_map"][sound]]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    (sound,) = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", voice)).run(None, inputs)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, settings["audio"]["sample_rate"], 0, "NONE", ""))
        file.writeframes((sound / np.abs(sound).max() * 30_000).astype("<i2").tobytes())
    return path


def test_whispers_transcript_is_that_of_transformers(tmp_path):
    phonemes = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɹˈʌnz ˌɪntʊ ðə fˈɔːɹɪst."
    speech = spoken(phonemes, tmp_path / "speech.wav")
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    samples = runpy.run_path(TRANSCRIBE)["read_wav"](str(speech))
    features = processor(samples, sampling_rate=16_000, return_tensors="pt").input_features
    (expected,) = processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True)
    assert "runs into the forest" in expected
    assert printed(TRANSCRIBE, speech) == expected.strip()
