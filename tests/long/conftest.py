"""Model files come from $FERRULE_TEST_MODELS, or build/test-models; one that is not there is exported."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.python.conftest import ROOT, ferrule, pytest_runtest_setup

__all__ = ["ferrule", "pytest_runtest_setup"]

FOLDER = Path(os.environ.get("FERRULE_TEST_MODELS", ROOT / "build/test-models")).resolve()


@pytest.fixture(scope="session")
def model_file():
    def find(name):
        path = FOLDER / f"{name}.onnx"
        if not path.exists():
            from tests.long import exports  # Late, so that ready files need no PyTorch.

            exports.make(name, FOLDER)
        return path

    return find


@pytest.fixture
def run_model(ferrule, tmp_path):
    """Runs a model on named arrays and returns its first output."""

    def run(model, inputs, *flags):
        for name, array in inputs.items():
            np.save(tmp_path / f"{name}.npy", array)
            flags += ("--input", f"{name}={tmp_path / name}.npy")
        ferrule("run", model, *flags, "--save-outputs", tmp_path / "outputs")
        return np.load(tmp_path / "outputs/output_0.npy")

    return run
