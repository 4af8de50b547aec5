"""ONNX's node tests as folders, and the list of those that fail. Only writing the folders needs onnx.

Usage: python -m tests.python.node_suite FOLDER
"""

import fnmatch
import json
import os
import re
import shutil
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from tests.python.conftest import ROOT

EXPECTED_FAILURES = ROOT / "tests/onnx/expected_failures.txt"


def generate_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):  # The cases overflow and divide by zero on purpose.
        return collect_testcases()


def tolerance(case):
    """The case's own, and the two units in the last place that ONNX's runner allows for bfloat16."""
    from onnx import TensorProto

    types = {output.type.tensor_type.elem_type for output in case.model.graph.output}
    return {"rtol": max(case.rtol, 2**-6) if TensorProto.BFLOAT16 in types else case.rtol, "atol": case.atol}


def write_suite(folder):
    """A folder for each case, and last an index of the operator that each one is about."""
    from tests.python.onnx_models import write_case

    operators = {}
    for case in generate_cases():
        shutil.rmtree(folder / case.name, ignore_errors=True)
        write_case(folder / case.name, case.model, case.data_sets, **tolerance(case))
        node = case.model.graph.node[-1]
        # An expanded case spells out the function body of the case before it.
        original = re.sub(r"_expanded(_ver\d+)?$", "", case.name)
        operators[case.name] = operators.get(original, ".".join(filter(None, [node.domain, node.op_type])))
    (folder / "index.json").write_text(json.dumps(operators, indent=0))


def open_suite():
    """The folder, and each case's operator by its name."""
    if "FERRULE_TEST_NODE_CASES" in os.environ:
        folder = Path(os.environ["FERRULE_TEST_NODE_CASES"]).resolve()
    else:
        import onnx

        folder = ROOT / f"build/node-cases-{onnx.__version__}"
        if not (folder / "index.json").exists():
            write_suite(folder)
    return folder, json.loads((folder / "index.json").read_text())


@dataclass
class ExpectedFailure:
    targets: list[str]
    cases: list[str]
    message: str
    reason: str


def expected_failures(names):
    """Each paragraph of the list is a comment that gives the reason, and then its lines."""
    for paragraph in EXPECTED_FAILURES.read_text().split("\n\n"):
        lines = paragraph.splitlines()
        reason = " ".join(line.removeprefix("# ") for line in lines if line.startswith("#"))
        for line in lines:
            if not line.startswith("#"):
                targets, pattern, message = line.split(maxsplit=2)
                cases = fnmatch.filter(names, pattern)
                assert reason, f"{pattern} has no reason"
                assert cases, f"no case is named {pattern}"
                yield ExpectedFailure(
                    targets.replace("all", "ref,cpu,gpu").split(","), cases, message, reason
                )


if __name__ == "__main__":
    write_suite(Path(sys.argv[1]))
