"""MIGraphX's interface, used as its scripts use it."""

import array

import ml_dtypes
import numpy as np
import pytest

import ferrule
import ferrule.migraphx as migraphx
from tests.python.conftest import ROOT
from tests.python.onnx_models import model, random, save
from tests.python.saved_quantization import saved_quantization
from tests.python.tf_cases import data_sets, wrong_outputs

WEIGHTS = random(4, 3)
DENSE = model(
    "g (float[batch, 4] x, float s) => (float[batch, 3] y) { p = MatMul(x, w) y = Mul(p, s) }", w=WEIGHTS
)
CPU = migraphx.get_target("cpu")
Range = migraphx.shape.dynamic_dimension


@pytest.fixture
def path(tmp_path):
    return save(DENSE, tmp_path / "dense.onnx")


def error_of(p, rows):
    x = random(rows, 4)
    (y,) = p.run({"x": migraphx.argument(x), "s": np.float32([2]), "unused": x})
    return np.abs(np.array(y) - 2 * x @ WEIGHTS).max()


def test_the_usual_script(path):
    p = migraphx.parse_onnx(str(path))
    assert p.get_parameter_names() == ["x", "s"]
    assert str(p.get_parameter_shapes()) == "{'x': float_type, {1, 4}, {4, 1}, 's': float_type, {1}, {0}}"
    assert p.get_output_shapes() == [migraphx.shape(lens=[1, 3])]
    assert [ins.name() for ins in p.get_main_module()][:2] == ["@param", "@param"]
    assert p == migraphx.parse_onnx(path) != migraphx.parse_onnx(path, default_dim_value=2)
    with pytest.raises(RuntimeError, match="not compiled"):
        p.run({})
    path.unlink()
    p.compile(CPU)
    assert p.is_compiled()
    params = {name: migraphx.generate_argument(s) for name, s in p.get_parameter_shapes().items()}
    (y,) = p.run(params)
    np.testing.assert_allclose(
        y.tolist(), np.array(params["x"])[0] @ WEIGHTS * params["s"].tolist(), rtol=1e-5
    )


@pytest.mark.parametrize(
    "options",
    [
        {"default_dim_value": 5},
        {"map_input_dims": {"x": [5, 4]}},
        {"dim_params": {"batch": Range(2, 5)}},
        {"default_dyn_dim_value": Range(1, 5, {2})},
        {"map_dyn_input_dims": {"x": [Range(1, 5), Range(4, 4)]}},
    ],
)
def test_ways_to_give_sizes(path, options):
    p = migraphx.parse_onnx(path, **options)
    assert p.get_output_shapes()[0].bytes() == 5 * 3 * 4
    p.compile(CPU)
    assert error_of(p, 5) < 1e-5
    with pytest.raises(RuntimeError):
        error_of(p, 6)


def test_conflicting_sizes(path):
    with pytest.raises(RuntimeError, match="not both"):
        migraphx.parse_onnx(path, default_dim_value=2, default_dyn_dim_value=Range(1, 4))
    with pytest.raises(RuntimeError, match="not both"):
        migraphx.parse_onnx(path, map_input_dims={"x": [1, 4]}, map_dyn_input_dims={"x": [Range(1, 2)] * 2})


def test_a_frozen_graph():
    graph = ROOT / "tests/tf/cases/movement.pb"
    data = data_sets(graph)[0]
    x, names = data["input"]["x"], ["out/Transpose", "out/Pad"]
    p = migraphx.parse_tf(graph, batch_size=len(x), output_names=names)
    p.compile(CPU)
    assert not wrong_outputs(
        list(map(np.array, p.run({"x": x}))), {name: data["output"][name] for name in names}
    )


@pytest.mark.parametrize("quantize", [migraphx.quantize_fp16, migraphx.quantize_bf16])
def test_a_program_saved_before_compiling_can_be_quantised(tmp_path, quantize):
    migraphx.save(migraphx.parse_onnx_buffer(DENSE.SerializeToString(), 5), tmp_path / "p.mxr")
    p = migraphx.load(tmp_path / "p.mxr")
    assert not p.is_compiled()
    quantize(p)
    p.compile(CPU)
    assert 1e-4 < error_of(p, 5) < 0.2
    again = migraphx.load_buffer(migraphx.save_buffer(p))
    assert again.is_compiled()
    assert error_of(again, 5) == error_of(p, 5)


@pytest.mark.parametrize(("quantize", "code"), [(migraphx.quantize_int8, 1), (migraphx.quantize_fp8, 2)])
def test_quantising_keeps_the_samples_as_they_were_at_the_call(path, quantize, code):
    p, x = migraphx.parse_onnx(path), np.float32([[-3, 0, 1, 4]])
    quantize(p, CPU, [{"x": migraphx.argument(x), "s": np.float32([2]), "unused": "text"}])
    x[:] = 0
    p.compile(CPU)
    saved = saved_quantization(migraphx.save_buffer(p))
    assert saved.contractions == code
    assert saved.ranges == {"p": pytest.approx((-3, 4), rel=0.03)}
    assert error_of(p, 1) < 0.4


def test_what_is_missing_is_refused_by_name(path):
    p = migraphx.parse_onnx(path)
    for call, cause in [
        (lambda: migraphx.quantize_int8(p, CPU, [{"s": 1}]), r"sample 0 lacks the parameters \['x'\]"),
        (lambda: migraphx.quantize_int8(p, CPU, ins_names={"dot"}), "dot and convolution together"),
        (lambda: migraphx.quantize_fp16(p, ["dot"]), "all operators or none"),
        (lambda: p.get_main_module().add_literal([1.0]), "cannot be changed"),
        (p.to_py, "was built"),
        (lambda: migraphx.get_target("fpga"), "no target 'fpga'"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            call()


def test_autocast_of_a_parsed_model():
    text = """g (float8e4m3fn[n] x) => (float8e4m3fn[n] y, float[n] z) {
        z = Cast <to = 1> (x)  half = Mul(z, k)  y = Cast <to = 17> (half) }"""
    p = migraphx.parse_onnx_buffer(model(text, 21, k=np.float32(0.5)).SerializeToString(), 2)
    migraphx.autocast_fp8(p)
    assert {*p.get_parameter_shapes().values(), *p.get_output_shapes()} == {migraphx.shape(lens=[2])}
    p.compile(CPU)
    assert [y.tolist() for y in p.run({"x": np.float32([1.01, 3])})] == [[0.5, 1.5], [1, 3]]


def test_the_list_of_onnx_operators():
    assert {"Conv", "LSTM"} < set(migraphx.get_onnx_operators())


def test_shapes():
    def traits(s):
        tests = ("packed", "transposed", "broadcasted", "standard", "scalar", "dynamic")
        return {name for name in tests if getattr(s, name)()}

    dense = migraphx.shape(type="half", lens=[2, 3, 4])
    assert (dense.strides(), dense.elements(), dense.bytes(), dense.type_size()) == ([12, 4, 1], 24, 48, 2)
    assert (dense.type(), dense.type_string()) == (migraphx.shape.type_t.half_type, "half_type")
    assert traits(dense) == {"packed", "standard"}
    channels_last = migraphx.shape(lens=[2, 3, 4, 5], permutation=[0, 2, 3, 1])
    assert (channels_last.strides(), traits(channels_last)) == ([60, 1, 15, 3], {"packed", "transposed"})
    repeated = migraphx.shape(lens=[2, 3], strides=[0, 1])
    assert (repeated.bytes(), traits(repeated)) == (12, {"broadcasted"})
    assert "scalar" in traits(migraphx.shape(lens=[1], strides=[0]))
    ranged = migraphx.shape(type="int64_type", dyn_dims=[Range(1, 4, {2}), Range(3, 3)])
    assert (traits(ranged), [axis.is_fixed() for axis in ranged.dyn_dims()]) == ({"dynamic"}, [False, True])


def test_arguments_borrow_and_are_buffers():
    values = array.array("i", [1, 2, 3])
    arg = migraphx.argument(values)
    values[0] = 9
    assert (arg.tolist(), memoryview(arg).format, arg.data_ptr()) == ([9, 2, 3], "i", values.buffer_info()[0])
    assert migraphx.argument_from_pointer(arg.get_shape(), arg.data_ptr()) == arg
    x = random(2, 3).T
    assert migraphx.argument(x).get_shape().strides() == [1, 3]
    assert migraphx.argument(x).tolist() == x.ravel().tolist()
    assert np.shares_memory(np.asarray(migraphx.argument(x)), x)


@pytest.mark.parametrize("kind", [kind for kind in migraphx.shape.type_t if kind.name != "tuple_type"])
def test_arguments_of_every_type(kind, tmp_path):
    s = migraphx.shape(type=kind, lens=[20, 30])
    arg = migraphx.generate_argument(s, seed=1)
    assert arg == migraphx.generate_argument(s, 1) != migraphx.generate_argument(s)
    assert arg == migraphx.create_argument(s, arg.tolist())
    assert np.array(arg).nbytes == s.bytes()
    if isinstance(arg.tolist()[0], float):
        assert -1 <= min(arg.tolist()) < -0.8 < 0.8 < max(arg.tolist()) < 1
    assert migraphx.fill_argument(s, 1).tolist() == [1] * 600
    migraphx.argument.save(arg, tmp_path / "arg")
    assert migraphx.argument.load(tmp_path / "arg") == arg


def test_an_argument_in_message_packs_shortest_forms(tmp_path):
    content = b"\x82\xa5shape\x83\xa4type\xa9bf16_type\xa4lens\x91\x02\xa7strides\x91\x01\xa4data\x91\xc4\x04"
    (tmp_path / "arg").write_bytes(content + np.array([1, -2], ml_dtypes.bfloat16).tobytes())
    assert migraphx.argument.load(tmp_path / "arg").tolist() == [1, -2]
    (tmp_path / "arg").write_bytes(content)
    with pytest.raises(RuntimeError, match="ends early"):
        migraphx.argument.load(tmp_path / "arg")


@pytest.mark.parametrize(
    "emulate", [pytest.param("1", marks=pytest.mark.emulator), pytest.param("0", marks=pytest.mark.gpu)]
)
def test_buffers_on_the_gpu(python, path, emulate):
    script = """
        import sys
        import numpy as np
        import ferrule.migraphx as migraphx

        p = migraphx.parse_onnx(sys.argv[1])
        p.compile(migraphx.get_target("gpu"), offload_copy=False, fast_math=False)
        p = migraphx.load_buffer(migraphx.save_buffer(p))
        shapes = p.get_parameter_shapes()
        assert list(shapes) == ["x", "s", "main:#output_0"]
        params = {name: migraphx.to_gpu(migraphx.fill_argument(s, 1)) for name, s in shapes.items()}
        (y,) = p.run(params)
        assert y.data_ptr() == params["main:#output_0"].data_ptr()
        print(*migraphx.from_gpu(y).tolist())

        twos = migraphx.to_gpu(np.full((1, 4), 2, np.float32))
        params["x"] = migraphx.argument_from_pointer(shapes["x"], twos.data_ptr())
        params["main:#output_0"] = migraphx.allocate_gpu(shapes["main:#output_0"], host=True)
        (y,) = p.run_async(params, 0, "ihipStream_t")
        migraphx.gpu_sync()
        print(*np.array(y)[0])
    """
    results = np.loadtxt(python(script, path, FERRULE_GPU_EMULATE=emulate).splitlines())
    np.testing.assert_allclose(results, np.outer([1, 2], WEIGHTS.sum(0)), rtol=1e-5)


def test_a_parsed_model_outlasts_its_file(path, capfd):
    p, same = migraphx.parse_onnx(path, default_dim_value=2), migraphx.parse_onnx(path, default_dim_value=2)
    other = model(
        "g (float[batch, 4] x, float s) => (float[batch, 3] y) { p = MatMul(x, w) y = Mul(p, s) }", w=-WEIGHTS
    )
    save(other, path)
    assert p == same
    assert p != migraphx.parse_onnx(path, default_dim_value=2)
    p.compile(CPU)
    assert error_of(p, 2) < 1e-5
    assert "rebuilt" not in capfd.readouterr().err


def test_an_uncompiled_program_is_not_saved_for_the_reference(path):
    assert ferrule.load(migraphx.save_buffer(migraphx.parse_onnx(path))).target != "ref"
