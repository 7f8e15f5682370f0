"""The Q-model that the manual gives as an example of a user's own."""

from torch import Tensor, nn

import rl_dropout
from rl_dropout.learning.models.base import Spec


class Gaussian(rl_dropout.QModel):
    noise_size = 32

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.features = spec.network(outputs=32)
        self.head = nn.Linear(32, spec.n_actions)

    def forward(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        features = self.features(inputs).relu()
        return self.head(features if noise is None else features * (1 + 0.1 * noise))
