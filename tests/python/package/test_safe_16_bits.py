"""With samples, fp16 and bf16 keep wide what they must, and no more."""

import numpy as np
import pytest

import ferrule
from tests.python.onnx_models import model, random

W = random(16, 16) / 4
X = random(8, 16)


def error_of(proto, inputs, **options):
    (expected,) = ferrule.compile(proto, target="ref").run(inputs)
    program = ferrule.compile(proto, target="cpu", **options)
    return np.linalg.norm(program.run(inputs)[0] - expected) / np.linalg.norm(expected), program.wide_nodes


def graph(body, **constants):
    constants = {name: np.float32(value) for name, value in constants.items()}
    return model(f"g (float[n, 16] x) => (float[n, 16] y) {{ {body} }}", w=W, **constants)


# As in T5: a layer adds huge values to a stream, which only norms read.
STREAM = graph(
    """a = MatMul(x, w)  b = Relu(a)  huge = MatMul(b, strong)  stream = Add(x, huge)
    last = Constant<value_ints = [-1]>()  square = Mul(stream, stream)  mean = ReduceMean(square, last)
    shifted = Add(mean, epsilon)  root = Sqrt(shifted)  norm = Div(stream, root)  y = MatMul(norm, w)""",
    strong=W.T * 20_000,
    epsilon=1e-6,
)


def test_an_overflow_keeps_its_writers_and_readers_wide():
    inputs = {"x": 5 * X}
    assert not error_of(STREAM, inputs, precision="fp16")[0] < 0.1
    error, wide = error_of(STREAM, inputs, precision="fp16", calibration=[{"x": X[:1] / 100}, inputs])
    assert error < 0.003 and wide == ("huge", "norm", "stream")


def test_what_is_never_stored_or_fits_the_type_stays_narrow():
    # The squares overflow, but only inside the norm.
    assert error_of(STREAM, {"x": X}, precision="fp16", calibration=[{"x": X / 50}])[1] == ()
    assert error_of(STREAM, {"x": X}, precision="bf16", calibration=[{"x": 5 * X}])[1] == ()


def test_the_fill_of_a_mask_keeps_no_attention_wide():
    text = """g (float[1, 2, n, 16] x, float[1, 1, 1, n] hidden) => (float[1, 2, n, 16] y) {
        k = Transpose<perm = [0, 1, 3, 2]>(x)  scores = MatMul(x, k)  mask = Mul(hidden, lowest)
        masked = Add(scores, mask)  p = Softmax(masked)  y = MatMul(p, x) }"""
    inputs = {"x": random(1, 2, 4, 16), "hidden": np.float32([[[[0, 0, 1, 0]]]])}
    error, wide = error_of(
        model(text, lowest=np.float32(-3e38)), inputs, precision="fp16", calibration=[inputs]
    )
    assert error < 0.003 and wide == ()


def test_merged_products_are_listed_by_their_own_names():
    proto = graph("q = MatMul(x, strong)  k = MatMul(x, w)  r = Tanh(q)  y = Add(r, k)", strong=W * 20_000)
    error, wide = error_of(proto, {"x": 5 * X}, precision="fp16", calibration=[{"x": 5 * X}])
    assert error < 0.003 and {"q", "k", "r"} <= set(wide)


@pytest.mark.parametrize(("precision", "bound"), [("fp16", 0.01), ("bf16", 0.04)])
def test_nodes_that_cost_the_accuracy_only_together_are_found(precision, bound):
    def layers(first, count):
        return " ".join(f"p{i} = MatMul(h{i}, w)  h{i + 1} = Tanh(p{i})" for i in range(first, first + count))

    proto = graph(
        f"""h0 = Tanh(x)  {layers(0, 4)}  lifted = Add(h4, offset)  turned = MatMul(lifted, flip)
        h5 = Sub(turned, offset)  {layers(5, 3)}  y = Neg(h8)""",
        offset=1024,
        flip=np.eye(16)[::-1],
    )
    assert error_of(proto, {"x": X}, precision=precision)[0] > 0.1
    error, wide = error_of(proto, {"x": X}, precision=precision, calibration=[{"x": X}, {"x": X[:3]}])
    assert error < bound and wide == ("h5", "lifted", "turned")


def test_a_saved_program_keeps_its_wide_nodes(tmp_path):
    np.save(tmp_path / "sample.npy", 5 * X)
    program = ferrule.compile(STREAM, target="cpu", precision="fp16", calibration=tmp_path)
    program.save(tmp_path / "saved")
    loaded = ferrule.load(tmp_path / "saved")
    assert loaded.wide_nodes == program.wide_nodes != ()
    np.testing.assert_array_equal(loaded.run({"x": 5 * X})[0], program.run({"x": 5 * X})[0])
