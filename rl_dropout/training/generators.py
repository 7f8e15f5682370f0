"""The random generators that an environment may draw from, beside its own `np_random`."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from gymnasium import spaces

from rl_dropout.envs.task import Env, wrappers_of

T = TypeVar("T")


def spaces_of(env: Env) -> list[spaces.Space[Any]]:
    """Every space that it or a wrapper holds, and their parts. Each has a generator."""
    holders = [*wrappers_of(env), *type(env.unwrapped).__mro__]
    found = [v for holder in holders for v in vars(holder).values() if isinstance(v, spaces.Space)]
    for space in found:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            found += space.values() if isinstance(space, spaces.Dict) else space.spaces
    return list({id(space): space for space in found}.values())


class Generators:
    """Those of `random`, NumPy and torch, and those of some spaces."""

    def __init__(self, env: Env | None = None) -> None:
        self._spaces = spaces_of(env) if env else []

    def seed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        for index, space in enumerate(self._spaces):
            space.np_random.bit_generator.state = np.random.PCG64([seed, index]).state

    def state(self) -> list[Any]:
        states = [random.getstate(), np.random.get_state(), torch.default_generator.get_state()]
        return [*states, *(space.np_random.bit_generator.state for space in self._spaces)]

    def restore(self, state: list[Any]) -> None:
        random.setstate(state[0])
        np.random.set_state(state[1])
        torch.default_generator.set_state(state[2])
        for space, saved in zip(self._spaces, state[3:], strict=False):
            space.np_random.bit_generator.state = saved

    @contextlib.contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Afterwards they are as they were."""
        before = self.state()
        try:
            self.seed(seed)
            yield
        finally:
            self.restore(before)

    def kept_for(self, steps: Iterator[T]) -> Iterator[T]:
        """The same steps, which go on from the present state whatever is drawn between them."""

        def undisturbed(state: list[Any]) -> Iterator[T]:
            self.restore(state)
            for step in steps:
                state = self.state()
                yield step
                self.restore(state)

        return undisturbed(self.state())


def rng_state(rng: Any) -> Any:
    # Older environments replace np_random with a RandomState.
    return rng.get_state(legacy=False) if hasattr(rng, "get_state") else rng.bit_generator.state


def set_rng_state(rng: Any, state: Any) -> None:
    if hasattr(rng, "set_state"):
        rng.set_state(state)
    else:
        rng.bit_generator.state = state
