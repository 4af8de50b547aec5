"""Products with weights of 4 or 8 bits, as models have them and as the flags make them."""

import json

import ml_dtypes
import numpy as np
import pytest
from one_node import Case, Draw, Weight, assert_all_pass, node
from onnx_models import CPU, EMULATED, GPU, model, save

DEPTH, COLUMNS = 256, 136


def nbits(draw, bits=4, group=32, zeros=False, dtype=np.float32, **attributes):
    groups = DEPTH // group
    codes = Weight(draw.codes(np.uint8, COLUMNS, groups, group * bits // 8))
    operands = [
        draw.reals(3, DEPTH).astype(dtype),
        codes,
        Weight((draw.scales(COLUMNS, groups) / 2**bits).astype(dtype)),
    ]
    if zeros:
        operands.append(Weight(draw.codes(np.uint8, COLUMNS, -(-groups * bits // 8))))
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": group}
    return node("com.microsoft.MatMulNBits", *operands, **sizes, **attributes)


def dequantized(draw, attributes, product="MatMul(x, w)", **constants):
    text = f"""g (float[3, {DEPTH}] x) => (float[3, {COLUMNS}] y)
        {{ w = DequantizeLinear<{attributes}>({", ".join(constants)})  y = {product} }}"""
    return Case(model(text, 21, **constants), {"x": draw.reals(3, DEPTH)})


def quantized_files():
    draw = Draw()

    def nibbles(*shape):
        return draw.codes(np.int8, *shape, low=-8, high=7).astype(ml_dtypes.int4)

    blocks = {
        "q": nibbles(DEPTH, COLUMNS),
        "scale": draw.scales(4, COLUMNS) / 16,
        "zero": nibbles(4, COLUMNS),
    }
    rows = {
        "q": draw.codes(np.uint8, COLUMNS, DEPTH),
        "scale": draw.scales(COLUMNS) / 256,
        "zero": draw.codes(np.uint8, COLUMNS),
    }
    return [
        nbits(draw),
        nbits(draw, group=16, zeros=True),
        nbits(draw, group=256, zeros=True),
        nbits(draw, bits=8, group=128, zeros=True),
        dequantized(draw, "axis=0, block_size=64", **blocks),
        dequantized(draw, "axis=0", "Gemm<transB=1>(x, w)", **rows),
        dequantized(draw, "axis=1", q=draw.codes(np.int8, DEPTH, COLUMNS), scale=draw.scales(COLUMNS) / 256),
    ]


def profile(ferrule, tmp_path, proto, *flags):
    ferrule(
        "perf",
        save(proto, tmp_path / "model.onnx"),
        "--cpu",
        "-n",
        1,
        "--report",
        tmp_path / "report.json",
        *flags,
    )
    return json.loads((tmp_path / "report.json").read_text())


@pytest.mark.parametrize("target", [CPU, EMULATED, GPU])
def test_quantized_files_match_onnx_runtime(ferrule, tmp_path, target):
    assert_all_pass(ferrule, tmp_path, quantized_files(), target)


def test_quantized_files_take_one_step_and_stay_packed(ferrule, tmp_path):
    for case in [*quantized_files(), nbits(Draw(), dtype=np.float16)]:
        report = profile(ferrule, tmp_path, case.model)
        assert [step["solver"] for step in report["steps"]] == ["packed"]
        # The columns are padded to whole panels, and a scale serves 128 weights at most.
        assert report["weight_bytes"] < 1.05 * case.model.ByteSize() * 192 / COLUMNS + 3 * 1024


@pytest.mark.parametrize(
    ("level", "flags", "is_rounded"),
    [(4, [], True), (4, ["--disable-fast-math"], False), (0, [], False), (1, [], False)],
)
def test_accuracy_level_allows_rounded_activations(ferrule, tmp_path, level, flags, is_rounded):
    case = nbits(Draw(), accuracy_level=level)
    assert (
        "8-bit rows" in profile(ferrule, tmp_path, case.model, *flags)["steps"][0]["detail"]
    ) == is_rounded
    verdict = ferrule("verify", tmp_path / "model.onnx", "--cpu", *flags).stdout
    assert ("accuracy_level" in verdict) == is_rounded


def test_a_quantized_embedding_is_unpacked_only_where_it_is_read(ferrule, tmp_path):
    draw = Draw()
    table, scales = Weight(draw.codes(np.uint8, 4096, 64)), Weight(draw.scales(4096, 4))
    case = node("com.microsoft.GatherBlockQuantized", table, np.int64([1, 2]), scales, bits=4, block_size=32)
    assert profile(ferrule, tmp_path, case.model)["bytes"] < 4096


def test_tuning_checks_and_times_packed_weights(ferrule, tmp_path):
    path = save(nbits(Draw(), zeros=True, accuracy_level=4).model, tmp_path / "model.onnx")
    ferrule("tune", path, "--cpu", "--budget", "1s")
    chosen = next(line for line in ferrule("explain", path, "--cpu").stdout.splitlines() if "chosen" in line)
    assert "packed" in chosen
    assert "user database" in chosen
