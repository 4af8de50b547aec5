"""Builds a network's twin in TensorFlow, freezes it there, and cuts the weights out of the GraphDef."""

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from torch import Tensor, nn

from ferrule_bench.export import tf_bert, tf_convnet
from ferrule_bench.generate import BATCH, Array
from ferrule_bench.prepared import Gap, Prepared
from ferrule_bench.zoo import Network


class Variables:
    """Gives a PyTorch model's tensors to TensorFlow, and remembers the order of each one's axes."""

    def __init__(self, model: nn.Module) -> None:
        self.names = {
            id(tensor): name for name, tensor in [*model.named_parameters(), *model.named_buffers()]
        }
        self.made: dict[str, tuple[tf.Variable, list[int], Array]] = {}

    def __call__(self, tensor: Tensor, *axes: int) -> tf.Variable:
        name, order = self.names[id(tensor)], list(axes or range(tensor.dim()))
        if name not in self.made:
            values = tensor.numpy().transpose(order)
            with tf.init_scope():
                self.made[name] = tf.Variable(values, name=name.replace(".", "/")), order, values
        return self.made[name][0]


def cut_out_weights(whole: bytes, variables: Variables, prepared: Prepared) -> None:
    """Weights are random, so each is found by its bytes."""
    places = [
        (whole.index(values.tobytes()[:256]), values.nbytes, name, axes)
        for name, (_, axes, values) in variables.made.items()
    ]
    kept, end = bytearray(), 0
    for start, size, name, axes in sorted(places):
        kept += whole[end:start]
        prepared.gaps.append(Gap(len(kept), name, axes))
        end = start + size
    prepared.graph = bytes(kept) + whole[end:]


def export(network: Network, model: nn.Module, arguments: list[Tensor], prepared: Prepared) -> None:
    variables = Variables(model)

    def twin(*inputs: tf.Tensor) -> tf.Tensor:
        if arguments[0].dim() == 4:
            return tf_convnet.translate(model, arguments[0], inputs[0], variables)
        return tf_bert.encode(model.bert, inputs[0], inputs[1], variables)

    specs = [
        tf.TensorSpec([None if size == BATCH else size for size in spec.shape], spec.dtype, spec.name)
        for spec in network.inputs
    ]
    function = tf.function(twin, autograph=False).get_concrete_function(*specs)
    graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
    cut_out_weights(graph.SerializeToString(deterministic=True), variables, prepared)
