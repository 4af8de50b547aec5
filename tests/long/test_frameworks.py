"""The Python package beside PyTorch, CuPy and JAX. The last two are used if they are installed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ferrule
from ferrule import migraphx
from tests.python.onnx_models import model, random
from tests.python.package.conftest import own_database, python

__all__ = ["own_database", "python"]

X = random(3, 4)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def unary(op_type, kind="float", device="cuda"):
    source = model(f"g ({kind}[a, b] x) => ({kind}[?, ?] y) {{ y = {op_type}(x) }}", 21)
    return ferrule.compile(source, target="cpu" if device == "cpu" else "gpu")


@pytest.mark.parametrize("device", DEVICES)
def test_pytorch_tensors(device):
    program, x = unary("Neg", device=device), torch.tensor(X, device=device, requires_grad=True)
    for given in (x, x.T, x[:, 1::2], x[0].expand(3, 4), torch.complex(x, x).conj().imag):
        (y,) = program.run({"x": given})
        assert torch.equal(torch.from_dlpack(y), -given)
        assert torch.from_dlpack(y).data_ptr() == torch.from_dlpack(y).data_ptr()
    out = torch.zeros(4, 3, device=device).T
    assert program.run({"x": x}, out=[out])[0] is out
    assert torch.equal(out, -x)
    with pytest.raises(ferrule.InputError, match="gradient"):
        program.run({"x": x}, out=[x])
    with pytest.raises(ferrule.InputError, match='"x"'):
        program.run({"x": x.detach().to_sparse()})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kind", "dtype"), [("bfloat16", torch.bfloat16), ("float8e4m3fn", torch.float8_e4m3fn)]
)
def test_types_that_numpy_lacks(device, kind, dtype):
    x = torch.tensor(X, device=device).to(dtype)
    y = torch.from_dlpack(unary("Transpose", kind, device).run({"x": x})[0])
    assert y.dtype == dtype
    assert torch.equal(y.float(), x.T.float())


@pytest.mark.parametrize("first", ["ferrule", "torch"])
@pytest.mark.parametrize("device", DEVICES)
def test_either_may_be_imported_and_used_first(python, first, device):
    script = """
        import sys
        import numpy as np
        from tests.python.onnx_models import model, random

        x, w = random(2, 16, 32, 32), random(16, 16, 3, 3)
        device = sys.argv[2]

        def with_ferrule():
            import ferrule
            conv = model("g (float[2, 16, 32, 32] x) => (float[?, ?, ?, ?] y) { y = Conv(x, w) }", w=w)
            return ferrule.compile(conv, target="cpu" if device == "cpu" else "gpu").run({"x": x})[0]

        def with_torch():
            import torch
            return torch.conv2d(torch.tensor(x, device=device), torch.tensor(w, device=device)).cpu().numpy()

        order = [with_ferrule, with_torch] if sys.argv[1] == "ferrule" else [with_torch, with_ferrule]
        results = [function() for function in order * 2]
        assert np.ptp(results, axis=0).max() < 0.002 * np.abs(results).max()  # TF32's precision.
        files = set(open("/proc/self/maps").read().split())
        for name in ("libgomp", "libcudnn.so", "libcublasLt.so"):
            assert len(copies := [file for file in files if name in file]) <= 1, copies
        print("agree")
    """
    assert python(script, first, device) == "agree\n"


@pytest.mark.gpu
@pytest.mark.parametrize("passes_stream", [True, False])
def test_a_run_follows_the_work_in_pytorchs_stream(passes_stream):
    program, stream, x = unary("Neg"), torch.cuda.Stream(), torch.zeros(3, 4, device="cuda")
    # Loading a kernel may wait for the device, so each runs once beforehand.
    x += 0
    program.run({"x": x}, stream=stream)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(500_000_000)
        x += 1
        (y,) = program.run({"x": x}, stream=stream if passes_stream else None)
    assert stream.query() != passes_stream
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.from_dlpack(y).sum().item() == -12
    program.wait()


@pytest.mark.gpu
def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    program, stream = unary("Neg"), cupy.cuda.Stream(non_blocking=True)
    np.testing.assert_array_equal(cupy.from_dlpack(program.run({"x": cupy.array(X).T})[0]).get(), -X.T)
    with stream:
        out = cupy.empty_like(cupy.array(X))
        program.run({"x": cupy.array(X) * 2}, out=[out], stream=stream)
        np.testing.assert_array_equal(out.get(), -2 * X)


@pytest.mark.gpu
def test_jax_arrays(python):
    pytest.importorskip("jaxlib")
    script = """
        import jax.numpy as jnp
        import ferrule
        from tests.python.onnx_models import model

        program = ferrule.compile(model("g (float[2] x) => (float[2] y) { y = Neg(x) }"), target="gpu")
        (y,) = program.run({"x": jnp.arange(2.0) + 1})
        print(y.device, jnp.from_dlpack(y).device.platform, jnp.from_dlpack(y).tolist())
    """
    assert python(script, XLA_PYTHON_CLIENT_PREALLOCATE="false") == "gpu gpu [-1.0, -2.0]\n"


@pytest.mark.gpu
def test_eight_threads_on_the_gpu():
    source = model(
        "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul(x, w) y = Softmax(h) }", w=random(64, 64)
    )
    program = ferrule.compile(source, target="gpu")

    def bits(rows):
        return program.run({"x": random(rows, 64)})[0].tobytes()

    sizes = [1, 7, 64, 130] * 25
    expected = list(map(bits, sizes))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(bits, sizes)) == expected


@pytest.mark.gpu
def test_running_out_of_device_memory_is_an_exception():
    text = "g (float[a, 1] x, float[1, b] y) => (float[a, b] z) { z = Add(x, y) }"
    program = ferrule.compile(model(text), target="gpu")

    def outer_sum(size):
        ones = torch.ones(size, 1, device="cuda")
        return torch.from_dlpack(program.run({"x": ones, "y": ones.T})[0]).sum().item()

    with pytest.raises(ferrule.OutOfMemoryError):
        outer_sum(2**20)
    assert outer_sum(3) == 18


@pytest.mark.gpu
def test_runs_leak_no_device_memory():
    program, x = unary("Neg"), torch.ones(256, 1024, device="cuda")
    free = []
    for _ in range(2):
        for _ in range(1000):
            torch.from_dlpack(program.run({"x": x})[0])
        free.append(torch.cuda.mem_get_info()[0])
    assert free[0] - free[1] < 16 * x.nbytes


@pytest.mark.gpu
@pytest.mark.parametrize("where", ["host", "gpu"])
def test_a_custom_operator_in_a_gpu_program(where):
    def on_gpu(inputs, outputs, stream):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            torch.cumsum(torch.from_dlpack(inputs[0]), 1, out=torch.from_dlpack(outputs[0]))

    function = on_gpu if where == "gpu" else lambda x: x.cumsum(1)
    ferrule.register_operator("local", "Sums", shape=lambda x: [(x.dtype, x.shape)], **{where: function})
    text = "g (float[3, 4] x) => (float[3, 4] y) { a = Abs(x) s = local.Sums(a) y = Neg(s) }"
    program = ferrule.compile(model(text), target="gpu")
    ferrule.unregister_operator("local", "Sums")
    for x in (X, 2 * X):
        np.testing.assert_allclose(program.run({"x": x})[0], -abs(x).cumsum(1), rtol=1e-6)


@pytest.mark.gpu
def test_a_migraphx_script_on_pytorchs_memory():
    p = migraphx.parse_onnx_buffer(
        model("g (float[3, 4] x) => (float[3, 4] y) { y = Neg(x) }").SerializeToString()
    )
    p.compile(migraphx.get_target("gpu"), offload_copy=False)
    tensors = {"x": torch.tensor(X, device="cuda"), "main:#output_0": torch.empty(3, 4, device="cuda")}
    params = {
        k: migraphx.argument_from_pointer(s, tensors[k].data_ptr())
        for k, s in p.get_parameter_shapes().items()
    }
    (y,) = p.run_async(params, torch.cuda.current_stream().cuda_stream, "ihipStream_t")
    assert torch.equal(tensors["main:#output_0"], -tensors["x"])
    np.testing.assert_array_equal(migraphx.from_gpu(y), -X)
