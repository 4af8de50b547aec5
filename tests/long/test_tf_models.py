"""Frozen Keras models against TensorFlow, which runs in processes of its own."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from ferrule_bench.metric import rms_error
from tests.long.conftest import FOLDER, ROOT
from tests.long.inputs import STRICT_BOUND
from tests.python.tf_cases import data_sets, run, wrong_outputs


def python(*words, cwd=ROOT):
    subprocess.run([sys.executable, *map(str, words)], cwd=cwd, check=True)


@pytest.mark.parametrize("target", ["--cpu", pytest.param("--gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["resnet50v2", "mobilenet", "nasnetlarge", "bert_base"])
def test_model(ferrule, tmp_path, name, target):
    graph = FOLDER / f"{name}.pb"
    if not graph.exists():
        python("-m", "tests.tf.make_models", FOLDER, name)
    for data in data_sets(graph):
        outputs = run(ferrule, graph, data["input"], tmp_path, target, "--default-dyn-dim", "{min:1,max:64}")
        for output, expected in zip(outputs, data["output"].values(), strict=True):
            assert rms_error(output, expected) < STRICT_BOUND
            # The bound tells one input's output from the next one's.
            assert len(expected) == 1 or rms_error(np.roll(output, 1, axis=0), expected) > 100 * STRICT_BOUND


def test_stored_cases_can_be_made_again(ferrule, tmp_path):
    python("-m", "tests.tf.make_cases", tmp_path)
    python("-m", "tests.tf.make_models", tmp_path, "keras_network", "keras_bert")
    graphs = sorted(tmp_path.glob("*.pb"))
    assert [graph.name for graph in graphs] == sorted(path.name for path in ROOT.glob("tests/tf/cases/*.pb"))
    for graph in graphs:
        data = data_sets(graph)[-1]
        outputs = run(ferrule, graph, data["input"], tmp_path / graph.stem, "--cpu")
        assert wrong_outputs(outputs, data["output"]) == []


SAVE_BOTH_FORMS = """
import tensorflow as tf
model = tf.Module()
model.w = tf.Variable([1.0, 2.0])
model.scale = tf.function(lambda x: x * model.w, input_signature=[tf.TensorSpec([2], name="x")])
tf.saved_model.save(model, "saved", signatures=model.scale)
text = tf.function(lambda x: x * [1.0, 2.0]).get_concrete_function(tf.TensorSpec([2], name="x")).graph
tf.io.write_graph(text, ".", "graph.pbtxt")
"""


def test_recipes_work_as_printed(ferrule, tmp_path):
    python("-c", SAVE_BOTH_FORMS, cwd=tmp_path)
    for name in ("saved", "graph.pbtxt"):
        message = ferrule("read", tmp_path / name, check=False).stderr
        python(*shlex.split(re.search("with: python (.*) [A-Z]+", message)[1]), name, cwd=tmp_path)
        (y,) = run(ferrule, tmp_path / "frozen.pb", {"x": np.float32([3, 4])}, tmp_path / "run", "--cpu")
        assert y.tolist() == [3, 8]
        (tmp_path / "frozen.pb").unlink()
