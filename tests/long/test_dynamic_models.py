"""Models whose sizes the data decides, each at several input sizes from one compile."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.python.onnx_models import CPU, GPU, failures, model, write_case


def peer_data_sets(proto, all_inputs):
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    return [(inputs.values(), session.run(None, inputs)) for inputs in all_inputs]


@pytest.mark.parametrize("target", [CPU, GPU])
def test_detector(ferrule, model_file, tmp_path, target):
    proto = onnx.load(model_file("tiny-detector"))
    random = np.random.default_rng(0)
    sizes = [(120, 160), (200, 150), (97, 301)]
    data_sets = peer_data_sets(proto, [{"image": random.random((3, *size), np.float32)} for size in sizes])
    counts = [len(scores) for _, (_, _, scores) in data_sets]
    assert min(counts) > 3 and len(set(counts)) > 1, "the detections must be real, and their number must vary"
    # Boxes are in pixels.
    folder = write_case(tmp_path, proto, data_sets, rtol=1e-3, atol=1e-3)
    assert failures(ferrule, [folder], target, "--compile-once") == {}


def utterances():
    for length in (6, 19, 11):
        random = np.random.default_rng(length)
        yield {
            "input_ids": np.array([[0, *random.integers(43, 130, length - 2), 0]]),
            "style": 0.1 * random.standard_normal((1, 256), np.float32),
            "speed": np.float32([1.1]),
        }


@pytest.mark.parametrize("target", [CPU, GPU])
def test_speech_synthesis_up_to_its_source(ferrule, model_file, tmp_path, target):
    """The source is a sine of a phase summed over the whole utterance, so rounding changes all that follows.
    The pitch that drives it is compared, and the features that the vocoder takes beside it."""
    proto = onnx.load(model_file("kokoro"))
    producers = {node.name: node for node in proto.graph.node}
    pitch = producers["/decoder/decoder/generator/f0_upsamp/Resize"].output[0]
    features = producers["/decoder/decoder/generator/ups.0/ConvTranspose"].output[0]
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (pitch, features))
    folder = write_case(tmp_path, proto, peer_data_sets(proto, utterances()), rtol=1e-3, atol=1e-3)
    assert failures(ferrule, [folder], target, "--compile-once") == {}


@pytest.mark.parametrize("target", [CPU, GPU])
def test_speech_synthesis_from_its_source_on(ferrule, model_file, tmp_path, target):
    """The waveform, when the source's spectrum is the one that ONNX Runtime computed."""
    proto = onnx.load(model_file("kokoro"))
    [source] = [node for node in proto.graph.node if node.name == "/decoder/decoder/generator/Concat_3"]
    spectrum = onnx.helper.make_tensor_value_info(source.output[0], onnx.TensorProto.FLOAT, [1, 22, "frames"])
    proto.graph.output.append(spectrum)
    data_sets = [
        ([*inputs, made], [waveform]) for inputs, (waveform, made) in peer_data_sets(proto, utterances())
    ]
    proto.graph.input.append(proto.graph.output.pop())
    proto.graph.node.remove(source)
    peak = max(float(np.abs(waveform).max()) for _, [waveform] in data_sets)
    folder = write_case(tmp_path, proto, data_sets, rtol=0, atol=1e-3 * peak)
    assert failures(ferrule, [folder], target, "--compile-once") == {}


@pytest.mark.parametrize("flags", [(), ("--compile-once",)], ids=["static", "open"])
@pytest.mark.parametrize("target", [CPU, GPU])
def test_more_than_2_to_the_31_elements(ferrule, tmp_path, target, flags):
    """The loop makes the table exist in memory: one step writes all of it, and others read it."""
    proto = model(
        """g (uint8[n,1] a, uint8[m] b, int64[3] places) => (by_row, by_column, picked, corner) {
        table = Add(a, b) by_row, by_column, picked, corner = Loop(one, yes) <body =
        once (int64 i, bool c) => (go, rows, columns, some, part) { go = Identity(c)
            rows = ReduceMax<keepdims=0>(table, at1) columns = ReduceMax<keepdims=0>(table, at0)
            flat = Reshape(table, last) some = Gather(flat, places)
            turned = Transpose(table) part = Slice(turned, starts, ends) }> }""",
        **{
            "one": 1,
            "yes": True,
            "at0": [0],
            "at1": [1],
            "last": [-1],
            "starts": [-3, -2],
            "ends": [2**40] * 2,
        },
    )
    data_sets = []
    for rows, columns in [(5, 4), (70_001, 33_001)]:
        random = np.random.default_rng(rows)
        a, b = random.integers(0, 100, (rows, 1), np.uint8), random.integers(0, 100, columns, np.uint8)
        a[-1] = 120  # So each column's maximum lies past 2^31.
        places = np.array([1, rows * columns * 19 // 20, rows * columns - 1])
        picked = a[places // columns, 0] + b[places % columns]
        outputs = [a[:, 0] + b.max(), b + a.max(), picked, (a[-2:] + b[-3:]).T]
        data_sets.append(([a, b, places], [output[None] for output in outputs]))
    assert failures(ferrule, [write_case(tmp_path, proto, data_sets)], target, *flags) == {}
