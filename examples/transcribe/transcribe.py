"""Transcribes speech with whisper-tiny's encoder and decoder, from Hugging Face.

pip install huggingface_hub tokenizers
python examples/transcribe/transcribe.py SPEECH.wav [LANGUAGE]
"""

import json
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import ferrule

REPOSITORY = "Xenova/whisper-tiny"
# Whisper hears 30 seconds at a time, as 80 bands in frames of 25 ms, 10 ms apart.
RATE, SECONDS, BANDS, FRAME, HOP = 16_000, 30, 80, 400, 160
POSITIONS = 448

Floats = NDArray[np.floating]


def read_wav(path: str) -> Floats:
    """One channel at Whisper's rate."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2 or file.getnframes() == 0:
            raise wave.Error("it has no samples of 16 bits")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
        count = max(round(len(samples) * RATE / file.getframerate()), 2)
    return np.fft.irfft(np.fft.rfft(samples.mean(axis=1) / 32768), count) * count / len(samples)


def mel_filters() -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / growth, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(growth * (mels - 15)))
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])


def log_mel(samples: Floats) -> Floats:
    padded = np.pad(np.pad(samples, (0, RATE * SECONDS - len(samples))), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    bels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    scaled: Floats = (np.maximum(bels, bels.max() - 8) + 4) / 4
    return scaled


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        samples = read_wav(sys.argv[1])
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"{sys.argv[1]} cannot be read as a WAV file: {error}")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    settings = json.loads(Path(hf_hub_download(REPOSITORY, "generation_config.json")).read_bytes())
    language = sys.argv[2] if len(sys.argv) == 3 else "en"
    if f"<|{language}|>" not in settings["lang_to_id"]:
        sys.exit(f"Whisper knows no language by the code {language!r}")
    task = ["startoftranscript", language, "transcribe", "notimestamps"]
    prompt = tokenizer.encode("".join(f"<|{word}|>" for word in task), add_special_tokens=False).ids

    encoder = ferrule.compile(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
    decoder = ferrule.Generator(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx"))
    for start in range(0, len(samples), RATE * SECONDS):
        states = encoder.run({"input_features": log_mel(samples[start : start + RATE * SECONDS])[None]})[0]
        text = DecodeStream(skip_special_tokens=True)
        for token in ferrule.generate(
            decoder,
            prompt,
            inputs={"encoder_hidden_states": states},
            max_tokens=POSITIONS - len(prompt),
            stop=settings["eos_token_id"],
            suppress=settings["suppress_tokens"],
        ):
            print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
