"""`doctor`, on machines that lack one thing after another."""

import re

import pytest
from mocks import with_driver, without


def examine(ferrule, *flags, status=0, **env):
    """By subject: its state, then its text with any fix."""
    result = ferrule("doctor", *flags, env=env, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    lines = re.findall(r"^  (ok|absent|PROBLEM) +(.+?)  +(.*(?:\n +fix: .*)?)", result.stdout, re.M)
    assert all(("fix: " in text) == (state != "ok") for state, _, text in lines)
    assert ("No problems" in result.stdout) == (status == 0)
    return {subject: f"{state}: {text}" for state, subject, text in lines}


def test_a_sound_machine_is_left_as_it_is(ferrule, tmp_path):
    found = examine(
        ferrule, FERRULE_CACHE_DIR=str(tmp_path / "cache"), FERRULE_USER_DB_PATH=str(tmp_path / "db")
    )
    assert found["Device"].startswith("ok: CPU (") and found["Trial run"].startswith("ok")
    assert found["Kernel cache"] == f"ok: {tmp_path}/cache: 0 files, 0.0 MB"
    assert found["Tuning database"] == f"ok: {tmp_path}/db/tuning.sqlite: 0 records"
    assert "H100" in found["Shipped tuning"] and not any(tmp_path.iterdir())


@pytest.mark.emulator
def test_no_driver_is_a_problem_only_for_those_who_want_a_gpu(ferrule):
    assert re.match(
        "absent: .*cannot open.*install NVIDIA's driver",
        examine(ferrule, **without("libcuda."))["Driver"],
        re.S,
    )
    assert examine(ferrule, "--gpu", status=1, **without("libcuda."))["Driver"].startswith("PROBLEM")


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("driver", "status", "subject", "advice"),
    [
        ({"status": 100}, 0, "Card", 'CUDA_VISIBLE_DEVICES is "-1": unset it'),
        ({"status": 803}, 1, "Card", "reboot"),
        ({"status": 34}, 1, "Driver", "the toolkit's stub"),
        ({"version": 11080}, 1, "Driver", "update the driver"),
        ({"major": 7}, 0, "Card 0", "sm_80 or later"),
        ({}, 1, "Trial run", "libcuda.so.1 is too old"),
    ],
)
def test_drivers(ferrule, driver, status, subject, advice):
    assert (
        advice in examine(ferrule, status=status, CUDA_VISIBLE_DEVICES="-1", **with_driver(**driver))[subject]
    )


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("subject", "file"), [("cuDNN", "libcudnn"), ("cuBLASLt", "libcublasLt"), ("NVRTC", "libnvrtc")]
)
def test_a_missing_library_is_a_problem_beside_a_card(ferrule, subject, file):
    found = examine(ferrule, status=1, **with_driver(), **without(file))
    assert (
        found["Card 0"] == "ok: Mock card (sm_90), 40 multiprocessors, 8192 MiB"
        and "unused" in found["Card 1"]
    )
    assert re.match(f"PROBLEM: .*fix: install .*{file}", found[subject], re.S)
    assert examine(ferrule, **with_driver(status=100), **without(file))[subject].startswith("absent")


@pytest.mark.parametrize(
    ("subject", "variable"),
    [("Kernel cache", "FERRULE_CACHE_DIR"), ("Tuning database", "MIOPEN_USER_DB_PATH")],
)
def test_unwritable_folder(ferrule, tmp_path, subject, variable):
    (tmp_path / "file").touch()
    # Permissions would not stop root.
    for folder in (tmp_path / "file" / "below", "/proc/self"):
        finding = examine(ferrule, status=1, **{variable: str(folder)})[subject]
        assert f"PROBLEM: {folder} cannot be written" in finding and f"fix: set {variable}" in finding


def test_no_home(ferrule):
    found = examine(ferrule, status=1, HOME="", XDG_CONFIG_HOME="", XDG_CACHE_HOME="", FERRULE_CACHE_DIR="")
    assert "HOME is not set" in found["Kernel cache"] and "HOME is not set" in found["Tuning database"]


def test_database_is_counted_and_never_touched(ferrule, tmp_path):
    env, database = {"FERRULE_USER_DB_PATH": str(tmp_path)}, tmp_path / "tuning.sqlite"
    ferrule("conv", "--cpu", "-n", 1, "-F", 1, env=env | {"FERRULE_FIND_ONLY_SOLVER": "4"})
    assert examine(ferrule, **env)["Tuning database"].endswith(": 1 records")
    database.write_bytes(damaged := database.read_bytes()[:200])
    assert examine(ferrule, status=1, **env)["Tuning database"].startswith("PROBLEM")
    assert list(tmp_path.iterdir()) == [database] and database.read_bytes() == damaged


@pytest.mark.gpu
def test_with_a_gpu(ferrule):
    found = examine(ferrule, "--gpu")
    assert all(found[subject].startswith("ok") for subject in ("Driver", "Card 0", "cuDNN", "Trial run"))
