"""20,000 random graphs on the reference and the CPU, and fewer where each takes a compiler's run."""

import subprocess
import sys

import pytest

from tests.long.conftest import ROOT


@pytest.mark.parametrize(
    "flags",
    [
        "--count 20000",
        pytest.param("--count 200 --targets emulated --no-peer", marks=pytest.mark.emulator),
        pytest.param("--count 2000 --targets gpu --no-peer", marks=pytest.mark.gpu),
    ],
)
def test_all_agree(flags):
    assert (
        subprocess.run([sys.executable, "-m", "tests.random_graphs", *flags.split()], cwd=ROOT).returncode
        == 0
    )
