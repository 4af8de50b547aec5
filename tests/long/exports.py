"""Makes the long tests' model files, as a user would export them. Trained ones come from Hugging Face.

Usage: python tests/long/exports.py FOLDER [NAME...]
"""

import itertools
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper


class WithMask(torch.nn.Module):
    """A transformers model as a function from token ids and a padding mask to its first output."""

    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **self.options)[0]


def export(model, inputs, path, exporter, open_axes=None):
    options = {}
    if open_axes and exporter == "dynamo":
        options["dynamic_shapes"] = [open_axes for _ in inputs]
    elif open_axes:
        options["dynamic_axes"] = {name: open_axes for name in [*inputs, "output"]}
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["output"],
            opset_version=18,
            dynamo=exporter == "dynamo",
            verbose=False,
            **options,
        )


def export_text_model(model, path, exporter, is_open):
    mask = torch.ones(2, 16, dtype=torch.int64)
    mask[1, 11:] = 0  # Tracing a mask of all ones would drop the masking from the graph.
    inputs = {"input_ids": torch.randint(0, 100, (2, 16)), "attention_mask": mask}
    export(model, inputs, path, exporter, {0: "batch", 1: "length"} if is_open else None)


def with_random_vectors(model):
    """The usual zeros and ones would hide a dropped bias or scale."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def tiny_transformer(family, exporter, shapes, attention, path):
    import transformers

    size = dict(vocab_size=100, hidden_size=64, num_hidden_layers=2, num_attention_heads=2)
    size.update(max_position_embeddings=64, initializer_range=0.1, attn_implementation=attention)
    if family == "bert":
        model = WithMask(transformers.BertModel(transformers.BertConfig(intermediate_size=128, **size)))
    else:
        config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **size)
        model = WithMask(transformers.GPT2LMHeadModel(config), use_cache=False)
    export_text_model(with_random_vectors(model), path, exporter, shapes == "open")


def tiny_cnn(family, exporter, shapes, path):
    from torchvision import models

    model = {
        "densenet": lambda: models.DenseNet(8, (2, 2, 2), 16, num_classes=10),
        "mobilenet": lambda: models.mobilenet_v3_small(width_mult=0.5, num_classes=10),
    }[family]()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.4, 0.8)
            torch.nn.init.uniform_(module.bias, 0.5, 1.0)
    with torch.no_grad():
        with_random_vectors(model).train()(torch.randn(8, 3, 64, 64))  # Calibrates the batch norms.
    export(
        model,
        {"image": torch.randn(2, 3, 64, 64)},
        path,
        exporter,
        {0: "batch"} if shapes == "open" else None,
    )


def timm_model(name, exporter, path):
    import timm

    export(timm.create_model(name, pretrained=True), {"image": torch.randn(1, 3, 224, 224)}, path, exporter)


def distilgpt2(path):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    export_text_model(WithMask(model, use_cache=False), path, "dynamo", is_open=True)


def smollm2_without_cache(path):
    """This exporter leaves each matrix as a MatMul's own initializer."""
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
    )
    export_text_model(WithMask(model, use_cache=False), path, "script", is_open=True)


class WithPast(torch.nn.Module):
    """A causal model with its cache as plain inputs and outputs, as Optimum exports it."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, *pasts):
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(pasts[::2], pasts[1::2], strict=True)):
            cache.update(keys, values, layer)
        given = dict(attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache)
        logits = self.model(input_ids, use_cache=True, **given).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def decoder_with_past(name, path):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    key_heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    past = torch.randn(2, key_heads, 5, config.hidden_size // config.num_attention_heads)
    caches = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
    mask, new = torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "new"}
    mask[1, 0] = 0
    inputs = {
        "input_ids": (torch.randint(0, 100, (2, 3)), new),
        "attention_mask": (mask, {0: "batch", 1: "past + new"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), new),
    } | {f"past_key_values.{cache}": (past.clone(), {0: "batch", 2: "past"}) for cache in caches}
    with torch.no_grad():
        torch.onnx.export(
            WithPast(model).eval(),
            tuple(example for example, _ in inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["logits", *(f"present.{cache}" for cache in caches)],
            dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
            opset_version=18,
            dynamo=False,
        )


def minilm(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def kokoro(path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), path)


def tiny_detector(path):
    """Faster R-CNN for small images, with random weights whose scores lie well apart."""
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    model = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=5, min_size=160, max_size=256, box_score_thresh=0.3
    )
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.4, 0.8)
                module.bias.uniform_(0.5, 1.0)
        model.backbone.train()((torch.rand(4, 3, 160, 160) - 0.45) / 0.225)  # Calibrates the batch norms.
        model.rpn.head.cls_logits.weight *= 10
        model.roi_heads.box_predictor.cls_score.weight *= 10
        torch.onnx.export(
            model.eval(),
            ([torch.rand(3, 120, 160)],),
            path,
            input_names=["image"],
            output_names=["boxes", "labels", "scores"],
            dynamic_axes={"image": {1: "height", 2: "width"}},
            opset_version=17,
            dynamo=False,
        )


class Calling(torch.nn.Module):
    """A transformers model as a function of the named arguments, in order, to its first outputs."""

    def __init__(self, model, arguments, outputs, **options):
        super().__init__()
        self.model, self.arguments, self.outputs, self.options = model, arguments, outputs, options

    def forward(self, *inputs):
        return self.model(**dict(zip(self.arguments, inputs, strict=True)), **self.options)[: self.outputs]


def export_open(model, path, inputs, outputs=("output",), **options):
    """`inputs` gives each argument's example and open axes."""
    with torch.no_grad():
        torch.onnx.export(
            Calling(model, list(inputs), len(outputs), **options).eval(),
            tuple(example for example, _ in inputs.values()),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
            opset_version=18,
            dynamo=False,
        )


def wav2vec2(path):
    import transformers

    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    export_open(model, path, {"input_values": (torch.randn(2, 2000), {0: "batch", 1: "samples"})})


def detr(path):
    import transformers

    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    image = (torch.randn(1, 3, 96, 128), {0: "batch", 2: "height", 3: "width"})
    export_open(model, path, {"pixel_values": image}, ["logits", "boxes"])


def t5(half, path, name="google-t5/t5-small"):
    import transformers

    model = transformers.T5Model.from_pretrained(name)
    source, mask = {0: "batch", 1: "source"}, torch.ones(2, 16, dtype=torch.int64)
    mask[1, 11:] = 0
    if half == "encoder":
        return export_open(
            model.encoder, path, {"input_ids": (mask * 7, source), "attention_mask": (mask, source)}
        )
    inputs = {
        "input_ids": (torch.randint(0, 100, (2, 9)), {0: "batch", 1: "target"}),
        "encoder_hidden_states": (torch.randn(2, 16, 512), source),
        "encoder_attention_mask": (mask, source),
    }
    export_open(model.decoder, path, inputs, use_cache=False)


def with_fp16_weights(make, path):
    """Halves the file: large weights are stored in fp16 and cast back to fp32."""
    make(path)
    model = onnx.load(path)
    casts = []
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > 1024:
            stored = f"{tensor.name}.fp16"
            casts.append(helper.make_node("Cast", [stored], [tensor.name], to=onnx.TensorProto.FLOAT))
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), stored))
    nodes = [*casts, *model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    onnx.save(model, path)


EXPORTERS, SHAPES = ["script", "dynamo"], ["static", "open"]
RECIPES = {
    "detr": detr,
    "flan-t5-encoder": partial(t5, "encoder", name="google/flan-t5-small"),
    "t5-decoder": partial(t5, "decoder"),
    "t5-encoder": partial(t5, "encoder"),
    "wav2vec2": wav2vec2,
    "minilm": minilm,
    "minilm-fp16-weights": partial(with_fp16_weights, minilm),
    "resnet18": partial(timm_model, "resnet18.a1_in1k", "script"),
    "resnet18-fp16-weights": partial(with_fp16_weights, partial(timm_model, "resnet18.a1_in1k", "script")),
    "resnet50": partial(timm_model, "resnet50.a1_in1k", "dynamo"),
    "distilgpt2": distilgpt2,
    "smollm2-without-cache": smollm2_without_cache,
    "distilgpt2-with-past": partial(decoder_with_past, "distilbert/distilgpt2"),
    "smollm2-with-past": partial(decoder_with_past, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "kokoro": kokoro,
    "tiny-detector": tiny_detector,
}
for form in itertools.product(["bert", "gpt2"], EXPORTERS, SHAPES, ["sdpa", "eager"]):
    RECIPES["-".join(["tiny", *form])] = partial(tiny_transformer, *form)
for form in itertools.product(["densenet", "mobilenet"], EXPORTERS, SHAPES):
    RECIPES["-".join(["tiny", *form])] = partial(tiny_cnn, *form)


def make(name, folder):
    """Writes FOLDER/NAME.onnx, which appears only once it and its weights file are whole."""
    staging = folder / f".{name}"
    staging.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    RECIPES[name](staging / f"{name}.onnx")
    for file in sorted(staging.iterdir(), key=lambda file: file.suffix == ".onnx"):
        file.replace(folder / file.name)
    staging.rmdir()


if __name__ == "__main__":
    for name in sys.argv[2:] or RECIPES:
        make(name, Path(sys.argv[1]))
