"""Builds a network around weights that exist already, and runs it as the reference."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ferrule_bench.generate import Array
from ferrule_bench.zoo import Network


def build_empty(network: Network) -> nn.Module:
    """Its parameters have shapes but no memory, so even the largest is built quickly. Buffers are real."""

    def without_memory(_module: nn.Module, _name: str, parameter: nn.Parameter) -> nn.Parameter:
        return parameter if parameter.is_meta else nn.Parameter(parameter.to("meta"))

    module, _, name = network.builder.partition(".")
    builder = getattr(importlib.import_module(f"ferrule_bench.networks.{module}"), name)
    with nn.modules.module.register_module_parameter_registration_hook(without_memory):
        return builder(**network.config).eval()


def first_names(model: nn.Module) -> dict[str, str]:
    """Maps each name of a parameter or buffer to its first. A tied one has several."""
    first: dict[int, str] = {}
    tensors = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    return {name: first.setdefault(id(tensor), name) for name, tensor in tensors}


def attach(model: nn.Module, weights: dict[str, Array]) -> None:
    """Makes the arrays the model's own, without copying them."""
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    tensors |= {name: nn.Parameter(tensors[name], False) for name, _ in model.named_parameters()}
    for name, first in first_names(model).items():
        if first in tensors:
            owner, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(owner), attribute, tensors[first])


def as_arguments(network: Network, inputs: Iterable[Array], device: str = "cpu") -> list[Tensor]:
    tensors = [torch.from_numpy(array).to(device) for array in inputs]
    if network.exporter == "tensorflow":
        return [x.permute(0, 3, 1, 2) if x.dim() == 4 else x.long() for x in tensors]
    return tensors


def narrowed(arguments: Iterable[Tensor]) -> list[Tensor]:
    return [x.half() if x.is_floating_point() else x for x in arguments]


def as_arrays(result: Tensor | tuple[Tensor, ...]) -> list[Array]:
    return [x.contiguous().cpu().numpy() for x in (result if isinstance(result, tuple) else [result])]


def widened(value: object) -> object:
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.float16 else value


class WidenOnUse(TorchFunctionMode):
    """Computes in fp32 with fp16 weights, without ever holding them all in fp32."""

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Iterable[Any] = (), kwargs: Any = None
    ) -> Any:
        return function(*map(widened, args), **{key: widened(x) for key, x in (kwargs or {}).items()})


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def run_in_fp32(model: nn.Module, arguments: Iterable[Tensor]) -> list[Array]:
    allow_tf32(False)
    with torch.no_grad(), WidenOnUse():
        result = model(*map(widened, arguments))
    return as_arrays(result)
