"""Cases of ONNX Runtime's attention operators."""

import numpy as np
from one_node import BATCH, LENGTH, PAST, Weight, node

HEADS, KEY_HEADS, SIZE = 4, 2, 16
WIDTH, TOTAL = HEADS * SIZE, PAST + LENGTH
WITH_CACHE = ("y", "keys", "values")


def masks(draw, keys):
    ends = np.int32([keys, 2, 4])
    yield ends
    yield (np.arange(keys) < ends[:, None]).astype(np.int32)
    yield np.concatenate(
        [np.ones((BATCH, LENGTH, 1), np.int32), draw.codes(np.int32, BATCH, LENGTH, keys - 1, low=0, high=1)],
        2,
    )


def attention(draw):
    x, w, bias = (
        draw.reals(BATCH, LENGTH, 24),
        Weight(draw.reals(24, 3 * WIDTH) / 5),
        Weight(draw.reals(3 * WIDTH)),
    )

    def case(*rest, w=w, bias=bias, **attributes):
        return node("com.microsoft.Attention", x, w, bias, *rest, num_heads=HEADS, **attributes)

    yield case()
    yield case(unidirectional=1, scale=0.2)
    yield case(w=Weight(draw.reals(24, 160) / 5), bias=Weight(draw.reals(160)), qkv_hidden_sizes=[64, 64, 32])
    for mask in masks(draw, LENGTH):
        yield case(mask)
    yield case(mask, mask_filter_value=-1.5)
    yield case(np.int32([5, 4, 3, 0, 2, 1]))
    yield case(None, None, draw.reals(1, HEADS, LENGTH, LENGTH))
    past = draw.reals(2, BATCH, HEADS, PAST, SIZE)
    for mask in masks(draw, TOTAL):
        yield case(mask, past, unidirectional=1, outputs=("y", "present"))

    quantized = [
        draw.codes(np.uint8, BATCH, LENGTH, 24),
        Weight(draw.codes(np.int8, 24, 3 * WIDTH, low=-63, high=63)),
        bias,
    ]
    for shape in [(), (3 * WIDTH,)]:
        rest = [
            draw.scales() / 2,
            draw.scales(*shape) / 5,
            np.int32([5, 2, 4]),
            np.uint8(120),
            draw.codes(np.int8, *shape, low=-2, high=2),
        ]
        yield node("com.microsoft.QAttention", *quantized, *rest, num_heads=HEADS)


def multi_head_attention(draw):
    def case(*operands, **attributes):
        return node("com.microsoft.MultiHeadAttention", *operands, num_heads=HEADS, **attributes)

    q, k, v = draw.reals(3, BATCH, LENGTH, WIDTH)
    bias = Weight(draw.reals(3 * WIDTH))
    heads = [x.reshape(BATCH, LENGTH, HEADS, SIZE) for x in (q, k, v)]
    yield case(q, k, v, bias, unidirectional=1)
    yield case(np.stack(heads, 3), None, None, bias).gives(*case(q, k, v, bias).expected())
    yield case(q, np.stack(heads[1:], 3)).gives(*case(q, k, v).expected())
    yield case(q, *draw.reals(2, BATCH, HEADS, PAST, SIZE), bias)
    for mask in masks(draw, PAST):
        yield case(q, draw.reals(BATCH, PAST, WIDTH), draw.reals(BATCH, PAST, 32), None, mask, scale=0.3)
    past, added = draw.reals(2, BATCH, HEADS, PAST, SIZE), draw.reals(BATCH, 1, LENGTH, TOTAL)
    yield case(q, k, v, bias, None, added, *past, unidirectional=1, outputs=WITH_CACHE)


def tables(size):
    angles = np.arange(32)[:, None] * 0.7 ** np.arange(size // 2)
    return Weight(np.cos(angles).astype(np.float32)), Weight(np.sin(angles).astype(np.float32))


def rotary_embedding(draw):
    x, ids = draw.reals(BATCH, LENGTH, WIDTH), draw.codes(np.int64, BATCH, LENGTH, low=0, high=31)
    name = "com.microsoft.RotaryEmbedding"
    yield node(name, x, ids, *tables(SIZE))
    yield node(name, x, np.int64([9]), *tables(SIZE), interleaved=1)
    yield node(name, draw.reals(BATCH, HEADS, LENGTH, SIZE), ids, *tables(SIZE))
    yield node(name, x, ids, *tables(8), num_heads=HEADS, rotary_embedding_dim=8, interleaved=1)


def group_query(*operands, outputs=WITH_CACHE, **attributes):
    name = "com.microsoft.GroupQueryAttention"
    return node(name, *operands, num_heads=HEADS, kv_num_heads=KEY_HEADS, outputs=outputs, **attributes)


def group_query_attention(draw):
    def step(batch, length, cache, ends):
        past = draw.reals(2, batch, KEY_HEADS, cache, SIZE) if cache else [None, None]
        fresh = [draw.reals(batch, length, WIDTH), *draw.reals(2, batch, length, KEY_HEADS * SIZE)]
        return [*fresh, *past, np.int32(ends) - 1, Weight(np.int32(max(ends)))]

    prompt, more = step(BATCH, LENGTH, 0, [LENGTH] * BATCH), step(1, LENGTH, PAST, [TOTAL])
    ragged, roomy = step(BATCH, 1, PAST, [8, 2, 5]), step(BATCH, 1, 20, [8, 2, 5])
    for operands in (prompt, more, ragged):
        yield group_query(*operands)
        yield group_query(*operands, *tables(SIZE), do_rotary=1, local_window_size=3)
        yield group_query(*operands, softcap=1.5, scale=0.4)
        yield group_query(*operands, smooth_softmax=1)
        yield group_query(*operands, *[None] * 4, Weight(draw.reals(HEADS)))
        ids = draw.codes(np.int64, *operands[0].shape[:2], low=0, high=20)
        yield group_query(*operands, *tables(SIZE), ids, do_rotary=1, rotary_interleaved=1)
    yield group_query(*prompt, causal=0)
    yield group_query(np.concatenate(more[:3], 2), None, None, *more[3:])
    yield group_query(*more, None, None, None, draw.reals(1, HEADS, LENGTH, TOTAL))

    def normalized(x, weight, epsilon):
        heads = x.reshape(*x.shape[:2], -1, SIZE)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weight).reshape(x.shape)

    weights = draw.reals(2, SIZE)
    by_hand = group_query(
        normalized(more[0], weights[0], 0.5), normalized(more[1], weights[1], 1e-6), *more[2:]
    )
    yield group_query(*more, *[None] * 7, *weights, q_norm_epsilon=0.5).gives(*by_hand.expected())

    yield group_query(*roomy, *tables(SIZE), do_rotary=1)
