"""All of ONNX's node cases through `ferrule.backend`. Only those that fail for the command may fail."""

from tests.python.node_suite import expected_failures, open_suite
from tests.python.package.conftest import own_database
from tests.python.package.test_onnx_adapter import run_node_cases

__all__ = ["own_database"]


def test_all_node_cases():
    count, failed = run_node_cases("_cpu$")
    known = {f"{case}_cpu" for failure in expected_failures(list(open_suite()[1])) for case in failure.cases}
    known.add("test_loop16_seq_none_cpu")  # The runner cannot compare a sequence that holds a scalar.
    print(f"{count - len(failed)} of {count} pass")
    assert not {name: text[-300:] for name, text in failed.items() if name not in known}
    assert count > 1500
