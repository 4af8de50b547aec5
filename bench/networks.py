"""Builds each network in PyTorch, as a function of the arrays that `data.inputs_for` makes."""

import torch
from torch import Tensor, nn

from bench.rows import Network


class Bert(nn.Module):
    def __init__(self, network: Network) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.bert = BertModel(BertConfig(**network.config))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        # Given in four dimensions, the mask is applied even when it is all ones.
        return self.bert(input_ids=ids, attention_mask=mask[:, None, None, :].bool()).last_hidden_state


class Gpt2(nn.Module):
    def __init__(self, network: Network) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        self.gpt2 = GPT2LMHeadModel(GPT2Config(**network.config))

    def forward(self, ids: Tensor) -> Tensor:
        return self.gpt2(input_ids=ids, use_cache=False).logits


def torchvision_model(network: Network) -> nn.Module:
    from torchvision.models import get_model

    return get_model(**network.config)


def build(network: Network) -> nn.Module:
    torch.manual_seed(0)
    builders = {"torchvision": torchvision_model, "bert": Bert, "gpt2": Gpt2}
    return builders[network.family](network).eval().requires_grad_(False)


def float_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Parameters and statistics by name. A tied one appears once."""
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return {name: tensor for name, tensor in tensors if tensor.is_floating_point()}
