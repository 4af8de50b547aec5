"""Inputs that the general program cannot take, each beside ordinary ones and through one compiled model."""

import numpy as np
import pytest
from cli_support import given, outputs_of, refusal
from onnx_models import CPU, EMULATED, GPU, REF, failures, model, peer_outputs, random, save, write_case


def ints(*values):
    return np.array(values)


def reals(*values):
    return np.array(values, np.float32)


RANKS_DIFFER = """y = If(c) <then_branch = a () => (p) { p = Neg(x) },
    else_branch = b () => (q) { q = ReduceSum<keepdims=0>(x) }>"""
MASKS = [ints(*row).astype(bool) for row in ([1, 1, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1])]

# The graph, its inputs in turn, and how many variants they call for.
CASES = {
    "open_one_broadcasts": (
        "(float[a,n] x, float[b,n] z) => (y) { y = Add(x, z) }",
        [[random(a, n), random(b, n)] for a, b, n in [(3, 3, 2), (1, 4, 2), (1, 5, 3), (4, 1, 2), (2, 2, 2)]],
        2,
    ),
    "squeeze_without_axes": (
        "(float[a,1,b] x) => (y) { y = Squeeze(x) }",
        [[random(a, 1, b)] for a, b in [(2, 3), (1, 3), (1, 4), (1, 1)]],
        2,
    ),
    "a_size_that_can_only_be_one": (
        """(float[n] x, float[9] z) => (y) { zero = Constant<value_ints=[0]>()
        two = Constant<value_ints=[2]>()
        head = Slice(x, zero, two) y = Add(head, z) }""",
        [[random(1), random(9)]],
        0,
    ),
    "squeeze_of_at_most_one": (
        """(float[n,3] x) => (y) { zero = Constant<value_ints=[0]>() one = Constant<value_ints=[1]>()
        head = Slice(x, zero, one) y = Squeeze(head) }""",
        [[random(n, 3)] for n in (4, 0, 4)],
        2,
    ),
    "slice_past_the_end": (
        """(float[n] x, float[100] z) => (y) { zero = Constant<value_ints=[0]>() n = Shape(x)
        y = Slice(z, zero, n) }""",
        [[random(n), random(100)] for n in (5, 101, 100)],
        1,
    ),
    "axes": (
        "(float[a,b] x, int64[k] axes) => (y) { y = ReduceSum(x, axes) }",
        [[random(a, 3), axes] for a, axes in [(2, ints(0)), (5, ints(0)), (2, ints(1)), (2, ints(0, 1))]],
        5,
    ),
    "steps_with_bounds_that_stay_open": (
        "(float[n] x, int64[1] s, int64[1] e, int64[1] a, int64[1] t) => (y) { y = Slice(x, s, e, a, t) }",
        [[random(9), *map(ints, (s, e, 0, t))] for s, e, t in [(0, 9, 2), (1, 5, 2), (8, 0, -3)]],
        3,
    ),
    "target_of_open_length": (
        "(float[n] x, int64[k] shape) => (y) { y = Reshape(x, shape) }",
        [[random(6), ints(2, 3)], [random(8), ints(4, -1)], [random(8), ints(2, 2, 2)]],
        2,
    ),
    "scales": (
        '(float[1,1,h,w] x, float[4] s) => (y) { y = Resize(x, "", s) }',
        [[random(1, 1, h, 4), reals(1, 1, s, s)] for h, s in [(2, 2), (6, 2), (4, 0.5)]],
        2,
    ),
    "scales_from_sizes": (
        """(float[1,1,h,4] x) => (y) { shape = Shape(x) sizes = Cast<to=1>(shape) s = Sqrt(sizes)
        y = Resize(x, "", s) }""",
        [[random(1, 1, h, 4)] for h in (4, 9, 4)],
        2,
    ),
    "axes_in_a_body": (
        """(float[2,3] x, int64[1] axes, int64 n) => (y) { y = Loop(n, "", x) <body =
        step (int64 i, bool c, v) => (c, u) { m = ReduceMax(v, axes) u = Add(v, m) }> }""",
        [[random(2, 3), ints(axis), np.array(n)] for axis, n in [(0, 2), (0, 3), (1, 2)]],
        2,
    ),
    "no_rank": (
        "(float[] x) => (y) { y = Softmax(x) }",
        [[random(*shape)] for shape in [(3,), (2, 3), (4, 5), (7,)]],
        2,
    ),
    "branches_differ_in_rank": (
        f"(float[n] x, bool c) => (y) {{ {RANKS_DIFFER} }}",
        [[random(n), np.array(c)] for n, c in [(3, True), (3, False), (4, False), (4, True)]],
        1,
    ),
    "a_loop_that_would_change_a_rank": (
        """(float[2] x, int64 n) => (y) { y = Loop(n, "", x) <body = step (int64 i, bool c, v) => (c, u) {
        u = ReduceSum<keepdims=0>(v) }> }""",
        [[random(2), np.array(n)] for n in (2, 0)],
        1,
    ),
    "computed_one_broadcasts": (
        "(float[3] x, bool[3] keep) => (y) { kept = Compress<axis=0>(x, keep) y = Add(x, kept) }",
        [[random(3), mask] for mask in MASKS],
        1,
    ),
    "computed_one_is_squeezed": (
        "(bool[3] keep) => (y) { places = NonZero(keep) y = Squeeze(places) }",
        [[mask] for mask in MASKS],
        1,
    ),
    "a_branch_gives_a_one": (
        """(float[3] x, float[1] z, bool c) => (y) { s = If(c) <then_branch = a () => (p) { p = Neg(x) },
        else_branch = b () => (q) { q = Neg(z) }> y = Mul(x, s) }""",
        [[random(3), random(1), np.array(c)] for c in (True, False, True)],
        1,
    ),
}


def write(folder, name):
    text, inputs, _ = CASES[name]
    proto = model(f"g {text}")
    names = [value.name for value in proto.graph.input]
    return write_case(
        folder, proto, [(x, peer_outputs(proto, dict(zip(names, x, strict=True)))) for x in inputs]
    )


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("variants")
    return {name: write(root / name, name) for name in CASES}


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_all_inputs_are_taken(ferrule, folders, target):
    chosen = [folders["computed_one_broadcasts"]] if target[1] else list(folders.values())
    assert failures(ferrule, chosen, target, "--compile-once") == {}


@pytest.mark.parametrize("name", CASES)
def test_a_variant_leaves_open_what_it_can(ferrule, folders, name):
    log = ferrule("test", folders[name], "--cpu", "--compile-once", "--log-level", "debug").stderr
    assert log.count("Importing a variant") == CASES[name][2], log


@pytest.mark.parametrize("command", ["run", "perf", "verify", "tune"])
@pytest.mark.parametrize("name", ["open_one_broadcasts", "computed_one_broadcasts"])
def test_the_commands_find_their_variant(ferrule, folders, tmp_path, name, command):
    proto = model(f"g {CASES[name][0]}")
    inputs = dict(zip((value.name for value in proto.graph.input), CASES[name][1][1], strict=True))
    path, flags = save(proto, tmp_path / "model.onnx"), given(tmp_path, **inputs)
    flags += ["--default-dyn-dim", "{min:1}"]
    if command in ("run", "perf"):
        np.testing.assert_allclose(
            outputs_of(ferrule, path, *flags, command=command), peer_outputs(proto, inputs)
        )
    else:
        assert ("passed" if command == "verify" else "Speed") in ferrule(
            command, path, "--cpu", *flags
        ).stdout


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        (
            "open_one_broadcasts",
            [random(3, 2), random(4, 2)],
            '"y" (Add): cannot broadcast [3, n] and [4, n]',
        ),
        ("open_one_broadcasts", [random(1, 2), random(4, 3)], 'input "z" is f32[b, n] with'),
        ("axes", [random(2, 3), ints(2)], '"y" (ReduceSum): axis 2 is out of range'),
        ("computed_one_broadcasts", [random(3), ints(1, 1, 0).astype(bool)], "cannot broadcast [3] and [2]"),
    ],
)
def test_wrong_inputs_are_still_refused(ferrule, tmp_path, name, inputs, message):
    folder = write_case(tmp_path, model(f"g {CASES[name][0]}"), [(inputs, [])])
    assert message in failures(ferrule, [folder], CPU.values[0], "--compile-once")[folder.name]


def test_a_one_on_only_some_trips_is_refused(ferrule, tmp_path):
    proto = model(
        """g (float[3] x, bool[2,3] keep) => (y) { y = Scan(x, keep) <num_scan_inputs=1, body =
        step (float[3] v, bool[3] k) => (u) { kept = Compress<axis=0>(v, k) u = Add(v, kept) }> }"""
    )
    folder = write_case(tmp_path, proto, [([random(3), np.array(MASKS[:2])], [])])
    assert "cannot broadcast" in failures(ferrule, [folder], CPU.values[0], "--compile-once")[folder.name]


def test_the_command_says_which_input_it_needs(ferrule, folders):
    assert refusal(ferrule, "run", folders["axes"] / "model.onnx").endswith('give "axes" with --input')
