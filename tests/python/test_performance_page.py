"""docs/performance.md and its chart say what bench/results says."""

import dataclasses
from xml.etree import ElementTree

from bench import page
from ferrule_bench.results import PeerResult, Results
from tests.python.bench_support import row
from tests.python.conftest import ROOT


def test_the_page_is_current():
    for name, text in page.generate(ROOT / "bench/results").items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run `python -m bench.page`"


def test_losses_are_shown_and_a_wrong_row_does_not_count(tmp_path):
    peer = PeerResult("peer", {}, 1.0, 0.0, row().timing)
    rows = [
        row("<win> & co", 400, peer=peer),
        row("loss", 25, peer=peer),
        row("timm:xception41:8", 300, peer=peer),
        row("loss:int4", 900, peer=peer),
    ]
    rows.append(dataclasses.replace(rows[0], name="wrong", status="failed", reason="over the bound"))
    Results("gpu", "a card", rows).save(tmp_path / "h100.json")
    text, chart = page.generate(tmp_path).values()
    assert "faster on 1 of 2 rows, and the geometric mean of the speeds is **1.00x**" in text
    assert "| loss | 1 | 40.00 | 10.00 | 0.25x |" in text and "- wrong: failed: over the bound." in text
    assert "| loss:int4 | 1 |" in text
    labels = list(ElementTree.fromstring(chart).itertext())
    assert {"<win> & co", "4.00x", "0.25x", "3.00x"} <= set(labels) and "wrong" not in labels
