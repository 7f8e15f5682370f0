"""Building each of a study's agents once, so that a mistake is found before any run starts."""

import contextlib
import dataclasses
from dataclasses import dataclass

import cloudpickle

from rl_dropout.agents.build import warm_up
from rl_dropout.agents.devices import need_for_gpu, require_device
from rl_dropout.agents.replay import replay_bytes
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.settings import Study
from rl_dropout.config.digests import Code, code_of
from rl_dropout.config.tree import Config
from rl_dropout.envs.task import Task
from rl_dropout.envs.tasks import no_puzzle
from rl_dropout.errors import UserError
from rl_dropout.training.assembly import assemble
from rl_dropout.training.environments import keeps_statistics
from rl_dropout.training.evaluation import second_env


@dataclass(frozen=True)
class Checked:
    config: Config
    code: Code
    wants_gpu: bool = False
    memory: float = 0  # Bytes that a run takes, beyond its process,
    disk: float = 0  # and that its checkpoint does.
    resumes_exactly: bool = True
    reference: float | None = None  # The task's own good score.
    tuned: frozenset[str] = frozenset()  # The settings in which its sweep's candidates differ.

    def with_settings(self, **settings: int) -> "Checked":
        return dataclasses.replace(self, config=self.config.replace(**settings))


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
    try:
        if is_local:
            require_device(config.device)
        with contextlib.ExitStack() as closing:
            # On the CPU, so that this process holds nothing of a GPU.
            world, [agent], _ = assemble([config.replace(device="cpu")], closing)
            _require_fit(study, config, world.task)
            env_data = world.task.data_digest(config.env_kwargs)
            if config.monitoring.evaluation_steps:
                second_env(config, world.env).close()
            world.reset()
            is_exact, reference = not keeps_statistics(world.env), world.task.reference_score
    except UserError as error:
        raise UserError(f"In the arm {arm!r}: {error}") from error
    except Exception:  # A fault in the user's code. Its runs will be reported as failed.
        return Checked(config, code_of(config, "", as_loaded=False))
    if is_local and agent.learner.backend == "compiled":
        warm_up(agent)  # Compile once here, and not in every worker.
    model, learning = agent.learner.model, config.learning
    may_choose = config.device == "auto" and config.backend != "compiled"
    weights = sum(4 * parameter.numel() for parameter in model.parameters())
    filled = min(1.0, config.steps / learning.replay_size)
    replay = filled * replay_bytes(learning, world.observations[0])
    return Checked(
        config,
        code_of(config, env_data, as_loaded=False),
        wants_gpu=config.device == "cuda" or (may_choose and bool(need_for_gpu(model))),
        memory=2 * replay + 10 * weights,  # Resuming holds the replay twice.
        disk=replay + 6 * weights,
        resumes_exactly=is_exact,
        reference=reference,
    )


def _require_fit(study: Study, config: Config, task: Task) -> None:
    if study.sizes and not task.puzzle:
        raise UserError(f"{no_puzzle('--sizes')} Give each size an arm or a study of its own.")
    if study.metric == "episodes_to_solve" and not task.puzzle:
        raise UserError(f"{no_puzzle('The metric episodes_to_solve')} Choose another.")
    if study.metric in ("greedy", "success") and not config.monitoring.evaluation_steps:
        raise UserError(f"The metric {study.metric} needs evaluation_steps above 0.")
