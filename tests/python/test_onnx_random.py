"""Random operators. Their numbers are the same in each process, so these tests are not left to chance."""

import numpy as np
import pytest
from onnx_models import model, run, save

COUNT = 20_000
# Five standard deviations of a mean of numbers whose own is 1.
BOUND = 5 / np.sqrt(COUNT)


@pytest.fixture
def draw(ferrule, tmp_path):
    def outputs_of(nodes, outputs="y", functions="", **constants):
        proto = model(f"g () => ({outputs}) {{ {nodes} }} {functions}", **constants)
        return run(ferrule, save(proto, tmp_path / "model.onnx"), {})

    return outputs_of


def test_a_seed_gives_numpys_numbers(draw):
    [y] = draw("y = RandomUniform<shape=[3,400], seed=7.0, low=-1.0, high=3.0, dtype=11>()")
    np.testing.assert_allclose(y, np.random.RandomState(7).uniform(-1, 3, (3, 400)), rtol=1e-15, strict=True)


def test_normal(draw):
    [y] = draw("y = RandomNormalLike<mean=2.0, scale=3.0>(x)", x=np.zeros(COUNT, np.float32))
    assert y.dtype == np.float32
    below = [np.mean(y < 2 + 3 * deviations) for deviations in (-2, -1, 0, 1)]
    np.testing.assert_allclose(below, [0.0228, 0.1587, 0.5, 0.8413], atol=BOUND / 2)


def test_bernoulli(draw):
    [y] = draw("y = Bernoulli<dtype=9>(p)", p=np.tile(np.float32([0, 0.3, 1]), (COUNT, 1)))
    assert not y[:, 0].any() and y[:, 2].all()
    assert y[:, 1].mean() == pytest.approx(0.3, abs=BOUND / 2)


def test_multinomial(draw):
    chances = np.array([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0]])
    with np.errstate(divide="ignore"):
        [y] = draw(f"y = Multinomial<sample_size={COUNT}>(x)", x=np.float32(np.log(chances) + 500))
    shares = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
    assert y.dtype == np.int32 and not shares[chances == 0].any()
    np.testing.assert_allclose(shares, chances, atol=BOUND / 2)


def test_nodes_calls_and_trips_draw_apart(draw):
    nodes = """a = RandomNormal<shape=[4]>() b = RandomNormal<shape=[4]>() c = local.Noise() d = local.Noise()
        e = Loop(three, yes) <body = trip (int64 i, bool go) => (on, r) {
            on = Identity(go) r = local.Noise() }>"""
    noise = '<domain: "local", opset_import: ["": 18]> Noise () => (y) { y = RandomNormal<shape=[4]>() }'
    numbers = np.concatenate([y.ravel() for y in draw(nodes, "a, b, c, d, e", noise, three=3, yes=True)])
    assert len(set(numbers)) == 7 * 4
