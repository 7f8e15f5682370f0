"""`rl_dropout.load_agent`."""

from collections.abc import Container
from typing import Any

from rl_dropout.agent import parts
from rl_dropout.agent.agent import ENDED, Agent
from rl_dropout.agent.encoding import Encoder
from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.config.user_code import q_model_of
from rl_dropout.errors import UserError
from rl_dropout.files import PathLike
from rl_dropout.learning.settings import Q_MODEL_NAMES
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import agent_file


def load_agent(
    source: PathLike,
    *,
    device: str = "cpu",
    seed: int | None = None,
    policy: Any = None,
    network: Any = None,
    trust: bool = False,
    q_model: Any = None,
    bonus: Any = None,
) -> Agent:
    """Load an agent, which acts greedily. This needs no environment, and the file runs no code.

    Args:
        source: a file from `Agent.save`, a run's folder, a file in one such as `best.pt`, or a name
            from `agents/`.
        device: where to compute. It need not be where the agent was trained.
        seed: for exploring, and for sampling Q-values. Without one, a file from `Agent.save` goes
            on exactly where it stopped.
        policy, network, q_model, bonus: your own, if the agent had them. The policy is needed only
            to explore or learn, or if it brings its own Q-model, and the bonus only to learn.
        trust: import those that the file names as `module:name`.
    """
    given = {"policy": policy, "network": network, "q_model": q_model, "bonus": bonus}
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(run := getattr(source, "config", None), Config):  # Its objects are at hand.
        names = ("policy", "network", "q_model", "bonus", "policy_kwargs", "bonus_kwargs")
        given = {name: run.flat()[name] for name in names} | given
    allowed = CODE_SETTINGS if trust else given
    path = agent_file(source)
    saved = checkpoint.read(path)
    with checkpoint.interpreting(path):
        config = Config().replace(**saved["config"]).replace(**given, device=device)
        if config.backend == "compiled" and device != "cpu":
            config = config.replace(backend="auto")
        training = saved.get("training", {})
        goes_on = seed is None and training.keys() == {"agent"}
        seed = config.seed if goes_on else Config(seed=seed or 0).seed
        agent = _greedy_agent(saved, config, allowed, seed)
        try:
            refuse_imports(config, allowed, among=["policy"])
            agent.q = parts.with_any_explorer(config, agent.q)
            agent.q.load_state_dict(saved)
            agent.runner = parts.runner_for(config, agent.q, seed, burn_in=0)
            vars(agent.runner.since_reward).update(saved["since_reward"])
            agent.runner.policy.load_state_dict(saved["policy"])
            refuse_imports(config, allowed, among=["bonus"])
            agent.trainer = parts.trainer_for(config, agent.q)
        except UserError as error:  # It is raised when the missing part is needed.
            agent.lack = str(error)
        if goes_on:
            agent.load_state_dict(training["agent"])
            if agent.position.phase == ENDED:
                agent.reset()
        elif agent.trainer and training:
            agent.trainer.load_state_dict(training["agent"])
        elif agent.trainer:
            agent.trainer.began_trained = agent.steps > config.learning.learning_starts
    return agent


def _greedy_agent(
    saved: dict[str, Any], config: Config, allowed: Container[str], seed: int
) -> Agent:
    refuse_imports(config, allowed, among=["network", "q_model"])
    q_model = saved["q_model"]
    if q_model not in Q_MODEL_NAMES:  # A built-in one needs no code, even if their policy chose it.
        if config.model.q_model == "auto":
            refuse_imports(config, allowed, among=["policy"])
        q_model = q_model_of(config)
    encoder = Encoder(saved["spaces"], config.model)
    q = parts.q_function_for(config, encoder, q_model, saved["weights"])
    q.load_state_dict(saved)
    agent = Agent.__new__(Agent)
    agent.set_up(config, encoder, q, q_model, seed)
    agent.steps = saved["step"]
    return agent
