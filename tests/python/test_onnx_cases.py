"""Small models of kinds that engines get wrong. The expected outputs come from independent formulas."""

from pathlib import Path

import pytest
from onnx_models import CPU, EMULATED, GPU, REF, failures

from tests.random_graphs import kinds
from tests.random_graphs.check import write
from tests.random_graphs.generate import variant

CASES = sorted((Path(__file__).parents[1] / "onnx/cases").iterdir())


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_cases(ferrule, target):
    assert CASES
    assert failures(ferrule, CASES, target) == {}


@pytest.mark.parametrize("target", [REF, CPU, GPU])
@pytest.mark.parametrize("kind", [case.name for case in CASES])
def test_neighbours(ferrule, tmp_path, kind, target):
    folders = [write(variant(getattr(kinds, kind), seed), tmp_path / str(seed)) for seed in range(16)]
    assert failures(ferrule, folders, target) == {}
