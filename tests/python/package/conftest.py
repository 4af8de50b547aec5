"""These tests import the package from the build folder, and run it in their own process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

from tests.python.conftest import BINARY, ROOT, command_environment


@pytest.fixture(autouse=True)
def own_database():
    with mock.patch.dict(os.environ, command_environment(), clear=True):
        yield


@pytest.fixture
def python():
    """Runs source text, or a file, in a new interpreter that must end well. Returns what it printed."""

    def run(script, *args, **environment):
        source = [script] if isinstance(script, Path) else ["-c", textwrap.dedent(script)]
        path = os.pathsep.join([str(BINARY.parents[1] / "python"), str(ROOT)])
        result = subprocess.run(
            [sys.executable, *source, *map(str, args)],
            env=os.environ | {"PYTHONPATH": path} | environment,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
