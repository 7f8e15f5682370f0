"""`rl_dropout.load_agent`: a saved agent that acts, and says how sure it is."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.agents.actor import Actor
from rl_dropout.agents.build import make_model, make_q_function
from rl_dropout.agents.devices import place
from rl_dropout.agents.learners.reference import TorchLearner
from rl_dropout.agents.policies import Greedy
from rl_dropout.agents.settings import Q_MODEL_NAMES
from rl_dropout.agents.types import Array, Stream
from rl_dropout.config.tree import Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.config.user_code import loaded, make_policy, q_model_of
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike, find
from rl_dropout.kernels.draws import MEAN
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.training.assembly import spec_of
from rl_dropout.training.masks import checked_mask, mask_in
from rl_dropout.training.observations import Encoder
from rl_dropout.training.train import Result

MAX_SAMPLES = 100_000


@dataclass(frozen=True)
class QValues:
    mean: Array  # [actions], the values that the greedy policy ranks.
    std: Array  # [actions], over the samples. Zero for a network without noise.
    samples: Array  # [samples, actions]


class TrainedAgent:
    """Takes the environment's own observations, and gives its own actions."""

    def __init__(self, path: Path, given: dict[str, Any], trust: bool, seed: int) -> None:
        saved = checkpoint.read(path)
        self._asked = dict.fromkeys(("policy", "network", "q_model")) if trust else given
        with checkpoint.interpreting(path):
            self.config = Config().replace(**saved["config"]).replace(**given)
            refuse_imports(self.config, self._asked, among=["network", "q_model"])
            self._encoder = Encoder(saved["spaces"], self.config.model)
            self.problem = self._encoder.problem
            model = make_model(self._q_model(saved["q_model"]), spec_of(self.config, self.problem))
            model.load_state_dict(saved["weights"])
            device = place(model, self.config.device, "torch").device
            self._q = make_q_function(TorchLearner(model, device))
            self._q.scales.load_state_dict(saved["scales"])
            self.steps: int = saved["step"]
            self._policy_state = saved["policy"]
        self._seed = Config(seed=seed).seed
        self._actors: dict[bool, Actor] = {}
        self._last_action: int | None = None

    def _q_model(self, saved: str) -> Any:
        """A built-in one needs no code of the user's, even if their policy chose it."""
        if saved in Q_MODEL_NAMES:
            return saved
        if self.config.model.q_model == "auto":
            refuse_imports(self.config, self._asked, among=["policy"])
        return loaded("q_model", q_model_of(self.config))

    def reset(self) -> None:
        """Call when an episode starts: it clears the one-step memory and redraws a held mask."""
        self._last_action = None
        for actor in self._actors.values():
            actor.start_episode()

    def act(self, observation: Any, explore: bool = False, mask: Any = None) -> int:
        """The greedy action, or with `explore` the one that the training policy would take.

        `mask` has a 1 for each legal action. One inside a Dict observation is read by itself.
        """
        if mask is None and self.config.exploration.action_masks:
            mask = mask_in(observation)
        legal = None if mask is None else checked_mask(mask, self.problem.n_actions)
        inputs = self._inputs(self._encoder, observation)
        self._last_action = self._actor(explore).act(inputs, legal)
        return self._last_action + self._encoder.first_action

    def q_values(self, observation: Any, samples: int = 100) -> QValues:
        """The values that `act` would choose by. Illegal actions have values too.

        This changes nothing, and repeats exactly.
        """
        if not 1 <= samples <= MAX_SAMPLES:
            raise UserError(f"samples must be from 1 to {MAX_SAMPLES:,}, not {samples}.")
        encoder = copy.copy(self._encoder)
        encoder.memory = copy.copy(encoder.memory)
        inputs = self._inputs(encoder, observation)
        drawn = self._q.values(inputs, Stream.MONITORING.key(self._seed), samples)
        spread = drawn.std(axis=0) if self._q.is_stochastic else np.zeros_like(drawn[0])
        return QValues(self._q.values(inputs, MEAN, 1)[0], spread, drawn)

    def _inputs(self, encoder: Encoder, observation: Any) -> Array:
        if self._last_action is None:
            return encoder.start(observation)
        return encoder.follow(observation, self._last_action)

    def _actor(self, explore: bool) -> Actor:
        if explore not in self._actors:
            policy = Greedy() if not explore else self._training_policy()
            actor = Actor(policy, self._q, self._seed)
            actor.step = self.steps
            actor.start_episode()
            self._actors[explore] = actor
        return self._actors[explore]

    def _training_policy(self) -> Any:
        refuse_imports(self.config, self._asked, among=["policy"])
        policy = make_policy(self.config)
        policy.load_state_dict(self._policy_state)
        return policy


def as_actor(agent: TrainedAgent, explore: bool) -> Actor:
    """The agent as the loop drives it."""
    return agent._actor(explore)


def load_agent(
    source: PathLike,
    *,
    device: str = "cpu",
    seed: int = 0,
    policy: Any = None,
    network: Any = None,
    trust: bool = False,
    q_model: Any = None,
) -> TrainedAgent:
    """Load a trained agent. This needs no environment, and runs no code from the file.

    Args:
        source: a run folder, a file in one such as `best.pt`, or a name from `agents/`.
        device: where to compute. It need not be where the agent was trained.
        seed: for exploring, and for sampling Q-values.
        policy, network, q_model: your own, if the run had them. The policy is needed only to
            explore, or if it brings its own Q-model.
        trust: import the policy, network and Q-model that the run names as `module:name`.
    """
    given: dict[str, Any] = {"policy": policy, "network": network, "q_model": q_model}
    if isinstance(source, Result):  # Its objects are still at hand.
        at_hand = source.config.flat()
        given["policy_kwargs"] = None
        given = {name: at_hand[name] if value is None else value for name, value in given.items()}
    given = {name: value for name, value in given.items() if value is not None}
    path = find(source, "agents", ".pt", "run or agent")
    path = RunFolder(path).checkpoint if path.is_dir() else path
    return TrainedAgent(path, given | {"device": device, "backend": "torch"}, trust, seed)
