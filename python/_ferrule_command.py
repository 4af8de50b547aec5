"""The `ferrule` command of an installed wheel. It is outside the package so as not to import NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("ferrule") / "bin/ferrule", sys.argv)
