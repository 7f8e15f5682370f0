"""The controllers that have a Q-network: one that learns, and those that only play."""

import logging
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from rl_dropout.agent.controller import Controller, Position, Statistics
from rl_dropout.config.tree import Config
from rl_dropout.errors import Diverged, UserError
from rl_dropout.kernels.bits import derive
from rl_dropout.kernels.draws import MEAN
from rl_dropout.learning.attributes import LOST
from rl_dropout.learning.build import warm_up
from rl_dropout.learning.chances import chances_of, even_chances
from rl_dropout.learning.devices import need_for_gpu
from rl_dropout.learning.explorer import Explorer
from rl_dropout.learning.policy_runner import BestKnown, PolicyRunner
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.tally import Tally
from rl_dropout.learning.trainer import Choice, Trainer
from rl_dropout.learning.types import Array, Stream, Transition
from rl_dropout.storage.checkpoint import require_savable

VALUE_EVERY = 23  # Steps between looks at the Q-values. A prime keeps out of step with episodes.
SPREAD_SAMPLES = 16

logger = logging.getLogger(__name__)


class FrozenDqn(Controller):
    """It learns nothing. Without a `runner` to explore by, it is always greedy."""

    q: QFunction

    def __init__(self, q: QFunction, seed: int, runner: PolicyRunner | None = None) -> None:
        self.q, self.greedy = q, PolicyRunner(BestKnown(), q, seed)
        self.runner = runner or self.greedy

    def start_episode(self) -> None:
        self.runner.start_episode()

    def act(self, position: Position, step: int) -> int:
        return self.runner.act(position.inputs, position.legal, step)

    def act_greedily(self, position: Position, step: int) -> int:
        return self.greedy.act(position.inputs, position.legal, step)

    def chances(self, position: Position, step: int, explores: bool) -> Array:
        inputs, legal = position.inputs, position.legal
        if explores and step < self.runner.burn_in:
            return even_chances(legal, self.q.n_actions)
        policy = (self.runner if explores else self.greedy).policy
        return chances_of(policy, self.q, inputs, legal, step)

    def observe(self, transition: Transition, step: int) -> None:
        self.runner.observe(transition)

    def frozen(self, seed: int, explores: bool) -> Controller:
        return FrozenDqn(self.q, seed, self.runner if explores else None)

    def statistics(self, position: Position) -> Statistics:
        q, learner = self.q, self.q.learner
        return Statistics(
            learner.backend,
            learner.device.type,
            is_stochastic=q.is_stochastic,
            reward_scale=q.scales.reward,
            updates=learner.updates,
        )

    def acting_state(self) -> dict[str, Any]:
        return self.q.state_dict()


class Dqn(FrozenDqn):
    """The learner, with a policy to explore by, and any explorer that alternates with that."""

    def __init__(
        self,
        q: QFunction,
        seed: int,
        runner: PolicyRunner,
        trainer: Trainer,
        explorer: Explorer | None,
        config: Config,
    ) -> None:
        super().__init__(q, seed, runner)
        self.trainer, self.explorer, self._config = trainer, explorer, config
        self._logged_updates, self._tallies = 0, [Tally() for _ in range(4)]
        owners = (trainer, explorer), (runner.policy,), (trainer.bonus,), (q.sampled.model,)
        for parts, tally in zip(owners, self._tallies, strict=True):
            for part in parts:
                if part is not None:
                    vars(part)["_tally"] = tally

    def act(self, position: Position, step: int) -> int:
        inputs, legal = position.inputs, position.legal
        explorer = self.explorer if step >= self.runner.burn_in else None
        action, means = explorer.act(inputs, legal) if explorer else None, None
        if action is None:
            action, means = self.runner.act(inputs, legal, step), self.runner.means
            if explorer and not (way_out := explorer.loops.ways_out(inputs, legal))[action]:
                values = self.q.values(inputs, MEAN, 1)[0]
                action = int(np.argmax(np.where(way_out, values, -np.inf)))
        self.trainer.note_choice(Choice(inputs, legal, action), means)
        return action

    def start_episode(self) -> None:
        self.runner.start_episode()
        self.trainer.start_episode()

    def note_observation(self, position: Position, follows_last_step: bool) -> None:
        if not follows_last_step:
            self.trainer.replay.start_episode()  # No return may span a step that went unobserved.
        elif position.legal is not None:
            self.trainer.replay.mask_latest(position.legal)
            if self.explorer:
                self.explorer.note_mask(position.inputs, position.legal)

    def observe(self, transition: Transition, step: int) -> None:
        self.runner.observe(transition)
        self.trainer.observe(transition)
        if self.explorer:
            self.explorer.observe(transition)
        if step % VALUE_EVERY == 0:
            value = float(self.q.values(transition.observation, MEAN, 1)[0, transition.action])
            if not math.isfinite(value):
                raise self._diverged("The Q-values became NaN or infinite")
            self._tallies[0].add("q_value", value)

    def learn_from(self, episode: list[Transition], step: int) -> None:
        self.trainer.start_episode()
        legal = None
        for count, transition in enumerate(episode, step + 1):
            choice = Choice(transition.observation, legal, transition.action, is_logged=True)
            self.trainer.note_choice(choice)
            self.observe(transition, count)
            legal = transition.next_legal
        self.trainer.replay.start_episode()

    def warm_up(self) -> None:
        for learner in {self.q.learner, self.q.sampled}:
            warm_up(learner)

    def statistics(self, position: Position) -> Statistics:
        return (
            super()
            .statistics(position)
            ._replace(
                need_for_gpu=need_for_gpu(self.q.learner.model),
                replay_bytes=self.trainer.replay.bytes_when_full(position.inputs),
                ignores_q=self.runner.ignores_q,
                explorer_steps=self.explorer.steps if self.explorer else 0,
                graph_steps=self.explorer.graph_steps if self.explorer else 0,
                lost_attributes=getattr(self.runner.policy, LOST, ()),
            )
        )

    def cells_of(self, inputs: Array) -> Array | None:
        return None if self.trainer.cells.are_exact else self.trainer.cells.of(inputs)

    def take_metrics(self, position: Position, step: int) -> list[tuple[str, float | None]]:
        trainer, policy, config = self.trainer, self.runner.policy, self._config
        updates = trainer.learner.updates - self._logged_updates
        if not math.isfinite(loss := trainer.learner.take_loss()):
            raise self._diverged(f"The loss became {'NaN' if math.isnan(loss) else 'infinite'}")
        if not self._logged_updates:  # Not only when the first checkpoint is due.
            require_savable([part.state_dict() for part in (policy, trainer.bonus) if part])
        self._logged_updates += updates
        metrics: dict[str, float | None] = {"loss": loss / updates if updates else None}
        if self.q.is_stochastic:
            draw = derive(Stream.MONITORING.key(config.seed), step)
            samples = self.q.values(position.inputs, draw, SPREAD_SAMPLES)
            metrics["q_spread"] = float(samples.std(axis=0, dtype=float).mean())
        own, *logged = (tally.take_means() for tally in self._tallies)
        rows: list[Mapping[str, float | None]] = [metrics, own, policy.schedule(step), *logged]
        return [item for row in rows for item in row.items()]

    def _diverged(self, what: str) -> Diverged:
        return Diverged(
            f"{what} by step {self.trainer.replay.added:,}. Try a lower --learning-rate (it is "
            f"{self._config.learning.learning_rate:g}), --loss huber or --max-grad-norm 10."
        )

    def acting_state(self) -> dict[str, Any]:
        self.trainer.catch_up()  # The scales count each step as it is stored.
        live = self.q.learner.state_dict()["weights"]
        if not all(tensor.isfinite().all() for tensor in live.values()):
            raise self._diverged("The weights became NaN or infinite")
        return super().acting_state() | self.runner.acting_state()

    def state_dict(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "greedy": self.greedy.state_dict(),
            "logged_updates": self._logged_updates,
        }
        own["tallies"] = [dict(tally.sums) for tally in self._tallies]
        own["explorer"] = self.explorer and self.explorer.state_dict()
        return own | self.runner.state_dict() | self.trainer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._logged_updates = state["logged_updates"]
        for tally, sums in zip(self._tallies, state["tallies"], strict=True):
            tally.sums = dict(sums)
        if state["greedy"]:
            self.greedy.load_state_dict(state["greedy"])
        self.runner.load_state_dict(state)
        self.trainer.load_state_dict(state)
        if self.explorer and state["explorer"]:
            self.explorer.load_state_dict(state["explorer"])


class DqnWithoutCode(FrozenDqn):
    """Loaded without the user's policy or bonus. Whatever needs that raises `error`."""

    def __init__(self, q: QFunction, seed: int, runner: PolicyRunner | None, error: str) -> None:
        super().__init__(q, seed, runner)
        self._error = error

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise UserError(self._error)

    observe = learn_from = state_dict = _refuse

    def act(self, position: Position, step: int) -> int:
        return self._refuse() if self.runner is self.greedy else super().act(position, step)

    def chances(self, position: Position, step: int, explores: bool) -> Array:
        if explores and self.runner is self.greedy:
            self._refuse()
        return super().chances(position, step, explores)

    def frozen(self, seed: int, explores: bool) -> Controller:
        if explores and self.runner is self.greedy:
            logger.warning("Playing greedily. %s", self._error)
        return super().frozen(seed, explores)
