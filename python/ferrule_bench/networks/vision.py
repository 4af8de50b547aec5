"""Image classifiers, from the libraries that define them."""

from typing import Any

from torch import nn


def torchvision_model(name: str, **config: Any) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, **config)


def timm_model(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)
