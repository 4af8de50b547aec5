"""Trains digits.onnx and picks samples.npy: the first held-out image of each digit, 0 to 9.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository, 1998, CC BY 4.0): 1,797 images of 8 x 8 pixels, from 0 to 16.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

FOLDER = Path(__file__).parent


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.residual = block(1, 16), block(16, 16)
        self.head = nn.Sequential(
            nn.MaxPool2d(2), block(16, 32), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(128, 10)
        )

    def logits(self, image: Tensor) -> Tensor:
        features = self.stem(image / 16)
        return self.head(features + self.residual(features))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.logits(image)
        return logits.argmax(1), logits.softmax(1)


def train(images: Tensor, labels: Tensor) -> Classifier:
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in range(20):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.logits(images[batch]), labels[batch]).backward()
            optimizer.step()
    model.eval()
    return model


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    split = train_test_split(digits.images[:, None].astype(np.float32), digits.target, random_state=0)
    images, held_out, labels, held_out_labels = map(torch.from_numpy, split)
    model = train(images, labels)
    print(
        f"{(model(held_out)[0] == held_out_labels).sum()} of {len(held_out)} held-out images are read rightly"
    )

    samples = torch.stack([held_out[held_out_labels == digit][0] for digit in range(10)])
    np.save(FOLDER / "samples.npy", samples.numpy())
    torch.onnx.export(
        model,
        (samples,),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=["digit", "probabilities"],
        dynamic_axes={name: {0: "batch"} for name in ("image", "digit", "probabilities")},
        opset_version=18,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
