"""`torch.compile(model, backend="ferrule")` against PyTorch itself."""

import copy
from unittest import mock

import pytest
import torch

import ferrule
from ferrule import _torch
from tests.python.package.conftest import own_database

__all__ = ["own_database"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


@pytest.fixture
def compiles():
    with mock.patch.object(ferrule, "compile", wraps=ferrule.compile) as spy:
        yield spy


def compiled(model, **options):
    """The name needs the wheel's entry point, which test_wheel.py checks."""
    return torch.compile(model, backend=_torch.backend, options={"fast_math": False}, **options)


def assert_same(fast, model, *inputs):
    torch.testing.assert_close(fast(*inputs), model(*inputs), rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_a_convolutional_network_follows_its_weights(device, compiles):
    model = (
        torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.ReLU())
        .to(device)
        .eval()
    )
    fast, x = compiled(model), torch.randn(2, 3, 9, 9, device=device)
    assert_same(fast, model, x)
    assert_same(fast, model, x + 1)
    assert compiles.call_count == 1
    model[1].running_mean += 1
    assert_same(fast, model, x)
    twin = copy.deepcopy(model)
    twin[0].weight *= 2
    assert_same(compiled(twin), twin, x)
    assert_same(fast, model, x)
    assert compiles.call_count == 3


@torch.inference_mode()
def test_one_program_serves_all_sizes(device, compiles):
    import transformers

    sizes = dict(
        vocab_size=99, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=48
    )
    with torch.inference_mode(False):
        model = transformers.BertModel(transformers.BertConfig(**sizes)).to(device).eval()
    fast = compiled(model, dynamic=True)
    for shape in ((3, 7), (2, 12), (5, 9)):
        assert_same(fast, model, torch.randint(99, shape, device=device))
    assert compiles.call_count == 1


def test_numbers_graph_breaks_and_a_tensor_passed_twice(device):
    def function(a, b, count, scale):
        c = (a + 2 * b)[:, :count] * scale
        rows = c.shape[0] * 2
        torch._dynamo.graph_break()
        return c.bfloat16(), c.argmax(1) + rows

    fast = compiled(function)
    for rows, count, scale in ((2, 2, 0.5), (3, 3, 1.5), (4, 4, 2.5)):
        x = torch.randn(rows, 5, device=device)
        assert_same(fast, function, x, x if rows == 2 else x.cos(), count, scale)


def test_there_is_no_backward_pass(device):
    model, x = torch.nn.Linear(4, 2).to(device), torch.randn(3, 4, device=device)
    fast = compiled(model)
    assert_same(fast, model, x)
    with pytest.raises(ferrule.InputError, match="no gradients"):
        fast(x).sum().backward()


def test_writes_into_an_input_are_not_lost(device):
    x = torch.tensor([-1.0, 2], device=device)
    with pytest.warns(UserWarning, match="writes into"):
        assert compiled(lambda x: x.relu_() + 1)(x).tolist() == [1, 3]
    assert x.tolist() == [0, 2]


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune"])
@torch.no_grad()
def test_pytorchs_modes_are_taken(mode):
    model = torch.nn.Linear(8, 4).eval()
    assert_same(torch.compile(model, backend=_torch.backend, mode=mode), model, torch.randn(3, 8))
