"""The examples, on trained models from Hugging Face."""

from tests.python.conftest import ROOT


def test_the_photograph_shows_a_cat(python):
    best = python(ROOT / "examples/classify/classify.py").splitlines()[0]
    assert "cat" in best
    assert float(best.split("%")[0]) > 30


def test_the_sentence_about_latency_answers_the_question(python):
    question, answer, *_ = python(ROOT / "examples/embed/embed.py").splitlines()
    assert question.startswith(" 1.000  How do I")
    assert answer.endswith("Compiling a model cuts its latency.")
