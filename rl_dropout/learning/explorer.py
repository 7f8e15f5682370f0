"""The explorer: it sees no reward, and heads for whatever a bonus calls new.

It alternates with the policy, and changes nothing in how the task's network learns (Whitney et al.
2021; Schäfer et al. 2022). An action's *exploration value* is the mean novelty that follows it.
Those come from the graph of the steps so far while that is trusted, and otherwise from a network.
"""

import copy
import dataclasses
from numbers import Real
from typing import Any

import numpy as np

from rl_dropout.kernels.draws import MEAN
from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.graph import Plan, keys_of
from rl_dropout.learning.learners.protocol import Learner
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.policies import best_action, random_action
from rl_dropout.learning.rollouts import Rollouts
from rl_dropout.learning.tally import Loggable
from rl_dropout.learning.trainer import Trainer
from rl_dropout.learning.types import Array, Batch, Mask, Steps, Stream, Transition

BATCH_SIZE = 64
UPDATE_EVERY, IDLE_UPDATE_EVERY = 4, 32  # Steps, on its own rollouts and on the policy's.
NEWEST_STEPS = 200  # A quarter of a batch is of these, so that a place is soon no longer new.
LEVEL_MEMORY = 100  # Batches.


def explorers_spec(spec: Spec, stream: Stream, **model: Any) -> Spec:
    """For its networks, which are small and learn fast, whatever the task's is like."""
    learning = dataclasses.replace(
        spec.learning,
        optimizer="adam",
        learning_rate=0.002,
        weight_decay=0.0,
        target_update_every=4,
        double_q=False,
    )
    layers = dataclasses.replace(spec.model, network="", layer_norm=False, **model)
    return dataclasses.replace(spec, model=layers, learning=learning, seed=stream.key(spec.seed))


class Explorer(Loggable):
    """`explorer_kwargs` sets the arguments after the parts.

    Args:
        gamma: the discount of novelty.
        n_step: the most steps of novelty that the network's targets add up.
        max_share, min_share: of the steps, and of the rollouts.
        rollout_steps: a rollout ends with its episode, or after this many steps if none was longer.
    """

    def __init__(
        self,
        bonus: Bonus,
        network: Learner,
        trainer: Trainer,
        *,
        gamma: float = 0.99,
        n_step: int = 8,
        max_share: float = 0.9,
        min_share: float = 0.05,
        rollout_steps: int = 200,
    ) -> None:
        if not all(isinstance(each, Real) for each in (gamma, max_share, min_share, rollout_steps)):
            raise ValueError("each must be a number")
        if not (0 < gamma < 1 and rollout_steps >= 1):
            raise ValueError("it needs 0 < gamma < 1 and rollout_steps ≥ 1")
        if not 0 <= min_share <= max_share <= 1:
            raise ValueError(f"it needs 0 ≤ min_share ({min_share}) ≤ max_share ({max_share}) ≤ 1")
        if n_step not in range(1, BATCH_SIZE + 1):
            raise ValueError(f"n_step must be a whole number from 1 to {BATCH_SIZE}")
        self._bonus, self._network, self._gamma, self._n_step = bonus, network, gamma, int(n_step)
        self._replay, self._scales, self._graph = trainer.replay, trainer.scales, trainer.graph
        self.rollouts = Rollouts(max_share, min_share, rollout_steps)
        self._rng = np.random.default_rng(network.model.spec.seed)
        self._every_action = np.ones(network.model.spec.n_actions, bool)
        self._plan = Plan(self._graph)
        self._novelty = np.zeros_like(self._plan.values)  # As last rated, by node and action.
        self._first_novelty = np.full_like(self._plan.best, np.nan)  # Of the step into each node.
        self._unrated: list[int] = []  # Rows of the replay.
        self._tries_in_rollout: dict[int, list[int]] = {}  # By an observation's key, and action.
        # A batch's mean novelty, lately and at its highest. So a bonus may be of any size.
        self._batches, self._level, self._peak = 0, 0.0, 0.0
        self._lowest = 0.0

    def act(self, observation: Array, legal: Mask | None) -> int | None:
        """None on the policy's rollouts, and until the bonus has called anything new."""
        is_exploring = self.rollouts.is_exploring and self._peak > 0
        self.log("explorer_share", is_exploring)
        if not is_exploring:
            return None
        legal = self._every_action if legal is None else legal
        if self._graph.is_trusted:
            node = self._graph.nodes_of(observation[None]).item()
            if (untried := legal & ~self._graph.is_tried(node)).any():
                self.rollouts.expect(1.0)
                return random_action(untried, self._rng)
            values = self._plan.values[node]
        else:
            inputs = self._scales.inputs(observation)
            values = self._level * self._network.values(inputs, MEAN, 1)[0]
            legal = self.least_repeated(observation, legal)
        action = best_action(np.where(legal, values, -np.inf), self._rng)
        # No more can lie ahead than an episode has steps for. In a bandit, that is nothing.
        longest = self.rollouts.longest_episode
        most = 1 - self._gamma ** (longest - 1) if longest else 1
        self.rollouts.expect(min(float(values[action]) / self._peak, most))
        return action

    def least_repeated(self, observation: Array, legal: Mask | None) -> Mask:
        """The legal actions that were taken least often at this observation in this rollout.

        A network acts alike on one observation, so it would go round a loop until the episode ends.
        """
        legal = self._every_action if legal is None else legal
        if not (tries := self._tries_in_rollout.get(keys_of(observation[None]).item())):
            return legal
        counts = np.where(legal, tries, np.inf)
        least: Mask = counts == counts.min()
        return least

    def observe(self, transition: Transition) -> None:
        """After the trainer has stored it."""
        self._unrated.append(self._replay.row_of(self._replay.added - 1))
        period = UPDATE_EVERY if self.rollouts.is_exploring else IDLE_UPDATE_EVERY
        if len(self._unrated) >= period:
            self._learn()
        # The graph learns as well from the explorer's steps as from any, but a network does not.
        reward = 0.0 if self._graph.is_trusted else transition.reward / self._scales.reward
        self.rollouts.count_step(reward, transition.terminated or transition.truncated)
        self._count_try(transition)

    def _count_try(self, step: Transition) -> None:
        # The graph knows which loops are worth going round, and a policy's may be one that pays.
        may_pay = step.reward and not self.rollouts.is_exploring
        is_new = self.rollouts.steps == 0
        if is_new or may_pay or self.rollouts.is_unaided or self._graph.is_trusted:
            self._tries_in_rollout.clear()
        else:
            key, none = keys_of(step.observation[None]).item(), [0] * len(self._every_action)
            self._tries_in_rollout.setdefault(key, none)[step.action] += 1

    def _learn(self) -> None:
        length = 1 if self._graph.is_trusted else self._n_step
        steps = self._replay.steps_at(self._draw_rows(length))
        novelty = self._bonus.rewards_of(steps)
        self.log("bonus", novelty.mean())
        # An episode's end is worth 0, so it would beat any novelty below that.
        self._lowest = min(self._lowest, float(novelty.min()))
        novelty = novelty - self._lowest
        size = float(novelty.mean())
        self._batches += 1
        self._level += (size - self._level) / min(self._batches, LEVEL_MEMORY)
        self._peak = max(self._peak, size)
        if not self._graph.is_given_up:
            self._note(steps, novelty)
        if self._graph.is_trusted:
            self._iterate_values()
        elif self._level:
            self._network.update(self._batch(steps, novelty / self._level), draw=0)

    def _draw_rows(self, length: int) -> Array:
        """Stretches of consecutive steps, and last the steps that have no novelty yet."""
        replay, stretches = self._replay, BATCH_SIZE // length
        ages = self._rng.integers(len(replay), size=stretches)
        ages[: stretches // 4] %= NEWEST_STEPS
        starts = self._unrated[-1] - ages - (length - 1)
        rows: Array = (starts[:, None] + np.arange(length)).ravel() % len(replay)
        rows[-len(self._unrated) :] = self._unrated
        self._unrated.clear()
        return rows

    def _note(self, steps: Steps, novelty: Array) -> None:
        self._novelty[self._graph.nodes_of(steps.observations), steps.actions] = novelty
        reached = self._graph.nodes_of(steps.next_observations)
        is_first = np.isnan(self._first_novelty[reached])
        self._first_novelty[reached[is_first]] = novelty[is_first]

    def _iterate_values(self) -> None:
        """What lies behind an untried action is taken to be as new as its node once was."""
        graph, nodes = self._graph, len(self._graph)
        beyond = np.fmax(self._first_novelty[:nodes], 0)
        least = np.where(graph.has_untried(), beyond, -np.inf)
        self._plan.iterate((1 - self._gamma) * self._novelty[:nodes], self._gamma, least)

    def _batch(self, steps: Steps, novelty: Array) -> Batch:
        """Each step's target adds up the novelty to the end of its stretch."""
        returns = ((1 - self._gamma) * novelty).tolist()
        discounts = np.where(steps.is_terminal, 0, self._gamma).tolist()
        ends = list(range(len(returns)))
        for step in np.flatnonzero(steps.leads_to_next)[::-1].tolist():
            if (step + 1) % self._n_step:
                returns[step] += discounts[step] * returns[step + 1]
                discounts[step] *= discounts[step + 1]
                ends[step] = ends[step + 1]
        inputs = self._scales.inputs(
            np.concatenate([steps.observations, steps.next_observations[ends]])
        )
        legal = steps.next_legal[ends] if len(steps.next_legal) else steps.next_legal
        return Batch(inputs, steps.actions, np.array(returns), np.array(discounts), legal)

    def state_dict(self) -> dict[str, Any]:
        nodes = len(self._graph)
        return {
            "network": self._network.state_dict(),
            "plan": self._plan.state_dict(),
            "rollouts": dataclasses.asdict(self.rollouts),
            "rng": self._rng.bit_generator.state,
            "novelty": (self._novelty[:nodes], self._first_novelty[:nodes]),
            "unrated": list(self._unrated),
            "tries_in_rollout": copy.deepcopy(self._tries_in_rollout),
            "levels": (self._batches, self._level, self._peak, self._lowest),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["network"])
        self._plan.load_state_dict(state["plan"])
        self.rollouts, self._rng.bit_generator.state = Rollouts(**state["rollouts"]), state["rng"]
        nodes = len(self._graph)
        self._novelty[:nodes], self._first_novelty[:nodes] = state["novelty"]
        self._unrated = list(state["unrated"])
        self._tries_in_rollout = copy.deepcopy(state["tries_in_rollout"])
        self._batches, self._level, self._peak, self._lowest = state["levels"]
