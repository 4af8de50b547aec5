"""Turns a prepared network into the files of one row: an ordinary ONNX model, its weights and its inputs."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.data import Array, inputs_for, normal
from bench.rows import Row

ROOT = Path(__file__).resolve().parents[1]
DEFAULT_PREPARED = ROOT / "build/bench/prepared"
WEIGHTS_FILE = "weights.bin"


@dataclass(frozen=True)
class RowFiles:
    row: Row
    prepared_root: Path
    work_root: Path

    @property
    def prepared(self) -> Path:
        return self.prepared_root / self.row.network.name

    @property
    def folder(self) -> Path:
        return self.work_root / self.row.network.name

    @property
    def model(self) -> Path:
        return self.path("onnx")

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.row.name}.{suffix}"

    def layout(self) -> dict[str, dict[str, Any]]:
        return dict(json.loads((self.prepared / "weights.json").read_text()))

    def parameter_bytes(self) -> int:
        """Of the tensors that the graph reads, at the row's precision."""
        count: int = sum(place["count"] for place in self.layout().values() if place["used"])
        return count * (2 if self.row.half else 4)

    def weights(self) -> dict[str, Array]:
        """Flat views of the very file that Ferrule reads."""
        mapped = np.memmap(self.folder / WEIGHTS_FILE, np.float32, mode="c")
        return {
            name: mapped[place["offset"] // 4 :][: place["count"]] for name, place in self.layout().items()
        }

    def input_paths(self) -> dict[str, Path]:
        return {name: self.path(f"{name}.npy") for name in inputs_for(self.row.network, 1)}

    def write(self) -> None:
        if not (self.prepared / "weights.json").exists():
            command = [
                sys.executable,
                "-m",
                "bench.prepare",
                self.row.name,
                f"--prepared={self.prepared_root}",
            ]
            subprocess.run(command, cwd=ROOT, check=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.write_weights()
        self.write_model()
        for name, array in inputs_for(self.row.network, self.row.batch).items():
            narrow = self.row.half and array.dtype == np.float32
            np.save(self.path(f"{name}.npy"), array.astype(np.float16) if narrow else array)

    def write_weights(self) -> None:
        layout, stamp = self.layout(), self.folder / "weights.json"
        if stamp.exists() and stamp.read_text() == json.dumps(layout):
            return
        stamp.unlink(missing_ok=True)
        vectors = dict(np.load(self.prepared / "vectors.npz"))
        with (self.folder / WEIGHTS_FILE).open("wb") as file, ThreadPoolExecutor(os.cpu_count()) as pool:

            def write(name: str) -> None:
                place = layout[name]
                values = (
                    vectors[name] if name in vectors else normal(name, place["count"], place["deviation"])
                )
                if os.pwrite(file.fileno(), values.data, place["offset"]) != values.nbytes:
                    raise OSError(f"{file.name}: the disk is full")

            list(pool.map(write, layout))
        stamp.write_text(json.dumps(layout))

    def write_model(self) -> None:
        model = onnx.load(self.prepared / "graph.onnx", load_external_data=False)
        del model.graph.value_info[:]
        for value in [*model.graph.input, *model.graph.output]:
            value.type.tensor_type.shape.dim[0].dim_value = self.row.batch
        self.model.write_bytes(model.SerializeToString())
