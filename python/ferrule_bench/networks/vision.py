"""Image classifiers, from the libraries that define them."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional


class SameAveragePool(nn.Module):
    """TensorFlow's SAME average, which leaves the padding out. Some of timm's releases count it."""

    def __init__(self, kernel_size: tuple[int, int], stride: tuple[int, int]) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, stride

    def forward(self, x: Tensor) -> Tensor:
        sizes, strides = self.kernel_size, self.stride
        padding = [
            max((-(-n // stride) - 1) * stride + size - n, 0) // 2
            for n, size, stride in zip(x.shape[2:], sizes, strides, strict=True)
        ]
        # Rounding up supplies the odd row and column of padding, which SAME puts last.
        return functional.avg_pool2d(x, sizes, strides, padding, ceil_mode=True, count_include_pad=False)


def torchvision_model(name: str, **config: Any) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, **config)


def timm_model(name: str) -> nn.Module:
    import timm
    from timm.layers import AvgPool2dSame

    model = timm.create_model(name)
    for path, layer in list(model.named_modules()):
        if isinstance(layer, AvgPool2dSame) and not layer.count_include_pad:
            model.set_submodule(path, SameAveragePool(layer.kernel_size, layer.stride))
    return model
