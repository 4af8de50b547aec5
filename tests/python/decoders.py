"""Tiny seeded decoders, in the forms that exporters write them."""

import itertools
import zlib
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

VOCABULARY, WIDTH, HEADS, KEY_HEADS, SIZE, POSITIONS = 96, 64, 4, 2, 16, 80
FLOAT, HALF, INT32, INT64 = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64


@dataclass(frozen=True)
class Form:
    #: "rotary" takes position_ids, "table" counts the past, "alibi" counts the mask, and "operator" leaves it
    #: to GroupQueryAttention.
    positions: str = "rotary"
    #: "one" for both steps, "merged" by use_cache_branch, or "two".
    files: str = "one"
    layers: int = 2
    window: int = 0
    softcap: bool = False
    has_encoder: bool = False
    #: Its cache is rounded to fp16 within, and is f32 at its ports.
    half_cache: bool = False


class Writer:
    """`g.Add(x, 1.0)` adds a node. Numbers and arrays become initialisers, which several graphs may share."""

    names = itertools.count()

    def __init__(self, initializers):
        self.nodes, self.initializers = [], initializers

    def __getattr__(self, op):
        def add(*inputs, count=1, **attributes):
            outputs = [f"node{next(self.names)}" for _ in range(count)]
            self.nodes.append(helper.make_node(op, list(map(self.value, inputs)), outputs, **attributes))
            return outputs[0] if count == 1 else outputs

        return add

    def value(self, x, name=None):
        if isinstance(x, str):
            return x
        array, name = np.asarray(x), name or f"constant{next(self.names)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.initializers[name] = numpy_helper.from_array(array, name)
        return name

    def weight(self, name, rows, columns, scale=None):
        numbers = np.random.default_rng(zlib.crc32(name.encode())).standard_normal((rows, columns))
        return self.value(numbers * (scale or 2 / rows**0.5), name)

    def size(self, x, axis):
        return self.Gather(self.Shape(x), axis)


class Body:
    """The nodes of one call. `outputs` gives the value of each output by its name."""

    def __init__(self, form, initializers, has_past):
        self.form, self.has_past, self.outputs = form, has_past, {}
        g = self.g = Writer(initializers)
        self.past = g.size(past_name(form, 0, "key"), 2) if has_past else g.value(0)
        self.total = g.Add(self.past, g.size("input_ids", 1))
        x = g.Gather(g.weight("embedding", VOCABULARY, WIDTH, 1), "input_ids")
        if form.positions == "table":
            bounds = [g.Unsqueeze(bound, [0]) for bound in (self.past, self.total)]
            x = g.Add(x, g.Slice(g.weight("places", POSITIONS, WIDTH, 1), *bounds))
        for layer in range(form.layers):
            attend = self.by_operator if form.positions == "operator" else self.self_attention
            x = g.Add(x, self.linear(attend(self.norm(x), layer), f"out{layer}"))
            if form.has_encoder:
                x = g.Add(x, self.cross_attention(self.norm(x), layer))
            x = g.Add(x, self.linear(g.Tanh(self.linear(self.norm(x), f"up{layer}")), f"down{layer}"))
        self.outputs = {"logits": self.linear(self.norm(x), "head", VOCABULARY), **self.outputs}

    def norm(self, x):
        return self.g.LayerNormalization(x, np.ones(WIDTH))

    def linear(self, x, name, columns=WIDTH):
        return self.g.MatMul(x, self.g.weight(name, WIDTH, columns))

    def heads(self, x, name, count):
        split = self.g.Reshape(self.linear(x, name, count * SIZE), [0, 0, count, SIZE])
        return self.g.Transpose(split, perm=[0, 2, 1, 3])

    def turned(self, x):
        g = self.g
        places = g.Unsqueeze(g.Cast("position_ids", to=FLOAT), [1, 3])
        angles = g.Mul(places, np.tile(100.0 ** -np.linspace(0, 1, SIZE // 2), 2))
        low, high = g.Split(x, axis=3, num_outputs=2, count=2)
        return g.Add(g.Mul(x, g.Cos(angles)), g.Mul(g.Concat(g.Neg(high), low, axis=3), g.Sin(angles)))

    def cached(self, new, layer, kind):
        g, name = self.g, past_name(self.form, layer, kind)
        stored = (lambda x: g.Cast(x, to=HALF)) if self.form.half_cache else (lambda x: x)
        present = g.Concat(stored(name), stored(new), axis=2) if self.has_past else stored(new)
        self.outputs[present_name(name)] = present = g.Cast(present, to=FLOAT)
        return present

    def bias(self):
        g, keys = self.g, self.g.Range(0, self.total, 1)
        lag = g.Sub(g.Unsqueeze(g.Range(self.past, self.total, 1), [1]), keys)
        seen = g.GreaterOrEqual(lag, 0)
        if self.form.window:
            seen = g.And(seen, g.Less(lag, self.form.window))
        if self.form.positions == "table":
            return g.Where(seen, 0.0, -np.inf)
        # transformers looks each key's mask up in the flattened batch.
        rows = g.Mul(g.Range(0, g.size("input_ids", 0), 1), g.size("attention_mask", 1))
        mask = g.Gather(g.Reshape("attention_mask", [-1]), g.Add(g.Unsqueeze(rows, [1, 2, 3]), keys))
        shown = 0.0
        if self.form.positions == "alibi":
            places = g.Cast(g.CumSum("attention_mask", 1), to=FLOAT)
            shown = g.Mul(g.Unsqueeze(places, [1, 2]), 0.5 ** np.arange(1, HEADS + 1).reshape(-1, 1, 1))
        return g.Where(g.And(seen, g.Cast(mask, to=TensorProto.BOOL)), shown, np.finfo(np.float32).min)

    def attended(self, q, k, v, bias):
        g = self.g
        repeats = [1, 1, HEADS // KEY_HEADS, 1, 1]
        k, v = (g.Reshape(g.Expand(g.Unsqueeze(x, [2]), repeats), [0, HEADS, -1, SIZE]) for x in (k, v))
        scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), SIZE**-0.5)
        if self.form.softcap:
            scores = g.Mul(g.Tanh(g.Div(scores, 3.0)), 3.0)
        mixed = g.MatMul(g.Softmax(g.Add(scores, bias)), v)
        return g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def self_attention(self, x, layer):
        q, k, v = (self.heads(x, f"{n}{layer}", HEADS if n == "q" else KEY_HEADS) for n in "qkv")
        if self.form.positions == "rotary":
            q, k = self.turned(q), self.turned(k)
        return self.attended(q, self.cached(k, layer, "key"), self.cached(v, layer, "value"), self.bias())

    def by_operator(self, x, layer):
        g, pasts = self.g, [past_name(self.form, layer, kind) for kind in ("key", "value")]
        angles = np.outer(np.arange(POSITIONS), 100.0 ** -np.linspace(0, 1, SIZE // 2))
        y, *presents = g.GroupQueryAttention(
            self.linear(x, f"qkv{layer}", (HEADS + 2 * KEY_HEADS) * SIZE),
            *["", "", *pasts],
            g.Cast(g.Sub(g.ReduceSum("attention_mask", [1]), 1), to=INT32),
            g.Cast(g.size("attention_mask", 1), to=INT32),
            *[g.value(np.cos(angles), "cos"), g.value(np.sin(angles), "sin")],
            **dict(
                num_heads=HEADS, kv_num_heads=KEY_HEADS, do_rotary=1, local_window_size=self.form.window or -1
            ),
            domain="com.microsoft",
            count=3,
        )
        self.outputs |= dict(zip(map(present_name, pasts), presents, strict=True))
        return y

    def cross_attention(self, x, layer):
        g, states = self.g, []
        for kind in ("key", "value"):
            name = f"past_key_values.{layer}.encoder.{kind}"
            states.append(
                name if self.has_past else self.heads("encoder_hidden_states", name + "_", KEY_HEADS)
            )
            if not self.has_past:
                self.outputs[present_name(name)] = states[-1]
            elif self.form.files == "merged":
                self.outputs[present_name(name)] = g.value(np.zeros((0, KEY_HEADS, 1, SIZE)))
        hidden = g.Sub(1.0, g.Cast(g.Unsqueeze("encoder_attention_mask", [1, 2]), to=FLOAT))
        return self.attended(self.heads(x, f"cross{layer}", HEADS), *states, g.Mul(hidden, -1e30))

    def graph(self, inputs=(), prefix=""):
        ends = [
            helper.make_node("Identity", [value], [prefix + name]) for name, value in self.outputs.items()
        ]
        return helper.make_graph(self.g.nodes + ends, "body", inputs, untyped(end.output[0] for end in ends))


def past_name(form, layer, kind):
    return f"past_key_values.{layer}.{'decoder.' if form.has_encoder else ''}{kind}"


def present_name(past):
    return past.replace("past_key_values", "present")


def untyped(names):
    return [helper.make_tensor_value_info(name, FLOAT, None) for name in names]


def inputs_of(form, has_past):
    ports = {"input_ids": (INT64, ["batch", 1 if has_past and form.files == "two" else "length"])}
    if form.positions != "table":
        ports["attention_mask"] = (INT64, ["batch", "past + length"])
    if form.positions == "rotary":
        ports["position_ids"] = ports["input_ids"]
    if form.has_encoder:
        ports["encoder_attention_mask"] = (INT64, ["batch", "source"])
        if not (has_past and form.files == "two"):
            ports["encoder_hidden_states"] = (FLOAT, ["batch", "source", WIDTH])
    for layer, kind in itertools.product(range(form.layers if has_past else 0), ("key", "value")):
        ports[past_name(form, layer, kind)] = (FLOAT, ["batch", KEY_HEADS, "past", SIZE])
        if form.has_encoder:
            ports[f"past_key_values.{layer}.encoder.{kind}"] = (
                FLOAT,
                ["batch", KEY_HEADS, "source_out", SIZE],
            )
    if form.files == "merged" and has_past:
        ports["use_cache_branch"] = (TensorProto.BOOL, [1])
    return [helper.make_tensor_value_info(name, *port) for name, port in ports.items()]


def model_of(form, has_past=True):
    initializers, inputs = {}, inputs_of(form, has_past)
    body = Body(form, initializers, has_past)
    if form.files == "merged" and has_past:
        branches = dict(then_branch=body.graph(prefix="later."))
        branches.update(else_branch=Body(form, initializers, False).graph(prefix="first."))
        choice = helper.make_node("If", ["use_cache_branch"], list(body.outputs), **branches)
        graph = helper.make_graph([choice], "merged", inputs, untyped(body.outputs))
    else:
        graph = body.graph(inputs)
    graph.initializer.extend(initializers.values())
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def save(form, folder):
    """Returns the arguments of `ferrule.Generator`."""
    stem = {"one": "model", "merged": "decoder_model_merged", "two": "decoder_with_past_model"}[form.files]
    files = {"model": folder / f"{stem}.onnx"}
    onnx.save(model_of(form), files["model"])
    if form.files == "two":
        files["prompt_model"] = folder / "decoder_model.onnx"
        onnx.save(model_of(form, has_past=False), files["prompt_model"])
    return files


def logits_of(form, tokens, **inputs):
    """ONNX Runtime's scores after each token, from one call with no past."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    model = model_of(form, has_past=form.positions == "operator")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    ids = np.array([tokens])
    inputs |= dict(input_ids=ids, attention_mask=np.ones_like(ids), position_ids=np.arange(ids.size)[None])
    no_past = np.zeros((1, KEY_HEADS, 0, SIZE), np.float32)
    return session.run(["logits"], {x.name: inputs.get(x.name, no_past) for x in session.get_inputs()})[0][0]
