"""Learning from transitions: storing them, fitting the scales, and updating on schedule."""

import itertools
from typing import Any, NamedTuple, Self

import numpy as np

from rl_dropout.kernels.bits import derive
from rl_dropout.learning.averaging import FIRST
from rl_dropout.learning.bonuses.base import Bonus, checked_weight
from rl_dropout.learning.cells import Cells
from rl_dropout.learning.learners.protocol import multiply
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.tally import Loggable
from rl_dropout.learning.types import Array, Batch, Mask, Stream, Transition, single_steps

PASSES, FEWEST_UPDATES = 8, 500  # Over a whole log.
# Early on, an agent leaves a place by learning that it is poor, and stale weights keep it there.
STEPS_PER_BLOCK_STEP = 1024


def block_length(step: int, longest: int) -> int:
    """The largest power of two that is at most `longest`, and a small share of the steps so far."""
    most = min((step - 1) // STEPS_PER_BLOCK_STEP, longest)
    return 1 << (most.bit_length() - 1) if most else 1


class Choice(NamedTuple):
    inputs: Array
    legal: Mask | None
    action: int
    is_logged: bool = False


class Trainer(Loggable):
    can_average = True

    def __init__(
        self,
        q: QFunction,
        replay: Replay,
        bonus: Bonus | None = None,
        bonus_scale: float | None = None,
    ) -> None:
        """Without a `bonus_scale`, any bonus is an explorer's. It is only told of each step."""
        spec = q.learner.model.spec
        self.learner, self.scales, self._replay, self.bonus = q.learner, q.scales, replay, bonus
        self._waiting: list[Transition] = []  # This block's steps that are not stored yet.
        self._unvalued: dict[int, Choice] = {}  # By their place in the block.
        self._q = q
        self._learning, self._update_key = spec.learning, Stream.UPDATES.key(spec.seed)
        self._average, self._bonus_scale = q.average, bonus_scale
        self._averages = self.can_average and spec.learning.average_weights
        self.cells = Cells(spec, replay)
        if bonus is not None:
            vars(bonus)["_runs_cells"] = self.cells
        self.began_trained = False  # Its weights came without the replay that they learned from.

    @property
    def replay(self) -> Replay:
        self.catch_up()
        return self._replay

    def catch_up(self) -> None:
        """Store the steps that wait. Only updates read them, so this changes no result."""
        waiting, self._waiting = self._waiting, []
        costly = self._take_costly_places() if self._unvalued else ()
        for place, transition in enumerate(waiting):
            if place in costly:
                self._replay.cut_returns()
            self._store(transition)
        if len(waiting) in costly:  # Its outcome is still to come.
            self._replay.cut_returns()

    def note_choice(self, choice: Choice, means: list[float] | None = None) -> None:
        """Returns stop before a costly action, or the values would hold what exploring costs.

        Without the `means` of the legal actions, it is valued with the rest of its block.
        """
        if self._learning.n_step == 1:
            return
        if means is None:
            self._unvalued[len(self._waiting)] = choice
        elif self._is_costly(choice, means):
            self.replay.cut_returns()

    def _is_costly(self, choice: Choice, means: list[float]) -> bool:
        """Watkins (1989) cuts at any action but the best. That leaves too few long returns to
        carry a far prize back, so a loss of less than a typical reward is let through.

        In a log, nothing corrects an overrated action, and short returns rest on such values. So
        there the loss must also be more than all that the best action is worth.
        """
        best = max(means)
        bearable = max(self.scales.reward, abs(best)) if choice.is_logged else self.scales.reward
        return best - means[choice.action] > bearable

    def _take_costly_places(self) -> list[int]:
        choices, self._unvalued = self._unvalued, {}
        every_means = self._q.means([choice.inputs for choice in choices.values()])
        places = []
        for (place, choice), means in zip(choices.items(), every_means, strict=True):
            allowed = means if choice.legal is None else np.where(choice.legal, means, -np.inf)
            if self._is_costly(choice, allowed.tolist()):
                places.append(place)
        return places

    def inherit(self, other: Self) -> None:
        """What came with its weights, if anything did, which no replay holds."""
        if other.began_trained:
            self.learner.load_state_dict(other.learner.state_dict())
            self.scales.load_state_dict(other.scales.state_dict())
            self.began_trained = True

    def take_over(self, other: Self) -> None:
        """From one with an action fewer, whose weights it has."""
        self.replay.load_state_dict(other.replay.state_dict())

    def start_episode(self) -> None:
        self.replay.start_episode()
        if self.bonus is not None:
            self.bonus.start_episode()

    def _store(self, transition: Transition) -> None:
        bonus_weight = 1.0
        if self.bonus is not None:
            self.cells.observe(transition)
            bonus_weight = checked_weight(self.bonus, transition)
        self._replay.add(transition, bonus_weight)
        if self.scales.is_active:
            self.scales.observe(transition)

    def learn_whole(self, inputs: Array, actions: Array, rewards: Array) -> None:
        """From a log of single decisions, as much at a time as the replay holds."""
        steps = single_steps(inputs, actions, rewards)
        while part := list(itertools.islice(steps, self.replay.capacity)):
            for step in part:
                self._store(step)
            if self.scales.is_active:
                self._refit_scales()
            for _ in range(max(PASSES * len(part) // self._learning.batch_size, FEWEST_UPDATES)):
                self.learn()

    def observe(self, transition: Transition) -> None:
        """Steps come in blocks. Acting, storing and updating each run faster in a loop alone."""
        learning, steps = self._learning, self._replay.added + len(self._waiting) + 1
        block = block_length(steps, learning.block_steps)
        self._waiting.append(transition)
        is_block_over = steps % block == 0
        if is_block_over or self.bonus is not None:  # An explorer acts on every step so far.
            self.catch_up()
        if not is_block_over:
            return
        before, every = steps - block, learning.update_every
        if self.scales.is_active and steps // every > before // every:
            self._refit_scales()
        rounds = steps // every - max(before, learning.learning_starts) // every
        for _ in range(rounds * learning.updates_per_round):
            self.learn()

    def _refit_scales(self) -> None:
        model = self.learner.model
        has_learned = self.began_trained or self.learner.updates > 0
        is_trained = self.began_trained or self.learner.updates >= FIRST
        self.scales.refit_inputs(has_learned, is_trained)
        if (factor := self.scales.refit_reward(has_learned)) != 1:
            # Q-values keep their meaning, as in PopArt (van Hasselt et al. 2016).
            multiply(self.learner, [*model.output_parameters(), *model.prior_parameters()], factor)
            self._average.load_state_dict({})

    def learn(self) -> None:
        draw = derive(self._update_key, self.learner.updates)
        batch = self.scaled(self._replay.sample(draw))
        if self.bonus is not None and self._bonus_scale is not None:
            bonuses = self._bonus_returns(self.bonus, self._bonus_scale)
            batch = batch._replace(rewards=batch.rewards + bonuses)
        self.scales.widening = 0
        self.learner.update(batch, draw)
        if self._averages:
            self._average.follow()

    def scaled(self, batch: Batch) -> Batch:
        scales = self.scales
        if not scales.is_active:
            return batch
        rewards = batch.rewards / scales.reward
        return Batch(scales.inputs(batch.observations), batch.actions, rewards, *batch[3:])

    def _bonus_returns(self, bonus: Bonus, scale: float) -> Array:
        """For the last batch: the bonus of each of a row's steps, discounted as its reward is."""
        steps, rows, discounts = self.replay.steps_of_last_sample()
        rewards = scale * bonus.rewards_of(steps)
        self.log("bonus", rewards.mean())
        return np.bincount(rows, discounts * rewards)

    def state_dict(self) -> dict[str, Any]:
        self.catch_up()
        return {
            "began_trained": self.began_trained,
            "bonus": None if self.bonus is None else self.bonus.state_dict(),
            "cells": self.cells.state_dict(),
            "scales": self.scales.state_dict(),
            "learner": self.learner.state_dict(),
            "average": self._average.state_dict(),
            "replay": self.replay.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waiting, self._unvalued = [], {}
        self.began_trained = state["began_trained"]
        if self.bonus is not None and state["bonus"] is not None:
            self.bonus.load_state_dict(state["bonus"])
        if state["cells"]:
            self.cells.load_state_dict(state["cells"])
        self.scales.load_state_dict(state["scales"])
        self.learner.load_state_dict(state["learner"])
        self._average.load_state_dict(state["average"])
        self.replay.load_state_dict(state["replay"])
