"""Freezes functions with TensorFlow, and runs the frozen graphs with it."""

import os

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
# Only oneDNN's kernels take every case, and TensorFlow picks them by itself on some processors alone.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def freeze(function, specs):
    """A function of named tensors, as users freeze one."""
    return convert_variables_to_constants_v2(tf.function(function).get_concrete_function(*specs))


def run(graph, inputs, outputs):
    """The named tensors of a GraphDef, without TensorFlow's own rewrites."""
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(graph, name="")
        names = [name if ":" in name else f"{name}:0" for name in outputs]
        return session.run(names, {f"{name}:0": value for name, value in inputs.items()})


def save_case(path, graph, input_sets, outputs):
    """Writes PATH.pb, and PATH.npz with "SET/input/NAME" and "SET/output/NAME" in the graph's order."""
    arrays = {}
    for number, inputs in enumerate(input_sets):
        arrays |= {f"{number}/input/{name}": value for name, value in inputs.items()}
        results = zip(outputs, run(graph, inputs, outputs), strict=True)
        arrays |= {f"{number}/output/{name}": value for name, value in results}
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path.with_suffix(".npz"), **arrays)
    path.with_suffix(".pb").write_bytes(graph.SerializeToString(deterministic=True))
