"""The benchmark's networks and rows, as data. Names and batch sizes follow MIGraphX's regression table."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Network:
    """An architecture at one input size. Rows that differ only in batch or precision share one."""

    name: str
    family: Literal["torchvision", "bert", "gpt2"]
    size: int  # An image's side, or the number of tokens.
    config: dict[str, Any] = field(default_factory=dict, hash=False)
    exporter: Literal["script", "dynamo"] = "script"
    has_open_length: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    network: Network
    batch: int
    half: bool
    iterations: int  # Timed runs in one round, for either side.


BERT_LARGE_CONFIG = dict(
    hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096
)
BERT_TINY_CONFIG = dict(hidden_size=64, num_hidden_layers=1, num_attention_heads=2, intermediate_size=128)

RESNET50 = Network("resnet50", "torchvision", 224, {"name": "resnet50"})
BERT_BASE_128 = Network("bert-base-128", "bert", 128)
BERT_BASE_384 = Network("bert-base-384", "bert", 384)
BERT_BASE_OPEN = Network("bert-base-open", "bert", 128, has_open_length=True)
BERT_TINY_OPEN = Network("tiny-bert-open", "bert", 16, BERT_TINY_CONFIG, has_open_length=True)
BERT_LARGE_384 = Network("bert-large-384", "bert", 384, BERT_LARGE_CONFIG)
DISTILGPT2 = Network("distilgpt2", "gpt2", 384, {"n_layer": 6}, exporter="dynamo")

ROWS = {
    row.name: row
    for row in [
        Row("torchvision-resnet50", RESNET50, batch=64, half=False, iterations=100),
        Row("torchvision-resnet50_fp16", RESNET50, batch=64, half=True, iterations=150),
        Row("torchvision-resnet50_1", RESNET50, batch=1, half=False, iterations=50),
        Row("resnet50v1_fp16", RESNET50, batch=1, half=True, iterations=500),
        Row("bert-base_1", BERT_BASE_128, batch=1, half=False, iterations=30),
        Row("bert-mrpc-onnx", BERT_BASE_128, batch=8, half=False, iterations=300),
        Row("bert_base_cased_fp16", BERT_BASE_384, batch=64, half=True, iterations=50),
        Row("bert_large_fp16", BERT_LARGE_384, batch=1, half=True, iterations=300),
        Row("bert_large_uncased_fp16", BERT_LARGE_384, batch=32, half=True, iterations=30),
        Row("distilgpt2_fp16", DISTILGPT2, batch=16, half=True, iterations=150),
        Row("bert-base-open_1_fp16", BERT_BASE_OPEN, batch=1, half=True, iterations=500),
        Row("bert-base-open_16_fp16", BERT_BASE_OPEN, batch=16, half=True, iterations=200),
        # These test the benchmark itself.
        Row("tiny-resnet_fp16", Network("tiny-resnet", "torchvision", 64, {"name": "resnet18"}), 2, True, 3),
        Row("tiny-bert", Network("tiny-bert", "bert", 16, BERT_TINY_CONFIG), 3, False, 3),
        Row("tiny-bert-open", BERT_TINY_OPEN, 2, False, 3),
    ]
}
GPU_ROWS = ["torchvision-resnet50_fp16", "resnet50v1_fp16", "bert_large_fp16", "bert_base_cased_fp16"]
SHAPE_ROWS = ["bert-base-open_1_fp16", "bert-base-open_16_fp16"]
CPU_ROWS = ["torchvision-resnet50_1", "bert-base_1"]
