"""Seeded crops of the photographs that ship in scikit-image and scikit-learn."""

import numpy as np
import skimage.data
from PIL import Image
from sklearn.datasets import load_sample_images

# The others are drawings, or are downloaded.
SHIPPED = "astronaut brick camera cell chelsea clock coffee coins grass gravel hubble_deep_field"
SHIPPED += " immunohistochemistry moon page retina rocket text"


def photographs():
    arrays = [getattr(skimage.data, name)() for name in SHIPPED.split()]
    arrays += [skimage.data.stereo_motorcycle()[0], *load_sample_images().images]
    return [Image.fromarray(array).convert("RGB") for array in arrays]


def crops(count, seed):
    """Squares of 40% to 100% of the shorter side, half of them mirrored, prepared for ImageNet models."""
    random, sources = np.random.default_rng(seed), photographs()
    for number in range(count):
        source = sources[number % len(sources)]
        side = random.uniform(0.4, 1) * min(source.size)
        left, top = (random.uniform(0, size - side) for size in source.size)
        square = source.resize((224, 224), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        pixels = np.asarray(square)[:, :: random.choice([1, -1])] / 255
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        yield {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}
