"""The U-Net of Stable Diffusion 2.1."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (320, 640, 1280, 1280)
TEXT_WIDTH, TIME_WIDTH, HEAD_SIZE, GROUPS = 1024, 1280, 64, 32


def norm_then_conv(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.GroupNorm(GROUPS, before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1))


class Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first, self.second = norm_then_conv(before, after), norm_then_conv(after, after)
        self.time = nn.Linear(TIME_WIDTH, after)
        self.shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return self.shortcut(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])


class Attention(nn.Module):
    def __init__(self, width: int, source_width: int) -> None:
        super().__init__()
        self.heads = width // HEAD_SIZE
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key, self.value = (nn.Linear(source_width, width, bias=False) for _ in range(2))
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, source: Tensor | None = None) -> Tensor:
        normed = self.norm(x)
        source = normed if source is None else source
        projections = self.query(normed), self.key(source), self.value(source)
        heads = [y.view(x.shape[0], -1, self.heads, HEAD_SIZE).transpose(1, 2) for y in projections]
        return x + self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class Transformer(nn.Module):
    """Over the pixels: attention to each other, then to the text, then a gated perceptron."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.enter = nn.GroupNorm(GROUPS, width, eps=1e-6), nn.Linear(width, width)
        self.to_pixels, self.to_text = Attention(width, width), Attention(width, TEXT_WIDTH)
        self.expand = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.contract, self.leave = nn.Linear(4 * width, width), nn.Linear(width, width)

    def forward(self, x: Tensor, text: Tensor) -> Tensor:
        batch, width, rows, columns = x.shape
        y = self.enter(self.norm(x).permute(0, 2, 3, 1).flatten(1, 2))
        y = self.to_text(self.to_pixels(y), text)
        value, gate = self.expand(y).chunk(2, dim=-1)
        y = self.leave(y + self.contract(value * functional.gelu(gate)))
        return x + y.reshape(batch, rows, columns, width).permute(0, 3, 1, 2)


class Block(nn.Module):
    def __init__(self, before: int, after: int, attends: bool) -> None:
        super().__init__()
        self.residual = Residual(before, after)
        self.transformer = Transformer(after) if attends else None

    def forward(self, x: Tensor, time: Tensor, text: Tensor) -> Tensor:
        x = self.residual(x, time)
        return x if self.transformer is None else self.transformer(x, text)


class Unet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width, lowest = WIDTHS[0], len(WIDTHS) - 1
        self.time = nn.Sequential(
            nn.Linear(width, TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU()
        )
        self.enter, self.leave = nn.Conv2d(4, width, 3, padding=1), norm_then_conv(width, 4)
        self.down, self.up, skipped = nn.ModuleList(), nn.ModuleList(), [width]
        for level, wanted in enumerate(WIDTHS):
            self.down.extend([Block(before, wanted, level < lowest) for before in (width, wanted)])
            width = wanted
            if level < lowest:
                self.down.append(nn.Conv2d(width, width, 3, stride=2, padding=1))
            skipped += [width] * (3 if level < lowest else 2)
        self.middle = nn.ModuleList([Block(width, width, True), Block(width, width, False)])
        for level, wanted in reversed(list(enumerate(WIDTHS))):
            for _ in range(3):
                self.up.append(Block(width + skipped.pop(), wanted, level < lowest))
                width = wanted
            if level > 0:
                self.up.append(nn.Sequential(nn.Upsample(scale_factor=2.0), nn.Conv2d(width, width, 3, 1, 1)))

    def forward(self, latents: Tensor, timesteps: Tensor, text: Tensor) -> Tensor:
        # In fp32 whatever the model's precision, since an angle can be hundreds of radians.
        pairs = WIDTHS[0] // 2
        exponents = torch.arange(pairs, dtype=torch.float32, device=latents.device) / pairs
        angles = timesteps[:, None].float() * torch.exp(-math.log(10_000) * exponents)
        time = self.time(torch.cat([angles.cos(), angles.sin()], dim=1).to(latents.dtype))

        x = self.enter(latents)
        skips = [x]
        for layer in self.down:
            x = layer(x, time, text) if isinstance(layer, Block) else layer(x)
            skips.append(x)
        for layer in self.middle:
            x = layer(x, time, text)
        for layer in self.up:
            x = layer(torch.cat([x, skips.pop()], 1), time, text) if isinstance(layer, Block) else layer(x)
        return self.leave(x)
