"""`rl_dropout.load_agent`."""

from typing import Any

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.building import saved_parts
from rl_dropout.agent.controller import ENDED
from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.files import PathLike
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
    fixed: Any = None,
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
        fixed: the function that a fixed run played by.
        trust: import those that the file names as `module:name`.
    """
    given = {
        "policy": policy,
        "network": network,
        "q_model": q_model,
        "bonus": bonus,
        "fixed": fixed,
    }
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(run := getattr(source, "config", None), Config):  # Its objects are at hand.
        names = ("policy", "network", "q_model", "bonus", "fixed", "policy_kwargs", "bonus_kwargs")
        given = {name: run.flat()[name] for name in names} | given
    allowed = CODE_SETTINGS if trust else given
    path = agent_file(source)
    saved = checkpoint.read(path, device)
    with checkpoint.interpreting(path):
        config = Config().replace(**saved["config"]).replace(**given, device=device)
        if config.backend == "compiled" and device != "cpu":
            config = config.replace(backend="auto")
        training = saved.get("training", {})
        goes_on = seed is None and training.keys() == {"agent"}
        seed = config.seed if goes_on else Config(seed=seed or 0).seed
        if goes_on:  # The agent loads it whole, below.
            del saved["training"]
        agent = Agent.from_parts(config, *saved_parts(saved, config, allowed, seed), seed)
        agent.steps, agent.explores = saved["step"], False
        if goes_on:
            agent.load_state_dict(training["agent"])
            if agent.position.phase == ENDED:
                agent.reset()
    return agent
