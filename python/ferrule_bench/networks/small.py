"""Networks that take a few lines each."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


def perceptron(*widths: int) -> nn.Sequential:
    """With a ReLU between layers, and none after the last."""
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(widths):
        layers += [nn.ReLU(), nn.Linear(before, after)]
    return nn.Sequential(*layers[1:])


class WordModel(nn.Module):
    """The language model of PyTorch's examples, at the size of WikiText-2."""

    def __init__(self, cell: str, vocabulary: int = 33_278, width: int = 200) -> None:
        super().__init__()
        self.encoder = nn.Embedding(vocabulary, width)
        self.recurrence = getattr(nn, cell)(width, width, num_layers=2)
        self.decoder = nn.Linear(width, vocabulary)

    def forward(self, ids: Tensor) -> Tensor:
        states, _ = self.recurrence(self.encoder(ids))
        return self.decoder(states).log_softmax(-1)


class Dlrm(nn.Module):
    """The recommender for Criteo's Terabyte data, with each table cut to 100,000 rows."""

    def __init__(self, tables: int = 26, width: int = 128) -> None:
        super().__init__()
        features = tables + 1
        self.register_buffer(
            "below_diagonal", torch.ones(features, features).tril(-1).flatten().nonzero()[:, 0]
        )
        self.tables = nn.ModuleList([nn.Embedding(100_000, width) for _ in range(tables)])
        self.bottom = perceptron(13, 512, 256, width)
        self.top = perceptron(width + len(self.below_diagonal), 1024, 1024, 512, 256, 1)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        continuous = self.bottom(dense).relu()
        categorical = [table(ids[number]) for number, table in enumerate(self.tables)]
        features = torch.stack([continuous, *categorical], dim=1)
        interactions = torch.bmm(features, features.transpose(1, 2)).flatten(1)[:, self.below_diagonal]
        return torch.sigmoid(self.top(torch.cat([continuous, interactions], dim=1)))


class Resampler(nn.Module):
    """Halves an image: a bilinear filter, and a learned correction to it."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.correction = nn.Sequential(
            nn.Conv2d(3, width, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 3, 3, padding=1),
        )

    def forward(self, image: Tensor) -> Tensor:
        return functional.interpolate(image, scale_factor=0.5, mode="bilinear") + self.correction(image)


class Policy(nn.Module):
    """A game agent: the probability of each action, and the log-odds of each way that the game can end."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.trunk = perceptron(128, width, width, width)
        self.actor, self.critic = nn.Linear(width, 64), nn.Linear(width, 16)

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(observation).tanh()
        return self.actor(features).softmax(-1), self.critic(features)
