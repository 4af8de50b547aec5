"""Small models of kinds that engines get wrong. The expected outputs come from independent formulas."""

from pathlib import Path

import pytest
from onnx_models import CPU, EMULATED, GPU, REF, failures

CASES = sorted((Path(__file__).parents[1] / "onnx/cases").iterdir())


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_cases(ferrule, target):
    assert CASES
    assert failures(ferrule, CASES, target) == {}
