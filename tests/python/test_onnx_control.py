"""Control flow, sequences and computed shapes, against ONNX Runtime. One program must serve all data sets."""

import re

import numpy as np
import pytest
from onnx_models import (
    CPU,
    EMULATED,
    GPU,
    REF,
    failures,
    model,
    peer_outputs,
    random,
    refusal,
    save,
    write_case,
)

CONSTANTS = {
    "zero": 0, "one": 1, "two": 2, "minus": -1, "at0": [0], "at1": [1], "last": [-1], "yes": True,
    "zero_f": np.float32(0), "limit": np.float32(40), "w": random(4, 4),
    "nothing": np.zeros((0, 4), np.float32),
}  # fmt: skip
ROWS = [[random(n, 4)] for n in (3, 1, 0, 7)]
SOME_ROWS = [[random(n, 4)] for n in (3, 1, 7)]
COUNTED = [[random(2, 4), np.array(n)] for n in (3, 1, 6)]
RAGGED = [[[random(n, 3) for n in lengths]] for lengths in ([2, 0, 5], [1, 1, 4, 2], [3, 2])]
CHOICES = np.random.default_rng(0).integers(-2, 3, (9, 2, 2)).clip(0, 1)


def lists(first, *rows):
    return [[first, *map(np.array, row)] for row in rows]


def detections(count, seed):
    rng = np.random.default_rng(seed)
    boxes, scores = rng.random((2, count, 4), np.float32), rng.random((2, 3, count), np.float32)
    return [boxes, scores, np.array([seed]), np.float32([0.2]), np.float32([0.1 * seed])]


NMS_INPUTS = "float[2,n,4] boxes, float[2,3,n] scores, int64[1] most, float[1] iou, float[1] least"

# A graph's text, and its inputs in each data set.
CASES = {
    "branch_on_data": (
        """(float[n,4] x) => (y) { s = ReduceSum<keepdims=0>(x) c = Less(s, zero_f) z = Abs(x)
        r = If(c) <then_branch = t () => (float[?,4] p) { p = Concat<axis=0>(x, z) },
                   else_branch = f () => (float[?,4] q) { q = MatMul(z, w) }> y = Add(r, r) }""",
        [*ROWS, [-np.ones((2, 4), np.float32)], [np.ones((2, 4), np.float32)]],
    ),
    "branch_on_size": (
        """(float[n,4] x) => (y) { s = Size(x) c = Equal(s, zero)
        y = If(c) <then_branch = t () => (float[?] p) { p = ReduceSum<keepdims=0>(w, at0) },
                   else_branch = f () => (float[?] q) { q = ReduceMax<keepdims=0>(x, at1) }> }""",
        ROWS,
    ),
    "growing_state": (
        """(float[2,4] x, int64 n) => (y, means) { y, means = Loop(n, yes, nothing) <body =
        step (int64 i, bool c, float[?,4] past) => (bool go, float[?,4] all, float[4] mean) {
            go = Identity(c) p = MatMul(past, w) t = Tanh(p) all = Concat<axis=0>(x, t)
            mean = ReduceMean<keepdims=0>(all, at0) }> }""",
        [*COUNTED, [random(2, 4), np.array(0)]],
    ),
    "while": (
        """(float[n,4] x) => (y, trace) { a = Abs(x) y, trace = Loop(, yes, a) <body =
        step (int64 i, bool c, float[n,4] v) => (bool go, float[n,4] next, float[n,4] seen) {
            next = Add(v, v) m = ReduceMax<keepdims=0>(next) go = Less(m, limit) seen = Identity(v) }> }""",
        SOME_ROWS,
    ),
    "never_starts": (
        """(float[2,4] x, int64 n, bool s) => (y) { y = Loop(n, s, x) <body =
        step (int64 i, bool c, float[2,4] v) => (bool go, float[2,4] next) { go = Identity(c)
        next = Neg(v) }> }""",
        lists(random(2, 4), (3, True), (3, False), (-1, True)),
    ),
    "sum_from_one_element": (
        """(float[2,4] x, int64 n) => (y, seen) { s = Unsqueeze(zero_f, at0) row = Gather(x, one)
        y, seen = Loop(n, yes, s)
        <body = step (int64 i, bool c, float[?] v) => (bool go, float[4] u, float[4] t) {
            go = Identity(c) u = Add(v, row) f = Cast<to=1>(i) t = Mul(u, f) }> }""",
        [*COUNTED, [random(2, 4), np.array(0)]],
    ),
    "sum_from_a_scalar": (
        """(float[2,4] x, int64 n) => (y) { y = Loop(n, yes, zero_f) <body =
        step (int64 i, bool c, v) => (bool go, u) { u = Add(v, x) go = Less(i, two) }> }""",
        COUNTED,
    ),
    "nested": (
        """(float[2,4] x, int64 n) => (y) { e = Exp(x) y = Loop(n, yes, x) <body =
        outer (int64 i, bool c, float[2,4] u) => (bool go, float[2,4] v) { go = Identity(c)
            v = Loop(i, yes, u) <body = inner (int64 j, bool d, float[2,4] a) => (bool on, float[2,4] b) {
                on = Identity(d) k = Add(i, j) r = Mod(k, two) odd = Equal(r, one)
                b = If(odd) <then_branch = t () => (float[2,4] p) { p = Add(a, e) },
                             else_branch = f () => (float[2,4] q) { m = MatMul(a, w) q = Sin(m) }> }> }> }""",
        COUNTED,
    ),
    "scan": (
        """(float[n,4] x) => (total, up, across) { t = Transpose(x) s = ReduceSum<keepdims=0>(w, at0)
        total, up, across = Scan(s, x, t)
        <num_scan_inputs=2, scan_input_axes=[0,-1], scan_input_directions=[0,1],
            scan_output_axes=[0,1], scan_output_directions=[1,0], body =
        step (float[4] v, float[4] a, float[4] b) => (float[4] next, float[4] p, float[4] q) {
            p = Mul(a, b) next = Add(v, a) q = Sub(next, b) }> }""",
        SOME_ROWS,
    ),
    "edit_sequence": (
        """(seq(float[?,3]) s) => (seq(float[?,3]) edited, end, count, joined) { a = SequenceAt(s, one)
        b = Neg(a)
        longer = SequenceInsert(s, b, minus) edited = SequenceErase(longer, one)
        end = SequenceAt(edited, minus)
        count = SequenceLength(longer) joined = ConcatFromSequence<axis=0>(longer) }""",
        RAGGED,
    ),
    "map_and_join": (
        """(seq(float[?,3]) s) => (joined, stacked) { turned, sums = SequenceMap(s) <body =
        each (float[?,3] v) => (float[3,?] t, float[3] u) { t = Transpose(v)
        u = ReduceSum<keepdims=0>(v, at0) }>
        joined = ConcatFromSequence<axis=-1>(turned)
        stacked = ConcatFromSequence<axis=1, new_axis=1>(sums) }""",
        RAGGED,
    ),
    "listed_sequence": (
        """(float[2,4] x, int64 n) => (seq(float[?,4]) t, picked, joined) { s = SequenceConstruct(x, w, x)
        k = Mod(n, two) t = SequenceInsert(s, nothing, k) picked = SequenceAt(s, k) e = SequenceErase(s)
        joined = ConcatFromSequence<axis=0>(e) }""",
        COUNTED,
    ),
    "collect": (
        """(float[n,4] x) => (y) { rows = SplitToSequence<keepdims=0>(x) count = SequenceLength(rows)
        none = SequenceEmpty() all = Loop(count, yes, none) <body =
        step (int64 i, bool c, seq(float[?]) s) => (bool go, seq(float[?]) t) { go = Identity(c)
            row = SequenceAt(rows, i) kept = Less(row, zero_f) part = Compress(row, kept)
            t = SequenceInsert(s, part) }>
        y = ConcatFromSequence<axis=0>(all) }""",
        SOME_ROWS,
    ),
    "split_by_chunk": (
        "(float[2,n] x, int64 k) => (seq(float[2,?]) s) { s = SplitToSequence<axis=1>(x, k) }",
        [[random(2, n), np.array(k)] for n, k in [(7, 3), (6, 2), (2, 5)]],
    ),
    "split_by_list": (
        "(float[2,6] x, int64[k] sizes) => (seq(float[2,?]) s) { s = SplitToSequence<axis=1>(x, sizes) }",
        lists(random(2, 6), [[1, 5]], [[2, 1, 3]], [[6]]),
    ),
    "optional": (
        """(optional(float[?,4]) o) => (y) { has = OptionalHasElement(o)
        y = If(has) <then_branch = t () => (float[?,4] p) { p = OptionalGetElement(o) },
                     else_branch = f () => (float[?,4] q) { q = Identity(w) }> }""",
        [[random(3, 4)], [None], [random(1, 4)]],
    ),
    "non_zero": (
        "(float[n,4] x) => (y, z) { r = Relu(x) y = NonZero(r) t = Transpose(y) z = GatherND(x, t) }",
        [*SOME_ROWS, [-np.ones((2, 4), np.float32)], [random(1500, 4)]],
    ),
    "unique": (
        "(int64[n,2,2] x) => (y, first, inverse, counts) { y, first, inverse, counts = Unique(x) }",
        [[CHOICES], [CHOICES[:1]], [(random(30, 2, 2) * 3).astype(np.int64)]],
    ),
    "unique_slices": (
        """(int64[n,2,2] x) => (a, b, c, d, e, f, g, h) { a, b, c, d = Unique<axis=0>(x) t = Transpose(x)
        e, f, g, h = Unique<axis=-1, sorted=0>(t) }""",
        [[CHOICES], [CHOICES[:1]], [CHOICES[::-1]]],
    ),
    "suppression": (
        f"""({NMS_INPUTS}) => (y, z) {{ y = NonMaxSuppression(boxes, scores, most, iou, least)
        z = NonMaxSuppression<center_point_box=1>(boxes, scores, most, iou) }}""",
        [detections(40, 3), detections(1, 1), detections(300, 9), detections(5, 10), detections(5, 0)],
    ),
    "reshape": (
        "(float[2,3,4] x, int64[3] s) => (y) { r = Reshape(x, s) y = ReduceMax(r, at1) }",
        lists(random(2, 3, 4), [[4, 2, 3]], [[0, -1, 2]], [[-1, 0, 1]]),
    ),
    "slice": (
        """(float[5,6] x, int64[1] a, int64[1] b) => (y, z) { y = Slice(x, a, b, at1)
        z = Slice(x, b, a, at0, last) }""",
        lists(random(5, 6), ([1], [4]), ([-2], [2**63 - 1]), ([-(2**63)], [-1]), ([4], [2]), ([9], [-9])),
    ),
    "range": (
        """(float[3] v) => (y, z) { a, b, c = Split<num_outputs=3>(v) p = Squeeze(a) q = Squeeze(b)
        r = Squeeze(c)
        y = Range(p, q, r) i = Cast<to=7>(p) j = Cast<to=7>(q) k = Cast<to=7>(r) z = Range(i, j, k) }""",
        [[np.float32(v)] for v in ([0.5, 7.2, 1.5], [9, -3, -2.5], [4, 1, 1])],
    ),
    "expand": (
        "(float[3,1] x, int64[3] s) => (y, z) { y = Expand(x, s) z = ConstantOfShape(s) }",
        lists(random(3, 1), [[2, 1, 4]], [[1, 3, 1]], [[0, 3, 2]]),
    ),
    "top_k_tile_and_pad": (
        """(float[3,5] x, int64[1] k) => (y, i, z) { y, i = TopK(x, k) r = Concat<axis=0>(k, at1)
        t = Tile(y, r)
        n = Neg(at1) p = Concat<axis=0>(k, at0, n, k) z = Pad(t, p) }""",
        lists(random(3, 5), [[2]], [[5]], [[1]]),
    ),
}
# Each kernel takes the emulator a second to compile.
EMULATED_CASES = {"growing_state", "nested", "edit_sequence", "unique", "suppression", "reshape"}


def case_model(text, opset=18):
    words = set(text.replace(",", " ").replace("(", " ").replace(")", " ").split())
    return model(f"g {text}", opset, **{name: value for name, value in CONSTANTS.items() if name in words})


def write_beside_peer(folder, proto, inputs):
    names = [value.name for value in proto.graph.input]
    data_sets = [(values, peer_outputs(proto, dict(zip(names, values, strict=True)))) for values in inputs]
    return write_case(folder, proto, data_sets)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("control")
    return [
        write_beside_peer(root / name, case_model(text), inputs) for name, (text, inputs) in CASES.items()
    ]


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_one_program(ferrule, folders, target):
    if target[1]:
        folders = [folder for folder in folders if folder.name in EMULATED_CASES]
    assert failures(ferrule, folders, target, "--compile-once") == {}


@pytest.mark.parametrize("target", [REF, CPU])
def test_a_program_for_each_data_set(ferrule, folders, target):
    assert failures(ferrule, folders, target) == {}


def test_batched_scan_with_lengths(ferrule, tmp_path):
    proto = case_model(
        """(int64[b] lengths, float[b,2] s, float[b,n,2] x) => (y, z) {
        y, z = Scan(lengths, s, x) <num_scan_inputs=1, directions=[1], body =
        step (float[2] v, float[2] a) => (float[2] next, float[2] out) { next = Add(v, a)
        out = Neg(next) }> }""",
        opset=8,
    )
    inputs = [
        [np.array(lengths), random(len(lengths), 2), random(len(lengths), 4, 2)]
        for lengths in ([4, 1, 2], [3])
    ]
    assert (
        failures(ferrule, [write_beside_peer(tmp_path, proto, inputs)], CPU.values[0], "--compile-once") == {}
    )


def test_explain_shows_what_the_host_does(ferrule, folders):
    def explain(name):
        [folder] = [folder for folder in folders if folder.name == name]
        return ferrule("explain", folder / "model.onnx", "--cpu").stdout

    assert explain("non_zero").count("the host reads [n1]") == 1
    assert "the host reads a condition before each iteration" in explain("while")
    assert "the host reads" not in explain("scan")
    nested = explain("nested")
    assert "      body:\n" in nested and "the host branches on" in nested


def test_a_body_shares_a_folded_weight(ferrule, tmp_path):
    proto = model(
        """g (float[2,256] x) => (y) { first = Gemm<transB=1>(x, w) y = Loop(three, yes, first) <body =
        step (i, c, v) => (c, u) { u = Gemm<transB=1>(v, w) }> }""",
        w=random(256, 256),
        three=3,
        yes=True,
    )
    log = ferrule("compile", save(proto, tmp_path / "model.onnx"), "--cpu").stderr
    assert int(re.search(r"(\d+) bytes of weights", log)[1]) < 1.1 * 4 * 256 * 256


def test_bind_at_times_other_sizes(ferrule, folders):
    flags = ("perf", folders[0] / "model.onnx", "--cpu", "-n", 1, "--bind-at", "@n", 0, 9)
    assert re.findall(r"Bind at n = (\d+)", ferrule(*flags, "--dim-param", "@n", "{min:0}").stdout) == [
        "0",
        "9",
    ]
    assert 'no dimension named "n" is open' in ferrule(*flags, check=False).stderr


def test_verify_and_perf_take_control_flow(ferrule, folders):
    for folder in folders:
        if folder.name in ("while", "non_zero", "branch_on_data"):
            ferrule("verify", folder / "model.onnx", "--cpu", "--batch", 5, "--per-instruction")
            assert "[host]" in ferrule("perf", folder / "model.onnx", "--cpu", "--batch", 5, "-n", 2).stdout


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        (
            "reshape",
            [random(2, 3, 4), np.array([5, 1, 1])],
            "cannot reshape [2, 3, 4] (24 elements) to [5, 1, 1]",
        ),
        ("reshape", [random(2, 3, 4), np.array([-2, 3, 4])], "a computed size is -2"),
        ("expand", [random(3, 1), np.array([1, 2, 1])], "cannot broadcast [3, 1]"),
        ("edit_sequence", [[random(2, 3)]], "index 1 is out of range for an axis of size 1"),
        ("split_by_list", [random(2, 6), np.array([1, 2])], "must be equal"),
    ],
)
def test_bad_values_are_named(ferrule, tmp_path, name, inputs, message):
    proto = case_model(CASES[name][0])
    folder = write_case(tmp_path, proto, [(inputs, [])])
    assert message in failures(ferrule, [folder], CPU.values[0], "--compile-once")[folder.name]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x) y = Relu(s)", "is a sequence or an optional, but must be a tensor"),
        ("y = SequenceLength(x)", "must be a sequence"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, two)", "position 2 is outside a sequence of 1"),
        ("o = Optional<type=float[4]>() y = OptionalGetElement(o)", "the optional is empty"),
        ("y = Loop(, yes, x) <body = b (i, c, v) => (c, v) { }>", "its condition never ends it"),
        ("y = Loop(two, yes, x) <body = b (i, v) => (v, v) { }>", "has 2 inputs but must have 3"),
        (
            "y = Loop(two, yes, x) <body = b (i, c, v) => (c, u) { u = Unsqueeze(v, at0) }>",
            "its rank must not change",
        ),
    ],
)
def test_refusals(ferrule, tmp_path, nodes, message):
    path = save(case_model(f"(float[4] x) => (y) {{ {nodes} }}"), tmp_path / "model.onnx")
    assert message in refusal(ferrule, path)


@pytest.mark.emulator
def test_no_kernel_is_compiled_after_the_first_length(ferrule, tmp_path):
    proto = model(
        """g (int64[1,n] ids) => (y) { s = Shape<start=1>(ids) places = Slice(positions, at0, s)
        words = Gather(table, ids) e = Add(words, places) x = LayerNormalization(e, scale)
        p = MatMul(x, w) split = Reshape(p, heads) q = Transpose<perm=[0,2,1,3]>(split)
        k = Transpose<perm=[0,2,3,1]>(split) scores = MatMul(q, k) weights = Softmax(scores)
        a = MatMul(weights, q)
        t = Transpose<perm=[0,2,1,3]>(a) joined = Reshape(t, rows) sum = Add(joined, x) y = Gelu(sum) }""",
        opset=20,
        **{
            "table": random(20, 32),
            "positions": random(64, 32),
            "scale": random(32),
            "w": random(32, 32) / 8,
        },
        **{"at0": [0], "heads": [1, -1, 2, 16], "rows": [1, -1, 32]},
    )
    lengths = [[np.arange(n)[None] % 20] for n in [7, *range(1, 51)]]

    def kernels(name, inputs):
        folder = write_beside_peer(tmp_path / name, proto, inputs)
        env = {"FERRULE_GPU_EMULATE": "1", "FERRULE_GPU_DUMP_SRC": "1"}
        return ferrule("test", folder, "--gpu", "--compile-once", env=env).stderr

    first = kernels("first", lengths[:1])
    assert "Index = i32" in first and "Index = i64" not in first
    assert kernels("all", lengths) == first
