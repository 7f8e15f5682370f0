"""The chance with which a policy takes each action, without changing the policy."""

import copy

import numpy as np

from rl_dropout.kernels.draws import IN_ORDER, MEAN
from rl_dropout.learning.policies import EpsilonGreedy, Policy, Thompson, random_action
from rl_dropout.learning.policy_runner import View
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.types import Array, Mask

DRAWS = 100


class _RepeatedView(View):
    """For many choices at one observation: values are computed once, and samples in bulk."""

    def __init__(self, q: QFunction, observation: Array, legal: Mask | None) -> None:
        super().__init__(q, seed=0)
        self.observation, self.mask, self.was_sampled = observation, legal, False
        self._known: dict[tuple[int, int], Array] = {}
        self._samples = np.empty(0)

    def _values(self, draw: int, count: int) -> Array:
        if draw in (MEAN, IN_ORDER):
            if (draw, count) not in self._known:
                self._known[draw, count] = super()._values(draw, count)
            return self._known[draw, count].copy()
        if len(self._samples) < count:
            self._samples, self.was_sampled = super()._values(draw, max(count, DRAWS)), True
        taken, self._samples = self._samples[:count], self._samples[count:]
        return taken


def chances_of(
    policy: Policy, q: QFunction, observation: Array, legal: Mask | None, step: int
) -> Array:
    """[actions]. But for ε-greedy's, they are shares of `DRAWS` choices, which always repeat."""
    view, rng = _RepeatedView(q, observation, legal), np.random.default_rng(0)
    if type(policy).act is EpsilonGreedy.act:
        assert isinstance(policy, EpsilonGreedy)
        epsilon, is_best = policy.epsilon(step), view.mean() == view.mean().max()
        mixed = epsilon * view.legal / view.legal.sum() + (1 - epsilon) * is_best / is_best.sum()
        return np.asarray(mixed)
    if type(policy).act is Thompson.act and policy.settings.passes == 1:
        return np.bincount(view.samples(DRAWS).argmax(axis=1), minlength=q.n_actions) / DRAWS
    policy = copy.deepcopy(policy, {id(policy.settings): policy.settings})
    unused_rng, taken = rng.bit_generator.state, list[int]()
    while len(taken) < DRAWS:
        view.held_draws += 1
        policy.start_episode()
        action = policy.act(view, step, rng)
        taken.append(action if view.legal[action] else random_action(view.legal, rng))
        if not view.was_sampled and len(taken) == 1 and rng.bit_generator.state == unused_rng:
            break  # It would choose the same every time.
    return np.bincount(taken, minlength=q.n_actions) / len(taken)


def even_chances(legal: Mask | None, n_actions: int) -> Array:
    allowed = np.ones(n_actions) if legal is None else legal
    return np.asarray(allowed / allowed.sum())
