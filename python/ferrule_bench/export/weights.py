"""Chooses each weight's distribution and its place in the weights file."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ferrule_bench.generate import Array
from ferrule_bench.prepared import Weight
from ferrule_bench.zoo import Network

PAGE = 4096


def statistics_of(model: nn.Module) -> dict[str, Tensor]:
    return {name: x for name, x in model.named_buffers() if name.endswith(("running_mean", "running_var"))}


def mean_and_deviation(network: Network, owner: nn.Module, name: str, tensor: Tensor) -> tuple[float, float]:
    if isinstance(owner, nn.Embedding):
        return 0, network.embedding_deviation
    if tensor.dim() > 1:
        return 0, 1 / math.sqrt(3 * math.prod(tensor.shape[1:]))  # As PyTorch starts a layer.
    if isinstance(owner, nn.BatchNorm2d):
        # With biases around zero, depth would amplify rounding.
        return (0.75, 0.15) if name == "bias" else (0.6, 0.1)
    # The usual zeros and ones would hide a dropped bias or scale.
    return (0 if "bias" in name else 1), 0.02


def lay_out(network: Network, model: nn.Module) -> list[Weight]:
    weights, end = [], 0
    dtype = "float16" if network.is_stored_in_fp16 else "float32"
    for path, tensor in (dict(model.named_parameters()) | statistics_of(model)).items():
        owner, _, name = path.rpartition(".")
        distribution = mean_and_deviation(network, model.get_submodule(owner), name, tensor)
        weights.append(Weight(path, list(tensor.shape), dtype, end, *distribution))
        end += -(-weights[-1].nbytes // PAGE) * PAGE
    return weights


def calibrate(model: nn.Module, arguments: list[Tensor]) -> dict[str, Array]:
    """Gives each batch norm the statistics of one batch, which keeps activations in range at any depth."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return {}
    for norm in norms:
        norm.train().momentum = 1.0
    model(*arguments)
    model.eval()
    statistics = statistics_of(model)
    for tensor in statistics.values():
        tensor.copy_(tensor.to(torch.float16))  # As they are stored.
    return {name: tensor.numpy().astype(np.float16) for name, tensor in statistics.items()}
