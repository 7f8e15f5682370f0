"""All that a network is built from."""

from dataclasses import dataclass

from rl_dropout.learning.settings import Learning, Model
from rl_dropout.learning.types import Picture


@dataclass(frozen=True)
class NetworkSpec:
    input_shape: tuple[int, ...]
    n_actions: int
    model: Model  # The [model] settings.
    learning: Learning  # The [learning] settings.
    seed: int
    pictures: tuple[Picture, ...] = ()  # Within flat inputs; under a history, within each step.

    @property
    def has_pictures(self) -> bool:
        return len(self.input_shape) > 1 or bool(self.pictures)
