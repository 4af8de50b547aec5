"""The effect of each command and flag of `migraphx-driver` that docs/migrating.md says works."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import test_tf
from cli_support import (
    F32,
    given,
    identity_model,
    layers_model,
    lookup_model,
    node,
    outputs_of,
    refusal,
    save_model,
)
from migration_table import works
from mocks import nvtx_ranges
from saved_arguments import saved_argument

FROZEN = Path(__file__).parents[1] / "tf/cases/movement.pb"
ROUNDED = ["verify", "--test", "--cpu", "--fp16"]


@pytest.fixture
def layers(tmp_path):
    return layers_model(tmp_path)[0]


@pytest.fixture
def negated_twice(tmp_path):
    nodes = [node("Neg", "x", "a"), node("Neg", "a", "b"), node("Exp", "b", "y")]
    return save_model(tmp_path / "model.onnx", nodes, {"x": (F32, [4])}, {"y": F32})


@pytest.fixture
def cancelling(tmp_path):
    """(x + 1e8) - 1e8, which f32 rounds to 0, times 2."""
    nodes = [node("Add", "x big", "a"), node("Sub", "a big", "b"), node("Add", "b b", "y")]
    return save_model(
        tmp_path / "model.onnx", nodes, {"x": (F32, [4])}, {"y": F32}, big=np.full(4, 1e8, "f4")
    )


def failure(drive, *words, **options):
    result = drive(*words, check=False, **options)
    assert result.returncode == 1 and result.stdout.endswith("FAILED.\n"), result.stdout + result.stderr
    return result.stdout


# Commands.


@works("read", "--test")
def test_read(drive, name):
    assert "%0 = matmul(%a, %b) -> f32[4, 3]" in drive("read", "--test").stdout


@works("params")
def test_params(drive, name, layers):
    assert drive(name, layers).stdout == "x: f32[batch, 16]\n"
    assert drive(name, layers, "--trim-size", 1).stdout == "x0: f32[1, 16]\n"


@works("compile")
def test_compile(drive, name, layers):
    result = drive(name, layers, "--cpu")
    assert len(re.findall(r"^@\d = matmul", result.stdout, re.M)) == 3
    weights, scratch = re.search(
        r"Memory: (\d+) bytes of weights, (\d+) bytes of scratch", result.stderr
    ).groups()
    assert int(weights) >= 3 * 16 * 16 * 4 and int(scratch) > 0


@works("run")
def test_run(drive, name):
    assert "product: f32[4, 3] = {5, 5, 5," in drive(name, "--test", "--cpu", "--fill1", "a", "b").stdout


@works("time", "perf")
def test_timing(drive, name):
    assert float(re.search(r"^Total time: (\S+)ms$", drive(name, "--test", "--cpu").stdout, re.M)[1]) > 0


@works("verify", "--rms-tol X")
def test_verify(drive, name):
    assert drive(*ROUNDED).stdout.endswith("verification passed successfully.\n")
    assert "FAILED: product" in failure(drive, *ROUNDED, "--rms-tol", 1e-7)


@pytest.mark.emulator
@works("roctx")
def test_roctx(drive, name, layers):
    ranges = nvtx_ranges(drive, name, layers, "--cpu")
    assert [path[1][:11] for path in ranges if path[0] == "program" and path[1:]] == [
        f"@{i} = matmul" for i in range(3)
    ]


@works("op")
def test_op(drive, name):
    assert drive(name, "concat").stdout == 'concat:\n{\n  "axis": 0\n}\n'


@works("onnx")
def test_importable_operators(drive, name):
    assert {"onnx": "Gemm", "tf": "Conv2D"}[name] in drive(name, "--list").stdout.split()


@works("--list")
def test_list(drive, name):
    assert "softmax" in drive("op", name).stdout.split()


@works("--help")
def test_help(drive, name):
    assert "Commands:" in drive(name).stdout and "--iterations" in drive("perf", name).stdout


@works("--version")
def test_version(drive, name):
    assert drive(name).stdout.startswith("Ferrule Version: ")


@works("--log-level L")
def test_log_level(drive, name):
    assert "Compiling" in drive("run", "--test", "--ref").stderr
    assert drive("run", "--test", "--ref", name, "warn").stderr == ""


@works("--log-file F...")
def test_log_file(drive, name, tmp_path):
    assert (
        drive("run", "--test", "--ref", name, tmp_path / "log").stderr == (tmp_path / "log").read_text() != ""
    )


# Loading.


@works("--onnx")
def test_format(drive, name, layers, tmp_path):
    right, wrong = (layers, FROZEN) if name == "--onnx" else (FROZEN, layers)
    assert drive("params", name, shutil.copy(right, tmp_path / "model.bin")).stdout.startswith("x: f32[")
    assert str(wrong) in refusal(drive, "params", name, wrong)


@works("--batch N")
def test_batch(drive, name, layers):
    assert "y: f32[7, 16]" in drive("run", layers, "--cpu", name, 7).stdout


@works("--nhwc")
def test_layout(drive, name, tmp_path):
    bias = test_tf.constant("b", [2], (4, np.array([1, 2], "f4").tobytes()))
    graph = test_tf.save(
        tmp_path, test_tf.placeholder(1, 2, 2, 2), bias, test_tf.node("y", "BiasAdd", "x", "b")
    )
    values = {"--nhwc": "{1, 2, 1, 2, 1,", "--nchw": "{1, 1, 1, 1, 2,"}[name]
    assert values in drive("run", graph, "--cpu", name, "--fill0", "x").stdout


@works("--output-names NODE...")
def test_output_names(drive, name):
    assert re.findall("^output (.*) =", drive("read", FROZEN, name, "out/Pad").stdout, re.M) == ['"out/Pad"']


@works("--skip-unknown-operators")
def test_skip_unknown_operators(drive, name, tmp_path):
    nodes = [node("Neg", "x", "a"), node("Mystery", "a", "b", domain="acme"), node("Relu", "b", "y")]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": (F32, [2])}, {"y": F32})
    assert "acme.Mystery" in refusal(drive, "read", model)
    result = drive("run", model, "--cpu", name, "--fill1")
    assert result.stdout.splitlines()[1:] == ["y: f32[2] = {1, 1}", "a: f32[2] = {-1, -1}"]
    assert 'warning: node "b" (acme.Mystery) is skipped' in result.stderr


@works("--debug-symbols")
def test_debug_symbols(drive, name, layers):
    assert '# "fc2"' in drive("compile", layers, "--cpu", name).stdout


@works("--input-dim @NAME SIZE...")
def test_input_dim(drive, name):
    assert "product: f32[2, 9]" in drive("run", "--test", "--cpu", name, "@a", 2, 6, "@b", 6, 9).stdout


@works("--dim-param @NAME SIZE")
def test_dim_param(drive, name, tmp_path):
    assert "y: f32[1, 6, 3]" in drive("run", lookup_model(tmp_path), "--cpu", name, "@seq", 6).stdout


@works("--dyn-input-dim @NAME SHAPE", "--default-dyn-dim RANGE")
def test_ranges(drive, name, layers):
    span = "{min:2,max:8,optimals:[4]}"
    flags = [name, "@x", f"[{span},16]"] if name == "--dyn-input-dim" else [name, span]
    assert re.search(r"^symbol \S+ in \[2, 8\]$", drive("read", layers, "--batch", 4, *flags).stdout, re.M)
    assert "y: f32[4, 16]" in drive("run", layers, "--cpu", "--batch", 4, *flags).stdout


@works("--fill0 NAME...")
def test_fill(drive, name, tmp_path):
    _, ids, mask = outputs_of(drive, lookup_model(tmp_path), "--dim-param", "@seq", 40, name, "ids")
    assert (ids == int(name[-1])).all() and set(mask.flat) == {0, 1}


@works("--load-arg @NAME FILE")
def test_load_arg(drive, name, tmp_path):
    x = np.arange(6, dtype="f4").reshape(2, 3)
    (tmp_path / "x.bin").write_bytes(saved_argument(x))
    (y,) = outputs_of(
        drive, identity_model(tmp_path, ["n", 3]), name, "@x", tmp_path / "x.bin", "--fill0", "x"
    )
    np.testing.assert_array_equal(y, x)


def operators(result):
    return re.findall(r"^%\d+ = (\w+)", result.stdout, re.M)


@works("--trim N")
def test_trim(drive, name, negated_twice):
    assert operators(drive("read", negated_twice, name, 1)) == ["neg", "neg"]


@works("--trim-size K")
def test_trim_size(drive, name, negated_twice):
    assert operators(drive("read", negated_twice, "--trim", 1, name, 1)) == ["neg"]


@works("--optimize", "--apply-pass P")
def test_passes(drive, name, negated_twice):
    assert operators(drive("read", negated_twice)) == ["neg", "neg", "exp"]
    assert operators(
        drive("read", negated_twice, name, *["simplify"] * (name in ("-p", "--apply-pass")))
    ) == ["exp"]


@works("--replace-literals")
def test_replace_literals(drive, name, layers):
    assert drive("params", layers, name).stdout.count("f32[16, 16]") == 3
    assert "constant" not in operators(drive("read", layers, name))
    np.testing.assert_allclose(outputs_of(drive, layers, name), outputs_of(drive, layers), atol=1e-6)


# Listings.


@works("--text")
def test_text(drive, name):
    assert "@0 = " not in drive("run", "--test", "--cpu").stdout
    assert "@0 = matmul" in drive("run", "--test", "--cpu", name).stdout


@works("--json")
def test_json(drive, name):
    nodes = json.loads(drive("read", "--test", name).stdout)["nodes"]
    assert [item["op"] for item in nodes] == ["input", "input", "matmul", "output"]


@works("--graphviz", "--brief")
def test_graphviz(drive, name):
    text = drive("read", "--test", name, *["-g"] * (name == "--brief")).stdout
    assert text.startswith("digraph") and text.count(" -> ") == 3
    assert ("f32[4, 3]" in text) == (name != "--brief")


@works("--netron")
def test_netron(drive, name, tmp_path):
    drive("read", "--test", name, "-o", tmp_path / "view.onnx")
    assert [item.op_type for item in onnx.load(tmp_path / "view.onnx").graph.node] == ["matmul", "output"]


@works("--output F")
def test_output(drive, name, tmp_path):
    assert drive("read", "--test", "--text", name, tmp_path / "graph").stdout == ""
    assert (tmp_path / "graph").read_text() == drive("read", "--test").stdout


# Saved programs.


@works("--binary", "--migraphx")
def test_saving_and_loading(drive, name, layers, tmp_path):
    saved = tmp_path / "model.mxr"
    drive("compile", layers, "--cpu", "--batch", 3, "--binary", "-o", saved)
    assert "y: f32[3, 16]" in drive("run", saved, "--migraphx").stdout
    assert "not a saved program" in refusal(drive, "run", layers, "--migraphx")


def test_a_command_that_runs_saves_too(ferrule, tmp_path):
    ferrule("perf", "--test", "--cpu", "--fp16", "-n", 1, "-o", tmp_path / "saved")
    assert " f16[4, 5]" in ferrule("compile", tmp_path / "saved").stdout


@works("--compiled-model F")
def test_compiled_model(drive, name, tmp_path):
    def model(op, output="y"):
        return save_model(tmp_path / f"{op}.onnx", [node(op, "x", output)], {"x": (F32, [4])}, {output: F32})

    drive("compile", model("Exp"), "--cpu", "--fp16", "-o", saved := tmp_path / "saved.mxr")
    assert "Tolerance: rms 0.01 " in drive("verify", model("Exp"), name, saved).stdout
    assert "FAILED: y" in failure(drive, "verify", model("Neg"), name, saved)
    assert "other inputs or outputs" in refusal(drive, "verify", model("Abs", "z"), name, saved)


# Compiling and timing.


@pytest.mark.emulator
@works("--gpu")
def test_gpu(drive, name):
    assert drive("verify", "--test", name, env={"FERRULE_GPU_EMULATE": "1"}).stdout.startswith(
        "Target: gpu ("
    )


@works("--cpu")
def test_target(drive, name):
    assert drive("run", "--test", name).stdout.startswith(f"Target: {name[2:]} (")


@works("--enable-offload-copy")
def test_offload_copy(drive, name, tmp_path):
    for flags in ([], [name]):
        drive("perf", "--test", "--cpu", "-n", 1, "--report", tmp_path / "report.json", *flags)
        assert json.loads((tmp_path / "report.json").read_text())["times_copies"] == bool(flags)


@works("--disable-fast-math")
def test_disable_fast_math(drive, name, tmp_path):
    nodes = [node("Div", "x root", "a"), node("Erf", "a", "b"), node("Add", "b one", "c")]
    nodes += [node("Mul", "x c", "d"), node("Mul", "d half", "y")]
    constants = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": (F32, [8])}, {"y": F32}, **constants)
    assert "gelu_tanh" in drive("compile", model, "--cpu", "--fp16").stdout
    assert "gelu_tanh" not in drive("compile", model, "--cpu", "--fp16", name).stdout


@works("--exhaustive-tune", "--exhaustive_tune")
def test_exhaustive_tune(drive, name):
    drive("verify", "--test", "--cpu")
    assert "matmul" not in drive("db", "list").stdout
    drive("verify", "--test", "--cpu", name)
    assert "matmul" in drive("db", "list").stdout


@works("--fp16")
def test_precision(drive, name):
    assert {"--fp16": " f16[4, 5]", "--bf16": " bf16[4, 5]"}[name] in drive(
        "compile", "--test", "--cpu", name
    ).stdout


@works("--int8")
def test_quantisation(drive, name, layers):
    result = drive("verify", layers, "--cpu", name)
    dtype = {"--int8": "i8", "--fp8": "f8e4m3fn", "--int4-weights": "i4"}[name]
    assert f"the default is that of {dtype}, since the flags ask for it" in result.stdout
    assert ("the ranges come from generated data" in result.stderr) == (name != "--int4-weights")


@works("--iterations N")
def test_iterations(drive, name, tmp_path):
    drive("perf", "--test", "--cpu", name, 7, "--report", tmp_path / "report.json")
    assert len(json.loads((tmp_path / "report.json").read_text())["samples_ms"]) == 7


@works("--detailed")
def test_detailed(drive, name):
    assert "\nmatmul<f32(4x5, 5x3)>: " in drive("perf", "--test", "--cpu", "-n", 1, name).stdout


# Verifying.


@works("--atol X")
def test_element_tolerances(drive, name):
    other = {"--atol": "--rtol", "--rtol": "--atol"}[name]
    assert "beyond --atol and --rtol" in failure(drive, *ROUNDED, name, 1e-9, other, 0)
    assert "Passed" in drive(*ROUNDED, name, 0.5, other, 0).stdout


@works("--per-instruction", "--reduce", "--bisect")
def test_searches(drive, name, layers):
    text = failure(drive, "verify", layers, "--cpu", "--fp16", "--rms-tol", 1e-6, name)
    assert "Failure starts at: " in text and 'That is node "fc1"' in text
    assert (text.count("Verify: ") < 5) == (name in ("--bisect", "-b"))


@works("--ref-use-double")
def test_ref_use_double(drive, name, cancelling, tmp_path):
    words = ["verify", cancelling, "--ref", *given(tmp_path, x=np.array([0.25, 0.5, 1, 2], "f4"))]
    assert "Passed" in drive(*words).stdout
    assert "Reference: {0.5, 1, 2, 4}\n  Target: {0, 0, 0, 0}" in failure(drive, *words, name)
    assert 'That is node "b"' in failure(drive, *words, name, "--bisect")


def test_reference_in_double_leaves_out_a_round_trip_through_int8(ferrule, tmp_path):
    nodes = [node("QuantizeLinear", "x scale", "q"), node("DequantizeLinear", "q scale", "y")]
    model = save_model(tmp_path / "model.onnx", nodes, {"x": (F32, [2])}, {"y": F32}, scale=np.float32(1))
    flags = given(tmp_path, x=np.array([0.25, 1.75], "f4"))
    text = failure(ferrule, "verify", model, "--cpu", "--ref-use-double", *flags)
    assert "Reference: {0.25, 1.75}\n  Target: {0, 2}" in text


# The accuracy scripts.


@works("--tolerance X")
def test_tolerance(drive, name):
    assert "Tolerance: rms 1e-07, atol 1e-07, rtol 1e-07" in failure(drive, *ROUNDED, name, 1e-7)


@works("--target NAME")
def test_target_by_name(drive, name):
    assert drive("verify", "--test", name, "ref").stdout.startswith("Target: ref")
    folder = Path(__file__).parents[1] / "onnx/cases/slice_with_negative_steps"
    assert "Target: ref" in drive("test", folder, name, "ref").stderr
    assert "is not gpu, cpu or ref" in refusal(drive, "verify", "--test", name, "fpga")


@works("--input-dim NAME:4,128")
def test_input_dim_with_colons(drive, name):
    assert "product: f32[2, 9]" in drive("verify", "--test", "--cpu", name, "a:2,6", name, "b:6,9").stdout


@works("--fill0")
def test_fill_all(drive, name):
    value = 5 * int(name[-1])
    assert f"= {{{value}, {value}," in drive("run", "--test", name, "--cpu").stdout


@works("--argmax")
def test_argmax(drive, name, cancelling, tmp_path):
    assert "Passed: product" in drive(*ROUNDED, "--rms-tol", 0, name).stdout
    flags = given(tmp_path, x=np.array([0, 0, 1, 0], "f4"))
    text = failure(drive, "verify", cancelling, "--ref", "--ref-use-double", name, *flags)
    assert "largest at 0, and in the reference at 2" in text


@works("--disable-offload-copy")
def test_disable_offload_copy(drive, name):
    assert drive(*ROUNDED, name).stdout == drive(*ROUNDED).stdout


@works("--verbose")
def test_show_test_data(drive, name):
    text = drive("verify", "--test", "--cpu", "--fill1", name).stdout
    assert "Input b: f32[5, 3] = {1, 1," in text and "Reference: {5, 5," in text and "Target: {5, 5," in text
