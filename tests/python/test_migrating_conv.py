"""The effect of each command and flag of `MIOpenDriver` that docs/migrating.md says works."""

import json
import re

import numpy as np
import pytest
from migration_table import ROWS, works

SMALL = ["--cpu", "-n", 2, "-c", 4, "-k", 6, "-H", 8, "-W", 8, "-F", 1, "-S", 0, "-t", 1, "-i", 1]
DEEP = ["--spatial_dim", 3, "--in_d", 8]


@pytest.fixture
def conv(drive, tmp_path):
    """The last value of a flag counts."""
    return lambda *flags, command="conv", **options: drive(command, *SMALL, *flags, cwd=tmp_path, **options)


@pytest.fixture
def dump(tmp_path):
    return lambda name: np.fromfile(tmp_path / f"dump_{name}.bin", "f4")


def stats(result):
    columns, values = (line.split(", ")[1:] for line in re.findall("^stats: .*", result.stdout, re.M))
    assert "Verifies OK" in result.stdout
    return dict(zip(columns, map(float, values), strict=True))


def long_name(name):
    """A row lists each long name before its letter."""
    (names,) = (row.names for row in ROWS.values() if row.link == "MIOpenDriver" and name in row.names)
    return names[names.index(name) // 2 * 2]


@works("conv")
def test_types(conv, drive, name):
    result = conv(command=name)
    assert result.stdout.startswith(f"{drive.keywords['program']} {name} --cpu")
    width = {"conv": 4, "convfp16": 2, "convbfp16": 2, "convint8": 1}[name]
    assert stats(result)["bytesRead"] == width * (2 * 4 * 8 * 8 + 6 * 4 * 3 * 3)


@works("--in_h", "--fil_h", "--conv_stride_h", "--pad_h", "--dilation_h", "--trans_output_pad_h")
def test_geometry(conv, name):
    quantity, axis = long_name(name)[2:].rsplit("_", 1)
    # The flag's value, and the output's size along its axis and along the others.
    value, changed, usual = {
        "in": (11, 9, 6),
        "fil": (5, 4, 6),
        "conv_stride": (2, 3, 6),
        "pad": (2, 10, 6),
        "dilation": (3, 2, 6),
        "trans_output_pad": (1, 18, 17),
    }[quantity]
    transposed = ["-m", "trans", "-u", 2, "-v", 2, "-#", 2] * (quantity == "trans_output_pad")
    shown = stats(conv(*DEEP, *transposed, name, value))
    assert [shown[f"{other}o"] for other in "dhw"] == [changed if other == axis else usual for other in "dhw"]


@works("--spatial_dim")
def test_spatial_dim(conv, name):
    assert stats(conv(name, 3))["do"] == 30 and "do" not in stats(conv(name, 2))


@works("--batchsize")
def test_counts(conv, name):
    column = {"--batchsize": "n", "--in_channels": "c", "--out_channels": "k"}[long_name(name)]
    shown = stats(conv(name, 5))
    assert {key: shown[key] for key in "nck"} == {"n": 2, "c": 4, "k": 6, column: 5}


@works("--group_count")
def test_groups(conv, name):
    assert stats(conv(name, 2))["flopCnt"] == 2 * 2 * 4 * 6 * 9 * 36 / 2


@works("--mode")
def test_mode(conv, name):
    assert stats(conv(name, "trans"))["ho"] == 10


@works("--pad_mode")
def test_pad_mode(conv, name):
    assert [stats(conv("-p", 2, name, mode))["ho"] for mode in ("default", "same", "valid")] == [10, 8, 6]


@works("--forw")
def test_directions(conv, name):
    assert re.findall(r"^stats: (\w+)-conv", conv(name, 6).stdout, re.M) == ["bwdd", "bwdw"]


@works("--in_layout")
def test_layouts(conv, dump, name, tmp_path):
    rng = np.random.default_rng(0)
    tensors = {"in": rng.normal(size=(2, 4, 8, 8)), "fil": rng.normal(size=(6, 4, 3, 3))}
    windows = np.lib.stride_tricks.sliding_window_view(tensors["in"], (3, 3), axis=(2, 3))
    tensors["out"] = np.einsum("nchwyx,kcyx->nkhw", windows, tensors["fil"])
    turned = long_name(name)[2:].split("_")[0]
    tensors[turned] = np.moveaxis(tensors[turned], 1, -1)
    for key in ("in", "fil"):
        tensors[key].astype("f4").ravel().tofile(tmp_path / key)
    conv(name, "NHWC", "-d", "in", "-e", "fil", "-o", 1)
    np.testing.assert_allclose(dump("fwd_out_gpu"), tensors["out"].ravel(), atol=1e-4)


@works("--bias")
def test_bias(conv, dump, name, tmp_path):
    np.zeros(6 * 4 * 9, "f4").tofile(tmp_path / "zeros")
    conv(name, 1, "-e", "zeros", "-o", 1)
    assert dump("bias").any() and (dump("fwd_out_gpu").reshape(2, 6, 36) == dump("bias")[:, None]).all()


@works("--iter")
def test_iterations(conv, name):
    assert "Forward Conv. runs: 7, of which 6 are timed" in conv(name, 7, "--log-level", "debug").stderr


@works("--time")
def test_time(conv, name):
    assert "GPU Kernel Time" in conv(name, 1).stdout and "GPU Kernel Time" not in conv(name, 0).stdout


@works("--wall")
def test_wall(conv, name):
    assert ["Wall-clock Time" in conv(name, level).stdout for level in range(3)] == [False, True, True]


@works("--search")
def test_search(conv, name, tmp_path):
    env = {"FERRULE_PROBLEM_CACHE": str(tmp_path / "cache.json")}
    for value in (0, 1):
        conv("-S", -1, name, value, env=env)
        records = json.loads((tmp_path / "cache.json").read_text())["records"]
        assert any(record["tuned"] for record in records) == bool(value)


@works("--solution")
def test_solution(conv, name):
    assert "Solution: 5/ConvWinograd" in conv(name, 5).stdout
    assert "Solution: 1/ConvDirectNaive" in conv(name, "ConvDirectNaive").stdout
    assert "solutions available" not in conv(name, -1).stdout


@works("--verify")
def test_verify(conv, name):
    assert "Verifies OK" in conv(name, 1).stdout and "Verifies" not in conv(name, 0).stdout


@works("--dump_output")
def test_dump_output(conv, dump, name, tmp_path):
    conv(name, 0)
    assert not any(tmp_path.iterdir())
    conv(name, 1)
    assert dump("fwd_out_gpu").size == 2 * 6 * 36


@works("--in_data")
def test_files(conv, dump, name, tmp_path):
    tensor, size = {
        "--in_data": ("in", 2 * 4 * 64),
        "--weights": ("wei", 6 * 4 * 9),
        "--in_bias": ("bias", 6),
        "--dout_data": ("dout", 2 * 6 * 36),
    }[long_name(name)]
    values = np.random.default_rng(0).normal(size=size).astype("f4")
    values.tofile(tmp_path / "given")
    assert conv(name, "given", "-F", 0, "-b", 1, "-o", 1).stdout.count("Verifies OK") == 4
    np.testing.assert_array_equal(dump(tensor), values)


@works("--printconv")
def test_printconv(conv, name):
    assert stats(conv(name, 0))["flopCnt"] == stats(conv())["flopCnt"]
