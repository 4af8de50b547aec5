"""The effect of each variable that docs/migrating.md says works."""

import collections
import json
import re

import numpy as np
import pytest
from cli_support import F32, given, node, refusal, save_model
from migration_table import works

TRACE = {"MIGRAPHX_TRACE_BENCHMARKING": "1"}
EMULATE = {"FERRULE_GPU_EMULATE": "1"}
PRODUCT = ["compile", "--test", "--cpu", "--input-dim", "@a", 64, 256, "@b", 256, 256]
CONV = ["conv", "--cpu", "-n", 1, "-c", 8, "-k", 8, "-H", 8, "-W", 8, "-F", 1, "-t", 1, "-i", 1]
IM2COL = {"MIOPEN_DEBUG_FIND_ONLY_SOLVER": "ConvGemmIm2col"}


@pytest.fixture
def model(tmp_path):
    """Two steps, unless fusion is off: a product with its activation, and a reduction with its neighbours."""
    nodes = [
        node("Neg", "x", "a"),
        node("Neg", "a", "b", "twice"),
        node("MatMul", "b w", "c"),
        node("Relu", "c", "d"),
    ]
    nodes += [node("ReduceMax", "d", "e", axes=[1]), node("Sub", "d e", "f"), node("Exp", "f", "y")]
    return save_model(
        tmp_path / "model.onnx", nodes, {"x": (F32, [2, 16])}, {"y": F32}, w=np.eye(16, dtype="f4")
    )


def steps(result):
    return re.findall(r"^@\d+ = (\w+)", result.stdout, re.M)


def timed(result):
    return int(re.search(r"(\d+) timed;", result.stderr)[1])


def offered(result):
    return set(re.findall(r"name: (\w+)", result.stdout))


@works("MIGRAPHX_LOG_LEVEL", "MIOPEN_LOG_LEVEL")
def test_log_level(drive, name):
    warnings, info = {"MIGRAPHX_LOG_LEVEL": "23", "MIOPEN_LOG_LEVEL": "45"}[name]
    log = drive("run", "--test", "--ref", env={name: warnings, "FERRULE_TYPO": "1"}).stderr
    assert log.startswith("warning: FERRULE_TYPO") and "Compiling" not in log
    assert "Compiling" in drive("run", "--test", "--ref", env={name: info}).stderr
    assert name in refusal(drive, "run", "--test", env={name: "8"})


@works("MIGRAPHX_VERIFY_ENABLE_ALLCLOSE")
def test_allclose(drive, name, tmp_path):
    """In f16 the first product is 0 and not 0.2, which is little beside the second."""
    w = np.array([[1000.2, 1000], [-1000, 0]], "f4")
    model = save_model(
        tmp_path / "m.onnx", [node("MatMul", "x w", "y")], {"x": (F32, [1, 2])}, {"y": F32}, w=w
    )
    words = ["verify", model, "--cpu", "--fp16", "--fill1"]
    assert "Passed" in drive(*words).stdout
    assert "1 of 2 elements are beyond --atol" in drive(*words, env={name: "1"}, check=False).stdout


@works("MIGRAPHX_VERIFY_DUMP_DIFF")
def test_dump_diff(drive, name):
    words = ["verify", "--test", "--cpu", "--fp16", "--rms-tol", 0, "--input-dim", "@a", 20, 5]
    assert "Reference: " not in drive(*words, check=False).stdout
    (values,) = re.findall(r"Reference: \{(.*)\}", drive(*words, env={name: "1"}, check=False).stdout)
    assert len(values.split(", ")) == 60


@works("MIGRAPHX_HIPBLASLT_WARMUP_ITERATIONS")
def test_gemm_counts(drive, name):
    log = drive("compile", "--test", "--cpu", "--exhaustive-tune", env=TRACE | {name: "3"}).stderr
    assert re.search(r"cold calls: 3\n" if "WARMUP" in name else r"hot calls:  3\n", log)


@works("MIGRAPHX_ENABLE_HIP_GEMM_TUNING", "MIGRAPHX_TRACE_BENCHMARKING")
def test_gemm_tuning(drive, name):
    assert "Winning" not in drive("compile", "--test", "--cpu", env=TRACE).stderr
    env = TRACE | {"MIGRAPHX_ENABLE_GEMM_TUNING" if name in TRACE else name: "1"}
    assert "Winning GEMM solution: " in drive("compile", "--test", "--cpu", env=env).stderr


@works("MIGRAPHX_PROBLEM_CACHE")
def test_problem_cache(drive, name, tmp_path):
    env = {name: str(tmp_path / "cache.json")}
    drive("compile", "--test", "--cpu", "--exhaustive-tune", env=env)
    assert json.loads((tmp_path / "cache.json").read_text())["records"]
    assert "(problem cache)" in drive("explain", "--test", "--cpu", env=env).stdout


@works("MIGRAPHX_BENCHMARKING_NRUNS", "MIOPEN_TUNING_ITERATIONS")
def test_sampling(drive, name):
    log = drive("compile", "--test", "--cpu", "--exhaustive-tune", env=TRACE | {name: "7"}).stderr
    assert ("taking 1 samples of 7 calls" if "BUNDLE" in name else "taking 7 samples of 40 calls") in log


@works("MIGRAPHX_SKIP_BENCHMARKING")
def test_skip_benchmarking(drive, name):
    assert timed(drive(*CONV, env={name: "1"})) == 0 < timed(drive(*CONV))


@works("MIGRAPHX_DISABLE_PASSES")
def test_disable_passes(drive, name):
    assert "f16" not in drive("compile", "--test", "--cpu", "--fp16", env={name: "narrow"}).stdout


@works("MIGRAPHX_DISABLE_POINTWISE_FUSION", "MIGRAPHX_DISABLE_REDUCE_FUSION")
def test_disable_fusion(drive, name, model):
    assert steps(drive("compile", model, "--cpu")) == ["matmul_relu", "max_sub_exp"]
    apart = (
        ["matmul", "relu", "max", "sub", "exp"] if "POINTWISE" in name else ["matmul_relu", "max", "sub_exp"]
    )
    result = drive("run", model, "--cpu", "--text", env={name: "1"})
    assert steps(result) == apart and result.stdout.endswith(
        drive("run", model, "--cpu").stdout.split("\n", 1)[1]
    )


@works(
    "MIGRAPHX_TRACE_COMPILE", "MIGRAPHX_TIME_PASSES", "MIGRAPHX_TRACE_MATCHES", "MIGRAPHX_TRACE_ONNX_PARSER"
)
def test_traces(drive, name, model):
    line = {
        "COMPILE": r"^after layout:\ninput %x",
        "PASSES": r"^pass layout: [\d.]+ ms$",
        "MATCHES": r'^rewrite \d+: \w+ at "twice"$',
        "PARSER": r'^Relu "d": "d" is f32\[2, 16\]$',
    }[name.split("_")[-1]]
    assert not re.search(line, drive("compile", model, "--cpu").stderr, re.M)
    assert re.search(line, drive("compile", model, "--cpu", env={name: "1"}).stderr, re.M)


@works("MIGRAPHX_TRACE_MATCHES_FOR")
def test_trace_matches_for(drive, name, model):
    assert set(
        re.findall(r"^rewrite .* at (.*)", drive("compile", model, "--cpu", env={name: "twi"}).stderr, re.M)
    ) == {'"twice"'}
    assert "\nrewrite " not in drive("compile", model, "--cpu", env={name: "thrice"}).stderr


@works("MIGRAPHX_TRACE_EVAL")
def test_trace_eval(drive, name, model, tmp_path):
    x = np.arange(-8, 24, dtype="f4").reshape(2, 16)
    words = ["run", model, "--cpu", *given(tmp_path, x=x)]
    plain, *traced = (drive(*words, env={name: level}) for level in "0123")
    assert all(result.stdout == plain.stdout for result in traced) and "Run: " not in plain.stderr
    assert re.findall(r"^Run: @\d = (\w+).*: [\d.e-]+ms$", traced[0].stderr, re.M) == [
        "matmul_relu",
        "max_sub_exp",
    ]
    summary = "  min 0, max 23, mean 8.625, 0 not finite: {0, 0, 0, 0, 0, 0, 0, 0, 0, 1, "
    assert summary not in traced[0].stderr and summary + "...}" in traced[1].stderr
    assert summary + ", ".join(map(str, range(2, 24))) + "}" in traced[2].stderr


@pytest.mark.emulator
@works("MIGRAPHX_GPU_DUMP_SRC")
def test_dump_kernels(drive, name):
    log = drive("compile", "--test", "--gpu", env=EMULATE | {name: "1"}).stderr
    assert ("FERRULE_KERNEL(" in log, ".visible .entry " in log) == (
        name.endswith("SRC"),
        name.endswith("ASM"),
    )


@pytest.mark.emulator
@works("MIGRAPHX_GPU_COMPILE_PARALLEL")
def test_compile_parallel(drive, name, model, tmp_path):
    """Each thread's batch becomes one file of the cache, beside a short one for each kernel."""
    batches = []
    for threads in "12":
        drive(
            "compile",
            model,
            "--gpu",
            env=EMULATE | {name: threads, "FERRULE_CACHE_DIR": str(tmp_path / threads)},
        )
        batches.append(sum(path.stat().st_size > 1000 for path in (tmp_path / threads / "kernels").iterdir()))
    assert batches[1] == 2 * batches[0] > 0


@pytest.mark.emulator
@works("MIOPEN_CUSTOM_CACHE_DIR")
def test_kernel_cache(drive, name, tmp_path):
    env = {"FERRULE_CACHE_DIR": "", "MIOPEN_CUSTOM_CACHE_DIR": str(tmp_path)}
    drive("compile", "--test", "--gpu", env=EMULATE | {name: "1"} | env)
    assert any(tmp_path.iterdir()) == (name in env)


@works("MIOPEN_FIND_MODE")
def test_find_mode(drive, name):
    modes = ["FAST", "HYBRID", "5", "NORMAL"]
    assert [timed(drive(*CONV, env=IM2COL | {name: mode})) > 0 for mode in modes] == [
        False,
        True,
        False,
        True,
    ]
    assert name in refusal(drive, *CONV, env={name: "4"})


@works("MIOPEN_FIND_ENFORCE")
def test_find_enforce(drive, name):
    values = ["search", "SEARCH", "SEARCH_DB_UPDATE"]
    assert [timed(drive(*CONV, env=IM2COL | {name: value})) > 0 for value in values] == [True, False, True]
    drive(*CONV, env={name: "DB_CLEAN"})
    assert drive("db", "list").stdout.startswith("0 records")


@works("MIOPEN_SYSTEM_DB_PATH", "MIOPEN_VERIFY_TOLERANCE_PCT")
def test_shipped_times(drive, name, tmp_path):
    drive(*CONV, env=IM2COL)
    version, columns, record = drive("db", "export").stdout.splitlines()
    cells = dict(zip(columns.split("\t"), record.split("\t"), strict=True)) | {"ms": "1e-6"}
    (tmp_path / "shipped.tsv").write_text("\n".join([version, columns, "\t".join(cells.values()), ""]))
    env = IM2COL | {"MIOPEN_SYSTEM_DB_PATH": str(tmp_path)}
    drive("db", "clear")
    assert "0 timed; chose ConvGemmIm2col (shipped database)" in re.sub(
        r"(Im2col)[^(]*", r"\1 ", drive(*CONV, env=env).stderr
    )
    env["MIOPEN_FIND_MODE"] = "TRUST_VERIFY"
    assert timed(drive(*CONV, env=env)) > 1
    drive("db", "clear")
    assert timed(drive(*CONV, env=env | {"MIOPEN_VERIFY_TOLERANCE_PCT": str(10**15)})) == 1


@works("MIOPEN_USER_DB_PATH", "MIOPEN_DEBUG_DISABLE_FIND_DB")
def test_user_database(drive, name, tmp_path):
    env = {name: "1"} | {"MIOPEN_USER_DB_PATH": str(tmp_path)}
    drive(*CONV, env=env)
    assert (
        (tmp_path / "tuning.sqlite").exists() == (timed(drive(*CONV, env=env)) == 0) == name.endswith("PATH")
    )


@works("MIOPEN_TUNING_TIME_MS_MAX")
def test_tuning_limits(drive, name):
    def most_configurations(env):
        log = drive(
            *PRODUCT, "--exhaustive-tune", env=TRACE | env | {"MIOPEN_DEBUG_DISABLE_FIND_DB": "1"}
        ).stderr
        return max(collections.Counter(re.findall(r"^  (\w+)(?!.*final).*: \S+ ms$", log, re.M)).values())

    assert most_configurations({name: "1" if "ITERATIONS" in name else "0"}) == 1 < most_configurations({})


@works("MIOPEN_ENABLE_LOGGING_CMD", "MIOPEN_SEARCH_CUTOFF")
def test_a_large_convolution(drive, name, tmp_path):
    inputs, w = {"x": (F32, [1, 1, 1024, 1024])}, np.ones((17, 1, 1, 1), "f4")
    model = save_model(tmp_path / "model.onnx", [node("Conv", "x w", "y")], inputs, {"y": F32}, w=w)
    result = drive("explain", model, "--cpu", "--fill0", env={name: "1"})
    assert ("\nferrule conv -n 1 -c 1 -H 1024 -W 1024 -k 17 " in result.stderr) == name.endswith("CMD")
    assert ("MIOPEN_SEARCH_CUTOFF implies a limit" in result.stdout) == name.endswith("CUTOFF")


@works("MIOPEN_DEBUG_CONV_DIRECT")
def test_family_switch(drive, name):
    words = [*CONV, "-S", 0, "-I", "NHWC", "-f", "NHWC", "-O", "NHWC"]
    everything = offered(drive(*words))
    family = {
        solver for solver in everything if solver.startswith("Conv" + name[18:].title().replace("_", ""))
    }
    assert family and offered(drive(*words, env={name: "0"})) == everything - family


@pytest.mark.gpu
@works("MIOPEN_DEBUG_CONV_FFT")
def test_fft_switch(drive, name):
    words = ["conv", "--gpu", "-n", 2, "-F", 1, "-S", "ConvFftCudnn"]
    assert f"{name}=0 turns the FFT family off" in refusal(drive, *words, env={name: "0"}, status=1)


@works("MIOPEN_DEBUG_FIND_ONLY_SOLVER")
def test_find_only_solver(drive, name):
    assert offered(drive(*CONV, "-S", 0, env={name: "1;ConvWinograd"})) == {"ConvDirectNaive", "ConvWinograd"}


@works("MIOPEN_CONV_DIRECT_MAX_SIZE")
def test_direct_max_size(drive, name):
    assert "ConvDirectNaive" in offered(drive(*CONV, "-S", 0, env={name: str(8 * 6 * 6)}))
    assert "ConvDirectNaive" not in offered(drive(*CONV, "-S", 0, env={name: str(8 * 6 * 6 - 1)}))


@works("MIOPEN_DEBUG_CONV_IMMED_FALLBACK")
def test_immediate_fallback(drive, name):
    assert f"{name}=0 allows no estimate" in refusal(drive, *CONV, "-S", 0, env={name: "0"}, status=1)
    drive(*CONV, env=IM2COL)
    assert offered(drive(*CONV, "-S", 0, env={name: "0"})) == {"ConvGemmIm2col"}
