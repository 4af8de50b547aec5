"""ONNX Runtime's static int8, in a process of its own: python -m ferrule_bench.quantize MODEL SAMPLES FILE"""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from ferrule_bench.files import replacing
from ferrule_bench.generate import Array


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterable[dict[str, Array]]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.samples, None)


def quantize(model: Path, samples: Iterable[dict[str, Array]], path: Path) -> None:
    """Folds batch norms first, without which it is slow. Then u8 activations and per-channel i8 weights."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, replacing(path) as draft:
        folded = Path(folder, "folded.onnx")
        quantization.quant_pre_process(
            model, folded, skip_symbolic_shape=True, save_as_external_data=True, all_tensors_to_one_file=True
        )
        quantization.quantize_static(
            folded, draft, Reader(samples), per_channel=True, activation_type=quantization.QuantType.QUInt8
        )


if __name__ == "__main__":
    source, parent, destination = map(Path, sys.argv[1:])
    folders = sorted(parent.iterdir())
    quantize(source, ({x.stem: np.load(x) for x in folder.glob("*.npy")} for folder in folders), destination)
