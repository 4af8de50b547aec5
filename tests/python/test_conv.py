"""`ferrule conv` and its controls, on each target."""

import itertools
import re
import shlex

import numpy as np
import pytest
from cli_support import F32, node, refusal, save_model
from onnx_models import CPU, EMULATED, GPU

ORDINARY = "-n 8 -c 32 -H 14 -W 14 -k 48 -y 3 -x 3 -p 1 -q 1 -t 1 -i 2"
ONLY_DIRECT = {f"MIOPEN_DEBUG_CONV_{name}": "0" for name in ("GEMM", "IMPLICIT_GEMM", "WINOGRAD", "FFT")}
# By the flag -F: the elements of y, dx and dw.
RESULT_SIZES = {1: 8 * 48 * 14 * 14, 2: 8 * 32 * 14 * 14, 4: 48 * 32 * 9}


def solvers_in(result):
    return re.findall(r"Solution: \d+/(\w+)", result.stdout)


def timed_in(result):
    return sum(map(int, re.findall(r"(\d+) timed;", result.stderr)))


@pytest.fixture
def conv(ferrule):
    def run(flags, command="conv", target=("--cpu", {}), cwd=None, **env):
        return ferrule(command, *shlex.split(flags), target[0], env=target[1] | env, cwd=cwd)

    return run


# The emulator has no library to outrun its direct kernel.
@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize("filled", [False, True], ids=["empty", "filled"])
@pytest.mark.parametrize("direction", RESULT_SIZES)
def test_the_direct_family_and_its_limit(ferrule, conv, target, filled, direction):
    flags, size = f"{ORDINARY} -F {direction}", RESULT_SIZES[direction]
    database = {} if filled else {"MIOPEN_DEBUG_DISABLE_FIND_DB": "1"}
    if filled:
        conv(flags, target=target, **ONLY_DIRECT)
        conv(flags, target=target)

    (plain,) = solvers_in(conv(flags, target=target, **database))
    assert not plain.startswith("ConvDirect")
    for limit in ("", "0", str(size)):
        result = conv(flags, target=target, MIOPEN_CONV_DIRECT_MAX_SIZE=limit, **database, **ONLY_DIRECT)
        assert solvers_in(result) == ["ConvDirectNaive"]
        assert "Verifies OK" in result.stdout
    for limit in (10, size - 1):
        env = database | ONLY_DIRECT | {"MIOPEN_CONV_DIRECT_MAX_SIZE": str(limit)}
        message = refusal(ferrule, "conv", *flags.split(), target[0], env=env, status=1)
        assert "No suitable algorithm was found" in message
        assert f"ConvDirectNaive: MIOPEN_CONV_DIRECT_MAX_SIZE={limit} turns the Direct family off" in message
        assert "ConvGemmIm2col: MIOPEN_DEBUG_CONV_GEMM=0 turns the GEMM family off" in message


def numpy_conv(x, w, dy, stride, dilation, pad, groups):
    """y, dx and dw of a 2-D convolution in NCHW, one tap and group at a time."""
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    y, dx, dw = np.zeros(dy.shape), np.zeros(padded.shape), np.zeros(w.shape)
    filters, channels = w.shape[0] // groups, w.shape[1]
    for g, i, j in itertools.product(range(groups), range(w.shape[2]), range(w.shape[3])):
        k = slice(g * filters, (g + 1) * filters)
        places = [
            slice(t * dilation, t * dilation + n * stride, stride)
            for t, n in zip((i, j), y.shape[2:], strict=True)
        ]
        seen = (slice(None), slice(g * channels, (g + 1) * channels), *places)
        y[:, k] += np.einsum("nchw,kc->nkhw", padded[seen], w[k, :, i, j])
        dx[seen] += np.einsum("nkhw,kc->nchw", dy[:, k], w[k, :, i, j])
        dw[k, :, i, j] = np.einsum("nkhw,nchw->kc", dy[:, k], padded[seen])
    return y, dx[:, :, pad:-pad, pad:-pad], dw


@pytest.mark.parametrize("target", [CPU, EMULATED, GPU])
@pytest.mark.parametrize(("mode", "layout"), [("conv", "NCHW"), ("trans", "NHWC")])
def test_results_match_numpy(conv, tmp_path, target, mode, layout):
    rng = np.random.default_rng(0)
    x, w, dy = (rng.normal(size=s).astype(np.float32) for s in [(2, 6, 11, 9), (4, 3, 3, 2), (2, 4, 5, 5)])
    y, dx, dw = numpy_conv(x, w, dy, stride=2, dilation=2, pad=1, groups=2)
    sizes = "-c 6 -k 4 -H 11 -W 9"
    if mode == "trans":
        x, dy, y, dx, sizes = dy, x, dx, y, "-c 4 -k 6 -H 5 -W 5"
    order = ["NCHW".index(axis) for axis in layout]
    for name, array in {"x": x, "w": w, "dy": dy}.items():
        array.transpose(order).copy().tofile(tmp_path / name)
    flags = f"-n 2 {sizes} -y 3 -x 2 -u 2 -v 2 -l 2 -j 2 -p 1 -q 1 -g 2 -m {mode} -d x -e w -D dy -o 1 -i 1"
    conv(f"{flags} -I {layout} -f {layout} -O {layout}", target=target, cwd=tmp_path)
    for name, expected in {"fwd_out": y, "bwd_din": dx, "bwd_dwei": dw}.items():
        actual = np.fromfile(tmp_path / f"dump_{name}_gpu.bin", np.float32)
        np.testing.assert_allclose(actual, expected.transpose(order).ravel(), atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize(
    ("line", "verdicts"),
    [
        (
            "convbfp16 -n 1 -c 16 --in_d 5 -H 10 -W 12 -k 16 --fil_d 3 -y 3 -x 3 --pad_d 0 -p 1 -q 1"
            " --conv_stride_d 1 -u 1 -v 1 --dilation_d 1 -l 1 -j 1 --spatial_dim 3 --in_layout NDHWC"
            " --fil_layout NDHWC --out_layout NDHWC -m conv -g 1 -F 0 -t 1",
            3,
        ),
        ("convfp16 -_ 3 -n 2 -c 4 -! 6 -H 7 -W 8 -k 8 -@ 2 -y 3 -x 1 -$ 1 -# 2 -^ 1 -F 6", 2),
        ("convfp16 -n 2 -c 32 -H 16 -W 16 -k 32 -g 32 -u 2 -v 2 -z same -b 1 -I NHWC -f NHWC -O NHWC", 4),
        ("convint8 -n 2 -c 32 -H 9 -W 9 -k 16 -p 1 -q 1", 1),
        ("convint8 -n 1 -c 256 -H 9 -W 9 -k 16 -I NHWC -f NHWC -O NHWC -F 1 -s 1", 1),
        # A lone result, which random terms could cancel.
        ("conv -n 1 -c 16 -k 1 -H 4 -W 4 -y 4 -x 4 -F 1", 1),
        ("conv -n 3 -c 1 -k 1 -H 2 -W 2 -y 1 -x 1 -p 1 -q 1 -I NHWC -O NHWC", 3),
        ("conv --spatial_dim 1 -n 3 -c 5 -W 40 -k 7 -x 5 -j 2", 3),
        ("conv -n 2 -c 8 -H 6 -W 6 -k 4 -u 2 -v 2 -Y 1 -X 1 -m trans -b 1 -I NHWC", 4),
    ],
)
def test_pasted_lines_verify(conv, target, line, verdicts):
    command, flags = line.split(" ", 1)
    result = conv(flags, command, target)
    assert result.stdout.startswith(f"ferrule {line}")
    assert result.stdout.count("Verifies OK") == verdicts


def test_the_lines_of_miopen(conv):
    lines = conv(f"{ORDINARY} -F 1 -S ConvGemmIm2col -w 1").stdout.splitlines()[1:]
    time = r"\d+\.\d{6}"
    patterns = [
        r"Forward Conv solutions available: 1",
        r"- id: 4 algo: 0, time: \S+ ms, ws: [1-9]\d*, name: ConvGemmIm2col",
        rf"Wall-clock Time Forward Conv. Elapsed: {time} ms, Auxiliary API calls: {time} ms \(GWSS: {time}\)",
        r"MIOpen Forward Conv. Algorithm: 0, Solution: 4/ConvGemmIm2col",
        rf"GPU Kernel Time Forward Conv. Elapsed: {time} ms \(average\)",
        r"stats: name, n, c, ho, wo, x, y, k, flopCnt, bytesRead, bytesWritten, GFLOPs, GB/s, timeMs",
        rf"stats: fwd-conv3x3u1, 8, 32, 14, 14, 3, 3, 48, 43352064, 256000, 301056, \d+, \d+, {time}",
        r"Forward Convolution Verifies OK on CPU reference \(\S+ < 1.5e-06\)",
    ]
    for pattern, line in zip(patterns, lines, strict=True):
        assert re.fullmatch(pattern, line)


def test_only_the_first_find_times_anything(conv, tmp_path):
    assert timed_in(conv(f"{ORDINARY} -S 0")) == 0
    for database in ({}, {"MIOPEN_USER_DB_PATH": str(tmp_path / "new folder é")}):
        first, second = conv(ORDINARY, **database), conv(ORDINARY, **database)
        assert timed_in(first) > 0 == timed_in(second)
        assert solvers_in(first) == solvers_in(second)


def test_find_only_solver(conv):
    result = conv(ORDINARY, MIOPEN_DEBUG_FIND_ONLY_SOLVER="ConvGemm1x1;4")
    assert solvers_in(result) == ["ConvGemmIm2col"] * 3


def test_the_error_says_why_the_solver_asked_for_refused(ferrule):
    message = refusal(ferrule, "conv", "--cpu", env={"MIOPEN_DEBUG_FIND_ONLY_SOLVER": "3"}, status=1)
    assert "ConvGemm1x1: needs one tap" in message


def test_onednn_takes_narrow_floats_on_any_processor(conv):
    if "ConvImplicitGemmOneDnn" not in conv(f"{ORDINARY} -S 0").stdout:
        pytest.skip("built without oneDNN")
    result = conv(f"{ORDINARY} -b 1 -S 7", "convfp16", ONEDNN_MAX_CPU_ISA="AVX2")
    assert solvers_in(result) == ["ConvImplicitGemmOneDnn"] * 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MIOPEN_CONV_DIRECT_MAX_SIZE", "-1"),
        ("MIOPEN_CONV_DIRECT_MAX_SIZE", "1e6"),
        ("MIOPEN_FIND_MODE", "quick"),
        ("MIOPEN_FIND_ENFORCE", "9"),
        ("MIOPEN_SEARCH_CUTOFF", "maybe"),
        ("MIOPEN_DEBUG_FIND_ONLY_SOLVER", "ConvAsm1x1U"),
    ],
)
def test_a_malformed_setting_is_named(ferrule, name, value):
    assert name in refusal(ferrule, "conv", "--cpu", env={name: value})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-c 3 -g 2", "--group_count 2 must divide"),
        ("-H 2 -y 5", "the filter spans 5"),
        ("-I NCHWc", "vectorised"),
        ("-i 0", "--iter"),
        ("-n 2000000000 -c 2000000000 -H 2000000000", "too many elements"),
        ("-n 100000 -c 1000 -H 1000 -W 1000", "the limit is half of this machine's memory"),
        ("-d missing.bin", "missing.bin"),
    ],
)
def test_a_wrong_problem_is_refused(ferrule, flags, message):
    assert message in refusal(ferrule, "conv", "--cpu", *flags.split())


def test_a_model_logs_a_command_for_each_convolution(ferrule, conv, tmp_path):
    nodes = [
        node("Conv", "x w", "a", strides=[2, 1], pads=[1, 1, 1, 1], group=2),
        node("ConvTranspose", "a v", "y", strides=[2, 2]),
    ]
    weights = {"w": np.ones((6, 2, 3, 3), np.float32), "v": np.ones((6, 5, 2, 2), np.float32)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": (F32, ["n", 4, 9, 8])}, {"y": F32}, **weights)
    log = ferrule(
        "run", model, "--cpu", "--fp16", "--batch", 3, env={"MIOPEN_ENABLE_LOGGING_CMD": "1"}
    ).stderr
    plain, transposed = re.findall(r"^ferrule convfp16 (.*)", log, re.MULTILINE)
    assert plain.startswith("-n 3 -c 4 -H 9 -W 8 -k 6 -y 3 -x 3 -p 1 -q 1 -u 2 -v 1")
    assert "stats: fwd-conv3x3u2, 3, 4, 5, 8, 3, 3, 6," in conv(plain, "convfp16").stdout
    assert "stats: fwd-conv2x2u2, 3, 6, 10, 16, 2, 2, 5," in conv(transposed, "convfp16").stdout
