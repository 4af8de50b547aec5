"""The zoo's rows, and the weights and inputs that are generated for them."""

import dataclasses
import zlib

import numpy as np
import pytest

from ferrule_bench import zoo
from ferrule_bench.errors import RowError, UsageError
from ferrule_bench.generate import PIECE, normal_pieces
from ferrule_bench.prepared import Gap, Prepared, Weight
from tests.python.bench_support import STORED, bench


def normal(name, count, mean=0, deviation=1):
    return np.concatenate(list(normal_pieces(name, count, mean, deviation, "float32")))


def test_the_table_has_the_34_rows_and_decoding():
    names = [row.name for row in zoo.TABLE]
    assert len(set(names)) == len(names) == 35 and "tinyllama-decode" in names
    assert all(row.precision == "fp16" for row in zoo.TABLE if row.name.endswith("_fp16"))
    listing = bench("list").stdout
    assert all(f"| {name} |" in listing for name in [*names, "unet", "bert_large"])


def test_a_network_is_known_by_its_name():
    networks = {row.network for row in zoo.ROWS.values()}
    assert len({network.name for network in networks}) == len(networks)


def test_the_cpu_table_has_each_fp32_network_once():
    rows = zoo.rows_called("cpu-table")
    wanted = {row.network.name for row in zoo.rows_called("accuracy") if row.precision == "fp32"}
    assert sorted(row.network.name for row in rows) == sorted(wanted)
    assert {row.batch for row in rows} == {1}


def test_any_timm_model_is_a_row():
    (row,) = zoo.rows_called("timm:resnet26.bt_in1k:8")
    assert (row.batch, row.precision, row.network.config) == (8, "fp16", {"name": "resnet26.bt_in1k"})


@pytest.mark.parametrize("name", ["timm:resnet26", "timm:resnet26:0", "timm:../x:1", "timm:hf-hub:x:1"])
def test_a_malformed_timm_row_is_refused(name):
    with pytest.raises(UsageError, match="timm:MODEL:BATCH"):
        zoo.rows_called(name)


def test_weights_are_normal_and_keyed_by_name():
    weights = normal("fc.weight", PIECE + 1001, 2, 0.5)
    assert (weights.mean(), weights.std()) == pytest.approx((2, 0.5), abs=0.01)
    assert np.array_equal(weights[:1001], normal("fc.weight", 1001, 2, 0.5))
    assert not np.array_equal(weights[:1001], weights[PIECE:])
    assert abs(np.corrcoef(weights, normal("fc.bias", weights.size))[0, 1]) < 0.02


def test_the_generator_never_changes():
    """Prepared networks hold outputs that were computed from these numbers."""
    assert zlib.crc32(normal("fc.weight", PIECE + 5).tobytes()) == 0x13118FEA


@pytest.mark.parametrize(
    "network", [zoo.RESNET50, zoo.BERT_LARGE, zoo.UNET], ids=lambda network: network.name
)
def test_the_first_item_is_the_same_at_every_batch(network):
    for spec in network.inputs:
        assert np.array_equal(spec.generate(1, "timed")[0], spec.generate(3, "timed")[0])


def test_masks_are_all_ones_when_timed_and_otherwise_pad_each_sentence():
    ids, mask = zoo.BERT_LARGE.inputs
    assert mask.generate(8, "timed").all()
    padded = mask.generate(8, "padded")
    assert padded[:, 0].all() and not padded[:, -1].any() and (np.diff(padded) <= 0).all()
    assert len(set(padded.sum(axis=1))) > 4
    assert np.array_equal(ids.generate(8, "timed"), ids.generate(8, "padded"))
    assert (ids.generate(8, "timed") != ids.generate(8, "other")).mean() > 0.99


def test_gaps_and_statistics_survive_the_prepared_file(tmp_path):
    weights = [Weight("w", [2, 3], "float32", 0, 0, 1), Weight("variance", [2], "float32", 64, 0, 1)]
    gaps = [Gap(1, "w", [1, 0]), Gap(2, "variance", [0])]
    samples = dict.fromkeys(["timed", "other"], np.zeros((1, 4), np.float32))
    Prepared(weights, b"abc", gaps, {"variance": np.float16([4, 9])}, samples).save(tmp_path / "x.npz")
    prepared = Prepared.load(tmp_path / "x.npz")
    prepared.write_weights(tmp_path)
    prepared.write_model(tmp_path / "model.pb")
    transposed = normal("w", 6).reshape(2, 3).T.tobytes()
    assert (tmp_path / "model.pb").read_bytes() == b"a%bb%bc" % (transposed, np.float32([4, 9]).tobytes())


def test_a_damaged_prepared_file_is_named(tmp_path):
    whole = (STORED / "policy.npz").read_bytes()
    for damaged in (b"", b"text", whole[:1000], whole[:300] + bytes(50) + whole[350:]):
        (tmp_path / "policy.npz").write_bytes(damaged)
        with pytest.raises(RowError, match=r"policy\.npz is damaged"):
            Prepared.load(tmp_path / "policy.npz")


def test_a_model_is_written_again_when_its_prepared_file_changes(tmp_path):
    prepared = Prepared.load(STORED / "policy.npz")
    written = []
    for graph in (prepared.graph, b"another"):
        dataclasses.replace(prepared, graph=graph).save(tmp_path / "policy.npz")
        bench("prepare", "agentmodel", "--whole", "--prepared", tmp_path, "--work", tmp_path)
        written.append((tmp_path / "policy/model.onnx").read_bytes())
    assert written == [prepared.graph, b"another"]
