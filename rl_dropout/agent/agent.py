"""`rl_dropout.Agent`. It takes raw observations, and never steps an environment itself."""

import copy
import logging
import warnings
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self

import numpy as np
from gymnasium import Space

from rl_dropout.agent import masks, parts
from rl_dropout.agent.encoding import Description, Encoder, describe
from rl_dropout.agent.export import export
from rl_dropout.agent.logs import transitions_of
from rl_dropout.agent.module import GreedyModule
from rl_dropout.agent.warm_start import warm_start
from rl_dropout.config.notices import notices
from rl_dropout.config.resolve import resolve
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import recorded
from rl_dropout.errors import Diverged, UserError
from rl_dropout.files import PathLike, expanded, make_writable_folder
from rl_dropout.kernels.draws import MEAN
from rl_dropout.learning.policy_runner import BestKnown, PolicyRunner
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.trainer import Trainer
from rl_dropout.learning.types import Array, Mask, Stream, Transition
from rl_dropout.storage import checkpoint
from rl_dropout.storage.upgrades import read_config

MAX_SAMPLES = 100_000
LARGEST_REWARD = 1e38  # What the replay can hold.
CHECK_EVERY = 1000  # Steps between checks that the values are still finite.
# Where an agent is in an episode: before its first observation, with an observation to act on,
# waiting for its action's outcome, or past its last step.
STARTING, CHOOSING, WAITING, ENDED = "starting", "choosing", "waiting", "ended"
_UNOBSERVED = (
    "This agent's history holds rewards, and takes one as 0 unless observe() follows act()."
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QValues:
    mean: Array  # [actions], the values that the greedy policy ranks.
    std: Array  # [actions], over the samples. Zero for a network without noise.
    samples: Array  # [samples, actions]


@dataclass(slots=True)
class Position:
    """Where an agent is in its episode."""

    phase: str = STARTING
    inputs: Array | None = None  # The latest observation, encoded,
    legal: Mask | None = None  # and the actions that are legal there, if not all are.
    acted_on: Array | None = None  # The inputs behind the latest action,
    action: int = 0  # that action's index,
    reward: float = 0.0  # and its reward, once that is observed.


class Agent:
    """A DQN that explores by a policy, for a loop of your own.

    Call `reset` before each episode, and `act` and then `observe` for each step. Those, with
    `learn_from`, `q_values`, `save`, `to_module`, `export`, `config`, `problem`, `steps` and
    `env_seed`, are public. The rest is not.

    Args:
        observation_space, action_space: as a Gymnasium environment has them.
        config: a name from `configs/`, a TOML file or a `Config`. The default is `general`.
        settings: any setting, as for `train`. `env` only brings its task's defaults.
    """

    runner: PolicyRunner | None  # Of its own policy.
    trainer: Trainer | None

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: PathLike | Config | None = None,
        **settings: Any,
    ) -> None:
        file = read_config(config)
        resolved = resolve(file, ({} if "env" in file.settings else {"env": ""}) | settings)
        for notice in notices(resolved):
            logger.warning(notice)
        self._build(resolved.config, describe(observation_space, action_space))
        self.take_warm_start()

    @classmethod
    def of(cls, config: Config, spaces: Description) -> Self:
        """For a config that is already resolved."""
        agent = cls.__new__(cls)
        agent._build(config, spaces)
        return agent

    def _build(self, config: Config, spaces: Description) -> None:
        encoder, q_model = Encoder(spaces, config.model), parts.common_model_of(config)
        for notice in encoder.notices:
            logger.warning(notice)
        q = parts.with_any_explorer(config, parts.q_function_for(config, encoder, q_model))
        self.set_up(config, encoder, q, q_model, config.seed)
        self.runner = parts.runner_for(config, q, config.seed, config.exploration.burn_in)
        self.trainer = parts.trainer_for(config, q)
        self.explores = True

    def take_warm_start(self) -> dict[str, str]:
        """From any `init_from`. Returns its digest, which is part of a run's identity."""
        if not (self.config.init_from and self.trainer):
            return {}
        self.trainer.began_trained = True
        return {"init_from": warm_start(self.q, self.config, self.encoder.description)}

    def set_up(
        self, config: Config, encoder: Encoder, q: QFunction, q_model: Any, seed: int
    ) -> None:
        """As an agent that can only play greedily. `seed` is for acting."""
        self.config, self.encoder, self.q, self.problem = config, encoder, q, encoder.problem
        self.steps, self.position, self.explores = 0, Position(), False
        self.greedy = PolicyRunner(BestKnown(), q, seed)
        self.runner = self.trainer = None
        self.lack = ""  # Why a loaded agent has no runner or no trainer.
        self._q_model, self._seed = recorded(q_model), seed
        observed = encoder.description["observations"].get("parts", ())
        self.reads_mask = config.exploration.action_masks and masks.KEY in observed

    def greedy_copy(self, seed: int) -> Self:
        """It shares these weights and learns nothing, and has an episode of its own."""
        player = copy.copy(self)
        player.set_up(self.config, self.encoder, self.q, self._q_model, seed)
        return player

    @property
    def env_seed(self) -> int:
        """What `train` passes to its environment's first `reset`, for this agent's seed."""
        return Stream.WORLD.key(self.config.seed) % 2**31

    def reset(self) -> None:
        """Call before each episode. It clears the memory, and held masks are drawn anew."""
        self.position = Position()

    def act(self, observation: Any, explore: bool | None = None, mask: Any = None) -> Any:
        """The action to take. Unless `observe` follows, nothing is learned from it.

        Args:
            explore: act by the policy, as a new agent does, or greedily, as a loaded one does.
            mask: a 1 for each legal action. One inside a Dict observation is read by itself.
        """
        if isinstance(explore, Sized):
            raise UserError("explore must be True or False. Pass a mask by name, as mask=.")
        self.see(observation, mask)
        return self.choose(explore)

    def see(self, observation: Any, mask: Any) -> None:
        """The first half of `act`. After `observe`, the agent has seen the observation already."""
        position = self.position
        if position.phase == ENDED:
            raise UserError("The episode has ended. Call reset() before you act again.")
        inputs = self._encoded(observation)
        legal = self._legal(observation, mask, is_last=False)
        is_known = position.inputs is not None and np.array_equal(inputs, position.inputs)
        if is_known and legal is None:
            legal = position.legal
        if position.phase == STARTING:
            for part in (self.runner, self.trainer):
                if part:
                    part.start_episode()
        elif self.trainer and not (is_known and position.phase == CHOOSING):
            self.trainer.replay.start_episode()  # No return may span a step that went unobserved.
        elif self.trainer and legal is not None:
            self.trainer.replay.mask_latest(legal)
        position.phase, position.inputs, position.legal = CHOOSING, inputs, legal

    def _encoded(self, observation: Any) -> Array:
        position = self.position
        if position.phase == WAITING and self.config.model.history > 1:
            warnings.warn(_UNOBSERVED, stacklevel=2)
        reward = 0.0 if position.phase == WAITING else position.reward
        return self.encoder.encode(observation, position.acted_on, position.action, reward)

    def choose(self, explore: bool | None = None) -> Any:
        """The second half of `act`."""
        position = self.position
        explores = self.explores if explore is None else explore
        runner = self.runner if explores else self.greedy
        if runner is None:
            raise UserError(self.lack)
        assert position.inputs is not None
        return self.take(runner.act(position.inputs, position.legal, self.steps))

    def take(self, index: int) -> Any:
        """Commit to the action with this index. Returns it as the environment numbers it."""
        position = self.position
        position.phase, position.acted_on, position.action = WAITING, position.inputs, index
        return self.encoder.actions.action(index)

    def observe(
        self,
        reward: Any,
        next_observation: Any,
        terminated: Any,
        truncated: Any,
        mask: Any = None,
        info: dict[str, Any] | None = None,
    ) -> Transition:
        """Learn from what the last action led to. A call that is refused changes nothing.

        Args:
            mask: the legal actions at `next_observation`.
            info: the environment's, for a policy or a bonus of your own that reads it.
        """
        position = self.position
        if position.phase != WAITING:
            raise UserError("There is no action to observe. Call act() before each observe().")
        if self.lack:
            raise UserError(self.lack)
        if type(reward) is not float:
            reward = float(single_value("reward", reward))
        if not abs(reward) < LARGEST_REWARD:
            raise UserError(
                f"The environment gave a reward of {reward}. It must be below 1e38 in size."
            )
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated = bool(single_value("terminated", terminated))
            truncated = bool(single_value("truncated", truncated))
        before, action, legal = position.acted_on, position.action, None
        assert before is not None
        after = self.encoder.encode(next_observation, before, action, reward)
        if (mask is not None or self.reads_mask) and not terminated:
            legal = self._legal(next_observation, mask, is_last=truncated)

        fields = before, action, reward, after, terminated, truncated, info or {}, legal
        transition = tuple.__new__(Transition, fields)  # A third of the constructor's time.
        position.phase = ENDED if terminated or truncated else CHOOSING
        position.inputs, position.legal, position.reward = after, legal, reward
        self._learn(transition)
        return transition

    def _learn(self, transition: Transition) -> None:
        self.steps += 1
        if self.runner:
            self.runner.observe(transition)
        if self.trainer:
            self.trainer.observe(transition)
            if (
                self.steps % CHECK_EVERY == 0
                and not np.isfinite(self.q.values(transition.next_observation, MEAN, 1)).all()
            ):
                raise self.diverged("The Q-values became NaN or infinite")

    def replay_bytes(self) -> float:
        """What a full replay of observations like the latest will take."""
        assert self.trainer
        return self.trainer.replay.bytes_when_full(self.position.inputs)

    def mask_in(self, observation: Any) -> Any:
        space = self.encoder.description["observations"]
        return masks.observed(observation, space, self.encoder.actions.mask_width)

    def _legal(self, observation: Any, mask: Any, is_last: bool) -> Mask | None:
        if mask is None and self.reads_mask:
            mask = self.mask_in(observation)
        return None if mask is None else self.encoder.actions.legal(mask, is_last)

    def q_values(self, observation: Any, samples: int = 100) -> QValues:
        """The values that `act` would choose by. Illegal actions have values too.

        This changes nothing, and repeats exactly.
        """
        if samples not in range(1, MAX_SAMPLES + 1):
            raise UserError(f"samples must be from 1 to {MAX_SAMPLES:,}, not {samples}.")
        inputs = self._encoded(observation)
        drawn = self.q.values(inputs, Stream.MONITORING.key(self._seed), samples)
        spread = drawn.std(axis=0) if self.q.is_stochastic else np.zeros_like(drawn[0])
        return QValues(self.q.greedy_values(inputs), spread, drawn)

    def learn_from(self, episodes: Iterable[Any]) -> None:
        """Learn from whole episodes as if it had played them. If one is bad, it learns from none.

        Each has `observations` (one more than the rest), `actions`, `rewards`, `terminations` and
        `truncations`, as attributes or keys. The agent's own episode is left where it was.
        """
        if not (self.runner and self.trainer):
            raise UserError(self.lack)
        if isinstance(episodes, Mapping) or hasattr(episodes, "actions"):
            raise UserError("Give a list of episodes, even if there is only one.")
        follower, logged = self.greedy_copy(seed=0), []
        for number, episode in enumerate(episodes):
            try:
                logged.append(transitions_of(episode, follower))
            except (ValueError, TypeError, LookupError) as error:
                raise UserError(f"Episode {number} (counting from 0): {error}") from error
        for transitions in logged:
            self.trainer.start_episode()
            for transition in transitions:
                self._learn(transition)
        self.trainer.replay.start_episode()

    def to_module(self) -> GreedyModule:
        """A copy of the greedy policy: a batch of raw observations to (q_values, action)."""
        return GreedyModule(self.encoder, self.q, self.reads_mask)

    def export(self, path: PathLike, mask: bool = False) -> None:
        """Write `to_module` as .onnx or .pt2. With `mask`, the file takes one as an input too."""
        export(self, expanded(path), mask)

    def diverged(self, what: str) -> Diverged:
        return Diverged(
            f"{what} by step {self.steps:,}. Try a lower --learning-rate (it is "
            f"{self.config.learning.learning_rate:g}), --loss huber or --max-grad-norm 10."
        )

    def save(self, path: PathLike) -> None:
        """Write one file, from which `load_agent` goes on exactly, even in mid-episode."""
        file = expanded(path)
        if file.is_dir():
            raise UserError(f"{file} is a folder. Name a file, such as {file / 'agent.pt'}.")
        content = self.acting_state() | {"training": {"agent": self.state_dict()}}
        make_writable_folder(file.parent)
        checkpoint.write(file, content)

    def acting_state(self) -> dict[str, Any]:
        """All that it takes to act."""
        if self.runner is None:  # Its policy's state would be lost.
            raise UserError(self.lack)
        live = self.q.learner.state_dict()["weights"]
        if not all(tensor.isfinite().all() for tensor in live.values()):
            raise self.diverged("The weights became NaN or infinite")
        return {
            "config": self.config.tables(),
            "spaces": self.encoder.description,
            "q_model": self._q_model,
            "step": self.steps,
            "policy": self.runner.policy.state_dict(),
            "since_reward": vars(self.runner.since_reward).copy(),
            **self.q.state_dict(),
        }

    def state_dict(self) -> dict[str, Any]:
        """All else that it takes to go on learning."""
        if not (self.runner and self.trainer):
            raise UserError(self.lack)
        position = {name: getattr(self.position, name) for name in Position.__slots__}
        own = {"step": self.steps, "position": position, "greedy": self.greedy.state_dict()}
        return own | self.runner.state_dict() | self.trainer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Into whichever parts it has."""
        self.steps, self.position = state["step"], Position(**state["position"])
        if self.position.action not in range(self.problem.n_actions):
            raise ValueError("the pending action is impossible")
        if state["greedy"]:
            self.greedy.load_state_dict(state["greedy"])
        for part in (self.runner, self.trainer):
            if part:
                part.load_state_dict(state)


def single_value(name: str, value: Any) -> Any:
    """A number or a flag, which may come inside a tensor, a list or an array of one."""
    if isinstance(value, int | np.generic):
        return value
    array = np.asarray(value.tolist() if hasattr(value, "tolist") else value)
    is_number, is_unset = isinstance(value, Number), value is None and name != "reward"
    if array.size != 1 or not (array.dtype.kind in "biuf" or is_number or is_unset):
        raise UserError(f"The environment's {name} must be a single value, not {value!r}.")
    return array.item()
