"""Answers a prompt with a language model that was exported to ONNX with past keys and values.

MODEL is a folder, or a repository on Hugging Face, with the export and its tokenizer.json.
"""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub.utils.tqdm import disable_progress_bars
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import ferrule
from ferrule._text.chat import Chat
from ferrule._text.folder import Folder


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ferrule-generate", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("prompt", metavar="PROMPT", help="- reads it from standard input")
    add("--file", help="the decoder within MODEL, such as onnx/model_q4.onnx")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", help="a system message before the prompt")
    form.add_argument("--raw", action="store_true", help="continue the prompt, without the chat template")
    add("--max-tokens", type=int, default=512, metavar="N", help="the most that it writes (%(default)s)")
    add(
        "--temperature",
        type=float,
        metavar="T",
        help="0, the likeliest token; or 1 with either of the next two",
    )
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add(
        "--top-p",
        type=float,
        metavar="P",
        help="draw from the fewest tokens with this share of the probability",
    )
    add("--seed", type=int, metavar="N", help="makes the draws repeat")
    for destination, meanings in {
        "target": {"gpu": "run on the GPU", "cpu": "run on the CPU"},
        "precision": {"fp16": "compute and cache in fp16", "bf16": "compute and cache in bf16"},
    }.items():
        group = parser.add_mutually_exclusive_group()
        for flag, meaning in meanings.items():
            group.add_argument(f"--{flag}", dest=destination, action="store_const", const=flag, help=meaning)
    group = parser.add_mutually_exclusive_group()
    for kind in ("int4", "int8"):
        meaning = f"keep the weights in {kind}"
        group.add_argument(
            f"--{kind}-weights", dest="weights", action="store_const", const=kind, help=meaning
        )
    add("--threads", type=int, metavar="N", help="on the CPU (all cores)")
    return parser


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # It raises nothing more exact.
        raise ferrule.InputError(f"{path}: {error}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def prompt_tokens(arguments: argparse.Namespace, folder: Folder, tokenizer: Tokenizer) -> list[int]:
    def as_text(data: bytes) -> str:
        return data.decode(errors="replace")

    text = as_text(sys.stdin.buffer.read() if arguments.prompt == "-" else os.fsencode(arguments.prompt))
    system = {} if arguments.system is None else {"system": as_text(os.fsencode(arguments.system))}
    chat = None if arguments.raw else Chat.of(folder)
    if chat:
        return chat.encode(tokenizer, system | {"user": text})
    if system:
        raise ferrule.InputError(f"{folder.name} has no chat template, so it takes no system message")
    tokens: list[int] = tokenizer.encode(text).ids
    return tokens


def encoded(encoder: ferrule.Program, tokens: list[int], takes_mask: bool) -> dict[str, Any]:
    """The decoder's further inputs."""
    mask = [[1] * len(tokens)]
    states = encoder.run({"input_ids": [tokens], **({"attention_mask": mask} if takes_mask else {})})[0]
    return {"encoder_hidden_states": states, **({"encoder_attention_mask": mask} if takes_mask else {})}


def answer(arguments: argparse.Namespace) -> None:
    folder = Folder(arguments.model)
    file = arguments.file or folder.decoder()
    settings = folder.settings("config.json") | folder.settings("generation_config.json")
    tokenizer = read_tokenizer(folder.require("tokenizer.json"))
    prompt = prompt_tokens(arguments, folder, tokenizer)
    positions = settings.get("max_position_embeddings") or settings.get("n_positions") or sys.maxsize
    if len(prompt) > positions:
        raise ferrule.InputError(
            f"the prompt has {len(prompt)} tokens, but the model reads at most {positions}"
        )

    options = {name: getattr(arguments, name) for name in ("target", "precision", "weights", "threads")}
    inputs = {}
    if settings.get("is_encoder_decoder"):
        encoder = ferrule.compile(folder.encoder(file), **options)
        inputs = encoded(encoder, prompt, len(encoder.inputs) > 1)
        prompt = [settings.get("decoder_start_token_id") or 0]
        prompt += [token] if (token := settings.get("forced_bos_token_id")) is not None else []
    limit = min(arguments.max_tokens, positions + 1 - len(prompt))
    stop = settings.get("eos_token_id")
    tokens = ferrule.generate(
        ferrule.Generator(folder.require(file), prompt_model=folder.prompt_model(file), **options),
        prompt,
        max_tokens=limit,
        stop=() if stop is None else stop,
        inputs=inputs,
        **{name: getattr(arguments, name) for name in ("temperature", "top_k", "top_p", "seed")},
    )
    times = list(written(tokens, tokenizer, prompt))
    if len(times) == limit:
        cause = "--max-tokens" if limit == arguments.max_tokens else "the model's last position"
        print(f"stopped after {limit} tokens, at {cause}", file=sys.stderr)
    if len(times) > 1 and sys.stderr.isatty():
        print(f"{(len(times) - 1) / (times[-1] - times[0]):.1f} tokens/s after the first", file=sys.stderr)


def written(tokens: Iterator[int], tokenizer: Tokenizer, prompt: list[int]) -> Iterator[float]:
    """Prints text as soon as its characters are whole. Yields the time of each token."""
    stream = DecodeStream(prompt, skip_special_tokens=True)
    for token in tokens:
        yield time.perf_counter()
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


def main() -> int:
    arguments = parser().parse_args()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        answer(arguments)
    except ferrule.Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ferrule.InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
