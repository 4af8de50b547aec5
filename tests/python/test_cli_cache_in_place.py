"""--cache-in-place runs one token of a decoder as generation does, and gives what the plain graph gives."""

import numpy as np
import onnxruntime
import pytest

from tests.python import decoders
from tests.python.decoders import KEY_HEADS, SIZE, Form

PAST = 9


def inputs_for(form):
    given = {
        "input_ids": [[17]],
        "attention_mask": np.ones((1, PAST + 1), np.int64),
        "position_ids": [[PAST]],
    }
    random = np.random.default_rng(0)
    return {
        port.name: np.asarray(
            given.get(port.name, random.standard_normal((1, KEY_HEADS, PAST, SIZE), np.float32))
        )
        for port in decoders.inputs_of(form, has_past=True)
    }


@pytest.fixture
def run(ferrule, tmp_path):
    def run_in_place(model, inputs, *flags, **options):
        for name, array in inputs.items():
            np.save(tmp_path / f"{name}.npy", array)
        files = [f"{name}={tmp_path / name}.npy" for name in inputs]
        words = ["--cache-in-place", "-n", 2, "--save-outputs", tmp_path, *flags, "--input", *files]
        return ferrule("perf", model, *words, env={"FERRULE_GPU_EMULATE": "1"}, **options)

    return run_in_place


@pytest.mark.parametrize(
    ("form", "target"),
    [
        (Form(), "--cpu"),
        (Form("table", layers=1), "--ref"),
        (Form("operator"), "--cpu"),
        pytest.param(Form(layers=1), "--gpu", marks=pytest.mark.emulator),
    ],
)
def test_logits_and_presents_are_those_of_the_plain_graph(run, tmp_path, form, target):
    model, inputs = decoders.save(form, tmp_path)["model"], inputs_for(form)
    listing = run(model, inputs, target, "--disable-fast-math").stdout
    assert "cached_attention" in listing
    session = onnxruntime.InferenceSession(model)
    names = ["logits", *(decoders.present_name(name) for name in inputs if name.startswith("past"))]
    for number, expected in enumerate(session.run(names, inputs)):
        np.testing.assert_allclose(np.load(tmp_path / f"output_{number}.npy"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"attention_mask": np.arange(PAST + 1)[None] % 2}, '"attention_mask" can hold only 1'),
        ({"position_ids": [[3]]}, f'"position_ids" can hold only {PAST}'),
        (
            {
                "input_ids": [[1, 2]],
                "position_ids": [[9, 10]],
                "attention_mask": np.ones((1, PAST + 2), np.int64),
            },
            "reads one token",
        ),
    ],
)
def test_inputs_that_it_would_ignore_are_refused(run, tmp_path, changes, message):
    result = run(decoders.save(Form(), tmp_path)["model"], inputs_for(Form()) | changes, "--cpu", check=False)
    assert result.returncode != 0 and message in result.stderr


def test_a_model_without_a_past_is_refused(ferrule, tmp_path):
    model = decoders.save(Form(files="two"), tmp_path)["prompt_model"]
    result = ferrule("run", model, "--cache-in-place", "--cpu", check=False)
    assert result.returncode != 0 and "this model takes none" in result.stderr
