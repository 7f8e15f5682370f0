"""Building each of a study's agents once, so that a mistake is found before any run starts."""

import contextlib
from dataclasses import dataclass

import cloudpickle

from rl_dropout.agents.build import warm_up
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.settings import Study
from rl_dropout.config.digests import Code, code_of
from rl_dropout.config.tree import Config
from rl_dropout.envs.task import Task
from rl_dropout.envs.tasks import no_puzzle
from rl_dropout.errors import UserError
from rl_dropout.training.assembly import assemble, design_of

SMALL_NETWORK = 1_000_000  # Parameters. Below this, workers do better on a core each.


@dataclass(frozen=True)
class Checked:
    config: Config
    code: Code


class Preflight:
    def __init__(self, study: Study, is_local: bool) -> None:
        self._study, self._is_local = study, is_local
        self._done: dict[tuple[str, int, str], Checked] = {}

    def check(self, arm: PlannedArm) -> list[Checked]:
        """One for each of the arm's configs. An environment can be slow to make, so only once."""
        keys = [(arm.name, index, config.toml()) for index, config in enumerate(arm.configs)]
        for key, config in zip(keys, arm.configs, strict=True):
            if key not in self._done:
                self._done[key] = _checked(arm.name, config, self._study, self._is_local)
        return [self._done[key] for key in keys]


def _checked(arm: str, config: Config, study: Study, is_local: bool) -> Checked:
    try:
        cloudpickle.dumps(config)
    except Exception as error:
        raise UserError(f"The arm {arm!r} cannot be sent to a worker: {error}.") from error
    trial = config if is_local and config.device != "auto" else config.replace(device="cpu")
    try:
        with contextlib.ExitStack() as closing:
            world, [agent], _ = assemble([trial], closing)
            _require_fit(study, config, world.task)
            env_data = world.task.data_digest(config.env_kwargs)
    except UserError as error:
        raise UserError(f"In the arm {arm!r}: {error}") from error
    except (Exception, SystemExit):  # A fault in the user's code. Its runs are reported as failed.
        return Checked(config, code_of(config, "", as_loaded=False))
    problem = world.encoders[0].problem
    if is_local and agent.learner.backend == "compiled":
        warm_up(design_of(trial), agent, problem)  # Compile once here, and not in every worker.
    weights = sum(parameter.numel() for parameter in agent.learner.model.parameters())
    is_small = weights < SMALL_NETWORK and len(problem.input_shape) == 1
    config = trial if is_small and config.device == "auto" else config
    return Checked(config, code_of(config, env_data, as_loaded=False))


def _require_fit(study: Study, config: Config, task: Task) -> None:
    if study.sizes and not task.puzzle:
        raise UserError(f"{no_puzzle('--sizes')} Give each size an arm or a study of its own.")
    if study.metric == "episodes_to_solve" and not task.puzzle:
        raise UserError(f"{no_puzzle('The metric episodes_to_solve')} Choose another.")
    if study.metric == "greedy" and not config.monitoring.evaluation_steps:
        raise UserError("The metric greedy needs evaluation_steps above 0.")
