"""An agent is `act` and `observe`. It never steps an environment itself."""

from typing import Any

import numpy as np

from rl_dropout.agents.actor import Actor, QFunction
from rl_dropout.agents.bonuses.base import Bonus, checked_rewards, checked_weight
from rl_dropout.agents.learners.protocol import multiply
from rl_dropout.agents.policies import Policy, random_action
from rl_dropout.agents.replay import Replay
from rl_dropout.agents.types import Array, Batch, Mask, Stream, Transition
from rl_dropout.kernels.bits import derive


class Agent(Actor):
    """An actor that starts with a random burn-in, and learns from what it observes."""

    def __init__(self, policy: Policy, q: QFunction, replay: Replay, bonus: Bonus | None) -> None:
        spec = q.learner.model.spec
        super().__init__(policy, q, spec.seed)
        self.learner, self.scales, self.replay, self.bonus = q.learner, q.scales, replay, bonus
        self._learning, self._update_key = spec.learning, Stream.UPDATES.key(spec.seed)
        self._bonus_total = 0.0
        # If the environment fails on an action, a resumed run takes that action again.
        self._unobserved_action: int | None = None

    def start_episode(self) -> None:
        super().start_episode()
        self.replay.start_episode()
        if self.bonus is not None:
            self.bonus.start_episode()
        self._unobserved_action = None

    def act(self, observation: Array, legal: Mask | None = None) -> int:
        if self._unobserved_action is not None:
            return self._unobserved_action
        if self.step >= self.policy.settings.burn_in:
            action = Actor.act(self, observation, legal)
        elif legal is None:
            action = int(self._rng.random() * len(self._actions))
        else:
            action = random_action(legal, self._rng)
        self._unobserved_action = action
        return action

    def observe(self, transition: Transition) -> None:
        learning, scales = self._learning, self.scales
        self._unobserved_action = None
        Actor.observe(self, transition)
        bonus_weight = 1.0 if self.bonus is None else checked_weight(self.bonus, transition)
        self.replay.add(transition, bonus_weight)
        if scales.is_active:
            scales.observe(transition)
        if self.step % learning.update_every:
            return
        if scales.is_active:
            self._refit_scales()
        if self.step > learning.learning_starts:
            for _ in range(learning.updates_per_round):
                self.learn()

    def _refit_scales(self) -> None:
        model, has_learned = self.learner.model, self.learner.updates > 0
        if self.scales.refit_inputs(has_learned) and has_learned:
            self.learner.forget_inputs()
        if (factor := self.scales.refit_reward(has_learned)) != 1:
            # Q-values keep their meaning, as in PopArt (van Hasselt et al. 2016).
            multiply(self.learner, [*model.output_parameters(), *model.prior_parameters()], factor)
        if not has_learned and self.step > self._learning.learning_starts:
            # Only a prior as large as the returns can outweigh what exploring costs.
            size = self.scales.size_of_returns(self.step, self._learning.gamma)
            if size != 1:
                multiply(self.learner, model.prior_parameters(), size)

    def learn(self) -> None:
        learner, scales = self.learner, self.scales
        draw = derive(self._update_key, learner.updates)
        batch = self.replay.sample(draw, learner.needs_ids)
        if scales.is_active:
            rewards = batch.rewards / scales.reward
            batch = Batch(scales.inputs(batch.observations), batch.actions, rewards, *batch[3:])
        if self.bonus is not None:
            batch = batch._replace(rewards=batch.rewards + self._bonus_returns(self.bonus))
        learner.update(batch, draw)

    def _bonus_returns(self, bonus: Bonus) -> Array:
        """For the last batch: the bonus of each of a row's steps, discounted as its reward is."""
        steps = self.replay.steps_of_last_sample()
        rewards = self.policy.settings.bonus_scale * checked_rewards(bonus, *steps[:3])
        rewards = rewards * steps.bonus_weights
        self._bonus_total += float(rewards.sum()) / len(rewards)
        return np.bincount(steps.rows, steps.discounts * rewards)

    def take_bonus(self) -> float:
        """The sum, over the updates since the last call, of the mean bonus of a step."""
        total, self._bonus_total = self._bonus_total, 0.0
        return total

    def own_parts_state(self) -> dict[str, Any]:
        """The state of the parts that a user may have written."""
        bonus = None if self.bonus is None else self.bonus.state_dict()
        return {"policy": self.policy.state_dict(), "bonus": bonus}

    def state_dict(self) -> dict[str, Any]:
        return self.own_parts_state() | {
            "step": self.step,
            "steps_held": self._steps_held,
            "seen_while_held": sorted(self._seen_while_held),
            "fresh_draws": self._view.fresh_draws,
            "held_draws": self._view.held_draws,
            "unobserved_action": self._unobserved_action,
            "bonus_total": self._bonus_total,
            "rng": self._rng.bit_generator.state,
            "scales": self.scales.state_dict(),
            "learner": self.learner.state_dict(),
            "replay": self.replay.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self._steps_held = state["step"], state["steps_held"]
        self._seen_while_held = set(state["seen_while_held"])
        self._view.fresh_draws, self._view.held_draws = state["fresh_draws"], state["held_draws"]
        self._unobserved_action, self._bonus_total = (
            state["unobserved_action"],
            state["bonus_total"],
        )
        if self._unobserved_action not in (None, *self._actions):
            raise ValueError("the pending action is impossible")
        self._rng.bit_generator.state = state["rng"]
        self.policy.load_state_dict(state["policy"])
        if self.bonus is not None:
            self.bonus.load_state_dict(state["bonus"])
        self.scales.load_state_dict(state["scales"])
        self.learner.load_state_dict(state["learner"])
        self.replay.load_state_dict(state["replay"])
