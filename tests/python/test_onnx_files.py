"""Odd but valid files work, and each kind of bad file gets one clear message."""

import gzip
import io
import json
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import constant_model, failures, model, random, refusal, run, save, write_case

WEIGHTS = random(80, 80)
X = random(2, 80)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"


def linear():
    return model("g (float[2,80] x) => (float[2,80] y) { y = MatMul(x, w) }", w=WEIGHTS)


def with_external_weights(folder, location="weights.bin", **entries):
    """Saves the model, but not the weights."""
    proto = linear()
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return save(proto, folder / "model.onnx")


def assert_linear(ferrule, path):
    np.testing.assert_allclose(run(ferrule, path, {"x": X})[0], X @ WEIGHTS, atol=1e-5, rtol=1e-5)


def zipped():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return stream.getvalue()


def safetensors(header_size):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).ljust(header_size)
    return header_size.to_bytes(8, "little") + header.encode() + bytes(4)


FOREIGN_FILES = {
    "empty": (b"", "is empty"),
    "lfs": (LFS_POINTER, "git lfs pull"),
    "html": (b"<!DOCTYPE html>\n<html><body>model.onnx</body></html>", "HTML page"),
    "html_after_blanks": (b"\xef\xbb\xbf\n\n\n<html lang=en>", "HTML page"),
    "torch_zip": (zipped(), "PyTorch checkpoint"),
    "torch_pickle": (pickle.dumps({"weight": [1.0]}, protocol=2), "PyTorch checkpoint"),
    "pickle": (pickle.dumps({"weight": [1.0]}), "pickle"),
    "safetensors": (safetensors(80), "safetensors"),
    "safetensors_starting_like_onnx": (safetensors(0x108), "safetensors"),
    "gzip": (gzip.compress(linear().SerializeToString()), "gzip"),
    "text": (b"Entry not found", "not an ONNX model"),
    "zeros": (bytes(1000), "not an ONNX model"),
    "tensor": (numpy_helper.from_array(X).SerializeToString(), "not an ONNX model"),
}


@pytest.mark.parametrize("kind", FOREIGN_FILES)
def test_foreign_file(ferrule, tmp_path, kind):
    content, cause = FOREIGN_FILES[kind]
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    assert cause in refusal(ferrule, path).removeprefix(f"error: {path}")


def test_missing_file_and_a_directory(ferrule, tmp_path):
    assert "no such file" in refusal(ferrule, tmp_path / "absent.onnx").lower()
    assert "folder" in refusal(ferrule, tmp_path)


def test_every_cut_is_called_truncated(ferrule, tmp_path):
    proto = model("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=random(2))
    del proto.opset_import[1:]
    whole = proto.SerializeToString()
    folders = [tmp_path / str(size) for size in range(1, len(whole))]
    for folder in folders:
        folder.mkdir()
        (folder / "model.onnx").write_bytes(whole[: int(folder.name)])
    messages = failures(ferrule, folders)
    assert [folder.name for folder in folders if "is truncated" not in messages[folder.name]] == []


def test_path_with_spaces_and_accents(ferrule, tmp_path):
    path = tmp_path / "mes modèles" / "réseau final.onnx"
    path.parent.mkdir()
    onnx.save(linear(), path, save_as_external_data=True, location="poids à part.data")
    assert_linear(ferrule, path)


def test_external_weights_at_an_odd_offset_in_a_subfolder(ferrule, tmp_path):
    (tmp_path / "a..b").mkdir()
    (tmp_path / "a..b/w").write_bytes(b"pad" + WEIGHTS.tobytes() + b"more")
    assert_linear(ferrule, with_external_weights(tmp_path, "./a..b/w", offset=3))


def test_symbolic_links_of_a_download_cache(ferrule, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    with_external_weights(blobs).rename(blobs / "1111")
    (blobs / "2222").write_bytes(WEIGHTS.tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1111")
    (snapshot / "weights.bin").symlink_to("../../blobs/2222")
    assert_linear(ferrule, snapshot / "model.onnx")


def test_links_to_a_store_that_cached_models_share(ferrule, tmp_path):
    own, shared, snapshot = tmp_path / "m/blobs", tmp_path / "blobs/ab", tmp_path / "m/snapshots/main/onnx"
    with_external_weights(own).rename(own / "1111")
    for folder in (shared, snapshot):
        folder.mkdir(parents=True)
    (shared / "abcd").write_bytes(WEIGHTS.tobytes())
    (own / "2222").symlink_to("../../blobs/ab/abcd")
    (snapshot / "model.onnx").symlink_to("../../../blobs/1111")
    (snapshot / "weights.bin").symlink_to("../../../blobs/2222")
    assert_linear(ferrule, snapshot / "model.onnx")


@pytest.mark.parametrize(("link", "target"), [("w", "../model2/w"), ("sub", "../model2")])
def test_link_that_leaves_the_folder(ferrule, tmp_path, link, target):
    (tmp_path / "model2").mkdir()
    (tmp_path / "model2/w").write_bytes(WEIGHTS.tobytes())
    path = with_external_weights(tmp_path / "model", "w" if link == "w" else "sub/w")
    (path.parent / link).symlink_to(target)
    assert "not inside the model's folder" in refusal(ferrule, path)


@pytest.mark.parametrize(
    ("content", "entries", "cause"),
    [
        (None, {}, 'weights.bin" is missing'),
        (b"", {}, "too short"),
        (WEIGHTS.tobytes()[:-1], {}, "too short"),
        (WEIGHTS.tobytes(), {"offset": 2**63 - 1}, "too short"),
        (WEIGHTS.tobytes(), {"offset": -4}, "not a number of bytes"),
        (WEIGHTS.tobytes(), {"offset": 10**30}, "not a number of bytes"),
        (WEIGHTS.tobytes(), {"length": 8}, "needs 25600 bytes"),
        (LFS_POINTER, {}, "git lfs pull"),
    ],
    ids=range(8),
)
def test_bad_weights_file(ferrule, tmp_path, content, entries, cause):
    if content is not None:
        (tmp_path / "weights.bin").write_bytes(content)
    assert cause in refusal(ferrule, with_external_weights(tmp_path, **entries))


@pytest.mark.parametrize("location", ["../outside.bin", "sub/../../outside.bin", "{root}/outside.bin", ""])
def test_weights_outside_the_folder(ferrule, tmp_path, location):
    (tmp_path / "outside.bin").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "model/sub").mkdir(parents=True)
    path = with_external_weights(tmp_path / "model", location.format(root=tmp_path))
    assert "not inside the model's folder" in refusal(ferrule, path)


def test_raw_and_typed_encodings(ferrule, tmp_path):
    folders = []
    for code in [*range(1, 8), *range(9, 14), TensorProto.BFLOAT16]:
        dtype = helper.tensor_dtype_to_np_dtype(code)
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 1] if dtype.kind in "iu" else [-2.5, 0, 1 / 3]
        for repeats in (0, 1, 2000):
            array = np.tile(np.array(values, dtype), (repeats, 1))
            for raw in (False, True):
                tensor = helper.make_tensor("w", code, array.shape, array.tobytes() if raw else array, raw)
                folder = tmp_path / f"{dtype}-{repeats}-{raw}"
                folders.append(write_case(folder, constant_model(tensor), [([], [array])], rtol=0, atol=0))
    assert failures(ferrule, folders) == {}


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def delimited(field, content):
    return varint(field << 3 | 2) + varint(len(content)) + content


def test_unpacked_and_split_fields(ferrule, tmp_path):
    """The onnx package cannot write these, but other protobuf libraries do."""
    encodings = {
        np.float32: lambda x: (4, 5, x.tobytes()),
        np.float64: lambda x: (10, 1, x.tobytes()),
        np.int8: lambda x: (5, 0, varint(int(x))),
        np.float16: lambda x: (5, 0, varint(int(x.view(np.uint16)))),
        np.int64: lambda x: (7, 0, varint(int(x))),
        np.uint32: lambda x: (11, 0, varint(int(x))),
    }
    folders = []
    for dtype, encode in encodings.items():
        array = np.array([-3, 100, 7, -1]).astype(dtype)
        proto = model("g (float[4] x) => (x) {}")
        proto.graph.input[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        folder = write_case(tmp_path / array.dtype.name, proto, [([array], [array])], rtol=0, atol=0)
        tensor = delimited(1, varint(4)) + b"\x10" + varint(helper.np_dtype_to_tensor_dtype(array.dtype))
        for i, (field, wire_type, content) in enumerate(map(encode, array)):
            tensor += delimited(field, content) if i % 2 else varint(field << 3 | wire_type) + content
        (folder / "test_data_set_0/input_0.pb").write_bytes(tensor)
        folders.append(folder)
    assert failures(ferrule, folders) == {}


def test_any_nonzero_byte_is_true(ferrule, tmp_path):
    tensor = helper.make_tensor("w", TensorProto.BOOL, [3], b"\x00\x02\xff", raw=True)
    [output] = run(ferrule, save(constant_model(tensor), tmp_path / "model.onnx"), {})
    assert output.tobytes() == b"\x00\x01\x01"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [2**40], "float_data": [1]}, "the file holds 4"),
        ({"dims": [2**40], "raw_data": b"1234"}, "the file holds 4"),
        ({"dims": [2**62, 2**62]}, "too"),
        ({"dims": [-1]}, "negative"),
        ({"dims": [1] * 33, "float_data": [1]}, "more than 32 axes"),
        ({"data_type": TensorProto.STRING}, "string is not supported"),
        ({"data_type": TensorProto.COMPLEX64}, "complex64 is not supported"),
    ],
    ids=range(7),
)
def test_bad_tensor(ferrule, tmp_path, fields, cause):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})
    proto = model("g () => (float y) { y = Identity(w) }")
    proto.graph.initializer.append(tensor)
    assert cause in refusal(ferrule, save(proto, tmp_path / "model.onnx")).partition('tensor "w": ')[2]


def test_deep_nesting_is_refused(ferrule, tmp_path):
    graph = b""
    for _ in range(5000):
        graph = delimited(1, delimited(4, b"If") + delimited(5, delimited(6, graph)))
    path = tmp_path / "model.onnx"
    path.write_bytes(b"\x08\x0a" + delimited(7, graph) + delimited(8, b"\x10\x12"))
    assert "nest more than" in refusal(ferrule, path)


def sparse_model(indices, as_attribute):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    proto = model("g () => (y) { y = Neg(w) }")
    if as_attribute:
        proto.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        proto.graph.sparse_initializer.append(sparse)
    return proto


@pytest.mark.parametrize("as_attribute", [False, True])
@pytest.mark.parametrize(("good", "bad"), [([1, 5], [1, 6]), ([[0, 1], [1, 2]], [[0, 3], [1, 2]])])
def test_sparse_constants(ferrule, tmp_path, good, bad, as_attribute):
    [y] = run(ferrule, save(sparse_model(good, as_attribute), tmp_path / "good.onnx"), {})
    np.testing.assert_array_equal(y, [[0, -5, 0], [0, 0, -7]])
    assert "out of range" in refusal(ferrule, save(sparse_model(bad, as_attribute), tmp_path / "bad.onnx"))
