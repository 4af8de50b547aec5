"""YOLOv5s, from the layer table of its release 6.0, with the decoding of boxes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE = 640
FIELDS = 85  # A box, its confidence and 80 classes.
ANCHORS_BY_STRIDE = {
    8: [(10, 13), (16, 30), (33, 23)],
    16: [(30, 61), (62, 45), (59, 119)],
    32: [(116, 90), (156, 198), (373, 326)],
}


def conv(before: int, after: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    filters = nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(filters, nn.BatchNorm2d(after, eps=1e-3), nn.SiLU())


class CrossStage(nn.Module):
    """The table's C3: half of the channels pass through bottlenecks, and half go round them."""

    def __init__(self, before: int, after: int, depth: int = 1, has_shortcuts: bool = True) -> None:
        super().__init__()
        half, self.has_shortcuts = after // 2, has_shortcuts
        self.through, self.around, self.join = conv(before, half), conv(before, half), conv(after, after)
        self.bottlenecks = nn.ModuleList(
            [nn.Sequential(conv(half, half), conv(half, half, 3)) for _ in range(depth)]
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.through(x)
        for bottleneck in self.bottlenecks:
            y = y + bottleneck(y) if self.has_shortcuts else bottleneck(y)
        return self.join(torch.cat([y, self.around(x)], dim=1))


class PoolingPyramid(nn.Module):
    """The table's SPPF."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow, self.join = conv(width, width // 2), conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.narrow(x)]
        for _ in range(3):
            levels.append(functional.max_pool2d(levels[-1], 5, stride=1, padding=2))
        return self.join(torch.cat(levels, dim=1))


class Detector(nn.Module):
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride, self.cells = stride, SIDE // stride
        self.predict = nn.Conv2d(width, 3 * FIELDS, 1)
        steps = torch.arange(self.cells) - 0.5
        self.register_buffer("corners", torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1))
        self.register_buffer("anchors", torch.tensor(ANCHORS_BY_STRIDE[stride]).float().view(3, 1, 1, 2))

    def forward(self, x: Tensor) -> Tensor:
        fields = self.predict(x).reshape(-1, 3, FIELDS, self.cells, self.cells).permute(0, 1, 3, 4, 2)
        centre, size, scores = fields.sigmoid().split([2, 2, FIELDS - 4], dim=-1)
        boxes = [(2 * centre + self.corners) * self.stride, (2 * size) ** 2 * self.anchors, scores]
        return torch.cat(boxes, dim=-1).reshape(-1, 3 * self.cells**2, FIELDS)


class YoloV5s(nn.Module):
    """Its parts are named for the stride at which they work."""

    def __init__(self) -> None:
        super().__init__()
        stem = [conv(3, 32, 6, 2), conv(32, 64, 3, 2), CrossStage(64, 64)]
        self.backbone8 = nn.Sequential(*stem, conv(64, 128, 3, 2), CrossStage(128, 128, 2))
        self.backbone16 = nn.Sequential(conv(128, 256, 3, 2), CrossStage(256, 256, 3))
        self.backbone32 = nn.Sequential(conv(256, 512, 3, 2), CrossStage(512, 512), PoolingPyramid(512))
        self.lateral32 = conv(512, 256)
        self.lateral16 = nn.Sequential(CrossStage(512, 256, has_shortcuts=False), conv(256, 128))
        self.head8 = CrossStage(256, 128, has_shortcuts=False)
        self.down8, self.head16 = conv(128, 128, 3, 2), CrossStage(256, 256, has_shortcuts=False)
        self.down16, self.head32 = conv(256, 256, 3, 2), CrossStage(512, 512, has_shortcuts=False)
        self.enlarge = nn.Upsample(scale_factor=2.0)
        self.detectors = nn.ModuleList([Detector(16 * stride, stride) for stride in ANCHORS_BY_STRIDE])

    def forward(self, image: Tensor) -> Tensor:
        features8 = self.backbone8(image)
        features16 = self.backbone16(features8)
        lateral32 = self.lateral32(self.backbone32(features16))
        lateral16 = self.lateral16(torch.cat([self.enlarge(lateral32), features16], dim=1))
        head8 = self.head8(torch.cat([self.enlarge(lateral16), features8], dim=1))
        head16 = self.head16(torch.cat([self.down8(head8), lateral16], dim=1))
        head32 = self.head32(torch.cat([self.down16(head16), lateral32], dim=1))
        heads = zip(self.detectors, (head8, head16, head32), strict=True)
        return torch.cat([detect(head) for detect, head in heads], dim=1)
