"""Writes docs/operators.md from the importers, ONNX's schemas and the results of ONNX's node tests.

Usage: python -m tests.python.operator_page
"""

import collections
import textwrap

import onnx

from tests.python.conftest import ROOT, run_ferrule
from tests.python.node_suite import expected_failures, open_suite

PAGE = ROOT / "docs/operators.md"
FIRST_OPSET = 7


def paragraph(text):
    return textwrap.fill(text, 120, break_on_hyphens=False)


def listed(names):
    return paragraph(", ".join(f"`{name}`" for name in sorted(names)) + ".")


def table(heads, rows):
    return "\n".join(
        ["| " + " | ".join(heads) + " |", "|---" * len(heads) + "|"]
        + ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    )


def standard_versions():
    """The opsets in which each operator changed, from the version in force at FIRST_OPSET on."""
    versions = collections.defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        name = ".".join(filter(None, [schema.domain, schema.name]))
        if schema.since_version <= FIRST_OPSET:
            versions[name].clear()
        versions[name].append(schema.since_version)
    return versions


def render():
    supported, versions = set(run_ferrule("onnx", "--list").stdout.split()), standard_versions()
    _, operators = open_suite()
    failures = list(expected_failures(operators))
    failing = {
        target: {name for f in failures if target in f.targets for name in f.cases}
        for target in ("ref", "cpu")
    }
    by_reason = collections.defaultdict(list)
    for failure in failures:
        by_reason[failure.reason].append(failure)

    def failure_row(reason, group):
        targets = sorted({target for failure in group for target in failure.targets})
        return (
            len({name for f in group for name in f.cases}),
            "all" if len(targets) == 3 else ", ".join(targets),
            reason,
        )

    def operator_row(operator):
        cases = {name for name in operators if operators[name] == operator}
        passed = f"{len(cases - failing['cpu'])} of {len(cases)}" if cases else "none of its own"
        return f"`{operator}`", ", ".join(map(str, versions[operator])), passed

    total = len(operators)
    passed = {target: total - len(names) for target, names in failing.items()}
    sections = [
        "# ONNX operators",
        "`python -m tests.python.operator_page` writes this page. "
        "[ONNX models](onnx.md) gives the operators' limits.",
        "## ONNX's node tests",
        paragraph(
            f"Of the {total:,} node tests of onnx {onnx.__version__}, {passed['cpu']:,} "
            f"({passed['cpu'] / total:.1%}) pass on the CPU and {passed['ref']:,} on the reference target. "
            "`tests/python/test_onnx_backend.py` runs each at its own tolerance, "
            "and `tests/onnx/expected_failures.txt` names those that fail:"
        ),
        table(["Cases", "Targets", "Why"], [failure_row(*item) for item in by_reason.items()]),
        "## Standard operators",
        paragraph(
            "The opsets are those in which the operator changed. "
            "Its cases include those that spell out its function body."
        ),
        table(
            ["Operator", "Opsets", "Cases that pass on the CPU"],
            map(operator_row, sorted(supported & versions.keys())),
        ),
        "## Refused by name",
        listed(versions.keys() - supported),
        "## Outside the standard",
        "[Element types and quantised models](types.md) says more of these.",
        listed(supported - versions.keys()),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
