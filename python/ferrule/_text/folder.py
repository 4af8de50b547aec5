"""Finds the files of an exported model, in a folder or on Hugging Face."""

import glob
import json
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError

from ferrule import InputError

WITH_PAST = "decoder_with_past_model"
# A repository with both of the first two may have a `model` that takes no past.
DECODERS = [
    f"{folder}{stem}.onnx"
    for folder in ("", "onnx/")
    for stem in ("decoder_model_merged", "model", WITH_PAST)
]


class Folder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_local = Path(name).is_dir()
        if Path(name).is_file():
            raise InputError(f"{name} is a file; give the model's folder, and name its decoder with --file")

    def find(self, file: str) -> Path | None:
        """It fetches what starts with that name too, as a model's external weights do."""
        root = self.name
        if not self.is_local:
            try:
                root = huggingface_hub.snapshot_download(self.name, allow_patterns=glob.escape(file) + "*")
            except (HFValidationError, OSError) as error:
                cause = str(error).strip().splitlines()[0]
                raise InputError(
                    f"{self.name} is no folder, and Hugging Face does not give it: {cause}"
                ) from None
        path = Path(root, file)
        return path if path.is_file() else None

    def require(self, file: str) -> Path:
        path = self.find(file)
        if path is None:
            raise InputError(f"{self.name} has no {file}")
        return path

    def settings(self, file: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        path = self.find(file)
        try:
            settings = json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise InputError(f"{path} is not JSON: {error}") from None
        if not isinstance(settings, dict):
            raise InputError(f"{path} does not hold a JSON object")
        return settings

    def decoder(self) -> str:
        for file in DECODERS:
            if self.find(file):
                return file
        raise InputError(
            f"{self.name} has no ONNX decoder by a usual name; name one with --file, or export one with "
            f"`optimum-cli export onnx --model {self.name} FOLDER`"
        )

    def prompt_model(self, decoder: str) -> Path | None:
        return self.require(decoder.replace(WITH_PAST, "decoder_model")) if WITH_PAST in decoder else None

    def encoder(self, decoder: str) -> Path:
        return self.require(str(Path(decoder).with_name("encoder_model.onnx")))
