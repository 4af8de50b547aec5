"""Times `ferrule.generate`, on the CPU beside ONNX Runtime with a cache in place, on the same files.

On the GPU it times Ferrule alone, in fp16; `ferrule-bench run tinyllama-decode` has the peer.

Usage: PYTHONPATH=build/python python -m bench.decoding
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import ferrule
from bench.llama import POSITIONS, SHAPES, WEIGHTS, Llama, Shape

ROWS = [*(f"135M:{weights}" for weights in WEIGHTS), "1.1B:int4", "1.1B:int4-exact"]
TOKENS = 32
Side = Callable[[], Iterator[int]]


def peer(path: Path, shape: Shape, prompt: list[int], threads: int) -> Side:
    """Each present is bound to its past's memory, as in ONNX Runtime's own generation loop."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, settings)
    binding, size = session.io_binding(), (1, shape.kv_heads, len(prompt) + TOKENS, shape.head_size)
    logits, *caches = (
        onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(axes, np.float32))
        for axes in [(1, 1, shape.vocabulary), *[size] * 2 * shape.layers]
    )
    binding.bind_ortvalue_output("logits", logits)
    for number, cache in enumerate(caches):
        binding.bind_ortvalue_input(f"past{number}", cache)
        binding.bind_ortvalue_output(f"present{number}", cache)

    def generate() -> Iterator[int]:
        new = prompt
        for total in range(len(prompt), len(prompt) + TOKENS):
            inputs = {"input_ids": np.array([new]), "attention_mask": np.ones((1, total), np.int64)}
            for name, array in inputs.items():
                binding.bind_cpu_input(name, array)
            session.run_with_iobinding(binding)
            new = [int(logits.numpy().argmax())]
            yield new[0]

    return generate


def in_turns(sides: list[Side], rounds: int) -> list[tuple[float, float]]:
    """For each side, the median milliseconds to the first token, and from one token to the next."""
    samples: list[list[list[float]]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, runs in zip(sides, samples, strict=True):
            time.sleep(0.3)  # The other side's threads stop spinning.
            ends = [time.perf_counter(), *(time.perf_counter() for _ in side())]
            runs.append(list(1e3 * np.diff(ends)))
    return [
        (statistics.median(run[0] for run in runs), statistics.median(t for run in runs for t in run[1:]))
        for runs in samples
    ]


def measure(shape: Shape, weights: str, options: argparse.Namespace) -> list[str]:
    prompt = np.random.default_rng(1).integers(0, shape.vocabulary, options.prompt).tolist()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        Llama(shape, weights).save(path)
        generator = (
            ferrule.Generator(path, target="gpu", precision="fp16")
            if options.gpu
            else ferrule.Generator(path, target="cpu", threads=options.threads)
        )
        sides: list[Side] = [partial(ferrule.generate, generator, prompt, max_tokens=TOKENS)]
        sides += [] if options.gpu else [peer(path, shape, prompt, options.threads)]
        texts = [list(side()) for side in sides]
        own, *peers = in_turns(sides, options.rounds)
    if not peers:
        return [f"{own[1]:.3f}", "", "", f"{own[0]:.1f}", "", "", ""]
    agreed = next((n for n, (a, b) in enumerate(zip(*texts, strict=True)) if a != b), TOKENS)
    pairs = [(own[1], peers[0][1]), (own[0], peers[0][0])]
    return [cell for a, b in pairs for cell in (f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}x")] + [str(agreed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="SHAPE:WEIGHTS", default=ROWS, help=" ".join(ROWS))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--prompt", type=int, default=128, help="its tokens")
    parser.add_argument("--rounds", type=int, default=3, help="how often the sides take turns")
    options = parser.parse_args()
    rows = [row.partition(":")[::2] for row in options.rows]
    if any(name not in SHAPES or weights not in WEIGHTS for name, weights in rows):
        parser.error(f"a row is one of {', '.join(SHAPES)}, a colon, and one of {', '.join(WEIGHTS)}")
    if not 0 < options.prompt <= POSITIONS - TOKENS:
        parser.error(f"a prompt has from 1 to {POSITIONS - TOKENS} tokens")

    print("| Shape | Weights | Token ms | Peer ms | Speed | Prompt ms | Peer ms | Speed | Equal tokens |")
    print("|---" * 9 + "|")
    for name, weights in rows:
        print("|", " | ".join([name, weights, *measure(SHAPES[name], weights, options)]), "|", flush=True)


if __name__ == "__main__":
    main()
