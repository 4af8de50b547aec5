"""Says what a photograph shows, with ResNet-50 from Hugging Face.

    pip install huggingface_hub onnx pillow safetensors
    python examples/classify/classify.py [PHOTOGRAPH]

cat.jpg is by Stefan van der Walt, who released it under CC0 with scikit-image.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from resnet import resnet

import ferrule

REPOSITORY = "microsoft/resnet-50"


def pixels(photograph: Path) -> NDArray[np.float64]:
    """The middle of the photograph, upright and scaled as the model was trained."""
    image = ImageOps.exif_transpose(Image.open(photograph)).convert("RGB")
    square = np.asarray(ImageOps.fit(image, (256, 256)))[16:-16, 16:-16]
    scaled: NDArray[np.float64] = (square / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return scaled.transpose(2, 0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Says what a photograph shows.")
    parser.add_argument("photograph", nargs="?", type=Path, default=Path(__file__).with_name("cat.jpg"))
    image = pixels(parser.parse_args().photograph)
    labels = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())["id2label"]

    program = ferrule.compile(resnet(hf_hub_download(REPOSITORY, "model.safetensors")))
    (probabilities,) = program.run({"pixels": image[None]})

    for label in np.argsort(-probabilities[0])[:3]:
        print(f"{probabilities[0, label]:6.1%}  {labels[str(label)]}")


if __name__ == "__main__":
    main()
