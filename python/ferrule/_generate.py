import numbers
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from ferrule import _arguments, _core, _options
from ferrule._compile import Target
from ferrule._errors import InputError
from ferrule._options import Path


class Generator:
    """An ONNX decoder with past keys and values, for `ferrule.generate`. Threads may share it.

    Args:
        model: The decoder's file.
        prompt_model: The file for the first step, if the export has another: Optimum's `decoder_model.onnx`
            beside `decoder_with_past_model.onnx`.

    The others are those of `ferrule.compile`. The cache takes the precision too.
    """

    def __init__(
        self,
        model: Path,
        *,
        prompt_model: Path | None = None,
        target: Target | None = None,
        precision: Literal["fp32", "fp16", "bf16"] | None = None,
        threads: int | None = None,
        fast_math: bool = True,
        weights: Literal["int4", "int8"] | None = None,
        group_size: int | None = None,
    ) -> None:
        options = _core.Options()
        _options.set_precision(options, precision)
        _options.set_threads(options, threads)
        _options.set_target(options, target)
        options.set_fast_math(int(fast_math))
        _options.set_weights(options, weights, group_size)
        prompt_path = None if prompt_model is None else _options.encoded_path(prompt_model)
        self._native = _core.open_generator(_options.encoded_path(model), prompt_path, options)


def generate(
    model: Generator | Path,
    prompt: Sequence[int] | Sequence[Sequence[int]],
    *,
    max_tokens: int = 256,
    stop: int | Iterable[int] = (),
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    suppress: Iterable[int] = (),
    inputs: Mapping[str, Any] | None = None,
) -> Iterator[Any]:
    """Yields each new token as it is chosen.

    For several prompts it yields lists, with None for each sequence that has stopped.

    Args:
        model: A path is compiled for this call alone.
        prompt: Tokens, or several lists of them, of any lengths.
        max_tokens: The most that a sequence gains. The cache is made for that many.
        stop: The tokens that end a sequence. They are not yielded.
        temperature: 0 takes the likeliest token. That is the default, unless `top_k` or `top_p` makes it 1.
        top_k: Draws only from this many of the likeliest tokens.
        top_p: Draws only from the fewest of those that have this share of their probability.
        seed: Makes the draws repeat.
        suppress: The tokens that are never chosen.
        inputs: The model's further inputs, such as "encoder_hidden_states", with a row for each prompt.
    """
    if temperature is None:
        temperature = 0 if top_k is None and top_p is None else 1
    sampling = (
        _real(temperature, "temperature"),
        0 if top_k is None else _options.whole_number(top_k, "top_k"),
        1 if top_p is None else _real(top_p, "top_p"),
        secrets.randbits(64) if seed is None else _options.whole_number(seed, "seed", 2**64 - 1),
    )
    items = _listed(prompt, "prompt")
    is_batch = bool(items) and isinstance(items[0], Iterable)
    prompts = [_tokens(item, "prompt") for item in (items if is_batch else [items])]
    ends = set(_tokens(stop if isinstance(stop, Iterable) else [stop], "stop"))
    count = _options.whole_number(max_tokens, "max_tokens")

    generation = (model if isinstance(model, Generator) else Generator(model))._native.begin(count)
    generation.set_sampling(*sampling)
    generation.suppress(_tokens(suppress, "suppress"))
    for tokens in prompts:
        generation.add_prompt(tokens)
    for name, value in (inputs or {}).items():
        generation.set_input(name, _view(name, value))
    steps = _steps(generation, len(prompts), count, ends)
    return steps if is_batch else (token for (token,) in steps)


def _steps(generation: _core.Generation, size: int, count: int, ends: set[int]) -> Iterator[list[int | None]]:
    stopped: set[int] = set()
    for _ in range(count):
        tokens = generation.next(size)
        stopped.update(row for row, token in enumerate(tokens) if token in ends)
        if len(stopped) == size:
            return
        yield [None if row in stopped else token for row, token in enumerate(tokens)]


def _listed(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(
            f"{what} must hold token numbers, as a tokenizer gives, not a {type(values).__name__}"
        )
    # The elements of a PyTorch tensor would be tensors.
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _tokens(values: Any, what: str) -> list[int]:
    return [_options.whole_number(token, f"a token of {what}") for token in _listed(values, what)]


def _real(value: object, what: str) -> float:
    if not isinstance(value, numbers.Real):
        raise InputError(f"{what} must be a number, not {value!r}")
    return float(value)


def _view(name: str, value: Any) -> _core.View:
    try:
        return _arguments.input_view(value, _arguments.ANY_TYPE)
    except InputError as error:
        raise InputError(f"input {name!r}: {error}") from None
