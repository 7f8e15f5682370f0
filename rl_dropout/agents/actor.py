"""Acting by a policy. An actor learns nothing."""

import logging
import operator
import zlib

import numpy as np

from rl_dropout.agents.learners.protocol import Learner
from rl_dropout.agents.policies import Policy, random_action
from rl_dropout.agents.scales import Scales
from rl_dropout.agents.types import Array, Mask, Stream, Transition
from rl_dropout.errors import UserError
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import MEAN

# What a policy sees for an illegal action. Not −∞, so that means and deviations stay numbers.
ILLEGAL_VALUE = -(2.0**60)

logger = logging.getLogger(__name__)


class QFunction:
    """A learner's Q-values for observations as they come, in the environment's own units."""

    def __init__(self, learner: Learner, scales: Scales) -> None:
        self.learner, self.scales = learner, scales
        self.is_stochastic, self.n_actions = (
            learner.model.is_stochastic,
            learner.model.spec.n_actions,
        )
        # With nothing to scale, a call is saved on every step.
        self.values = self._scaled_values if scales.is_active else learner.values

    def _scaled_values(self, inputs: Array, draw: int, count: int) -> Array:
        values = self.learner.values(self.scales.inputs(inputs), draw, count)
        return values if self.scales.reward == 1 else values * self.scales.reward


class _View:
    """The `QView` that an actor hands to its policy."""

    def __init__(self, q: QFunction, seed: int) -> None:
        self.n_actions, self.fresh_draws, self.held_draws = q.n_actions, 0, 0
        self.observation: Array = np.empty(0)
        self.mask: Mask | None = None
        self._q, self._every_action = q, np.broadcast_to(True, q.n_actions)
        self._fresh_key, self._held_key = Stream.ACTING.key(seed), Stream.HOLDING.key(seed)

    @property
    def legal(self) -> Mask:
        return self._every_action if self.mask is None else self.mask

    @property
    def reward_scale(self) -> float:
        return self._q.scales.reward

    def mean(self) -> Array:
        values: Array = self._values(MEAN, 1)[0]
        return values

    def sample(self) -> Array:
        self.fresh_draws += 1
        values: Array = self._values(derive(self._fresh_key, self.fresh_draws), 1)[0]
        return values

    def samples(self, count: int) -> Array:
        self.fresh_draws += 1
        return self._values(derive(self._fresh_key, self.fresh_draws), _checked(count))

    def held(self, count: int = 1) -> Array:
        values = self.held_samples(count)
        held: Array = values[0] if count == 1 else values.mean(axis=0)
        return held

    def held_samples(self, count: int) -> Array:
        return self._values(derive(self._held_key, self.held_draws), _checked(count))

    def _values(self, draw: int, count: int) -> Array:
        values = self._q.values(self.observation, draw, count)
        return values if self.mask is None else np.where(self.mask, values, ILLEGAL_VALUE)


def _checked(count: int) -> int:
    if count < 1:
        raise UserError(f"A policy asked for {count} samples. Ask for at least one.")
    return operator.index(count)


class Actor:
    def __init__(self, policy: Policy, q: QFunction, seed: int) -> None:
        self.policy, self.q, self.step = policy, q, 0
        self._view, self._actions = _View(q, seed), range(q.n_actions)
        self._rng = np.random.default_rng(Stream.RULE.key(seed))
        self._steps_held = 0
        self._seen_while_held: set[int] = set()  # Checksums of observations.
        self._policy_observes = type(policy).observe is not Policy.observe
        self._has_been_overruled = False

    def start_episode(self) -> None:
        self._redraw_held()
        self.policy.start_episode()

    def _redraw_held(self) -> None:
        self._view.held_draws += 1
        self._steps_held = 0
        self._seen_while_held.clear()

    def _leave_any_loop(self, observation: Array) -> None:
        """What is held acts alike on one observation, so it would repeat itself to the end."""
        checksum = zlib.crc32(observation.data)
        if checksum in self._seen_while_held:
            self._redraw_held()
        self._seen_while_held.add(checksum)

    def act(self, observation: Array, legal: Mask | None = None) -> int:
        if self._steps_held >= self.policy.settings.hold_steps:
            self._redraw_held()
        if self.policy.settings.redraw_in_loops:
            self._leave_any_loop(observation)
        self._steps_held += 1
        view = self._view
        view.observation, view.mask = observation, legal
        action = self.policy.act(view, self.step, self._rng)
        if action not in self._actions:
            raise UserError(
                f"{type(self.policy).__name__}.act returned {action!r}. "
                f"It must return an index from 0 to {self._actions[-1]}."
            )
        action = int(action)
        return action if legal is None or legal[action] else self._overrule(legal)

    def _overrule(self, legal: Mask) -> int:
        if not self._has_been_overruled:
            logger.warning(
                "%s chose an illegal action. A random legal one is taken whenever it does. "
                "q.legal says which are.",
                type(self.policy).__name__,
            )
            self._has_been_overruled = True
        return random_action(legal, self._rng)

    def observe(self, transition: Transition) -> None:
        self.step += 1
        if self._policy_observes:
            self.policy.observe(transition)
