"""`rl_dropout.load_agent`: a saved agent that acts, and says how sure it is."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.agents.agent import Actor, Stream
from rl_dropout.agents.build import choose_device, make_model
from rl_dropout.agents.learners.reference import TorchLearner
from rl_dropout.agents.policies import Greedy
from rl_dropout.agents.replay import Array
from rl_dropout.config.tree import Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.config.user_code import make_policy
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike, find
from rl_dropout.kernels.draws import MEAN
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.training.assembly import design_of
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
        self._asked = dict.fromkeys(("policy", "network")) if trust else given
        with checkpoint.interpreting(path):
            self.config = Config().replace(**saved["config"]).replace(**given)
            refuse_imports(self.config, self._asked, among=["network"])
            self._encoder = Encoder(saved["spaces"], self.config.model)
            self.problem = self._encoder.problem
            design = design_of(self.config)
            model = make_model(design, saved["q_model"], self.problem)
            model.load_state_dict(saved["weights"])
            self.steps: int = saved["step"]
            self._policy_state = saved["policy"]
        self._learner = TorchLearner(model, self.config.learning, choose_device(design))
        self._seed = Config(seed=seed).seed
        self._actors: dict[bool, Actor] = {}
        self._last_action: int | None = None

    def reset(self) -> None:
        """Call when an episode starts: it clears the one-step memory and redraws a held mask."""
        self._last_action = None
        for actor in self._actors.values():
            actor.start_episode()

    def act(self, observation: Any, explore: bool = False) -> int:
        """The greedy action, or with `explore` the one that the training policy would take."""
        self._last_action = self._actor(explore).act(self._inputs(self._encoder, observation))
        return self._last_action + self._encoder.first_action

    def q_values(self, observation: Any, samples: int = 100) -> QValues:
        """The values that `act` would choose by. This changes nothing, and repeats exactly."""
        if not 1 <= samples <= MAX_SAMPLES:
            raise UserError(f"samples must be from 1 to {MAX_SAMPLES:,}, not {samples}.")
        encoder = copy.copy(self._encoder)
        encoder.memory = copy.copy(encoder.memory)
        inputs = self._inputs(encoder, observation)
        drawn = self._learner.values(inputs, Stream.MONITORING.key(self._seed), samples)
        spread = drawn.std(axis=0) if self._learner.model.is_stochastic else np.zeros_like(drawn[0])
        return QValues(self._learner.values(inputs, MEAN, 1)[0], spread, drawn)

    def _inputs(self, encoder: Encoder, observation: Any) -> Array:
        if self._last_action is None:
            return encoder.start(observation)
        return encoder.follow(observation, self._last_action)

    def _actor(self, explore: bool) -> Actor:
        if explore not in self._actors:
            policy = Greedy() if not explore else self._training_policy()
            actor = Actor(policy, self._learner, self.problem.n_actions, self._seed)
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
) -> TrainedAgent:
    """Load a trained agent. This needs no environment, and runs no code from the file.

    Args:
        source: a run folder, a file in one such as `best.pt`, or a name from `agents/`.
        device: where to compute. It need not be where the agent was trained.
        seed: for exploring, and for sampling Q-values.
        policy, network: your own, if the run had them. The policy is needed only to explore.
        trust: import the policy and network that the run names as `module:name`.
    """
    given: dict[str, Any] = {"policy": policy, "network": network}
    if isinstance(source, Result):  # Its objects are still at hand.
        at_hand = source.config.flat()
        given = {name: at_hand[name] if value is None else value for name, value in given.items()}
    given = {name: value for name, value in given.items() if value is not None}
    path = find(source, "agents", ".pt", "run or agent")
    path = RunFolder(path).checkpoint if path.is_dir() else path
    return TrainedAgent(path, given | {"device": device, "backend": "torch"}, trust, seed)
