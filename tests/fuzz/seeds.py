"""Writes small sound files for a fuzzer to start from: python -m tests.fuzz.seeds READER FOLDER"""

import io
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.random_graphs.generate import random_graph

TESTS = Path(__file__).parents[1]
LARGEST = 8192


def onnx_seeds():
    """ONNX's node tests, also with constant operands and with open dimensions, and random graphs."""
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases() if "expanded" not in case.name]
    for number, case in enumerate(cases):
        graph = case.model.graph
        for port, array in zip(graph.input, case.data_sets[0][0], strict=False):
            if isinstance(array, np.ndarray | np.generic) and array.size <= 8:
                graph.initializer.append(numpy_helper.from_array(np.asarray(array), port.name))
            elif number % 2 and port.type.tensor_type.shape.dim:
                port.type.tensor_type.shape.dim[0].dim_param = "n"
        yield case.model.SerializeToString()
    for seed in range(200):
        yield random_graph(seed).model().SerializeToString()
    for path in TESTS.glob("onnx/cases/*/*/input_0.pb"):
        yield path.read_bytes()
    external = onnx.TensorProto(name="w", data_type=1, dims=[5000], data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": "weights.bin", "offset": "3", "length": "20000"}.items():
        external.external_data.add(key=key, value=value)
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]> g () => (y) { y = Neg(w) }')
    model.graph.initializer.append(external)
    yield model.SerializeToString()


def fields(message):
    """Each length-delimited field of a message that has no others: its number, contents and encoding."""
    at = 0
    while at < len(message):
        head = re.match(rb"(?s).[\x80-\xff]*.", message[at : at + 6])[0]
        end = at + len(head) + sum((byte & 127) << 7 * i for i, byte in enumerate(head[1:]))
        yield head[0] >> 3, message[at + len(head) : end], message[at:end]
        at = end


def graph_def_seeds():
    """Each output of the stored graphs, with the nodes that it needs."""
    for path in TESTS.glob("tf/cases/*.pb"):
        needs, encodings = {}, {}
        for node, encoding in ((node, encoding) for n, node, encoding in fields(path.read_bytes()) if n == 1):
            name, *inputs = (text.lstrip(b"^").split(b":")[0] for n, text, _ in fields(node) if n in (1, 3))
            encodings[name] = encoding
            needs[name] = {name}.union(*(needs.get(source, ()) for source in inputs))
            if name.startswith(b"out/"):
                yield b"".join(encodings[needed] for needed in sorted(needs[name]))


def npy_seeds():
    for number, code in enumerate(["?", "<i1", ">i2", "<u4", ">i8", "<f2", ">f4", "<f8"]):
        for shape in ((), (0, 2), (2, 3, 2)):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, code, "CF"[number % 2]), (1 + number % 3, 0))
            yield file.getvalue()


def saved_seeds():
    """With the digest that the fuzzer's build has in place of its own, so that their caches are read too."""
    for path in TESTS.glob("model/format*/*.ferrule"):
        yield re.sub(rb"[0-9a-f]{64}", b"0" * 64, path.read_bytes())[:-1] + b"\0"


def text_seeds():
    """The graphs of the passes' and the targets' cases."""
    for path in [*TESTS.glob("passes/cases/*"), *TESTS.glob("targets/cases/*")]:
        text = re.sub(
            r"(?m)^for (\w+) in (\S+).*?: (.*)", lambda m: m[3].replace(f"${m[1]}", m[2]), path.read_text()
        )
        for case in re.split(r"(?m)^(?:==|case) .*\n", text.replace("$T", "f32").replace("given ", ""))[1:]:
            lines = case.partition("=>")[0].splitlines(keepends=True)
            yield "".join(
                line for line in lines if line.startswith(("%", " ", "input", "output", "symbol", "guard"))
            ).encode()


if __name__ == "__main__":
    reader, folder = sys.argv[1], Path(sys.argv[2])
    seeds = [seed for seed in globals()[f"{reader}_seeds"]() if len(seed) <= LARGEST]
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
