"""`ferrule-serve` as a process, with Triton's client and with plain HTTP."""

import gzip
import http.client
import json
import random
import signal
import socket
import subprocess
import time

import httpx
import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families

import ferrule
from tests.python.onnx_models import model, save
from tests.python.serving import COMMAND, environment, infer, serving

TABLE = np.arange(20, dtype=np.float32).reshape(10, 2)
LOOKUP = model(
    """g (int64[n, length] ids, float[n, 1, 1] scale) => (float[n, length, 2] y, int64[n, length] same)
       { rows = Gather(table, ids)  y = Mul(rows, scale)  same = Identity(ids) }""",
    table=TABLE,
)
INPUTS = {"ids": np.array([[1, 9, 0]]), "scale": np.float32([[[0.1]]])}
EXPECTED = TABLE[INPUTS["ids"]] * INPUTS["scale"]
IDS = {"name": "ids", "datatype": "INT64", "shape": [1, 3], "data": [1, 9, 0]}
SCALE = {"name": "scale", "datatype": "FP32", "shape": [1, 1, 1], "data": [0.1]}
GOOD = json.dumps({"inputs": [IDS, SCALE]}).encode()
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
TYPES |= {name: np.dtype(name).type for name in ["bool", *INTEGERS]}
ODD_NAME = 'été "2" 100%'
MAX_BODY = 100_000
LENGTH = "Inference-Header-Content-Length"


def identity(kind, axes="[n]"):
    return model(f"g ({kind}{axes} x) => ({kind}{axes} y) {{ y = Identity(x) }}", 25)


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    return save(LOOKUP, tmp_path_factory.mktemp("models") / "lookup.onnx")


@pytest.fixture(scope="module")
def server(lookup):
    files = [save(identity(kind), lookup.with_stem(kind)) for kind in TYPES]
    files.append(save(identity("float", ""), lookup.with_stem("scalar")))
    files.append(lookup.with_name(f"{ODD_NAME}.ferrule"))
    ferrule.compile(LOOKUP, target="cpu").save(files[-1])
    with serving(lookup, *files, "--cpu", "--max-body", MAX_BODY) as server:
        yield server


@pytest.fixture(scope="module")
def web(server):
    with httpx.Client(base_url=f"http://{server.address}", trust_env=False) as client:
        yield client


def post(web, content, headers=None, model="lookup"):
    return web.post(f"/v2/models/{model}/infer", content=content, headers=headers)


def assert_right(response):
    assert response.status_code == 200, response.text
    assert np.array_equal(np.float32(response.json()["outputs"][0]["data"]), EXPECTED.ravel())


def assert_refused(response, status, cause):
    assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text


def test_health_and_metadata(server):
    assert server.address.startswith("127.0.0.1:")
    with triton.InferenceServerClient(server.address) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("lookup") and client.is_model_ready("lookup", "1")
        assert not client.is_model_ready("absent") and not client.is_model_ready("lookup", "2")
        extensions = ["binary_tensor_data"]
        assert client.get_server_metadata() == {
            "name": "ferrule",
            "version": ferrule.__version__,
            "extensions": extensions,
        }
        metadata, configuration = client.get_model_metadata("lookup"), client.get_model_config("lookup")
    assert metadata["inputs"][1] == {"name": "scale", "datatype": "FP32", "shape": [-1, 1, 1]}
    assert configuration["output"][0] == {"name": "y", "data_type": "TYPE_FP32", "dims": [-1, -1, 2]}


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("name", ["lookup", ODD_NAME])
def test_tritons_client(server, name, binary, compression):
    options = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    result = infer(server.address, name, INPUTS, "y", binary, model_version="1", priority=1, **options)
    np.testing.assert_array_equal(result, EXPECTED, strict=True)


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_comes_back_whole(server, kind):
    dtype = TYPES[kind]
    if kind == "bool":
        cases = [[True, False], []]
    elif kind in INTEGERS:
        cases = [[np.iinfo(dtype).min, 1, np.iinfo(dtype).max], []]
    else:
        limits = ml_dtypes.finfo(dtype)
        cases = [[limits.min, limits.smallest_subnormal, 1 / 3, limits.max], [np.nan, -np.inf, np.inf], []]
    for x in (np.array(values, dtype) for values in cases):
        for binary in [True] if kind == "bfloat16" else [True, False]:  # The client has no JSON for it.
            y = infer(server.address, kind, {"x": x}, "y", binary)
            assert y.astype(dtype).tobytes() == x.tobytes()


@pytest.mark.parametrize("binary", [False, True])
def test_a_scalar(server, binary):
    result = infer(server.address, "scalar", {"x": np.array(2.5, np.float32)}, "y", binary)
    assert (result.shape, result) == ((), 2.5)


def test_json_and_bytes_in_one_request(web):
    ids = IDS | {"data": None, "parameters": {"binary_data_size": 24}}
    outputs = [{"name": "same"}, {"name": "y", "parameters": {"binary_data": False}}]
    request = {
        "id": "é\n",
        "inputs": [SCALE, ids],
        "outputs": outputs,
        "parameters": {"binary_data_output": True},
    }
    text = json.dumps(request).encode()
    response = post(web, text + INPUTS["ids"].tobytes(), {LENGTH: str(len(text))})
    length = int(response.headers[LENGTH])
    message = json.loads(response.content[:length])
    assert (message["id"], [output["name"] for output in message["outputs"]]) == ("é\n", ["same", "y"])
    assert np.array_equal(np.float32(message["outputs"][1]["data"]), EXPECTED.ravel())
    assert response.content[length:] == INPUTS["ids"].tobytes()


def test_requests_as_people_write_them(web):
    nested = {
        "inputs": [SCALE | {"data": [[[0.1]]]}, IDS | {"data": [[1, 9, 0]], "parameters": None}],
        "outputs": [],
    }
    assert_right(post(web, json.dumps(nested, indent=2).replace("\n", "\r\n").encode("utf-8-sig")))
    assert_right(post(web, iter([GOOD[:9], GOOD[9:]]), {"Content-Type": "application/x-www-form-urlencoded"}))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "idz"}, "there is no input 'idz'; did you mean 'ids'?"),
        ({"name": "scale"}, 'input "scale": it is given twice'),
        ({"datatype": "INT32"}, "input \"ids\": its datatype must be INT64, not 'INT32'"),
        ({"shape": [3]}, 'input "ids" is i64[n, length] but was given i64[3]'),
        ({"shape": [3, 1]}, '"scale"'),
        ({"shape": [1, 4]}, "the shape [1, 4] has 4 elements, but its data has 3"),
        ({"shape": [-1, 3]}, "inputs.1.shape.0: Input should be greater than or equal to 0"),
        ({"shape": [1, "3"]}, "inputs.1.shape.1: Input should be a valid integer"),
        ({"shape": [0, 2**62], "data": []}, "is too large"),
        ({"data": [[1, 9], [0]]}, "its data is not nested as the shape [1, 3] is"),
        ({"data": [1, [9], 0]}, "INT64 cannot hold [9]"),
        ({"data": [1, 1.5, 0]}, "INT64 cannot hold 1.5"),
        ({"data": [1, "9", 0]}, 'INT64 cannot hold "9"'),
        ({"data": [1, None, True]}, "INT64 cannot hold null"),
        ({"data": [1, 2**63, 0]}, "outside the range of INT64"),
        ({"data": [1, 10, 0]}, "index 10 is out of range"),
        ({"data": None}, "it needs either data or the parameter binary_data_size"),
        ({"parameters": {"binary_data_size": 24}}, "binary_data_size is 24, but the body has only 0 more"),
        ({"data": None, "parameters": {"binary_data_size": 0}}, "INT64 of shape [1, 3] is 24 bytes, not 0"),
        ({"parameters": {"shared_memory_region": "a"}}, "shared_memory_region belongs to an extension"),
    ],
)
def test_a_bad_input_is_named(web, change, cause):
    assert_refused(post(web, json.dumps({"inputs": [SCALE, IDS | change]})), 400, cause)


@pytest.mark.parametrize(
    ("content", "headers", "status", "cause"),
    [
        (b"", {}, 400, "the request: Invalid JSON"),
        (b"[" * 10_000, {}, 400, "recursion limit"),
        (b"{}", {}, 400, "inputs: Field required"),
        (json.dumps({"inputs": [IDS]}), {}, 400, "these inputs are missing: ['scale']"),
        (GOOD.replace(b"0.1", b"1e39"), {}, 400, "outside the range of FP32"),
        (GOOD[:-1] + b', "outputs": [{"name": "yy"}]}', {}, 400, "there is no output 'yy'"),
        (
            GOOD[:-1] + b', "outputs": [{"name": "y", "parameters": {"classification": 1}}]}',
            {},
            400,
            "classification",
        ),
        (GOOD + b"abc", {LENGTH: str(len(GOOD))}, 400, "the last 3 bytes of the body belong to no input"),
        (GOOD, {LENGTH: "9999"}, 400, f"{LENGTH} is '9999'"),
        (GOOD, {LENGTH: "-1"}, 400, f"{LENGTH} is '-1'"),
        (GOOD, {"Content-Encoding": "gzip"}, 400, "the body is not gzip"),
        (gzip.compress(GOOD)[:-4], {"Content-Encoding": "gzip"}, 400, "not one whole gzip stream"),
        (GOOD, {"Content-Encoding": "br"}, 415, "must be gzip or deflate, not 'br'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_request_is_named(web, content, headers, status, cause):
    assert_refused(post(web, content, headers), status, cause)


@pytest.mark.parametrize(
    ("route", "status", "cause"),
    [
        ("/v2/models/lokup/infer", 404, "did you mean 'lookup'?"),
        ("/v2/models/lookup/versions/2/infer", 404, "has only version 1"),
        ("/v2/repository/models/other/load", 404, "there is no route POST /v2/repository/models/other/load"),
        ("/v2/models/lookup", 405, "there is no route POST /v2/models/lookup"),
    ],
)
def test_a_bad_route_is_named(web, route, status, cause):
    assert_refused(web.post(route, content=GOOD), status, cause)


def test_damaged_requests_are_never_the_servers_fault(web):
    dice, statuses = random.Random(0), set()
    values = [
        None,
        True,
        -1,
        0,
        2,
        2**64,
        1e308,
        "",
        "\ud800",
        "FP32",
        [],
        [[]],
        [0],
        [1, 1],
        {},
        {"name": 1},
    ]
    for _ in range(400):
        request = json.loads(GOOD) | {"id": "a", "parameters": {}, "outputs": [{"name": "y"}]}
        part = dice.choice([request, *request["inputs"], *request["outputs"]])
        part[dice.choice([*part, "parameters"])] = dice.choice(values)
        body = bytearray(json.dumps(request).encode())
        if dice.random() < 0.3:
            body[dice.randrange(len(body))] = dice.randrange(256)
        statuses.add(post(web, bytes(body)).status_code)
    assert statuses == {200, 400}


def test_the_limit_of_a_body(server, web):
    assert_right(post(web, GOOD.ljust(MAX_BODY)))
    large, cause = GOOD.ljust(MAX_BODY + 1), f"larger than the limit of {MAX_BODY} bytes"
    assert_refused(post(web, iter([large])), 413, cause)
    assert_refused(post(web, gzip.compress(large), {"Content-Encoding": "gzip"}), 413, cause)
    with pytest.raises(triton.InferenceServerException, match=cause):
        infer(server.address, "float", {"x": np.zeros(5_000_000, np.float32)}, "y")
    assert begin_request(server, length=10**12).getresponse().status == 413


def begin_request(server, length):
    connection = http.client.HTTPConnection(server.address, timeout=60)
    connection.request("POST", "/v2/models/lookup/infer", GOOD[:9], {"Content-Length": str(length)})
    return connection


def test_metrics(web):
    def samples():
        families = text_string_to_metric_families(web.get("/metrics").text)
        every = [sample for family in families for sample in family.samples]
        ours = [sample for sample in every if sample.labels.pop("model", None) == ODD_NAME]
        return {(sample.name, *sample.labels.values()): sample.value for sample in ours}

    before = samples()
    for content in (GOOD, GOOD, b"{}"):
        post(web, content, model=ODD_NAME.replace("%", "%25"))
    after = samples()
    gains = {key: value - before.get(key, 0) for key, value in after.items()}
    assert (gains["ferrule_requests_total", "200"], gains["ferrule_requests_total", "400"]) == (2, 1)
    assert gains["ferrule_request_seconds_count",] == gains["ferrule_run_requests_sum",] == 2
    p50, p90, p99 = (after["ferrule_recent_request_seconds", quantile] for quantile in ("0.5", "0.9", "0.99"))
    assert 0 < p50 <= p90 <= p99 <= after["ferrule_request_seconds_sum",]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_what_was_accepted(lookup, number):
    with serving(lookup, "--cpu") as server:
        begin_request(server, len(GOOD)).close()
        connection = begin_request(server, len(GOOD))
        assert infer(server.address, "lookup", INPUTS, "y").size  # So the server has seen both.
        server.process.send_signal(number)
        with pytest.raises(ConnectionError):
            for _ in range(600):
                socket.create_connection((connection.host, connection.port)).close()
                time.sleep(0.05)
        connection.send(GOOD[9:])
        assert connection.getresponse().status == 200
        assert server.process.wait(60) == 0


def test_a_bad_start_is_named(server, lookup, tmp_path):
    narrow = save(identity("float8e4m3fn"), tmp_path / "narrow.onnx")
    for words, cause in [
        ([tmp_path / "absent.onnx"], "absent.onnx"),
        ([lookup, tmp_path / "lookup.ferrule"], 'would both be named "lookup"'),
        ([narrow], '"x" is float8_e4m3fn, which the protocol cannot carry'),
        ([lookup, "--max-queue", "0"], "max_queue must be a whole number above 0"),
        ([lookup, "--port", server.address.partition(":")[2]], "cannot listen on 127.0.0.1, port"),
    ]:
        result = subprocess.run(
            [*COMMAND, "--cpu", *words], env=environment(), capture_output=True, text=True, timeout=60
        )
        assert (result.returncode, cause in result.stderr.splitlines()[-1]) == (2, True), result.stderr


def test_a_missing_extra_is_named(python):
    script = "import sys; sys.modules['orjson'] = None; from ferrule._extras import *; print(serve_command())"
    assert python(script) == "error: ferrule.serve needs orjson: install Ferrule with its extra [serve]\n"
