"""`ferrule compile -o`, and every command on what it writes."""

import os
import re
import resource
import shutil
import signal

import numpy as np
import onnx
import pytest
from cli_support import given, layers_model, outputs_of, refusal
from conftest import ROOT
from onnx_models import EMULATED, GPU, failures, model, random, save, write_case

FORMAT_1 = ROOT / "tests/model/format1"
STALE = "are being rebuilt"
W = random(96, 96) / 8


def wide_model(folder, **external):
    """Its weight is large enough to stay in the file, and is folded and packed."""
    proto = model(
        "g (float[batch,96] x) => (float[batch,96] y) { p = Gemm<transB=1>(x, w) y = Softmax(p) }", w=W
    )
    folder.mkdir(exist_ok=True)
    onnx.save(proto, folder / "model.onnx", **external)
    return folder / "model.onnx"


def wide_outputs(x):
    weights = np.exp(x @ W.T)
    return weights / weights.sum(1, keepdims=True)


def compiled(ferrule, source, *flags, name="model.ferrule", env=None):
    path = source.parent / name
    assert ferrule("compile", source, "-o", path, *flags, env=env).stdout.endswith(f"Saved {path}\n")
    return path


@pytest.fixture(scope="module")
def saved(ferrule, tmp_path_factory):
    source = wide_model(tmp_path_factory.mktemp("saved"))
    path = compiled(ferrule, source, "--cpu", "--batch", 3)
    source.unlink()
    return path


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("run", "y: f32[3, 96]"),
        ("perf -n 2", "Rate"),
        ("time -n 2", "Total time"),
        ("verify", "passed successfully"),
        ("compile", "matmul"),
        ("explain", "the saved program's choice"),
        ("tune --budget 0.1s", "Speed"),
        ("read", "softmax"),
        ("params", "x: f32[3, 96]"),
    ],
)
def test_every_command_takes_it_by_its_contents(ferrule, saved, tmp_path, command, said):
    name, *flags = command.split()
    result = ferrule(name, shutil.copy(saved, tmp_path / "named.mxr"), *flags)
    assert said in result.stdout and "warning" not in result.stderr


def test_the_test_command_takes_it(ferrule, saved, tmp_path):
    x = random(3, 96)
    write_case(tmp_path, onnx.ModelProto(), [([x], [wide_outputs(x)])])
    (tmp_path / "model.onnx").unlink()
    shutil.copy(saved, tmp_path)
    assert failures(ferrule, [tmp_path], ("--cpu", {})) == {}


@pytest.mark.parametrize("flags", [(), ("--fp16", "--narrow-io"), ("--dim-param", "@batch", "{min:1,max:9}")])
def test_it_gives_the_bits_of_its_source(ferrule, tmp_path, flags):
    source, inputs = wide_model(tmp_path), given(tmp_path, x=random(5, 96))
    expected = outputs_of(ferrule, source, *flags, *inputs)
    [actual] = outputs_of(ferrule, compiled(ferrule, source, "--cpu", *flags, "--batch", 2), *inputs)
    assert actual.dtype == expected[0].dtype and np.array_equal(actual, expected[0])


def test_its_ranges_hold_and_flags_override_it(ferrule, saved, tmp_path):
    ranged = compiled(ferrule, wide_model(tmp_path), "--cpu", "--dim-param", "@batch", "{min:1,max:9}")
    assert "f32[batch, 96]" in ferrule("params", ranged).stdout
    assert "at most 9" in refusal(ferrule, "run", ranged, *given(tmp_path, x=random(10, 96)))
    assert "f32[7, 96]" in ferrule("run", saved, "--batch", 7).stdout
    assert "f16[" in ferrule("compile", saved, "--fp16").stdout


def test_it_holds_its_external_weights(ferrule, tmp_path):
    source = wide_model(tmp_path / "source", save_as_external_data=True, location="w.bin")
    path = shutil.move(compiled(ferrule, source, "--cpu"), tmp_path / "model.ferrule")
    shutil.rmtree(source.parent)
    x = random(1, 96)
    # The reference has no use for the cache, so it reads the source's weights.
    ferrule("run", path, "--ref", "--save-outputs", tmp_path, *given(tmp_path, x=x))
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), wide_outputs(x), rtol=1e-4)


def test_it_takes_other_values_than_it_was_compiled_with(ferrule, tmp_path):
    source = save(
        model("g (float[2,3] x, int64[1] a) => (y) { y = ReduceSum(x, a) }"), tmp_path / "model.onnx"
    )
    x = random(2, 3)
    path = compiled(ferrule, source, "--cpu", *given(tmp_path, x=x, a=np.array([0])))
    [y] = outputs_of(ferrule, path, *given(tmp_path, x=x, a=np.array([1])))
    np.testing.assert_allclose(y, x.sum(1, keepdims=True), rtol=1e-6)


def test_another_device_rebuilds_the_cache_and_saving_again_keeps_it(ferrule, saved, tmp_path):
    path = shutil.copy(saved, tmp_path / "model.ferrule")
    assert re.search(
        f'warning: .*saved for "cpu: .*this is "ref: .*{STALE}', ferrule("run", path, "--ref").stderr
    )
    compiled(ferrule, path, "--ref")
    result = ferrule("run", path)
    assert "Target: ref" in result.stdout and STALE not in result.stderr


@pytest.mark.parametrize("target", [EMULATED, GPU])
def test_loading_compiles_and_times_nothing(ferrule, tmp_path, target):
    flag, env = target
    source, function = layers_model(tmp_path)
    path, x = compiled(ferrule, source, flag, "--disable-fast-math", env=env), random(1, 16)
    env = env | {"FERRULE_DISABLE_CACHE": "1", "FERRULE_GEMM_TUNING": "1"}
    flags = "--log-level", "debug", "--save-outputs", tmp_path, *given(tmp_path, x=x)
    log = ferrule("run", path, *flags, env=env).stderr
    assert "kernels compiled" not in log and "search 0.0ms" in log and STALE not in log
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), function(x), atol=1e-5)


@pytest.mark.emulator
@pytest.mark.no_gpu
def test_a_gpu_program_runs_where_there_is_no_gpu(ferrule, tmp_path):
    source, _ = layers_model(tmp_path)
    path = compiled(ferrule, source, "--gpu", "--disable-fast-math", env={"FERRULE_GPU_EMULATE": "1"})
    result = ferrule("run", path)
    assert "Target: cpu" in result.stdout and STALE in result.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:20], "is damaged: it has only 20 bytes"),
        (lambda data: data[:-1], "is damaged: it is cut short"),
        (lambda data: data + b"\n", "is damaged: it has"),
        (lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:], "is damaged: its checksum"),
        (lambda data: data[:8] + b"\2" + data[9:], "is from a newer Ferrule: it has format 2"),
    ],
)
def test_a_flaw_is_named(ferrule, saved, tmp_path, change, cause):
    path = tmp_path / "model.ferrule"
    path.write_bytes(change(saved.read_bytes()))
    assert f"{path}: the saved program {cause}" in refusal(ferrule, "run", path)


@pytest.mark.parametrize(("name", "start"), [("a.mxr", b"\x85"), ("a.bin", b"\x85\xb0migraphx_version")])
def test_an_mxr_file_is_explained(ferrule, tmp_path, name, start):
    (tmp_path / name).write_bytes(start + bytes(100))
    assert "AMD machine code" in refusal(ferrule, "run", tmp_path / name)


@pytest.mark.parametrize("handler", [signal.SIG_IGN, signal.SIG_DFL], ids=["full_disk", "killed"])
def test_a_failed_save_leaves_the_old_file(ferrule, saved, tmp_path, handler):
    def limit_files():
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    path = tmp_path / "old.ferrule"
    path.write_text("old")
    result = ferrule("compile", saved, "-o", path, check=False, preexec_fn=limit_files)
    assert path.read_text() == "old"
    if handler == signal.SIG_DFL:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert result.returncode == 1 and "writing failed" in result.stderr
        assert list(tmp_path.iterdir()) == [path]


def test_what_cannot_be_saved_is_refused(ferrule, saved, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(ferrule, "compile", saved, "-o", tmp_path / "pipe")
    assert "cannot be written" in refusal(ferrule, "compile", saved, "-o", tmp_path / "no/folder")
    assert "the whole model" in refusal(ferrule, "compile", saved, "--trim", 1, "-o", tmp_path / "part")
    source = wide_model(tmp_path, save_as_external_data=True, location="w.bin")
    for read in (source, tmp_path / "w.bin"):
        assert "will not be overwritten" in refusal(ferrule, "compile", source, "-o", read)


def test_a_link_is_followed(ferrule, saved, tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "link").symlink_to("file")
    ferrule("compile", saved, "-o", tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and "x: " in ferrule("params", tmp_path / "file").stdout


# The files of format 1 are never written again: every release must open them as they are.


def test_format_1_with_an_onnx_model(ferrule, tmp_path):
    """y = relu(x w) with w[i, j] = (i - j) / 64 in a weights file; --fp16 --narrow-io, for 1 to 8 rows."""
    path, x = FORMAT_1 / "onnx.ferrule", np.arange(40, dtype=np.float32).reshape(5, 8)
    result = ferrule("run", path, "--save-outputs", tmp_path, *given(tmp_path, x=x))
    assert "Target: cpu" in result.stdout and "y: f16[5, 6]" in result.stdout
    w = np.subtract.outer(range(8), range(6)) / 64
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), np.maximum(x @ w, 0), rtol=1e-3)
    assert "at most 8" in refusal(ferrule, "run", path, *given(tmp_path, x=random(9, 8)))


def test_format_1_with_a_tensorflow_graph(ferrule, tmp_path):
    """y = Relu(x), chosen by --output-names from a graph that goes on; --ref, for 2 rows."""
    x = random(2, 3)
    result = ferrule(
        "run", FORMAT_1 / "tensorflow.ferrule", "--save-outputs", tmp_path, *given(tmp_path, x=x)
    )
    assert "Target: ref" in result.stdout
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), np.maximum(x, 0))


def test_the_batch_is_remembered(ferrule, saved):
    assert "Batch size: 3" in ferrule("perf", saved, "-n", 2).stdout
    assert "Batch size: 5" in ferrule("perf", saved, "-n", 2, "--batch", 5).stdout


@pytest.mark.parametrize("fill", [("--fill1", "x"), ("--fill1",)])
def test_a_list_flag_does_not_swallow_the_program(ferrule, saved, fill):
    assert ferrule("run", *fill, saved).stdout == ferrule("run", saved, "--fill1", "x").stdout
