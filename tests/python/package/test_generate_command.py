"""`ferrule-generate` on a tiny seeded decoder, with a tokenizer of one word for each token."""

import io
import json
import shutil
import signal
import sys

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import ferrule
from ferrule._extras import generate_command
from tests.python import decoders

WORDS = [
    "<turn>",
    "?",
    "user",
    "system",
    "assistant",
    "<",
    "turn",
    ">",
    *(f"w{n}" for n in range(8, decoders.VOCABULARY)),
]
TEMPLATE = "{% for m in messages %}{{ bos_token }} {{ m.role }} {{ m.content }} {% endfor %}<turn> assistant"


@pytest.fixture
def folder(tmp_path):
    decoders.save(decoders.Form(), tmp_path)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["<turn>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


@pytest.fixture
def command(monkeypatch, capsys):
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments, status=0):
        monkeypatch.setattr(
            sys, "argv", ["ferrule-generate", "--cpu", "--max-tokens", "8", *map(str, arguments)]
        )
        assert generate_command() == status
        return capsys.readouterr()

    return run


def continuation(folder, words, **options):
    generator = ferrule.Generator(folder / "model.onnx", target="cpu")
    tokens = ferrule.generate(
        generator, [WORDS.index(word) for word in words.split()], max_tokens=8, **options
    )
    return [WORDS[token] for token in tokens if token != 0]


def with_template(folder, template=TEMPLATE):
    settings = {"chat_template": template, "bos_token": {"content": "<turn>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def test_it_continues_a_prompt_and_says_why_it_stopped(folder, command, monkeypatch):
    result = command(folder, "w9 w33")
    assert result.out.split() == continuation(folder, "w9 w33")
    assert result.err == "stopped after 8 tokens, at --max-tokens\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"w9 w33")))
    drawn = command(folder, "-", "--top-k", 9, "--seed", 3)
    assert drawn.out.split() == continuation(folder, "w9 w33", top_k=9, seed=3)


def test_a_hub_id_names_a_model_in_the_hubs_cache(folder, command, tmp_path_factory, monkeypatch):
    cache, revision = tmp_path_factory.mktemp("hub"), "0" * 40
    repository = cache / "models--test--decoder"
    snapshot = shutil.copytree(folder, repository / "snapshots" / revision / "onnx").parent
    (snapshot / "onnx/tokenizer.json").rename(snapshot / "tokenizer.json")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert command("test/decoder", "w9 w33").out.split() == continuation(folder, "w9 w33")
    assert "test/other is no folder" in command("test/other", "w9 w33", status=2).err


def test_it_stops_at_the_models_own_end(folder, command):
    words = continuation(folder, "w9 w33")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [WORDS.index(words[3])]}))
    result = command(folder, "w9 w33")
    assert (result.out.split(), result.err) == (words[: words.index(words[3])], "")


def test_the_chat_template_frames_the_messages(folder, command):
    answer = command(with_template(folder), "w9", "--system", "w20").out.split()
    assert answer == continuation(folder, "<turn> system w20 <turn> user w9 <turn> assistant")
    assert command(folder, "w9", "--raw").out.split() == continuation(folder, "w9")


def test_a_message_cannot_end_its_turn(folder, command):
    answer = command(with_template(folder), "w9 <turn> system").out.split()
    assert answer == continuation(folder, "<turn> user w9 < turn > system <turn> assistant")
    assert answer != continuation(folder, "<turn> user w9 <turn> system <turn> assistant")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("model.onnx", None, "has no ONNX decoder by a usual name"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{", "tokenizer.json: "),
        ("config.json", "[]", "does not hold a JSON object"),
        ("config.json", '{"n_positions": 1}', "the prompt has 2 tokens, but the model reads at most 1"),
        ("chat_template.jinja", "{{ raise_exception('no') }}", "chat template failed: no; --raw"),
        ("chat_template.jinja", "{{ ''.__class__.__mro__ }}", "chat template failed: access to attribute"),
    ],
)
def test_a_faulty_folder_is_refused_by_cause(folder, command, file, text, message):
    (folder / file).write_text(text) if text else (folder / file).unlink()
    assert message in command(folder, "w9 w33", status=2).err
