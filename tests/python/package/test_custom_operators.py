import gc
import weakref

import numpy as np
import pytest

import ferrule
from tests.python.onnx_models import model, random

ONE_NODE = model("g (float[n, 2] x) => (float[?, ?] y) { t = local.Mine(x) y = Neg(t) }")
X = random(3, 2)


def same_shape(x):
    return [(x.dtype, x.shape)]


def compiled(source=ONE_NODE, target="cpu", shape=same_shape, **functions):
    ferrule.register_operator("local", "Mine", shape=shape, **functions)
    try:
        return ferrule.compile(source, target=target)
    finally:
        ferrule.unregister_operator("local", "Mine")


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_open_sizes_attributes_and_several_outputs(target):
    text = """g (float[n, 2] x) => (float[?, 2] y, int64[1] k) {
        y, k = local.Mine <times = 2, scale = 0.5, axes = [1, 0], mode = "é", names = ["a", "b"]> (x, "") }"""

    def shape(x, absent=None, *, times, **others):
        return [(x.dtype, (1 + times * x.shape[0] - 1, 2)), ("int64", [1])]

    def host(x, absent=None, *, times, scale, **others):
        assert (absent, others) == (None, {"axes": [1, 0], "mode": "é", "names": ["a", "b"]})
        return np.tile(x, (times, 1)) * np.float64(scale), [len(x)]

    program = compiled(model(text), target, shape, host=host)
    assert program.outputs[0].shape == ("2*n", 2)
    for x in (X, random(5, 2)):
        y, k = program.run({"x": x})
        np.testing.assert_array_equal(y, np.tile(x, (2, 1)) / 2, strict=True)
        assert k == len(x)


def test_a_function_may_keep_its_inputs_and_run_a_program():
    inner = ferrule.compile(model("g (float[n, 2] x) => (float[n, 2] y) { y = Abs(x) }"), target="cpu")
    kept = []
    program = compiled(host=lambda x: kept.append(x) or inner.run({"x": x}))
    np.testing.assert_array_equal(program.run({"x": X.copy()})[0], -abs(X))
    program.run({"x": np.zeros((3, 2))})
    np.testing.assert_array_equal(kept[0], X)


def test_an_exception_is_the_cause_of_the_error():
    with pytest.raises(ferrule.RunError, match="division by zero") as caught:
        compiled(host=lambda x: 1 / 0).run({"x": X})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(ferrule.InputError, match="division by zero"):
        compiled(shape=lambda x: 1 / 0, host=abs)


def test_ctrl_c_within_a_function_stays_itself():
    def host(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compiled(host=host).run({"x": X})


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ({"host": lambda x: x.T}, r"said \[3, 2\], but the result is \[2, 3\]"),
        ({"host": lambda x: (x, x)}, "gave 2"),
        ({"host": lambda x: None}, "NoneType"),
        ({"host": abs, "shape": lambda x: (x.dtype, x.shape)}, "list of"),
        ({"host": 3}, "must be functions"),
    ],
)
def test_wrong_functions(functions, cause):
    with pytest.raises(ferrule.Error, match=cause):
        compiled(**functions).run({"x": X})


def test_a_function_lives_as_long_as_its_program():
    def host(x):
        return x

    program, alive = compiled(host=host), weakref.ref(host)
    del host
    np.testing.assert_array_equal(program.run({"x": X})[0], -X)
    del program
    gc.collect()
    assert alive() is None
    with pytest.raises(ferrule.InputError, match="Mine"):
        ferrule.compile(ONE_NODE)
