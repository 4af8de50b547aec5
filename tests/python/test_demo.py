"""The shipped digit classifier, and the script behind `make demo`."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
MODEL, SAMPLES = ROOT / "examples/digits/digits.onnx", ROOT / "examples/digits/samples.npy"


@pytest.mark.parametrize(
    "flags", ["--ref", "--cpu", "--cpu --fp16", pytest.param("--gpu", marks=pytest.mark.gpu)]
)
def test_held_out_digits_are_read_rightly(ferrule, tmp_path, flags):
    ferrule("run", MODEL, *flags.split(), "--input", f"image={SAMPLES}", "--save-outputs", tmp_path)
    assert np.load(tmp_path / "output_0.npy").tolist() == list(range(10))
    np.testing.assert_allclose(np.load(tmp_path / "output_1.npy").sum(1), 1, atol=2e-3)


@pytest.mark.parametrize("name", [None, "my modèle's $HOME; (1).onnx"])
def test_make_demo(tmp_path, name):
    model = [f"MODEL={shutil.copy(MODEL, tmp_path / name)}"] if name else []
    command = ["make", "--assume-old=build", "demo", *model]
    environment = os.environ | {"FERRULE_CACHE_DIR": str(tmp_path / "cache")}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Median time" in result.stdout
    assert ("digits.onnx" in result.stdout) == (name is None)
