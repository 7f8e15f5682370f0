"""Learning from transitions: storing them, fitting the scales, and updating on schedule."""

from typing import Any

import numpy as np

from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.graph import WIDER_GAPS
from rl_dropout.learning.averaging import FIRST
from rl_dropout.learning.bonuses.base import Bonus, checked_weight
from rl_dropout.learning.graph import Graph, Plan
from rl_dropout.learning.learners.protocol import multiply
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.tally import Loggable
from rl_dropout.learning.types import Array, Batch, Stream, Transition

LARGEST_VALUE = 3  # In scaled rewards, so that a widened gap stands out from it.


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
        self.learner, self.scales, self.replay, self.bonus = q.learner, q.scales, replay, bonus
        self._learning, self._update_key = spec.learning, Stream.UPDATES.key(spec.seed)
        self._average, self._bonus_scale = q.average, bonus_scale
        self._averages = self.can_average and spec.learning.average_weights
        self._may_plan = spec.learning.plan and 0 < spec.learning.gamma < 1
        has_explorer = bonus is not None and bonus_scale is None
        self.graph = Graph(spec.n_actions, is_wanted=self._may_plan or has_explorer)
        self._plan = Plan(self.graph)
        has_prior = any(True for _ in q.learner.model.prior_parameters())
        self._is_optimistic = has_prior or (bonus is not None and bonus_scale is not None)
        self.began_trained = False  # Its weights came without the replay that they learned from.

    @property
    def is_planning(self) -> bool:
        return self._may_plan and self.graph.is_trusted and not self.began_trained

    def start_episode(self) -> None:
        self.replay.start_episode()
        self.graph.start_episode()
        if self.bonus is not None:
            self.bonus.start_episode()

    def observe(self, transition: Transition) -> None:
        learning, scales, replay = self._learning, self.scales, self.replay
        bonus_weight = 1.0 if self.bonus is None else checked_weight(self.bonus, transition)
        replay.add(transition, bonus_weight)
        self.graph.add(transition)
        if scales.is_active:
            scales.observe(transition)
        if replay.added % learning.update_every:
            return
        if scales.is_active:
            self._refit_scales()
        if replay.added > learning.learning_starts:
            for _ in range(learning.updates_per_round):
                self.learn()

    def _refit_scales(self) -> None:
        model, steps = self.learner.model, self.replay.added
        has_learned = self.began_trained or self.learner.updates > 0
        is_trained = self.began_trained or self.learner.updates >= FIRST
        self.scales.refit_inputs(has_learned, is_trained)
        largest = self._plan.highest if self.is_planning else 0
        if (factor := self.scales.refit_reward(has_learned, largest / LARGEST_VALUE)) != 1:
            # Q-values keep their meaning, as in PopArt (van Hasselt et al. 2016).
            multiply(self.learner, [*model.output_parameters(), *model.prior_parameters()], factor)
            self._average.load_state_dict({})
        if not has_learned and steps > self._learning.learning_starts:
            # Only a prior as large as the returns can outweigh what exploring costs.
            size = self.scales.size_of_returns(steps, self._learning.gamma)
            if size != 1:
                multiply(self.learner, model.prior_parameters(), size)

    def learn(self) -> None:
        learner, is_planning = self.learner, self.is_planning
        draw = derive(self._update_key, learner.updates)
        batch = self.replay.sample(draw, single_steps=is_planning)
        if is_planning:
            self._plan.iterate(self.graph.rewards, self._learning.gamma)
            batch = self._plan.with_targets(batch, self.scales.reward, self._is_optimistic)
        batch = self.scaled(batch)
        if self.bonus is not None and self._bonus_scale is not None:
            bonuses = self._bonus_returns(self.bonus, self._bonus_scale)
            batch = batch._replace(rewards=batch.rewards + bonuses)
        self.scales.widening = WIDER_GAPS * is_planning
        if self._may_plan:
            self.log("planning", is_planning)
        learner.update(batch, draw)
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
        steps, rows, discounts = self.replay.steps_of_last_sample(self.is_planning)
        rewards = scale * bonus.rewards_of(steps)
        self.log("bonus", rewards.mean())
        return np.bincount(rows, discounts * rewards)

    def state_dict(self) -> dict[str, Any]:
        return {
            "began_trained": self.began_trained,
            "bonus": None if self.bonus is None else self.bonus.state_dict(),
            "graph": (self.graph.state_dict(), self._plan.state_dict()),
            "scales": self.scales.state_dict(),
            "learner": self.learner.state_dict(),
            "average": self._average.state_dict(),
            "replay": self.replay.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.began_trained = state["began_trained"]
        if state["graph"]:
            self.graph.load_state_dict(state["graph"][0])
            self._plan.load_state_dict(state["graph"][1])
        if self.bonus is not None and state["bonus"] is not None:
            self.bonus.load_state_dict(state["bonus"])
        self.scales.load_state_dict(state["scales"])
        self.learner.load_state_dict(state["learner"])
        self._average.load_state_dict(state["average"])
        self.replay.load_state_dict(state["replay"])
