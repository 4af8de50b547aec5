"""Commands, flags, logs and settings, whatever the model."""

import json
import re
from pathlib import Path

import pytest
from cli_support import layers_model, refusal

DOCS = Path(__file__).resolve().parents[2] / "docs"
COMMANDS = ["run", "perf", "time", "nvtx", "verify", "test", "compile", "tune", "explain"]
COMMANDS += ["conv", "convfp16", "convbfp16", "convint8", "read", "params", "onnx", "tf", "op", "db"]
COMMANDS += ["settings", "doctor"]


def test_help_lists_the_commands(ferrule):
    assert re.findall(r"^  (\w+) ", ferrule().stdout, re.M) == COMMANDS
    assert ferrule("--help").stdout == ferrule().stdout
    assert re.fullmatch(r"Ferrule Version: \d+\.\d+\.\d+\n", ferrule("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_manual_has_every_flag_of_the_help(ferrule, command):
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    flags = set(re.findall(r"--[a-z][\w-]*", ferrule(command, "--help").stdout))
    assert "--log-level" in flags and f"`{command}" in manual
    assert flags <= set(re.findall(r"--[a-z][\w-]*", manual))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("pref --test", "did you mean perf?"),
        ("model.onnx", "the first word is one of run, perf"),
        ("run --test --fp61", "did you mean --fp16?"),
        ("run --input_dim @a 4 5 --test", "did you mean --input-dim?"),
        ("run --test -n 3", "-n is not a flag of `run`, but of perf, time"),
        ("run", "no model is given"),
        ("run a.onnx b.onnx", '"b.onnx" is one word too many'),
        ("run a.onnx --test", "--test takes the place of a model"),
        ("run --test --cpu --ref", "only one of --gpu, --cpu and --ref"),
        ("run --test --fp16 --bf16", "only one of --fp16 and --bf16"),
        ("run --test --fp16=false", "fp16"),
        ("run --test --narrow-io", "needs --fp16 or --bf16"),
        ("run --test --batch", "--batch"),
        ("run --test --batch 0", '--batch: "0" is not a whole number of 1 or more'),
        ("run --test --batch 99999999999999999999", "is not a whole number"),
        ("run --test --threads 100000", "from 0 to 1024"),
        ("perf --test -n 0", "--iterations"),
        ("perf --test -n 1.5", "--iterations"),
        ("verify --test --atol nan", '--atol: "nan" is not a number'),
        ("run --test --input-dim 4 5", "a name with @ must come before"),
        ("run --test --input-dim @a 4 -5", '"-5" is not a whole number'),
        ("run --test --input-dim @a 4 5 @a 4 5", "given twice"),
        ("run --test --dyn-input-dim @a [4,{mn:1}]", "is not a shape like"),
        ("run --test --default-dyn-dim {min:8,max:2}", "min 8 is above max 2"),
        ("run --test --fill0 a --fill1 a", "also given to --fill0"),
        ("run --test --log-level loud", '--log-level: "loud"'),
        ("read --test --trim 3", "leaves nothing"),
        ("read --test -p fuse_mlir", "fuse_mlir"),
        ("read --test -o saved.ferrule", "it is `ferrule compile` that saves"),
        ("compile --test --binary", "--binary: it is `ferrule compile -o FILE`"),
        ("read --test --brief", "--brief needs --graphviz"),
        ("read --test --json -g", "only one of --text, --graphviz"),
        ("perf --test --html same --trace same", "same would be written twice"),
        ("run --test --fill0 --fill1", "fills all inputs already"),
        ("run --test --load-arg @a", "needs one file"),
        ("op convv", "did you mean conv?"),
        ("test", "no folder is given"),
        ("run --test --nchw", "for TensorFlow graphs"),
        ("run --test --nhwc --nchw", "only one of"),
    ],
)
def test_wrong_call(ferrule, words, cause):
    assert cause in refusal(ferrule, *words.split())


def test_operator_lists(ferrule):
    assert {"Conv", "MatMul", "Gather"} <= set(ferrule("onnx", "--list").stdout.split())
    names = ferrule("op", "-l").stdout.split()
    assert {"conv", "add", "softmax"} <= set(names) and names == sorted(set(names))
    attributes = {}
    for name in names:
        title, text = ferrule("op", name).stdout.split("\n", 1)
        assert title == f"{name}:"
        attributes[name] = json.loads(text)
    assert attributes["softmax"] == {"axis": 0, "logarithm": False}
    assert attributes["add"] == {}


def test_log_levels_and_files(ferrule, tmp_path):
    logs = [tmp_path / "één.log", tmp_path / "two words.log"]
    result = ferrule("run", "--test", "--ref", "--log-file", *logs)
    assert re.search(r"^Compilation time: [\d.]+ms$", result.stderr, re.M)
    assert [log.read_text() for log in logs] == [result.stderr] * 2
    assert ferrule("run", "--test", "--ref", "--log-level", "warn").stderr == ""
    for env in ({"FERRULE_LOG_LEVEL": "error"}, {"MIGRAPHX_LOG_LEVEL": "1"}):
        assert ferrule("run", "--test", "--ref", env=env).stderr == ""
        assert "Compiling" in ferrule("run", "--test", "--ref", "--log-level", "3", env=env).stderr
    assert "no such file" in refusal(ferrule, "run", tmp_path / "absent.onnx", "--log-level", "none")


@pytest.mark.parametrize("flags", [["--report"], ["--html"], ["--trace"], ["--text", "-o"], ["--log-file"]])
def test_model_is_never_overwritten(ferrule, tmp_path, flags):
    model, _ = layers_model(tmp_path)
    before = model.read_bytes()
    assert "will not be overwritten" in refusal(ferrule, "perf", model, *flags, model)
    assert model.read_bytes() == before


def test_full_disk_is_a_failure(ferrule):
    assert "No space" in refusal(ferrule, "read", "--test", "--text", "-o", "/dev/full", status=1)


def test_settings_page_is_the_table(ferrule):
    table = ferrule("settings").stdout
    assert "FERRULE_CACHE_DIR" in table
    assert f"\n\n{table}\n" in (DOCS / "settings.md").read_text()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FERRULE_LOG_LEVEL", "6"),
        ("FERRULE_GPU_EMULATE", "maybe"),
        ("FERRULE_REWRITE_BUDGET", "-1"),
        ("MIGRAPHX_GPU_COMPILE_PARALLEL", "4x"),
    ],
)
def test_malformed_setting(ferrule, name, value):
    assert f'{name} is "{value}"' in refusal(ferrule, "params", "--test", env={name: value})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("FERRULE_CACHEDIR", "warning: FERRULE_CACHEDIR is not a setting; did you mean FERRULE_CACHE_DIR?"),
        ("MIGRAPHX_DISABLE_MLIR", "warning: MIGRAPHX_DISABLE_MLIR has no effect: Ferrule has no MLIR"),
        ("MIGRAPHX_NSTREAMS", "warning: MIGRAPHX_NSTREAMS has no effect"),
        (
            "MIOPEN_FIND_MOOD",
            "has no effect: Ferrule has no such setting; `ferrule settings` lists those it has; did",
        ),
        ("MIGRAPHX_TIME_PASSES", 'Setting: MIGRAPHX_TIME_PASSES="1"'),
    ],
)
def test_no_variable_is_passed_over(ferrule, name, message):
    stderr = ferrule("params", "--test", env={name: "1", "FERRULE_TEST_ANYTHING": "1"}).stderr
    assert message in stderr and "FERRULE_TEST" not in stderr


def test_own_name_wins_over_the_alias(ferrule):
    env = {"FERRULE_LOG_LEVEL": "none", "MIGRAPHX_LOG_LEVEL": "5"}
    assert ferrule("run", "--test", "--ref", env=env).stderr == ""


@pytest.mark.no_gpu
def test_without_a_gpu(ferrule, tmp_path):
    result = ferrule("run", "--test")
    assert result.stdout.startswith("Target: cpu (") and "Using the CPU (" in result.stderr
    for words in (["run", "--test"], ["verify", "--test"], ["test", tmp_path]):
        assert re.search("GPU|CUDA|NVIDIA", refusal(ferrule, *words, "--gpu"))


@pytest.mark.gpu
def test_default_is_the_gpu(ferrule):
    assert ferrule("run", "--test").stdout.startswith("Target: gpu (")
