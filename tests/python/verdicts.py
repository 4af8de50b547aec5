"""The targets, and what `ferrule test` says of folders on them. Needs no onnx package."""

import pytest

# The flag and the environment of each target.
REF = pytest.param(("--ref", {}), id="ref")
CPU = pytest.param(("--cpu", {}), id="cpu")
EMULATED = pytest.param(("--gpu", {"FERRULE_GPU_EMULATE": "1"}), id="emulated", marks=pytest.mark.emulator)
GPU = pytest.param(("--gpu", {}), id="gpu", marks=pytest.mark.gpu)


def failures(ferrule, folders, target=("--ref", {}), *flags):
    """Why each failing folder fails, by its name. Every folder must get a verdict."""
    flag, env = target
    result = ferrule("test", *folders, flag, *flags, env=env, check=False)
    verdicts = [line for line in result.stdout.splitlines() if line.startswith(("PASS ", "FAIL "))]
    assert len(verdicts) == len(folders), f"exit {result.returncode} after {verdicts[-1:]}\n{result.stderr}"
    return {
        folder.name: verdict.removeprefix(f"FAIL {folder}: ")
        for folder, verdict in zip(folders, verdicts, strict=True)
        if verdict != f"PASS {folder}"
    }
