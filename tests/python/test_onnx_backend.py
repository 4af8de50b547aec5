"""All of ONNX's node tests, against the list of those that are expected to fail."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.python.node_suite import expected_failures, open_suite
from tests.python.verdicts import CPU, EMULATED, GPU, REF, failures

# Each process opens the GPU and its libraries, which takes about a gigabyte of its memory.
MOST_PROCESSES = 16


@pytest.fixture(scope="module")
def suite():
    return open_suite()


def assert_only_the_listed_fail(ferrule, suite, names, target):
    root, operators = suite
    flag, env = target
    count = min(len(os.sched_getaffinity(0)), MOST_PROCESSES)

    def run_shard(first):
        return failures(
            ferrule, [root / name for name in names[first::count]], (flag, env | {"OMP_NUM_THREADS": "1"})
        )

    with ThreadPoolExecutor(count) as pool:
        failed = {name: why for shard in pool.map(run_shard, range(count)) for name, why in shard.items()}
    expected = {
        name: failure.message
        for failure in expected_failures(operators)
        for name in failure.cases
        if flag.removeprefix("--") in failure.targets and name in names
    }
    assert {name: why for name, why in failed.items() if expected.get(name, "\n") not in why} == {}
    assert expected.keys() - failed.keys() == set(), "these pass now"


@pytest.mark.parametrize("target", [REF, CPU, GPU])
def test_all_cases(ferrule, suite, target):
    assert_only_the_listed_fail(ferrule, suite, list(suite[1]), target)


@pytest.mark.parametrize("target", [EMULATED])
def test_a_case_of_each_operator(ferrule, suite, target):
    firsts = {operator: name for name, operator in reversed(suite[1].items())}
    assert_only_the_listed_fail(ferrule, suite, list(firsts.values()), target)
