"""`perf` and `time`. Every printed figure is worked out again from the report's samples."""

import json
import math
import re
import statistics

import numpy as np
import pytest
from cli_support import given, layers_model, outputs_of, refusal


def trim(samples):
    quarter = len(samples) // 4
    return statistics.fmean(sorted(samples)[quarter : len(samples) - quarter])


def perf(ferrule, model, *flags):
    path = model.parent / "rapport d'été.json"
    text = ferrule("perf", model, "--cpu", "--report", path, *flags).stdout
    listing, summary, closing = (part.splitlines() for part in text.split("\n\n"))
    assert listing[0].startswith("Target: cpu (") and summary[0] == "Summary:"
    return listing[1:], summary[1:], closing, json.loads(path.read_text())


def assert_reads(lines, expected):
    """Each expected line is a pattern with # for each figure, and then the figures."""
    for line, (pattern, *figures) in zip(lines, expected, strict=True):
        match = re.fullmatch(re.escape(pattern).replace(r"\#", r"(-?[\d.]+(?:e[-+]\d+)?)"), line)
        assert match, (line, pattern)
        assert [float(text) for text in match.groups()] == pytest.approx(figures, rel=1e-5), line


@pytest.mark.parametrize("n", [1, 3, 10, 100, 101])
def test_closing_block(ferrule, tmp_path, n):
    *_, closing, report = perf(ferrule, layers_model(tmp_path)[0], "--batch", 4, *(["-n", n] * (n != 100)))
    runs, walks = sorted(report["samples_ms"]), report["overhead_samples_ms"]
    assert len(runs) == len(walks) == n
    total, steps = trim(runs), sum(trim(step["samples_ms"]) for step in report["steps"])
    p90, p95, p99 = (runs[math.floor(p * (n - 1))] for p in (0.9, 0.95, 0.99))
    overheads = [trim(walks), total - steps]
    operations, moved, floor = (
        sum(step[key] for step in report["steps"]) for key in ("operations", "bytes", "floor_ms")
    )
    expected = [
        ("Batch size: #", 4),
        ("Rate: # inferences/sec", 4000 / total),
        ("Total time: #ms", total),
        ("Min time: #ms", runs[0]),
        ("Max time: #ms", runs[-1]),
        ("Mean time: #ms", statistics.fmean(runs)),
        ("Median time: #ms", statistics.median(runs)),
        ("Percentile(99%) time: #ms", p99),
        ("Total instructions time: #ms", steps),
        ("Overhead time: #ms, #ms", *overheads),
        ("Overhead: #%, #%", *(round(100 * ms / total) for ms in overheads)),
        ("Percentiles (90%, 95%, 99%): (#ms, #ms, #ms)", p90, p95, p99),
        ("Kernels: #", len(report["steps"])),
        ("Work: # GFLOP, # MB", operations / 1e9, moved / 1e6),
        (
            "Achieved: # TFLOP/s, # GB/s",
            *(float(f"{x / total:.4g}") for x in (operations / 1e9, moved / 1e6)),
        ),
        ("Floor: #ms, #% of Total time", floor, round(100 * floor / total)),
    ]
    assert_reads(closing, expected)
    stated = [report[key] for key in ("total_ms", "median_ms", "rate")]
    assert stated == pytest.approx([total, statistics.median(runs), 4000 / total])


def test_listing_and_summary(ferrule, tmp_path):
    listing, summary, _, report = perf(ferrule, layers_model(tmp_path)[0], "-n", 9)
    whole, groups = sum(step["ms"] for step in report["steps"]), {}
    for line, step in zip(listing, report["steps"], strict=True):
        assert len(step["samples_ms"]) == 9 and step["ms"] == pytest.approx(trim(step["samples_ms"]))
        assert line.startswith(f"{step['text']} [{step['solver']}") and step["detail"] in line
        assert all(f'"{name}"' in line for name in step["nodes"])
        assert line.endswith(f": {step['ms']:g}ms, {math.ceil(100 * step['ms'] / whole)}%")
        rates = step["operations"] / step["ms"] / 1e9, step["bytes"] / step["ms"] / 1e6
        assert (step["tflops"], step["gb_per_s"]) == pytest.approx(rates)
        assert " ({:.4g} TFLOP/s, {:.4g} GB/s): ".format(*rates) in line
        groups.setdefault(step["group"], []).append(step["ms"])
    assert {"fc1", "fc2", "fc3"} <= {name for step in report["steps"] for name in step["nodes"]}
    expected = [
        (
            f"{name}: #ms / # = #ms, #%",
            sum(ms),
            len(ms),
            statistics.fmean(ms),
            math.ceil(sum(ms) / whole * 100),
        )
        for name, ms in sorted(groups.items(), key=lambda group: -sum(group[1]))
    ]
    assert_reads(summary, expected)
    assert list(report["setup_ms"]) == ["import", "start_device", "compile", "search", "bind", "weights"]
    assert report["target"] == "cpu" and report["device"]
    assert report["weight_bytes"] >= 3 * 16 * 16 * 4 and report["scratch_bytes"] > 0


def test_detailed_summary(ferrule, tmp_path):
    flags = ["-d", "-n", 1, "--batch", 3, "--default-dyn-dim", "{min:1,max:4}"]
    _, summary, _, _ = perf(ferrule, layers_model(tmp_path)[0], *flags)
    assert any(line.startswith("matmul<f32(3x16, 16x16)>: ") for line in summary)


def test_node_names_stay_text(ferrule, tmp_path):
    name = 'é "x"\n\nRate: {} \x1b[2J'
    listing, _, _, report = perf(ferrule, layers_model(tmp_path, name)[0], "-n", 1)
    assert len(listing) == len(report["steps"]) and "\x1b" not in listing[0]
    assert name in report["steps"][0]["nodes"]


def test_time(ferrule):
    assert re.fullmatch(
        r"Target: ref .*\nTotal time: [\d.e-]+ms\n", ferrule("time", "--test", "--ref").stdout
    )


@pytest.mark.parametrize("command", ["perf", "time"])
@pytest.mark.parametrize("flags", [[], ["--enable-offload-copy"]])
def test_timed_runs_compute_the_model(ferrule, tmp_path, command, flags):
    model, function = layers_model(tmp_path)
    x = np.random.default_rng(4).normal(size=(3, 16)).astype("f4")
    (y,) = outputs_of(ferrule, model, *given(tmp_path, x=x), "-n", 2, *flags, command=command)
    np.testing.assert_allclose(y, function(x), atol=1e-5)


def test_unwritable_report_loses_no_figures(ferrule, tmp_path):
    words = ["perf", "--test", "-n", 1, "--report", tmp_path / "absent" / "report.json"]
    assert "cannot be written" in refusal(ferrule, *words)
    assert "Rate: " in ferrule(*words, check=False).stdout
