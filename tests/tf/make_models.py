"""Writes a frozen Keras model with random weights, and what TensorFlow computes for it.

python -m tests.tf.make_models FOLDER NAME...
"""

import sys
from pathlib import Path

import numpy as np

from tests.tf.freezing import freeze, save_case, tf

keras = tf.keras
rng = np.random.default_rng(0)


def randomise_vectors(model):
    """Keras starts biases and the norms' parameters at 0 and 1, which would hide a fault in them."""
    for weight in model.trainable_weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign(weight + rng.normal(0, 0.1, weight.shape))


def images(batch, shape):
    """Coarse patterns under noise. Noise alone would give all images much the same features."""
    pattern = tf.image.resize(rng.standard_normal((batch, 5, 5, shape[-1])), shape[:2])
    return {"image": pattern.numpy() + rng.standard_normal((batch, *shape), np.float32) / 2}


def classifier(model):
    """Batch norm gets the statistics of one batch, so that the input still matters at the last layer."""
    shape = model.input_shape[1:]
    randomise_vectors(model)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images(4, shape)["image"], training=True)
    return model, [tf.TensorSpec((None, *shape), name="image")], [images(batch, shape) for batch in (1, 3)]


def small_network():
    image = keras.Input((15, 15, 3))
    x = keras.layers.Conv2D(8, 3, 2)(keras.layers.ZeroPadding2D(((0, 1), (0, 1)))(image))
    x = keras.layers.ReLU(6)(keras.layers.BatchNormalization()(x))
    x += keras.layers.SeparableConv2D(8, 3, padding="same", dilation_rate=2)(x)
    x = keras.layers.AveragePooling2D(3, 2, "same")(keras.layers.Cropping2D(((1, 0), (1, 0)))(x))
    return keras.Model(image, keras.layers.Dense(5, "softmax")(keras.layers.GlobalAveragePooling2D()(x)))


def bert(depth, width, heads, vocabulary):
    """BERT's encoder and pooler, with an open batch and length."""
    names = ("ids", "segments", "mask")
    ids, segments, mask = inputs = [keras.Input((None,), dtype="int32", name=name) for name in names]
    positions = keras.layers.Lambda(lambda x: tf.range(tf.shape(x)[1])[None], output_shape=(None,))(ids)

    def norm(x):
        return keras.layers.LayerNormalization(epsilon=1e-12)(x)

    tables = ((vocabulary, ids), (2, segments), (512, positions))
    words, kinds, places = (keras.layers.Embedding(rows, width)(index) for rows, index in tables)
    x = norm(words + kinds + places)
    for _ in range(depth):
        attention = keras.layers.MultiHeadAttention(heads, width // heads)
        x = norm(x + attention(x, x, attention_mask=mask[:, None, :]))
        x = norm(x + keras.layers.Dense(width)(keras.layers.Dense(4 * width, "gelu")(x)))
    model = keras.Model(inputs, [x, keras.layers.Dense(width, "tanh")(x[:, 0])])
    randomise_vectors(model)

    def sentences(batch, length):
        kept = np.arange(length) < rng.integers(length // 2, length, (batch, 1))
        values = rng.integers(0, vocabulary, kept.shape), rng.integers(0, 2, kept.shape), kept
        return {name: value.astype(np.int32) for name, value in zip(names, values, strict=True)}

    specs = [tf.TensorSpec((None, None), tf.int32, name) for name in names]
    return lambda *x: model(list(x)), specs, [sentences(1, 9), sentences(3, 40)]


MODELS = {
    "keras_network": lambda: classifier(small_network()),
    "keras_bert": lambda: bert(depth=1, width=8, heads=2, vocabulary=20),
    "resnet50v2": lambda: classifier(keras.applications.ResNet50V2(weights=None)),
    "mobilenet": lambda: classifier(keras.applications.MobileNet(weights=None)),
    "nasnetlarge": lambda: classifier(keras.applications.NASNetLarge(weights=None)),
    "bert_base": lambda: bert(depth=12, width=768, heads=12, vocabulary=30_522),
}


def main(folder, name):
    keras.utils.set_random_seed(0)
    model, specs, input_sets = MODELS[name]()
    frozen = freeze(lambda *inputs: model(*inputs), specs)
    save_case(folder / name, frozen.graph.as_graph_def(), input_sets, [y.op.name for y in frozen.outputs])


if __name__ == "__main__":
    for name in sys.argv[2:]:
        main(Path(sys.argv[1]), name)
