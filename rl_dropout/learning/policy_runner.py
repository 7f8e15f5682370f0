"""Asking a policy for actions, after any burn-in, and keeping the draws that it holds."""

import dataclasses
import logging
import operator
import zlib
from typing import Any

import numpy as np

from rl_dropout.errors import UserError
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import IN_ORDER, MEAN
from rl_dropout.learning.policies import Policy, SinceReward, best_action, random_action
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.types import Array, Mask, Stream, Transition

# What a policy sees for an illegal action. Not −∞, so that means and deviations stay numbers.
ILLEGAL_VALUE = -(2.0**60)

logger = logging.getLogger(__name__)


class View:
    """The `QView` that a policy is handed."""

    def __init__(self, q: QFunction, seed: int) -> None:
        self.n_actions, self.fresh_draws, self.held_draws = q.n_actions, 0, 0
        self.observation: Array = np.empty(0)
        self.mask: Mask | None = None
        self.was_asked = False  # For any Q-value.
        self.means: list[float] | None = None
        self._q, self.every_action = q, np.broadcast_to(True, q.n_actions)
        self._fresh_key, self._held_key = Stream.ACTING.key(seed), Stream.HOLDING.key(seed)

    @property
    def legal(self) -> Mask:
        return self.every_action if self.mask is None else self.mask

    @property
    def reward_scale(self) -> float:
        return self._q.scales.reward

    def greedy(self) -> Array:
        values = self._q.greedy_values(self.observation, self.mask)
        return values if self.mask is None else np.where(self.mask, values, ILLEGAL_VALUE)

    def mean(self) -> Array:
        values: Array = self._values(MEAN, 1)[0]
        self.means = values.tolist()
        return values

    def sample(self) -> Array:
        self.fresh_draws += 1
        values: Array = self._values(derive(self._fresh_key, self.fresh_draws), 1)[0]
        return values

    def samples(self, count: int) -> Array:
        self.fresh_draws += 1
        return self._values(derive(self._fresh_key, self.fresh_draws), _checked(count))

    def members(self) -> Array:
        model = self._q.sampled.model
        if not model.has_members:
            raise UserError('members() needs the q_model "ensemble" or "pool". Use samples(n).')
        return self._values(IN_ORDER, model.spec.model.members)

    def deviation(self) -> Array:
        self.was_asked = True
        if exact := getattr(self._q.learner, "deviations", None):
            deviations: Array = exact(self._q.scales.inputs(self.observation)) * self.reward_scale
        else:
            deviations = self.samples(32).std(axis=0)
        return deviations

    def held(self, count: int = 1) -> Array:
        values = self.held_samples(count)
        held: Array = values[0] if count == 1 else values.mean(axis=0)
        return held

    def held_samples(self, count: int) -> Array:
        return self._values(derive(self._held_key, self.held_draws), _checked(count))

    def _values(self, draw: int, count: int) -> Array:
        self.was_asked = True
        values = self._q.values(self.observation, draw, count, self.mask)
        return values if self.mask is None else np.where(self.mask, values, ILLEGAL_VALUE)


def _checked(count: int) -> int:
    if count < 1:
        raise UserError(f"A policy asked for {count} samples. Ask for at least one.")
    return operator.index(count)


class BestKnown(Policy):
    """The agent's greedy policy, which is what is scored and exported."""

    def act(self, q: Any, step: int, rng: np.random.Generator) -> int:
        return best_action(q.greedy(), rng)


class PolicyRunner:
    def __init__(self, policy: Policy, q: QFunction, seed: int, burn_in: int = 0) -> None:
        self.policy, self.burn_in = policy, burn_in
        self._view, self._actions = View(q, seed), range(q.n_actions)
        self._rng = np.random.default_rng(Stream.RULE.key(seed))
        self._steps_held = 0
        self._seen_while_held: set[int] = set()  # Checksums of observations.
        self._has_been_overruled = False
        self.since_reward = vars(policy)["_since_reward"] = SinceReward()

    @property
    def ignores_q(self) -> bool:
        """Whether the policy is the user's, and has never asked the network beside it."""
        is_users = type(self.policy).act.__module__ != Policy.__module__
        return is_users and not self._view.was_asked

    @property
    def means(self) -> list[float] | None:
        """The mean Q-values behind the latest action, if the policy asked for them."""
        return self._view.means

    def observe(self, transition: Transition) -> None:
        tally = self.since_reward
        if tally.steps or transition.reward:
            tally.steps += 1
            tally.episodes += transition.terminated or transition.truncated
        self.policy.observe(transition)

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

    def act(self, observation: Array, legal: Mask | None, step: int) -> int:
        view = self._view
        view.means = None
        if step < self.burn_in:
            return random_action(view.every_action if legal is None else legal, self._rng)
        settings = self.policy.settings
        if self._steps_held >= settings.hold_steps:
            self._redraw_held()
        if settings.redraw_in_loops and settings.plan and not settings.explorer:
            self._leave_any_loop(observation)
        self._steps_held += 1
        view.observation, view.mask = observation, legal
        action = self.policy.act(view, step, self._rng)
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

    def acting_state(self) -> dict[str, Any]:
        since_reward = dataclasses.asdict(self.since_reward)
        return {"policy": self.policy.state_dict(), "since_reward": since_reward}

    def load_acting_state(self, state: dict[str, Any]) -> None:
        self.policy.load_state_dict(state["policy"])
        vars(self.since_reward).update(state["since_reward"])

    def state_dict(self) -> dict[str, Any]:
        return self.acting_state() | {
            "burn_in": self.burn_in,
            "was_asked": self._view.was_asked,
            "steps_held": self._steps_held,
            "seen_while_held": sorted(self._seen_while_held),
            "fresh_draws": self._view.fresh_draws,
            "held_draws": self._view.held_draws,
            "rng": self._rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.load_acting_state(state)
        self._view.was_asked = state["was_asked"]
        self.burn_in, self._steps_held = state["burn_in"], state["steps_held"]
        self._seen_while_held = set(state["seen_while_held"])
        self._view.fresh_draws, self._view.held_draws = state["fresh_draws"], state["held_draws"]
        self._rng.bit_generator.state = state["rng"]
