"""`rl_dropout.Agent`. It takes raw observations, and never steps an environment itself."""

import copy
import logging
import warnings
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from gymnasium import Space

from rl_dropout.agent.building import new_parts, saved_parts
from rl_dropout.agent.contender import Contender
from rl_dropout.agent.controller import (
    CHOOSING,
    ENDED,
    STARTING,
    WAITING,
    Controller,
    Position,
    Statistics,
)
from rl_dropout.agent.dqn import Dqn, DqnWithoutCode
from rl_dropout.agent.encoding import Encoder, describe, single_value
from rl_dropout.agent.export import export
from rl_dropout.agent.locks import new_lock
from rl_dropout.agent.logs import LOST_MASKS, transitions_of
from rl_dropout.agent.module import GreedyModule
from rl_dropout.agent.serving import Serving
from rl_dropout.agent.table_logs import encoded_rows, is_table, logged_rows, row_of, taught_parts
from rl_dropout.agent.warm_start import warm_start, with_action
from rl_dropout.config.notices import notices
from rl_dropout.config.resolve import resolve
from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.envs.task import WholeLog
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike, expanded, make_writable_folder
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.types import Array, Mask, Stream, Transition, single_steps
from rl_dropout.storage import checkpoint
from rl_dropout.storage.upgrades import read_config
from rl_dropout.tables.learned_rows import LearnedRows

MAX_SAMPLES = 100_000
LARGEST_REWARD = 1e38  # What the replay can hold.
_UNOBSERVED = (
    "This agent's history holds rewards, and takes one as 0 unless observe() follows act()."
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QValues:
    mean: Array  # [actions], the values that the greedy policy ranks.
    std: Array  # [actions], over the samples. Zero for a network without noise.
    samples: Array  # [samples, actions]


class Agent(Serving):
    """A DQN that explores by a policy, or a fixed rule, for a loop of your own.

    Call `reset` before each episode, and `act` and then `observe` for each step. Those, with
    `decide`, `probabilities`, `learn_from`, `add_action`, `q_values`, `save`, `to_module`,
    `export`, `config`, `problem`, `steps` and `env_seed`, are public. The rest is not.

    Args:
        observation_space, action_space: as a Gymnasium environment has them.
        config: a name from `configs/`, a TOML file or a `Config`. The default is `general`.
        settings: any setting, as for `train`. `env` only brings its task's defaults.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: PathLike | Config | None = None,
        **settings: Any,
    ) -> None:
        file = read_config(config)
        resolved = resolve(file, ({} if "env" in file.settings else {"env": ""}) | settings)
        if resolved.config.has_own_learner:
            raise UserError("An Agent cannot hold another library's learner. Use train or compare.")
        for notice in notices(resolved):
            logger.warning(notice)
        chosen, spaces = resolved.config, describe(observation_space, action_space)
        self._hold(chosen, *new_parts(chosen, spaces), chosen.seed)
        self.warm_start()
        if self.grid:
            logger.info(self.grid)

    @classmethod
    def from_parts(
        cls, config: Config, encoder: Encoder, controller: Controller, seed: int
    ) -> Self:
        agent = cls.__new__(cls)
        agent._hold(config, encoder, controller, seed)
        return agent

    def _hold(self, config: Config, encoder: Encoder, controller: Controller, seed: int) -> None:
        self.config, self.encoder, self.problem = config, encoder, encoder.problem
        self._controller, self._seed = controller, seed
        self.steps, self.position, self.explores = 0, Position(), True
        self._may_lack_masks = False  # In episodes that it has learned from.
        self._lock = new_lock()  # A network's passes share their buffers.

    def __getstate__(self) -> tuple[Any, ...]:
        """Compiled parts cannot be pickled, so a copy is loaded from what `save` would write."""
        has_code = not isinstance(self._controller, DqnWithoutCode)
        with self._lock:
            states = copy.deepcopy((self.acting_state(), self.state_dict() if has_code else None))
        return self.config, self._seed, self.explores, *states

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        config, seed, explores, saved, state = pickled
        allowed = CODE_SETTINGS if state else ("network", "q_model")
        self._hold(config, *saved_parts(saved, config, allowed, seed), seed)
        self.steps, self.explores = saved["step"], explores
        if state:
            self.load_state_dict(state)

    def warm_start(self) -> dict[str, str]:
        """From any `init_from`. Returns its digest, which is part of a run's identity."""
        controller = self._controller
        if not (self.config.init_from and isinstance(controller, Dqn)):
            return {}
        controller.trainer.began_trained = True
        return {"init_from": warm_start(controller.q, self.encoder, self.config)}

    def warm_up(self) -> None:
        self._controller.warm_up()

    def frozen(self, seed: int, explores: bool = False) -> Self:
        """It shares these weights and learns nothing, and has an episode of its own."""
        player = self.from_parts(
            self.config, self.encoder, self._controller.frozen(seed, explores), seed
        )
        player.steps = self.steps
        return player

    def follower(self) -> Self:
        """One with no controller, which is led through steps that were taken before."""
        return self.from_parts(self.config, self.encoder, Controller(), self._seed)

    @property
    def contender(self) -> Contender | None:
        return self._controller if isinstance(self._controller, Contender) else None

    @property
    def statistics(self) -> Statistics:
        return self._controller.statistics(self.position)

    def cells_of(self, inputs: Array) -> Array | None:
        return self._controller.cells_of(inputs)

    def take_metrics(self) -> list[tuple[str, float | None]]:
        return self._controller.take_metrics(self.position, self.steps)

    @property
    def grid(self) -> str:
        """Any grid of continuous actions that it learns on, in words."""
        return self.encoder.actions.grid if self.config.is_dqn else ""

    @property
    def env_seed(self) -> int:
        """What `train` passes to its environment's first `reset`, for this agent's seed."""
        return Stream.WORLD.key(self.config.seed) % 2**31

    def reset(self) -> None:
        """Call before each episode. It clears the memory, and held masks are drawn anew."""
        with self._lock:
            self.position = Position()

    def act(self, observation: Any, explore: bool | None = None, mask: Any = None) -> Any:
        """The action to take. Unless `observe` follows, nothing is learned from it.

        Args:
            explore: act by the policy, as a new agent does, or greedily, as a loaded one does.
            mask: a 1 for each legal action. One inside a Dict observation is read by itself.
        """
        if isinstance(explore, Sized):
            raise UserError("explore must be True or False. Pass a mask by name, as mask=.")
        with self._lock:
            self.set_observation(observation, mask)
            return self.choose(explore)

    def set_observation(self, observation: Any, mask: Any) -> None:
        """The first half of `act`. After `observe`, the agent has seen the observation already."""
        position = self.position
        if position.phase == ENDED:
            raise UserError("The episode has ended. Call reset() before you act again.")
        inputs = self._encoded(observation)
        legal = self._legal(observation, mask, is_last=False)
        is_known = position.inputs is not None and np.array_equal(inputs, position.inputs)
        if is_known and legal is None:
            legal = position.legal
        if legal is not None and self._may_lack_masks:
            raise UserError(LOST_MASKS)
        phase = position.phase
        position.phase, position.observation = CHOOSING, observation
        position.inputs, position.legal = inputs, legal
        if phase == STARTING:
            self._controller.start_episode()
        else:
            self._controller.note_observation(
                position, follows_last_step=is_known and phase == CHOOSING
            )

    def _encoded(self, observation: Any) -> Array:
        position = self.position
        if position.phase == WAITING and self.encoder.model.history > 1:
            warnings.warn(_UNOBSERVED, stacklevel=2)
        reward = 0.0 if position.phase == WAITING else position.reward
        return self.encoder.encode(observation, position.acted_on, position.action, reward)

    def choose(self, explore: bool | None = None) -> Any:
        """The second half of `act`."""
        if self.explores if explore is None else explore:
            return self.commit_to(self._controller.act(self.position, self.steps))
        return self.commit_to(self._controller.act_greedily(self.position, self.steps))

    def commit_to(self, index: int) -> Any:
        """Commit to the action with this index. Returns it as the environment takes it."""
        position = self.position
        position.phase, position.acted_on, position.action = WAITING, position.inputs, index
        return self.encoder.actions.action(index, position.exact)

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
        if (mask is not None or self.encoder.reads_mask) and not terminated:
            legal = self._legal(next_observation, mask, is_last=truncated)

        fields = before, action, reward, after, terminated, truncated, info or {}, legal
        transition = tuple.__new__(Transition, fields)  # A third of the constructor's time.
        position.phase = ENDED if terminated or truncated else CHOOSING
        position.observation, position.inputs = next_observation, after
        position.legal, position.reward = legal, reward
        with self._lock:
            self.steps += 1
            self._controller.observe(transition, self.steps)
            if self.encoder.learned and isinstance(self._controller, Dqn):
                self.encoder.learned.add(row_of(transition, self.encoder))
        return transition

    @property
    def _q(self) -> QFunction:
        if self._controller.q is None:
            raise UserError(
                f"{self.config.name} is a fixed rule and has no network, so there are no Q-values "
                "to give or to export. Use the rule itself."
            )
        return self._controller.q

    def q_values(self, observation: Any, samples: int = 100, mask: Any = None) -> QValues:
        """The values that `act` would choose by. Illegal actions have values too.

        This changes nothing, and repeats exactly.
        """
        if samples not in range(1, MAX_SAMPLES + 1):
            raise UserError(f"samples must be from 1 to {MAX_SAMPLES:,}, not {samples}.")
        with self._lock:
            observation = self._observation_of(observation) if self.encoder.schema else observation
            inputs, legal = self._encoded(observation), self._legal(observation, mask, is_last=True)
            return self._sampled(self._q, inputs, Stream.MONITORING.key(self._seed), samples, legal)

    def values_at(self, inputs: Array, draw: int, samples: int) -> QValues | None:
        """For an observation that is already encoded. None for a fixed rule."""
        q = self._controller.q
        return self._sampled(q, inputs, draw, samples) if q else None

    def is_greedy(self, inputs: Array, action: int) -> bool:
        """Whether the greedy policy would now take that action."""
        if (q := self._controller.q) is None:
            return True
        values = q.greedy_values(inputs)
        return bool(values[action] == values.max())

    @staticmethod
    def _sampled(
        q: QFunction, inputs: Array, draw: int, samples: int, legal: Mask | None = None
    ) -> QValues:
        drawn = q.values(inputs, draw, samples, legal)
        spread = drawn.std(axis=0) if q.is_stochastic else np.zeros_like(drawn[0])
        return QValues(q.greedy_values(inputs, legal), spread, drawn)

    def learn_from(self, episodes: Any, action: str = "", reward: str = "") -> None:
        """Learn from whole episodes as if it had played them. If one is bad, it learns from none.

        Each has `observations` (one more than the rest), `actions`, `rewards`, `terminations` and
        `truncations`, as attributes or keys. The agent's own episode is left where it was.

        An agent of a table also takes a log, whose `action` and `reward` may have other names.
        """
        if self.config.is_fixed:
            raise UserError("A fixed agent learns nothing, so it takes no episodes.")
        if (schema := self.encoder.schema) and is_table(episodes):
            cells, actions, rewards = logged_rows(episodes, schema, action, reward)
            inputs = encoded_rows(self.encoder, schema.observations(cells), len(cells))
            logged = [[step] for step in single_steps(inputs, actions, rewards)]
            rows = schema.as_learned(cells, actions, rewards)
            with self._lock:
                if (schema := self.encoder.schema).limits:
                    self.encoder.use_schema(schema.with_limits_lifted(cells, actions))
        else:
            logged, may_lack_masks = transitions_of(episodes, self)
            if may_lack_masks and self.position.legal is not None:
                raise UserError(LOST_MASKS)
            self._may_lack_masks |= may_lack_masks
            rows = LearnedRows()
        with self._lock:
            if self.encoder.learned:
                self.encoder.learned.add(rows)
        for episode in logged:
            with self._lock:  # Requests are answered between episodes.
                self._controller.learn_from(episode, self.steps)
                self.steps += len(episode)

    def taught(self, log: WholeLog) -> Self:
        """A new agent with this one's policy, which has learned from all these rows."""
        parts = taught_parts(log, self.encoder, self._controller, self.config)
        agent = self.from_parts(self.config, *parts, self._seed)
        agent.steps = self.steps
        return agent

    def add_action(self, name: str) -> None:
        """For an agent of a table. It keeps what it has learned, and the action starts untried."""
        with self._lock:
            self.encoder, self._controller = with_action(
                name, self.acting_state(), self._controller, self.config, self._seed
            )
            self.problem = self.encoder.problem

    def to_module(self) -> GreedyModule:
        """A copy of the greedy policy: a batch of raw observations to (q_values, action)."""
        with self._lock:
            module, device = GreedyModule(self.encoder, self._q), self.config.device
        if device == "mps":  # It has no float64.
            module.float()
        return module.to("cpu" if device == "auto" else device)

    def export(self, path: PathLike, mask: bool | Literal["combinations"] = False) -> None:
        """Write `to_module` as .onnx or .pt2. With `mask`, the file takes one as an input too.

        That mask is over the options of each choice in turn, or else over whole "combinations".
        """
        is_restricted = bool(self.encoder.schema and self.encoder.schema.eligible)
        with self._lock:
            export(self.encoder, self._q, self.steps, expanded(path), mask or is_restricted)

    def save(self, path: PathLike) -> None:
        """Write one file, from which `load_agent` goes on exactly, even in mid-episode."""
        file = expanded(path)
        if file.is_dir():
            raise UserError(f"{file} is a folder. Name a file, such as {file / 'agent.pt'}.")
        make_writable_folder(file.parent)
        with self._lock:
            checkpoint.write(file, self.whole_state())

    def whole_state(self) -> dict[str, Any]:
        return self.acting_state() | {"training": {"agent": self.state_dict()}}

    def acting_state(self) -> dict[str, Any]:
        """All that it takes to act."""
        with self._lock:
            own = {"config": self.config.tables(), "step": self.steps}
            return own | self.encoder.state_dict() | self._controller.acting_state()

    def state_dict(self) -> dict[str, Any]:
        """All else that it takes to go on exactly. Its caller has the raw observation."""
        position = {name: getattr(self.position, name) for name in Position.__slots__}
        own = {"step": self.steps, "position": position | {"observation": None}}
        own["may_lack_masks"] = self._may_lack_masks
        return own | self._controller.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.position = state["step"], Position(**state["position"])
        self._may_lack_masks = state.get("may_lack_masks", False)
        if self.position.action not in range(self.problem.n_actions):
            raise ValueError("the pending action is impossible")
        self._controller.load_state_dict(state)
