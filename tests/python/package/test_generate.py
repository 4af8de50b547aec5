"""`ferrule.generate` on tiny seeded decoders. ONNX Runtime reads each finished text with no cache."""

import functools
import itertools
import threading

import numpy as np
import onnx
import pytest

import ferrule
from tests.python import decoders
from tests.python.decoders import POSITIONS, VOCABULARY, WIDTH, Form

PROMPTS = [[5, 9, 33, 7, 21], [60], [3, 14, 15, 92, 65, 35, 89, 79, 32, 38, 46]]
PROMPT = PROMPTS[0]
FORMS = {
    "rotary": Form(),
    "merged": Form("table", "merged"),
    "two_files": Form(files="two"),
    "alibi": Form("alibi"),
    "window": Form(window=6),
    "softcap": Form(softcap=True),
    "half_cache": Form(half_cache=True),
    "group_query": Form("operator"),
    "group_query_window": Form("operator", window=6),
    "encoder_merged": Form("table", "merged", has_encoder=True),
    "encoder_two_files": Form(files="two", has_encoder=True),
}


@pytest.fixture(scope="module")
def files_of(tmp_path_factory):
    return functools.cache(lambda form: decoders.save(form, tmp_path_factory.mktemp("decoder")))


@pytest.fixture(scope="module")
def model(files_of):
    return ferrule.Generator(**files_of(Form()), target="cpu")


def encoder_inputs(form, rows):
    if not form.has_encoder:
        return {}
    states = np.random.default_rng(1).standard_normal((rows, 7, WIDTH), np.float32)
    mask = (np.arange(7) < 7 - 2 * np.arange(rows)[:, None]).astype(np.int64)
    return {"encoder_hidden_states": states, "encoder_attention_mask": mask}


def scores_before(form, prompt, tokens, **inputs):
    return decoders.logits_of(form, [*prompt, *tokens[:-1]], **inputs)[len(prompt) - 1 :]


def check_greedy(generator, form, prompts, count=20, tolerance=1e-4):
    inputs = encoder_inputs(form, len(prompts))
    steps = list(ferrule.generate(generator, prompts, max_tokens=count, inputs=inputs))
    assert len(steps) == count
    for row, (prompt, tokens) in enumerate(zip(prompts, zip(*steps, strict=True), strict=True)):
        scores = scores_before(form, prompt, tokens, **{name: x[row : row + 1] for name, x in inputs.items()})
        assert (scores.max(axis=1) - scores[np.arange(count), tokens]).max() <= tolerance, (row, tokens)
    assert len({token for step in steps for token in step}) > 3, "a model that repeats itself shows nothing"


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_of_export_chooses_the_likeliest_tokens(files_of, form):
    generator = ferrule.Generator(**files_of(form), target="cpu")
    for prompts in ([PROMPT], PROMPTS):
        check_greedy(generator, form, prompts, tolerance=5e-3 if form.half_cache else 1e-4)


@pytest.mark.parametrize(("target", "precision", "tolerance"), [("ref", None, 1e-4), ("cpu", "fp16", 0.03)])
def test_other_targets_and_precisions(files_of, target, precision, tolerance):
    form = FORMS["encoder_two_files"]
    generator = ferrule.Generator(**files_of(form), target=target, precision=precision)
    check_greedy(generator, form, PROMPTS, tolerance=tolerance)


@pytest.fixture(
    params=[pytest.param("1", marks=pytest.mark.emulator), pytest.param("0", marks=pytest.mark.gpu)],
    ids=["emulator", "card"],
)
def on_gpu(request, monkeypatch):
    monkeypatch.setenv("FERRULE_GPU_EMULATE", request.param)
    return functools.partial(ferrule.Generator, target="gpu")


def test_the_gpu_chooses_and_draws_as_the_cpu_does(files_of, on_gpu):
    form = Form(layers=1)
    generator = on_gpu(**files_of(form), fast_math=False)
    check_greedy(generator, form, PROMPTS[:2], count=6)
    draws = [
        list(ferrule.generate(each, PROMPTS[:2], max_tokens=4, top_k=20, top_p=0.9, seed=5))
        for each in (generator, ferrule.Generator(**files_of(form), target="cpu"))
    ]
    assert draws[0] == draws[1]


def test_the_gpu_stops_at_the_last_position_though_it_runs_ahead(files_of, on_gpu):
    form = Form("table", layers=1)
    tokens = ferrule.generate(on_gpu(**files_of(form), precision="fp16"), [7] * (POSITIONS - 2), max_tokens=9)
    first = list(itertools.islice(tokens, 3))
    scores = scores_before(form, [7] * (POSITIONS - 2), first)
    assert (scores.max(axis=1) - scores[np.arange(3), first]).max() <= 0.03
    with pytest.raises(ferrule.InputError, match=f"has reached {POSITIONS} tokens"):
        next(tokens)


def test_weights_are_rounded_as_a_program_rounds_them(files_of, model):
    options = {"target": "cpu", "fast_math": False, "weights": "int4", "group_size": 16}
    generator = ferrule.Generator(**files_of(Form()), **options)
    tokens = list(ferrule.generate(generator, PROMPT, max_tokens=20))
    assert tokens != list(ferrule.generate(model, PROMPT, max_tokens=20))
    ids = np.array([PROMPT + tokens[:-1]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": [range(ids.size)]}
    logits = ferrule.compile(decoders.model_of(Form(), has_past=False), **options).run(inputs)[0]
    assert tokens == list(logits[0, len(PROMPT) - 1 :].argmax(axis=1))


def test_a_path_and_an_array_will_do(files_of):
    from_path = ferrule.generate(files_of(Form())["model"], np.array(PROMPT), max_tokens=3)
    tokens = list(from_path)
    assert tokens == list(scores_before(Form(), PROMPT, tokens).argmax(axis=1))


def test_stop_tokens_end_each_sequence_by_itself(model):
    whole = list(zip(*ferrule.generate(model, PROMPTS, max_tokens=12), strict=True))
    stop = {whole[0][2], whole[1][5], whole[2][8]}
    expected = [list(itertools.takewhile(lambda token: token not in stop, tokens)) for tokens in whole]
    assert list(ferrule.generate(model, PROMPTS, stop=stop)) == list(
        map(list, itertools.zip_longest(*expected))
    )
    assert list(ferrule.generate(model, PROMPT, stop=whole[0][0])) == []


def test_suppressed_tokens_are_never_chosen(model):
    tokens = list(ferrule.generate(model, PROMPT, max_tokens=12, suppress=range(0, VOCABULARY, 2)))
    assert tokens == list(1 + 2 * scores_before(Form(), PROMPT, tokens)[:, 1::2].argmax(axis=1))


def test_a_seed_repeats_the_draws(model):
    def drawn(prompt, **options):
        return list(ferrule.generate(model, prompt, max_tokens=16, temperature=1.5, **options))

    assert drawn(PROMPT, seed=1) == drawn(PROMPT, seed=1) != drawn(PROMPT, seed=2)
    assert drawn(PROMPT) != drawn(PROMPT)
    first, second = zip(*drawn([PROMPT, PROMPT], seed=1), strict=True)
    assert drawn(PROMPT, seed=1) == list(first) != list(second)
    assert drawn(PROMPT, seed=1, top_k=10 * VOCABULARY) == list(first)


def test_draws_stay_among_the_top_k(model):
    tokens = list(ferrule.generate(model, PROMPT, max_tokens=40, temperature=50, top_k=3, seed=0))
    scores = scores_before(Form(), PROMPT, tokens)
    assert set((scores > scores[np.arange(40), tokens][:, None]).sum(axis=1)) == {0, 1, 2}


def test_generations_of_one_model_run_side_by_side(model):
    alone = [list(ferrule.generate(model, prompt, max_tokens=30)) for prompt in PROMPTS]
    streams = [ferrule.generate(model, prompt, max_tokens=30) for prompt in PROMPTS]
    together = [[next(stream) for _ in range(5)] for stream in streams]
    threads = [
        threading.Thread(target=tokens.extend, args=[s]) for tokens, s in zip(together, streams, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert together == alone


@pytest.mark.parametrize("form", [FORMS["merged"], FORMS["group_query"]], ids=["table", "operator"])
def test_the_end_of_the_positions_is_a_clear_error(files_of, form):
    generator = ferrule.Generator(**files_of(form), target="cpu")
    tokens = []
    with pytest.raises(
        ferrule.InputError, match=f"has reached {POSITIONS} tokens, the most that the model reads"
    ):
        tokens.extend(ferrule.generate(generator, PROMPT, max_tokens=100))
    assert len(tokens) == POSITIONS + 1 - len(PROMPT)
    with pytest.raises(ferrule.InputError, match=f"does not take prompt 1, of {POSITIONS + 1} tokens"):
        next(ferrule.generate(generator, [PROMPT, [1] * (POSITIONS + 1)]))


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("Hello", {}, "must hold token numbers"),
        ([], {}, "prompt 0 is empty"),
        ([[1], []], {}, "prompt 1 is empty"),
        ([1.5], {}, "a token of prompt must be a whole number"),
        ([VOCABULARY], {}, "has the token 96, but the model's are 0 to 95"),
        ([[1]] * 1025, {}, "from 1 to 1024 prompts"),
        ([1], {"max_tokens": 2**40}, "new tokens must be from 1 to"),
        ([1], {"temperature": -1}, "temperature must be"),
        ([1], {"temperature": float("nan")}, "temperature must be"),
        ([1], {"top_p": 0}, "top_p must be above 0"),
        ([1], {"top_k": -2}, "top_k must be"),
        ([1], {"suppress": range(VOCABULARY)}, "every token is suppressed"),
        ([1], {"inputs": {"image": [[1.0]]}}, 'no input "image" to give; the model takes none'),
    ],
)
def test_a_wrong_call_is_refused(model, prompt, options, message):
    with pytest.raises(ferrule.InputError, match=message):
        next(ferrule.generate(model, prompt, **options))


def test_caches_beyond_the_memory_are_refused(model):
    with pytest.raises(ferrule.OutOfMemoryError, match="more than this machine has"):
        next(ferrule.generate(model, [[1]] * 1024, max_tokens=2**24))


def test_an_encoders_states_must_fit(files_of):
    form = FORMS["encoder_merged"]
    generator, inputs = ferrule.Generator(**files_of(form), target="cpu"), encoder_inputs(form, 1)
    for given, message in [
        ({}, 'needs the inputs "encoder_attention_mask", "encoder_hidden_states"'),
        (encoder_inputs(form, 2), "must have a row for each of 1 prompts"),
        (inputs | {"encoder_attention_mask": [[1, 1]]}, '"encoder_hidden_states" is .* but was given'),
    ]:
        with pytest.raises(ferrule.InputError, match=message):
            next(ferrule.generate(generator, PROMPT, inputs=given))
    inputs["encoder_hidden_states"][0, 0, 0] = np.nan
    with pytest.raises(ferrule.RunError, match="scores are NaN"):
        next(ferrule.generate(generator, PROMPT, inputs=inputs))


def test_a_model_that_cannot_generate_says_why(files_of, tmp_path):
    files = files_of(FORMS["two_files"])
    with pytest.raises(ferrule.InputError, match="takes no past keys and values; export it with them"):
        ferrule.Generator(files["prompt_model"])
    with pytest.raises(ferrule.InputError, match="name the model that reads the prompt"):
        ferrule.Generator(files["model"])
    with pytest.raises(ferrule.InputError, match='a decoder takes the integers "input_ids"'):
        ferrule.Generator("examples/digits/digits.onnx")
    forgetful = decoders.model_of(Form())
    del forgetful.graph.output[-1]
    onnx.save(forgetful, tmp_path / "forgetful.onnx")
    with pytest.raises(
        ferrule.InputError, match=r'no "present" output for the input "past_key_values.1.value"'
    ):
        ferrule.Generator(tmp_path / "forgetful.onnx")
