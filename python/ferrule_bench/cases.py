"""What is measured: a model file with its inputs and precision, from the zoo or from the user."""

import dataclasses
import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ferrule_bench.files import locked, replacing
from ferrule_bench.generate import Array, Input, InputSet
from ferrule_bench.machine import Machine, python_command
from ferrule_bench.prepared import Prepared
from ferrule_bench.timing import iterations_for
from ferrule_bench.zoo import QUANTIZED, Network, Row

IN_FP16 = ("--fp16", "--narrow-io")
CALIBRATION_ITEMS = 4


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    inputs: tuple[Input, ...]
    batch: int
    precision: str
    flags: tuple[str, ...] = ()
    note: str = ""
    network: Network | None = None  # Only for a row of the zoo, as is `prepared`.
    prepared: Path | None = None
    input_files: dict[str, Path] = field(default_factory=dict, hash=False)
    problem: str = ""  # Why it cannot be run.
    quantized: Path | None = (
        None  # The file that all sides run in place of the model, which stays the reference.
    )

    @property
    def is_tensorflow(self) -> bool:
        return self.model.suffix == ".pb"

    @property
    def is_quantized(self) -> bool:
        return self.precision in QUANTIZED

    @property
    def is_calibrated(self) -> bool:
        return self.is_quantized and self.precision != "int4"

    @property
    def timed_model(self) -> Path:
        return self.quantized or self.model

    @property
    def samples(self) -> Path:
        return self.model.with_name("samples")

    def on(self, target: str, peer: str | None = None) -> "Case":
        """Settles how a quantised row gets there. A peer that runs such files shares one with Ferrule."""
        if not self.is_quantized:
            return self
        assert self.network
        if self.precision == "int8" and peer in ("onnxruntime", "openvino") and not self.is_tensorflow:
            return dataclasses.replace(self, quantized=self.model.with_name("int8.onnx"))
        rest = IN_FP16 if target == "gpu" and not self.network.is_stored_in_fp16 else ()
        calibrated = (f"--{self.precision}", "--calibration", str(self.samples))
        flags = calibrated if self.is_calibrated else ("--int4-weights",)
        return dataclasses.replace(self, flags=(*self.flags, *flags, *rest))

    @property
    def input_sets(self) -> list[InputSet]:
        """Those that Ferrule is checked on."""
        has_mask = any(spec.kind == "mask" for spec in self.inputs)
        return ["timed", "padded"] if has_mask and not self.input_files else ["timed"]

    def is_strict_on(self, target: str) -> bool:
        """Whether default flags keep it in fp32. The GPU uses TF32."""
        return self.precision == "fp32" and target == "cpu"

    def iterations_on(self, target: str, threads: int) -> int:
        """For a row, from a guess at its time, which spares a trial run."""
        assert self.network
        gflop = self.network.gflop * self.batch
        if target == "cpu":
            return iterations_for(0.01 + gflop / (0.08 * threads))
        return iterations_for(1 + gflop / (100 if self.precision == "fp32" else 300))

    def generate(self, input_set: InputSet) -> dict[str, Array]:
        given = {} if input_set == "other" else self.input_files
        return {
            spec.name: np.load(given[spec.name])
            if spec.name in given
            else spec.generate(self.batch, input_set)
            for spec in self.inputs
        }

    def words(self, input_set: InputSet, folder: Path) -> list[str]:
        """Writes the inputs, and returns the words that give them and the model to `ferrule`."""
        words = [str(self.timed_model), "--batch", str(self.batch), *self.flags]
        takes_fp16 = self.network and (self.network.is_stored_in_fp16 or "--narrow-io" in self.flags)
        for number, (name, array) in enumerate(self.generate(input_set).items()):
            path = folder / f"input_{number}.npy"
            np.save(path, array.astype(np.float16) if takes_fp16 and array.dtype == np.float32 else array)
            words += ["--input", f"{name}={path}"]
        return words


@dataclass(frozen=True)
class Store:
    """The zoo's files: prepared networks, which are small, and the models written from them."""

    prepared: Path
    work: Path

    def case(self, row: Row) -> Case:
        network = row.network
        model = self.work / network.name / ("model.pb" if network.exporter == "tensorflow" else "model.onnx")
        flags = IN_FP16 if row.precision == "fp16" and not network.is_stored_in_fp16 else ()
        in_place = ("--cache-in-place",) if network.pasts else ()
        prepared = self.prepared / f"{network.name}.npz"
        return Case(
            row.name,
            model,
            network.inputs,
            row.batch,
            row.precision,
            flags + in_place,
            row.note,
            network,
            prepared,
        )

    def prepare(self, case: Case, machine: Machine) -> Path:
        """Exports the network unless that has been done."""
        assert case.prepared
        with locked(self.work / "export.lock"):  # One at a time, since each can take gigabytes.
            if not case.prepared.exists():
                words, variables = python_command("export")
                words += [case.name, str(case.prepared), str(self.work)]
                machine.run(f"exporting {case.name}", words, variables, math.inf)
        return case.prepared

    def write(self, case: Case, machine: Machine) -> None:
        """Writes the model unless that has been done."""
        if not case.network:
            return
        path, stamp = self.prepare(case, machine), case.model.with_name("written-from")
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        with locked(case.model.with_name("lock")):
            if not (case.model.exists() and stamp.exists() and stamp.read_text() == digest):
                stamp.unlink(missing_ok=True)
                prepared = Prepared.load(path)
                prepared.write_weights(case.model.parent)
                prepared.write_model(case.model)
                case.model.with_name("int8.onnx").unlink(missing_ok=True)
                stamp.write_text(digest)
            if case.is_calibrated:
                write_samples(case)
            if case.quantized and not case.quantized.exists():
                words, variables = python_command("quantize")
                words += map(str, [case.model, case.samples, case.quantized])
                machine.run(f"quantising {case.name}", words, variables, math.inf)


def write_samples(case: Case) -> None:
    """For calibration. None of them is an input that is timed."""
    (folder := case.samples / "0").mkdir(parents=True, exist_ok=True)
    for spec in case.inputs:
        with replacing(folder / f"{spec.name}.npy") as draft, draft.open("wb") as file:
            np.save(file, spec.generate(CALIBRATION_ITEMS, "other"))
