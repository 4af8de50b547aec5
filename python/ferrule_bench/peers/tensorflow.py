"""TensorFlow on the CPU, with its default graph optimisations and oneDNN."""

import os
from collections.abc import Callable

import tensorflow as tf

from ferrule_bench.generate import Array
from ferrule_bench.peers.peer import Job, Peer


def output_names(graph: tf.Graph) -> list[str]:
    """As Ferrule chooses them."""
    consumed = {x.op for node in graph.get_operations() for x in node.inputs}
    ends = [node for node in graph.get_operations() if node not in consumed and node.outputs]
    return [node.outputs[0].name for node in ends if node.type not in ("Const", "Placeholder")]


class Engine(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        # Its thread count is for one operator: a graph's branches run side by side on every core that it has.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job.threads])
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(self.case.model.read_bytes()), name="")
        config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=job.threads, device_count={"GPU": 0})
        session = tf.compat.v1.Session(graph=graph, config=config)
        self.function = session.make_callable(output_names(graph), [f"{x.name}:0" for x in self.case.inputs])

    def _reference(self, inputs: dict[str, Array]) -> list[Array]:
        return list(self.function(*inputs.values()))

    def _compiled(self) -> Callable[[], object]:
        inputs = self.case.generate("timed").values()
        return lambda: self.function(*inputs)

    def _timed_output(self) -> Array:
        return self._reference(self.case.generate("timed"))[0]

    def _name_and_versions(self) -> tuple[str, dict[str, str]]:
        return "TensorFlow" + self._differences("cpu"), {"tensorflow": tf.__version__}
