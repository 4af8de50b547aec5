"""The flags that choose a build, a target and models, and what they come to."""

import argparse
import dataclasses
import math
import os
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ferrule_bench.cases import Case, Store
from ferrule_bench.command import Ferrule
from ferrule_bench.errors import UsageError
from ferrule_bench.machine import Machine
from ferrule_bench.own_models import Choices, own_case
from ferrule_bench.zoo import GROUPS, ROWS, Row, rows_called


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text} is not a whole number of {least} or more")
        return int(text)

    return whole_number


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def absolute(text: str) -> Path:
    return Path(text).expanduser().absolute()


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=VALUE")
    return name, value


def dimension(text: str) -> tuple[str, int]:
    name, size = assignment(text)
    return name, at_least(1)(size)


def input_file(text: str) -> tuple[str, Path]:
    name, path = assignment(text)
    try:
        np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path} cannot be read as a .npy file: {error}") from error
    return name, absolute(path)


def command_of_build(text: str) -> Path:
    """The command itself, its build folder or the checkout around that."""
    for path in (absolute(text) / inside for inside in ("", "bin/ferrule", "build/bin/ferrule")):
        if path.is_file() and os.access(path, os.X_OK):
            return path
    raise argparse.ArgumentTypeError(f"{text} is not the ferrule command, nor a folder in which it was built")


def add_store_flags(parser: argparse.ArgumentParser) -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ferrule-bench")
    add = parser.add_argument
    add(
        "--prepared",
        type=absolute,
        default=cache / "prepared",
        metavar="FOLDER",
        help="for graphs without weights",
    )
    add(
        "--work",
        type=absolute,
        default=cache / "work",
        metavar="FOLDER",
        help="for whole models: 27 GB for all",
    )


def add_build_flags(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    add = parser.add_argument
    add(
        "--ferrule",
        type=command_of_build,
        default=default,
        metavar="BUILD",
        help="the command or its build folder",
    )
    targets = parser.add_mutually_exclusive_group()
    targets.add_argument(
        "--gpu", dest="target", action="store_const", const="gpu", help="the default if there is one"
    )
    targets.add_argument("--cpu", dest="target", action="store_const", const="cpu")
    add(
        "--threads",
        type=at_least(1),
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="default: all cores",
    )
    add("--timeout", type=positive_number, default=300, metavar="S", help="for one call of ferrule (300)")


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch", type=at_least(1), metavar="N", help="in place of each row's own")
    add = parser.add_argument_group("for your own model files").add_argument
    add("--fp16", action="store_true", help="compute in fp16")
    add(
        "--dim",
        type=dimension,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="an open dimension's size",
    )
    add("--input", type=input_file, action="append", default=[], metavar="NAME=FILE", help="a .npy file")
    add("--tolerance", type=positive_number, metavar="ERROR", help="in place of the usual bound")


def build_of(options: argparse.Namespace, machine: Machine) -> Ferrule:
    places = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    binary = options.ferrule or shutil.which("ferrule", path=places)
    if not binary:
        raise UsageError("the ferrule command is not installed; name a build with --ferrule")
    target = (f"--{options.target}",) if options.target else ()
    return Ferrule(Path(binary), machine, options.timeout, (*target, "--threads", str(options.threads)))


def at_batch(row: Row, batch: int | None) -> Row:
    if batch not in (None, row.batch) and not row.network.has_open_batch:
        raise UsageError(f"--batch: {row.name} runs only at batch {row.batch}")
    return dataclasses.replace(row, batch=batch or row.batch)


def cases_called(names: list[str], options: argparse.Namespace, ferrule: Ferrule) -> list[Case]:
    store = Store(options.prepared, options.work)
    choices = Choices(options.batch or 1, options.fp16, dict(options.dim), dict(options.input))
    cases = []
    for name in names:
        if name not in ROWS and name not in GROUPS and Path(name).exists():
            cases.append(own_case(name, ferrule, choices))
        else:
            cases += [store.case(at_batch(row, options.batch)) for row in rows_called(name)]
    has_own_flags = options.fp16 or options.dim or options.input or options.tolerance
    if has_own_flags and cases and all(case.network for case in cases):
        raise UsageError("--fp16, --dim, --input and --tolerance are for your own model files, not for rows")
    return cases
