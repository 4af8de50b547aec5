"""Llama in the form that suits PyTorch best, with its projections merged."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 32_000
LONGEST = 2048

# From queries, keys and values, each [batch, heads, length, size], to an array like the queries.
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


def attend_causally(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    is_grouped = query.shape[1] != key.shape[1]
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=is_grouped)


class Layer(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, kv_heads: int) -> None:
        super().__init__()
        self.head_counts, self.head_size = [heads, kv_heads, kv_heads], width // heads
        self.attention_norm = nn.RMSNorm(width, eps=1e-5)
        self.query_key_value = nn.Linear(width, sum(self.head_counts) * self.head_size, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-5)
        self.gate_and_up = nn.Linear(width, 2 * hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, attend: Attention) -> Tensor:
        heads = self.query_key_value(self.attention_norm(x)).unflatten(-1, (-1, self.head_size))
        query, key, value = heads.transpose(1, 2).split(self.head_counts, dim=1)
        attended = attend(rotate(query, cos, sin), rotate(key, cos, sin), value)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.down(functional.silu(gate) * up)


class Llama(nn.Module):
    """Reads a prompt. Given past keys and values it reads one token, and also returns the present ones."""

    def __init__(self, width: int, hidden: int, layers: int, heads: int, kv_heads: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.layers = nn.ModuleList([Layer(width, hidden, heads, kv_heads) for _ in range(layers)])
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.head = nn.Linear(width, VOCABULARY, bias=False)
        pairs = width // heads // 2
        angles = torch.arange(LONGEST)[:, None] * 10_000 ** (-torch.arange(pairs) / pairs)
        self.register_buffer("cos", angles.cos().tile(2))
        self.register_buffer("sin", angles.sin().tile(2))

    def logits(self, ids: Tensor, positions: Tensor, attentions: Sequence[Attention]) -> Tensor:
        x, cos, sin = self.embedding(ids), self.cos[positions], self.sin[positions]
        for layer, attend in zip(self.layers, attentions, strict=True):
            x = layer(x, cos, sin, attend)
        return self.head(self.norm(x))

    def forward(self, ids: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        present: list[Tensor] = []

        def attend_to_past(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            for new in (key, value):
                present.append(torch.cat([past[len(present)], new], dim=2))
            return functional.scaled_dot_product_attention(query, present[-2], present[-1], enable_gqa=True)

        attend = attend_to_past if past else attend_causally
        return self.logits(ids, positions, [attend] * len(self.layers)), *present


class CacheInPlace(nn.Module):
    """Decodes as a fast PyTorch program does, with a cache of fixed size in place of past and present."""

    def __init__(self, llama: Llama, past: Sequence[Tensor]) -> None:
        super().__init__()
        self.llama = llama
        for number, tensor in enumerate(past):
            self.register_buffer(f"cache{number}", functional.pad(tensor, (0, 0, 0, 1)))

    def attend(self, layer: int, position: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = getattr(self, f"cache{2 * layer}"), getattr(self, f"cache{2 * layer + 1}")
        keys[:, :, position] = key
        values[:, :, position] = value
        batch, kv_heads, capacity, size = keys.shape
        scores = query.reshape(batch, kv_heads, -1, size) @ keys.transpose(2, 3) * size**-0.5
        is_future = torch.arange(capacity, device=position.device) > position
        return (scores.masked_fill(is_future, -1e4).softmax(-1) @ values).reshape(query.shape)

    def forward(self, ids: Tensor, position: Tensor) -> Tensor:
        layers = range(len(self.llama.layers))
        return self.llama.logits(ids, position, [functools.partial(self.attend, n, position) for n in layers])
