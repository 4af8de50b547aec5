"""`ferrule-bench compare` and `rank`, and the results file that they read."""

import json

import pytest

from ferrule_bench.comparison import compare
from ferrule_bench.errors import UsageError
from ferrule_bench.reports import ranking
from ferrule_bench.results import PeerResult, Results, RowResult, Step
from ferrule_bench.timing import NOISE_LIMIT, Timing
from ferrule_bench.trial import fastest_first
from tests.python.bench_support import STORED, altered_build, bench, measure, row, save_model

MERGE, CHECK = ("OK to merge", 0), ("Check results before merge 🔆", 3)
REFUSE = ("This build is not recommended to merge 🔴", 1)
MISSING = RowResult("model", 1, "fp32", "missing")


def results(*rows):
    return Results("cpu", "a processor", list(rows))


@pytest.mark.parametrize(
    ("old", "new", "mark", "verdict"),
    [
        (row(), row(rate=102.9), "✅", MERGE),
        (row(), row(rate=95.1), "✅", MERGE),
        (row(), row(rate=103), "🔆", CHECK),
        (row(), row(rate=95), "🔴", REFUSE),
        (row(), row(rate=200, status="failed", reason="wrong\nmore"), "🔴 broke: wrong", REFUSE),
        (row(), MISSING, "🔴 broke:", REFUSE),
        (row(), None, "❔ not run", CHECK),
        (MISSING, MISSING, "⚪ missing", MERGE),
        (None, row(), "🔆 new", CHECK),
        (None, row(status="failed"), "🔴 fails:", REFUSE),
        (row(status="failed"), row(), "🔆 mended", CHECK),
        (row(status="failed"), row(status="failed"), "❔ fails:", CHECK),
        (row(), row(noise=0.1), "❔ inconclusive: noise of 10%", CHECK),
        (row(noise=0.1), row(rate=92), "❔ inconclusive: noise of 10%", CHECK),
        (row(noise=0.1), row(rate=50), "🔴", REFUSE),
        (row(noise=0.1), row(rate=150), "🔆", CHECK),
    ],
)
def test_marks_and_verdicts(old, new, mark, verdict):
    text, status = compare(*(results(row("steady"), *filter(None, [each])) for each in (old, new)))
    lines = text.splitlines()
    assert lines[-3].endswith(f"| {mark} |")
    assert (lines[-1], status) == verdict


def test_the_table_keeps_names_as_text(tmp_path):
    for name, rate in [("old", 1234.5), ("new", 1240)]:
        results(row("bert_large |<b>@x\n_a_", rate)).save(tmp_path / name)
    assert bench("compare", tmp_path / "old", tmp_path / "new").stdout.splitlines()[2:5] == [
        "| Test | Batch | Rate new | Rate old | Diff | Compare |",
        "| --- | --- | --- | --- | --- | --- |",
        r"| bert_large \|\<b\>\@x \_a\_ | 1 | 1,240.00 | 1,234.50 | +0.45% | ✅ |",
    ]


def test_other_devices_and_unrelated_rows_are_refused(tmp_path):
    results(row()).save(tmp_path / "old")
    for new, message in [
        (Results("cpu", "another", [row()]), "different devices"),
        (results(row("x")), "no row"),
    ]:
        new.save(tmp_path / "new")
        assert message in bench("compare", tmp_path / "old", tmp_path / "new", status=2).stderr


def test_a_slowed_build_is_marked_red(tmp_path):
    """The solver of last resort is many times slower, which no noise hides."""
    model = save_model(tmp_path / "model.onnx", width=256)
    fast = altered_build(tmp_path / "fast", "")
    slow = altered_build(tmp_path / "slow", "export FERRULE_DISABLE_SOLVERS=gemm,onednn")
    words = [model, "--batch=128", "--against", fast, "--rounds=3", "-n9"]
    text, _ = measure("run", tmp_path, *words, ferrule=slow, status=1)
    assert "% | 🔴 |" in text and text.endswith(f"{REFUSE[0]}\n")
    assert bench(
        "compare", tmp_path / "results.against.json", tmp_path / "results.json", status=1
    ).stdout.endswith(f"{REFUSE[0]}\n")


def test_noise_is_a_drift_and_not_an_outlier():
    steady = Timing.of([[2.0] * 49 + [90.0] + [2.0] * 50], batch=8)
    assert (steady.median_ms, steady.rate, steady.noise, steady.percentiles_ms["99"]) == (2, 4000, 0, 2)
    assert Timing.of([[2.0] * 60 + [2.3] * 30], 1).noise > NOISE_LIMIT
    assert Timing.of([[90.0] * 30, *[[2.0] * 30] * 4], 1).noise == 0
    assert Timing.of([[2.0] * 30, [2.3] * 30], 1).noise > NOISE_LIMIT
    assert Timing.of([[90.0] * 30, *[[2.0] * 30] * 4], 1).noise == 0


def test_rows_are_ranked_by_distance_from_their_floor():
    steps = [Step("@1 = conv(x)", "direct", 4.0, 0.5)]
    rows = [
        row("unknown"),
        row("near", floor_ms=8.0),
        row("far", floor_ms=2.0, costliest_steps=steps),
        MISSING,
    ]
    assert ranking(rows).splitlines() == [
        "1. far: 10.00 ms, 5.0 times its floor of 2 ms",
        "    - 4 ms (floor 0.5), direct: `@1 = conv(x)`",
        "2. near: 10.00 ms, 1.2 times its floor of 8 ms",
        "3. unknown: 10.00 ms, no floor is known",
    ]


def test_the_first_format_opens_whole(tmp_path):
    def holds(whole, part):
        if isinstance(part, dict):
            return all(holds(whole[key], value) for key, value in part.items())
        if isinstance(part, list):
            return all(holds(*pair) for pair in zip(whole, part, strict=True))
        return whole == part

    Results.load(STORED / "results.json").save(tmp_path / "again.json")
    stored, again = (
        json.loads(path.read_text()) for path in (STORED / "results.json", tmp_path / "again.json")
    )
    assert holds(again, stored) and stored["rows"][0]["peer"]["timing"]["rate"] > 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_opens(tmp_path, encoding):
    text = (STORED / "results.json").read_text().replace('"rows"', '"comment": "mine", "rows"')
    (tmp_path / "saved.json").write_text(text, encoding, newline="\r\n")
    assert Results.load(tmp_path / "saved.json") == Results.load(STORED / "results.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('_results": 1', '_results": 2', "needs a newer ferrule-bench"),
        ("ferrule_bench_results", "other", "is not a file that"),
        ('"rows": [', '"rows": ', "is damaged"),
        ('"batch": 1', '"batch": "one"', 'batch cannot be "one"'),
        ('"batch": 1,', "", "rows lacks 'batch'"),
        ('"status": "ok"', '"status": "fine"', "status cannot be"),
        ('"rate": 100.0', '"rate": NaN', "rate cannot be NaN"),
        ('"rate": 100.0', '"rate": 0', "not positive"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_cause(tmp_path, old, new, message):
    path = tmp_path / "results.json"
    results(row()).save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UsageError, match=message):
        Results.load(path)


@pytest.mark.parametrize(("error", "first"), [(1e-6, "rival"), (0.1, "usual"), (None, "usual")])
def test_the_faster_peer_counts_unless_it_is_wrong(error, first):
    usual, rival = (
        PeerResult("usual", {}, 0, 0.0, row(rate=100).timing),
        PeerResult("rival", {}, 0, error, row(rate=200).timing),
    )
    assert fastest_first([usual, rival])[0].name == first
