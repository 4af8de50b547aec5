"""The project's own checks: the layer rule, clang-tidy's cache key, and the benchmark's data and metric."""

import math

import numpy as np
import pytest

from bench import accuracy, data, rows
from scripts import check_layers, tidy


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_layers_include_only_from_earlier_ones(tmp_path):
    files = {
        "CMakeLists.txt": "ferrule_layer(low)\nadd_subdirectory(target/high)\n",
        "low/a.hpp": "#include <vector>\n",
        "low/b.cpp": '#include "low/a.hpp"\n#include "target/high/c.hpp"\n',
        "low/relative.cpp": '#include "../target/high/c.hpp"\n',
        "target/high/c.hpp": '#include "low/a.hpp"\n',
        "stray/d.cpp": "",
    }
    write_tree(tmp_path / "src", files)
    blamed = [line.split(":")[0] for line in check_layers.violations(tmp_path / "src")]
    assert blamed == ["src/low/b.cpp", "src/low/relative.cpp", "src/stray/d.cpp"]


def test_tidy_key_follows_headers_flags_and_version(tmp_path):
    write_tree(tmp_path, {"a.cpp": '#include "b.hpp"', "src/b.hpp": '#include "c.hpp"', "src/c.hpp": ""})
    unit = tidy.Unit(tmp_path / "a.cpp", [f"-I{tmp_path}/src"])
    key = unit.key("22")
    assert unit.key("22") == key
    assert unit.key("23") != key
    assert tidy.Unit(unit.source, [*unit.arguments, "-DX"]).key("22") != key
    write_tree(tmp_path, {"src/c.hpp": "int x;"})
    assert unit.key("22") != key


def test_error_is_rms_over_the_largest_magnitude():
    assert accuracy.rms_error(np.array([1.0, -4.0]), np.array([1.0, -2.0])) == pytest.approx(math.sqrt(2) / 4)
    assert accuracy.rms_error(np.zeros(3), np.zeros(3)) == 0
    assert accuracy.rms_error(np.array([np.nan, 1]), np.ones(2)) == math.inf


def test_a_bound_that_accepts_another_answer_proves_nothing():
    output = np.ones(4)
    assert accuracy.judge(output, output, 2 * output, 0.01)["accurate"]
    assert not accuracy.judge(output, output, 1.001 * output, 0.01)["accurate"]
    assert not accuracy.judge(output, 1.1 * output, 2 * output, 0.01)["accurate"]


def test_weights_are_normal_and_keyed_by_name():
    weights = data.normal("fc.weight", 100_001, 0.5)
    assert (weights.mean(), weights.std()) == pytest.approx((0, 0.5), abs=0.01)
    assert np.array_equal(weights, data.normal("fc.weight", 100_001, 0.5))
    assert abs(np.corrcoef(weights, data.normal("fc.bias", 100_001))[0, 1]) < 0.02


@pytest.mark.parametrize("network", [rows.RESNET50, rows.BERT_BASE_128, rows.DISTILGPT2])
def test_the_first_input_is_the_same_at_every_batch(network):
    alone, among_others = data.inputs_for(network, 1), data.inputs_for(network, 3)
    assert all(np.array_equal(alone[name][0], among_others[name][0]) for name in alone)
