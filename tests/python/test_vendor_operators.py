"""The operators outside the standard, against ONNX Runtime or, where it has no CPU kernel, a formula."""

import copy
import random

import numpy as np
import pytest
import vendor_attention_cases as attention
import vendor_cases as others
from one_node import (
    BATCH,
    LENGTH,
    PAST,
    Draw,
    Weight,
    assert_all_pass,
    assert_all_pass_with_open_sizes,
    node,
    run_with_open_sizes,
)
from onnx import TensorProto, defs, helper, numpy_helper
from onnx_models import CPU, EMULATED, GPU, REF, failures, peer_outputs, refusal, save

from ferrule_bench.metric import rms_error

FLOAT_FAMILIES = [
    attention.attention,
    attention.multi_head_attention,
    attention.rotary_embedding,
    attention.group_query_attention,
    others.activations,
    others.products,
    others.norms,
    others.quantized_weights,
    others.legacy,
]
FAMILIES = [*FLOAT_FAMILIES, others.quantized_activations, others.quantized_products, others.microscaling]


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
@pytest.mark.parametrize("family", FAMILIES)
def test_results(ferrule, tmp_path, family, target):
    assert_all_pass(ferrule, tmp_path, list(family(Draw())), target)


@pytest.mark.parametrize("family", FAMILIES)
def test_results_with_open_sizes(ferrule, tmp_path, family):
    assert_all_pass_with_open_sizes(ferrule, tmp_path, family(Draw()))


@pytest.mark.parametrize("family", FLOAT_FAMILIES)
def test_results_in_sixteen_bits(ferrule, tmp_path, family):
    """Both as an fp16 model and under --fp16, within the bound that `verify` has for them."""
    for i, case in enumerate({case.operator: case for case in family(Draw())}.values()):
        expected, folder = case.expected()[0], tmp_path / str(i)
        half = in_half(case)
        for model, inputs, flags in [(case.model, case.inputs, ["--fp16"]), (half.model, half.inputs, [])]:
            actual = run_with_open_sizes(ferrule, folder, model, inputs, *flags)[0]
            assert rms_error(actual, expected) <= 0.01, case.operator


def in_half(case):
    result = copy.deepcopy(case)
    for value in result.model.graph.input:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
            result.inputs[value.name] = np.float16(result.inputs[value.name])
    for tensor in result.model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(np.float16(numpy_helper.to_array(tensor)), tensor.name))
    return result


def damaged(rng, case):
    """With constants for inputs, and one thing wrong. A last, invalid node keeps it from running."""
    model = copy.deepcopy(case.model)
    graph, first = model.graph, model.graph.node[0]
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in case.inputs.items())
    numbers = [attribute for attribute in first.attribute if attribute.HasField("i")]
    match rng.randrange(3):
        case 0 if first.input:
            first.input[rng.randrange(len(first.input))] = ""
        case 1 if numbers:
            rng.choice(numbers).i = rng.choice([0, 1, -1, 3, -4, 2**31 - 1, 2**62, -(2**63)])
        case _ if graph.initializer:
            tensor = rng.choice(graph.initializer)
            dtype = rng.choice([numpy_helper.to_array(tensor).dtype] * 3 + [bool, np.int64, np.float16])
            shape = rng.choices([0, 1, 2, 16], k=rng.choice([len(tensor.dims), rng.randrange(5)]))
            tensor.CopyFrom(numpy_helper.from_array(np.ones(shape, dtype), tensor.name))
    graph.node.append(helper.make_node("Relu", ["absent"], ["last"]))
    return model


def test_damaged_nodes_are_input_errors(ferrule, tmp_path):
    rng, folders = random.Random(0), []
    for case in [case for family in FAMILIES for case in family(Draw())] * 10:
        folders.append(tmp_path / f"{case.operator}-{len(folders)}")
        save(damaged(rng, case), folders[-1] / "model.onnx")
        (folders[-1] / "test_data_set_0").mkdir()
    # Only an InputError gets the file's name put before it.
    assert [
        (name, why) for name, why in failures(ferrule, folders).items() if "model.onnx: node " not in why
    ] == []


def test_every_operator_has_a_case(ferrule):
    operators = {case.operator for family in FAMILIES for case in family(Draw())}
    tested = operators | {name.rpartition(".")[2] for name in operators if "microsoft" not in name}
    listed = ferrule("onnx", "--list").stdout.split()
    vendors = {name for name in listed if not defs.has(name) and not name.startswith("ai.onnx.")}
    assert vendors - tested == set()


def test_a_cache_grows_with_the_mask(ferrule, tmp_path):
    """As in exported language models, where the total length is the attention mask's."""
    draw, size = Draw(), attention.SIZE
    past = draw.reals(2, BATCH, 2, PAST, size)
    case = attention.group_query(
        draw.reals(BATCH, 1, 8 * size), None, None, *past, np.int32([7, 3, 0]), np.int32(8)
    )
    graph = case.model.graph
    graph.input[-1].CopyFrom(helper.make_tensor_value_info("mask", TensorProto.INT64, ["batch", "total"]))
    graph.initializer.append(numpy_helper.from_array(np.int64(1), "one"))
    graph.node.insert(0, helper.make_node("Shape", ["mask"], ["shape"]))
    graph.node.insert(1, helper.make_node("Gather", ["shape", "one"], ["length"]))
    graph.node.insert(2, helper.make_node("Cast", ["length"], ["x6"], to=TensorProto.INT32))
    inputs = {name: x for name, x in case.inputs.items() if name != "x6"} | {
        "mask": np.ones((BATCH, 8), np.int64)
    }
    outputs = run_with_open_sizes(ferrule, tmp_path, case.model, inputs)
    for actual, expected in zip(outputs, peer_outputs(case.model, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, strict=True)


def test_padded_queries_leave_the_real_ones_alone(ferrule, tmp_path):
    draw, size, counts = Draw(), attention.SIZE, np.int32([5, 2, 4])
    operands = [draw.reals(BATCH, LENGTH, 8 * size), None, None, *draw.reals(2, BATCH, 2, 20, size)]
    operands += [np.int32([6, 9, 3]), Weight(np.int32(20)), *attention.tables(size), *[None] * 7, counts]
    case = attention.group_query(*operands, do_rotary=1, outputs=("y", "keys", "values"))
    actual = run_with_open_sizes(ferrule, tmp_path, case.model, case.inputs)[0]
    is_real = np.arange(LENGTH) < counts[:, None]
    np.testing.assert_allclose(actual[is_real], case.expected()[0][is_real], 1e-5, 1e-5)


@pytest.mark.parametrize(
    "family", [attention.attention, attention.multi_head_attention, attention.group_query_attention]
)
def test_attention_reaches_its_kernel(ferrule, tmp_path, family):
    for case in family(Draw()):
        if all(attribute.name != "softcap" for attribute in case.model.graph.node[0].attribute):
            path = save(case.model, tmp_path / "model.onnx")
            sizes = [
                f"--input-dim @{name} {' '.join(map(str, x.shape))}"
                for name, x in case.inputs.items()
                if x.ndim
            ]
            assert " attention" in ferrule("compile", path, "--cpu", *" ".join(sizes).split()).stdout


X, W = np.zeros((1, 2, 96), np.float32), np.zeros((96, 96), np.float32)
GROUPS = [X, None, None, None, None, np.int32([1]), Weight(np.int32(2))]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (others.microsoft("Gelu", X, novelty=1), 'attribute "novelty" is not supported'),
        (others.microsoft("Gelu", X, X), 'input 1 ("x1") is not supported'),
        (node("my.own.FastGelu", X), "unsupported operator: my.own.FastGelu"),
        (others.microsoft("Attention", X, W, num_heads=2, do_rotary=1), "do_rotary = 1 is not supported"),
        (
            others.microsoft("Attention", X, W, num_heads=2, past_present_share_buffer=1),
            "past_present_share_buffer",
        ),
        (
            others.microsoft("Attention", X, W, None, np.ones((1, 1, 2, 2), np.int32), num_heads=2),
            "at most 3 axes",
        ),
        (others.microsoft("MultiHeadAttention", X, X, X, *[None] * 6, X, num_heads=2), "cache_indirection"),
        (
            others.microsoft("MultiHeadAttention", X, X[:, :1], X[:, :1], num_heads=2, unidirectional=1),
            "as many new keys",
        ),
        (attention.group_query(*GROUPS, sliding_window_cache=1), "sliding_window_cache = 1 is not supported"),
        (attention.group_query(*GROUPS, k_quant_type="PER_TENSOR"), '"k_quant_type" is "PER_TENSOR"'),
        (attention.group_query(*GROUPS, qk_output=1), "qk_output = 1 is not supported"),
        (
            others.microsoft("MatMulNBits", X, X, X, K=96, N=2, block_size=32, bits=3),
            "bits = 3 is not supported",
        ),
        (
            others.microsoft("MatMulNBits", X, X, X, weight_prepacked=1),
            "weight_prepacked = 1 is not supported",
        ),
        (others.microsoft("FusedGemm", W, W, activation="Mystery"), '"activation" is "Mystery"'),
        (others.microsoft("SkipLayerNormalization", X, X, W[0], outputs=("y", "mean")), 'output 1 ("mean")'),
        (node("ATen", X, operator="einsum"), 'PyTorch\'s "einsum" is not supported'),
    ],
    ids=lambda value: getattr(value, "operator", ""),
)
def test_refusals(ferrule, tmp_path, case, message):
    assert message in refusal(ferrule, save(case.model, tmp_path / "model.onnx"))
