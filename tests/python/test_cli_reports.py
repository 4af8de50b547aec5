"""`perf --trace`, `perf --html`, the listings and NVTX ranges, with names that try to be more than text."""

import html.parser
import json
import re
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import onnx
import pytest
from cli_support import F32, layers_model, node, save_model
from mocks import nvtx_ranges
from onnx import TensorProto, helper

# Each name, and how it is shown.
HOSTILE = {
    b"</title><script>alert(\"x\")</script><img src=x onerror='1'> &amp;": None,
    b'"]; evil [label="\\N \\l {a|b}': None,
    b"trailing \\": None,
    "é 名前 🙂 {} %s".encode(): None,
    b"\x1b[2J\x07\r\n\x00": r"\x1b[2J\x07\x0d\x0a\x00",
    "\x9b2J\u202egnp\u2028".encode(): r"\xc2\x9b2J\xe2\x80\xaegnp\xe2\x80\xa8",
    b"\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82": r"\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82",
}


@pytest.fixture(params=HOSTILE, ids=["html", "dot", "backslash", "unicode", "escapes", "c1", "invalid"])
def hostile(request, tmp_path):
    """A model whose node, input, output and open dimension have such names, and the node's name as shown."""
    mark = "~" * len(request.param)
    nodes = [node("Exp", f"i{mark}", f"o{mark}", mark)]
    path = save_model(tmp_path / "<b>.onnx", nodes, {f"i{mark}": (F32, [f"d{mark}", 4])}, {f"o{mark}": F32})
    path.write_bytes(re.sub(mark.encode(), lambda _: request.param, path.read_bytes()))
    return [path, "--default-dyn-dim", "{min:1}"], HOSTILE[request.param] or request.param.decode()


@pytest.fixture
def branching(tmp_path):
    def body(op):
        return helper.make_graph([node(op, "a", op)], op, [], [helper.make_tensor_value_info(op, F32, None)])

    nodes = [node("Mul", "x w", "a"), node("If", "c", "y", then_branch=body("Relu"), else_branch=body("Neg"))]
    inputs = {"x": (F32, [16]), "c": (TensorProto.BOOL, [])}
    return save_model(tmp_path / "model.onnx", nodes, inputs, {"y": F32}, w=np.arange(16, dtype="f4"))


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def profile(ferrule, tmp_path, *words):
    """The report, the trace's slices and the page of one call."""
    report, trace, page = (tmp_path / name for name in ("report.json", "trace.json", "page.html"))
    ferrule("perf", *words, "--report", report, "--trace", trace, "--html", page)
    events = json.loads(trace.read_text())["traceEvents"]
    return json.loads(report.read_text()), [event for event in events if event["ph"] == "X"], Page(page)


def drawn(dot):
    """What Graphviz makes of it: the lines of each node, and the numbers of edges and clusters."""
    result = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, encoding="utf-8", check=True)
    assert result.stderr == ""
    groups = ET.fromstring(result.stdout).findall(".//{*}g")
    kinds = [group.get("class") for group in groups]
    nodes = [[text.text for text in g.findall("{*}text")] for g in groups if g.get("class") == "node"]
    return nodes, kinds.count("edge"), kinds.count("cluster")


def test_trace_holds_the_samples_on_one_clock(ferrule, tmp_path):
    report, slices, _ = profile(ferrule, tmp_path, layers_model(tmp_path)[0], "--cpu", "-n", 25)
    runs = [event["dur"] / 1000 for event in slices if event["cat"] == "run"]
    assert runs == pytest.approx(report["samples_ms"], abs=1e-6)
    for step in report["steps"]:
        events = [event for event in slices if event["args"].get("step") == step["text"]]
        assert [event["dur"] / 1000 for event in events] == pytest.approx(step["samples_ms"][:20], abs=1e-6)
        assert {event["name"] for event in events} == {step["group"]} and events[0]["args"]["nodes"] == step[
            "nodes"
        ]
    stages = {event["name"] for event in slices if event["cat"] == "stage"}
    assert {"importing", "compiling", "pass layout", "binding", "loading weights", "timing runs"} <= stages

    # Perfetto drops a slice that overlaps another of its thread without lying within it.
    ends = []
    spans = ((round(e["ts"] * 1000), round(e["dur"] * 1000)) for e in slices if e["tid"] == 1)
    for start, length in sorted(spans, key=lambda span: (span[0], -span[1])):
        ends = [end for end in ends if end > start]
        assert start >= 0 and all(start + length <= end for end in ends)
        ends.append(start + length)


def test_page_draws_the_report(ferrule, tmp_path):
    report, _, page = profile(ferrule, tmp_path, layers_model(tmp_path)[0], "--cpu", "--batch", 8)
    text, steps = "\n".join(page.texts), report["steps"]
    counts = re.findall(r"^(\d+) runs? from \S+ to \S+ .s$|Off the chart: (\d+) slower", text, re.M)
    assert sum(int("".join(count)) for count in counts) == 100
    heights = [float(bar["height"][:-1]) for bar in page.all("rect") if bar["class"] == "product"]
    slowest = max(step["ms"] for step in steps)
    assert [h / max(heights) for h in heights] == pytest.approx(
        [step["ms"] / slowest for step in steps], abs=1e-3
    )
    assert len(page.all("circle")) == 3 and any(line["class"] == "roof" for line in page.all("line"))
    assert {link["href"] for link in page.all("a")} == {
        "#" + row["id"] for row in page.all("tr") if "id" in row
    }
    assert "url(" not in text and not any("src" in attributes for _, attributes in page.elements)


@pytest.mark.parametrize("op", ["Identity", "Transpose", "Exp"])
@pytest.mark.parametrize("flags", [["--cpu"], ["--ref"], ["--cpu", "--input-dim", "@x", 0, 3]])
def test_page_with_little_to_draw(ferrule, tmp_path, op, flags):
    model = save_model(tmp_path / "model.onnx", [node(op, "x", "y")], {"x": (F32, ["n", 3])}, {"y": F32})
    *_, page = profile(ferrule, tmp_path, model, "--batch", 2, "-n", 1, *flags)
    places = [
        attributes[key]
        for _, attributes in page.elements
        for key in {"x", "y", "cx", "cy", "x1", "y2"} & set(attributes)
    ]
    assert places and all(-0.01 <= float(place.rstrip("%")) <= 100.01 for place in places)
    assert not re.search(r"\b(nan|inf)\b", (tmp_path / "page.html").read_text())


def test_names_stay_text_in_the_files_of_perf(ferrule, hostile, tmp_path):
    words, shown = hostile
    report, slices, page = profile(ferrule, tmp_path, *words, "--cpu", "-n", 1)
    assert len(report["steps"][0]["nodes"]) == 1 and slices[-1]["args"]["nodes"] == [shown]
    assert shown in page.texts and "<b>.onnx" in page.texts
    assert not page.all("script") and not page.all("img")


def test_names_stay_text_in_listings(ferrule, hostile, tmp_path):
    words, shown = hostile
    for command in (["read"], ["compile", "--cpu"]):
        nodes, edges, _ = drawn(ferrule(*command, *words, "--graphviz").stdout)
        assert (len(nodes), edges) == (3, 2) and (nodes[0][0], nodes[1][-1]) == ("i" + shown, shown)
    text = ferrule("read", *words, "--json").stdout
    assert text.isascii() and [len(item["names"]) for item in json.loads(text)["nodes"]] == [1, 1, 1]
    ferrule("read", *words, "--netron", "-o", tmp_path / "view.onnx")
    assert onnx.load(tmp_path / "view.onnx").graph.node[0].name == shown


def test_names_stay_text_on_a_terminal(ferrule, hostile):
    words, _ = hostile
    traces = dict.fromkeys(["FERRULE_TRACE_COMPILE", "FERRULE_TRACE_ONNX_PARSER", "FERRULE_TRACE_EVAL"], "1")
    calls = ["params", "read", "run --cpu --text", "perf --cpu -n 1", "verify --cpu -i", "run --fill0 absent"]
    for command, *flags in map(str.split, calls):
        result = ferrule(command, *words, *flags, env=traces, check=False)
        assert result.returncode == (2 if "absent" in flags else 0), result.stderr
        text = (result.stdout + result.stderr).replace("\n", "")
        assert text.isprintable() and "\ufffd" not in text, command


def test_graphviz_takes_a_name_of_any_length(ferrule, tmp_path):
    nodes, *_ = drawn(ferrule("read", layers_model(tmp_path, "é" * 50_000)[0], "-g").stdout)
    assert ["matmul", "f32[1, 16]", "é" * 99 + "…"] in nodes


@pytest.mark.parametrize("command", [["read"], ["compile", "--cpu"]])
def test_listings_show_bodies(ferrule, branching, tmp_path, command):
    nodes, _, clusters = drawn(ferrule(*command, branching, "-g", "--brief").stdout)
    assert clusters == 2 and all([op] in nodes for op in ("x", "constant", "mul", "if", "relu", "neg", "y"))
    items = json.loads(ferrule(*command, branching, "--json").stdout)["nodes"]
    (product,) = (item for item in items if item["op"] == "mul")
    assert sorted(items[source]["op"] for source, _ in product["operands"]) == ["constant", "input"]
    assert [[item["op"] for item in body] for body in items[-2]["bodies"]] == [
        ["input", op, "output"] for op in ("relu", "neg")
    ]
    ferrule(*command, branching, "--netron", "-o", tmp_path / "view.onnx")
    graph = onnx.load(tmp_path / "view.onnx").graph
    assert [attribute.g.node[0].op_type for attribute in graph.node[-2].attribute[-2:]] == ["relu", "neg"]
    assert [16] in [tensor.dims for tensor in graph.initializer] and graph.input[1].type.tensor_type.HasField(
        "shape"
    )


@pytest.mark.emulator
def test_any_command_marks_its_stages_and_runs_for_a_profiler(ferrule):
    ranges = nvtx_ranges(ferrule, "time", "--test", "--cpu", "-n", 3)
    assert ["compiling", "pass layout"] in ranges and ranges.count(["timing runs", "run"]) == 3


@pytest.mark.emulator
def test_nvtx_says_when_no_one_listens(ferrule):
    assert "warning: no profiler is listening" in ferrule("nvtx", "--test", "--cpu").stderr


@pytest.mark.gpu
def test_kernels_are_counted_on_the_card(ferrule, tmp_path):
    report, *_ = profile(ferrule, tmp_path, layers_model(tmp_path)[0], "--gpu", "-n", 3)
    assert (
        all(1 <= step["kernels"] <= 3 for step in report["steps"])
        and 0 < report["floor_ms"] < report["total_ms"]
    )
