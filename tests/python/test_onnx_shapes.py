"""Open dimensions: shape arithmetic vanishes, and one symbolic graph is right at every size."""

import numpy as np
import pytest
from onnx_models import model, peer_outputs, random, run, save

OPEN = ("--default-dyn-dim", "{min:1,max:100}")
CONSTANTS = {
    "zero": 0, "one": 1, "two": 2, "three": 3, "minus": -1,
    "at0": [0], "at1": [1], "at2": [2], "at3": [3], "last": [-1], "end": [2**63 - 1], "begin": [-(2**63)],
    "half": np.float32(0.5), "two_f": np.float32(2), "table": random(70, 4),
}  # fmt: skip

# Each reads x[b, n, 4], its shape s and its length n. Only sizes reach y, so no dim_value may remain.
VANISHING = {
    "heads": "a = Slice(s, at0, at2) t = Concat<axis=0>(a, at2, last) y = Reshape(x, t)",
    "flatten": "a = Slice(s, at0, at2) p = ReduceProd(a) t = Concat<axis=0>(p, last) y = Reshape(x, t)",
    "size": "c = Size(x) h = Div(c, two) u = Unsqueeze(h, at0) t = Concat<axis=0>(at2, u) y = Reshape(x, t)",
    "expand": """u = Unsqueeze(n, at0) t = Concat<axis=0>(u, last, last, last) r = Shape(t)
        ones = ConstantOfShape<value = int64[1] {1}>(r) m = Mul(ones, minus) e = Equal(t, m)
        w = Where(e, ones, t) y = Expand(x, w)""",
    "casts": "a = Cast<to=6>(s) r = Slice(a, last, begin, at0, last) t = Cast<to=7>(r) y = Reshape(x, t)",
    "range": "r = Range(zero, n, one) y = Gather<axis=1>(x, r)",
    "table": "u = Unsqueeze(n, at0) rows = Slice(table, at0, u) y = Add(x, rows)",
    "table_end": "u = Unsqueeze(n, at0) m = Neg(u) rows = Slice(table, m, end) y = Add(x, rows)",
    "short_table": "u = Unsqueeze(n, at0) y = Slice(x, at0, u, at2)",
    "clamped": "y = Slice(x, at2, at3, at1)",
    "backward": "m = Neg(at2) y = Slice(x, end, begin, at1, m)",
    "minimum": "m = Min(n, three) u = Unsqueeze(m, at0) y = Slice(x, at0, u, at1)",
    "undecided": "e = Equal(n, one) m = Where(e, three, n) u = Unsqueeze(m, at0) y = ConstantOfShape(u)",
    "truncation": """d = Sub(n, three) q = Div(d, two) m = Add(q, two) u = Unsqueeze(m, at0)
        y = ConstantOfShape(u)""",
    "float_quotient": """f = Cast<to=1>(s) q = Div(f, two_f) c = Ceil(q) t = Cast<to=7>(c)
        y = ConstantOfShape(t)""",
    "float_product": "f = Cast<to=1>(s) q = Mul(half, f) t = Cast<to=7>(q) y = ConstantOfShape(t)",
    "pad_to_multiple": """r = Mod(n, three) p = Sub(three, r) u = Unsqueeze(p, at0) t = Concat<axis=0>(at0, u)
        y = Pad(x, t, , at1)""",
    "split": "d = Concat<axis=1>(x, x) other, y = Split<axis=1, num_outputs=2>(d)",
    "tile": "y = Tile(x, s)",
    "static_scale": "w = Gather(s, two) f = Cast<to=1>(w) r = Sqrt(f) y = Div(x, r)",
    "branch": """w = Gather(s, two) e = Equal(w, one)
        y = If(e) <then_branch = t () => (p) { p = Abs(x) }, else_branch = f () => (q) { q = Neg(x) }>""",
}
# Here arithmetic on elements reads a size.
COMPUTED = {
    "mean": "f = Cast<to=1>(n) y = Div(x, f)",
    "shape_as_output": "y = Mul(s, s)",
    "offset_range": "e = Add(n, n) y = Range(e, n, minus)",
    "edge": 't = Concat<axis=0>(at2, at3) y = Pad<mode="edge">(x, t, , at1)',
}


def sequence_model(nodes):
    return model(f"g (float[b,n_,4] x) => (y) {{ s = Shape(x) n = Gather(s, one) {nodes} }}", **CONSTANTS)


def assert_matches_peer(ferrule, path, proto, x):
    [expected], [actual] = peer_outputs(proto, {"x": x}), run(ferrule, path, {"x": x}, *OPEN)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", [*VANISHING, *COMPUTED])
def test_shape_arithmetic(ferrule, tmp_path, name):
    proto = sequence_model((VANISHING | COMPUTED)[name])
    path = save(proto, tmp_path / "model.onnx")
    listing = ferrule("read", path, *OPEN).stdout
    assert "f32[b, n_, 4]" in listing
    assert ("dim_value" in listing) == (name in COMPUTED)
    for batch, length in [(1, 1), (3, 2), (2, 7)]:
        assert_matches_peer(ferrule, path, proto, random(batch, length, 4))


@pytest.mark.parametrize(
    "node",
    [
        "Conv<strides=[2,3], pads=[1,0,1,2]>(x, w)",
        'Conv<strides=[2,3], auto_pad="SAME_LOWER">(x, w)',
        "ConvTranspose<strides=[2,3], output_padding=[1,0]>(x, w)",
        "MaxPool<kernel_shape=[3,2], strides=[2,3], pads=[1,1,1,1], ceil_mode=1>(x)",
        "AveragePool<kernel_shape=[3,2], strides=[2,3], pads=[1,1,1,1], ceil_mode=1>(x)",
        "AveragePool<kernel_shape=[3,2], strides=[2,3], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x)",
        'Resize<mode="linear">(x, , scales)',
        'Resize<mode="nearest">(x, , scales)',
        'Pad<mode="reflect">(x, pads)',
    ],
)
def test_open_image_size(ferrule, tmp_path, node):
    constants = {
        "w": random(2, 2, 3, 3),
        "scales": np.float32([1, 1, 2, 1.5]),
        "pads": [0, 0, 2, 1, 0, 0, 0, 3],
    }
    proto = model(f"g (float[b,2,h,w_] x) => (y) {{ y = {node} }}", **constants)
    path = save(proto, tmp_path / "model.onnx")
    for height, width in [(4, 5), (5, 6), (7, 4)]:
        assert_matches_peer(ferrule, path, proto, random(2, 2, height, width))


@pytest.mark.parametrize(
    "nodes",
    [
        VANISHING["branch"].replace("(s, two)", "(s, one)").replace("Abs(x)", "Squeeze(x, at1)"),
        "y = Squeeze(x)",
    ],
    ids=["if", "squeeze"],
)
def test_a_size_of_one_may_change_a_rank(ferrule, tmp_path, nodes):
    proto = sequence_model(nodes)
    path = save(proto, tmp_path / "model.onnx")
    for length in (2, 1):
        assert_matches_peer(ferrule, path, proto, random(2, length, 4))


def test_a_length_past_a_table_is_refused(ferrule, tmp_path):
    proto = sequence_model(VANISHING["table"])
    path = save(proto, tmp_path / "model.onnx")
    assert_matches_peer(ferrule, path, proto, random(2, 70, 4))
    np.save(tmp_path / "x.npy", random(2, 71, 4))
    result = ferrule("run", path, "--ref", "--input", f"x={tmp_path / 'x.npy'}", *OPEN, check=False)
    assert result.returncode == 2
    assert "with n_ = 71" in result.stderr and "cannot broadcast [b, 71, 4] and [70, 4]" in result.stderr


@pytest.mark.parametrize("placeholder", [None, "?", -1])
def test_unnamed_dimensions_are_independent(ferrule, tmp_path, placeholder):
    proto = model("g (float[?,?] x) => (y) { y = Transpose(x) }")
    for dim in proto.graph.input[0].type.tensor_type.shape.dim:
        if placeholder:
            setattr(dim, "dim_param" if placeholder == "?" else "dim_value", placeholder)
    [y] = run(ferrule, save(proto, tmp_path / "model.onnx"), {"x": random(2, 3)}, *OPEN)
    np.testing.assert_array_equal(y, random(2, 3).T)
