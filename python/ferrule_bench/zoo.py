"""The zoo's networks and rows, as data. Names and batch sizes follow MIGraphX's regression table."""

import dataclasses
import difflib
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from ferrule_bench.errors import UsageError
from ferrule_bench.generate import BATCH, Input


@dataclass(frozen=True)
class Network:
    """An architecture at one input size. Rows that differ only in batch or precision share one."""

    name: str
    builder: str  # "module.Class" under ferrule_bench.networks, called with `config`.
    inputs: tuple[Input, ...]
    gflop: float  # For one item, roughly. It only sets how often the network is run.
    config: dict[str, Any] = field(default_factory=dict, hash=False)
    exporter: Literal["script", "dynamo", "tensorflow"] = "script"
    is_stored_in_fp16: bool = False
    embedding_deviation: float = 1.0
    has_open_length: bool = False

    @property
    def has_open_batch(self) -> bool:
        return self.inputs[0].shape[0] == BATCH

    @property
    def pasts(self) -> list[str]:
        return [spec.name for spec in self.inputs if spec.name.startswith("past")]


@dataclass(frozen=True)
class Row:
    name: str
    network: Network
    batch: int
    precision: Literal["fp32", "fp16", "int8", "fp8", "int4"] = "fp32"
    note: str = ""


QUANTIZED: dict[str, Literal["int8", "fp8", "int4"]] = {"int8": "int8", "fp8": "fp8", "int4": "int4"}


def images(side: int) -> tuple[Input]:
    return (Input("image", (BATCH, 3, side, side)),)


def torchvision(name: str, side: int, gflop: float, **config: Any) -> Network:
    return Network(name, "vision.torchvision_model", images(side), gflop, {"name": name, **config})


def timm(name: str, side: int, gflop: float) -> Network:
    return Network(f"timm-{name}", "vision.timm_model", images(side), gflop, {"name": name})


def slim(name: str, side: int, gflop: float) -> Network:
    inputs = (Input("image", (BATCH, side, side, 3)),)
    return Network(f"tf-{name}", "vision.timm_model", inputs, gflop, {"name": name}, "tensorflow")


def transformer(name: str, builder: str, inputs: tuple[Input, ...], gflop: float, **rest: Any) -> Network:
    return Network(name, f"transformer.{builder}", inputs, gflop, embedding_deviation=0.02, **rest)


def bert(name: str, length: int, gflop: float, dtype: str = "int64", **rest: Any) -> Network:
    shape = (BATCH, length)
    inputs = (Input("ids", shape, dtype, "ids", 30_000), Input("mask", shape, dtype, "mask"))
    return transformer(name, "Bert", inputs, gflop, **rest)


def tokens(shape: tuple[int, ...], vocabulary: int) -> Input:
    return Input("ids", shape, "int64", "ids", vocabulary)


def word_model(cell: str) -> Network:
    return Network(
        f"wlang-{cell.lower()}", "small.WordModel", (tokens((35, 1), 33_278),), 0.5, {"cell": cell}
    )


def llama(name: str, length: int, past: int, gflop: float, **size: int) -> Network:
    ids, positions = ("input_ids", "cache_position") if past else ("ids", "positions")
    inputs = [
        Input(ids, (1, length), "int64", "ids", 32_000),
        Input(positions, (length,), "int64", "positions", past),
    ]
    cache = (1, size["kv_heads"], past, size["width"] // size["heads"])
    for layer in range(size["layers"] if past else 0):
        inputs += [Input(f"past_key_values.{layer}.{part}", cache) for part in ("key", "value")]
    return Network(name, "llama.Llama", tuple(inputs), gflop, size, "dynamo", is_stored_in_fp16=True)


LARGE_BERT = dict(hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096)
TINY_LLAMA = dict(width=2048, hidden=5632, layers=22, heads=32, kv_heads=4)
LLAMA_7B = dict(width=4096, hidden=11008, layers=32, heads=32, kv_heads=32)

RESNET50 = torchvision("resnet50", 224, 8.2)
DENSENET121 = torchvision("densenet121", 224, 5.7)
INCEPTION_V3 = torchvision("inception_v3", 299, 11.4, aux_logits=False, init_weights=False)
RESNEXT101 = torchvision("resnext101_64x4d", 224, 30.9)
BERT_LARGE = bert("bert-large-384", 384, 246, config=LARGE_BERT)
DISTILGPT2 = transformer(
    "distilgpt2", "Gpt2", (tokens((BATCH, 384), 50_000),), 65, config={"n_layer": 6}, exporter="dynamo"
)
WHISPER_ENCODER = transformer("whisper-encoder", "WhisperEncoder", (Input("mel", (BATCH, 80, 3000)),), 37)
WHISPER_DECODER = transformer(
    "whisper-decoder",
    "WhisperDecoder",
    (tokens((1, 128), 50_000), Input("audio", (1, 1500, 384))),
    12,
    exporter="dynamo",
)
DLRM = Network("dlrm", "small.Dlrm", (Input("dense", (2048, 13)), tokens((26, 2048), 100_000)), 10)
UNET_INPUTS = (
    Input("latents", (BATCH, 4, 64, 64)),
    Input("timesteps", (BATCH,), "int64", "ids", 1000),
    Input("text", (BATCH, 77, 1024)),
)
UNET = Network("unet", "unet.Unet", UNET_INPUTS, 800)
RESAMPLER = Network("resampler", "small.Resampler", (Input("image", (1, 3, 720, 1280)),), 2.7)
POLICY = Network("policy", "small.Policy", (Input("observation", (BATCH, 128)),), 0.001)
STAND_IN = "A stand-in: the original has no public definition"

TABLE = [
    Row("torchvision-resnet50", RESNET50, 64),
    Row("torchvision-resnet50_fp16", RESNET50, 64, "fp16"),
    Row("torchvision-densenet121", DENSENET121, 32),
    Row("torchvision-densenet121_fp16", DENSENET121, 32, "fp16"),
    Row("torchvision-inceptionv3", INCEPTION_V3, 32),
    Row("torchvision-inceptionv3_fp16", INCEPTION_V3, 32, "fp16"),
    Row("cadene-inceptionv4", timm("inception_v4", 299, 24.5), 16),
    Row("cadene-resnext64x4", RESNEXT101, 16),
    Row("slim-mobilenet", slim("mobilenetv1_100", 224, 1.1), 64),
    Row("slim-nasnetalarge", slim("nasnetalarge", 331, 47.6), 64),
    Row("slim-resnet50v2", slim("resnetv2_50", 224, 8.2), 64),
    Row("bert-mrpc-onnx", bert("bert-base-128", 128, 22.3), 8),
    Row("bert-mrpc-tf", bert("tf-bert-base-128", 128, 22.3, "int32", exporter="tensorflow"), 1),
    Row("pytorch-examples-wlang-gru", word_model("GRU"), 1),
    Row("pytorch-examples-wlang-lstm", word_model("LSTM"), 1),
    Row("torchvision-resnet50_1", RESNET50, 1),
    Row("cadene-dpn92_1", timm("dpn92", 224, 13), 1),
    Row("cadene-resnext101_1", RESNEXT101, 1),
    Row("onnx-taau-downsample", RESAMPLER, 1, note=STAND_IN),
    Row("dlrm-criteoterabyte", DLRM, 1),
    Row("dlrm-criteoterabyte_fp16", DLRM, 1, "fp16"),
    Row("agentmodel", POLICY, 1, note=STAND_IN),
    Row("unet_fp16", UNET, 2, "fp16"),
    Row("resnet50v1_fp16", RESNET50, 1, "fp16"),
    Row("resnet50v1_int8", RESNET50, 1, "int8"),
    Row("bert_base_cased_fp16", bert("bert-base-384", 384, 70.7), 64, "fp16"),
    Row("bert_large_uncased_fp16", BERT_LARGE, 32, "fp16"),
    Row("bert_large_fp16", BERT_LARGE, 1, "fp16"),
    Row("distilgpt2_fp16", DISTILGPT2, 16, "fp16"),
    Row("yolov5s", Network("yolov5s", "yolo.YoloV5s", images(640), 16.4), 1),
    Row("tinyllama", llama("tinyllama", 256, 0, 535, **TINY_LLAMA), 1, "fp16"),
    Row("tinyllama-decode", llama("tinyllama-with-past", 1, 511, 2.2, **TINY_LLAMA), 1, "fp16"),
    Row("vicuna-fastchat", llama("llama-7b", 256, 0, 3417, **LLAMA_7B), 1, "fp16"),
    Row("whisper-tiny-encoder", WHISPER_ENCODER, 1),
    Row("whisper-tiny-decoder", WHISPER_DECODER, 1),
]
ACCURACY_ONLY = [Row("unet", UNET, 2), Row("bert_large", BERT_LARGE, 1)]

# These show whether speed carries over to other models, so their problems stay out of the shipped database.
UNSEEN = ["mobilenetv3_large_100", "resnest50d", "xception41", "beit_base_patch16_224", "mixer_b16_224"]

TINY_BERT = dict(hidden_size=64, num_hidden_layers=1, num_attention_heads=2, intermediate_size=128)
TOY_LLAMA = dict(width=64, hidden=128, layers=2, heads=4, kv_heads=2)
OPEN_BERT = bert("bert-base-open", 128, 22.3, has_open_length=True)
FOR_DEVELOPERS = [
    Row("vicuna-decode", llama("llama-7b-with-past", 1, 511, 13.5, **LLAMA_7B), 1, "fp16"),
    Row("bert-base-open_1_fp16", OPEN_BERT, 1, "fp16"),
    Row("bert-base-open_16_fp16", OPEN_BERT, 16, "fp16"),
    Row("toy-resnet_fp16", torchvision("resnet18", 64, 0.3), 2, "fp16"),
    Row("toy-bert", bert("toy-bert", 16, 0.001, config=TINY_BERT, has_open_length=True), 3),
    Row("toy-bert-tf", bert("tf-toy-bert", 16, 0.001, "int32", config=TINY_BERT, exporter="tensorflow"), 2),
    Row("toy-llama-decode", llama("toy-llama-with-past", 1, 7, 0.004, **TOY_LLAMA), 1, "fp16"),
]

ROWS = {row.name: row for row in TABLE + ACCURACY_ONLY + FOR_DEVELOPERS}


def timm_row(name: str) -> Row:
    match = re.fullmatch(r"timm:(\w[\w.]*):([1-9]\d*)(:fp32)?", name, re.ASCII)
    if not match:
        raise UsageError(f"{name} is not of the form timm:MODEL:BATCH[:fp32], such as timm:xception41:32")
    return Row(name, timm(match[1], 224, 10), int(match[2]), "fp32" if match[3] else "fp16")


def distinct_fp32_models() -> list[Row]:
    """Each once, at batch 1, under the name of its row of the smallest batch."""
    rows = [row for row in TABLE + ACCURACY_ONLY if row.precision == "fp32"]
    smallest = {row.network: row for row in sorted(rows, key=lambda row: -row.batch)}
    return [dataclasses.replace(row, batch=1) for row in rows if row is smallest[row.network]]


GROUPS = {
    "table": TABLE,
    "accuracy": TABLE + ACCURACY_ONLY,
    "cpu-table": distinct_fp32_models(),
    "unseen": [timm_row(f"timm:{model}:8") for model in UNSEEN],
    "cpu-unseen": [timm_row(f"timm:{model}:1:fp32") for model in UNSEEN],
}


def rows_called(name: str) -> list[Row]:
    if name in GROUPS:
        return GROUPS[name]
    if name in ROWS:
        return [ROWS[name]]
    plain, _, precision = name.rpartition(":")
    if precision in QUANTIZED:
        bits = QUANTIZED[precision]
        return [
            dataclasses.replace(row, name=f"{row.name}:{bits}", precision=bits) for row in rows_called(plain)
        ]
    if name.startswith("timm:"):
        return [timm_row(name)]
    close = difflib.get_close_matches(name, [*ROWS, *GROUPS], 1)
    hint = f"did you mean {close[0]}?" if close else "`ferrule-bench list` shows the rows"
    raise UsageError(f"{name} is neither a row, a group nor a file; {hint}")
