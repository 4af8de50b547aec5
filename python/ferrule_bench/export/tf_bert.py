"""BERT in TensorFlow's plain operators, on the weights of its PyTorch twin."""

import math
from collections.abc import Callable

import tensorflow as tf
from torch import nn


def encode(bert: nn.Module, ids: tf.Tensor, mask: tf.Tensor, variable: Callable[..., tf.Tensor]) -> tf.Tensor:
    """As in TensorFlow's own BERT graphs, tokens are the rows of a matrix and padding scores -10,000."""
    length, width, heads = ids.shape[1], bert.config.hidden_size, bert.config.num_attention_heads

    def dense(x: tf.Tensor, layer: nn.Linear) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(x, variable(layer.weight, 1, 0)), variable(layer.bias))

    def normalise(x: tf.Tensor, norm: nn.LayerNorm) -> tf.Tensor:
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        offset, scale = variable(norm.bias), variable(norm.weight)
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, norm.eps)

    def attend(x: tf.Tensor, attention: nn.Module) -> tf.Tensor:
        query, key, value = (
            tf.transpose(tf.reshape(dense(x, layer), [-1, length, heads, width // heads]), [0, 2, 1, 3])
            for layer in (attention.query, attention.key, attention.value)
        )
        scores = tf.matmul(query, key, transpose_b=True) * math.sqrt(heads / width) + penalty
        return tf.reshape(tf.transpose(tf.matmul(tf.nn.softmax(scores), value), [0, 2, 1, 3]), [-1, width])

    penalty = (1 - tf.cast(mask, tf.float32))[:, None, None, :] * -10_000
    tables = bert.embeddings
    x = tf.gather(variable(tables.word_embeddings.weight), ids)
    x += variable(tables.token_type_embeddings.weight)[0]
    x += variable(tables.position_embeddings.weight)[:length]
    x = normalise(tf.reshape(x, [-1, width]), tables.LayerNorm)
    for number, layer in enumerate(bert.encoder.layer):
        with tf.name_scope(f"layer_{number}"):
            after = layer.attention.output
            x = normalise(x + dense(attend(x, layer.attention.self), after.dense), after.LayerNorm)
            hidden = dense(x, layer.intermediate.dense)
            hidden *= 0.5 * (1 + tf.math.erf(hidden / math.sqrt(2)))
            x = normalise(x + dense(hidden, layer.output.dense), layer.output.LayerNorm)
    return tf.reshape(x, [-1, length, width])
