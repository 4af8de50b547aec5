"""docs/migrating.md: what it refuses or warns of is said by name, and what works has a test of its effect."""

import importlib
import re

import pytest
from cli_support import refusal
from migration_table import ROWS, TRIED


def cases(status):
    return [
        pytest.param(program, row, name, id=f"{program}-{name}")
        for row in ROWS.values()
        if row.status == status
        for program, name in row.cases()
    ]


def call_with(row, name):
    """The words and the variables of a call that uses it."""
    usual = ["verify", "--test", "--ref"]
    if row.link == "MIOpenDriver":
        usual = ["conv", "--cpu", "-n", 1, "-H", 4, "-W", 4, "-F", 1, "-S", 0]
    if row.section.startswith("Variables"):
        return usual, {name: "1"}
    if row.section.startswith("Commands"):
        return [name], {}
    return [*usual, *["-p"] * (row.section == "Passes"), *name.split()], {}


def assert_names_both(message, row, name):
    given = name.split()[0]
    long_name = next(n for n in row.names[row.names.index(name) :: -1] if len(n.split()[0]) > 2).split()[0]
    assert given in message if len(given) > 2 else long_name in message
    assert row.counterparts[0] in message


@pytest.mark.parametrize(("drive", "row", "name"), cases("refused"), indirect=["drive"])
def test_refused_by_name_with_the_counterpart(drive, row, name):
    words, env = call_with(row, name)
    assert_names_both(refusal(drive, *words, env=env), row, name)


@pytest.mark.parametrize(("drive", "row", "name"), cases("warns"), indirect=["drive"])
def test_warned_of_by_name_with_the_counterpart(drive, row, name):
    words, env = call_with(row, name)
    (warning,) = re.findall("^warning: .* has no effect: .*", drive(*words, env=env).stderr, re.M)
    assert_names_both(warning, row, name)


def test_every_other_row_has_a_test_of_its_effect():
    for part in ("driver", "variables", "conv"):
        importlib.import_module(f"test_migrating_{part}")
    assert {first for first, row in ROWS.items() if row.status not in ("refused", "warns")} == TRIED


def test_the_page_has_every_old_variable_and_every_flag_of_conv(ferrule):
    names = {name.split()[0] for row in ROWS.values() for name in row.names}
    assert set(re.findall(r"`(MI\w+)`", ferrule("settings").stdout)) <= names
    assert set(re.findall(r"^  -.,(--\w+)", ferrule("conv", "--help").stdout, re.M)) <= names


@pytest.mark.parametrize("drive", ["migraphx-driver"], indirect=True)
def test_the_link_says_who_answers(ferrule, drive):
    for result in (drive("params", "--test"), ferrule("/opt/rocm/bin/migraphx-driver", "params", "--test")):
        first, *_, last = result.stderr.splitlines()
        assert re.fullmatch(r"Running \[ Ferrule Version: [\d.]+ \]: migraphx-driver params --test", first)
        assert re.fullmatch(r"Complete in [\d.]+ s", last) and result.stdout.startswith("a: f32[4, 5]")


def test_a_pass_of_migraphx_cannot_be_disabled_in_silence(ferrule):
    env = {"MIGRAPHX_DISABLE_PASSES": "fuse_pointwise"}
    assert "FERRULE_DISABLE_POINTWISE_FUSION" in refusal(ferrule, "run", "--test", "--cpu", env=env)
